"""The kinds of fault that tensor compilers are known for, several members of each, against eager PyTorch."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import harness
import ingot
from operator_cases import floats

NAN, INF = float("nan"), float("inf")
SPECIAL = torch.tensor([[NAN, 1.0, -0.0, 2.5], [INF, -INF, 0.0, -2.5], [3.5, 3.5, 0.5, 1e-40]])


def sources_that_overlap_their_destination(a, b, c, d):
    a[:-1] = a[1:].clone()
    b[:, 2:] += b[:, :-2].clone()
    c.copy_(c.t().clone())
    d.sub_(d.roll(3, 1)).mul_(d.flip(0, 1)).sub_(d.mean(0))
    return a.sum(0), b + 0, c @ c


def copies_are_snapshots(a, b):
    kept, joined, picked = a.clone(), torch.cat([a, b]), a[[0, 2]]
    b.copy_(a)
    a.mul_(2)
    return kept, joined, picked, a - b, a.double().add_(1), a + 0


def writes_through_odd_views(x):
    y = x * 1
    y.unfold(0, 2, 3).add_(1)
    y.as_strided((3, 2), (7, 2), 1).mul_(-1)
    y.view(2, 3, 6).permute(2, 0, 1)[1::2, 1].fill_(5)
    earlier = y.diagonal(-2)
    y.split(2, 1)[1].t()[0].zero_()
    y.unsqueeze(0).expand(1, 6, 6).squeeze(0).narrow(0, 1, 2).neg_()
    return y, earlier + 0


def aliasing_follows_strides(x):
    y = x + 1
    y.t().contiguous().zero_()
    y.contiguous()[0].fill_(2)
    y[:, 1:].flatten().zero_()
    y[1:].flatten()[::4].fill_(3)
    y.to(torch.float32)[2].neg_()
    y.to(torch.float64)[3].zero_()
    return y


def nan_spreads_through_extrema(x):
    return (
        [x.argmin(1), x.amin(0), x.max(1), x.aminmax(dim=1), x.cummax(1).values, x.sort(1).values],
        [torch.minimum(x, x.flip(1)), torch.fmax(x, x.flip(1)), x.clamp(-1, 1), F.hardtanh(x), F.relu6(x)],
        [F.max_pool2d(x[None], 2, 1), F.leaky_relu(x), x.median(1).values, x.nanmedian(1).values],
    )


def positions_count_in_logical_order(x):
    y = x.permute(2, 0, 1)
    return (
        y.argmax(),
        (y + 1).argmin(),
        y.flip(1).argmax(1),
        y[::2].argmin(),
        (y > 0).nonzero(),
        y.flatten().cumsum(0),
    )


def a_zero_factor_drops_its_operand(bias, a, b):
    return (
        torch.baddbmm(bias[None], a[None], b[None], beta=0),
        torch.addbmm(bias, a[None], b[None], beta=0),
        torch.addmv(bias[:, 0], a, b[:, 0], beta=0),
        torch.addr(bias, a[:, 0], b[0], beta=0),
    )


def fully_masked_rows(q, mask):
    bias = torch.zeros(mask.shape).masked_fill(~mask, -INF)
    scores = q @ q.mT + bias
    return (
        F.scaled_dot_product_attention(q, q, q, bias),
        F.scaled_dot_product_attention(q[..., 1:2, :], q, q, mask[1:2]),
        scores.softmax(-1) @ q,
        scores.logsumexp(-1),
    )


def casts_round(x):
    half = x.half()
    return (
        [
            half.float() - x,
            x.double().float().double() - x.double() / 3,
            x.int().float() - x,
            x.bool().float(),
        ],
        [
            (half * 3).float() - half.float() * 3,
            x.bfloat16().half().float() - x,
            x.long().to(torch.int8).long(),
        ],
    )


def identities_fail_on_special_values(x):
    return [0 * x, x / x, x + -x, 0 / x, x**0, 1 / (x + 0), 1 / -x, x == x, x.exp().log(), (x * x).sqrt()]


def divisions_round_as_python_does(a, b):
    real = a.double() / 4
    return (
        [a // b, a % b, a.fmod(b), a // -3, a % -3, 7 // b, a >> 1, a.to(torch.int8) // b.to(torch.int8)],
        [
            real // 0.1,
            real % -0.3,
            real.float().div(0.1, rounding_mode="trunc"),
            real.round(),
            (real * 2).round(),
        ],
    )


def integers_wrap_and_promote(x):
    small = x.to(torch.int8)
    return (
        [small.abs(), small * small, small - 100, x - 201, x << 3, ~x, (x + x) / 2, x.pow(2)],
        [
            x + small,
            x.prod(),
            small.cumsum(0),
            x.sum(dtype=torch.uint8),
            x * 1.5,
            (x > 3) + 2,
            x + torch.tensor(300),
        ],
    )


def windows_at_the_border(x):
    return (
        F.max_pool2d(x, 3, 3, 1, ceil_mode=True, return_indices=True),
        F.max_pool1d(x[0], 2, 3, dilation=2, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool3d(x, 2, 2, ceil_mode=True, divisor_override=3),
        F.adaptive_avg_pool2d(x, (3, 11)),
    )


def no_dimensions_or_no_elements(s, e):
    return (
        [
            s.argmax(),
            s.sort().values,
            s.flip(0),
            s.var(correction=0),
            s.logsumexp(0),
            s.reshape(1, 1),
            s[None],
        ],
        [
            e.prod(0),
            e.mean(0),
            e.all(),
            e.softmax(1),
            e.amax(1),
            e @ e.t(),
            e.reshape(3, 0),
            F.pad(e, (0, 0, 1, 0)),
        ],
    )


def long_sums_keep_their_accuracy(x):
    y = x.abs() + 1000
    return (
        y.sum() / 1e6,
        y.mean(0),
        y.var(),
        y.std(0),
        y.flatten().cumsum(0)[-1] / 1e6,
        F.layer_norm(y.t(), (len(y),))[:, 0] / 10,
    )


def other_dtypes_of_the_same_bits(x):
    return (
        x.view(torch.int32) >> 23,
        x.view(torch.uint8) + 0,
        x.view(torch.int64) + 0,
        x.half().view(torch.int16) + 0,
    )


CASES = {
    sources_that_overlap_their_destination: (floats(9, 33), floats(5, 40), floats(17, 17), floats(6, 19)),
    copies_are_snapshots: (floats(4, 7), floats(4, 7) * 2),
    writes_through_odd_views: (floats(6, 6),),
    aliasing_follows_strides: (floats(4, 6),),
    nan_spreads_through_extrema: (SPECIAL,),
    positions_count_in_logical_order: (floats(3, 4, 5).round(),),
    a_zero_factor_drops_its_operand: (torch.full((3, 5), NAN), floats(3, 4), floats(4, 5)),
    fully_masked_rows: (floats(1, 2, 5, 8), torch.arange(25).reshape(5, 5) // 5 % 3 != 1),
    casts_round: (floats(50) * 300,),
    identities_fail_on_special_values: (SPECIAL,),
    divisions_round_as_python_does: (
        torch.tensor([-9, 9, -9, 9, 0, -1, 6, 10]),
        torch.tensor([4, -4, -4, 4, 5, 9, -3, 5]),
    ),
    integers_wrap_and_promote: (torch.tensor([0, 3, 128, 200, 255], dtype=torch.uint8),),
    windows_at_the_border: (floats(1, 3, 8, 9),),
    no_dimensions_or_no_elements: (torch.tensor(2.5), torch.zeros(0, 3)),
    long_sums_keep_their_accuracy: (floats(100_000, 3),),
    other_dtypes_of_the_same_bits: (floats(3, 4),),
}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_matches_eager(function):
    inputs = CASES[function]
    program = harness.export(function, *inputs)
    expected = harness.run_eagerly(function, program, *inputs)
    for mode in ("compiled", "interpreted"):
        harness.assert_elements_match(
            harness.run(program, harness.name_inputs(program, *inputs), mode), expected
        )


def test_indexing_past_two_to_the_31():
    def function(x, places):
        rows = x.view(-1, 2**16)
        return x[places], rows[-1, -3:], rows.t()[-1, -2:], rows.amax(1)[-2:]

    size = 2**31 + 2**17
    model = ingot.compile(function, torch.empty(size, dtype=torch.uint8), torch.tensor([0, 1]))
    # Pages that are only read take no memory.
    x = torch.from_numpy(np.zeros(size, "uint8"))
    x[-1], x[-2], x[2**31 + 5] = 7, 3, 9
    places = torch.tensor([2**31 + 5, -1])
    assert [each.tolist() for each in model(x, places)] == [[9, 7], [0, 3, 7], [0, 7], [9, 7]]


@pytest.mark.parametrize(("size", "rows"), [(210, [6, 10, 14] * 6), (3 << 18, [3, 1 << 17, 2] * 4)])
def test_a_long_chain_of_reshapes_and_transposes(size, rows):
    def shuffle(x):
        for each in rows:
            x = x.reshape(each, -1).T
        return x + 1

    x = torch.randn(size)
    assert torch.equal(ingot.compile(shuffle, x)(x), shuffle(x))


@pytest.mark.parametrize("rounding", [math.ceil, math.floor, math.trunc])
def test_a_rounded_dynamic_size(rounding):
    def function(x):
        return x.new_ones(rounding(x.shape[0] / 3)) * x.sum()

    model = ingot.compile(function, torch.ones(8), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    for size in (8, 9, 100):
        assert torch.equal(model(torch.ones(size)), function(torch.ones(size)))
