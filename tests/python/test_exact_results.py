"""Rewrites and tiled kernels keep what eager PyTorch gets exactly, and the accuracy of long sums."""

import math
import resource

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import harness
import ingot


def whole(limit, *sizes):
    return torch.randint(limit + 1, sizes, generator=torch.Generator().manual_seed(1)).float()


def normal(*sizes):
    return torch.randn(sizes, generator=torch.Generator().manual_seed(2))


def assert_same(function, *args, rtol=0, atol=0):
    actual = ingot.compile(function, *args)(*args)
    torch.testing.assert_close(actual, function(*args), rtol=rtol, atol=atol, equal_nan=True)


def test_scales_and_shifts_after_a_product_keep_their_order():
    weight, box, rounder = whole(16, 24, 20) / 16, torch.ones(4, 1, 5, 5), 2.0**23

    def function(x, image):
        return [
            (x @ weight + rounder) - rounder,
            (x @ weight[:, :19]) * 1e37 * 1e-37,
            (x @ weight[:, :18]) / 3 * 3,
            F.conv2d(image, box) / 25,
        ]

    assert_same(function, whole(9, 8, 24), torch.full((1, 1, 9, 9), 255.0))


def test_written_attention_keeps_the_rounding_of_its_scores():
    assert_same(lambda x: ((x @ x.T + 2.0**23) - 2.0**23).softmax(-1) @ x, whole(8, 16, 8) / 8, atol=1e-5)


@pytest.mark.parametrize("kind", ["whole", "one_whole_filter", "masked"])
def test_convolution_with_plain_filters_is_exact(kind):
    weight, x = normal(64, 64, 3, 3), whole(1, 1, 64, 20, 20)
    if kind == "masked":
        weight[:, :, 1:] = 0
        x[:, :, :10] = 0
    else:
        count = 64 if kind == "whole" else 1
        weight[:count] = whole(1000, count, 64, 3, 3)
    part = (slice(None), slice(None), slice(11)) if kind == "masked" else (slice(None), slice(count))
    assert_same(lambda x: F.conv2d(x, weight, padding=1)[part], x)


def test_convolution_of_a_blank_region_is_zero():
    weight, x = normal(64, 64, 3, 3), normal(1, 64, 24, 24)
    x[:, :, 7:, 5:14] = 0
    assert_same(lambda x: F.conv2d(x, weight, padding=1) == 0, x)


@pytest.mark.parametrize("side", [5, 24])
def test_convolution_keeps_outliers_to_their_windows(side):
    weight, x = normal(64, 64, 3, 3) / 24, normal(1, 64, side, side)

    def function(x):
        return (F.conv2d(x, weight, padding=1) + 1).relu()

    model = ingot.compile(function, x)
    for place, outlier in enumerate([math.nan, math.inf, -math.inf, -9999999, 1e5, 1e30]):
        marked = x.clone()
        marked[0, 7 * place, 3 * place % side, (4 + place) % side] = outlier
        torch.testing.assert_close(model(marked), function(marked), rtol=1e-4, atol=1e-4, equal_nan=True)


LONG_SUMS = {
    "gram": (lambda x: x.T @ x, (300_007, 20)),
    "one_row": (lambda x: x[:, :1].T @ x, (300_007, 20)),
    "blocks": (lambda x: x.T @ x, (1 << 18, 20)),
    "convolution": (lambda x: F.conv1d(x.T[None], x.T[None, :, 4:].expand(4, -1, -1)), (100_003, 2)),
    "attention": (lambda x: F.scaled_dot_product_attention(x[None, :8] * 0, x[None], x[None]), (50_021, 8)),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_of_flat_data_stay_accurate(name, dynamic):
    function, sizes = LONG_SUMS[name]
    x = torch.full(sizes, 0.7)
    program = harness.export(function, x, dynamic_shapes=({0: Dim.DYNAMIC},) if dynamic else None)
    torch.testing.assert_close(ingot.compile(program)(x), function(x.double()).float(), rtol=2e-5, atol=0)


@pytest.mark.parametrize("order", [(4, 500), (500, 4)])
def test_entry_points_with_different_ranges_have_their_own_kernels(order):
    def function(x):
        return x + 1, x.sum(), x[:, None] * x

    def export(most):
        return harness.export(function, torch.ones(3), dynamic_shapes=({0: Dim("n", max=most)},))

    model = ingot.compile({f"up_to_{most}": export(most) for most in order})
    for most in order:
        x = whole(9, most)
        torch.testing.assert_close(model.entries[f"up_to_{most}"](x), function(x), rtol=0, atol=0)


_DOUBLINGS = [f"c{i + 1} = cat.default([c{i}, c{i}])" for i in range(16)]
HUGE_CONSTANTS = {
    "repeated": ["y = repeat.default(c0, [50000])"],
    "expanded": ["y = expand.default(c0, [50000, 50000])"],
    "windows": ["y = unfold.default(c0, 0, 25000, 1)"],
    "doubled": [*_DOUBLINGS, "y = sin.default(c16)"],
    "packed": ["w = expand.default(c0, [50000, 50000])", "y = matmul.default(x, w)"],
    "convolved": [
        "a = view.default(c0, [1, 1, -1])",
        "b = slice.Tensor(a, 2, 0, 25000)",
        "y = conv1d.default(a, b)",
    ],
    "attended": ["a = view.default(c0, [1, 1, -1, 1])", "y = scaled_dot_product_attention.default(a, a, a)"],
}


def assert_stays_small(command, path, output):
    harness.ingot(
        command,
        path,
        "-o",
        output,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2),
    )
    assert sum(each.stat().st_size for each in output.parent.glob(f"{output.name}*")) < 1 << 23


@pytest.mark.parametrize(("command", "suffix"), [("compile", "ingot"), ("opt", "fx"), ("opt", "pt2")])
@pytest.mark.parametrize("name", HUGE_CONSTANTS)
def test_huge_constant_is_not_made(name, command, suffix, tmp_path):
    lines = ["c0 = linspace.default(0, 1, 50000)", *HUGE_CONSTANTS[name]]
    body = "".join(f"    {line.replace(' = ', ' = torch.ops.aten.')}\n" for line in lines)
    path = tmp_path / "model.fx"
    path.write_text(f'def forward(self, x: "f32[4, 50000]"):\n{body}    return (x, y)\n')
    assert_stays_small(command, path, tmp_path / f"result.{suffix}")


def test_huge_weights_that_share_memory_stay_small(tmp_path):
    row, x = normal(200_000), torch.tensor([7])
    expanded, windows = row.clone().expand(200_000, -1), row.unfold(0, 100_000, 1)

    def function(x):
        return expanded[x, :4], windows[x, -4:]

    path = tmp_path / "model.fx"
    ingot.capture(function, x).save(path)
    assert_stays_small("opt", path, tmp_path / "optimized.json")
    assert_stays_small("compile", tmp_path / "optimized.json", tmp_path / "model.ingot")
    torch.testing.assert_close(ingot.load(tmp_path / "model.ingot")(x), function(x), rtol=0, atol=0)


def test_weights_whose_elements_share_memory():
    row = whole(9, 40)
    expanded, windows = row[:24].expand(20, 24), row.unfold(0, 17, 1)
    assert_same(
        lambda x: (x @ expanded.T, x @ windows, x[:, :17] + windows[:8], expanded * x[0]), whole(5, 8, 24)
    )
