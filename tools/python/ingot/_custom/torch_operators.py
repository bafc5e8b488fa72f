"""User-defined operators in PyTorch, whose dispatcher takes wrappers apart before it reaches a kernel."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .._native import Error
from .._serve.arrays import TORCH_NAMES, view_any_tensor
from .._serve.schema import Schema
from .operators import Operator, defined


def schema_of(operator: Any) -> str:
    """Takes the result of `torch.library.custom_op`, `torch.ops.mylib.clip` or one of its overloads."""
    overload = getattr(operator, "_opoverload", None) or getattr(operator, "default", operator)
    if not isinstance(overload, torch._ops.OpOverload):
        raise Error(f"expected a schema or a PyTorch operator, but got a {type(operator).__name__}")
    return str(overload._schema)


def _find(schema: Schema) -> Any:
    """Returns PyTorch's operator, or None."""
    library, name, overload = schema.target.split(".")
    return getattr(getattr(getattr(torch.ops, library), name, None), overload, None)


def _to_tensor(array: Any) -> torch.Tensor:
    tensor = torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor


def _run(name: str, *args: Any, **kwargs: Any) -> Any:
    operator = defined[name]
    values = operator._schema.bind(args, kwargs)
    values |= {key: view_any_tensor(values[key], key) for key in operator._tensors(values)}
    return operator._pack([*map(_to_tensor, operator._run_kernel(values, operator._result_types(values)))])


def _fake(name: str, *args: Any, **kwargs: Any) -> Any:
    operator = defined[name]
    values = operator._schema.bind(args, kwargs)
    types = operator._result_types(values)
    if types is None:
        raise Error(f"{name} needs a shape function to be captured")
    device = next((values[key].device for key in operator._tensors(values)), "cpu")
    dtypes = {short: getattr(torch, full) for short, full in TORCH_NAMES.items()}
    return operator._pack([torch.empty(shape, dtype=dtypes[dtype], device=device) for dtype, shape in types])


def _decompose(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    values = operator._schema.bind(args, kwargs)
    result = operator._schema.call(operator._decomposition, values)
    operator._check_results("decomposition", pytree.tree_leaves(result), operator._result_types(values))
    return result


def declare(operator: Operator) -> Callable[..., Any]:
    """Returns what to call with tensors. Defines a kernel's operator in PyTorch, if it is not there."""
    if operator._decomposition:
        known = _find(operator._schema)
        if known is not None and known._schema.is_mutable:
            raise Error(
                f"{operator._schema.name} writes to an argument, and PyTorch does not decompose such an "
                "operator; call the function in its place"
            )
        return functools.partial(_decompose, operator)
    schema = operator._schema
    try:
        parsed = torch._C.parse_schema(schema.text)
    except RuntimeError as error:
        raise Error(f"the schema {schema.text!r} is malformed: {error}") from error
    if _find(schema) is None:
        torch.library.define(schema.name, schema.text[schema.text.index("(") :])
        torch.library.impl(schema.name, "default", functools.partial(_run, schema.name))
        torch.library.register_fake(schema.name, functools.partial(_fake, schema.name))
    found: torch._ops.OpOverload[..., Any] = _find(schema)
    if found._schema != parsed:
        raise Error(f"PyTorch already has {found._schema}, which differs from {schema.text}")
    return found


def call(operator: Operator, values: Mapping[str, Any], as_tensors: bool) -> Any:
    """Calls an operator on tensors and arrays."""
    tensors = {
        key: _to_tensor(value) if isinstance(value, np.ndarray) else value for key, value in values.items()
    }
    result = operator._schema.call(operator._for_tensors(), tensors)
    if as_tensors:
        return result
    return pytree.tree_map_only(torch.Tensor, lambda tensor: view_any_tensor(tensor, "result"), result)


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Returns the decompositions given to PyTorch's operators, in the form that its tracers take."""
    pairs = [(_find(operator._schema), operator) for operator in defined.values() if operator._decomposition]
    return {overload: operator._for_tensors() for overload, operator in pairs if overload is not None}


def decompose(exported: torch.export.ExportedProgram) -> Any:
    """Applies `decompositions` to a program. Returns None if it calls none of those operators."""
    table = decompositions()
    graphs = [module.graph for module in exported.graph_module.modules() if hasattr(module, "graph")]
    if not any(node.target in table for graph in graphs for node in graph.nodes):
        return None
    try:
        return exported.run_decompositions(table)
    except Exception as error:
        raise Error(f"PyTorch could not trace a decomposition: {type(error).__name__}: {error}") from error
