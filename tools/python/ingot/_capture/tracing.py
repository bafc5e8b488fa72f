"""What a hook or a torch function mode can learn of the trace that is running."""

import inspect
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot


def node_of(value: Any) -> Node | None:
    mode: Any = get_proxy_mode()
    slot: Any = get_proxy_slot(value, mode.tracer, None) if mode and isinstance(value, torch.Tensor) else None
    return slot.proxy.node if slot else None


def models_line(frame: FrameType | None) -> str | None:
    """Returns "model.py:12", or None for a frame of PyTorch's or Ingot's."""
    if frame is None or str(frame.f_globals.get("__name__")).partition(".")[0] in ("torch", "ingot"):
        return None
    # Dynamo generates the code of its own guards, over a dict of locals.
    if frame.f_code.co_filename == "<string>" and "L" in frame.f_code.co_varnames:
        return None
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def calling_line() -> str | None:
    """For a torch function mode: the `models_line` that made the call."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name in (
        "calling_line",
        "__torch_function__",
        "handle_torch_function",
        "__len__",
    ):
        frame = frame.f_back
    return models_line(frame)
