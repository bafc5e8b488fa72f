"""Defining and calling an operator. It imports PyTorch only for tensors."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .._serve.arrays import holds_tensor, is_tensor, view_any_tensor
from .._serve.conversion import Converter, is_converting
from .._serve.definitions import Definition, defined
from .._serve.schema import Schema


class Operator:
    """Defines an operator, or says how to compile one of `torch.library`'s. A later definition replaces it.

    `schema` is a string such as "mylib::clip(Tensor x, float limit) -> Tensor", or a PyTorch operator. Each
    function takes the schema's parameters:

    - `shape` sees a `Port` for each tensor, and returns a `Port` or `(dtype, shape)` for each result. An
      operator that PyTorch already knows needs none.
    - `kernel` sees read-only, contiguous NumPy arrays, and returns arrays. Artifacts call it by name.
    - `decomposition` sees tensors and calls other operators, which are compiled in its place.
    """

    def __init__(
        self,
        schema: Any,
        *,
        shape: Callable[..., Any] | None = None,
        kernel: Callable[..., Any] | None = None,
        decomposition: Callable[..., Any] | None = None,
    ) -> None:
        if not isinstance(schema, str):
            from .torch_operators import schema_of

            schema = schema_of(schema)
        self._definition = Definition(Schema(schema), shape, kernel, decomposition)
        self._torch_operator: Any = None
        if "torch" in sys.modules:
            # Now, because Dynamo cannot trace the defining of an operator.
            self._for_tensors()
        defined[self._definition.schema.name] = self._definition

    def __repr__(self) -> str:
        return f"<ingot.Operator {self._definition.schema.text}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the operator, or records it in a capture. Tensors give tensors, and anything else arrays."""
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            return self._for_tensors()(*args, **kwargs)
        own = self._definition
        values = own.schema.bind(args, kwargs)
        if not is_converting():
            return own.schema.call(own.decomposition or own.require_kernel(), values)
        given_tensors = any(map(holds_tensor, values.values()))
        for name in own.tensors(values):
            if not is_tensor(values[name]) or values[name].is_nested:
                converter = Converter(
                    f"argument '{name}' of {own.schema.name}", partial(view_any_tensor, name=name)
                )
                values[name] = converter.convert(values[name])
        if not given_tensors and not own.decomposition:
            return own.pack(own.run_kernel(values, own.result_types(values)))
        from .torch_operators import call

        return call(own.schema, self._for_tensors(), values, given_tensors)

    def _for_tensors(self) -> Any:
        if self._torch_operator is None:
            from .torch_operators import declare

            self._torch_operator = declare(self._definition)
        return self._torch_operator
