"""Kernels that do the work of several operators, or of several neighbouring points."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import harness
import ingot
from test_precision import runnable


def test_projections_of_one_input_are_one_step(tmp_path):
    class Projections(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(512, size) for size in (700, 40, 129))

        def forward(self, x):
            return [layer(x) for layer in self.layers]

    module = Projections().requires_grad_(False)
    model = ingot.compile(module, torch.randn(9, 512), dynamic_shapes=({0: Dim("rows", max=200)},))
    for rows in (1, 9, 200):
        x = torch.randn(rows, 512)
        torch.testing.assert_close(model(x), module(x))
    model.save(tmp_path / "model.ingot")
    assert "1 step" in harness.ingot("inspect", tmp_path / "model.ingot").stdout


@pytest.mark.parametrize(("window", "height", "width"), [(7, 14, 16), (5, 8, 21), (7, 5, 11), (3, 28, 28)])
def test_depthwise_windows_between_long_epilogues(window, height, width):
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(8, 64, 1),
        nn.SiLU(),
        nn.Conv2d(64, 64, window, padding=window // 2, groups=64),
        nn.Conv2d(64, 72, 1),
        nn.GELU(),
        nn.Conv2d(72, 72, window, groups=72, padding=1),
        nn.Sigmoid(),
    ).requires_grad_(False)
    x = torch.randn(3, 8, height, width) * 4
    graph = ingot.capture(module, x)
    for name in ["x86-64-v2", *runnable()[::2]]:
        torch.testing.assert_close(ingot.compile(graph, cpus=[name])(x), module(x))


def test_concatenations_that_are_padded_and_concatenated_again():
    class Dense(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Conv2d(16 * (i + 1), 16, 3, padding=1) for i in range(6))

        def forward(self, x):
            for layer in self.layers:
                x = torch.cat([x, layer(x).relu()], 1)
            return F.max_pool2d(x, 3, 1, 1), x.mean((2, 3))

    torch.manual_seed(0)
    module, x = Dense().requires_grad_(False), torch.randn(2, 16, 9, 7)
    torch.testing.assert_close(ingot.compile(module, x)(x), module(x))


def test_sigmoid_keeps_its_digits_at_both_ends():
    x = torch.cat(
        [torch.linspace(-87, 100, 5001), torch.tensor([-89.5, -1e30, -torch.inf, torch.inf, torch.nan])]
    )
    actual = ingot.compile(nn.Sigmoid(), x)(x)
    torch.testing.assert_close(actual, x.sigmoid(), rtol=5e-7, atol=0, equal_nan=True)
