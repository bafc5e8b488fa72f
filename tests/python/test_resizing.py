"""Resizing and sampling choose eager PyTorch's pixels, and spread a NaN no further than it does."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import harness
from operator_cases import floats

# Some keep a size of 9 or 12, and some double it, although they are neither 1 nor 2.
FACTORS = [0.4, 0.99, 1.05, 1.1, 1.5, 2.05, 3]
FILTERS = {
    1: ["nearest", "nearest-exact", "linear", "area"],
    2: ["nearest", "nearest-exact", "bilinear", "bicubic", "area"],
    3: ["nearest", "nearest-exact", "trilinear"],
}


def by_each_factor(x, filter_name, **options):
    return {
        f"by_{i}": F.interpolate(x, scale_factor=factor, mode=filter_name, **options)
        for i, factor in enumerate(FACTORS)
    }


@pytest.mark.parametrize(("rank", "name"), [(rank, name) for rank in FILTERS for name in FILTERS[rank]])
def test_scale_factors(rank, name, mode):
    harness.check(lambda x: by_each_factor(x, name), floats(1, 2, *(9, 12, 5)[:rank]), mode=mode)


@pytest.mark.parametrize("name", ["nearest", "nearest-exact", "bilinear"])
@pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["planar", "by_pixels"]
)
def test_scale_factors_on_images_that_pytorch_has_other_kernels_for(name, layout):
    def function(x):
        return by_each_factor(x.contiguous(memory_format=layout), name)

    harness.check(function, floats(1, 4, 9, 130))


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize("option", ["align_corners", "antialias", "recompute_scale_factor"])
def test_scale_factors_with_options(name, option):
    harness.check(lambda x: by_each_factor(x, name, **{option: True}), floats(1, 2, 9, 12))


@pytest.mark.parametrize("name", FILTERS[2][:4])
def test_factor_that_keeps_some_dynamic_sizes(name):
    def function(x):
        return F.interpolate(x, scale_factor=(1.125, 2), mode=name)

    program = harness.export(function, floats(1, 1, 12, 6), dynamic_shapes=({2: Dim("height", max=64)},))
    for x in (floats(1, 1, height, 6) for height in (5, 7, 8, 40)):
        actual = harness.run(program, harness.name_inputs(program, x))
        harness.assert_elements_match(actual, harness.run_eagerly(function, program, x))


@pytest.mark.parametrize("marker", [math.nan, math.inf])
def test_resizing_keeps_a_marker_local(marker, mode):
    def function(x):
        return {
            f"{name}_{antialias}_{size[0]}": F.interpolate(x, size, mode=name, antialias=antialias)
            for name, antialias, size in itertools.product(
                ["bilinear", "bicubic"], [False, True], [(8, 8), (7, 24), (24, 24), (31, 48)]
            )
        }

    x = floats(1, 1, 24, 24)
    x[0, 0, 11, 11] = x[0, 0, 23, 0] = marker
    harness.check(function, x, mode=mode)


@pytest.mark.parametrize("marker", [math.nan, math.inf, -1e30])
@pytest.mark.parametrize("rank", [2, 3])
def test_sampling_at_points_that_are_not_in_any_image(rank, marker, mode):
    names = ["bilinear", "nearest", "bicubic"] if rank == 2 else ["bilinear", "nearest"]
    # Reflecting a huge point leaves only rounding errors.
    paddings = ["zeros", "border"] if math.isfinite(marker) else ["zeros", "border", "reflection"]

    def function(x, grid):
        return {
            f"{name}_{padding}_{aligned}": F.grid_sample(x, grid, name, padding, aligned)
            for name, padding, aligned in itertools.product(names, paddings, [False, True])
        }

    grid = floats(1, *(3, 4, 2)[:rank], rank)
    grid.view(-1, rank)[1, 0] = grid.view(-1, rank)[4, 1] = grid.view(-1, rank)[7] = marker
    harness.check(function, floats(1, 2, *(4, 5, 3)[:rank]), grid, mode=mode)


def test_sampling_keeps_a_nan_pixel_local(mode):
    def function(x, grid):
        return [
            F.grid_sample(x, grid, name, align_corners=False) for name in ("bilinear", "nearest", "bicubic")
        ]

    x = floats(1, 2, 6, 7)
    x[0, 0, 0, 0] = x[0, 1, 5, 3] = math.nan
    harness.check(function, x, floats(1, 9, 9, 2) * 1.5, mode=mode)
