"""Replacements, during tracing, for library code that would fix a size which Ingot can leave open."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._library.fake_impl import FakeImplCtx
from torch._subclasses.fake_tensor import is_fake

_aten: Any = torch.ops.aten
_COMPOSITE: Any = torch._C.DispatchKey.CompositeImplicitAutograd
_MOST_SHIFTED_BOXES = 1000


def _shapes_only(operator: Any) -> Callable[..., Any]:
    """PyTorch finds a recurrent layer's shapes by unrolling it. One step tells as much."""
    unrolled = operator.py_kernels.get(_COMPOSITE)

    def run(x: torch.Tensor, *rest: Any) -> Any:
        time = int(rest[-1])
        if not is_fake(x) or isinstance(x.shape[time], int):
            return unrolled(x, *rest)
        first, *states = unrolled(x.narrow(time, 0, 1), *rest)
        result = first.new_empty(x.shape[time], x.shape[1 - time], first.shape[2])
        return result.transpose(0, time), *states

    return run


def _batched_nms(boxes: Any) -> Callable[..., Any]:
    """torchvision branches on the number of boxes, which a detection model knows only in the call."""
    plain = boxes.batched_nms

    def run(corners: torch.Tensor, scores: torch.Tensor, classes: torch.Tensor, threshold: float) -> Any:
        if isinstance(corners.shape[0], int):
            return plain(corners, scores, classes, threshold)
        # Each class moves to a region of its own. Among few boxes torchvision does so too, with its rounding.
        padded = torch.cat([corners.flatten(), corners.new_zeros(1)])
        rounded = corners + (classes.to(corners) * (padded.max() + 1))[:, None]
        exact = corners.double() + classes[:, None] * (2 * padded.abs().max().double() + 1)
        are_few = torch.full((), corners.shape[0], device=corners.device) <= _MOST_SHIFTED_BOXES
        return boxes.nms(torch.where(are_few, rounded.double(), exact), scores.double(), threshold)

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        return run(*inspect.signature(plain).bind(*args, **kwargs).args)

    return dispatch


@contextmanager
def standing_in() -> Iterator[None]:
    with ExitStack() as stack:
        # The older call, which `nms` makes, promises at least two results.
        stack.enter_context(
            mock.patch.object(FakeImplCtx, "create_unbacked_symint", FakeImplCtx.new_dynamic_size)
        )
        for operator in (_aten.lstm.input, _aten.gru.input, _aten.rnn_tanh.input, _aten.rnn_relu.input):
            stack.callback(operator._dispatch_cache.clear)
            stack.enter_context(mock.patch.dict(operator.py_kernels, {_COMPOSITE: _shapes_only(operator)}))
            operator._dispatch_cache.clear()
        if boxes := sys.modules.get("torchvision.ops.boxes"):
            replacement = _batched_nms(boxes)
            for module in (boxes, sys.modules["torchvision.ops"]):
                stack.enter_context(mock.patch.object(module, "batched_nms", replacement))
        yield
