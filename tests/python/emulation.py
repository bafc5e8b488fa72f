"""Compiles for CUDA, and runs the result on the stand-ins in tests/cuda."""

import contextlib
import ctypes
import subprocess

import pytest
import torch

import harness

STAND_IN = harness.ROOT / "build/lib/libingot_emulated_gpu.so"
Pointer, Size = ctypes.c_void_p, ctypes.c_size_t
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


class Driver:
    """The application's side of the emulated GPU."""

    def __init__(self):
        self.api, primary, self.stream = ctypes.CDLL(str(STAND_IN)), Pointer(), Pointer()
        self.api.cuInit(0)
        self.api.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 0)
        self.api.cuCtxPushCurrent_v2(primary)
        self.api.cuStreamCreate(ctypes.byref(self.stream), 1)
        self.blocks = []

    def close(self):
        self.api.cuStreamDestroy_v2(self.stream)
        for block in self.blocks:
            self.api.cuMemFree_v2(block)
        self.api.cuCtxPopCurrent_v2(ctypes.byref(Pointer()))
        self.api.cuDevicePrimaryCtxRelease_v2(0)

    def count(self, event):
        return self.api.emulatedCount(event.encode())

    @contextlib.contextmanager
    def capturing(self):
        """Gives a function that afterwards launches what was captured, as PyTorch's graphs do."""
        graph, executable = Pointer(), Pointer()
        self.api.cuStreamBeginCapture_v2(self.stream, 0)
        try:
            yield lambda: self.api.cuGraphLaunch(executable, self.stream)
        finally:
            self.api.cuStreamEndCapture(self.stream, ctypes.byref(graph))
        self.api.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, Size(0))

    def copy(self, to, source, size):
        self.api.cuMemcpyAsync(Pointer(to), Pointer(source), Size(size), self.stream)
        self.api.cuStreamSynchronize(self.stream)

    def upload(self, tensor, offset=0):
        self.blocks.append(Pointer())
        self.api.cuMemAlloc_v2(ctypes.byref(self.blocks[-1]), Size(tensor.nbytes + offset))
        self.copy(self.blocks[-1].value + offset, tensor.data_ptr(), tensor.nbytes)
        return self.blocks[-1].value + offset

    def download(self, address, like):
        tensor = torch.empty_like(like)
        self.copy(tensor.data_ptr(), address, tensor.nbytes)
        return tensor
