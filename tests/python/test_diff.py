"""`ingot diff`: graphs are matched by structure."""

import json
import random
import re

import pytest
import torch
from torch import nn

import harness

TYPE = "f32[4, 4][4, 1]cpu"


def random_statements(count, seed):
    """Gives each operator and its inputs. Many are alike, some are unused, and -1 and -2 are the inputs."""
    draw = random.Random(seed)
    arities = {"sin.default": 1, "relu.default": 1, "add.Tensor": 2, "mul.Tensor": 2}
    names = [draw.choice(list(arities)) for _ in range(count)]
    return [
        (name, [draw.randrange(max(i - 4, -2), i) for _ in range(arities[name])])
        for i, name in enumerate(names)
    ]


def as_text(statements, seed=None):
    """With a seed, under other names and in another valid order."""
    draw, order = random.Random(seed), list(range(len(statements)))
    numbers = draw.sample(range(10**6), len(order) + 2) if seed else range(len(order) + 2)
    name = {i: f"v{number}" for i, number in zip([-2, -1, *order], numbers, strict=True)}
    if seed:
        times = {-2: 0.0, -1: 0.0}
        for i in order:
            times[i] = max(times[each] for each in statements[i][1]) + draw.uniform(0.01, 1)
        order.sort(key=times.get)
    lines = [f'def forward(self, {name[-2]}: "{TYPE}", {name[-1]}: "{TYPE}"):']
    for i in order:
        operator, inputs = statements[i]
        lines.append(
            f'    {name[i]}: "{TYPE}" = torch.ops.aten.{operator}({", ".join(map(name.get, inputs))})'
        )
    return "\n".join([*lines, f"    return {name[len(order) - 1]}"])


@pytest.fixture
def diff(tmp_path):
    def run(a, b, status=1):
        paths = [tmp_path / "a", tmp_path / "b"]
        for path, graph in zip(paths, (a, b), strict=True):
            path.write_text(graph) if isinstance(graph, str) else harness.save(
                graph, path.with_suffix(".pt2")
            ).rename(path)
        return json.loads(harness.ingot("diff", *paths, "--format", "json", status=status).stdout)["changes"]

    return run


def summary(changes):
    return [(each["kind"], *(detail["aspect"] for detail in each["details"])) for each in changes]


@pytest.mark.parametrize("seed", range(1, 9))
def test_names_and_independent_order_do_not_count(diff, seed):
    statements = random_statements(400, seed)
    assert diff(as_text(statements), as_text(statements, seed), status=0) == []


@pytest.mark.parametrize("seed", range(1, 9))
def test_one_change_among_5000_nodes_is_all_that_shows(diff, seed):
    statements = random_statements(5000, seed)
    changed, place = list(statements), random.Random(seed).randrange(5000)
    changed[place] = (["cos.default", "sub.Tensor"][len(statements[place][1]) - 1], statements[place][1])
    (change,) = diff(as_text(statements), as_text(changed, seed))
    assert (change["before"]["name"], summary([change])) == (f"v{place + 2}", [("changed", "operator")])


BASE = """def forward(self, x: "f32[s0, 4][4, 1]cpu", y: "f32[s0, 4][4, 1]cpu"):
    a: "f32[s0, 4][4, 1]cpu" = torch.ops.aten.add.Tensor(x, y)
    b: "f32[s0, 4][4, 1]cpu" = torch.ops.aten.sin.default(x)
    w: "f32[s0, 4][4, 1]cpu" = torch.ops.aten.relu_.default(x)
    c: "f32[s0, 4][4, 1]cpu" = torch.ops.aten.sub.Tensor(a, b)
    return c"""
EDITS = {
    ("s0", "s77"): [],
    (r"\(x, y\)", "(x, other = y, alpha = 1)"): [],
    (r"\(x, y\)", "(x, y, alpha = 2)"): [("changed", "arguments")],
    (r"sin.default\(x", "sin.default(y"): [("changed", "inputs")],
    ('c: "f32', 'c: "f64'): [("changed", "dtype")],
    (r'c: "f32\[s0', 'c: "f32[2'): [("changed", "shape")],
    (r'(c: "f32\[s0, 4\])\[4, 1', r"\1[1, s0"): [("changed", "strides")],
    (r'c: "(.*cpu)', r'c: "DTensor(\1)'): [("changed", "subclass")],
    (r"(    b.*\n)(    w.*\n)", r"\2\1"): [("changed", "order")],
    (r"    b:(.*\n)", r"    d:\1    b = torch.ops.aten.exp.default(d)\n"): [("added",)],
}


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[1])
def test_each_kind_of_change_is_named(diff, edit):
    changed = re.sub(*edit, BASE)
    assert changed != BASE
    assert summary(diff(BASE, changed, status=int(bool(EDITS[edit])))) == EDITS[edit]


def test_a_changed_weight_and_a_removed_call_have_their_sources(diff):
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), torch.ones(3)
    before = harness.export(model, x)
    other = nn.Sequential(model[0], nn.Linear(3, 3))
    other[1].bias = model[2].bias
    changes = diff(before, harness.export(other, x))
    assert sorted(summary(changes)) == [("changed", "weights"), ("removed",)]
    removed = next(each["before"] for each in changes if each["kind"] == "removed")
    assert removed["module"] == "1"
    assert removed["line"] > 0


def test_trouble_has_the_status_2(tmp_path):
    assert "absent" in harness.ingot("diff", tmp_path / "absent", "-", input=BASE, status=2).stderr
