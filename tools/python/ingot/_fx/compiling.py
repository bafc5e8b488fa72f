"""Where every way into Ingot ends: from graphs and options to a model. Files need no PyTorch."""

from collections.abc import Mapping
from typing import Any, cast

from .. import _compiler
from .._compiler import Options
from .._native import Error
from .._serve.model import Model
from .calibration import read_samples
from .foreign import ForeignModel
from .graph import Graph


def in_default_dtype(graph: _compiler.Graph, dtype: object) -> _compiler.Graph:
    name = str(dtype).removeprefix("torch.")
    return graph if name == "float32" else graph.with_default_dtype(name)


def options_for_running(given: Mapping[str, Any]) -> Options:
    """For a caller that runs the model itself, so that nobody could give it weights."""
    if given.get("external_weights"):
        raise Error("external_weights is an option of ingot.compile only")
    return Options(**given)


def build(graphs: Mapping[str, Graph], options: Options, threads: int | None = None) -> Model:
    """Makes an entry point of each graph."""
    entries, wrappers = {}, dict[str, Any]()
    try:
        for name, graph in graphs.items():
            entries[name], own = graph._unwrap() if graph._unwrap else (graph._read(), {})
            wrappers.update(own)
        if len(live := [(name, entry) for name, entry in entries.items() if graphs[name]._is_live]) > 1:
            entries.update(zip(dict(live), _compiler.with_states_named_by_memory(live), strict=True))
        if options.calls is not None and entries:
            options.take_samples(read_samples(options.calls, next(iter(entries.values())), wrappers))
        notes = {name: graph._notes for name, graph in graphs.items()}
        for each in notes.values():
            options.metadata = {**each.metadata, **options.metadata}
        artifact = _compiler.compile(
            [
                (name, entry, notes[name].torch_version, notes[name].size_names)
                for name, entry in entries.items()
            ],
            options,
        )
    except Error as error:
        if not (settings := next((graph._settings for graph in graphs.values() if graph._settings), "")):
            raise
        raise Error(f"{error}\nThe model was captured under {settings}.") from None
    is_foreign, metadata, provenance = _compiler.describe_artifact(artifact)
    if is_foreign:
        return cast(Model, ForeignModel(artifact, metadata, provenance))
    return Model(artifact, threads, wrappers)
