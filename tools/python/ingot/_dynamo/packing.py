"""Compiles a segment with the weights that its calls pass, and again when they change."""

import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _compiler
from .._fx.compiling import build
from .._fx.graph import Graph
from .._fx.memory import span
from .._fx.placement import loading_on
from .._native import Error
from .._serve.model import MOST_THREADS, Model
from .segment import Segment

_MOST_WASTED = 3
"""A weight that has changed this often right after being packed becomes an ordinary input."""


@dataclass
class _Packed:
    model: Model
    fingerprints: list[int]
    ordinary: list[int]
    """The positions of the inputs that the model takes."""
    calls: int = 0
    changed: set[int] = field(default_factory=set)
    """The weights that were written or freed since."""
    watches: list[Any] = field(default_factory=list)
    """Weak references to the weights' storages."""

    def watch(self, index: int, weight: torch.Tensor) -> None:
        """A packed copy should not outlive its weight for long."""
        changed = self.changed
        self.watches.append(weakref.ref(weight.untyped_storage(), lambda _: changed.add(index)))


class Packer:
    """Keeps a model for each set of weights, since Dynamo shares a graph among the instances of a module.

    Each call reads the weights to see whether they have changed. Nothing less can tell: `.data`, NumPy, other
    processes and collectives all write without PyTorch counting it.
    """

    def __init__(self, segment: Segment, weights: Sequence[int], options: dict[str, Any], gpu: Any) -> None:
        self._segment, self._options, self._gpu = segment, options, gpu
        self._weights = list(weights)
        self._models: dict[tuple[tuple[int, int], ...], _Packed] = {}
        self._wasted: Counter[int] = Counter()
        self._lock = threading.Lock()
        self._substitute: Callable[..., Any] | None = None
        self._threads = min(torch.get_num_threads(), MOST_THREADS)

    def run(self, values: Sequence[torch.Tensor]) -> Any:
        packed = None if self._substitute else self._find(values)
        if packed is None:
            assert self._substitute
            return [result.contiguous() for result in self._substitute(*values)]
        results = packed.model._run_flat(tuple([values[index] for index in packed.ordinary]), as_torch=True)
        # A segment that only makes tensors has no input to say where they belong.
        return (
            results
            if self._gpu is None
            else [each if each.is_cuda else each.to(self._gpu) for each in results]
        )

    def _find(self, values: Sequence[torch.Tensor]) -> _Packed | None:
        weights = self._weights
        key = tuple([span(values[index]) for index in weights])
        fingerprints = _compiler.fingerprints(key, self._threads)
        with self._lock:
            packed = self._models.get(key)
            if packed is not None and packed.fingerprints != fingerprints:
                pairs = zip(weights, packed.fingerprints, fingerprints, strict=True)
                packed.changed.update(index for index, old, new in pairs if old != new)
            if packed is None or packed.changed:
                self._discard_stale()
                if self._weights is weights:
                    packed = self._pack(key, fingerprints, {index: values[index] for index in weights})
            if self._weights is weights:
                if packed is not None:
                    packed.calls += 1
                return packed
        return self._find(values)

    def _pack(self, key: Any, fingerprints: list[int], weights: dict[int, torch.Tensor]) -> _Packed | None:
        # An entry in the cache would put the user's weights on disk.
        options = _compiler.Options(**self._options | ({"compile_cache": False} if weights else {}))
        try:
            with loading_on(self._gpu):
                model = build({"forward": Graph(self._segment.program(weights).read)}, options, self._threads)
        except Error as error:
            warnings.warn(
                f"part of the graph runs in PyTorch, because Ingot refused it: {error}", stacklevel=1
            )
            self._substitute = self._segment.module
            return None
        ordinary = [index for index in range(len(self._segment.inputs)) if index not in weights]
        packed = self._models[key] = _Packed(model, fingerprints, ordinary)
        for index, tensor in weights.items():
            packed.watch(index, tensor)
        return packed

    def _discard_stale(self) -> None:
        """Also gives up packing the weights that keep changing."""
        for key, packed in list(self._models.items()):
            for index in list(packed.changed):
                self._models.pop(key, None)
                self._wasted[index] = self._wasted[index] + 1 if packed.calls == 1 else 0
        steady = [index for index in self._weights if self._wasted[index] < _MOST_WASTED]
        if steady != self._weights:
            self._weights = steady
            self._models.clear()
