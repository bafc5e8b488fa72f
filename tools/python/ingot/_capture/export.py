"""Captures a call with torch.export, or with Dynamo where a subclass defeats export."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram, ShapesCollection
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from .._fx.decompositions import decompose
from .._fx.graph import Graph, Notes
from .._fx.program import Nesting, Program, SizeGuard, Weight, has_unreadable_values, read
from .._native import Error
from .._serve.arrays import refuse_torch_function
from .._serve.subclasses import is_subclass
from . import carried, dynamo_graph, size_branches, unwrap
from .hidden_branches import RecordingHiddenBranches
from .isolation import UnownedStateError, adopting, as_module, isolating
from .python_state import restoring
from .small_sizes import guard_branches
from .stand_ins import standing_in
from .strides import RecordingStrideUse, drop_needless_copies

_WEIGHT_KINDS = {
    InputKind.PARAMETER: "parameter",
    InputKind.BUFFER: "buffer",
    InputKind.CONSTANT_TENSOR: "tensor_constant",
}


def _unusual_settings() -> str:
    """Names what makes PyTorch choose other dtypes than a graph's operators imply, and the way forward."""
    if any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
        return "torch.autocast, which a graph does not record; capture outside it, and cast the model instead"
    if (dtype := torch.get_default_dtype()) != torch.float32:
        return f"the default dtype {dtype}; if a dtype above is at fault, state it in the model"
    return ""


def _check_subclasses(values: Iterable[Any]) -> None:
    for value in values:
        if not is_subclass(value):
            refuse_torch_function(value, "an argument or a weight")


def _size_names(exported: ExportedProgram) -> dict[str, str]:
    """What each `Dim` was called, which export remembers only for its own error messages."""
    names = {}
    for node in exported.graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        for size in value.shape if isinstance(value, torch.Tensor) and not value.is_nested else [value]:
            if not isinstance(size, torch.SymInt) or (environment := size.node.shape_env) is None:
                continue
            for symbol in size.node.expr.free_symbols:
                for source in environment.var_to_sources.get(symbol, ()):
                    formula = environment.source_name_to_debug_name.get(source.name, source.name)
                    if name := re.fullmatch(r"(?:\d+\*)?([^\W\d]\w*)(?: [+-] \d+)?", formula):
                        names[str(symbol)] = name[1]
    return names


def capture_program(
    exported: ExportedProgram, size_guards: Sequence[SizeGuard] = (), *, may_decompose: bool = True
) -> Graph:
    tensors: dict[Any, Any] = {**exported.constants, **exported.state_dict}
    call = exported.module_call_graph[0].signature
    assert call is not None
    program = Program(
        exported.graph_module,
        Nesting(call.in_spec),
        Nesting(call.out_spec),
        weights={
            spec.arg.name: Weight(_WEIGHT_KINDS[spec.kind], str(spec.target), tensors[spec.target])
            for spec in exported.graph_signature.input_specs
            if spec.kind in _WEIGHT_KINDS
        },
        names=call.forward_arg_names or (),
        ranges=exported.range_constraints,
        # Those on the inside of a nested tensor name no argument.
        guards=[guard for guard in exported._guards_code if "<ephemeral" not in guard],
        size_guards=size_guards,
        signature=exported.graph_signature,
    )
    reader = functools.partial(
        read, program.describe(), list(program.weights.values()), program.default_dtype
    )
    examples = pytree.tree_leaves(exported.example_inputs) if exported.example_inputs else []
    _check_subclasses([*examples, *tensors.values()])
    settings = _unusual_settings()
    # `torch.export.load` leaves this mark.
    is_live = "treespec_namedtuple_fields" not in exported.graph_module.meta
    values = [node.meta.get("val") for node in exported.graph.nodes]
    notes = Notes(str(torch.__version__), _size_names(exported))
    if not any(map(is_subclass, [*examples, *values, *tensors.values()])):
        decomposed = decompose(exported) if may_decompose else None
        if decomposed is None:
            unreadable = [
                each.tensor for each in program.weights.values() if has_unreadable_values(each.tensor)
            ]
            return Graph(reader, settings=settings, is_live=is_live, unreadable=unreadable, notes=notes)
        return capture_program(decomposed, size_guards, may_decompose=False)
    return Graph(
        reader,
        functools.partial(unwrap.unwrap_program, program, examples),
        settings,
        is_live=is_live,
        notes=notes,
    )


