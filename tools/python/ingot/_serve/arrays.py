"""Inputs that the runtime cannot use where they lie: strided, unaligned, or not arrays at all."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._native import Error
from .conversion import Array, Converter, comes_in_rows, first_leaf, is_converting
from .dlpack import from_dlpack
from .ports import Port

TORCH_NAMES = {
    "b8": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
_SHORT_NAMES = {name: short for short, name in TORCH_NAMES.items()}


def short_name(dtype: object) -> str:
    """Returns "f32" for `torch.float32`."""
    name = str(dtype).removeprefix("torch.")
    return _SHORT_NAMES.get(name, name)


def storage_dtype(dtype: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so its bits travel as uint16."""
    return np.dtype("uint16" if dtype == "bf16" else TORCH_NAMES[dtype])


def _wrong_dtype(port: Port, given: str) -> Error:
    return Error(f"input '{port.name}' has dtype {short_name(given)}, but must have dtype {port.dtype}")


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def refuse_torch_function(value: Any, subject: str) -> None:
    """Refuses a subclass that gives PyTorch's functions its own meaning, since a graph would lose that."""
    if not is_tensor(value):
        return
    torch, handler = sys.modules["torch"], type(value).__torch_function__
    plain = (torch.Tensor.__torch_function__.__func__, torch._C._disabled_torch_function_impl)
    if getattr(handler, "__func__", handler) not in plain:
        raise Error(
            f"{subject} is a {type(value).__name__}, whose __torch_function__ Ingot would ignore; "
            'pass its as_subclass(torch.Tensor), or use torch.compile(backend="ingot")'
        )


def holds_tensor(value: Any) -> bool:
    return is_tensor(first_leaf(value))


def short_dtype(value: Any) -> str:
    """Returns an array's or a tensor's dtype as "f32", or in full if Ingot cannot compute with it."""
    if not isinstance(value, np.ndarray):
        return short_name(value.dtype)
    return "bf16" if value.dtype.name == "uint16" else short_name(value.dtype.name)


def widen_bf16(output: Any) -> Any:
    """Returns a NumPy output that holds bfloat16 as float32, which is exact, and anything else as it is."""
    if not isinstance(output, np.ndarray) or output.dtype != np.uint16:
        return output
    wide = output.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


class _TensorMemory:
    """Shows NumPy a tensor's memory. `Tensor.numpy` would leave the caller's storage unable to resize."""

    def __init__(self, tensor: Any, dtype: np.dtype[Any]) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": dtype.str,
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        }


def _view_tensor(tensor: Any, port: Port) -> Array:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Error(f"input '{port.name}' is a {type(tensor).__name__}, but must be a plain tensor")
    if not tensor.is_cpu:
        raise Error(f"input '{port.name}' is on the {tensor.device} device, but must be on the cpu")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Error(f"input '{port.name}' is sparse or nested, but must be dense")
    if (dtype := str(tensor.dtype).removeprefix("torch.")) != TORCH_NAMES[port.dtype]:
        raise _wrong_dtype(port, dtype)
    if tensor.numel() == 0:
        return np.empty(tuple(tensor.shape), storage_dtype(port.dtype))
    if port.written and (tensor.is_neg() or tensor.is_conj()):
        raise Error(
            f"input '{port.name}' is written by the call, so it cannot be a negated or conjugate view"
        )
    try:
        return np.asarray(_TensorMemory(tensor.resolve_conj().resolve_neg(), storage_dtype(port.dtype)))
    except RuntimeError as error:
        raise Error(f"input '{port.name}' has no data to read: {error}") from error


def view_any_tensor(tensor: Any, name: str) -> Array:
    """Shows NumPy a plain tensor on the CPU, whichever of Ingot's dtypes it has."""
    if (dtype := short_dtype(tensor)) not in TORCH_NAMES:
        raise Error(f"input '{name}' has dtype {dtype}, which Ingot cannot compute with")
    return _view_tensor(tensor, Port(name, dtype, (), False))


