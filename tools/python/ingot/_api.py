"""The functions that take a model. PyTorch and the compiler are imported only once they are needed."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from ._capture.keywords import may_take, refusing_ambiguous_keywords
from ._fx.graph import Graph, Notes
from ._fx.placement import architecture_of, gpu_of, loading_on
from ._native import Error
from ._serve.digests import digest_of_data
from ._serve.extras import require, require_compiler
from ._serve.model import Model, check_threads, encode_path
from ._verify.report import Report


def _is_program(model: Any) -> bool:
    export = sys.modules.get("torch.export")
    return export is not None and isinstance(model, export.ExportedProgram)


@refusing_ambiguous_keywords
def capture(model: Any, /, *args: Any, dynamic_shapes: Any = None, **kwargs: Any) -> Graph:
    """Traces a module or a function on example arguments, or reads an ExportedProgram or a model file.

    `dynamic_shapes` says which sizes may vary, as for `torch.export.export`. Neither the arguments nor the
    module's state change.
    """
    return _capture(model, args, kwargs, dynamic_shapes)


def _capture(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any) -> Graph:
    require_compiler()
    if not _is_program(model) and not isinstance(model, Graph | str | os.PathLike):
        if not callable(model) or isinstance(model, Model):
            raise Error(
                f"the model is a {type(model).__name__}, but must be a module, a function, a graph, an "
                "ExportedProgram or a path"
            )
        require("torch", "capturing a module or a function", "torch")
        from ._capture.export import capture_call

        return capture_call(model, args, kwargs, dynamic_shapes).graph
    if args or kwargs or dynamic_shapes is not None:
        raise Error("the model is captured already, so it takes no example arguments or dynamic_shapes")
    if isinstance(model, Graph):
        return model
    if _is_program(model):
        from ._capture.export import capture_program

        return capture_program(model)
    from . import _compiler
    from ._fx.compiling import in_default_dtype

    graph, version, files = _compiler.Graph.load(encode_path(model))
    metadata = {}
    for name, content in files.items():
        with suppress(UnicodeDecodeError):
            metadata[name.decode()] = content.decode()
    # A file records no default dtype, so PyTorch would run it under this process's.
    if torch := sys.modules.get("torch"):
        graph = in_default_dtype(graph, torch.get_default_dtype())
    return Graph(lambda: graph, notes=Notes(version, metadata=metadata))


@refusing_ambiguous_keywords
def compile(
    model: Any,
    /,
    *args: Any,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    compile_cache: bool = True,
    precision: Literal["f32", "bf16"] | None = None,
    quantize: Literal["int8", "int4"] | None = None,
    calibrate: Iterable[Any] | None = None,
    tune: bool = False,
    external_weights: bool = False,
    cpus: Sequence[str] = (),
    gpus: Sequence[str] = (),
    tf32: bool = False,
    metadata: Mapping[str, str] | None = None,
    **kwargs: Any,
) -> Model:
    """Compiles whatever `capture` takes, or a graph. `threads` is as for `load`.

    A dict of graphs, programs or paths gives one entry point for each, and they share weights and state.
    With `compile_cache=False` the on-disk cache is neither read nor written. `precision`, `quantize`, `tune`,
    `external_weights` and `cpus` are the command's flags of those names. `calibrate` gives calls of the first
    entry point, each a tuple of arguments or a dict of keywords. `gpus`, such as `["sm_90"]`, compiles for
    CUDA and loads the result on the GPU; `tf32` is then `--tf32`. A model that is on a GPU is compiled for
    that one, unless `cpus` is given. The artifact keeps `metadata`.
    """
    given = dict(locals())
    require_compiler()
    from ._compiler import Options
    from ._fx.compiling import build

    check_threads(threads)
    gpu = None if cpus else gpu_of([model, args, kwargs])
    if gpu is not None and not gpus:
        given["gpus"] = architecture_of(gpu)
    options = Options(**{name: given[name] for name in Options.names})
    models = model if isinstance(model, Mapping) else {"forward": model}
    graphs = {name: _capture(each, args, kwargs, dynamic_shapes) for name, each in models.items()}
    with loading_on(gpu):
        return build(graphs, options, threads)


@refusing_ambiguous_keywords
def verify(model: Any, /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> Report:
    """Compiles a module or a function, and compares its results and intermediate values with eager PyTorch's.

    `tolerance` is the error allowed in floats, as a share of a value's largest element. Options of `compile`,
    such as `quantize`, apply unless the model takes an argument of that name. Neither the arguments nor the
    module's state change.
    """
    if not callable(model) or _is_program(model):
        raise Error("verify needs a module or a function to run eagerly; for a file, use `ingot verify`")
    require_compiler()
    from ._compiler import Options
    from ._fx.compiling import options_for_running
    from ._verify.comparison import compare_with_eager

    names = [name for name in Options.names if name in kwargs and not may_take(model, len(args), name)]
    options = options_for_running({name: kwargs.pop(name) for name in names})
    return compare_with_eager(model, args, kwargs, options, tolerance)


def digest(value: Any) -> str:
    """Returns 32 hexadecimal digits for a tensor, an array, a graph or a compiled model.

    A tensor's cover its subclass's name, its dtype, shape and values, and neither strides nor addresses.
    """
    return value._digest() if isinstance(value, Model | Graph) else digest_of_data(value)
