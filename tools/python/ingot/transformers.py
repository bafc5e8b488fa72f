"""Importing this registers Ingot with `transformers.exporters`, under the format "ingot"."""

import os
from dataclasses import dataclass
from typing import Any, Self

from ._api import compile as compile_program
from ._native import Error
from ._serve.extras import require
from ._serve.model import Model, load

require("generate", "ingot.transformers", "torch", "transformers")

import torch  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402
from transformers import exporters  # noqa: E402
from transformers.exporters.metadata import load_treespec  # noqa: E402


@dataclass
class IngotConfig(exporters.DynamoConfig):  # type: ignore[misc]
    """`quantize` and `precision` are as for `ingot.compile`."""

    export_format: str = "ingot"
    quantize: str | None = None
    precision: str | None = None


class IngotExporter(exporters.DynamoExporter):  # type: ignore[misc]
    export_format = "ingot"
    config_class = IngotConfig
    program_suffix = ".ingot"
    # An artifact is native code.
    requires_trust_remote_code = True
    tested_versions: dict[str, str] = {}  # noqa: RUF012

    def export_program(self, model: Any, sample_inputs: Any, config: Any) -> tuple[Model, Any]:
        exported, metadata = super().export_program(model, sample_inputs, config)
        results = exported.graph_signature.user_outputs
        leaves = [torch.empty(0) if isinstance(each, str) else each for each in results]
        metadata.out_constants = [
            [index, leaf] for index, leaf in enumerate(leaves) if not torch.is_tensor(leaf)
        ]
        return compile_program(exported, quantize=config.quantize, precision=config.precision), metadata

    @classmethod
    def save_program(cls, program: Model, path: str | os.PathLike[str]) -> None:
        program.save(path)

    @classmethod
    def load_program(cls, path: str | os.PathLike[str]) -> Model:
        return load(path)


class IngotRunner(exporters.ModelRunner):  # type: ignore[misc]
    def __init__(self, model: Model, metadata: Any) -> None:
        super().__init__(metadata)
        self._model = model
        self._order = load_treespec(metadata.in_spec).child(1).context

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @classmethod
    def from_program(cls, program: Model, metadata: Any, device: Any = None) -> Self:
        if device is not None and torch.device(device).type != "cpu":
            raise Error(f"the export is for the cpu, and not for {device}")
        return cls(program, metadata)

    def __call__(self, share_inputs: bool = True, share_outputs: bool = False, **kwargs: Any) -> Any:
        for name, traced in self.metadata.in_constants.items():
            if kwargs.setdefault(name, traced) is not traced and kwargs[name] != traced:
                raise Error(f"{name} is {kwargs[name]!r}, but the export was traced with {traced!r}")
        if missing := [name for name in self._order if name not in kwargs]:
            raise Error(f"the export needs {missing[0]}")
        leaves = pytree.tree_leaves([kwargs[name] for name in self._order])
        return self.unflatten(
            list(self._model._run_flat(tuple(filter(torch.is_tensor, leaves)), as_torch=True))
        )


exporters.register_backend(IngotExporter, IngotRunner)
