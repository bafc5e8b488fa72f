"""Models of linear layers alone."""

import torch
from torch import nn

from ..names import MATMUL_SIZES
from .model import Model, Size
from .weights import randomize_vectors


class Mlp(nn.Module):
    """So small that the cost of a call is most of its time. Both sizes are the same."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(64, 128),
            nn.LayerNorm(128),
            nn.GELU(),
            nn.Linear(128, 128),
            nn.SiLU(),
            nn.Linear(128, 10),
        )
        randomize_vectors(self)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.softmax(self.layers(x), dim=-1)


def mlp(_size: Size) -> Model:
    return Model(Mlp(), {"x": torch.randn(1, 64)})


def mlp_dynamic(_size: Size) -> Model:
    return Model(Mlp(), {"x": torch.randn(5, 64)}, dynamic_shapes=({0: torch.export.Dim("batch")},))


def matmul(size: Size) -> Model:
    rows, depth, columns = (extent if size == "full" else extent // 16 for extent in MATMUL_SIZES)
    return Model(nn.Linear(depth, columns, bias=False), {"input": torch.randn(rows, depth)})
