"""Compiles for CUDA, and runs the result on the stand-ins in tests/cuda."""

import subprocess

import pytest

import harness

STAND_IN = harness.ROOT / "build/lib/libingot_emulated_gpu.so"
ORDERS = ("forward", "backward", "shuffled")


@pytest.fixture(scope="module", autouse=True)
def emulated_gpu(tmp_path_factory):
    """A module that imports this runs its CUDA artifacts in emulation."""
    if not STAND_IN.exists():
        pytest.skip("the emulator was not built, which needs the CUDA Toolkit 13")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INGOT_CUDA_DRIVER", str(STAND_IN))
        patch.setenv("INGOT_CUBLASLT", str(STAND_IN))
        patch.setenv("INGOT_EMULATED_CACHE", str(tmp_path_factory.mktemp("host_modules")))
        yield


def compile_program(program, folder, *options, architectures="sm_90"):
    model = harness.save(program, folder / "model.pt2")
    return harness.compile_file(model, "--target", "cuda", "--arch", architectures, *options)


def run(artifact, inputs, *options, order="shuffled", sanitize=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INGOT_EMULATED_ORDER", order)
        if sanitize:
            script = [harness.ROOT / "tests/cuda/sanitizer-environment"]
            for line in subprocess.check_output(script, text=True).splitlines():
                patch.setenv(*line.split("=", 1))
        return harness.run_file(artifact, inputs, *options)


def check(model, *args, folder, orders=("shuffled",), sanitize=False):
    """Compares with eager PyTorch element by element, and returns the artifact."""
    program = harness.export(model, *args)
    artifact = compile_program(program, folder)
    expected = harness.run_eagerly(model, program, *args)
    for order in orders:
        actual = run(artifact, harness.name_inputs(program, *args), order=order, sanitize=sanitize)
        harness.assert_elements_match(actual, expected)
    return artifact


def source_of(artifact, *options):
    return harness.ingot(
        "compile", artifact.with_suffix(".pt2"), "--target", "cuda", "--emit", "cuda", *options
    ).stdout
