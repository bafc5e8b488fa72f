"""Small models that reach every micro-kernel, for the tests of bf16, int8 and int4."""

import torch
import torch.nn.functional as F
from torch import nn


class Images(nn.Module):
    """Colours, padding, a residual, a concatenation, and depthwise, grouped and odd convolutions."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU())
        self.block = nn.Sequential(
            nn.Conv2d(32, 96, 1), nn.ReLU6(), nn.Conv2d(96, 96, 3, padding=1, groups=96), nn.ReLU6(),
            nn.Conv2d(96, 32, 1),
        )  # fmt: skip
        self.grouped = nn.Conv2d(32, 24, 3, padding=1, groups=2)
        self.joined = nn.Conv2d(56, 21, 3, padding=1)
        self.odd = nn.Conv2d(21, 10, (1, 3), dilation=2)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x)
        return self.odd(F.silu(self.joined(torch.cat([x, self.grouped(x)], 1))))


class Tokens(nn.Module):
    """A transformer layer, a product of two activations, and a depth that is not whole words."""

    def __init__(self, width=64):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 101), nn.Linear(101, width)

    def forward(self, x):
        normed = self.norm(x)
        heads = (
            layer(normed).unflatten(-1, (4, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        x = x + self.out(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        x = x + self.down(F.gelu(self.up(x)))
        return (x @ x.mT / 64) @ x


SHAPES = {Images: (2, 3, 38, 38), Tokens: (2, 53, 64)}


def build(kind):
    """Returns the module, an input, and samples like it."""
    torch.manual_seed(0)
    module = kind().eval().requires_grad_(False)
    return module, torch.randn(SHAPES[kind]), [torch.randn(SHAPES[kind]) for _ in range(4)]


def error(actual, expected):
    """Returns the root of the squared error, as a share of the expected values'."""
    return float((torch.as_tensor(actual).double() - expected.double()).norm() / expected.double().norm())
