"""Attention over a partly filled cache, and matmuls whose rows choose their weights."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention

import harness
import ingot


def attend(query, keys, values, mask):
    return scaled_dot_product_attention(query, keys, values, mask, enable_gqa=True)


@pytest.mark.parametrize(("heads", "groups", "queries"), [(6, 2, 1), (20, 1, 1), (16, 16, 1), (4, 2, 37)])
def test_attention_sees_exactly_the_keys_that_the_mask_shows(heads, groups, queries):
    torch.manual_seed(0)
    query, keys, values = (
        torch.randn(2, *sizes) for sizes in ((heads, queries, 24), (groups, 700, 24), (groups, 700, 10))
    )
    places, shift = torch.arange(700), torch.arange(queries)[:, None]
    model = ingot.compile(attend, query, keys, values, torch.zeros(2, 1, queries, 700))
    for start, end in ((0, 1), (0, 100), (333, 440), (0, 700), (699, 700), (5, 5)):
        seen = (places >= start + shift) & (places < end + shift) & (places % 7 != 3)
        for hidden in (-torch.inf, torch.finfo(torch.float32).min):
            mask = torch.stack(
                [torch.where(seen, torch.randn(700), hidden), torch.where(seen.flip(1), 0, hidden)]
            )
            arguments = query, keys, values, mask[:, None]
            torch.testing.assert_close(model(*arguments), attend(*arguments), rtol=1e-4, atol=1e-5)


def test_a_nan_in_one_part_of_a_long_cache_reaches_the_result():
    query, keys, values = torch.randn(1, 2, 1, 8), torch.randn(1, 1, 900, 8), torch.randn(1, 1, 900, 8)
    model = ingot.compile(lambda *tensors: attend(*tensors, None), query, keys, values)
    keys[0, 0, 500:] = torch.nan
    assert model(query, keys, values).isnan().all()


class Experts(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(5, 40, 64).to(dtype), requires_grad=False)

    def forward(self, rows, choices):
        return torch.bmm(rows[:, None], self.weights.float().transpose(1, 2)[choices]).relu()


@pytest.mark.parametrize(
    ("dtype", "quantize"), [(torch.float32, None), (torch.bfloat16, None), (torch.float32, "int8")]
)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_rows_choose_their_weights_in_any_order(dtype, quantize, is_dynamic):
    torch.manual_seed(0)
    module = Experts(dtype)
    shapes = ({0: Dim("rows")},) * 2 if is_dynamic else None
    model = ingot.compile(
        module, torch.randn(2, 64), torch.tensor([4, 1]), dynamic_shapes=shapes, quantize=quantize
    )
    for count in (1, 2, 24, 25, 131) if is_dynamic else (2,):
        rows, choices = torch.randn(count, 64), torch.randint(-5, 5, (count,))
        for ordered in (choices, choices.sort().values):
            limit = 0.4 if quantize else 1e-4
            torch.testing.assert_close(model(rows, ordered), module(rows, ordered), rtol=0, atol=limit)
    with pytest.raises(ingot.Error, match="index 5 is out of range"):
        model(torch.randn(2, 64), torch.tensor([0, 5]))


def test_chosen_weights_are_not_copied(tmp_path):
    program = harness.export(Experts(torch.bfloat16), torch.randn(2, 64), torch.tensor([4, 1]))
    loops = harness.ingot("compile", harness.save(program, tmp_path / "m.pt2"), "--emit", "loops").stdout
    assert "contraction" in loops and "[2, 64, 40]" not in loops
