"""Compiles a segment with the weights that its calls pass, and again when they change."""

import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from . import _compiler
from ._memory import dense_parts
from ._model import MOST_THREADS, Model
from ._native import Error
from ._segment import Segment

_MOST_WASTED = 3
"""A weight that has changed this often right after being packed becomes an ordinary input."""


@dataclass
class _Packed:
    model: Model
    versions: list[int]
    ordinary: list[int]
    """The positions of the inputs that the model takes."""
    calls: int = 0
    changed: set[int] = field(default_factory=set)
    """The weights that were written or freed since."""
    watches: dict[int, Any] = field(default_factory=dict)
    """Weak references to the weights' storages."""

    def watch(self, index: int, weight: torch.Tensor) -> None:
        """Once a weight is freed, another may get its address."""
        changed = self.changed
        self.watches[index] = weakref.ref(weight.untyped_storage(), lambda _: changed.add(index))


class Packer:
    """Keeps a model for each set of weights, since Dynamo shares a graph among the instances of a module."""

    def __init__(self, segment: Segment, weights: Sequence[int]) -> None:
        self._segment = segment
        self._weights = list(weights)
        self._models: dict[tuple[tuple[int, int], ...], _Packed] = {}
        self._wasted: Counter[int] = Counter()
        self._lock = threading.Lock()
        self._substitute: Callable[..., Any] | None = None
        _packers.add(self)

    def note_writes(self, storages: Collection[int]) -> None:
        """Takes the ids of storages that were written without a change of version."""
        with self._lock:
            for packed in self._models.values():
                packed.changed.update(i for i, watch in packed.watches.items() if id(watch()) in storages)

    def run(self, values: Sequence[torch.Tensor]) -> Any:
        with self._lock:
            packed = None if self._substitute else self._find(values)
        if packed is None:
            assert self._substitute
            return [result.contiguous() for result in self._substitute(*values)]
        return packed.model._run_flat(tuple([values[index] for index in packed.ordinary]), as_torch=True)

    def _find(self, values: Sequence[torch.Tensor]) -> _Packed | None:
        # A tensor made in inference mode has no version, so its changes could not be seen.
        weights = [index for index in self._weights if not values[index].is_inference()]
        key = tuple([(index, values[index].data_ptr()) for index in weights])
        versions = [values[index]._version for index in weights]
        packed = self._models.get(key)
        if packed is not None and packed.versions != versions:
            packed.changed.update(
                index
                for index, old, new in zip(weights, packed.versions, versions, strict=True)
                if old != new
            )
        if packed is None or packed.changed:
            self._discard_stale()
            if changing := {index for index in weights if self._wasted[index] >= _MOST_WASTED}:
                self._weights = [index for index in self._weights if index not in changing]
                self._models.clear()
                return self._find(values)
            packed = self._pack(key, {index: values[index] for index in weights})
        if packed is not None:
            packed.calls += 1
        return packed

    def _pack(self, key: Any, weights: dict[int, torch.Tensor]) -> _Packed | None:
        try:
            artifact = _compiler.compile(
                [("forward", self._segment.program(weights).read())], "", False, (), True
            )
        except Error as error:
            warnings.warn(
                f"part of the graph runs in PyTorch, because Ingot refused it: {error}", stacklevel=1
            )
            self._substitute = self._segment.module
            return None
        packed = self._models[key] = _Packed(
            Model(artifact, min(torch.get_num_threads(), MOST_THREADS), {}),
            [tensor._version for tensor in weights.values()],
            [index for index in range(len(self._segment.inputs)) if index not in weights],
        )
        for index, tensor in weights.items():
            packed.watch(index, tensor)
        return packed

    def _discard_stale(self) -> None:
        for key, packed in list(self._models.items()):
            for index in list(packed.changed):
                self._models.pop(key, None)
                self._wasted[index] = self._wasted[index] + 1 if packed.calls == 1 else 0


_packers: weakref.WeakSet[Packer] = weakref.WeakSet()


def _after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Fused optimizers, and those that write through `.data`, change no version."""
    if not _packers:
        return
    storages = {
        id(part.untyped_storage())
        for group in optimizer.param_groups
        for parameter in group["params"]
        if parameter.requires_grad or parameter.grad is not None
        for part in dense_parts(parameter)
    }
    for packer in list(_packers):
        packer.note_writes(storages)


register_optimizer_step_post_hook(torch.compiler.disable(_after_step))  # type: ignore[no-untyped-call]
