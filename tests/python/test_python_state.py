"""A model whose calls depend on Python's own state is refused, and that state is left as it was."""

import collections
import itertools
import logging
import random

import numpy as np
import pytest
import torch
from torch import nn

import ingot

ONE = torch.ones(1)
steps = 0
TOTALS = {"calls": 0}


def next_step():
    global steps
    steps += 1
    return steps


class UsingGlobal(nn.Module):
    def forward(self, x):
        return x * self.factor()

    def factor(self):
        return next_step()


class UsingClass(nn.Module):
    calls = 0

    def forward(self, x):
        type(self).calls += 1
        return x * self.calls


def using_dict(x):
    TOTALS["calls"] += 1
    return x * TOTALS["calls"]


def counting(use):
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return use(x, count)

    return function


def holding(state, use):
    return nn.Sequential(Applying(lambda x: use(x, state)))


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def remember(x, window):
    window.append(x * 1)
    return sum(window)


def average_when_full(x, history):
    history.append(x * 1)
    return torch.stack(history[-10:]).mean(0) if len(history) >= 10 else x * 1


class Stepping(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return x * (2 if self.steps == 50 else 1)


def compare_with_last(x, seen):
    is_rising = bool(seen and x > seen[-1])
    seen.append(x * 1)
    return x + is_rising


def count_in_array(x, array):
    array += 1
    return x * float(array[0])


REFUSED = {
    "global": (UsingGlobal(), "steps"),
    "class": (UsingClass(), "calls"),
    "dict": (using_dict, "calls"),
    "nonlocal": (counting(torch.mul), "count"),
    "warm_up": (counting(lambda x, count: x + (count > 100)), "count"),
    "period": (counting(lambda x, count: x + (count % 10 == 0)), "count"),
    "one_call": (counting(lambda x, count: x + (count == 5)), "count"),
    "phase": (counting(lambda x, count: x + (not (count - 4) % 11)), "count"),
    "window": (counting(lambda x, count: x + (0.3 < count / 10 < 0.8)), "count"),
    "table": (counting(lambda x, count: x + [1, 2][count // 100]), "count"),
    "attribute": (nn.Sequential(Stepping()), "steps"),
    "history": (holding([], average_when_full), "state"),
    "deque": (holding(collections.deque(maxlen=3), remember), "state"),
    "branch": (holding([], compare_with_last), "state"),
    "array": (holding(np.zeros(1), count_in_array), "state"),
    "iterator": (holding(itertools.count(), lambda x, numbers: x * next(numbers)), "state"),
    "random": (lambda x: x * random.random(), "the state of random"),
    "rare_draw": (lambda x: x + (random.random() < 1e-6), "the state of random"),
    "rare_numpy_draw": (lambda x: x + int(np.random.rand() > 0.999999), "the state of numpy.random"),
    "numpy": (lambda x: x + torch.tensor(np.random.rand(100)), "the state of numpy.random"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_state_that_a_later_call_reads_is_refused(name):
    model, changed = REFUSED[name]
    with pytest.raises(ingot.Error, match=f"the call changes {changed}, and .* call depends on that"):
        ingot.capture(model, ONE)
    assert (steps, UsingClass.calls, TOTALS) == (0, 0, {"calls": 0})


def test_a_count_or_a_draw_that_changes_no_result_is_harmless():
    counts = []

    def use(x, count):
        counts.append(count)
        if count % 100 == 7 or np.random.randn() > random.randint(0, 5):
            logging.getLogger(__name__).debug("call %d", count)
        return x * 2 if random.random() < 2 and count > 0 else x

    function = counting(use)
    assert ingot.compile(function, ONE)(ONE).item() == 2
    function(ONE)
    assert counts == [1]


def test_a_stored_input_is_refused_with_a_dynamic_size_too():
    def difference(x, seen):
        result = x - seen[0] if seen else x * 1
        seen[:] = [x * 1]
        return result

    with pytest.raises(ingot.Error, match="the call changes state"):
        ingot.capture(holding([], difference), torch.ones(3), dynamic_shapes=({0: torch.export.Dim("rows")},))
