"""Stopping long calls and compiles, and the memory that a large call leaves behind."""

import contextlib
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import ingot


@contextlib.contextmanager
def stopped_by(handler=signal.default_int_handler):
    """Presses Ctrl-C once the process has worked for a moment."""
    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


class CountDown(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        return torch.while_loop(lambda x: x > 0, lambda x: (x - 1,), (x,))[0] + self.calls.add_(1)


def test_an_endless_loop_stops_and_the_model_goes_on():
    model = ingot.compile(CountDown(), torch.tensor(3))
    with stopped_by(), pytest.raises(KeyboardInterrupt):
        model(10**18)
    with stopped_by(lambda *_: model.reset()), pytest.raises(ingot.Error, match="inside its own call"):
        model(10**18)
    assert model(3).item() == 1


def test_one_endless_step_stops():
    size = {0: torch.export.Dim("size")}
    model = ingot.compile(lambda x: (x[:, None] - x).sin().amax(1), torch.ones(4), dynamic_shapes=(size,))
    x = torch.rand(2_000_000)
    with stopped_by(), pytest.raises(KeyboardInterrupt):
        model(x)
    torch.testing.assert_close(model(x[:9]), (x[:9, None] - x[:9]).sin().amax(1))


def test_a_compile_stops_and_the_next_one_works(tmp_path, monkeypatch):
    widths = range(9, 2000)
    lines = [f"    x{n} = torch.ops.aten.slice.Tensor(x, 1, 0, {n})" for n in widths]
    lines += [f"    y{n} = torch.ops.aten.softmax.int(x{n}, 1)" for n in widths]
    results = ", ".join(f"y{n}" for n in widths)
    text = "\n".join(['def forward(self, x: "f32[8, 2000]"):', *lines, f"    return ({results})\n"])
    (tmp_path / "wide.fx").write_text(text)
    graph = ingot.capture(tmp_path / "wide.fx")
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    with stopped_by(), pytest.raises(KeyboardInterrupt):
        ingot.compile(graph)
    assert not (tmp_path / "cache").exists()
    assert ingot.compile(lambda x: x + 1, torch.ones(1))([1.0]).item() == 2


def resident_mebibytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


@pytest.mark.parametrize("way", ["reset", "smaller_call"])
def test_the_arena_of_a_large_call_is_given_back(way):
    def function(x):
        return (x @ x.T).softmax(1) @ x.sin().cumsum(0) + (x @ x.T).cumsum(1).amax(1, keepdim=True)

    model = ingot.compile(function, torch.ones(4, 2), dynamic_shapes=({0: torch.export.Dim("rows")},))
    small, large = np.ones((4, 2), np.float32), np.ones((4096, 2), np.float32)
    expected = model(small)
    model(large)
    held = resident_mebibytes()
    model.reset() if way == "reset" else model(small)
    assert held - resident_mebibytes() >= 60
    assert (model(small) == expected).all()