def _convert_numbers(natural: Array, port: Port) -> Array:
    """Python's numbers have no width, so they take the input's, but never lose their kind."""
    dtype = storage_dtype(port.dtype)
    kinds = {"b": "b", "u": "biu", "i": "biu", "f": "biuf", "c": "biufc"}[dtype.kind]
    if port.dtype == "bf16" or (natural.size and natural.dtype.kind not in kinds):
        raise _wrong_dtype(port, natural.dtype.name)
    converted = natural.astype(dtype)
    if dtype.kind not in "fc" and not np.array_equal(converted, natural):
        raise Error(f"input '{port.name}' has a number that does not fit in {port.dtype}")
    return converted


def view_input(value: Any, port: Port) -> Array:
    """Returns an array of the input's dtype, in any byte order, that shares the value's memory if it can."""
    if is_tensor(value):
        return _view_tensor(value, port)
    subject, in_rows = f"input '{port.name}'", comes_in_rows(value)
    value = from_dlpack(value, subject)
    if port.written and (in_rows or not isinstance(value, np.ndarray)):
        raise Error(f"{subject} is written by the call, so it must be an array or a tensor")
    if not in_rows and not isinstance(value, int | float | complex) and not hasattr(value, "__array__"):
        raise Error(f"{subject} is a {type(value).__name__}, but must be an array or a tensor")
    if in_rows and not is_converting():
        raise Error(f"{subject} is a {type(value).__name__} of rows, and automatic conversion is off")
    try:
        array = Converter(subject, lambda row: _view_tensor(row, port)).convert(value)
    except (TypeError, ValueError) as error:
        raise Error(f"{subject} cannot be made into an array: {error}") from error
    if not hasattr(first_leaf(value), "__array__"):
        array = _convert_numbers(array, port)
    if array.dtype.name != storage_dtype(port.dtype).name:
        raise _wrong_dtype(port, array.dtype.name)
    return array


def _may_overlap_itself(array: Array) -> bool:
    """False only if each dimension steps over all that the smaller strides reach."""
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def _check_writable(index: int, arrays: Sequence[Array], ports: Sequence[Port]) -> None:
    """The runtime sees only the copies, so it cannot make these checks."""
    array, start = arrays[index], f"input '{ports[index].name}' is written by the call, but"
    if not array.flags.writeable:
        raise Error(f"{start} is read-only")
    if _may_overlap_itself(array):
        raise Error(f"{start} is broadcast or a sliding window, so its elements may share memory")
    for position, other in enumerate(arrays):
        if position != index and np.shares_memory(array, other):
            raise Error(f"{start} overlaps input '{ports[position].name}' in memory")


@contextmanager
def staged(values: Sequence[Any], ports: Sequence[Port]) -> Iterator[tuple[Array, ...]]:
    """Gives dense, aligned arrays for the values, and afterwards copies the written ones back."""
    views = [view_input(value, port) for value, port in zip(values, ports, strict=True)]
    written = [index for index, port in enumerate(ports) if port.written]
    for index in written:
        _check_writable(index, views, ports)
    dense = tuple(
        _make_dense(view, storage_dtype(port.dtype)) for view, port in zip(views, ports, strict=True)
    )
    yield dense
    for index in written:
        if not np.may_share_memory(dense[index], views[index]):
            views[index][...] = dense[index]
        if is_tensor(values[index]):
            sys.modules["torch"].autograd.graph.increment_version(values[index])


def _make_dense(array: Array, dtype: np.dtype[Any]) -> Array:
    usable = array.size and array.flags.c_contiguous and array.dtype == dtype
    # NumPy aligns a complex number only as its parts.
    usable = usable and array.ctypes.data % dtype.itemsize == 0
    # The view drops an explicit mark of the native byte order.
    return (array if usable else array.astype(dtype, order="C")).view(dtype)
