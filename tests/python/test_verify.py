"""`ingot verify` and `ingot.verify` say where results first go wrong."""

import collections
import copy
import dataclasses
import json

import pytest
import torch
from torch import nn
from torch.ao.quantization.fx import _decomposed  # noqa: F401 (defines the quantized_decomposed operators)

import harness
import ingot


def verify(*arguments, status=0):
    return json.loads(harness.ingot("verify", *arguments, "--json", status=status).stdout)


def saved(folder, model, *args, name="model"):
    return harness.save(harness.export(model, *args), folder / f"{name}.pt2")


class WrittenAttention(nn.Module):
    def forward(self, q, k, v):
        mixed = (q @ k * 0.77 * 0.7).softmax(-1) @ v
        return mixed.tanh() * 2


def test_names_the_first_diverging_pass_and_saves_a_reproducer(tmp_path):
    """Each pair of scores is two neighbouring floats, so the rounding of the scale decides which ones tie."""
    small, k = tmp_path / "small.fx", 2.0**30 * 1.5 + 128 * torch.arange(128.0).view(64, 1, 2)
    inputs = {"q": torch.ones(64, 1, 1), "k": k, "v": torch.eye(2).repeat(64, 1, 1)}
    given = harness.save_tensors(inputs, tmp_path / "inputs.safetensors")
    path = saved(tmp_path, WrittenAttention(), *inputs.values())
    found = verify(path, "--inputs", given, "--reproducer", small, status=3)["divergence"]
    assert (found["pass"], found["node"]) == ("fuse-attention", "matmul_1")
    assert (found["file"], found["line"]) == (__file__, WrittenAttention.forward.__code__.co_firstlineno + 1)
    again = harness.ingot("verify", small, "--inputs", f"{small}.inputs.safetensors", status=3)
    assert "The pass fuse-attention diverges first" in again.stdout


def test_names_the_kernel_that_rounds_differently(tmp_path):
    path = saved(tmp_path, lambda x: (x.flip(0) * 3).erf().cumsum(0), torch.ones(500))
    assert verify(path)["ok"]
    found = verify(path, "--tolerance", 0, status=1)["divergence"]
    assert (found["pass"], found["node"], found["calls"]) == ("", "erf", 1)
    assert f"kernel {found['kernel']} " in harness.ingot("print", path, "--stage", "kernels").stdout


def test_finds_the_first_nan(tmp_path):
    path = saved(tmp_path, lambda x: (x - 1).sqrt().sum() + x, torch.ones(3))
    for values, node, count in [([0.0, 2, 0], "sqrt", 2), ([2, torch.nan, 2], "args_0", 1)]:
        inputs = harness.save_tensors({"args_0": torch.tensor(values)}, tmp_path / "inputs.safetensors")
        found = verify(path, "--inputs", inputs)["first_nan"]
        assert (found["node"], found["count"]) == (node, count)


def test_compares_with_saved_results_and_nodes(tmp_path):
    x = torch.randn(5)
    arguments = [
        saved(tmp_path, lambda x: x.sin().exp() + 1, x),
        "--inputs",
        harness.save_tensors({"args_0": x}, tmp_path / "x"),
        "--expected",
        tmp_path / "y",
    ]
    harness.save_tensors({"out": x.sin().exp() + 1, "sin": x.sin()}, tmp_path / "y")
    assert [item["ok"] for item in verify(*arguments)["saved"]] == [True, True]
    harness.save_tensors({"out": x + 1, "exp": x, "sin": x.sin()}, tmp_path / "y")
    assert verify(*arguments, status=1)["first_difference"]["node"] == "exp"
    harness.save_tensors({"outt": x}, tmp_path / "y")
    assert "did you mean 'out'?" in harness.ingot("verify", *arguments, status=1).stderr


class Int8Linear(nn.Module):
    def __init__(self, layer, rounds_input):
        super().__init__()
        self.register_buffer("scale", layer.weight.detach().abs().max() / 127)
        self.register_buffer("levels", (layer.weight.detach() / self.scale).round().to(torch.int8))
        self.bias, self.input_scale = layer.bias, 0.03 if rounds_input else None

    def forward(self, x):
        if self.input_scale:
            operators, how = torch.ops.quantized_decomposed, (self.input_scale, 0, -127, 127, torch.int8)
            x = operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *how), *how)
        return x @ (self.levels * self.scale).T + self.bias


