"""The runtime's CUDA path, on the stand-ins for the driver and cuBLASLt."""

import ctypes
import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import emulation
import harness
import ingot
from emulation import Pointer, Size, emulated_gpu  # noqa: F401
from gpu_bundle import runtime
from operator_cases import floats
from test_failed_calls import assert_failed_calls_change_nothing

LIBRARY = harness.ROOT / "build/lib/libingot_runtime.so"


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


STAGE = """
extern "C" __global__ void __launch_bounds__(64, 1) rotate(float* out) {
  float* values = sharedAt<float>(0);
  copyAsync<4>(&values[threadIdx.x], &out[threadIdx.x]);
  BARRIER;
  const float next = values[(threadIdx.x + 1) % 64];
  commitCopies();
  awaitCopies<0>();
  __syncthreads();
  out[threadIdx.x] = next;
}
"""


@pytest.mark.parametrize(
    ("kernel", "barrier", "suffices"),
    [
        (ROTATE, "__syncthreads()", True),
        (ROTATE, "__syncwarp()", False),
        (ROTATE, "", False),
        (STAGE, "commitCopies(); awaitCopies<0>(); __syncthreads()", True),
        (STAGE, "commitCopies(); awaitCopies<1>(); __syncthreads()", False),
        (STAGE, "awaitCopies<0>(); __syncthreads()", False),
        (STAGE, "commitCopies(); __syncthreads(); awaitCopies<0>()", False),
    ],
    ids=lambda value: "" if value in (ROTATE, STAGE) else None,
)
def test_the_emulator_shows_a_missing_wait(kernel, barrier, suffices, driver, monkeypatch):
    parts = (
        harness.ROOT / f"compiler/backends/cuda/prelude/{name}.cuh" for name in ("instructions", "scalars")
    )
    source = (
        "".join(part.read_text() for part in parts) + kernel.replace("BARRIER", barrier)
    ).encode() + b"\0"
    image = ctypes.create_string_buffer(
        source + b"INGOT.cu" + len(source).to_bytes(8, "little") + b".target sm_80 rotate"
    )
    module, function, given = Pointer(), Pointer(), torch.arange(64.0)
    driver.api.cuModuleLoadData(ctypes.byref(module), ctypes.byref(image, len(source) + 16))
    driver.api.cuModuleGetFunction(ctypes.byref(function), module, b"rotate")
    for order in emulation.ORDERS:
        monkeypatch.setenv("INGOT_EMULATED_ORDER", order)
        out = Pointer(driver.upload(given))
        driver.api.cuLaunchKernel(
            function, 1, 1, 1, 64, 1, 1, 256, driver.stream, (Pointer * 1)(ctypes.addressof(out)), None
        )
        assert torch.equal(driver.download(out.value, given), given.roll(-1)) == suffices


def run_with(artifact, status, **variables):
    command = ["run", artifact, "--inputs", artifact.with_suffix(".safetensors")]
    return harness.ingot(*command, status=status, env=os.environ | variables)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"INGOT_CUDA_DRIVER": "absent.so"}, "needs NVIDIA's driver, which cannot be loaded"),
        ({"INGOT_CUDA_DRIVER": "libm.so.6"}, "driver is too old: it lacks the function cuInit"),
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


@pytest.mark.parametrize("variables", [{"INGOT_CUBLASLT": "absent.so"}, {"INGOT_EMULATED_ALGORITHMS": "0"}])
def test_a_generated_kernel_stands_in_for_the_library(compiled, model, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    x = floats(70, 128)
    assert_close(emulation.run(compiled[1], {"x": x})["out"], model(x))


def test_many_sizes_in_turn_do_not_thrash_the_graphs(driver):
    rows = {0: torch.export.Dim("rows")}
    loaded = ingot.compile(lambda x: x - x.sum(0), floats(3, 2), dynamic_shapes=(rows,), gpus="sm_90")
    sizes = range(150, 0, -1)
    captures, graphs = driver.count("captures"), driver.count("graphs")
    for size in [*sizes] * 4:
        x = floats(size, 2)
        assert_close(loaded(x), x - x.sum(0))
    assert (driver.count("captures") - captures, driver.count("graphs") - graphs) == (128, 3 * 128)
    # A size that becomes common gets its turn.
    for _ in range(8):
        loaded(floats(1, 2))
    assert driver.count("captures") - captures == 129


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 128)
        self.square = nn.Parameter(floats(128, 128))
        self.register_buffer("latest", torch.zeros(64, 128))

    @torch.no_grad()
    def forward(self, i):
        self.latest.copy_(self.table(i) @ self.square)
        return self.latest.sum(0)


