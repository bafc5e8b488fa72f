"""Takes wrapper subclasses apart into plain tensors, and puts them together again."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from .._native import Error
from .arrays import is_tensor

_GEOMETRY = "outer_geometry"
"""The key of a wrapper's sizes and strides among its parts, where they vary between calls."""


def is_subclass(value: object) -> bool:
    return bool(sys.modules["torch"].utils._python_dispatch.is_traceable_wrapper_subclass(value))


@dataclass(frozen=True)
class Shell:
    """All of a wrapper but the plain tensors inside it."""

    subclass: Any
    context: Any
    tensors: "dict[str, Shell | None]"
    """The inner tensors' names, with the shells of those that are wrappers too."""
    others: dict[str, Any]
    """What is flattened with them but is no tensor, such as a device mesh."""
    geometry: tuple[int, ...] | None
    """The sizes and then the strides, if they are fixed."""

    @classmethod
    def of(cls, wrapper: Any) -> Self:
        if wrapper.is_nested:
            raise Error('ingot.compile takes no nested tensors; use torch.compile(backend="ingot")')
        names, context = wrapper.__tensor_flatten__()
        parts = {name: getattr(wrapper, name) for name in names}
        tensors: dict[str, Shell | None] = {
            name: cls.of(part) if is_subclass(part) else None
            for name, part in parts.items()
            if is_tensor(part)
        }
        others = {name: part for name, part in parts.items() if name not in tensors}
        geometry = (*wrapper.shape, *wrapper.stride())
        is_fixed = all(isinstance(number, int) for number in geometry)
        return cls(type(wrapper), context, tensors, others, geometry if is_fixed else None)

    def parts(self, wrapper: Any, convert: Callable[[Any], Any] = lambda tensor: tensor) -> dict[str, Any]:
        """Returns the inner tensors in nested dicts."""
        parts = {
            name: shell.parts(getattr(wrapper, name), convert) if shell else convert(getattr(wrapper, name))
            for name, shell in self.tensors.items()
        }
        return parts | ({_GEOMETRY: (*wrapper.shape, *wrapper.stride())} if self.geometry is None else {})

    def unwrap(self, value: Any, path: str) -> Mapping[str, Any]:
        name = self.subclass.__name__
        if type(value) is not self.subclass:
            raise Error(f"argument {path} is a {type(value).__name__}, but must be a {name}")
        given = self.of(value)
        for field, expected in vars(self).items():
            if (actual := getattr(given, field)) != expected:
                raise Error(
                    f"argument {path} is a {name} with the {field} {actual}, "
                    f"but the model was compiled for {expected}"
                )
        return self.parts(value)

    def wrap(self, parts: Mapping[str, Any]) -> Any:
        torch = sys.modules["torch"]
        tensors = {
            name: shell.wrap(parts[name]) if shell else torch.as_tensor(parts[name])
            for name, shell in self.tensors.items()
        }
        geometry = tuple(map(int, parts[_GEOMETRY])) if self.geometry is None else self.geometry
        rank = len(geometry) // 2
        return self.subclass.__tensor_unflatten__(
            tensors | self.others, self.context, torch.Size(geometry[:rank]), geometry[rank:]
        )


Wrappers: TypeAlias = Mapping[str, Shell]
"""By the types of the dicts that hold their parts. Only a model that Python compiled has these."""
