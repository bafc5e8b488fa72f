"""Sizes that depend on data, branches, loops, autocasting and run-time checks."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops import while_loop

import harness
import ingot
from operator_cases import floats

DYNAMIC = torch.export.Dim.DYNAMIC


def selecting(x):
    mask = x > 0
    rows = x[x[:, 0] > 0]
    return x.nonzero(), x[mask] * 2, x[mask].sum(), rows @ x.t(), torch.where(mask), x.masked_select(mask[0])


def assigning_through_a_mask(x):
    mask = x > 0
    x[mask] = x[mask].cumsum(0)
    return x + 1


def numbers(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= x.shape[0])
    scale = x.abs().sum().item()
    return x[:count], torch.arange(count) + count, x / (scale + 1), torch.full((2,), scale), count


def counting(x):
    values = (x.flatten() * 2).long().abs()
    return (
        torch.unique(values, return_inverse=True, return_counts=True),
        values.bincount(),
        values.repeat_interleave(values),
    )


def branching(x):
    y = torch.cond(x.sum() > 0, lambda x: x.cos() * 2, lambda x: x.sin() - x.shape[0], (x,))
    return torch.cond(x.shape[0] > 4, lambda a, b: (a + b, a.sum()), lambda a, b: (a - b, b.amax()), (x, y))


def nested_branches_of_other_sizes(x):
    def positive(x):
        return torch.cond(x[0, 0] > 0, lambda x: x[:, :1] + 1, lambda x: x[:, :2] * 2, (x,))

    return torch.cond(x.sum() > 0, positive, lambda x: x - 1, (x,)).relu()


def looping(x):
    def body(trips, y):
        return trips + 1, y * 1.5 + x.abs() + 0.1

    return while_loop(lambda trips, y: y.sum() < 40, body, (torch.tensor(0), x.abs()))


def looping_with_a_branch_and_an_integer(x):
    def body(i, y):
        return i + 1, torch.cond(y.sum() > 0, lambda y: y - 1, lambda y: y * -0.5, (y,)) + i.item()

    return while_loop(lambda i, y: i < x.shape[0], body, (torch.tensor(0), x.clone()))


class Gated(nn.Module):
    """Weights inside a branch, and state around it."""

    def __init__(self):
        super().__init__()
        self.small, self.large = nn.Linear(3, 20), nn.Linear(3, 20)
        self.register_buffer("total", torch.zeros(20))

    def forward(self, x):
        y = torch.cond(
            x.sum() > 0, lambda x: self.small(x) + self.total, lambda x: self.large(x).relu(), (x,)
        )
        self.total += y.sum(0)
        return y + self.total


SAMPLES = [floats(5, 3), floats(2, 3).abs(), -floats(7, 3).abs(), floats(6, 3).abs() * 9, torch.zeros(3, 3)]
MODELS = [
    selecting,
    assigning_through_a_mask,
    numbers,
    counting,
    branching,
    nested_branches_of_other_sizes,
    looping,
    looping_with_a_branch_and_an_integer,
    Gated().requires_grad_(False),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: getattr(model, "__name__", "gated"))
def test_one_artifact_follows_the_data(model, tmp_path):
    program = harness.export(model, SAMPLES[0], dynamic_shapes=[{0: DYNAMIC}])
    path = harness.save(program, tmp_path / "model.pt2")
    text = tmp_path / "text.fx"
    harness.ingot("opt", path, "--passes", "functionalize,cse,dce", "-o", text)
    decomposed = harness.save(program.run_decompositions(), tmp_path / "decomposed.pt2")
    ways = [(path, "--interpret"), *((harness.compile_file(each),) for each in (path, text, decomposed))]
    for x in SAMPLES:
        # The exported module, because eager `cond` and `while_loop` compile anew for each size.
        expected = harness.run_eagerly(program.module(), program, x)
        for file, *options in ways:
            harness.assert_elements_match(
                harness.run_file(file, harness.name_inputs(program, x), *options), expected
            )


def test_python_gets_outputs_of_each_call_and_keeps_state():
    eager = Gated().requires_grad_(False)
    model = ingot.compile(eager, SAMPLES[0], dynamic_shapes=[{0: DYNAMIC}])
    chosen = ingot.compile(lambda x: x[x > 0], SAMPLES[0])
    for x in SAMPLES[:3]:
        branch = eager.small(x) + eager.total if x.sum() > 0 else eager.large(x).relu()
        eager.total += branch.sum(0)
        torch.testing.assert_close(model(x), branch + eager.total)
    results = [chosen(x.numpy()) for x in (SAMPLES[0], -SAMPLES[0].abs(), SAMPLES[0].abs())]
    assert np.array_equal(results[0], SAMPLES[0][SAMPLES[0] > 0])
    assert [len(each) for each in results[1:]] == [0, 15]


def test_check_on_data_is_an_error_with_its_condition():
    def function(x, count):
        n = count.item()
        torch._check(n >= 2)
        torch._check(n <= 4)
        return x[:n] * 2

    model = ingot.compile(function, floats(4), torch.tensor(3))
    with pytest.raises(ingot.Error, match="<= 4"):
        model(floats(4), torch.tensor(5))
    assert len(model(floats(4), torch.tensor(2))) == 2


def test_integer_argument_may_vary():
    class Top(nn.Module):
        def forward(self, x, count):
            return x[:count] * count

    x = floats(9)
    model = ingot.compile(Top(), x, 3, dynamic_shapes=(None, DYNAMIC))
    for count in (2, 7):
        torch.testing.assert_close(model(x, count), x[:count] * count)
    with pytest.raises(ingot.Error, match="count"):
        model(x, -1)


def test_size_rounded_from_a_float(mode):
    def function(x):
        return x.new_ones(torch.sym_int(x.shape[0] * 0.3 + 2.1))

    program = harness.export(function, floats(20), dynamic_shapes=[{0: DYNAMIC}])
    for x in (floats(10), floats(33)):
        harness.assert_elements_match(
            harness.run(program, harness.name_inputs(program, x), mode), {"out": function(x)}
        )


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.convolution = nn.Linear(8, 8), nn.Conv1d(4, 4, 1)

    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            y = self.linear(x)
            with torch.autocast("cpu", enabled=False), torch.no_grad():
                exact = self.linear(x)
            return y, exact, y + x, F.mse_loss(y, x), self.convolution(x), torch.cat([y, x])


def test_autocast_block_gives_eagers_dtypes_and_values(mode):
    harness.check(Mixed(), floats(2, 4, 8), mode=mode)
