"""Captures a call with torch.export, or with Dynamo where a subclass defeats export."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from . import _dynamo_graph, _unwrap
from ._api import Graph
from ._isolation import as_module, isolating, restoring
from ._native import Error
from ._program import Nesting, Program, Weight, is_subclass, read
from ._torch_operators import decompose

_WEIGHT_KINDS = {
    InputKind.PARAMETER: "parameter",
    InputKind.BUFFER: "buffer",
    InputKind.CONSTANT_TENSOR: "tensor_constant",
}


def capture_program(exported: ExportedProgram, may_decompose: bool = True) -> Graph:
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
        signature=exported.graph_signature,
    )
    reader = functools.partial(read, program.describe(), list(program.weights.values()))
    examples = pytree.tree_leaves(exported.example_inputs) if exported.example_inputs else []
    values = [node.meta.get("val") for node in exported.graph.nodes]
    if not any(map(is_subclass, [*examples, *values, *tensors.values()])):
        decomposed = decompose(exported) if may_decompose else None
        return Graph(reader) if decomposed is None else capture_program(decomposed, may_decompose=False)
    return Graph(reader, functools.partial(_unwrap.unwrap_program, program, examples))


def _distinct_tensors(arguments: Any) -> Any:
    """Turns arrays into tensors, and keeps export from merging two inputs that are given one example."""
    seen: set[int] = set()

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
        if id(value) in seen:
            return value.detach()
        seen.add(id(value))
        return value

    return pytree.tree_map_only((np.ndarray, torch.Tensor), convert, arguments)


def capture_call(
    model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> Graph:
    module = as_module(model)
    args, kwargs = _distinct_tensors((args, kwargs))
    tensors = [*pytree.tree_leaves((args, kwargs)), *module.parameters(), *module.buffers()]
    subclassed = [tensor for tensor in tensors if is_subclass(tensor)]
    # Only strict export takes nested tensors. It follows writes by itself.
    strict = any(tensor.is_nested for tensor in subclassed)
    try:
        with (restoring if strict else isolating)(module, args, kwargs):
            exported = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict)
    except Exception as error:
        fallback = (
            _dynamo_graph.capture(module, args, kwargs) if subclassed and dynamic_shapes is None else None
        )
        if fallback is None:
            raise Error(f"PyTorch could not trace the model: {type(error).__name__}: {error}") from error
        return Graph(
            functools.partial(read, fallback, ()),
            functools.partial(_unwrap.unwrap_call, module, args, kwargs),
        )
    return capture_program(exported)
