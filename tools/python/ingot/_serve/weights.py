"""The weights that an artifact takes at load."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._native import Error, Program, checkpoint_files, read_safetensors
from .arrays import TORCH_NAMES, is_tensor, short_name, storage_dtype, view_any_tensor
from .conversion import Array

Weights: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
ReadWeights: TypeAlias = list[tuple[str, Array | None, str]]
"""The name, dense array and dtype of each. One that Ingot cannot compute with has only its name."""


def _view(name: str, value: Any) -> tuple[str, Array | None, str]:
    if not hasattr(value, "dtype"):
        return name, None, ""
    if is_tensor(value):
        array, dtype = view_any_tensor(value.cpu() if value.is_cuda else value, name), short_name(value.dtype)
    else:
        array = np.asarray(value)
        dtype = short_name(array.dtype.name)
    if dtype not in TORCH_NAMES:
        raise Error(f"the weight '{name}' has dtype {dtype}, which Ingot cannot compute with")
    native = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return name, native.view(storage_dtype(dtype)), dtype


def _read_shard(path: bytes) -> ReadWeights:
    read: ReadWeights = []
    try:
        for name, dtype, shape, data in read_safetensors(path):
            array = np.require(data.view(storage_dtype(dtype)).reshape(shape), None, "A") if dtype else None
            read.append((name, array, dtype))
    except (Error, ValueError) as error:
        raise Error(f"{os.fsdecode(path)}: {error}") from None
    return read


def _read_index(path: bytes) -> bytes:
    try:
        return Path(os.fsdecode(path)).read_bytes()
    except OSError as error:
        raise Error(f"{os.fsdecode(path)}: {error.strerror}") from None


def read_weights(weights: Weights) -> ReadWeights:
    if isinstance(weights, Mapping):
        return [_view(name, value) for name, value in weights.items()]
    shards = checkpoint_files(os.fsencode(weights), _read_index)
    return [weight for shard in shards for weight in _read_shard(shard)]


def migrate_pickled(program: Program, weights: ReadWeights) -> Program:
    """An earlier pickle holds all that its model was given. That model used a weight's first name."""
    used = [next(each for each in weights if each[0] in names) for names in program.names_of_weights()]
    return program.with_weights(used)