def distinct_tensors(arguments: Any) -> Any:
    """Turns arrays into tensors, and tensors into new objects.

    Export knows tensors by identity. It would take an example for any other argument, buffer or global that
    is the same object.
    """

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
        refuse_torch_function(None if is_subclass(value) else value, "an argument or a weight")
        alias = value.detach().requires_grad_(value.requires_grad and not value.is_inference())
        vars(alias).update(vars(value) | vars(alias))
        return alias

    return pytree.tree_map_only((np.ndarray, torch.Tensor), convert, arguments)


class Capture(NamedTuple):
    graph: Graph
    module: torch.nn.Module
    """What was traced. It owns all the state that the call assigns."""
    exported: ExportedProgram | None
    """None where only Dynamo could trace the call."""


def capture_call(
    model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> Capture:
    module = as_module(model)
    if isinstance(dynamic_shapes, ShapesCollection):
        # It knows the examples by their identity.
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)  # type: ignore[no-untyped-call]
    args, kwargs = distinct_tensors((args, kwargs))
    try:
        return _capture_module(module, args, kwargs, dynamic_shapes)
    except UnownedStateError as error:
        module = adopting(module, error.modules)
    return _capture_module(module, args, kwargs, dynamic_shapes)


def _export(
    module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any, *, strict: bool
) -> tuple[ExportedProgram, list[SizeGuard]]:
    def export() -> tuple[ExportedProgram, carried.Changes]:
        trace = functools.partial(torch.export.export, module, args, kwargs, dynamic_shapes=dynamic_shapes)
        if strict:
            with restoring(module, args, kwargs):
                return trace(strict=True), carried.Changes()
        with (
            standing_in(),
            isolating(module, args, kwargs),
            carried.watching(module) as changes,
            RecordingStrideUse(),
        ):
            return trace(strict=False), changes

    if dynamic_shapes is None:
        path, (exported, changes) = size_branches.Path(), export()
    else:
        with size_branches.recording() as path, nullcontext() if strict else RecordingHiddenBranches(path):
            exported, changes = export()
    if changes.names or changes.contents:
        carried.check_later_calls(module, exported, changes, export)
    guards = guard_branches(exported, path, lambda: export()[0])
    if not strict:
        drop_needless_copies(exported)
    return exported, guards


def _capture_module(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> Capture:
    tensors = [*pytree.tree_leaves((args, kwargs)), *module.parameters(), *module.buffers()]
    _check_subclasses(tensors)
    subclassed = [tensor for tensor in tensors if is_subclass(tensor)]
    # Only strict export takes nested tensors. It follows writes by itself.
    strict = any(tensor.is_nested for tensor in subclassed)
    try:
        exported, guards = _export(module, args, kwargs, dynamic_shapes, strict=strict)
    except Error:
        raise
    except Exception as error:
        fallback = (
            dynamo_graph.capture(module, args, kwargs) if subclassed and dynamic_shapes is None else None
        )
        if fallback is None:
            raise Error(f"PyTorch could not trace the model: {type(error).__name__}: {error}") from error
        graph = Graph(
            functools.partial(read, fallback, ()),
            functools.partial(unwrap.unwrap_call, module, args, kwargs),
            _unusual_settings(),
            is_live=True,
        )
        return Capture(graph, module, None)
    return Capture(capture_program(exported, guards), module, exported)
