"""Makes one array of data that comes in rows: lists, object arrays and Arrow columns."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._native import Error

Array: TypeAlias = NDArray[Any]
_Path: TypeAlias = tuple[int, ...]

_converting: ContextVar[bool] = ContextVar("ingot.automatic_conversion", default=True)


@contextmanager
def automatic_conversion(enabled: bool) -> Iterator[None]:
    """Switches conversion on or off within a block, for this thread or task.

    While it is off, an `Operator` that is called directly hands its function the arguments as they are, and a
    model refuses lists, object arrays and Arrow columns.
    """
    token = _converting.set(enabled)
    try:
        yield
    finally:
        _converting.reset(token)


def is_converting() -> bool:
    return _converting.get()


def _is_arrow(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, arrow.Array | arrow.ChunkedArray)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    )


def comes_in_rows(value: Any) -> bool:
    return _is_sequence(value) or _is_arrow(value)


def first_leaf(value: Any) -> Any:
    """Returns the first thing inside nested lists that is not a list. An empty one counts as a number."""
    while _is_sequence(value):
        value = value[0] if len(value) else 0
    return value


def _row(path: _Path) -> str:
    return "row " + ", item ".join(map(str, path))


def _joined(rows: Sequence[Array]) -> Array:
    """Stacks equal rows. Evenly spaced views of one array, as `list(array)` gives, are not copied."""
    first = rows[0]
    if len(rows) == 1:
        return first[np.newaxis]
    if first.base is not None and all(
        row.base is first.base and row.strides == first.strides for row in rows
    ):
        steps = {int(step) for step in np.diff([row.__array_interface__["data"][0] for row in rows])}
        if len(steps) == 1:
            shape, strides = (len(rows), *first.shape), (*steps, *first.strides)
            return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
    return np.stack(rows)


class Converter:
    """`subject` starts each message. `view_tensor` shows a PyTorch tensor as an array."""

    def __init__(self, subject: str, view_tensor: Callable[[Any], Array]) -> None:
        self._subject = subject
        self._view_tensor = view_tensor

    def convert(self, value: Any, path: _Path = ()) -> Array:
        """Returns a plain array of numbers, which may be strided, and shares the value's memory if it can."""
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            return self._stack(value.unbind(), path) if value.is_nested else self._view_tensor(value)
        if value is None:
            raise self._refusal("has a null", path)
        if _is_arrow(value):
            return self._from_arrow(value, path)
        if _is_sequence(value):
            return self._from_sequence(value, path)
        if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
            raise self._refusal("has masked elements", path)
        array = np.asarray(value)
        if _is_sequence(array):
            return self._from_sequence(array, path)
        if array.dtype.kind not in "biufc":
            raise self._refusal(f"holds a {type(value).__name__} that is not made of numbers", path)
        return array

    def _refusal(self, cause: str, path: _Path) -> Error:
        return Error(f"{self._subject} {cause}" + (f" in {_row(path)}" if path else ""))

    def _from_sequence(self, rows: Any, path: _Path) -> Array:
        if isinstance(first_leaf(rows), int | float):
            try:
                numbers = np.asarray(rows.tolist() if isinstance(rows, np.ndarray) else rows)
            except ValueError:
                pass  # Going row by row finds the one to blame.
            else:
                if numbers.dtype.kind in "biuf":
                    return numbers
        return self._stack(rows, path)

    def _stack(self, rows: Any, path: _Path) -> Array:
        arrays: list[Array] = []
        for index, row in enumerate(rows):
            arrays.append(self.convert(row, (*path, index)))
            this, first = _row((*path, index)), _row((*path, 0))
            if arrays[-1].shape != arrays[0].shape:
                raise Error(
                    f"{self._subject} is ragged: {this} has shape {list(arrays[-1].shape)}, "
                    f"but {first} has shape {list(arrays[0].shape)}"
                )
            if arrays[-1].dtype.name != arrays[0].dtype.name and not isinstance(first_leaf(row), int | float):
                raise Error(
                    f"{self._subject} mixes dtypes: {this} is {arrays[-1].dtype.name}, "
                    f"but {first} is {arrays[0].dtype.name}"
                )
        if not arrays:
            raise self._refusal("has no rows to take a shape from", path)
        return _joined(arrays)

    def _from_arrow(self, column: Any, path: _Path) -> Array:
        if isinstance(column, sys.modules["pyarrow"].ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if getattr(column.type, "extension_name", "").startswith("ray.data.arrow") and not column.null_count:
            # Ray's tensor columns keep their shapes in their own way.
            return self.convert(column.to_numpy(zero_copy_only=False), path)
        array = self._regular_arrow(column)
        if array is None:
            self._stack(getattr(column, "storage", column).to_pylist(), path)
            raise self._refusal(f"is an Arrow column of {column.type} with nulls or unequal rows", path)
        return array

    def _regular_arrow(self, column: Any) -> Array | None:
        """Returns None for a column with nulls or with lists of unequal lengths."""
        types, kind = sys.modules["pyarrow"].types, column.type
        if column.null_count:
            return None
        if getattr(kind, "extension_name", None) == "arrow.fixed_shape_tensor":
            flat = self._regular_arrow(column.storage)
            order = [dim + 1 for dim in kind.permutation or range(len(kind.shape))]
            return None if flat is None else flat.reshape(len(column), *kind.shape).transpose(0, *order)
        if types.is_fixed_size_list(kind):
            lengths = {kind.list_size}
        elif types.is_list(kind) or types.is_large_list(kind):
            lengths = set(np.diff(column.offsets.to_numpy()).tolist()) or {0}
        elif types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
            return np.asarray(column.to_numpy(zero_copy_only=False))
        else:
            raise self._refusal(f"is an Arrow column of {kind}, which does not hold tensors", ())
        items = self._regular_arrow(column.flatten()) if len(lengths) == 1 else None
        return None if items is None else items.reshape(len(column), *lengths, *items.shape[1:])
