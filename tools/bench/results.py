"""Naming a model's results as `ingot run` does, and measuring how far they are from eager PyTorch's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

TOLERANCE = 2e-4
"""The error allowed in a whole model's result, as a share of its largest value."""
ROUNDED_TOLERANCE = 2.0
"""With fewer bits the error is a figure to report, and this only refuses nonsense."""


def flatten(result: Any, name: str = "out") -> dict[str, Any]:
    """Returns the leaves of nested tuples, lists and mappings under names such as `out.hidden_states.0`."""
    if result is None:
        return {}
    if isinstance(result, Mapping):
        children = list(result.items())
    elif isinstance(result, tuple | list):
        children = list(enumerate(result))
    else:
        return {name: result}
    return {path: leaf for key, child in children for path, leaf in flatten(child, f"{name}.{key}").items()}


def relative_error(actual: Any, expected: Any) -> float:
    """Returns the largest difference as a share of the largest finite expected value.

    It is infinite unless the shapes agree, and infinities and NaN are in the same places.
    """
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if actual.shape != expected.shape:
        return np.inf
    finite = np.isfinite(expected)
    if not np.isfinite(actual[finite]).all():
        return np.inf
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(actual[finite] - expected[finite]).max(initial=0)
    largest = np.abs(expected[finite]).max(initial=0)
    return float(difference / largest if largest else difference)
