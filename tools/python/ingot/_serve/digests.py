"""Content hashes that are equal across processes and machines (docs/cache.md)."""

import dataclasses
import enum
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._api import Graph
from .._native import Error, Hasher
from .arrays import TensorMemory, is_tensor
from .conversion import Array, Converter
from .model import Model

_BATCH_ELEMENTS = 1 << 16


def digest(value: Any) -> str:
    """Returns 32 hexadecimal digits for a tensor, an array, a graph or a compiled model.

    A tensor's cover its subclass's name, its dtype, shape and values, and neither strides nor addresses.
    """
    if is_tensor(value):
        return _of_tensor(value)
    if isinstance(value, Model):
        return value._digest()
    if isinstance(value, Graph):
        # What a subclass holds shows only once it is unwrapped.
        unwrapped = [value._unwrap()[0].digest()] if value._unwrap else []
        printed = value._read().digest()
        return _finish(Hasher(), printed, *unwrapped) if unwrapped else printed
    if isinstance(value, np.ma.MaskedArray):
        hasher = _start(type(value).__name__, value.dtype.name, value.shape)
        return _finish(hasher, digest(np.asarray(value.filled(0))), digest(np.ma.getmaskarray(value)))
    array = Converter("the value to digest", _as_array).convert(value)
    subclass = isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap)
    return _of_elements(type(value).__name__ if subclass else "", array.dtype.name, array)


def _start(subclass: str, dtype: str, shape: Sequence[Any]) -> Hasher:
    """The fields are those of ir/formats/digest.cpp, so a plain tensor has one digest in both languages."""
    hasher = Hasher()
    for field in ("tensor", subclass, dtype, f"[{', '.join(map(str, shape))}]"):
        hasher.add_field(field)
    return hasher


def _finish(hasher: Hasher, *fields: str) -> str:
    for field in fields:
        hasher.add_field(field)
    return hasher.finish()


def _of_elements(subclass: str, dtype: str, array: Array) -> str:
    hasher = _start(subclass, dtype, array.shape)
    # In batches, so that a strided or broadcast array is never copied whole.
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    batches: Any = np.nditer(
        array, flags, op_dtypes=[array.dtype.newbyteorder("<")], order="C", buffersize=_BATCH_ELEMENTS
    )
    for batch in batches:
        raw = np.ascontiguousarray(batch).view(np.uint8)
        hasher.add_bytes(np.minimum(raw, 1) if dtype == "bool" else raw)
    return hasher.finish()


def _bits(tensor: Any) -> Array:
    """Shows NumPy a plain tensor's elements as raw bytes, since it lacks some dtypes."""
    torch = sys.modules["torch"]
    if tensor.is_meta:
        raise Error("a tensor on the meta device has no data, so it has no digest")
    if tensor.is_quantized:
        raise Error(f"a tensor of {tensor.dtype} has no digest; dequantize it first")
    dense = (
        (tensor if tensor.layout == torch.strided else tensor.to_dense()).cpu().resolve_conj().resolve_neg()
    )
    dtype = np.dtype(f"V{dense.element_size()}")
    return np.asarray(TensorMemory(dense, dtype)) if dense.numel() else np.empty(tuple(dense.shape), dtype)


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
        return _finish(_start("NestedTensor", dtype, [len(rows)]), *map(_of_tensor, rows))
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return _of_elements(subclass, dtype, _bits(tensor))
    if not hasattr(tensor, "__tensor_flatten__"):
        raise Error(f"a {subclass} has no __tensor_flatten__ to say what it holds, so it has no digest")
    names, attributes = tensor.__tensor_flatten__()
    inner = {name: getattr(tensor, name) for name in names}
    if _is_dtensor(tensor):
        # Its own attributes include strides and whether it needs gradients.
        mesh = tensor.device_mesh
        inner, attributes = {"local": tensor.to_local()}, (tensor.placements, mesh.mesh, mesh.mesh_dim_names)
    return _finish(_start(subclass, dtype, tuple(tensor.shape)), _describe(inner), _describe(attributes))


def _is_dtensor(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def _describe(value: Any) -> str:
    """Spells out a wrapper's contents, without the addresses and set orders that differ between processes."""
    if is_tensor(value) or isinstance(value, np.ndarray):
        return digest(value)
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
