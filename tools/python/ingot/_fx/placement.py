"""Which GPU a model is on. Nothing here imports PyTorch."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

from .._native import Error


def gpu_of(values: Iterable[Any]) -> Any:
    """Returns the CUDA device of the tensors, modules and programs among the nested values, or None."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    devices = set()
    for leaf in torch.utils._pytree.tree_leaves(list(values)):
        holds = isinstance(leaf, torch.nn.Module | torch.export.ExportedProgram)
        for tensor in (*leaf.parameters(), *leaf.buffers()) if holds else (leaf,):
            if isinstance(tensor, torch.Tensor) and tensor.is_cuda:
                devices.add(tensor.device)
    if len(devices) > 1:
        raise Error(
            f"the model is spread over {' and '.join(sorted(map(str, devices)))}, but must be on one GPU"
        )
    return next(iter(devices), None)


def architecture_of(gpu: Any) -> str:
    major, minor = sys.modules["torch"].cuda.get_device_capability(gpu)
    return f"sm_{major}{minor}"


def loading_on(gpu: Any) -> contextlib.AbstractContextManager[Any]:
    """An artifact is loaded on the GPU that is current."""
    return contextlib.nullcontext() if gpu is None else sys.modules["torch"].cuda.device(gpu)
