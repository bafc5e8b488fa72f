"""What tensor subclasses say of themselves in a verbose graph."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .._serve.arrays import short_name

Printer: TypeAlias = Callable[[Any], str]

_registered: dict[type, Printer] = {}


def register_detail(subclass: type, printer: Printer) -> None:
    """Makes `printer` describe the subclass's values in later captures. It gets tensors that have no data."""
    _registered[subclass] = printer


def _distributed(tensor: Any) -> str:
    mesh = tensor.device_mesh
    names = f", mesh_dims={list(mesh.mesh_dim_names)}" if mesh.mesh_dim_names else ""
    return f"mesh={mesh.device_type}{list(mesh.shape)}{names}, placements={list(tensor.placements)}"


def _quantized(tensor: Any) -> str:
    if not all(hasattr(tensor, name) for name in ("qdata", "scale", "block_size")):
        return ""
    scale = f"{short_name(tensor.scale.dtype)}{list(tensor.scale.shape)}"
    return f"inner={short_name(tensor.qdata.dtype)}, scale={scale}, group_size={tensor.block_size[-1]}"


# By name, since importing these packages is slow, and they may be absent.
_BUILT_IN = {("torch", "DTensor"): _distributed, ("torchao", "TorchAOBaseTensor"): _quantized}


def detail(tensor: Any) -> str:
    for base in type(tensor).__mro__:
        printer = _registered.get(base) or _BUILT_IN.get((base.__module__.partition(".")[0], base.__name__))
        if printer:
            return printer(tensor)
    return ""
