"""Python's tensor subclasses in captured graphs, in compiled models and under torch.compile."""

import pickle
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.export import Dim
from torch.testing import assert_close
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.testing._internal.two_tensor import TwoTensor
from torchao.quantization import Int8WeightOnlyConfig, PerGroup, quantize_

import harness
import ingot
from ingot._fx import details

pytestmark = pytest.mark.filterwarnings("error:.*in PyTorch")


@pytest.fixture(autouse=True)
def without_gradients():
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def mesh():
    """Rank 0 of two, with no other process and no network."""
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    yield init_device_mesh("cpu", (2,))
    dist.destroy_process_group()


@pytest.fixture(params=["ingot.compile", "torch.compile"])
def compile_for(request):
    if request.param == "ingot.compile":
        return ingot.compile
    return lambda model, *_: torch.compile(model, backend="ingot", fullgraph=True)


def two(*sizes):
    return TwoTensor(torch.randn(sizes), torch.randn(sizes))


def assert_two_close(actual, expected):
    assert type(actual) is TwoTensor
    for name in "ab":
        inner = getattr(expected, name)
        (assert_two_close if type(inner) is TwoTensor else assert_close)(getattr(actual, name), inner)


def sharded(mesh, dim=0):
    return DTensor.from_local(torch.randn(4, 4), mesh, [Shard(dim)])


def quantized():
    module = nn.Sequential(nn.Linear(8, 4), nn.ReLU())
    quantize_(module, Int8WeightOnlyConfig(granularity=PerGroup(4)))
    return module


def test_subclasses_print_and_parameters_stay_bare():
    text = str(ingot.capture(nn.Linear(3, 2), two(4, 3)))
    assert 'input: "TwoTensor(f32[4, 3][3, 1]cpu)"' in text
    assert 'p_weight: "f32[2, 3][3, 1]cpu"' in text
    assert 'linear: "TwoTensor(f32[4, 2][2, 1]cpu)"' in text


@pytest.mark.parametrize("name", ["graph.fx", "graph.json"])
def test_names_and_details_survive_saving(name, tmp_path, monkeypatch):
    monkeypatch.setattr(details, "_registered", {})
    ingot.register_detail(TwoTensor, lambda tensor: f'rank="{tensor.a.ndim}"\\ # (\n')
    graph = ingot.capture(lambda x: (x + 1).split(2), two(4))
    verbose = graph.text(verbose=True)
    assert r'add: "TwoTensor(f32[4][1]cpu, rank=\"1\"\\ # (\x0a)"' in verbose
    assert "rank" not in str(graph)
    graph.save(tmp_path / name)
    assert ingot.capture(tmp_path / name).text(verbose=True) == verbose
    assert harness.ingot("print", tmp_path / name, "--verbose").stdout == verbose
    assert harness.ingot("print", tmp_path / name).stdout == str(graph)


def test_results_come_back_wrapped(compile_for):
    linear = nn.Linear(3, 2)

    def function(x, y):
        return {"wrapped": linear(x).relu().t(), "plain": y + 1}

    x, y = TwoTensor(two(4, 3), two(4, 3)), torch.randn(2)
    actual, expected = compile_for(function, x * 2, y)(x, y), function(x, y)
    assert_two_close(actual["wrapped"], expected["wrapped"])
    assert_close(actual["plain"], expected["plain"])


def test_a_written_subclass_is_changed_in_the_callers_memory(compile_for):
    x = two(3)
    original = x.clone()
    model = compile_for(lambda x: x.mul_(2).sum(), x)
    assert_two_close(x, original)
    model(x)
    assert_two_close(x, original * 2)


def test_a_subclass_weight_works_with_dynamic_sizes_and_pickles():
    module = nn.Linear(3, 2)
    module.weight = nn.Parameter(two(2, 3))
    model = ingot.compile(module, torch.ones(4, 3), dynamic_shapes=({0: Dim("rows")},))
    assert [port.name for port in model.inputs] == ["input"]
    x = torch.randn(7, 3)
    assert_two_close(pickle.loads(pickle.dumps(model))(x), module(x))


def test_a_subclass_rule_that_branches_on_a_size_guards_it():
    class Choosing(TwoTensor):
        @staticmethod
        def __tensor_unflatten__(inner, *_):
            return Choosing(inner["a"], inner["b"])

        @classmethod
        def __torch_dispatch__(cls, func, types, args, kwargs=None):
            if func is torch.ops.aten.mul.Tensor:
                weight, x = args
                return x * (weight.a if x.shape[0] > 3 else weight.b)
            return Choosing(func(args[0].a), func(args[0].b))

    weight = Choosing(torch.ones(1), torch.zeros(1))
    model = ingot.compile(lambda w, x: w * x, weight, torch.ones(5), dynamic_shapes=(None, {0: Dim.AUTO}))
    assert model(weight, torch.ones(4)).tolist() == [1] * 4
    with pytest.raises(ingot.Error, match="4"):
        model(weight, torch.ones(2))