@pytest.mark.parametrize("fault", ["weight", "activation"])
def test_one_wrong_quantization_scale_names_its_layer(tmp_path, fault):
    torch.manual_seed(0)
    model, x = (
        nn.Sequential(*(part for _ in range(5) for part in (nn.Linear(16, 16), nn.Tanh()))),
        torch.ones(8, 16),
    )
    quantized = copy.deepcopy(model)
    for i in range(0, 10, 2):
        quantized[i] = Int8Linear(model[i], rounds_input=fault == "activation")
    if fault == "weight":
        quantized[4].scale *= 1.5
    else:
        quantized[4].input_scale /= 50
    first, second, *_ = verify(
        saved(tmp_path, quantized, x), "--against", saved(tmp_path, model, x, name="float")
    )["modules"]
    assert first["module" if fault == "weight" else "quantized_for"] == "4"
    assert first["error"] > 3 * second["error"]


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x, *, shift):
        self.count += 1
        return {"y": (self.layer(x.mul_(2)).relu_() - shift).log() * self.count}


def test_python_compares_every_value_and_changes_nothing():
    model, x = Counting(), torch.ones(2, 3)
    report = ingot.verify(model, x, shift=100)
    assert report.ok, report
    assert [each.name for each in report.values[:7]] == [
        "add_",
        "mul_",
        "linear",
        "relu_",
        "sub",
        "log",
        "mul",
    ]
    assert ([each.name for each in report.results], report.first_nan.name) == (["out.y"], "log")
    assert (model.count, x.sum()) == (0, 6)


def test_python_names_the_first_value_that_differs():
    report = ingot.verify(lambda x: (x * 3).erf() + 1, torch.linspace(-1, 1, 500), tolerance=0)
    assert not report
    assert report.first_difference.name == "erf"
    assert "first difference: erf, aten.erf.default" in str(report)


MASKS = {
    "filled": lambda logits, hidden: logits.masked_fill(hidden, -1e9),
    "added": lambda logits, hidden: logits + hidden * -1e4,
    "two_kinds": lambda logits, hidden: logits.masked_fill(hidden, -1e9).masked_fill(hidden.flip(0), -3e38),
}


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_excuses_no_error_beside_it(tmp_path, mask):
    def logits(x, factor=1.0):
        return MASKS[mask](x.sin() * factor, torch.arange(32) < 14)

    x = torch.randn(32)
    arguments = [saved(tmp_path, logits, x), "--inputs", harness.save_tensors({"args_0": x}, tmp_path / "x")]
    for factor, status in [(1.0, 0), (1.01, 1)]:
        expected = harness.save_tensors({"out": logits(x, factor)}, tmp_path / "y")
        assert verify(*arguments, "--expected", expected, status=status)["ok"] == (status == 0)
    assert ingot.verify(logits, x)
    assert not ingot.verify(lambda x: logits(x, 1.01 if torch.compiler.is_exporting() else 1.0), x)


def nearly_one(x):
    return x.softmax(-1).sum(-1)


CLOSE_CALLS = {
    "topk": lambda x: nearly_one(x).topk(8),
    "argsort": lambda x: x[nearly_one(x).argsort()],
    "gt": lambda x: torch.where(nearly_one(x) > 1, x[:, 0], 5),
    "floor": lambda x: nearly_one(x).floor_() + nearly_one(-x).long(),
    "ge": lambda x: x[nearly_one(x) >= 1],
}


@pytest.mark.parametrize("name", CLOSE_CALLS)
def test_what_rounding_alone_decides_is_no_fault(tmp_path, name):
    x = torch.randn(64, 100, generator=torch.Generator().manual_seed(0))
    report = verify(saved(tmp_path, CLOSE_CALLS[name], x))
    assert report["ok"]
    assert name in report["close_call"]["node"]
    report = ingot.verify(CLOSE_CALLS[name], x)
    assert report.ok, report


def test_a_decision_excuses_no_real_difference():
    def function(x):
        return (x * (-1 if torch.compiler.is_exporting() else 1)).sin().topk(2).indices

    assert not ingot.verify(function, torch.randn(9))


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="test_verify.Scores")


def test_python_takes_any_nesting():
    def function(pair):
        return {"z": Pair(pair.low - 1, None), 2: [Scores(pair.high * 2), 3], "a": pair.low.max(0)}

    report = ingot.verify(function, Pair(torch.randn(3), torch.randn(2)))
    assert report.ok, report
    assert [each.name for each in report.results][:2] == ["out.z.low", "out.2.0.best"]
    assert len(report.results) == 4


def test_a_model_that_reads_strides_after_a_decision_agrees():
    def function(x):
        rounded = (x * 3).round()
        return rounded * rounded.stride(0)

    assert ingot.verify(function, torch.randn(3, 4, generator=torch.Generator().manual_seed(0)).t())
