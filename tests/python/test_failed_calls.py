"""A call that fails a check stores no made-up value, and nothing that follows the check."""

import contextlib

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import harness
import ingot

TABLE = torch.arange(1.0, 9.0)
SQUARE = torch.eye(128) * 2


def gathered(out, i):
    out[:2].add_(TABLE[i, None])


def scattered(out, i):
    out.index_add_(0, i, torch.ones(2, 128))


def stored(out, i):
    out[i] = 5.0


def after_gather(out, i):
    picked = TABLE[i]
    out.add_(1)
    return picked * out.sum()


def divided(out, i):
    out.copy_((100 // (i - 200)).sum())


def by_reduced_index(out, i):
    out[0, :1] = TABLE[i.repeat(20).amax(0, keepdim=True)]


def stored_at_reduced_index(out, i):
    out[i.repeat(20).amax(0, keepdim=True)] = 3.0


def normalized(out, i):
    out[:2] = (out[:2] * TABLE[i, None]).softmax(1)


def validated(out, i):
    new = (out + i.sum()) @ SQUARE
    torch._assert_async(new.max() < 300)
    out.copy_(new)


def validated_row(out, i):
    new = i.sum().expand(1, 128).float() @ SQUARE
    torch._assert_async(new.max() < 300)
    out[3:4] = new


def multiplied(out, i):
    out.copy_(SQUARE[i.repeat(64)] @ SQUARE)


CASES = [gathered, scattered, stored, after_gather, divided, by_reduced_index, stored_at_reduced_index]
CASES += [normalized, validated, validated_row, multiplied]
GOOD, BAD = torch.tensor([1, 2]), torch.tensor([1, 200])


class Case(nn.Module):
    """Applies the write to a state, or to an input."""

    def __init__(self, write, state):
        super().__init__()
        self.write = write
        self.register_buffer("state", state)

    def forward(self, i, given=None):
        out = self.state if given is None else given
        extra = self.write(out, i)
        return out * 1 if extra is None else out + extra.sum()


def assert_failed_calls_change_nothing(gpus):
    """One artifact holds all the cases, since emulating each would be slow."""
    names = {write.__name__: write for write in CASES}
    state = torch.ones(128, 128)
    on_state = {name: ingot.capture(Case(write, state), GOOD) for name, write in names.items()}
    on_input = {name: ingot.capture(Case(write, state), GOOD, state.clone()) for name, write in names.items()}
    for graphs in (on_state, on_input):
        model = ingot.compile(graphs, gpus=gpus)
        for name, write in names.items():
            given = () if graphs is on_state else (torch.ones(128, 128),)
            model.reset()
            # The third call replays a CUDA graph.
            for _ in range(3):
                with pytest.raises(ingot.Error):
                    model.entries[name](BAD, *given)
            assert_close({name: model.entries[name](GOOD, *given)}, {name: Case(write, state.clone())(GOOD)})


def test_a_failed_call_changes_nothing():
    assert_failed_calls_change_nothing(gpus=())


def test_a_failed_kernel_changes_nothing():
    def kernel(x):
        if x[0] < 0:
            raise ValueError("negative")
        return x + 1

    checked = ingot.Operator("failing::checked(Tensor x) -> Tensor", shape=lambda x: x, kernel=kernel)
    total = torch.ones(2)
    model = ingot.compile(lambda total, x: (checked(x), total.add_(1) * 1), total, torch.ones(2))
    with contextlib.suppress(ingot.Error):
        model(total, -torch.ones(2))
    assert total.tolist() == [1, 1]


def test_an_empty_write_checks_nothing():
    def function(out, divisor):
        return out.floor_divide_(divisor) * 1

    rows = {0: torch.export.Dim("rows", min=0)}
    model = ingot.compile(function, torch.ones(3).long(), torch.tensor(2), dynamic_shapes=(rows, None))
    assert model(torch.ones(0).long(), torch.tensor(0)).numel() == 0


def test_the_caches_of_all_layers_share_one_check_and_stay_in_place(tmp_path):
    def step(caches, x, position):
        for cache in caches:
            cache.index_copy_(0, position, x @ SQUARE)
            x = cache.sum(0, keepdim=True)
        return TABLE[x.argmax(1)]

    program = harness.export(step, torch.ones(3, 64, 128), torch.ones(1, 128), torch.tensor([0]))
    loops = harness.ingot("compile", harness.save(program, tmp_path / "step.pt2"), "--emit", "loops").stdout
    assert not [line for line in loops.splitlines() if "temporary" in line and "64, 128" in line]
    assert loops.count("check(") == 4, "one in each layer, and one in front of all three"