def test_a_changed_subclass_weight_is_packed_again():
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    module.weight = nn.Parameter(two(2, 3))
    model = torch.compile(module, backend="ingot")
    for _ in range(2):
        assert_two_close(model(x), module(x))
        module.weight.mul_(2)


def test_an_artifact_takes_and_returns_the_inner_tensors(tmp_path):
    x = two(3)
    ingot.compile(lambda x: x * 2, x).save(tmp_path / "m.ingot")
    model = ingot.load(tmp_path / "m.ingot")
    assert [port.name for port in model.inputs + model.outputs] == ["x_a", "x_b", "out.a", "out.b"]
    assert_close(model({"a": x.a, "b": x.b}).b, x.b * 2)
    with pytest.raises(ingot.Error, match="must be a dict with the keys 'a', 'b'"):
        model(x)


def test_a_dtensor_prints_its_mesh_and_placements(mesh):
    graph = ingot.capture(lambda x: x.t() + 2, sharded(mesh))
    assert 'x: "DTensor(f32[8, 4][4, 1]cpu)"' in str(graph)
    assert '"DTensor(f32[4, 8][1, 4]cpu, mesh=cpu[2], placements=[Shard(dim=1)])"' in graph.text(verbose=True)


def test_a_dtensor_compiles_to_its_local_shard(mesh, compile_for):
    def function(x, w):
        return (x @ w).relu().t()

    x, w = sharded(mesh), DTensor.from_local(torch.randn(4, 3), mesh, [Replicate()])
    actual, expected = compile_for(function, x * 2, w)(x, w), function(x, w)
    assert (type(actual), actual.placements, actual.shape) == (DTensor, (Shard(1),), (3, 8))
    assert_close(actual.to_local(), expected.to_local())


def test_other_placements_or_a_plain_tensor_are_refused(mesh):
    model = ingot.compile(lambda x: x + 1, sharded(mesh))
    with pytest.raises(ingot.Error, match=r"argument x is a DTensor with .*Shard\(dim=1\)"):
        model(sharded(mesh, 1))
    with pytest.raises(ingot.Error, match="argument x is a Tensor, but must be a DTensor"):
        model(torch.ones(4, 4))


def test_a_redistribution_prints_and_compiles_unless_it_communicates(mesh):
    def scatter(x):
        return (x + 2).redistribute(mesh, [Shard(0)])[:, 1:].to_local() * 2

    def gather(x):
        return (x + 2).redistribute(mesh, [Replicate()]).to_local() * 2

    whole = DTensor.from_local(torch.randn(4, 4), mesh, [Replicate()])
    graph = ingot.capture(scatter, whole)
    assert "DTensor(f32[4, 3][4, 1]cpu, mesh=cpu[2], placements=[Shard(dim=0)])" in graph.text(verbose=True)
    assert_close(ingot.compile(graph)(whole), scatter(whole))

    x = sharded(mesh)
    with pytest.raises(ingot.Error, match=r"unsupported operator _c10d_functional\.all_gather"):
        ingot.compile(gather, x)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Ingot lacks")
        assert_close(torch.compile(gather, backend="ingot")(x)[:4], (x.to_local() + 2) * 2)


def test_a_quantized_weight_prints_its_scale_and_group_size():
    text = ingot.capture(quantized(), torch.ones(2, 8)).text(verbose=True)
    assert '"Int8Tensor(f32[4, 8][8, 1]cpu, inner=i8, scale=f32[4, 2], group_size=4)"' in text


def test_a_quantized_weight_compiles(compile_for):
    module, x = quantized(), torch.randn(2, 8)
    assert_close(compile_for(module, x)(x), module(x))


def test_a_pickled_weight_prints_and_is_refused_with_the_way_forward(tmp_path):
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    module.weight = nn.Parameter(two(2, 3))
    program = torch.export.export(module, (x,))
    path = harness.save(program, tmp_path / "m.pt2")
    assert 'p_weight: "f32[2, 3][3, 1]cpu"' in harness.ingot("print", path).stdout
    assert "give the model to ingot.compile" in harness.ingot("compile", path, status=1).stderr
    assert_two_close(ingot.compile(program)(x), module(x))


def test_a_jagged_tensor_prints(tmp_path):
    def function(x):
        return (x * 2).relu()

    x = torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=torch.jagged)
    graph = ingot.capture(function, x)
    assert 'relu: "NestedTensor(f32[2, s' in str(graph)
    graph.save(tmp_path / "m.fx")
    assert str(ingot.capture(tmp_path / "m.fx")) == str(graph)
    with pytest.raises(ingot.Error, match=r"use torch\.compile"):
        ingot.compile(graph)
    assert_close(torch.compile(function, backend="ingot")(x).values(), function(x).values())
