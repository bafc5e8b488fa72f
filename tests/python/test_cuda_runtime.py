"""The runtime's CUDA path, on the stand-ins for the driver and cuBLASLt."""

import ctypes
import json
import os

import pytest
import torch
from torch import nn

import emulation
import harness
import ingot
from emulation import emulated_gpu  # noqa: F401
from gpu_bundle import runtime
from operator_cases import floats
from test_failed_calls import assert_failed_calls_change_nothing

LIBRARY = harness.ROOT / "build/lib/libingot_runtime.so"
Pointer, Size = ctypes.c_void_p, ctypes.c_size_t


class Running(nn.Module):
    """Has weights, a library call, state, and an input that it writes."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(128, 64)
        self.register_buffer("total", torch.ones(64))

    @torch.no_grad()
    def forward(self, x):
        self.total.add_(self.layer(x).softmax(1).sum(0))
        x.mul_(0.5)
        return self.total * 2


def export_running(model):
    return harness.export(model, floats(3, 128), dynamic_shapes=({0: torch.export.Dim("rows")},))


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    model = Running()
    artifact = emulation.compile_program(
        export_running(model), tmp_path_factory.mktemp("cuda"), architectures="sm_86,sm_90"
    )
    harness.save_tensors({"x": floats(2, 128)}, artifact.with_suffix(".safetensors"))
    return model, artifact


@pytest.fixture
def model(compiled):
    compiled[0].total.fill_(1)
    return compiled[0]


@pytest.fixture
def context(compiled):
    context = runtime.Context(LIBRARY, compiled[1].read_bytes())
    yield context
    context.close()


class Driver:
    """The application's side of the emulated GPU."""

    def __init__(self):
        self.api, primary, self.stream = ctypes.CDLL(str(emulation.STAND_IN)), Pointer(), Pointer()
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


@pytest.fixture
def driver():
    driver = Driver()
    yield driver
    driver.close()


