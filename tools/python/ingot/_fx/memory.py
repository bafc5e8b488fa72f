"""Says where tensors lie in memory, and which of them overlap."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass


def dense_parts(value: Any) -> Iterator[torch.Tensor]:
    """Yields a plain tensor that has memory, or those inside a wrapper."""
    if not isinstance(value, torch.Tensor):
        return
    if type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        if value.layout == torch.strided and not value.is_nested and not value.is_meta and value.numel():
            yield value
    elif is_traceable_wrapper_subclass(value):
        for name in value.__tensor_flatten__()[0]:
            yield from dense_parts(getattr(value, name))


def span(tensor: torch.Tensor) -> tuple[int, int]:
    """Returns the address of the first element, and the one after the last."""
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


def overlapping(values: Iterable[Any]) -> set[int]:
    """Returns the positions of the tensors whose range of addresses meets another's."""
    with torch._C.DisableTorchFunction():
        spans = [(*span(part), index) for index, value in enumerate(values) for part in dense_parts(value)]
    found: set[int] = set()
    reach, furthest = 0, 0
    for start, end, index in sorted(spans):
        if start < reach and index != furthest:
            found |= {index, furthest}
        if end > reach:
            reach, furthest = end, index
    return found
