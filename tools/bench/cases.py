"""A model as files, so that an engine's process needs PyTorch only if the engine does."""

import hashlib
import importlib.metadata
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .paths import PACKAGE, cache_folder
from .results import flatten

LIBRARIES = ("torch", "torchvision", "transformers")


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path

    @property
    def program(self) -> Path:
        return self.folder / "model.pt2"

    def inputs(self) -> dict[str, Any]:
        return dict(np.load(self.folder / "inputs.npz"))

    def expected(self) -> dict[str, Any]:
        """Eager PyTorch's results, in order."""
        return dict(np.load(self.folder / "expected.npz"))

    def weights(self) -> str:
        return (self.folder / "weights.txt").read_text()


def cached_case(name: str) -> Case:
    """Returns where a model's files belong for this zoo and these libraries. They may not exist yet."""
    digest = hashlib.sha256()
    writers = [PACKAGE / file for file in ("cases.py", "names.py", "results.py")]
    for source in [*writers, *sorted((PACKAGE / "zoo").glob("*.py"))]:
        digest.update(source.read_bytes())
    for library in LIBRARIES:
        digest.update(importlib.metadata.version(library).encode())
    return Case(name, cache_folder() / "exports" / digest.hexdigest()[:16] / name)


def export_case(case: Case) -> None:
    """Writes the case's folder whole or not at all."""
    import torch

    from . import zoo

    model = zoo.build(case.name, "full")
    case.folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=case.folder.parent) as scratch:
        draft = Case(case.name, Path(scratch, case.name))
        draft.folder.mkdir()
        torch.export.save(model.export(), draft.program)
        expected = flatten(model.module(*model.inputs.values()))
        for file, tensors in (("inputs.npz", model.inputs), ("expected.npz", expected)):
            arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in tensors.items()}
            np.savez(draft.folder / file, **arrays)
        (draft.folder / "weights.txt").write_text(model.weights)
        draft.folder.rename(case.folder)