class DLTensor(ctypes.Structure):
    _fields_ = (
        *(
            ("data", Pointer),
            ("device_type", ctypes.c_int32),
            ("device_id", ctypes.c_int32),
            ("ndim", ctypes.c_int32),
        ),
        *(("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
        *(
            ("shape", ctypes.POINTER(ctypes.c_int64)),
            ("strides", ctypes.POINTER(ctypes.c_int64)),
            ("byte_offset", ctypes.c_uint64),
        ),
    )


def dlpack(like, address, offset=0, device_type=2, bits=32):
    shape, strides = ((ctypes.c_int64 * like.dim())(*numbers) for numbers in (like.shape, like.stride()))
    return ctypes.byref(
        DLTensor(address - offset, device_type, 0, like.dim(), 2, bits, 1, shape, strides, offset)
    )


def assert_close(actual, expected):
    harness.assert_elements_match({"out": actual}, {"out": expected})


def test_repeated_calls_replay_a_graph_for_each_size(compiled, model, driver):
    loaded = ingot.load(compiled[1])
    graphs, matmuls = driver.count("graphs"), driver.count("matmuls")
    for rows in (40, 40, 40, 3, 40, 3, 3):
        x = floats(rows, 128)
        given = x.clone()
        assert_close(loaded(given), model(x))
        assert torch.equal(given, x)
    # Each size is launched once directly and once into a capture.
    assert (driver.count("graphs") - graphs, driver.count("matmuls") - matmuls) == (5, 4)
    loaded.reset()
    model.total.fill_(1)
    assert_close(loaded(x.clone()), model(x))


@pytest.mark.parametrize("offset", [0, 4], ids=["aligned", "unaligned"])
def test_device_tensors_on_the_callers_stream_need_no_wait(context, model, driver, offset):
    x, out = floats(5, 128), torch.zeros(64)
    given, result = driver.upload(x, offset), driver.upload(out, offset)
    context.call("ingot_context_set_stream", driver.stream)
    context.call("ingot_bind_input_dlpack", Size(0), dlpack(x, given, offset))
    context.call("ingot_bind_output_dlpack", Size(0), dlpack(out, result, offset))
    # The first call uploads the state.
    context.run()
    waits = driver.count("waits")
    context.run()
    context.run()
    assert driver.count("waits") == waits
    assert_close(driver.download(result, out), [model(x) for _ in range(3)][-1])
    assert torch.equal(driver.download(given, x), x)


def test_running_calls_finish_before_their_memory_goes(compiled, model, driver):
    context, out = runtime.Context(LIBRARY, compiled[1].read_bytes()), torch.zeros(64)
    result = driver.upload(out)
    context.call("ingot_bind_output_dlpack", Size(0), dlpack(out, result))
    # The arena grows, and then the stream changes, each with a call still queued.
    inputs = [floats(rows, 128) for rows in (2, 2, 50, 3)]
    for x, address, stream in zip(
        inputs, [*map(driver.upload, inputs)], [driver.stream] * 3 + [Pointer()], strict=True
    ):
        context.call("ingot_context_set_stream", stream)
        context.call("ingot_bind_input_dlpack", Size(0), dlpack(x, address))
        context.run()
        expected = model(x)
    context.close()
    assert_close(driver.download(result, out), expected)


def test_a_spoiled_capture_costs_only_time(compiled, model, monkeypatch):
    monkeypatch.setenv("INGOT_EMULATED_SPOILED_CAPTURES", "1")
    loaded, x = ingot.load(compiled[1]), floats(2, 128)
    for _ in range(3):
        assert_close(loaded(x.clone()), model(x.clone()))


def test_state_is_read_and_changed_on_the_host(context, model):
    x, state = floats(2, 128), runtime.Tensor()
    given = x.clone()
    results = context.bind({"x": given}, ["out"], "cpu")
    context.run()
    model(x)
    context.call("ingot_context_state", Size(0), ctypes.byref(state))
    total = torch.frombuffer((ctypes.c_float * 64).from_address(state.data), dtype=torch.float32)
    assert_close(total, model.total)
    total.fill_(7)
    model.total.fill_(7)
    context.run()
    assert_close(results["out"], model(x))


def test_unusable_device_tensors_are_refused(context, driver):
    x = floats(128, 128)
    address = driver.upload(x)
    for function, tensor, cause in (
        ("input", dlpack(x.t(), address), "is on the GPU, but is not row-major"),
        ("input", dlpack(x, address, device_type=10), "takes only CPU and CUDA tensors"),
        ("input", dlpack(x, address, bits=8), "no dtype"),
        ("output", dlpack(x[:64, 0], address), "must be row-major"),
    ):
        with pytest.raises(runtime.Error, match=cause):
            context.call(f"ingot_bind_{function}_dlpack", Size(0), tensor)


def test_external_weights_are_prepared_on_the_device(model, tmp_path):
    artifact = emulation.compile_program(export_running(Running()), tmp_path, "--external-weights")
    loaded, x = ingot.load(artifact, weights=model.state_dict()), floats(4, 128)
    assert_close(loaded(x.clone()), model(x))


def test_the_applications_kernel_runs_on_the_host_after_the_checks():
    seen = []

    def kernel(x, absent):
        seen.append(absent)
        return x[::-1]

    flip = ingot.Operator(
        "test_cuda::flip(Tensor x, Tensor? absent=None) -> Tensor", shape=lambda x, absent: x, kernel=kernel
    )
    x, i = floats(4, 3), torch.tensor([2, 0, 1])
    loaded = ingot.compile(lambda x, i: flip(x[i] + 1) * 2, x, i, gpus="sm_90")
    for _ in range(3):
        assert_close(loaded(x, i), (x[i] + 1).flip(0) * 2)
    with pytest.raises(ingot.Error, match="out of range"):
        loaded(x, i + 2)
    assert seen == [None] * 3


def branching(flag, x):
    y = torch.cond(flag, lambda x: x.sin(), lambda x: x * 2, (x,))
    return y, y[y > 0].sum()


def test_control_flow_reads_a_condition_on_the_device(driver, tmp_path):
    x = floats(9)
    program = harness.export(branching, torch.tensor(True), x)
    context = runtime.Context(LIBRARY, emulation.compile_program(program, tmp_path).read_bytes())
    for flag in (torch.tensor(True), torch.tensor(False)):
        results = context.bind(harness.name_inputs(program, flag, x), ["out.0", "out.1"], "cpu")
        context.call("ingot_bind_input", Size(0), ctypes.byref(runtime.Tensor.of(flag, driver.upload(flag))))
        context.run()
        harness.assert_elements_match(results, harness.run_eagerly(branching, program, flag, x))
    context.close()


ROTATE = """
extern "C" __global__ void __launch_bounds__(64, 1) rotate(float* out) {
  __shared__ float values[64];
  values[threadIdx.x] = threadIdx.x;
  BARRIER;
  out[threadIdx.x] = values[(threadIdx.x + 1) % 64];
}
"""


@pytest.mark.parametrize("barrier", ["__syncthreads()", "__syncwarp()", ""])
def test_the_emulator_shows_a_missing_barrier(barrier, driver, monkeypatch):
    source = ROTATE.replace("BARRIER", barrier).encode() + b"\0"
    image = ctypes.create_string_buffer(
        source + b"INGOT.cu" + len(source).to_bytes(8, "little") + b".target sm_80 rotate"
    )
    module, kernel, expected = Pointer(), Pointer(), torch.arange(64.0).roll(-1)
    driver.api.cuModuleLoadData(ctypes.byref(module), ctypes.byref(image, len(source) + 16))
    driver.api.cuModuleGetFunction(ctypes.byref(kernel), module, b"rotate")
    out = Pointer(driver.upload(expected))
    for order in emulation.ORDERS:
        monkeypatch.setenv("INGOT_EMULATED_ORDER", order)
        driver.api.cuLaunchKernel(
            kernel, 1, 1, 1, 64, 1, 1, 0, driver.stream, (Pointer * 1)(ctypes.addressof(out)), None
        )
        assert torch.equal(driver.download(out.value, expected), expected) == (barrier == "__syncthreads()")


def run_with(artifact, status, **variables):
    command = ["run", artifact, "--inputs", artifact.with_suffix(".safetensors")]
    return harness.ingot(*command, status=status, env=os.environ | variables)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"INGOT_CUDA_DRIVER": "absent.so"}, "needs NVIDIA's driver, which cannot be loaded"),
        ({"INGOT_CUDA_DRIVER": "libm.so.6"}, "driver is too old: it lacks the function cuInit"),
        ({"INGOT_CUBLASLT": "absent.so"}, "needs the library cuBLASLt"),
        ({"INGOT_EMULATED_DRIVER": "12040"}, "needs a driver for CUDA 13, but this one is for CUDA 12.4"),
        ({"INGOT_EMULATED_ARCH": "0"}, "no CUDA-capable device"),
        (
            {"INGOT_EMULATED_ARCH": "80"},
            "this GPU is an sm_80, but the artifact has code only for sm_90, sm_86",
        ),
        ({"INGOT_EMULATED_MEMORY": "1000"}, "the GPU has no memory for the weights"),
        ({"INGOT_EMULATED_MEMORY": "100000"}, "the GPU has no memory for cuBLASLt's workspace"),
    ],
)
def test_a_machine_that_cannot_run_it_says_why(compiled, variables, cause):
    assert cause in run_with(compiled[1], 1, **variables).stderr


