"""What a model does for Ray and Pydra when it finds itself under one. Neither is imported here."""

import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .digests import digest_of_data


def ray_cpu_share() -> int | None:
    """Returns the whole CPUs, at least one, that Ray gave this worker. Returns None outside a worker."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE:
        return None
    try:
        return max(1, int(context.get_assigned_resources().get("CPU", 1)))
    except (AssertionError, RuntimeError):
        # Between tasks nothing is assigned. Ray tells other libraries the share through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(share)) if share.isdecimal() else 1


def _tensor_bytes(tensor: Any, cache: Any) -> Iterator[bytes]:
    yield f"torch.Tensor:{digest_of_data(tensor)}".encode()


def _array_bytes(original: Any, array: Any, cache: Any) -> Iterator[bytes]:
    yield f"{array.dtype.descr}{array.shape}:".encode()
    yield from original(array, cache)
    if isinstance(array, np.ma.MaskedArray):
        yield np.ma.getmaskarray(array).tobytes()


class _Lesson:
    """Unpickling it teaches that process's Pydra."""

    def __reduce__(self) -> tuple[Any, ...]:
        return teach_pydra, ()


def _teach_workers() -> None:
    """A worker that is not forked hashes its inputs again, before it has met a model, and must agree."""
    for module, name in (("pydra.engine.core", "TaskBase"), ("pydra.engine.job", "Job")):
        task: Any = getattr(sys.modules.get(module), name, None)
        if task is None or task.__getstate__.__module__ == __name__:
            continue

        def get_state(self: Any, original: Any = task.__getstate__) -> Any:
            return original(self) | {"_ingot": _Lesson()}

        task.__getstate__ = get_state


def teach_pydra() -> None:
    """Pydra hashes a tensor by its `__dict__`, which is empty, and an array without its shape and dtype.

    Tasks on different inputs would therefore share one cached result. A user's own serializer is kept.
    """
    hashing, torch = sys.modules.get("pydra.utils.hash"), sys.modules.get("torch")
    if hashing is None:
        return
    registry = hashing.bytes_repr.registry
    if torch is not None and torch.Tensor not in registry:
        hashing.register_serializer(torch.Tensor)(_tensor_bytes)
    for kind in (np.ndarray, np.generic):
        if getattr(registry.get(kind), "__module__", None) == hashing.__name__:
            hashing.register_serializer(kind)(functools.partial(_array_bytes, registry[kind]))
    _teach_workers()