def test_index_checks_do_not_make_the_host_wait(driver, tmp_path):
    model, good, out = Lookup(), torch.arange(64) % 9, torch.zeros(128)
    context = runtime.Context(
        LIBRARY, emulation.compile_program(harness.export(model, good), tmp_path).read_bytes()
    )
    addresses, result = [driver.upload(good), driver.upload(good + 1)], driver.upload(out)
    context.call("ingot_context_set_stream", driver.stream)
    context.call("ingot_bind_output_dlpack", Size(0), dlpack(out, result))

    def run(which):
        context.call("ingot_bind_input", Size(0), ctypes.byref(runtime.Tensor.of(good, addresses[which])))
        context.run()

    run(0)
    for report in (lambda: context.call("ingot_context_wait"), lambda: run(0)):
        waits = driver.count("waits")
        run(0)
        run(1)
        assert driver.count("waits") == waits
        assert driver.download(result, out).isnan().all()
        with pytest.raises(runtime.Error, match=r"an earlier call failed.*index 9 is out of range"):
            report()
    state = runtime.Tensor()
    context.call("ingot_context_state", Size(0), ctypes.byref(state))
    model(good)
    assert_close(
        torch.frombuffer((ctypes.c_float * 8192).from_address(state.data), dtype=torch.float32),
        model.latest.flatten(),
    )
    run(0)
    context.call("ingot_context_wait")
    assert_close(driver.download(result, out), model(good))
    context.close()


def test_calls_join_the_applications_own_capture(context, model, driver):
    small, large, out = floats(2, 128), floats(90, 128), torch.zeros(64)
    addresses, result = [driver.upload(small), driver.upload(large)], driver.upload(out)
    context.call("ingot_context_set_stream", driver.stream)
    context.call("ingot_bind_output_dlpack", Size(0), dlpack(out, result))
    # The very first call is captured, and the second outgrows its arena.
    with driver.capturing() as replay:
        for x, address in zip((small, large), addresses, strict=True):
            context.call("ingot_bind_input_dlpack", Size(0), dlpack(x, address))
            context.run()
        context.call("ingot_bind_input_dlpack", Size(0), dlpack(small, small.data_ptr(), device_type=1))
        with pytest.raises(
            runtime.Error, match="being captured, so all inputs and outputs must be on the GPU"
        ):
            context.run()
    for resets in (False, False, True):
        if resets:
            context._api.ingot_context_reset(context._context)
            model.total.fill_(1)
        replay()
        assert_close(driver.download(result, out), [model(small), model(large)][-1])


def test_a_forked_child_is_told_that_it_cannot_use_the_gpu(compiled):
    script = f"""if True:
        import os, numpy, ingot
        model = ingot.load({str(compiled[1])!r})
        if os.fork() == 0:
            for use in (lambda: model(numpy.ones((2, 128), "f")), lambda: ingot.load({str(compiled[1])!r})):
                try:
                    use()
                except ingot.Error as error:
                    print(error, flush=True)
            os._exit(0)
        os.wait()
        print(model(numpy.ones((2, 128), "f")).shape)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert (printed.count("was forked after it was started; spawn"), printed.splitlines()[-1]) == (2, "(64,)")


def test_tuning_times_tiles_and_algorithms_on_the_device(driver):
    model, x = nn.Sequential(nn.Linear(128, 128), nn.Linear(128, 24), nn.Tanh()), floats(64, 128)
    matmuls = driver.count("matmuls")
    tuned = ingot.compile(model, x, gpus="sm_90", tune=True, compile_cache=False)
    assert driver.count("matmuls") > matmuls
    assert_close(tuned(x), model(x))


def test_an_artifact_of_version_1_still_runs():
    """It has a library call and an index check."""
    path = harness.ROOT / "tests/fixtures/cuda/version1"
    inputs, expected = (load_file(f"{path}.{kind}.safetensors") for kind in ("inputs", "outputs"))
    model = ingot.load(f"{path}.ingot")
    for _ in range(3):
        assert_close(model(**inputs), expected["out"])
    with pytest.raises(ingot.Error, match="out of range"):
        model(**inputs | {"i": inputs["i"] + 1})
