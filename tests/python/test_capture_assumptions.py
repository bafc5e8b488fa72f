"""What capture assumes of its examples and its surroundings is either honoured or checked."""

import contextlib
import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import harness
import ingot

OFFSET = torch.arange(4.0)


class Shifting(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.full((4,), 2.0), requires_grad=False)
        self.register_buffer("total", torch.ones(4))
        self.plain = torch.full((4,), 5.0)

    def forward(self, x):
        return (x - self.total.add_(1)) * self.scale + self.plain - OFFSET


@pytest.mark.parametrize(
    "example",
    [lambda m: m.total, lambda m: m.total[:], lambda m: m.scale, lambda m: m.plain, lambda m: OFFSET],
    ids=["buffer", "view", "parameter", "attribute", "global"],
)
def test_an_example_may_be_one_of_the_models_tensors(example):
    module, x = Shifting(), torch.randn(4)
    model = ingot.compile(module, example(module))
    for _ in range(2):
        assert_close(model(x), module(x))


def test_sizes_may_be_freed_by_a_collection():
    x, shapes = torch.ones(3), torch.export.ShapesCollection()
    shapes[x] = (Dim("n"),)
    assert ingot.compile(lambda x: x + 1, x, dynamic_shapes=shapes)(torch.ones(5)).shape == (5,)


def write_source_of_copy(x):
    y = x * 2
    flat = y.flatten()
    y.add_(1)
    return flat


def write_contiguous_copy(x):
    y = x * 2
    y.contiguous().add_(1)
    return y


def write_without_gradients(x):
    with torch.no_grad():
        x.reshape(-1).zero_()
    return x * 2


DEPEND_ON_STRIDES = {
    "reshape": lambda x: x.reshape(-1).add_(1) * 2,
    "contiguous": lambda x: x.contiguous().add_(1) * 2,
    "source": write_source_of_copy,
    "intermediate": write_contiguous_copy,
    "block": write_without_gradients,
    "as_strided": lambda x: (x + 1).as_strided((4,), (1,)) * 2,
    "branch": lambda x: x + 1 if x.is_contiguous() else x - 1,
    "number": lambda x: x * x.stride(0),
}


@pytest.mark.parametrize("name", DEPEND_ON_STRIDES)
def test_strides_that_matter_are_checked(name, tmp_path):
    function, layouts = DEPEND_ON_STRIDES[name], [torch.randn(3, 4), torch.randn(4, 3).t()]
    for example, other in (layouts, layouts[::-1]):
        ingot.capture(function, example).save(tmp_path / "model.fx")
        ingot.compile(tmp_path / "model.fx").save(tmp_path / "model.ingot")
        model, ours, theirs = ingot.load(tmp_path / "model.ingot"), example.clone(), example.clone()
        assert_close((model(ours), ours), (function(theirs), theirs))
        for argument in (other, other.numpy()):
            with pytest.raises(ingot.Error, match=r"input 'x' has the strides .* but must have"):
                model(argument)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.reshape(-1) * 2,
        lambda x: (x * 2).flatten().relu_(),
        lambda x: x.reshape(3, 2, 2).add_(1) * 2,
        lambda x: x.add_(1).contiguous() * 2,
        lambda x: (x @ x.t()).as_strided((3,), (4,)),
    ],
    ids=["no_write", "unseen_write", "always_a_view", "earlier_write", "own_layout"],
)
def test_other_strides_are_free(function):
    model, x = ingot.compile(function, torch.ones(3, 4)), torch.randn(4, 3).t()
    ours, theirs = x.clone(), x.clone()
    assert_close((model(ours), ours), (function(theirs), theirs))


def test_strides_are_checked_at_any_size_and_an_offset_where_it_counts():
    shapes = ({0: Dim("n"), 1: Dim("m")},)
    model = ingot.compile(DEPEND_ON_STRIDES["branch"], torch.ones(3, 4), dynamic_shapes=shapes)
    assert_close(model(torch.zeros(5, 2)), torch.ones(5, 2))
    with pytest.raises(ingot.Error, match=r"strides \[1, 5\], but must have \[2, 1\]"):
        model(torch.zeros(2, 5).t())
    rows = torch.arange(8.0).view(2, 4)
    model = ingot.compile(lambda x: x.as_strided((2,), (1,), 1) * 1, rows[0])
    assert model(rows[0]).tolist() == [1, 2]
    with pytest.raises(ingot.Error, match="storage offset 4, but must have 0"):
        model(rows[1])


