"""Loading and calling a compiled model."""

import inspect
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from .._native import Error, Program, Runner
from .adapters import merge_adapter
from .arguments import Signature
from .arrays import holds_tensor, refuse_torch_function, staged, widen_bf16
from .conversion import Array
from .engines import ray_cpu_share, teach_pydra
from .gpu import is_on_gpu, run_on_gpu
from .ports import Port
from .results import make_builder, tree_from_names
from .subclasses import Wrappers
from .weights import ReadWeights, Weights, migrate_pickled, read_weights

MOST_THREADS = 512


def check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise Error(f"threads is {threads}, but must be from 1 to {MOST_THREADS}, or None")


def encode_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error(f"the path {path!r} has a NUL character")
    return encoded


class EntryPoint(Runner):
    """One function of a compiled model. Call it as you would the original, from any thread."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    def _read_convention(self, wrappers: Wrappers) -> None:
        inputs, outputs, input_tree, output_tree = self._describe()
        self.inputs, self.outputs = tuple(map(Port._make, inputs)), tuple(map(Port._make, outputs))
        names = [port.name for port in self.outputs]
        try:
            self._signature = Signature(
                json.loads(input_tree or "null"), [port.name for port in self.inputs], wrappers
            )
            results = json.loads(output_tree) if output_tree else tree_from_names(names)
            self._build = make_builder(results, {name: index for index, name in enumerate(names)}, wrappers)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Error(f"the calling convention is malformed: {error!r}") from error
        self._has_bf16 = any(port.dtype == "bf16" for port in self.outputs)
        self._allow_shortcuts(self._signature.is_flat, [results] == names and not self._has_bf16)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<ingot.{type(self).__name__} ({inputs}) -> ({outputs})>"

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The general form of `__call__`, which falls back on it."""
        return self._nest(self._run_flat(self._signature.flatten(args, kwargs)))

    def _run_flat(
        self, values: tuple[Any, ...], *, as_torch: bool = False, to_host: bool = False
    ) -> tuple[Any, ...]:
        outputs = self._run(values, as_torch)
        if outputs is None:
            # Under `torch.compile`, Dynamo has applied the subclass's rules already.
            for value, port in () if as_torch else zip(values, self.inputs, strict=True):
                refuse_torch_function(value, f"input '{port.name}'")
            if self._is_on_gpu and any(map(is_on_gpu, values)):
                return run_on_gpu(self, values, self.inputs, self.outputs, to_host=to_host)
            with staged(values, self.inputs) as arrays:
                outputs = self._run(arrays, as_torch or any(map(holds_tensor, values)))
        assert outputs is not None
        return outputs

    def _nest(self, outputs: Sequence[Any]) -> Any:
        return self._build([*map(widen_bf16, outputs)] if self._has_bf16 else outputs)


class Model(EntryPoint):
    """A compiled model, made by `compile` or `load`. Calling it calls its first entry point."""

    external_weights: tuple[Port, ...]
    """What `load` or `with_weights` must be given, if the model was compiled without its weights."""

    def __init__(
        self,
        artifact: Array | Program,
        threads: int | None,
        wrappers: Wrappers,
        weights: ReadWeights | None = None,
    ) -> None:
        """Stored pickles call this. Only those of earlier versions give `weights`."""
        program = artifact if isinstance(artifact, Program) else Program.from_bytes(artifact)
        if weights is not None:
            program = migrate_pickled(program, weights)
        super().__init__(program, threads or min(ray_cpu_share() or 0, MOST_THREADS))
        self._threads, self._wrappers = threads, wrappers
        self._read_convention(wrappers)
        self._entry_names, external = self._describe_program()
        self.external_weights = tuple(map(Port._make, external))
        # Workflow engines take a model for a function, and would mistake the class's annotations for its own.
        self.__name__, self.__annotations__ = self._entry_names[0], {}
        teach_pydra()

    @cached_property
    def entries(self) -> Mapping[str, EntryPoint]:
        """The entry points by name. They share the model's weights and state."""
        entries = {name: EntryPoint(self, index) for index, name in enumerate(self._entry_names)}
        for entry in entries.values():
            entry._read_convention(self._wrappers)
        return MappingProxyType(entries)

    def _notes(self, table: int) -> Mapping[str, str]:
        notes = self._program.notes()[table].items()
        return MappingProxyType(
            {os.fsdecode(key): value.decode(errors="surrogateescape") for key, value in notes}
        )

    @cached_property
    def metadata(self) -> Mapping[str, str]:
        """The notes that were given to `compile`, and the extra files of a .pt2."""
        return self._notes(0)

    @cached_property
    def provenance(self) -> Mapping[str, str]:
        """The source's digest, the version of PyTorch that exported it, and the compile options."""
        return self._notes(1)

    def with_weights(self, weights: Weights) -> "Model":
        """Returns the same code with other external weights: a `state_dict`, or a checkpoint's path.

        If this model has weights, those that are not given stay, and the two models share them.
        """
        return self._copy_onto(self._program.with_weights(read_weights(weights)))

    def with_adapter(self, folder: str | os.PathLike[str]) -> "Model":
        """Returns this model with a LoRA adapter, as PEFT saves it, merged into its external weights."""
        merged = merge_adapter(Path(folder), self._program, self.external_weights)
        return self._copy_onto(self._program.with_weights(merged))

    def _copy_onto(self, program: Program) -> "Model":
        model = Model(program, self._threads, self._wrappers)
        model._take_state_of(self)
        return model

    def __copy__(self) -> "Model":
        """Shares the weights, which never change, and copies the state."""
        return self._copy_onto(self._program)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        return self.__copy__()

    @property
    def __signature__(self) -> inspect.Signature:
        teach_pydra()
        return self._signature.describe()

    def __bytes_repr__(self, cache: Any) -> Iterator[bytes]:
        """Pydra hashes a model through this."""
        teach_pydra()
        yield f"ingot.Model:{self._digest()}".encode()

    def __reduce__(self) -> tuple[Any, ...]:
        teach_pydra()
        return Model, (self._to_artifact(), self._threads, self._wrappers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an artifact that holds the weights that the model was given, and its present state."""
        encoded = encode_path(path)
        if (target := Path(os.fsdecode(encoded))).exists() and not target.is_file():
            raise Error(f"{os.fsdecode(path)}: is not a regular file")
        self._save(encoded)


def load(
    path: str | os.PathLike[str], threads: int | None = None, *, weights: Weights | None = None
) -> Model:
    """Loads an artifact. By default calls use as many threads as the process's affinity and quota allow.

    `weights` is as for `Model.with_weights`.
    """
    check_threads(threads)
    program = Program.load(encode_path(path))
    try:
        return Model(program if weights is None else program.with_weights(read_weights(weights)), threads, {})
    except Error as error:
        raise Error(f"{os.fsdecode(path)}: {error}") from None
