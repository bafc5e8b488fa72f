"""Loading and calling a compiled model."""

import json
import os
from collections.abc import Sequence
from typing import Any

from . import _arrays
from ._arguments import Signature
from ._native import Error, Runner
from ._ports import Port
from ._results import make_builder, tree_from_names

_MOST_THREADS = 512


class Model(Runner):
    """A compiled model, made by `load`. Call it as you would the original, from any number of threads."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def __init__(self, path: str | os.PathLike[str], threads: int | None = None) -> None:
        if threads is not None and not 1 <= threads <= _MOST_THREADS:
            raise Error(f"threads is {threads}, but must be from 1 to {_MOST_THREADS}, or None")
        encoded = os.fsencode(path)
        if b"\0" in encoded:
            raise Error(f"the path {path!r} has a NUL character")
        super().__init__(encoded, threads or 0)
        inputs, outputs, input_tree, output_tree = self._describe()
        self.inputs, self.outputs = tuple(map(Port._make, inputs)), tuple(map(Port._make, outputs))
        names = [port.name for port in self.outputs]
        try:
            self._signature = Signature(json.loads(input_tree or "null"), [port.name for port in self.inputs])
            results = json.loads(output_tree) if output_tree else tree_from_names(names)
            self._build = make_builder(results, {name: index for index, name in enumerate(names)})
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Error(f"{os.fspath(path)}: the calling convention is malformed: {error!r}") from error
        self._has_bf16 = any(port.dtype == "bf16" for port in self.outputs)
        self._allow_shortcuts(self._signature.is_flat, [results] == names and not self._has_bf16)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<ingot.Model ({inputs}) -> ({outputs})>"

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The general form of `__call__`, which falls back on it."""
        values = self._signature.flatten(args, kwargs)
        outputs = self._run(values, False)
        if outputs is None:
            with _arrays.staged(values, self.inputs) as arrays:
                outputs = self._run(arrays, any(map(_arrays.is_tensor, values)))
        assert outputs is not None
        return self._nest(outputs)

    def _nest(self, outputs: Sequence[Any]) -> Any:
        return self._build([*map(_arrays.widen_bf16, outputs)] if self._has_bf16 else outputs)


def load(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Loads an artifact. By default calls use as many threads as the process's affinity and quota allow."""
    return Model(path, threads)
