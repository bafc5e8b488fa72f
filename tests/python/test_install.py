"""Ingot as other projects meet it: installed by CMake or pip, or linked in with --emit static."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import torch
import transformers

import harness

EXAMPLES = harness.ROOT / "examples"
AFFINE = """class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[s0, 2]"):
        result: "f32[s0, 2]" = torch.ops.aten.{}.Tensor(x, 2)
        return (result,)
"""


def run(*command, **options):
    process = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def write_model(path, operator="add"):
    path.write_text(AFFINE.format(operator))
    return path


def build(source, folder, prefix, *options):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, as a package's files are."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", harness.ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def artifact(prefix, tmp_path):
    run(prefix / "bin/ingot", "compile", write_model(tmp_path / "add.fx"))
    return tmp_path / "add.ingot"


def test_the_runtime_component_serves_a_c_project_without_llvm(artifact, tmp_path):
    run("cmake", "--install", harness.ROOT / "build", "--prefix", tmp_path / "p", "--component", "runtime")
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "MLIR", "fmt")]
    folder = build(harness.ROOT / "tests/consumer", tmp_path / "build", tmp_path / "p", *absent)
    for program in ("with_runtime", "with_runtime_static"):
        assert run(folder / program, artifact, input="1 2 3 4") == "out 3 4 5 6\n"
        assert "LLVM" not in run("ldd", folder / program)
    with pytest.raises(AssertionError, match="has no component compiler"):
        build(harness.ROOT / "tests/consumer", tmp_path / "other", tmp_path / "p", "-DWITH_COMPILER=ON")


def test_the_compiler_component_serves_a_cpp_project(prefix, tmp_path):
    folder = build(harness.ROOT / "tests/consumer", tmp_path, prefix, "-DWITH_COMPILER=ON")
    assert run(folder / "custom_operator") == run(harness.ROOT / "build/bin/custom_operator")
    assert not any(str(harness.ROOT) in path.read_text() for path in prefix.glob("lib*/cmake/Ingot/*"))


def test_pkg_config(prefix, artifact, tmp_path):
    (file,) = prefix.rglob("ingot.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(file.parent), "LD_LIBRARY_PATH": str(file.parents[1])}
    flags = run("pkg-config", "--cflags", "--libs", "ingot", env=environment).split()
    run("cc", EXAMPLES / "embed_c/main.c", *flags, "-o", tmp_path / "app")
    assert run(tmp_path / "app", artifact, input="1 2", env=environment) == "out 3 4\n"


def test_the_server_example_answers_at_varying_lengths(prefix, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "serve_text")
    from prepare import compile_classifier

    torch.manual_seed(0)
    sizes = {"dim": 32, "hidden_dim": 48, "n_heads": 2, "n_layers": 1, "max_position_embeddings": 40}
    config = transformers.DistilBertConfig(vocab_size=50, num_labels=3, initializer_range=0.2, **sizes)
    module = transformers.DistilBertForSequenceClassification(config)
    compile_classifier(module).save(tmp_path / "classifier.ingot")
    requests = [torch.randint(50, (1, length)) for length in range(1, 41)]
    lines = [" ".join(map(str, tokens[0].tolist())) for tokens in requests]
    wrong = {"": "sizes", "1 50": "index", "1 " * 41: "at most 40", "1 x": "integers"}

    server = build(EXAMPLES / "serve_text", tmp_path / "build", prefix) / "serve_text"
    printed = run(server, tmp_path / "classifier.ingot", input="\n".join([*wrong, *lines * 50]))
    numbered = dict(line.split(" ", 1) for line in printed.splitlines())
    answers = [numbered[str(number)] for number in range(len(numbered))]
    for cause, answer in zip(wrong.values(), answers, strict=False):
        assert answer.startswith("error: ") and cause in answer
    answers = answers[len(wrong) :]
    assert answers == answers[: len(lines)] * 50
    for tokens, answer in zip(requests, answers, strict=False):
        best, *logits = map(float, answer.split())
        expected = module(tokens).logits[0].detach()
        harness.assert_model_matches({"out": torch.tensor(logits)}, {"out": expected})
        assert best == expected.argmax()


TWO_MODELS = """
#include <stdio.h>
#include "add.h"
#include "times two.h"

static int show(ingot_status (*load)(ingot_program**, char*, size_t)) {
  float x[] = {1, 5};
  int64_t sizes[] = {1, 2};
  ingot_tensor input = {x, INGOT_F32, 2, sizes}, out;
  ingot_program* program;
  ingot_context* context;
  if (load(&program, NULL, 0) || ingot_context_create(program, &context)) return 1;
  if (ingot_bind_input(context, 0, &input) || ingot_run(context)) return 1;
  if (ingot_get_output(context, 0, &out)) return 1;
  printf("%g %g\\n", ((float*)out.data)[0], ((float*)out.data)[1]);
  return 0;
}

