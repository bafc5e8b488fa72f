"""`as_strided` and views as another dtype read and write the storage that they do in eager PyTorch."""

import pytest
import torch
from torch import nn

import harness
import ingot
from operator_cases import floats


def strided_writes_reach_past_their_slice(x):
    y, z = x.clone(), x.t().clone()
    y[2].as_strided((3,), (5,)).mul_(2)
    y[:, 4:].as_strided((2, 2), (1, 6), 1).add_(100)
    z[1].as_strided((4,), (2,), 0).zero_()
    return y, z, y[3, 1:].as_strided((5,), (4,), 2) + 0


def strided_write_to_an_input(x):
    x[1].as_strided((2, 2), (7, 1)).neg_()
    return x.sum(0)


def strided_view_sees_later_writes(x):
    y = x + 1
    windows = y[0].as_strided((5, 3), (2, 1))
    y[1].fill_(7)
    return windows + 0, y.as_strided_scatter(x[0, :3], (3,), (7,), 2)


def writes_through_views_of_the_same_width(x):
    y = x * 2
    bits = y.view(torch.int32)
    bits[1:, ::2].bitwise_and_(0x7FFFFFFF)
    y[0].add_(1)
    y.t().view(torch.int32)[2].add_(1 << 23)
    return y, bits + 0


def writes_through_views_of_other_widths(x):
    y, z = x.clone(), x.clone()
    y.view(torch.uint8)[:, ::4].zero_()
    y.view(torch.bfloat16)[1, 1::2].neg_()
    z.view(torch.int64)[:, 1].copy_(z.view(torch.int64)[:, 0].clone())
    z[2:].view(torch.int16).view(torch.float64)[0].zero_()
    return y, z


def write_to_the_bits_of_an_input(x):
    x.view(torch.int32).bitwise_xor_(-(1 << 31))
    return x + 0


def bits_of_a_nan_survive(x):
    patterns = torch.full_like(x, 0x7F800001, dtype=torch.int32)
    patterns.view(torch.float32)[0].copy_(x[0])
    return patterns


def strided_view_of_the_bits(x):
    y = x.clone()
    y[1].view(torch.int16).as_strided((3,), (14,)).zero_()
    return y


def bits_of_every_other_element(x):
    rows = x.repeat(2, 1).flatten()[:40]
    return (rows[::2] * 2).view(torch.int32).long() & 0xFFFFFFFF, x.view(torch.float16).view(torch.int64)


PROGRAMS = [
    bits_of_every_other_element,
    strided_writes_reach_past_their_slice,
    strided_write_to_an_input,
    strided_view_sees_later_writes,
    writes_through_views_of_the_same_width,
    writes_through_views_of_other_widths,
    write_to_the_bits_of_an_input,
    bits_of_a_nan_survive,
    strided_view_of_the_bits,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_matches_eager(program, mode):
    harness.check(program, floats(4, 6), mode=mode, exactly=program is not strided_write_to_an_input)


def test_state_is_written_through_such_views():
    class Doubling(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.arange(1.0, 7.0).view(2, 3))

        def forward(self, x):
            self.table[0].view(torch.int32).add_(1 << 23)
            self.table[0].as_strided((2,), (4,)).add_(x)
            return self.table + 0

    module, x = Doubling(), torch.ones(2)
    model = ingot.compile(module, x)
    for _ in range(3):
        assert torch.equal(model(x), module(x))


def test_dynamic_rows():
    def function(x):
        y = x.clone()
        y.view(torch.int16)[:, ::2].zero_()
        y[0].as_strided((2,), (7,)).add_(1)
        return y

    model = ingot.compile(
        harness.export(function, floats(4, 6), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    )
    for x in (floats(2, 6), floats(19, 6)):
        assert torch.equal(model(x), function(x))
