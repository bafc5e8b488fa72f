"""What else is approximated once products are rounded: attention and activations."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import ingot
from precision_cases import error
from test_precision import EXPANDED, runnable

ACTIVATIONS = {
    "gelu": (F.gelu, 1e-5),
    "tanh_gelu": (lambda x: F.gelu(x, approximate="tanh"), 3e-5),
    "silu": (F.silu, 7e-4),
}


class Attention(nn.Module):
    def __init__(self, causal=False):
        super().__init__()
        self.causal = causal

    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=self.causal, enable_gqa=True)


def operands(length=301, features=40, heads=2):
    torch.manual_seed(0)
    return [torch.randn(2, count, length, features) for count in (heads * 2, heads, heads)]


def in_integers(inputs, causal=False, **options):
    return ingot.compile(Attention(causal), *inputs, quantize="int8", **options)


@pytest.mark.parametrize("causal", [False, True])
def test_long_attention_in_integers_is_near_eager_with_every_instruction(causal):
    q, k, v = operands()
    q[:, :, ::7] *= 4
    k[:, :, 3] *= 20
    v[..., 5] *= 1000
    expected = Attention(causal)(q, k, v)
    for cpus in [["native"], EXPANDED, *([name] for name in runnable())]:
        actual = in_integers((q, k, v), causal, cpus=cpus)(q, k, v)
        assert 1e-5 < error(actual[..., 6:], expected[..., 6:]) < 3e-3
        assert error(actual[..., 5], expected[..., 5]) < 3e-3


def test_integer_attention_does_not_overflow():
    q, k, v = (torch.ones_like(each) for each in operands(features=256))
    k[:, :, 100:] = -1
    v[:, :, 50:] = -1
    v[..., 0] = -1
    torch.testing.assert_close(in_integers((q, k, v))(q, k, v), Attention()(q, k, v), rtol=0, atol=1e-4)


def test_many_faint_keys_keep_their_weight_beside_a_strong_one():
    q, k, v = torch.ones(1, 1, 256, 4), torch.zeros(1, 1, 4096, 4), torch.ones(1, 1, 4096, 4)
    k[:, :, 0], v[:, :, 0] = 5.75, 0
    assert error(in_integers((q, k, v))(q, k, v), Attention()(q, k, v)) < 0.02


def test_integer_attention_takes_any_length():
    sizes = [{2: Dim("length", max=4096)}] * 3
    model = in_integers(operands(), causal=True, dynamic_shapes=sizes)
    for length in (2, 47, 49, 400):
        inputs = operands(length)
        assert error(model(*inputs), Attention(causal=True)(*inputs)) < 2e-3


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("operand", range(3))
def test_integer_attention_keeps_what_is_not_finite_in_its_sample(operand, value):
    inputs = operands()
    model = in_integers(inputs)
    clean = model(*inputs)
    inputs[operand][1, 0, 70, 3] = value
    actual, expected = model(*inputs), Attention()(*inputs)
    assert not actual[~expected.isfinite()].isfinite().any()
    assert torch.equal(actual[0], clean[0])


class Activated(nn.Module):
    """The convolution's result is its bias, whatever the rounding."""

    def __init__(self, function, points):
        super().__init__()
        self.function, self.layer = function, nn.Conv2d(4, len(points), 1).requires_grad_(False)
        self.layer.bias.copy_(points)

    def forward(self, x):
        return F.max_pool2d(self.function(self.layer(x)), 2, 1)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_short_activations_stay_within_their_error(name):
    function, bound = ACTIVATIONS[name]
    points = torch.cat([torch.linspace(-14, 14, 2801), torch.tensor([-1e30, -1e4, 1e-6, 1e4, 1e30])])
    x = torch.zeros(1, 4, 4, 4)
    actual = ingot.compile(Activated(function, points), x, quantize="int8")(x)[0, :, 0, 0]
    torch.testing.assert_close(actual, function(points), rtol=1e-6, atol=bound)
    assert not torch.allclose(actual, function(points), rtol=0, atol=bound / 10)
    assert actual[-3] == pytest.approx(5e-7, rel=1e-4)
