"""What a graph cannot hold must give eager PyTorch's result or a refusal, and leave the model as it was."""

from collections.abc import Callable

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import harness
import ingot

ONE = torch.ones(1)


def calls(model):
    return [model(ONE).item() for _ in range(3)]


class State(nn.Module):
    def __init__(self, step, **buffers):
        super().__init__()
        self.step, self.count = step, np.zeros(1)
        self.weight = nn.Parameter(torch.ones(1), requires_grad=False)
        for name, tensor in ({"a": torch.zeros(1), "b": torch.zeros(1)} | buffers).items():
            self.register_buffer(name, tensor)

    def forward(self, x):
        self.step(self, x)
        self.count += 1
        return self.a + self.b


def accumulate(module, x):
    module.a = module.a + x


class Listing(nn.Sequential):
    def __init__(self, module):
        super().__init__(nn.ReLU())
        self.listed = [module]

    def forward(self, x):
        return self.listed[0](super().forward(x))


def through_closure(module):
    def inner(x):
        return module(x)

    return lambda x: inner(x)


@pytest.mark.parametrize(
    "reach",
    [
        through_closure,
        lambda module: through_closure(module.forward),
        lambda module: through_closure(nn.Sequential(module)),
        lambda module: lambda x, module=module: module(x),
        Listing,
    ],
    ids=["closure", "method", "parent", "default", "list"],
)
def test_a_module_reached_indirectly_keeps_its_state(reach):
    module = State(accumulate)
    buffer = module.a
    assert calls(ingot.compile(reach(module), ONE)) == [1, 2, 3]
    assert module.a is buffer
    assert (buffer.item(), module.count.item()) == (0, 0)


def test_sizes_may_vary_by_name_around_a_module_reached_indirectly():
    inner = through_closure(State(accumulate))
    model = ingot.compile(lambda x: x + inner(x.sum()), torch.ones(2), dynamic_shapes={"x": {0: Dim("n")}})
    assert [model(x=torch.ones(size))[0] for size in (3, 4)] == [4, 8]


def test_a_module_that_the_call_makes_has_no_lasting_state():
    assert calls(ingot.compile(lambda x: State(accumulate)(x), ONE)) == [1, 1, 1]


def test_a_branch_may_call_a_module():
    linear = nn.Linear(1, 1)
    graph = ingot.capture(lambda x: torch.cond(x.sum() > 0, lambda x: linear(x), torch.neg, (x,)), ONE)
    assert "cond" in str(graph)


def alias(module, x):
    module.a = module.a + x
    module.b = module.a


def alias_and_write(module, x):
    module.b = module.a.add_(x)


def swap(module, x):
    module.a, module.b = module.b, module.a.add_(x)


@pytest.mark.parametrize("step", [alias, swap])
def test_buffers_may_be_assigned_to_each_other(step):
    assert calls(ingot.compile(State(step), ONE)) == calls(State(step))


def test_assigned_buffers_may_be_disjoint_parts_of_one_tensor():
    a, b = torch.zeros(2, 1)
    assert calls(ingot.compile(State(accumulate, a=a, b=b), ONE)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (State(accumulate, a=ONE, b=ONE), "buffer a is assigned by the call, but shares memory"),
        (State(accumulate, a=ONE, b=ONE[:]), "buffer a is assigned by the call, but shares memory"),
        (State(alias_and_write), "buffer b is assigned a tensor that shares memory with the buffer a"),
        (State(lambda m, x: setattr(m, "c", x * 2), c=None), "buffer c .* is None or absent"),
        (State(lambda m, x: m.register_buffer("c", x * 2)), "buffer c .* is None or absent"),
        (State(lambda m, x: setattr(m, "weight", nn.Parameter(x * 2))), "parameter weight is assigned"),
    ],
)
def test_assignments_that_a_graph_cannot_hold_are_refused(module, message):
    before = module.state_dict(keep_vars=True)
    for model in (module, through_closure(module)):
        with pytest.raises(ingot.Error, match=message):
            ingot.capture(model, torch.ones(1))
        assert [*map(id, module.state_dict(keep_vars=True).values())] == [*map(id, before.values())]


