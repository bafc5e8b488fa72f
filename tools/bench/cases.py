"""A model as files, so that an engine's process needs PyTorch only if the engine does."""

import functools
import hashlib
import importlib.metadata
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .paths import PACKAGE, cache_folder

LIBRARIES = ("torch", "torchvision", "transformers")
SAMPLES = 8


def _like(array: Any, generator: np.random.Generator) -> Any:
    if array.dtype.kind == "f":
        return generator.normal(array.mean(), array.std(), array.shape).astype(array.dtype)
    # Masks and positions stay as they are, and token ids are drawn anew.
    if array.max() <= 1 or array.size == 1:
        return array
    return generator.integers(0, array.max(), array.shape).astype(array.dtype)


@dataclass(frozen=True)
class Facts:
    weights: str
    """The repository that they came from, or "seeded"."""
    digest: str
    """Of the graph and its weights. An edit of the zoo that changes neither keeps the peers' compiles."""
    flops: int
    """In a call's matmuls, convolutions and attention, computed directly."""
    weight_bytes: int
    """What a call reads whole, which leaves out embedding tables."""


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    folder: Path

    @property
    def program(self) -> Path:
        return self.folder / "model.pt2"

    def inputs(self) -> dict[str, Any]:
        return dict(np.load(self.folder / "inputs.npz"))

    def samples(self) -> list[dict[str, Any]]:
        """For calibration: inputs like `inputs`, and none of them the one that errors are measured on."""
        if stored := sorted(self.folder.glob("sample*.npz")):
            return [dict(np.load(path)) for path in stored]
        generator, inputs = np.random.default_rng(1), self.inputs()
        return [{name: _like(array, generator) for name, array in inputs.items()} for _ in range(SAMPLES)]

    def state(self) -> dict[str, Any]:
        """The buffers that a call writes to, as they are before the first."""
        return dict(np.load(self.folder / "state.npz"))

    def expected(self) -> dict[str, Any]:
        """Eager PyTorch's results, in order."""
        return dict(np.load(self.folder / "expected.npz"))

    def facts(self) -> Facts:
        return Facts(**json.loads((self.folder / "facts.json").read_text()))


@functools.cache
def _zoo_digest() -> str:
    digest = hashlib.sha256()
    for source in [PACKAGE / "exporting.py", *sorted((PACKAGE / "zoo").glob("*.py"))]:
        digest.update(source.read_bytes())
    for library in LIBRARIES:
        digest.update(importlib.metadata.version(library).encode())
    return digest.hexdigest()[:16]


def cached_case(name: str, batch: int = 1) -> Case:
    """Returns where a model's files belong for this zoo and these libraries. They may not exist yet."""
    return Case(name, batch, cache_folder() / "exports" / _zoo_digest() / f"{name}-{batch}")
