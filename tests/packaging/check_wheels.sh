#!/usr/bin/env bash
# Installs the wheels in a folder into fresh environments outside the checkout, and uses them as a newcomer would.
set -euo pipefail
wheels=$(realpath "$1")
examples=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../examples")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export INGOT_CACHE_DIR=$work/cache

# Makes an environment with this package from the folder, and the requirements that follow from the index.
install() {
  "${PYTHON:-python3}" -m venv "$1"
  "$1/bin/pip" install --quiet uv
  "$1/bin/uv" pip install --quiet --python "$1/bin/python" --no-index --no-deps --no-cache --find-links "$wheels" "$1"
  "$1/bin/uv" pip install --quiet --python "$1/bin/python" "${@:2}"
}

[[ -z $(find "$wheels" -name 'ingot-*.whl' -size +60000000c -o -name 'ingot_runtime-*.whl' -size +1000000c) ]]
install ingot 'ingot[generate]' torchvision numba triton
install ingot-runtime numpy
library=$(ingot/bin/python -m ingot --prefix)/lib/libingot_compiler.so
if ldd "$library" | grep -E 'LLVM|MLIR' || nm -D --defined-only "$library" | grep -E ' (_ZN4llvm|_ZN4mlir|LLVM)'; then
  exit 1
fi

ingot/bin/ingot compile "$examples/digits/digits.pt2" -o digits.ingot --metadata labels=0,1,2,3,4,5,6,7,8,9
ingot/bin/ingot run digits.ingot --inputs "$examples/digits/seven.safetensors"
for package in ingot ingot-runtime; do
  eval "cc \"\$examples/embed_c/main.c\" $("$package/bin/python" -m ingot --cflags --libs)"
  head -8 "$examples/digits/samples.txt" | ./a.out digits.ingot | grep '^label'
done

cat >neighbours.py <<'END'
import sys


def use_ingot():
    import ingot, torch, torchvision

    module, image = torchvision.models.resnet18().eval(), torch.randn(1, 3, 64, 64)
    model = ingot.compile(module, image, compile_cache=False)
    torch.testing.assert_close(model(image), module(image).detach(), rtol=1e-3, atol=1e-3)
    model.save("resnet18.ingot")


def use_numba():
    import numba

    assert numba.njit(lambda n: n * n)(7) == 49


def use_triton():
    import triton
    from triton.backends.compiler import GPUTarget

    import kernel

    source = triton.compiler.ASTSource(kernel.clear, {"x": "*fp32"})
    assert "clear" in triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"]


for name in sys.argv[1:]:
    globals()[f"use_{name}"]()
END
cat >kernel.py <<'END'
import triton
import triton.language as tl


@triton.jit
def clear(x):
    tl.store(x + tl.arange(0, 32), 0.0)
END
TRITON_CACHE_DIR=$work/first ingot/bin/python neighbours.py numba triton ingot
TRITON_CACHE_DIR=$work/second ingot/bin/python -c 'import ingot._compiler, runpy; runpy.run_path("neighbours.py")' ingot triton numba
ingot-runtime/bin/python -c 'import ingot, numpy; ingot.load("resnet18.ingot")(numpy.ones((1, 3, 64, 64), "f"))'
ingot/bin/ingot-generate distilbert/distilgpt2 "The capital of France is" -n 8 -o gpt.ingot
ingot-runtime/bin/python -c 'import ingot; print(ingot.from_pretrained("gpt.ingot").generate([[464, 3139]]))'
echo "the wheels work"