class Subtracting(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(torch.sub if func is torch.add else func, types, args, kwargs)


def test_a_torch_function_subclass_is_not_taken_for_a_plain_tensor():
    def function(x):
        return torch.add(x, 1)

    odd = torch.ones(1).as_subclass(Subtracting)
    model = ingot.compile(function, ONE)
    for attempt in (
        lambda: ingot.capture(function, odd),
        lambda: ingot.capture(State(accumulate, b=odd), ONE),
        lambda: model(odd),
    ):
        with pytest.raises(ingot.Error, match="Subtracting, whose __torch_function__"):
            attempt()
    assert model(ONE.as_subclass(type("Tagged", (torch.Tensor,), {}))).item() == 2
    assert torch.compile(function, backend="ingot")(odd).item() == 0


@pytest.mark.parametrize(
    ("frozen", "same", "others"),
    [(1, np.int64(1), [1.0, True]), (0.0, np.float32(0), [0, False, -0.0]), (True, np.True_, [1, 1.0])],
)
def test_a_frozen_number_keeps_its_type(frozen, same, others):
    x = torch.tensor([3])
    model = ingot.compile(lambda x, factor: x * factor, x, frozen)
    for value in (frozen, same):
        assert_close(model(x, value), x * frozen)
    for value in others:
        with pytest.raises(ingot.Error, match="factor was frozen as"):
            model(x, value)


def test_a_refusal_names_autocast():
    with torch.autocast("cpu"):
        graph = ingot.capture(nn.Linear(1, 1), ONE)
    with pytest.raises(ingot.Error, match=r"captured under torch\.autocast"):
        ingot.compile(graph)


@pytest.mark.parametrize(
    "change", [torch.Tensor.t_, lambda x: x.add_(1).unsqueeze_(0)], ids=["t", "unsqueeze"]
)
def test_reshaping_a_buffer_in_place_is_refused(change: Callable[[torch.Tensor], torch.Tensor]) -> None:
    module = nn.Module()
    module.register_buffer("table", torch.arange(4.0).view(2, 2).clone())
    with pytest.raises(ingot.Error, match="cannot change the sizes or strides of a buffer"):
        ingot.compile(lambda x: change(module.table) * x, torch.ones(1))
    assert module.table.tolist() == [[0, 1], [2, 3]]


def turn_without_gradients(x):
    with torch.no_grad():
        x.t_()
    return x * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.t_() * 2,
        lambda x: x.add_(1).t_() * 2,
        lambda x: x.float().transpose_(0, 1) * 2,
        lambda x: x.contiguous().t_() * 2,
        turn_without_gradients,
    ],
    ids=["t", "after_a_write", "cast", "contiguous", "block"],
)
def test_reshaping_an_input_in_place_is_refused(function):
    x = torch.ones(2, 3)
    with pytest.raises(ingot.Error, match=r"cannot change the sizes or strides of .* an input"):
        ingot.compile(function, x)
    assert x.shape == (2, 3)


def test_a_view_of_an_input_may_be_reshaped_in_place():
    def function(x):
        return x.squeeze_()[1:].t_() * 2, x.double().unsqueeze_(0)

    x = torch.randn(4, 3)
    assert_close(ingot.compile(function, x)(x), function(x))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.RNNCell(1, 1).requires_grad_(False)
        self.register_buffer("hidden", torch.zeros(1))

    def forward(self, x):
        self.hidden = self.cell(x, self.hidden)
        return self.hidden * 1


class Averaging(Recurrent):
    def forward(self, x):
        result = x - self.hidden
        with torch.no_grad():
            self.hidden = (self.hidden + x) / 2
        return result


class Unpacking(Recurrent):
    def forward(self, x):
        result, self.hidden = x - self.hidden, self.hidden + x
        return result


class Casting(Recurrent):
    def forward(self, x):
        self.hidden = self.hidden.to(x.dtype)
        return x + self.hidden


@pytest.mark.parametrize("kind", [Recurrent, Averaging, Unpacking])
def test_an_assignment_that_export_dropped_is_refused(kind, tmp_path):
    module = nn.Sequential(kind())
    program = harness.export(module, ONE)
    for model in (program, harness.save(program, tmp_path / "model.pt2")):
        with pytest.raises(ingot.Error, match=r"assigns the buffer 0\.hidden, but torch\.export dropped"):
            ingot.compile(model)
    assert calls(ingot.compile(module, ONE)) == pytest.approx(calls(module), abs=1e-5)


@pytest.mark.parametrize("module", [Recurrent(), nn.Sequential(Casting())], ids=["root", "cast"])
def test_an_export_that_lost_nothing_compiles(module):
    assert calls(ingot.compile(harness.export(module, ONE))) == pytest.approx(calls(module), abs=1e-5)


def test_results_for_a_backward_pass_are_refused_or_left_to_pytorch():
    def bags(table, indices, offsets):
        return torch.ops.aten._embedding_bag(table, indices, offsets, mode=2)

    arguments = torch.randn(5, 2), torch.tensor([0, 3, 4]), torch.tensor([0, 2])
    with pytest.raises(ingot.Error, match="result of embedding_bag that is meant for the backward pass"):
        ingot.compile(bags, *arguments)
    with pytest.warns(UserWarning, match="embedding_bag"):
        assert_close(torch.compile(bags, backend="ingot")(*arguments), bags(*arguments))
    assert ingot.verify(lambda *given: bags(*given)[0], *arguments)
