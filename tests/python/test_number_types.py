"""Numbers and 0-d tensors beside narrow types are wrapped or rounded just where eager PyTorch does so."""

import math

import pytest
import torch
import torch.nn.functional as F

import harness

HALVES = [torch.float16, torch.bfloat16]


def spread(dtype):
    """Values of many sizes, among which a number that is rounded at another time changes some result."""
    values = torch.randn(256, generator=torch.Generator().manual_seed(0))
    return (values * torch.logspace(-1, 3, 256)).to(dtype)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32])
def test_bounds_beyond_an_integer_type(dtype, mode):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max

    def function(x, y):
        return {
            "both": x.clamp(low - 3, high + 1),
            "upper": x.clamp(5, high + 45),
            "lower": x.clip(low - 200, 100),
            "clamp_min": x.clamp_min(low - 1),
            "clamp_max": x.clamp_max(high + 1),
            "in_place": y.clamp_(low - 1, high + 2) + 0,
            "float_bounds": x.clamp(-0.5, high + 0.5),
            "less": x < high + 2,
            "equal": x == high + 1,
            "greater": x > low - 1,
            "sum": x + (high + 2),
            "quotient": x / (high + 1),
        }

    x = torch.tensor([low, 0, 1, 7, 120, high], dtype=dtype)
    harness.check(function, x, x, mode=mode)


def with_second_operand(x, other):
    return {
        "add": x + other,
        "sub": x - other,
        "rsub": other - x,
        "mul": x * other,
        "div": x / other,
        "rdiv": other / x,
        "remainder": x % other,
        "fmod": x.fmod(other),
        "floor_divide": x // other,
        "truncated": x.div(other, rounding_mode="trunc"),
        "in_place": x.clone().mul_(other).div_(other),
        "less": x < other,
        "equal": torch.full_like(x, 6.2831853) == other,
        "clamp": x.clamp(max=other),
        "where": torch.where(x > 0, x, other),
        "filled": x.masked_fill(x > 0, other),
    }


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("number", [6.2831853, 2049])
def test_half_with_a_number(dtype, number, mode):
    harness.check(lambda x: with_second_operand(x, number), spread(dtype), mode=mode, exactly=True)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "other", [torch.tensor(6.2831853), torch.tensor(0.1, dtype=torch.float64), torch.tensor(2049)], ids=str
)
def test_half_with_a_tensor_without_dimensions(dtype, other, mode):
    def function(x, other):
        return with_second_operand(x, other) | {"rmul": other * x, "maximum": torch.maximum(x, other)}

    harness.check(function, spread(dtype), other, mode=mode, exactly=True)


def test_half_with_numbers_beyond_its_range(mode):
    def function(x, count):
        return {
            "div": x / 1e5,
            "mul": x * 1e-8,
            "by_count": x / count,
            "times_count": (x / 1000) * count,
            "by_root": x / count.sqrt(),
            "floor_divide": x // 70000,
            "addcmul": torch.addcmul(x * 0, x, x.sign(), value=1e-8),
            "addcdiv": torch.addcdiv(x * 0, x / 4096, x, value=1e5),
            "lerp": torch.lerp(x * 0, x, 1e-8),
            "leaky_relu": F.leaky_relu(x, 1e-8),
        }

    harness.check(function, spread(torch.float16), torch.tensor(90000), mode=mode)


@pytest.mark.parametrize("dtype", HALVES)
def test_half_thresholds(dtype, mode):
    def function(x):
        return {
            "threshold": F.threshold(x, 0.1, -5),
            "hardshrink": F.hardshrink(x, 0.1),
            "softshrink": F.softshrink(x, 0.1),
            "hardtanh": F.hardtanh(x, -0.3, 0.1),
            "isin": torch.isin(x, 0.1),
        }

    x = torch.tensor([0.1, -0.1, 0.3, -0.3, 0.0999, 0.1003, 2, -2] * 8, dtype=dtype)
    harness.check(function, x, mode=mode)


@pytest.mark.parametrize("dtype", HALVES)
def test_half_sums_neither_overflow_nor_stall(dtype, mode):
    def function(x, gapped):
        image = x.view(1, 1, 300, 300)
        return {
            "mean": x.mean(),
            "mean_of_rows": x.view(2, -1).mean(1),
            "mean_as_half": x.float().mean(dtype=dtype),
            "nanmean": (gapped / 4).nanmean(),
            "nanmean_of_rows": (gapped / 4).view(-1, 1).nanmean(0),
            "nansum": (gapped / 4).nansum(),
            "masked_mean": (x / 4).sum() / (x > 0).sum(),
            "cumsum": (x / 4).cumsum(0)[-1],
            "norm": x.norm(),
            "var": (x + torch.arange(90000) % 2).var(),
            "softmax": x[:3000].softmax(0)[:4],
            "avg_pool": F.avg_pool2d(image, 300),
            "adaptive_avg_pool": F.adaptive_avg_pool2d(image, 1),
            "mse_loss": F.mse_loss(x, x * 0),
            "l1_loss": F.l1_loss(x, x * 0),
            "rms_norm": F.rms_norm(x * 200, (90000,), eps=1e-5)[:4],
            "dot": x[:5000] @ x[:5000],
            "trace": x.view(300, 300).trace(),
        }

    x = torch.full((90000,), 2.0, dtype=dtype)
    harness.check(function, x, x.index_fill(0, torch.tensor(3), math.nan), mode=mode)


@pytest.mark.parametrize("dtype", HALVES)
def test_half_scatters_count_on(dtype, mode):
    def function(ones, bins):
        totals = ones.new_zeros(2)
        return {
            "scatter_add": totals.scatter_add(0, bins, ones),
            "in_place": totals.clone().scatter_add_(0, bins, ones),
            "sum": totals.scatter_reduce(0, bins, ones, "sum"),
            "mean": totals.scatter_reduce(0, bins, ones, "mean", include_self=False),
            "rows": totals.expand(3, 2).scatter_add(1, bins.expand(3, -1), ones.expand(3, -1)),
            "bags": F.embedding_bag(bins[None], ones[:8].view(2, 4), mode="mean"),
        }

    harness.check(function, torch.ones(6144, dtype=dtype), torch.arange(6144) % 2, mode=mode)
