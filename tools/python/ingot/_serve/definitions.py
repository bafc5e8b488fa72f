"""The user-defined operators of this process, and running their kernels on arrays."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._native import Error
from .arrays import TORCH_NAMES, short_dtype
from .conversion import Array
from .ports import Port
from .schema import Schema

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
defined: dict[str, "Definition"] = {}


@dataclass
class Definition:
    """What an `Operator` was given."""

    schema: Schema
    shape: Callable[..., Any] | None
    kernel: Callable[..., Any] | None
    decomposition: Callable[..., Any] | None

    def __post_init__(self) -> None:
        if self.kernel and self.decomposition:
            raise Error(f"{self.schema.name} has both a decomposition and a kernel")
        if not self.decomposition:
            _check_kernel_schema(self.schema)

    def tensors(self, values: Mapping[str, Any]) -> list[str]:
        types = self.schema.types
        return [name for name in types if _is_tensor_type(types[name]) and values[name] is not None]

    def require_kernel(self) -> Callable[..., Any]:
        if self.kernel is None:
            raise Error(f"{self.schema.name} was defined without a kernel, so Python cannot run it")
        return self.kernel

    def pack(self, results: Sequence[Any]) -> Any:
        if self.schema.returns_list:
            return list(results)
        return tuple(results) if self.schema.returns_many else results[0]

    def result_types(self, values: Mapping[str, Any]) -> list[ResultType] | None:
        if self.shape is None:
            return None
        ports = {
            name: Port(name, short_dtype(values[name]), tuple(values[name].shape), False)
            for name in self.tensors(values)
        }
        given = self.schema.call(self.shape, {**values, **ports})
        return [self._as_type(item) for item in (given if self.schema.returns_many else [given])]

    def _as_type(self, item: Any) -> ResultType:
        match item:
            case Port(dtype=dtype, shape=shape) | (str() as dtype, [*shape]) if dtype in TORCH_NAMES:
                return dtype, tuple(shape)
        raise Error(
            f"the shape function of {self.schema.name} gives {item!r}, "
            "but must give a dtype and a shape, such as ('f32', (2, 3)), for each result"
        )

    def run_kernel(self, values: Mapping[str, Any], types: Sequence[ResultType] | None) -> list[Array]:
        """Every route to the kernel ends here, so it sees the same types on each."""
        plain = {name: _plain(self.schema.types[name], value) for name, value in values.items()}
        given = self.schema.call(self.require_kernel(), plain)
        items = given if self.schema.returns_many else [given]
        if not isinstance(items, list | tuple):
            raise Error(f"the kernel of {self.schema.name} must return a tuple of arrays")
        results = [np.asarray(item, order="C") for item in items]
        self.check_results("kernel", results, types)
        return results

    def check_results(self, source: str, results: Sequence[Any], types: Sequence[ResultType] | None) -> None:
        found = [(short_dtype(result), tuple(result.shape)) for result in results]
        if types is not None and found != list(types):
            name = self.schema.name
            raise Error(f"the {source} of {name} gives {_describe(found)}, but must give {_describe(types)}")

    def serve(self, inputs: Sequence[Array | None], types: Sequence[ResultType]) -> list[Array]:
        """Answers an artifact's call, in which every argument is an array."""
        declared = self.schema.types
        if len(inputs) != len(declared):
            raise Error(f"the model passes {len(inputs)} arguments, but the schema is {self.schema.text}")
        values = {name: _decode(declared[name], array) for name, array in zip(declared, inputs, strict=True)}
        return self.run_kernel(values, types)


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
    if name not in defined or defined[name].kernel is None:
        raise Error(
            f"the model calls the kernel {name}, which is not registered; ingot.Operator registers one"
        )
    return defined[name].serve


def kernel_schemas() -> list[str]:
    """The compiler's extension asks which operators compile to calls of kernels."""
    return [op.schema.text for op in defined.values() if not op.decomposition]
