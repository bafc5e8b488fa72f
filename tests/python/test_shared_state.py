"""Which buffers of several entry points are one state."""

import pytest
import torch
from torch import nn

import harness
import ingot

ONE = torch.ones(1)


class Total(nn.Module):
    def __init__(self, total, factor=1.0):
        super().__init__()
        self.register_buffer("total", total)
        self.register_buffer("factor", torch.tensor(factor))

    def forward(self, x):
        return self.total.add_(x) * self.factor


class Peek(Total):
    def forward(self, x):
        return self.total * x


def exported(**modules):
    return {name: harness.export(module, ONE) for name, module in modules.items()}


def saved(programs, folder):
    return {name: harness.save(program, folder / f"{name}.pt2") for name, program in programs.items()}


def turns(entries):
    return [entries[name](ONE).sum().item() for name in "abab"]


@pytest.mark.parametrize(
    "make",
    [
        lambda shared: (Total(shared), Total(ONE * 100)),
        lambda shared: (Total(shared), Peek(ONE * 100)),
        lambda shared: (Total(shared), Total(torch.zeros(3))),
        lambda shared: (Total(shared), Total(shared, 2.0)),
        lambda shared: (Total(shared), nn.Sequential(Total(shared))),
        lambda shared: (nn.Sequential(Peek(shared)), Total(shared)),
    ],
    ids=["two", "reader", "other_size", "one_tensor", "other_name", "reader_by_other_name"],
)
def test_buffers_are_one_state_if_they_are_one_tensor(make):
    modules = dict(zip("ab", make(torch.zeros(1)), strict=True))
    assert turns(ingot.compile(exported(**modules)).entries) == turns(modules)


def test_files_of_one_module_share_its_state(tmp_path):
    module = Total(torch.zeros(1))
    paths = saved(exported(a=module, b=module), tmp_path)
    for entries in (paths, {name: torch.export.load(path) for name, path in paths.items()}):
        assert turns(ingot.compile(entries).entries) == [1, 2, 3, 4]


def test_what_could_be_one_state_or_two_is_refused(tmp_path):
    with pytest.raises(ingot.Error, match="a and b have separate buffers that are both named total"):
        ingot.compile(exported(a=Total(torch.zeros(1)), b=Total(torch.zeros(1))))
    for other, name in [(Total(ONE * 100), "total"), (Total(torch.zeros(1), 2.0), "factor")]:
        paths = saved(exported(a=Total(torch.zeros(1)), b=other), tmp_path)
        flags = [f"--entry={entry}={path}" for entry, path in paths.items()]
        assert (
            f"values of {name} differ"
            in harness.ingot("compile", *flags, "-o", tmp_path / "m", status=1).stderr
        )


def test_a_view_of_another_entry_points_state_is_refused():
    whole = torch.zeros(2)
    with pytest.raises(ingot.Error, match="shares memory with the state"):
        ingot.compile(exported(a=Total(whole), b=Peek(whole[1:])))
