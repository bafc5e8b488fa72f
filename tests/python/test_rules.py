"""`--rules`: the user's own rewrites are checked, and then applied by `opt` and `compile`."""

import os
import re
import sys

import pytest
import torch

import harness

SQUARES = """
def pattern(x: "f32[n, m]", y: "f32[n, m]"):
    total = torch.ops.aten.add.Tensor(x, y)
    difference = torch.ops.aten.sub.Tensor(x, y)
    product = torch.ops.aten.mul.Tensor(total, difference)
    return product

def replacement(x, y):
    square = torch.ops.aten.mul.Tensor(x, x)
    result = torch.ops.aten.addcmul.default(square, y, y, value = -1)
    return result
"""


def rule(inputs, pattern, replacement):
    sides = {"pattern": pattern, "replacement": replacement}
    return "".join(
        f"def {name}({inputs}):\n"
        + "".join(f"    {line}\n" for line in body.replace("aten.", "torch.ops.aten.").split("; "))
        + "    return r\n"
        for name, body in sides.items()
    )


@pytest.fixture
def apply(tmp_path):
    """Gives the graph's text after the rules alone, and checks that PyTorch gets the same from it."""

    def run(rules, function, *args, name="rules.fx", status=0, **options):
        (path := tmp_path / name).write_text(rules)
        model = harness.save(harness.export(function, *args, **options), tmp_path / "m.pt2")
        environment = os.environ | {"INGOT_PYTHON": sys.executable}
        flags = ["--rules", path, "--passes", "none", "-o", tmp_path / "o.pt2"]
        process = harness.ingot("opt", model, *flags, status=status, env=environment)
        if status:
            assert not (tmp_path / "o.pt2").exists()
            return process.stderr
        result = torch.export.load(tmp_path / "o.pt2")
        torch.testing.assert_close(result.module()(*args), function(*args), atol=1e-4, rtol=1e-4)
        return str(result.graph)

    return run


def test_a_rule_matches_any_sizes_and_order_but_only_its_types(apply):
    def function(x, y):
        shared = x.cos() + y
        return (
            (x - y).mul_(y + x),
            (x[:2] + y[:2]) * (x[:2] - y[:2]),
            (x.double() + y) * (x.double() - y),
            (x + y[:1]) * (x - y[:1]),
            shared * (x.cos() - y) + shared,
        )

    assert apply(SQUARES, function, torch.randn(3, 5), torch.randn(3, 5)).count("aten.addcmul") == 2


def test_sizes_in_arguments_bind_to_the_models(apply):
    rules = rule(
        'x: "f32[n, m]"',
        "s = aten.sum.dim_IntList(x, [1]); k = aten.sym_size.int(x, 1); r = aten.div.Tensor(s, k)",
        "r = aten.mean.dim(x, [1])",
    )
    shapes = ({1: torch.export.Dim("width")},)

    def function(x):
        return x.sum(1) / x.shape[1], x.cos().sum(1) / 3, x.t().sum(1) / 3

    assert apply(rules, function, torch.randn(3, 5), dynamic_shapes=shapes).count("aten.mean") == 2


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (
            rule('x: "f32[n]"', "r = aten.abs.default(x)", "r = aten.relu.default(x)"),
            r"x +f32\[2\] \[.*\n +pattern .*\n +replacement ",
        ),
        (
            rule('x: "f32[n, m]"', "r = aten.softmax.int(x, 0)", "r = aten.softmax.int(x, 1)"),
            "changes results",
        ),
        (
            rule(
                'x: "f32[n]"',
                "r = aten.sum.default(x)",
                "m = aten.mean.default(x); r = aten.mul.Tensor(m, 2)",
            ),
            "changes results",
        ),
        (rule('x: "f32[n]"', "r = aten.div.Tensor(x, x)", "r = aten.ones_like.default(x)"), "nan"),
        (rule("x", "r = aten.sin.default(x)", "r = aten.tanh.default(x)"), "changes results"),
        (rule("x", "r = aten.sin.default(x)", "r = aten.sin_.default(x)"), "writes with"),
        (rule("x", "r = aten.sin.default(x)", "r = torch.ops.mine.sine.default(x)"), "cannot be checked"),
        (SQUARES.partition("def replacement")[0], "in pairs"),
        (SQUARES.replace("(square, y", "(squared, y"), "rules.fx:10:45: 'squared' is not defined"),
    ],
)
def test_a_wrong_rule_is_refused(apply, rules, cause):
    assert re.search(cause, apply(rules, torch.sin, torch.randn(3), status=1))


def test_a_result_keeps_its_own_memory(apply, tmp_path):
    rules = rule("x", "n = aten.neg.default(x); r = aten.neg.default(n)", "r = aten.alias.default(x)")
    assert "aten.neg" not in apply(rules, lambda x: x.neg().neg(), x := torch.randn(3))
    assert torch.export.load(tmp_path / "o.pt2").module()(x).data_ptr() != x.data_ptr()


def test_rules_can_be_python_functions(apply):
    rules = """import torch
print("noise")
def squares_pattern(x: "f32[n, m]", y: "f32[n, m]"):
    return (x + y) * (x - y)
def squares_replacement(x, y):
    return torch.addcmul(x * x, y, y, value=-1)
def pattern(x):
    return 1 / (1 + torch.exp(-x))
def replacement(x):
    return torch.sigmoid(x)
"""

    def function(x, y):
        return 1 / (1 + torch.exp(-((x + y) * (x - y))[0]))

    text = apply(rules, function, torch.randn(3, 5), torch.randn(3, 5), name="rules.py")
    assert re.findall(r"aten\.(\w+)", text) == ["mul", "addcmul", "select", "sigmoid"]


def test_compile_applies_rules(tmp_path):
    (rules := tmp_path / "rules.fx").write_text(SQUARES)
    x, y = torch.tensor([[1e20, 3.0]]), torch.tensor([[1e20, 2.0]])
    program = harness.export(lambda x, y: (x + y) * (x - y), x, y)
    artifact = harness.compile_file(harness.save(program, tmp_path / "m.pt2"), "--rules", rules)
    # Only the replacement overflows.
    result = harness.run_file(artifact, harness.name_inputs(program, x, y))["out"]
    torch.testing.assert_close(result, torch.tensor([[torch.nan, 5]]), equal_nan=True)
