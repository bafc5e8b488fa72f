"""Checks the strides of the inputs that a model needs laid out like its examples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._native import Error
from .arrays import is_tensor
from .dlpack import from_dlpack
from .gpu import is_on_gpu


def _dense_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim], step = step, step * shape[dim]
    return strides


def check_layout(name: str, value: Any, layout: Mapping[str, Any]) -> None:
    """`layout` is from the input tree (docs/formats.md). Lists and the like have no strides to get wrong."""
    if is_on_gpu(value) and not is_tensor(value):
        # The runtime takes such an array only if it is row-major.
        strides, offset = _dense_strides(value.shape, range(len(value.shape))), 0
    elif isinstance(value := from_dlpack(value, f"input '{name}'"), np.ndarray):
        strides, offset = [stride // value.itemsize for stride in value.strides], 0
    elif is_tensor(value) and str(value.layout) == "torch.strided" and not value.is_nested:
        strides, offset = list(value.stride()), value.storage_offset()
    else:
        return
    # Another rank is refused for being that.
    if len(strides) != len(layout.get("order", layout.get("strides"))) or 0 in value.shape:
        return
    wanted = _dense_strides(value.shape, layout["order"]) if "order" in layout else layout["strides"]
    if any(size != 1 and a != b for size, a, b in zip(value.shape, strides, wanted, strict=True)):
        difference = f"the strides {strides}, but must have {wanted}"
    elif offset != layout.get("offset", offset):
        difference = f"the storage offset {offset}, but must have {layout['offset']}"
    else:
        return
    raise Error(
        f"input '{name}' has {difference}, because the model depends on where its elements lie; lay it "
        "out like the example, or capture the model with this argument"
    )
