"""What a model does for Ray and Pydra when it finds itself under one. Neither is imported here."""

import os
import sys
from collections.abc import Iterator
from typing import Any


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
    from ._digest import digest

    yield f"torch.Tensor:{digest(tensor)}".encode()


def teach_pydra_tensors() -> None:
    """Pydra hashes an unknown object by its `__dict__`, which is empty for every tensor.

    Tasks on different tensors would therefore share one cached result. A user's own serializer is kept.
    """
    hashing, torch = sys.modules.get("pydra.utils.hash"), sys.modules.get("torch")
    if hashing is not None and torch is not None and torch.Tensor not in hashing.bytes_repr.registry:
        hashing.register_serializer(torch.Tensor)(_tensor_bytes)
