"""Runs a compiled model in Ray Data's `map_batches` (docs/scaling.md)."""

import os
import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from ray.data.extensions import ArrowTensorArray

from ._native import Error
from ._serve.arrays import view_input, widen_bf16
from ._serve.conversion import Array, Converter, automatic_conversion, comes_in_rows
from ._serve.model import Model, load
from ._serve.row_mixing import mixed_output

__all__ = ["Predictor"]


def _object_array(rows: Any) -> Array:
    """Unlike `np.array`, it keeps rows of equal shapes apart."""
    return np.fromiter(rows, object, len(rows))


def _is_frame(batch: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(batch, pandas.DataFrame)


def _refuse_tensor(tensor: Any) -> Array:
    raise Error(f"a batch holds a {type(tensor).__name__}, but must hold NumPy arrays")


def _rows_of(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return column.to_numpy(zero_copy_only=False) if isinstance(column, pa.Array) else column


class Predictor:
    """Adds a model's outputs to each batch, as columns of their names.

    `model` is a `Model`, or the path of an artifact that every worker can read. Each input comes from the
    column of its name, unless `columns` maps it to another. `convert` is as for `automatic_conversion`.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        columns: Mapping[str, str] | None = None,
        *,
        convert: bool = True,
    ) -> None:
        self._model = model if isinstance(model, Model) else load(model)
        self._convert = convert
        self._is_rowwise = False
        inputs = self._model.inputs
        if not inputs:
            raise Error("the model has no inputs, so it cannot take a batch")
        for port in (*inputs, *self._model.outputs):
            if not port.shape or port.written:
                fault = "is written by the call" if port.written else "has no dimensions"
                raise Error(f"'{port.name}' {fault}, so it cannot be a column of a batch")
        self._columns = {port.name: port.name for port in inputs}
        for name in (columns or {}).keys() - self._columns.keys():
            raise Error(f"there is no input named '{name}'; the inputs are: {', '.join(self._columns)}")
        self._columns.update(columns or {})
        self._takes_ragged = any(isinstance(size, str) for port in inputs for size in port.shape[1:])

    def __call__(self, batch: Any) -> Any:
        """Takes and returns a dict of NumPy arrays, a pandas DataFrame or an Arrow table."""
        present = list(batch.column_names if isinstance(batch, pa.Table) else batch)
        for name, column in self._columns.items():
            if column not in present:
                raise Error(
                    f"the batch has no column '{column}' for input '{name}'; it has: {', '.join(present)}"
                )
        columns = [batch[column] for column in self._columns.values()]
        if len(columns[0]) == 0:
            return batch
        with automatic_conversion(self._convert):
            results = self._predict([np.asarray(c) for c in columns] if _is_frame(batch) else columns)
        if _is_frame(batch):
            return batch.assign(**{n: a if a.ndim == 1 else _object_array(a) for n, a in results.items()})
        if not isinstance(batch, pa.Table):
            return {**batch, **results}
        table = batch.drop_columns([name for name in results if name in present])
        for name, array in results.items():
            is_plain = array.ndim == 1 and array.dtype != object
            table = table.append_column(
                name, pa.array(array) if is_plain else ArrowTensorArray.from_numpy(array)
            )
        return table

    def _predict(self, columns: list[Any]) -> dict[str, Array]:
        if self._convert and self._takes_ragged and any(map(comes_in_rows, columns)):
            return self._predict_ragged(columns)
        return self._run(columns)

    def _predict_ragged(self, columns: list[Any]) -> dict[str, Array]:
        """Runs rows of equal shapes together, since only the model's user knows what padding is harmless."""
        rows = []
        for name, column in zip(self._columns.values(), columns, strict=True):
            converter = Converter(f"column '{name}'", _refuse_tensor)
            rows.append([converter.convert(row, (index,)) for index, row in enumerate(_rows_of(column))])
        groups = defaultdict(list)
        for index, row in enumerate(zip(*rows, strict=True)):
            groups[tuple(value.shape for value in row)].append(index)
        if len(groups) == 1:
            return self._run(columns)
        outputs: dict[str, list[Any]] = {port.name: [None] * len(rows[0]) for port in self._model.outputs}
        for indices in groups.values():
            for name, array in self._run([[column[i] for i in indices] for column in rows]).items():
                for index, value in zip(indices, array, strict=True):
                    outputs[name][index] = value
        return {
            name: np.stack(values) if len({value.shape for value in values}) == 1 else _object_array(values)
            for name, values in outputs.items()
        }

    def _run(self, columns: list[Any]) -> dict[str, Array]:
        """Cuts the rows to fit a fixed batch size, and fills the last piece by repeating its last row."""
        count, size = len(columns[0]), self._model.inputs[0].shape[0]
        if isinstance(size, str) or size == count:
            return self._call(columns, count)
        arrays = [view_input(column, port) for column, port in zip(columns, self._model.inputs, strict=True)]
        pieces = [
            self._call([array.take(range(start, start + size), 0, mode="clip") for array in arrays], size)
            for start in range(0, count, size)
        ]
        if not self._is_rowwise and (name := mixed_output(self._model, arrays, size)):
            raise Error(
                f"output '{name}' depends on other rows, so a batch of {count} cannot be cut or padded to "
                f"the model's {size}; compile the model with a dynamic batch size"
            )
        self._is_rowwise = True
        return {name: np.concatenate([piece[name] for piece in pieces])[:count] for name in pieces[0]}

    def _call(self, columns: list[Any], count: int) -> dict[str, Array]:
        results = {}
        for port, array in zip(self._model.outputs, self._model._run_flat(tuple(columns)), strict=True):
            if len(array) != count:
                raise Error(f"output '{port.name}' has {len(array)} rows for a batch of {count}")
            results[port.name] = widen_bf16(array)
        return results
