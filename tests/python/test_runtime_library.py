"""libingot_runtime as a C program meets it, and its profile as `ingot bench` shows it."""

import json
import re
import subprocess

import pytest
import torch

import harness

BUILD = harness.ROOT / "build"
LIBRARY = BUILD / "lib/libingot_runtime.so"


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_the_stripped_library_is_at_most_256_kib(tmp_path):
    output_of("strip", "-o", tmp_path / "stripped.so", LIBRARY)
    assert (tmp_path / "stripped.so").stat().st_size <= 256 * 1024


def test_the_library_links_only_the_standard_libraries():
    needed = set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", output_of("readelf", "--dynamic", LIBRARY)))
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= {
        "libc",
        "libm",
        "libstdc++",
        "libgcc_s",
    }


def test_the_library_exports_exactly_the_c_api():
    header = (harness.ROOT / "runtime/include/ingot/runtime.h").read_text()
    declared = set(re.findall(r"^INGOT_API .*?(\w+)\(", header, re.MULTILINE))
    symbols = [line.split() for line in output_of("nm", "--dynamic", "--defined-only", LIBRARY).splitlines()]
    # Some linkers list the version's own name, as an absolute symbol.
    assert {name.split("@")[0] for _, kind, name in symbols if kind != "A"} == declared


def test_the_runtime_builds_without_the_compilers_dependencies(tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "MLIR", "fmt", "nlohmann_json")]
    options = [
        "-DINGOT_BUILD_COMPILER=OFF",
        "-DCMAKE_BUILD_TYPE=None",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    ]
    output_of("cmake", "-S", harness.ROOT, "-B", tmp_path, "-G", "Ninja", *options, *absent)
    output_of("cmake", "--build", tmp_path, "--target", "embed_c")
    assert (tmp_path / "lib/libingot_runtime.so").exists()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))
    program = harness.export(model, torch.randn(2, 4), dynamic_shapes=({0: torch.export.Dim("batch")},))
    return model, harness.compile_file(harness.save(program, tmp_path_factory.mktemp("c") / "model.pt2"))


def test_the_c_example_matches_eager(compiled):
    model, artifact = compiled
    x = torch.randn(5, 4)
    printed = output_of(BUILD / "bin/embed_c", artifact, input=" ".join(map(str, x.flatten().tolist())))
    name, *numbers = printed.split()
    actual = torch.tensor([float(number) for number in numbers]).view(5, 3)
    harness.assert_elements_match({name: actual}, {"out": model(x).detach()})


def test_the_profile_accounts_for_every_step(compiled):
    command = ["bench", compiled[1], "--runs", 3, "--profile"]
    report = json.loads(harness.ingot(*command, "--json").stdout)
    steps, kernels = report["steps"], report["kernels"]
    assert sum(kernel["steps"] for kernel in kernels) == len(steps) >= 1
    assert sum(kernel["mean_ms"] for kernel in kernels) == pytest.approx(sum(s["mean_ms"] for s in steps))
    text = harness.ingot(*command).stdout
    assert all(step["label"] in text and step["kernel"] in text for step in steps)
