"""Capturing and compiling. PyTorch and the compiler are imported only once they are needed."""

import importlib.util
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._capture.keywords import refusing_ambiguous_keywords
from ._native import Error
from ._serve.model import Model, check_threads, encode_path
from ._serve.trees import Wrappers

if TYPE_CHECKING:
    from . import _compiler

Reader: TypeAlias = Callable[[], "_compiler.Graph"]
Unwrapper: TypeAlias = Callable[[], tuple["_compiler.Graph", Wrappers]]


class Graph:
    """A captured graph, made by `capture`. It shares the model's weights."""

    def __init__(
        self, read: Reader, unwrap: Unwrapper | None = None, settings: str = "", *, is_live: bool = False
    ) -> None:
        # Read anew for each use, because PyTorch may have moved a weight's memory since the last.
        self._read = read
        self._unwrap = unwrap
        self._settings = settings
        # Whether the weights are the module's own tensors, and not copies from a file.
        self._is_live = is_live

    def __str__(self) -> str:
        return self.text()

    def text(self, *, verbose: bool = False) -> str:
        """Returns the graph text. `verbose` adds what each tensor subclass says of itself."""
        return self._read().text(verbose)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON if the path ends in .json and text otherwise, and the weights in a file beside it."""
        encoded = encode_path(path)
        if encoded.endswith((b".pt2", b".ingot")):
            raise Error(f"{os.fspath(path)}: a graph is saved as text (.fx) or JSON (.json)")
        self._read().save(encoded, encoded.endswith(b".json"))


def _require_compiler() -> None:
    if importlib.util.find_spec("._compiler", __package__) is None:
        raise Error("this ingot package was built without its compiler, so it only loads and runs artifacts")


@refusing_ambiguous_keywords
def capture(model: Any, /, *args: Any, dynamic_shapes: Any = None, **kwargs: Any) -> Graph:
    """Traces a module or a function on example arguments, or reads an ExportedProgram or a model file.

    `dynamic_shapes` says which sizes may vary, as for `torch.export.export`. Neither the arguments nor the
    module's state change.
    """
    return _capture(model, args, kwargs, dynamic_shapes)


def _capture(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any) -> Graph:
    _require_compiler()
    export = sys.modules.get("torch.export")
    is_program = export is not None and isinstance(model, export.ExportedProgram)
    if not is_program and not isinstance(model, Graph | str | os.PathLike):
        if not callable(model) or isinstance(model, Model):
            raise Error(
                f"the model is a {type(model).__name__}, but must be a module, a function, a graph, an "
                "ExportedProgram or a path"
            )
        from ._capture.export import capture_call

        return capture_call(model, args, kwargs, dynamic_shapes)
    if args or kwargs or dynamic_shapes is not None:
        raise Error("the model is captured already, so it takes no example arguments or dynamic_shapes")
    if isinstance(model, Graph):
        return model
    if is_program:
        from ._capture.export import capture_program

        return capture_program(model)
    from . import _compiler

    graph = _compiler.Graph.load(encode_path(model))
    # A file records no default dtype, so PyTorch would run it under this process's.
    if (torch := sys.modules.get("torch")) and (dtype := torch.get_default_dtype()) != torch.float32:
        graph = graph.with_default_dtype(str(dtype).removeprefix("torch."))
    return Graph(lambda: graph)


@refusing_ambiguous_keywords
def compile(
    model: Any,
    /,
    *args: Any,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    compile_cache: bool = True,
    quantize: Literal["int8", "int4"] | None = None,
    external_weights: bool = False,
    cpus: Sequence[str] = (),
    gpus: Sequence[str] = (),
    tf32: bool = False,
    **kwargs: Any,
) -> Model:
    """Compiles whatever `capture` takes, or a graph. `threads` is as for `load`.

    A dict of graphs, programs or paths gives one entry point for each, and they share weights and state.
    With `compile_cache=False` the on-disk cache is neither read nor written. `quantize`, `external_weights`
    and `cpus` are the command's `--quantize`, `--external-weights` and `--cpu`. `gpus`, such as `["sm_90"]`,
    compiles for CUDA and loads the result on the GPU; `tf32` is then `--tf32`.
    """
    _require_compiler()
    from . import _compiler

    check_threads(threads)
    if quantize not in (None, "int8", "int4"):
        raise Error(f"quantize is {quantize!r}, but must be 'int8', 'int4' or None")
    if tf32 and not gpus:
        raise Error("tf32 needs gpus")
    models = model if isinstance(model, Mapping) else {"forward": model}
    graphs = {name: _capture(each, args, kwargs, dynamic_shapes) for name, each in models.items()}
    entries, wrappers = [], dict[str, Any]()
    try:
        for name, graph in graphs.items():
            plain, own = graph._unwrap() if graph._unwrap else (graph._read(), {})
            entries.append((name, plain))
            wrappers.update(own)
        if len(live := [entry for entry in entries if graphs[entry[0]]._is_live]) > 1:
            renamed = dict(zip(dict(live), _compiler.with_states_named_by_memory(live), strict=True))
            entries = list((dict(entries) | renamed).items())
        processors = [cpus] if isinstance(cpus, str) else list(cpus)
        architectures = [gpus] if isinstance(gpus, str) else list(gpus)
        artifact = _compiler.compile(
            entries,
            quantize or "",
            bool(external_weights),
            processors,
            bool(compile_cache),
            architectures,
            bool(tf32),
        )
    except Error as error:
        if not (settings := next((graph._settings for graph in graphs.values() if graph._settings), "")):
            raise
        raise Error(f"{error}\nThe model was captured under {settings}.") from None
    return Model(artifact, threads, wrappers)
