"""The decompositions of user-defined operators, as PyTorch's tracers apply them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._native import Error
from .._serve.definitions import Definition, defined
from .._serve.schema import Schema


def find(schema: Schema) -> Any:
    """Returns PyTorch's operator, or None."""
    library, name, overload = schema.target.split(".")
    return getattr(getattr(getattr(torch.ops, library), name, None), overload, None)


def _decompose(operator: Definition, *args: Any, **kwargs: Any) -> Any:
    values = operator.schema.bind(args, kwargs)
    result = operator.schema.call(operator.decomposition, values)
    operator.check_results("decomposition", pytree.tree_leaves(result), operator.result_types(values))
    return result


def decomposer(operator: Definition) -> Callable[..., Any]:
    known = find(operator.schema)
    if known is not None and known._schema.is_mutable:
        raise Error(
            f"{operator.schema.name} writes to an argument, and PyTorch does not decompose such an "
            "operator; call the function in its place"
        )
    return functools.partial(_decompose, operator)


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Returns the decompositions given to PyTorch's operators, in the form that its tracers take."""
    pairs = [(find(operator.schema), operator) for operator in defined.values() if operator.decomposition]
    return {overload: decomposer(operator) for overload, operator in pairs if overload is not None}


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
