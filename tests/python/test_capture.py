"""ingot.capture and ingot.compile on plain tensors."""

import collections
import copy
import json
import pickle
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import harness
import ingot

Pair = collections.namedtuple("Pair", "low high")


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).requires_grad_(False)


def test_a_function_prints_with_its_own_names_and_lines():
    def scale(pixels):
        return pixels.t() * 2

    text = str(ingot.capture(scale, torch.ones(2, 3)))
    assert 'def forward(self, pixels: "f32[2, 3][3, 1]cpu"):' in text
    assert "in scale, code: return pixels.t() * 2" in text
    assert 'mul: "f32[3, 2][1, 3]cpu" = torch.ops.aten.mul.Tensor(t, 2)' in text


def test_every_form_of_a_model_compiles_alike(tmp_path):
    module, x = mlp(), torch.randn(3, 4)
    graph, program = ingot.capture(module, x), torch.export.export(module, (x,))
    graph.save(tmp_path / "m.fx")
    graph.save(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["weights"] == "m.json.safetensors"
    paths = [tmp_path / "m.fx", str(tmp_path / "m.json"), harness.save(program, tmp_path / "m.pt2")]
    for source in [graph, program, *paths]:
        assert str(ingot.capture(source)) == str(graph)
        assert_close(ingot.compile(source)(x), module(x))


def test_a_compiled_model_saves_and_pickles(tmp_path):
    module, x, path = mlp(), torch.randn(3, 4), tmp_path / "m.ingot"
    model = ingot.compile(module, x, threads=1)
    model.save(path)
    loaded = ingot.load(path)
    loaded.save(path)
    assert_close(harness.run_file(path, {"input": x})["out"], module(x))
    assert list(tmp_path.iterdir()) == [path]
    path.unlink()
    for each in [loaded, pickle.loads(pickle.dumps(loaded)), copy.deepcopy(model)]:
        assert_close(each(x), module(x))
    assert pickle.loads(pickle.dumps(model)).threads == 1
    with pytest.raises(ingot.Error, match=r"m\.ingot: cannot write"):
        model.save(tmp_path / "absent" / "m.ingot")


def test_only_compiling_loads_llvm_and_a_path_needs_no_pytorch():
    script = f"""
import sys, ingot
has_llvm = lambda: "libLLVM" in open("/proc/self/maps").read()
assert not has_llvm()
ingot.compile({str(harness.ROOT / "examples/digits/digits.pt2")!r})
assert has_llvm() and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=harness.ROOT / "build/python")


def test_arguments_and_results_nest():
    def function(batch, factor, *, extra):
        total = batch["a"] + batch["b"][0] * factor
        return {"pair": Pair(total, extra.high), "list": [total.max(0), None]}

    def arguments():
        return ({"a": torch.randn(2), "b": [torch.randn(2)]}, 3), {"extra": Pair(*torch.randn(2, 2))}

    args, kwargs = arguments()
    model = ingot.compile(function, *args, **kwargs)
    args, kwargs = arguments()
    actual, expected = model(*args, **kwargs), function(*args, **kwargs)
    assert_close(actual["pair"].high, expected["pair"].high)
    assert_close(actual["list"][0].indices, expected["list"][0].indices)
    assert actual["list"][1] is None
    assert [port.name for port in model.outputs] == [
        "out.pair.0",
        "out.pair.1",
        "out.list.0.0",
        "out.list.0.1",
    ]
    with pytest.raises(ingot.Error, match="factor was frozen as 3"):
        model(args[0], 4, **kwargs)


def test_keys_need_not_be_strings():
    model = ingot.compile(
        lambda levels: {1: levels[0] + 1, "all": levels[True]}, {0: torch.ones(1), True: torch.ones(1)}
    )
    assert model({0: torch.ones(1), True: torch.zeros(1)}) == {1: 2, "all": 0}


def test_outputs_come_from_the_result_and_not_from_its_declared_type():
    class Misleading(torch.Tensor):
        _fields: ClassVar = ("first", "second")
        first: int
        second: int

    def lone(x) -> Misleading:
        return x + 1

    def pair(x) -> torch.Tensor:
        return x + 1, x + 2

    x = torch.ones(2)
    assert [port.name for port in ingot.compile(lone, x).outputs] == ["out"]
    assert [port.name for port in ingot.compile(pair, x).outputs] == ["out.0", "out.1"]
    assert [port.name for port in ingot.compile(lambda x: (x + 1,), x).outputs] == ["out.0"]


def test_sizes_may_vary_within_their_range():
    module = mlp()
    model = ingot.compile(module, np.ones((3, 4), np.float32), dynamic_shapes=({0: Dim("rows", max=9)},))
    for rows in (1, 9):
        x = torch.randn(rows, 4)
        assert_close(model(x.numpy()), module(x).numpy())
    with pytest.raises(ingot.Error, match="9"):
        model(torch.randn(10, 4))


def test_one_example_may_stand_for_two_inputs():
    x = torch.ones(3)
    assert_close(ingot.compile(torch.sub, x, x)(x * 5, x), x * 4)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("total", torch.zeros(3))
        self.calls, self.log = 0, []

    def forward(self, x):
        self.calls += 1
        self.log.append("called")
        self.total = self.total + x.add_(1).sum(0)
        return self.norm(x) + self.total


@pytest.mark.parametrize(
    "reach",
    [lambda module: module, lambda module: module.forward, lambda module: lambda x: module(x)],
    ids=["module", "method", "closure"],
)
def test_compiling_changes_neither_the_examples_nor_the_module(reach):
    module, x = Stateful(), torch.randn(4, 3)
    before, original = copy.deepcopy(module), x.clone()
    model = ingot.compile(reach(module), x)
    assert_close(x, original)
    assert_close(module.state_dict(), before.state_dict())
    assert (module.calls, module.log, x._version) == (0, [], 0)
    for _ in range(2):
        assert_close(model(x), before(original).detach())
    assert_close(x, original)
    assert_close(module.total, torch.zeros(3))


def test_an_assigned_buffer_may_be_returned_but_must_keep_its_shape():
    class Delay(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("last", torch.zeros(2))

        def forward(self, x):
            result, self.last = self.last, x
            return result

    for module in (Delay(), nn.Sequential(Delay())):
        model = ingot.compile(module, torch.ones(2))
        assert [model(torch.full((2,), fill))[0] for fill in (3.0, 4.0, 5.0)] == [0, 3, 4]
        with pytest.raises(ingot.Error, match="buffer last is assigned a value of another shape"):
            ingot.capture(module, torch.ones(1))


def test_a_written_tensor_in_a_closure_is_state_of_the_compiled_model():
    total = torch.zeros(1)
    model = ingot.compile(lambda x: total.add_(1) * x, torch.ones(1))
    assert [model(torch.ones(1)).item() for _ in range(2)] == [1, 2]
    assert total.item() == 0


def test_a_tensor_attribute_that_is_no_buffer_is_left_alone():
    class Steps(nn.Module):
        def __init__(self):
            super().__init__()
            self.steps = torch.zeros(2)

        def forward(self, x):
            self.steps += 1
            return x * self.steps

    module = Steps()
    model = ingot.compile(module, torch.ones(2))
    assert [model(torch.ones(2))[0] for _ in range(2)] == [1, 2]
    assert (type(module.steps), module.steps.tolist()) == (torch.Tensor, [0, 0])


def test_a_graph_shares_weights_and_a_compiled_model_does_not():
    module, x = mlp(), torch.randn(3, 4)
    graph = ingot.capture(module, x)
    early, expected = ingot.compile(graph), module(x)
    module[0].weight.share_memory_().mul_(2)
    assert_close(early(x), expected)
    assert_close(ingot.compile(graph)(x), module(x))


def test_a_model_on_the_meta_device_prints_but_does_not_compile():
    graph = ingot.capture(mlp().to("meta"), torch.ones(3, 4, device="meta"))
    assert '"f32[8, 4][4, 1]meta"' in str(graph)
    with pytest.raises(ingot.Error, match="on the meta device"):
        ingot.compile(graph)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3,), "must be a module, a function"),
        (("absent.pt2",), "absent.pt2"),
        (("model.pt2", torch.ones(1)), "takes no example arguments"),
        ((lambda x: x if x.sum() > 0 else -x, torch.ones(2)), "PyTorch could not trace"),
        ((lambda x: torch.linalg.eigvals(x), torch.ones(2, 2)), "unsupported operator aten.linalg_eigvals"),
    ],
)
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.compile(*arguments)
