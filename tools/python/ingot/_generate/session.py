"""A KV cache, and the tokens whose keys and values it holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native import Error
from .._serve.conversion import Array
from .._serve.gpu import GpuArray
from .._serve.model import Model
from .._serve.ports import Port

# Enough rows for a matmul to run at full speed, and few enough for its activations to stay in cache.
_CHUNK = 256
FIRST_CACHE_INPUT = 4
_FIRST = np.zeros(1, np.int64)


def encoded_source(model: Model, source: Array, mask: Array | None) -> list[Array]:
    """Returns what the decoder takes of its encoder's result."""
    mask = np.ones(source.shape[:2], np.int64) if mask is None else mask
    return [source, mask, *model.entries["cross"]._run_flat((source,))]


def _on_host(array: Array | GpuArray) -> Array:
    return array.to_numpy() if isinstance(array, GpuArray) else array


class Session:
    def __init__(self, model: Model, context: int, rows: int, source: Sequence[Array] = ()) -> None:
        self._model, self._entries, self._context = model, model.entries, context
        ports = self._entries["read"].inputs
        self._shapes = [
            (int(port.shape[1]), int(port.shape[3]))
            for port in ports[FIRST_CACHE_INPUT : len(ports) - len(source)]
        ]
        self._source = self._placed(source, ports[len(ports) - len(source) :])
        self._cache: tuple[Any, ...] = ()
        self._held = np.zeros((3, rows, 0), np.int64)
        """The tokens, their positions and their mask."""
        self.length = 0

    @property
    def rows(self) -> int:
        return int(self._held.shape[1])

    def _placed(self, arrays: Sequence[Array], ports: Sequence[Port]) -> tuple[Any, ...]:
        """What many calls take stays on the GPU, if the model is there."""
        if not self._model._is_on_gpu:
            return tuple(arrays)
        pairs = zip(arrays, ports, strict=False)
        return tuple(GpuArray._of(self._model._program, array, port.dtype) for array, port in pairs)

    def _reallocate(self, capacity: int, rows: Array | slice) -> None:
        held = self._held[:, rows, : self.length]
        grown: Any = np.zeros((*held.shape[:2], capacity), np.int64)
        grown[:, :, : self.length] = held
        # One block, because NumPy asks for huge pages only for a large one.
        ends = np.cumsum([held.shape[1] * heads * capacity * features for heads, features in self._shapes])
        pieces = np.split(np.zeros(ends[-1], np.float32), ends[:-1])
        cache = tuple(
            piece.reshape(-1, heads, capacity, features)
            for piece, (heads, features) in zip(pieces, self._shapes, strict=True)
        )
        for new, old in zip(cache, self._cache, strict=False):
            new[:, :, : self.length] = _on_host(old)[rows, :, : self.length]
        self._held, self._cache = grown, self._placed(cache, self._entries["read"].inputs[FIRST_CACHE_INPUT:])

    def reserve(self, length: int) -> None:
        if length > self._context:
            raise Error(f"the sequence has {length} tokens, but the context is {self._context}")
        # Export takes a slice of the cache never to be all of it.
        if length >= self._held.shape[2]:
            self._reallocate(min(max(2 * length, _CHUNK), self._context) + 1, slice(None))

    def select(self, rows: Array) -> None:
        """Keeps these rows, in this order, as beam search does."""
        if len(rows) != self.rows or self._model._is_on_gpu:
            self._reallocate(self._held.shape[2], rows)
        else:
            for each in self._cache:
                each[:, :, : self.length] = each[rows, :, : self.length]
            self._held = self._held[:, rows]
        ports = self._entries["read"].inputs[FIRST_CACHE_INPUT + len(self._shapes) :]
        self._source = self._placed([_on_host(each)[rows] for each in self._source], ports)

    def rewind_to_prefix(self, prompt: Array) -> None:
        """Forgets all but the start that it shares with `prompt`, and at least that one's last token."""
        length = min(self.length, prompt.shape[2] - 1)
        differs = (self._held[:, :, :length] != prompt[:, :, :length]).any((0, 1))
        self.length = int(differs.argmax()) if differs.any() else length

    def _run(self, count: int, wanted: Array) -> Array:
        end = self.length + count
        name = "read" if count > 1 else "step" if self.rows == 1 else "step_batch"
        tokens, positions = np.ascontiguousarray(self._held[:2, :, self.length : end])
        mask = np.ascontiguousarray(self._held[2, :, :end])
        logits: Array = self._entries[name]._run_flat(
            (tokens, positions, mask, wanted, *self._cache, *self._source), to_host=True
        )[0]
        self.length = end
        return logits

    def read(self, new: Array, keep: int = 1) -> Array:
        """Appends tokens, positions and a mask, stacked. Returns the logits after the last `keep` of them."""
        end = self.length + new.shape[2]
        self.reserve(end)
        self._held[:, :, self.length : end] = new
        chunks = -(-new.shape[2] // max(_CHUNK // self.rows, 16))
        parts = []
        for left in range(chunks, 0, -1):
            count = (end - self.length) // left
            first = end - keep - self.length
            logits = self._run(count, np.arange(min(max(first, 0), count - 1), count))
            parts += [logits] * (first < count)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def step(self, tokens: Array) -> Array:
        """Appends one token to each row."""
        self.reserve(self.length + 1)
        new = self._held[:, :, self.length]
        new[0], new[1], new[2] = tokens, self._held[1, :, self.length - 1] + 1, 1
        return self._run(1, _FIRST)
