"""User-defined operators in PyTorch, whose dispatcher takes wrappers apart before it reaches a kernel."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .._fx.decompositions import decomposer, find
from .._native import Error
from .._serve.arrays import TORCH_NAMES, view_any_tensor
from .._serve.definitions import Definition, defined
from .._serve.schema import Schema


def schema_of(operator: Any) -> str:
    """Takes the result of `torch.library.custom_op`, `torch.ops.mylib.clip` or one of its overloads."""
    overload = getattr(operator, "_opoverload", None) or getattr(operator, "default", operator)
    if not isinstance(overload, torch._ops.OpOverload):
        raise Error(f"expected a schema or a PyTorch operator, but got a {type(operator).__name__}")
    return str(overload._schema)


def _to_tensor(array: Any) -> torch.Tensor:
    tensor = torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor


def _run(name: str, *args: Any, **kwargs: Any) -> Any:
    operator = defined[name]
    values = operator.schema.bind(args, kwargs)
    values |= {key: view_any_tensor(values[key], key) for key in operator.tensors(values)}
    return operator.pack([*map(_to_tensor, operator.run_kernel(values, operator.result_types(values)))])


def _fake(name: str, *args: Any, **kwargs: Any) -> Any:
    operator = defined[name]
    values = operator.schema.bind(args, kwargs)
    types = operator.result_types(values)
    if types is None:
        raise Error(f"{name} needs a shape function to be captured")
    device = next((values[key].device for key in operator.tensors(values)), "cpu")
    dtypes = {short: getattr(torch, full) for short, full in TORCH_NAMES.items()}
    return operator.pack([torch.empty(shape, dtype=dtypes[dtype], device=device) for dtype, shape in types])


def declare(operator: Definition) -> Callable[..., Any]:
    """Returns what to call with tensors. Defines a kernel's operator in PyTorch, if it is not there."""
    if operator.decomposition:
        return decomposer(operator)
    schema = operator.schema
    try:
        parsed = torch._C.parse_schema(schema.text)
    except RuntimeError as error:
        raise Error(f"the schema {schema.text!r} is malformed: {error}") from error
    if find(schema) is None:
        torch.library.define(schema.name, schema.text[schema.text.index("(") :])
        torch.library.impl(schema.name, "default", functools.partial(_run, schema.name))
        torch.library.register_fake(schema.name, functools.partial(_fake, schema.name))
    found: torch._ops.OpOverload[..., Any] = find(schema)
    if found._schema != parsed:
        raise Error(f"PyTorch already has {found._schema}, which differs from {schema.text}")
    return found


def call(schema: Schema, function: Any, values: Mapping[str, Any], as_tensors: bool) -> Any:
    """Calls an operator on tensors and arrays."""
    tensors = {
        key: _to_tensor(value) if isinstance(value, np.ndarray) else value for key, value in values.items()
    }
    result = schema.call(function, tensors)
    if as_tensors:
        return result
    return pytree.tree_map_only(torch.Tensor, lambda tensor: view_any_tensor(tensor, "result"), result)
