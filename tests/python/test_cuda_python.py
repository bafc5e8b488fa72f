"""Models and tensors that are on the GPU, in Python, with stand-ins for PyTorch's CUDA tensors."""

import ctypes
import json
import types
import zipfile

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import emulation
import harness
import ingot
from emulation import emulated_gpu  # noqa: F401
from ingot._dynamo.partition import Partition
from operator_cases import floats


@pytest.fixture
def on_gpu(driver, monkeypatch):
    """Gives a function that puts a tensor in the emulated GPU's memory, which the host cannot read."""

    class OnGpu(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
        is_cuda, is_cpu = True, False

        def new_empty(self, shape, dtype):
            like = torch.empty(shape, dtype=dtype)
            driver.blocks.append(emulation.Pointer())
            driver.api.cuMemAlloc_v2(ctypes.byref(driver.blocks[-1]), emulation.Size(like.nbytes))
            return at(driver.blocks[-1].value, like)

        def cpu(self):
            return driver.download(self.data_ptr(), torch.empty(self.shape, dtype=self.dtype))

    def at(address, like):
        memory = torch.frombuffer((ctypes.c_char * like.nbytes).from_address(address), dtype=like.dtype)
        return memory.view(like.shape).as_subclass(OnGpu)

    stream = types.SimpleNamespace(cuda_stream=driver.stream.value)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    return lambda tensor: at(driver.upload(tensor), tensor)


def picked(x, i, total):
    total.add_(1)
    return x[i] * 2, x.bfloat16()


def test_tensors_on_the_gpu_stay_there_and_use_the_current_stream(on_gpu, driver):
    x, i, total = floats(4, 3), torch.tensor([2, 0]), torch.zeros(2)
    model = ingot.compile(picked, x, i, total, gpus="sm_90")
    given = [*map(on_gpu, (x, i, total))]
    model(*given)
    waits, copies = driver.count("waits"), driver.count("copies")
    results = model(*given)
    assert (driver.count("waits"), driver.count("copies")) == (waits, copies)
    torch.testing.assert_close([each.cpu() for each in results], picked(x, i, total))
    assert (given[2].cpu().tolist(), given[2]._version) == ([2, 2], 2)

    assert model(given[0], on_gpu(i + 2), given[2])[0].cpu().isnan().all()
    with pytest.raises(ingot.Error, match=r"an earlier call failed.*index 4 is out of range"):
        model.synchronize()
    torch.testing.assert_close(model(given[0], [1, 3], given[2])[0].cpu(), x[[1, 3]] * 2)
    with pytest.raises(ingot.Error, match="input 'i' has dtype i32, but must have dtype i64"):
        model(given[0], on_gpu(i.int()), given[2])


def test_any_librarys_arrays_pass_through_dlpack():
    x = floats(5)
    model = ingot.compile(lambda x: (x + 1, x[x > 0]), x, gpus="sm_90")
    inner = ingot.GpuArray._of(model._program, x.numpy(), "f32")

    class Foreign:
        def __dlpack_device__(self):
            return inner.__dlpack_device__()

        def __dlpack__(self, stream):
            assert stream == 1
            return inner.__dlpack__()

    plus_one, positive = model(Foreign())
    assert plus_one.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(positive.to_numpy(), x[x > 0])
    np.testing.assert_array_equal(model(plus_one)[0].to_numpy(), x + 1 + 1)


class Placed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        steps = torch.arange(4.0, device="cpu")
        moved = steps.to(
            "meta" if torch.compiler.is_exporting() else "cpu", copy=not torch.compiler.is_exporting()
        )
        moved.add_(1)
        return self.layer(x) + torch.ones(4, device=x.device), moved, steps


def test_a_model_that_was_exported_on_the_gpu_compiles_for_either_target(tmp_path):
    model, x = Placed(), floats(2, 4)
    exported = harness.save(harness.export(model, x), tmp_path / "meta.pt2")

    def relocated(value, name=""):
        """Everything but `steps` was on the GPU."""
        if isinstance(value, list):
            return [relocated(item, name) for item in value]
        if not isinstance(value, dict) or "arange" in name + str(value.get("target", "")):
            return value
        if value.get("type") in ("cpu", "meta"):
            return {"type": "cuda", "index": 0}
        return {key: relocated(item, key) for key, item in value.items()}

    with zipfile.ZipFile(exported) as source, zipfile.ZipFile(tmp_path / "model.pt2", "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, json.dumps(relocated(json.loads(data))) if name.endswith(".json") else data)
    assert "cuda:0" in harness.ingot("print", tmp_path / "model.pt2").stdout
    expected = {f"out.{index}": value for index, value in enumerate(model(x))}
    for target in ("cpu", "cuda"):
        artifact = harness.compile_file(tmp_path / "model.pt2", "--target", target)
        harness.assert_elements_match(emulation.run(artifact, {"x": x}), expected)
    harness.assert_elements_match(harness.run_file(tmp_path / "model.pt2", {"x": x}, "--interpret"), expected)


def test_torch_compile_takes_the_operators_that_pytorch_chooses_on_a_gpu():
    def chosen(q, x, vector, number):
        attended = torch.ops.aten._scaled_dot_product_flash_attention(q, q, q, 0.0, True)[0]
        normalized = torch.ops.aten.cudnn_batch_norm(x, vector, vector, vector, vector, False, 0.1, 1e-5)[0]
        return attended * number, normalized, number.sin()

    with FakeTensorMode():
        q = torch.empty(1, 2, 8, 16, dtype=torch.float16, device="cuda")
        given = q, torch.empty(1, 3, 4, 4, device="cuda"), torch.empty(3, device="cuda"), torch.empty(())
        traced = make_fx(chosen)(*given)
    traced.graph.eliminate_dead_code()
    partition = Partition(traced.graph, q.device)
    assert [str(node.target) for node in partition.lacking] == ["aten.sin.default"]

    segments = []
    partition.rewrite(lambda segment: segments.append(segment) or print)
    model = ingot.compile(ingot.Graph(segments[0].program({}).read), gpus="sm_90")
    q, x, vector, number = (
        floats(1, 2, 8, 16, dtype=torch.float16),
        floats(1, 3, 4, 4),
        torch.rand(3),
        torch.tensor(2.0),
    )
    normalized, attended = model(q, x, vector, number)
    expected = F.scaled_dot_product_attention(*[q.float()] * 3, is_causal=True) * 2
    torch.testing.assert_close(attended.float(), expected, rtol=2e-3, atol=2e-3)
    torch.testing.assert_close(normalized, F.batch_norm(x, vector, vector, vector, vector))
