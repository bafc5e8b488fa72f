"""The ways to run a model. To add one, write a class and list it in `ENGINES`.

An engine imports its library inside its methods, so that no process loads another engine's thread pool.
"""

import functools
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .cases import Case
from .paths import BUILD
from .results import flatten


class Engine(ABC):
    distribution: str | None = None
    """The PyPI name under which to report its version."""

    def __init__(self, case: Case, threads: int, scratch: Path) -> None:
        self.case = case
        self.threads = threads
        self.scratch = scratch

    def compile(self) -> bool:
        """Does the work that is done ahead of time, and returns whether there is any."""
        return False

    @abstractmethod
    def load(self) -> Callable[[], Any]:
        """Returns a function that calls the model once on the case's inputs."""

    def name_results(self, result: Any) -> dict[str, Any]:
        return flatten(result)


class Eager(Engine):
    distribution = "torch"

    def load(self) -> Callable[[], Any]:
        import torch

        from . import zoo

        torch.set_num_threads(self.threads)
        model = zoo.build(self.case.name, "full")
        if model.weights != self.case.weights():
            raise RuntimeError(f"the cached export has other weights; delete {self.case.folder}")
        # For the rest of the process, so that no call pays for entering it.
        self._mode = torch.inference_mode()
        self._mode.__enter__()
        return functools.partial(model.module, *model.inputs.values())


class Ingot(Engine):
    def compile(self) -> bool:
        command = [
            BUILD / "bin/ingot",
            "compile",
            self.case.program,
            "-o",
            self.scratch / "model.ingot",
            "--no-cache",
        ]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(
                result.stderr.strip() or f"ingot compile ended with status {result.returncode}"
            )
        return True

    def load(self) -> Callable[[], Any]:
        import ingot

        model = ingot.load(self.scratch / "model.ingot", threads=self.threads)
        return functools.partial(model, *self.case.inputs().values())


class OnnxRuntime(Engine):
    distribution = "onnxruntime"

    def compile(self) -> bool:
        import torch

        # This registers the output classes that a saved program refers to.
        import transformers.modeling_outputs  # noqa: F401

        torch.onnx.export(torch.export.load(self.case.program), f=self.scratch / "model.onnx", verbose=False)
        return True

    def load(self) -> Callable[[], Any]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        session = onnxruntime.InferenceSession(self.scratch / "model.onnx", options, ["CPUExecutionProvider"])
        names = [port.name for port in session.get_inputs()]
        return functools.partial(
            session.run, None, dict(zip(names, self.case.inputs().values(), strict=True))
        )

    def name_results(self, result: Any) -> dict[str, Any]:
        return dict(zip(self.case.expected(), result, strict=True))


ENGINES: dict[str, type[Engine]] = {"ingot": Ingot, "eager": Eager, "onnxruntime": OnnxRuntime}