@pytest.mark.parametrize(
    ("gpu", "usable"), [("89", ["sm_86"]), ("90", ["sm_90", "compute_90"]), ("120", ["compute_90"])]
)
def test_each_gpu_gets_a_cubin_or_the_ptx(compiled, gpu, usable):
    run_with(compiled[1], 0, INGOT_EMULATED_ARCH=gpu)
    report = json.loads(
        harness.ingot("inspect", compiled[1], "--json", env=os.environ | {"INGOT_EMULATED_ARCH": gpu}).stdout
    )
    assert [variant["cpu"] for variant in report["variants"] if variant["runs_here"]] == usable


def test_the_profile_has_every_launch(compiled):
    report = json.loads(harness.ingot("bench", compiled[1], "--runs", 2, "--profile", "--json").stdout)
    assert sum(step["kernel"].startswith("cublaslt") for step in report["steps"]) == 1


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--target cuda --arch sm_70", 1, "'sm_70' is not one of: sm_80"),
        ("--target cuda --emit asm", 1, "need --target cpu"),
        ("--target cuda --quantize int8", 1, "cannot quantize"),
        ("--target cuda --cpu native", 2, "--cpu needs --target cpu"),
        ("--emit ptx", 1, "need --target cuda"),
        ("--tf32", 2, "--tf32 needs --target cuda"),
    ],
)
def test_options_of_another_target_are_refused(compiled, options, status, cause, tmp_path):
    command = ["compile", compiled[1].with_suffix(".pt2"), "-o", tmp_path / "out", *options.split()]
    assert cause in harness.ingot(*command, status=status).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_failed_check_lets_no_later_step_write():
    assert_failed_calls_change_nothing(gpus=["sm_90"])
