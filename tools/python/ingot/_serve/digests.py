"""Content hashes of arrays and tensors, which are equal across processes and machines (docs/cache.md)."""

import dataclasses
import enum
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._native import Error, digest_elements, digest_fields
from .arrays import is_tensor
from .conversion import Array, Converter


def digest_of_data(value: Any) -> str:
    if is_tensor(value):
        return _of_tensor(value)
    if isinstance(value, np.ma.MaskedArray):
        parts = map(digest_of_data, (np.asarray(value.filled(0)), np.ma.getmaskarray(value)))
        return _of_parts(type(value).__name__, value.dtype.name, value.shape, *parts)
    array = Converter("the value to digest", _as_array).convert(value)
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    is_subclass = isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap)
    subclass, first = type(value).__name__ if is_subclass else "", array.__array_interface__["data"][0]
    return digest_elements(subclass, array.dtype.name, first, array.itemsize, array.shape, array.strides)


def _of_parts(subclass: str, dtype: str, shape: Sequence[Any], *parts: str) -> str:
    return digest_fields(["tensor", subclass, dtype, f"[{', '.join(map(str, shape))}]", *parts])


def _of_plain_tensor(subclass: str, dtype: str, tensor: Any) -> str:
    torch = sys.modules["torch"]
    if tensor.is_meta:
        raise Error("a tensor on the meta device has no data, so it has no digest")
    if tensor.is_quantized:
        raise Error(f"a tensor of {tensor.dtype} has no digest; dequantize it first")
    dense = (
        (tensor if tensor.layout == torch.strided else tensor.to_dense()).cpu().resolve_conj().resolve_neg()
    )
    if dense.numel() and not dense.untyped_storage().nbytes():
        raise Error("a tensor whose storage was freed has no data, so it has no digest")
    steps = [stride * dense.itemsize for stride in dense.stride()]
    return digest_elements(subclass, dtype, dense.data_ptr(), dense.itemsize, dense.shape, steps)


def _as_array(tensor: Any) -> Array:
    raise Error(f"a {type(tensor).__name__} inside a list has no digest; stack the list, or digest each item")


def _of_tensor(tensor: Any) -> str:
    torch = sys.modules["torch"]
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    subclass = "" if plain else type(tensor).__name__
    dtype = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_nested:
        # Its shape names the ragged size by a counter of the process.
        rows = tensor.unbind()
        return _of_parts("NestedTensor", dtype, [len(rows)], *map(_of_tensor, rows))
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return _of_plain_tensor(subclass, dtype, tensor)
    if not hasattr(tensor, "__tensor_flatten__"):
        raise Error(f"a {subclass} has no __tensor_flatten__ to say what it holds, so it has no digest")
    names, attributes = tensor.__tensor_flatten__()
    inner = {name: getattr(tensor, name) for name in names}
    if _is_dtensor(tensor):
        # Its own attributes include strides and whether it needs gradients.
        mesh = tensor.device_mesh
        inner, attributes = {"local": tensor.to_local()}, (tensor.placements, mesh.mesh, mesh.mesh_dim_names)
    return _of_parts(subclass, dtype, tensor.shape, _describe(inner), _describe(attributes))


def _is_dtensor(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def _describe(value: Any) -> str:
    """Spells out a wrapper's contents, without the addresses and set orders that differ between processes."""
    if is_tensor(value) or isinstance(value, np.ndarray):
        return digest_of_data(value)
    if isinstance(value, Mapping):
        return _describe(frozenset(f"{_describe(key)}: {_describe(item)}" for key, item in value.items()))
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_describe, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    if isinstance(value, enum.Enum | str | bytes):
        return repr(value)
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return type(value).__name__ + _describe(fields)
    if " at 0x" not in (text := repr(value)):
        return text
    if callable(value) or not hasattr(value, "__dict__"):
        raise Error(f"a tensor that holds {text} has no digest, because only an address identifies that")
    return type(value).__name__ + _describe(vars(value))
