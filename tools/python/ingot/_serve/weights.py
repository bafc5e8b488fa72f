"""The weights that an artifact takes at load."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._native import Error, Program, map_file
from .arrays import TORCH_NAMES, is_tensor, short_name, storage_dtype, view_any_tensor
from .conversion import Array

Weights: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
ReadWeights: TypeAlias = list[tuple[str, Array | None, str]]
"""The name, dense array and dtype of each. One that Ingot cannot compute with has only its name."""

_HEADER_SIZE_BYTES = 8
_MOST_HEADER_BYTES = 100_000_000
_SHORT_NAMES = {name.upper(): name for name in TORCH_NAMES} | {"BOOL": "b8"}


def _read_safetensors(path: str | os.PathLike[str]) -> ReadWeights:
    """Read here, because loading needs only NumPy, and the package's NumPy reader refuses bfloat16."""
    file = map_file(os.fsencode(path))
    start = _HEADER_SIZE_BYTES + int.from_bytes(file[:_HEADER_SIZE_BYTES].tobytes(), "little")
    if start > len(file):
        raise ValueError("its header is longer than the file")
    if start - _HEADER_SIZE_BYTES > _MOST_HEADER_BYTES:
        raise ValueError(f"its header is longer than the limit of {_MOST_HEADER_BYTES} bytes")
    weights: ReadWeights = []
    for name, entry in json.loads(file[_HEADER_SIZE_BYTES:start].tobytes()).items():
        if name != "__metadata__" and (dtype := _SHORT_NAMES.get(entry["dtype"])):
            offset = start + entry["data_offsets"][0]
            array = np.frombuffer(file, storage_dtype(dtype), math.prod(entry["shape"]), offset)
            weights.append((name, np.require(array.reshape(entry["shape"]), requirements="A"), dtype))
        elif name != "__metadata__":
            weights.append((name, None, ""))
    return weights


def _view(name: str, value: Any) -> tuple[str, Array | None, str]:
    if not hasattr(value, "dtype"):
        return name, None, ""
    if is_tensor(value):
        array, dtype = view_any_tensor(value, name), short_name(value.dtype)
    else:
        array = np.asarray(value)
        dtype = short_name(array.dtype.name)
    if dtype not in TORCH_NAMES:
        raise Error(f"the weight '{name}' has dtype {dtype}, which Ingot cannot compute with")
    native = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return name, native.view(storage_dtype(dtype)), dtype


def read_weights(weights: Weights) -> ReadWeights:
    if isinstance(weights, Mapping):
        return [_view(name, value) for name, value in weights.items()]
    try:
        return _read_safetensors(weights)
    except Error as error:
        raise Error(f"{os.fsdecode(weights)}: {error}") from None
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise Error(f"{os.fsdecode(weights)}: not a whole safetensors file: {error}") from error


def migrate_pickled(program: Program, weights: ReadWeights) -> Program:
    """An earlier pickle holds all that its model was given. That model used a weight's first name."""
    used = [next(each for each in weights if each[0] in names) for names in program.names_of_weights()]
    return program.with_weights(used)
