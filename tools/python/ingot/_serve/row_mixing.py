"""Probes whether a model with a fixed batch size treats rows independently, as cutting and padding need."""

import copy
from contextlib import suppress

import numpy as np

from .._native import Error
from .arrays import widen_bf16
from .conversion import Array
from .model import Model


def _unlike(row: Array) -> Array:
    """Returns a row that shows wherever it is mixed in. As an index, 0 or 1 is likely to be valid."""
    return np.full_like(row, np.nan if row.dtype.kind == "f" else not row.any())


def _agree(ours: Array, theirs: Array) -> bool:
    """Allows for rounding, since Winograd convolution chooses its method by neighbouring values."""
    if ours.dtype.kind != "f":
        return bool(np.array_equal(ours, theirs))
    largest = float(np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0))
    return bool(np.allclose(ours, theirs, rtol=0, atol=2e-4 * largest, equal_nan=True))


def mixed_output(model: Model, arrays: list[Array], size: int) -> str | None:
    """Names an output whose first or last row changes with the other rows, or from call to call."""
    if size == 1:
        return None
    model = copy.copy(model)

    def run(others: list[Array], place: int) -> list[Array]:
        batch = [np.repeat(other, size, 0) for other in others]
        for rows, array in zip(batch, arrays, strict=True):
            rows[place] = array[0]
        model.seed(0)
        return [*map(widen_bf16, model._run_flat(tuple(batch)))]

    firsts = [array[:1] for array in arrays]
    expected = run(firsts, 0)
    for others in ([*map(_unlike, firsts)], [array[-1:] for array in arrays]):
        for place in (0, -1):
            # The model may refuse a made-up row.
            with suppress(Error):
                for port, ours, theirs in zip(model.outputs, run(others, place), expected, strict=True):
                    if not _agree(ours[place], theirs[place]):
                        return port.name
    return None