int main(void) { return show(ingot_load_add) || show(ingot_load_times_two); }
"""


@pytest.mark.parametrize("command", ["cc -std=c99 -Wl,--fatal-warnings", "cc -static", "c++"])
def test_static_libraries_need_nothing_else_and_link_together(command, tmp_path):
    harness.ingot("compile", write_model(tmp_path / "add.fx"), "--emit", "static")
    model = write_model(tmp_path / "mul.fx", "mul")
    harness.ingot("compile", model, "--emit", "static", "-o", tmp_path / "times two.a")
    (tmp_path / "main.c").write_text(TWO_MODELS)
    flags = ["-Wall", "-Werror", "-lstdc++", "-lm"]
    run(*command.split(), "main.c", "libadd.a", "times two.a", *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out") == "3 7\n2 10\n"


def test_a_static_library_replaces_only_its_own_header(tmp_path):
    command = ["compile", write_model(tmp_path / "add.fx"), "--emit", "static"]
    harness.ingot(*command)
    harness.ingot(*command)
    (tmp_path / "mine.h").write_text("int mine;")
    assert (
        "mine.h, which Ingot did not" in harness.ingot(*command, "-o", tmp_path / "mine.a", status=1).stderr
    )
    assert "-o libNAME.a" in harness.ingot(*command, "-o", "-", status=2).stderr
    assert "one architecture" in harness.ingot(*command, "--cpu", "x86-64-v2,cortex-a53", status=1).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"add.fx", "add.h", "libadd.a", "mine.h"}


def test_a_static_library_for_another_architecture_lacks_the_runtime(tmp_path):
    cpu = "cortex-a53" if os.uname().machine == "x86_64" else "x86-64-v2"
    process = harness.ingot("compile", write_model(tmp_path / "add.fx"), "--emit", "static", "--cpu", cpu)
    assert "lacks the runtime" in process.stderr
    assert run("ar", "t", tmp_path / "libadd.a") == "model.o\n"


LOAD = """
import importlib.util, numpy, ingot
assert importlib.util.find_spec("torch") is None
print(ingot.load("saved.ingot")(numpy.float32([[1, 2]])).tolist())
assert "LLVM" not in open("/proc/self/maps").read()
"""


@pytest.mark.parametrize("route", ["wheel", "git", "sdist", "runtime only"])
def test_pip_installs_into_a_fresh_environment(route, request, tmp_path):
    """Builds the last commit, and downloads the build's requirements."""
    if not request.config.getoption("--exhaustive"):
        pytest.skip("builds the whole package; pass --exhaustive")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options = {"cwd": tmp_path, "env": environment}
    run(sys.executable, "-m", "venv", "fresh", **options)
    pip, python, command = (tmp_path / "fresh/bin" / name for name in ("pip", "python", "ingot"))
    commit = run("git", "rev-parse", "HEAD", cwd=harness.ROOT).strip()
    source = f"git+{harness.ROOT.as_uri()}@{commit}"
    if route == "wheel":
        run(pip, "wheel", "--no-deps", source, **options)
        (source,) = tmp_path.glob("ingot-*.whl")
        assert {"ingot/py.typed", "ingot/_native.pyi"} <= set(zipfile.ZipFile(source).namelist())
    if route == "sdist":
        run(pip, "install", "build", **options)
        run(python, "-m", "build", "--sdist", "--outdir", tmp_path, harness.ROOT, **options)
        (source,) = tmp_path.glob("ingot-*.tar.gz")
    if route == "runtime only":
        run(pip, "install", source, "-C", "cmake.define.INGOT_BUILD_COMPILER=OFF", **options)
        shutil.move(harness.compile_file(write_model(tmp_path / "add.fx")), tmp_path / "saved.ingot")
        with pytest.raises(AssertionError, match="built without its compiler"):
            run(python, "-c", "import ingot; ingot.compile('add.fx')", **options)
    else:
        run(pip, "install", source, **options)
        write_model(tmp_path / "add.fx")
        run(python, "-c", "import ingot; ingot.compile('add.fx').save('saved.ingot')", **options)
        run(command, "compile", "add.fx", **options)
        assert "out" in run(command, "run", "add.ingot", "--random-inputs", **options)
    assert run(python, "-c", LOAD, **options) == "[[3.0, 4.0]]\n"