@pytest.mark.parametrize(
    ("copy", "sizes", "free", "copies", "aliases"),
    [
        (lambda x: x.mT.contiguous(), [2] * 8, range(8), [1] * 6 + [2, 2], [2] * 7 + [1]),
        (lambda x: x.mT.flatten(6), [2] * 8, range(8), [1] * 6 + [2, 2], [2] * 6 + [1, 2]),
        (lambda x: x.T.reshape(x.shape), [3, 4], [0, 1], [2, 5], [3, 3]),
        (lambda x: x.T.reshape(-1, 96), [3, 96], [0], [4, 96], [96, 96]),
        (lambda x: x[::100].reshape(-1), [300, 2], [0], [101, 2], [100, 2]),
    ],
    ids=["contiguous", "flatten", "two_symbols", "symbol_and_number", "far_from_one"],
)
def test_sizes_that_turn_a_written_copy_into_a_view_are_refused(copy, sizes, free, copies, aliases):
    def function(x):
        return copy(x).add_(1) * 2

    program = harness.export(function, torch.ones(sizes), dynamic_shapes=(dict.fromkeys(free, Dim.AUTO),))
    model, x = ingot.compile(program), torch.zeros(copies)
    assert_close((model(x), x), (function(torch.zeros(copies)), torch.zeros(copies)))
    with pytest.raises(ingot.Error, match=r"a view rather than a copy|break a condition"):
        model(torch.zeros(aliases))


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def through_a_file(function, x, folder):
    return ingot.compile(harness.save(harness.export(function, x), folder / "model.pt2"))


ROUTES = {
    "compile": lambda function, x, _: ingot.compile(function, x),
    "file": through_a_file,
    "backend": lambda function, *_: torch.compile(function, backend="ingot", fullgraph=True),
}


@pytest.mark.filterwarnings("error:.*in PyTorch")
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("dtype", "start"), [(torch.float64, 2**30), (torch.bfloat16, 1024)])
def test_the_default_dtype_is_honoured(route, dtype, start, tmp_path):
    def function(x):
        middle = start + 1.5
        return x > middle, x.clone().le_(middle), x == start + 1.0, x / 4 + torch.ones(4), x * 0.5

    torch.compiler.reset()
    x = start + torch.arange(4)
    with default_dtype(dtype):
        assert_close(ROUTES[route](function, x, tmp_path)(x), function(x), rtol=0, atol=0)


def doubling(x, **options):
    return x * options.get("cpus", 2)


def forwarding(x, **options):
    return doubling(x, **options)


@pytest.mark.parametrize(
    ("call", "model", "keyword"),
    [
        (ingot.compile, lambda x, tf32=True: x, {"tf32": False}),
        (ingot.compile, lambda x, *, threads: x, {"threads": 1}),
        (ingot.compile, functools.partial(lambda x, quantize: x, quantize=None), {"quantize": "int8"}),
        (ingot.compile, doubling, {"cpus": 3}),
        (ingot.compile, forwarding, {"cpus": 3}),
        (ingot.capture, lambda x, dynamic_shapes: x, {"dynamic_shapes": None}),
        (ingot.verify, lambda x, tolerance=0: x, {"tolerance": 1}),
    ],
)
def test_a_keyword_that_may_be_the_models_is_refused(call, model, keyword):
    with pytest.raises(
        ingot.Error, match=f"{next(iter(keyword))} is both an option of ingot.{call.__name__}"
    ):
        call(model, torch.ones(1), **keyword)


def test_other_keywords_go_where_they_belong():
    def function(x, threads):
        return x * threads

    x = torch.ones(1)
    model = ingot.compile(function, x, 5, threads=1)
    assert (model(x).item(), model.threads) == (5, 1)
    assert ingot.compile(ingot.capture(function, x, threads=7))(x).item() == 7
    assert ingot.compile(doubling, x, threads=1).threads == 1
    assert ingot.verify(function, x, threads=3)


class Remembering(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.calls, self.last, self.history = step, 0, None, []

    def forward(self, x):
        return self.step(self, x)


def count(module, x):
    module.calls += 1
    return x * module.calls


def difference(module, x):
    result, module.last = x if module.last is None else x - module.last, x * 1
    return result


def from_baseline(module, x):
    if module.last is None:
        module.last = x.clone()
    return x - module.last


def average(module, x):
    module.history.append(x * 1)
    return torch.stack(module.history).mean(0)


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize(
    ("step", "name"), [(count, "calls"), (difference, "last"), (from_baseline, "last"), (average, "history")]
)
def test_state_outside_buffers_is_refused(step, name):
    module = Remembering(step)
    with pytest.raises(ingot.Error, match=f"changes {name}, and the next call depends on that"):
        ingot.compile(module, torch.ones(2))
    assert (module.calls, module.last, module.history) == (0, None, [])


def cache_a_constant(module, x):
    if module.last is None:
        module.last = torch.arange(x.shape[0])
    return x + module.last


def keep_for_inspection(module, x):
    module.last = x + np.float32(1)
    return module.last * 2


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize("step", [cache_a_constant, keep_for_inspection])
def test_attributes_that_carry_nothing_may_change(step):
    module = Remembering(step)
    model = ingot.compile(module, torch.ones(2))
    for x in torch.randn(2, 2):
        assert_close(model(x), module(x))
