"""User-defined operators (docs/custom-operators.md)."""

import importlib
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._native import Error
from .._serve.arrays import TORCH_NAMES, holds_tensor, is_tensor, short_dtype, view_any_tensor
from .._serve.conversion import Array, Converter, is_converting
from .._serve.ports import Port
from .._serve.schema import Schema

ResultType: TypeAlias = tuple[str, tuple[Any, ...]]
"""A dtype, as "f32", and a shape."""

_NUMBERS: dict[str, Callable[[Any], Any]] = {
    "int": operator.index,
    "SymInt": operator.index,
    "float": float,
    "Scalar": float,
    "bool": bool,
}

# One for the process, as PyTorch's table of operators is: `torch.compile` has no argument to pass it in.
defined: dict[str, "Operator"] = {}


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
        self._schema = Schema(schema if isinstance(schema, str) else _in_torch().schema_of(schema))
        self._shape, self._kernel, self._decomposition = shape, kernel, decomposition
        if kernel and decomposition:
            raise Error(f"{self._schema.name} has both a decomposition and a kernel")
        if not decomposition:
            _check_kernel_schema(self._schema)
        self._torch_operator: Any = None
        if "torch" in sys.modules:
            # Now, because Dynamo cannot trace the defining of an operator.
            self._torch_operator = _in_torch().declare(self)
        defined[self._schema.name] = self

    def __repr__(self) -> str:
        return f"<ingot.Operator {self._schema.text}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the operator, or records it in a capture. Tensors give tensors, and anything else arrays."""
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            return self._for_tensors()(*args, **kwargs)
        values = self._schema.bind(args, kwargs)
        if not is_converting():
            return self._schema.call(self._decomposition or self._require_kernel(), values)
        given_tensors = any(map(holds_tensor, values.values()))
        for name in self._tensors(values):
            if not is_tensor(values[name]) or values[name].is_nested:
                values[name] = self._converter(name).convert(values[name])
        if not given_tensors and not self._decomposition:
            return self._pack(self._run_kernel(values, self._result_types(values)))
        return _in_torch().call(self, values, given_tensors)

    def _for_tensors(self) -> Any:
        if self._torch_operator is None:
            self._torch_operator = _in_torch().declare(self)
        return self._torch_operator

    def _tensors(self, values: Mapping[str, Any]) -> list[str]:
        types = self._schema.types
        return [name for name in types if _is_tensor_type(types[name]) and values[name] is not None]

    def _converter(self, name: str) -> Converter:
        subject = f"argument '{name}' of {self._schema.name}"
        return Converter(subject, lambda tensor: view_any_tensor(tensor, name))

    def _require_kernel(self) -> Callable[..., Any]:
        if self._kernel is None:
            raise Error(f"{self._schema.name} was defined without a kernel, so Python cannot run it")
        return self._kernel

    def _pack(self, results: Sequence[Any]) -> Any:
        if self._schema.returns_list:
            return list(results)
        return tuple(results) if self._schema.returns_many else results[0]

    def _result_types(self, values: Mapping[str, Any]) -> list[ResultType] | None:
        if self._shape is None:
            return None
        ports = {
            name: Port(name, short_dtype(values[name]), tuple(values[name].shape), False)
            for name in self._tensors(values)
        }
        given = self._schema.call(self._shape, {**values, **ports})
        return [self._as_type(item) for item in (given if self._schema.returns_many else [given])]

    def _as_type(self, item: Any) -> ResultType:
        match item:
            case Port(dtype=dtype, shape=shape) | (str() as dtype, [*shape]) if dtype in TORCH_NAMES:
                return dtype, tuple(shape)
        raise Error(
            f"the shape function of {self._schema.name} gives {item!r}, "
            "but must give a dtype and a shape, such as ('f32', (2, 3)), for each result"
        )

    def _run_kernel(self, values: Mapping[str, Any], types: Sequence[ResultType] | None) -> list[Array]:
        """Every route to the kernel ends here, so it sees the same types on each."""
        plain = {name: _plain(self._schema.types[name], value) for name, value in values.items()}
        given = self._schema.call(self._require_kernel(), plain)
        items = given if self._schema.returns_many else [given]
        if not isinstance(items, list | tuple):
            raise Error(f"the kernel of {self._schema.name} must return a tuple of arrays")
        results = [np.asarray(item, order="C") for item in items]
        self._check_results("kernel", results, types)
        return results

    def _check_results(self, source: str, results: Sequence[Any], types: Sequence[ResultType] | None) -> None:
        found = [(short_dtype(result), tuple(result.shape)) for result in results]
        if types is not None and found != list(types):
            name = self._schema.name
            raise Error(f"the {source} of {name} gives {_describe(found)}, but must give {_describe(types)}")

    def _serve(self, inputs: Sequence[Array | None], types: Sequence[ResultType]) -> list[Array]:
        """Answers an artifact's call, in which every argument is an array."""
        declared = self._schema.types
        if len(inputs) != len(declared):
            raise Error(f"the model passes {len(inputs)} arguments, but the schema is {self._schema.text}")
        values = {name: _decode(declared[name], array) for name, array in zip(declared, inputs, strict=True)}
        return self._run_kernel(values, types)


def _in_torch() -> Any:
    return importlib.import_module(".torch_operators", __package__)


def _is_tensor_type(type_name: str) -> bool:
    return type_name.startswith("Tensor") and "[" not in type_name


def _element_type(type_name: str) -> str:
    return type_name.partition("[")[0].removesuffix("?")


def _check_kernel_schema(schema: Schema) -> None:
    for name, type_name in schema.types.items():
        if "!" in type_name:
            raise Error(
                f"the kernel {schema.name} cannot write its parameter '{name}': "
                "return the new value, or give a decomposition"
            )
        if type_name.removesuffix("?") not in ("Tensor", "str") and _element_type(type_name) not in _NUMBERS:
            raise Error(
                f"the kernel {schema.name} cannot take the {type_name} '{name}': "
                "kernels take tensors, strings, numbers and lists of numbers"
            )


def _describe(types: Sequence[ResultType]) -> str:
    return ", ".join(f"{dtype}{list(shape)}" for dtype, shape in types)


def _decode(type_name: str, array: Array | None) -> Any:
    if array is None or _is_tensor_type(type_name):
        return array
    return array.tobytes().decode() if type_name.startswith("str") else array.tolist()


def _plain(type_name: str, value: Any) -> Any:
    """The schema decides an argument's type, not the caller: a `float` given as 2 arrives as 2.0."""
    if value is None or type_name.startswith("str"):
        return value
    if _is_tensor_type(type_name):
        array = np.require(value, value.dtype.newbyteorder("="), ["C", "A", "E"]).view()
        array.flags.writeable = False
        return array
    number = _NUMBERS[_element_type(type_name)]
    return [number(item) for item in value] if "[" in type_name else number(value)


def find_kernel(name: str) -> Callable[..., list[Array]]:
    """The extension asks for each of a model's kernels before a call."""
    if name not in defined or defined[name]._kernel is None:
        raise Error(
            f"the model calls the kernel {name}, which is not registered; ingot.Operator registers one"
        )
    return defined[name]._serve


def kernel_schemas() -> list[str]:
    """The compiler's extension asks which operators compile to calls of kernels."""
    return [op._schema.text for op in defined.values() if not op._decomposition]
