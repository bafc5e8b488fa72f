"""Norms, deviations and differences of data that is flat, huge or not finite, against eager PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F

import harness
from operator_cases import floats


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_flat_data_has_no_deviation(dtype, mode):
    def function(x):
        return {
            "layer_norm": F.layer_norm(x, (777,)),
            "std": x.std(1),
            "var": x.var(1, correction=0),
            "columns": x.t().contiguous().std(0),
            "std_mean": torch.std_mean(x, 1),
            "var_mean": torch.var_mean(x[1]),
        }

    x = torch.tensor([[0.1], [-273.15], [1000.1], [9999.9]], dtype=dtype).repeat(1, 777)
    harness.check(function, x, mode=mode, exactly=True)


def test_channel_norms_of_flat_data_are_zero(mode):
    """Eager's own results here are rounding errors, from folding the mean into a shift."""

    def function(x):
        return {
            "group": F.group_norm(x, 4),
            "instance": F.instance_norm(x),
            "batch": F.batch_norm(x, None, None, training=True),
        }

    x = torch.tensor([0.1, -273.15, 1000.1, 9999.9]).view(1, 4, 1, 1).repeat(2, 1, 21, 37)
    program = harness.export(function, x)
    results = harness.run(program, harness.name_inputs(program, x), mode)
    assert {name: int(y.count_nonzero()) for name, y in results.items()} == dict.fromkeys(results, 0)


@pytest.mark.parametrize("scale", [1e25, 1e-25, 1e34])
def test_deviation_of_huge_and_tiny_data(scale, mode):
    def function(x):
        deviation, mean = torch.std_mean(x, 0)
        return [each / scale for each in (x.std(1), x.std(), deviation, mean, x[0].hypot(x[1]))]

    harness.check(function, floats(3, 200) * scale, mode=mode)


def test_batch_norm_of_huge_data(mode):
    harness.check(lambda x: F.batch_norm(x.t(), None, None, training=True), floats(3, 40) * 1e25, mode=mode)


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, 1e25), (torch.float64, 1e200)])
def test_norms_overflow_as_in_pytorch(dtype, scale, mode):
    def function(x):
        return {
            "layer": F.layer_norm(x, (40,)),
            "group": F.group_norm(x, 2),
            "instance": F.instance_norm(x),
            "rms": F.rms_norm(x, (40,)),
            "unit": F.normalize(x, dim=2),
        }

    x = floats(2, 4, 40).to(dtype)
    x[0] *= scale
    assert function(x)["layer"][0].isnan().all()
    harness.check(function, x, mode=mode)


def test_deviation_beside_a_large_offset(mode):
    harness.check(lambda x: (x.std(1), x.var(0), torch.var_mean(x)), floats(40, 300) + 1e5, mode=mode)


def test_deviation_of_values_that_are_not_finite(mode):
    x = floats(3, 20)
    x[0, 3], x[1, 19] = math.inf, math.nan
    harness.check(lambda x: (x.std(1), x.var(0), F.layer_norm(x, (20,)), x.norm(dim=1)), x, mode=mode)


def test_long_reductions_of_flat_data(mode):
    def function(x):
        return [
            x.sum(),
            x.mean(0),
            x.cumsum(0)[-1],
            x[:, 0] @ x[:, 1],
            x.T @ x[:, 0],
            x.norm(),
            x.logsumexp(0),
        ]

    x = torch.full((300_007, 3), 0.7)
    program = harness.export(function, x)
    exact = harness.run_eagerly(function, program, x.double())
    actual = harness.run(program, harness.name_inputs(program, x), mode)
    harness.assert_elements_match(actual, {name: each.float() for name, each in exact.items()})


@pytest.mark.parametrize("marker", [math.inf, math.nan, 1e30])
@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_keeps_a_marker_to_its_neighbours(marker, edge_order, mode):
    def function(x, places):
        return {
            "plain": torch.gradient(x, edge_order=edge_order),
            "spaced": torch.gradient(x, spacing=0.3, dim=1, edge_order=edge_order),
            "placed": torch.gradient(x, spacing=[places], dim=1, edge_order=edge_order),
            "diff": x.diff(n=edge_order),
            "trapezoid": torch.cumulative_trapezoid(x, places),
        }

    x = floats(5, 9)
    x[2, 4] = x[0, 1] = x[4, 8] = marker
    harness.check(function, x, torch.arange(9.0) ** 1.5, mode=mode)


def test_gradient_of_integers(mode):
    harness.check(lambda x: torch.gradient(x, edge_order=2), torch.arange(12).view(3, 4) ** 2, mode=mode)
