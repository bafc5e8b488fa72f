"""Reads the samples of `calibrate=`, which are calls of the model."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _compiler
from .._native import Error
from .._serve.arguments import Signature
from .._serve.arrays import TORCH_NAMES, storage_dtype, view_input
from .._serve.ports import Port
from .._serve.subclasses import Wrappers


def _copied(value: Any, port: Port) -> _compiler.Tensor:
    """A copy, because a loader may fill the same memory with its next sample."""
    array = np.array(view_input(value, port), storage_dtype(port.dtype), order="C")
    strides = [stride // array.itemsize for stride in array.strides]
    storage = _compiler.Storage(array.ctypes.data, array.nbytes, array)
    return storage.view(TORCH_NAMES[port.dtype], array.shape, strides, 0)


def read_samples(
    calls: Iterable[Any], graph: _compiler.Graph, wrappers: Wrappers
) -> list[list[_compiler.Tensor]]:
    """Returns the graph's inputs for each call: a tuple of arguments, a dict of keywords or one value."""
    tree, inputs = graph.convention()
    ports = [Port(name, dtype, (), False) for name, dtype in inputs]
    signature = Signature(json.loads(tree or "null"), [port.name for port in ports], wrappers)
    samples = []
    for number, call in enumerate(calls, 1):
        args = call if isinstance(call, tuple | list) else (call,)
        try:
            values = signature.flatten((), call) if isinstance(call, Mapping) else signature.flatten(args, {})
            samples.append([*map(_copied, values, ports)])
        except Error as error:
            raise Error(f"calibration sample {number}: {error}") from None
    if not samples:
        raise Error("calibrate gave no samples")
    return samples
