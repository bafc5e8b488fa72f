"""Other libraries' arrays, through `__dlpack__`."""

import sys
from typing import Any

import numpy as np

from .._native import Error, view_bf16


def from_dlpack(value: Any, subject: str) -> Any:
    """Returns a foreign array as a NumPy view, with bf16 as uint16, and anything else as it is."""
    if not hasattr(type(value), "__dlpack__") or isinstance(value, np.ndarray):
        return value
    # These have conversions of their own, which know more.
    for module, name in (("torch", "Tensor"), ("pyarrow", "Array")):
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return value
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if (bits := view_bf16(value)) is not None:
            return bits
        if hasattr(value, "__array__"):
            return value
        raise Error(f"{subject} offers DLPack, but not as numbers in the CPU's memory: {error}") from error
