"""An operator's schema, as far as binding a call's arguments needs it. Serving has no PyTorch to ask."""

import ast
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._native import Error

_SCHEMA = re.compile(r"\s*(\w+::\w+(?:\.\w+)?)\s*\((.*)\)\s*->\s*(.+?)\s*")
_PARAMETER = re.compile(r"(\w+(?:\([^)]*\))?[][\d?]*) +(\w+)(?: *= *(.+))?")
_BETWEEN_COMMAS = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^]]*\]|[^,])+""")


def _repeated(type_name: str, value: Any) -> Any:
    """A lone integer fills a type such as `int[2]`."""
    match = re.search(r"\[(\d+)\]", type_name)
    return [value] * int(match[1]) if match and isinstance(value, int) else value


class Schema:
    """Such as "mylib::clip(Tensor x, float limit=1.0) -> Tensor"."""

    def __init__(self, text: str) -> None:
        match = _SCHEMA.fullmatch(text)
        if not match:
            raise Error(f"the schema {text!r} must have the form 'library::name(Tensor x, ...) -> Tensor'")
        self.text = text.strip()
        self.name: str = match[1]
        self.returns_list = "[]" in match[3]
        self.returns_many = self.returns_list or "," in match[3]
        self.types: dict[str, str] = {}
        """Each parameter's type, in order."""
        self._keyword_only: set[str] = set()
        try:
            self._signature = inspect.Signature(self._parse(match[2]), __validate_parameters__=False)
        except (SyntaxError, ValueError) as error:
            raise Error(f"the schema {text!r} is malformed: {error}") from error

    def _parse(self, text: str) -> list[inspect.Parameter]:
        parameters, after_star = [], False
        for part in map(str.strip, _BETWEEN_COMMAS.findall(text)):
            if part == "*":
                after_star = True
                continue
            if not (match := _PARAMETER.fullmatch(part)):
                raise ValueError(f"{part!r} is not a type and a name")
            type_name, name, default = match.groups()
            self.types[name] = type_name
            if after_star:
                self._keyword_only.add(name)
            kind = inspect.Parameter.KEYWORD_ONLY if after_star else inspect.Parameter.POSITIONAL_OR_KEYWORD
            value = inspect.Parameter.empty if default is None else ast.literal_eval(default)
            parameters.append(inspect.Parameter(name, kind, default=value))
        return parameters

    @property
    def target(self) -> str:
        """The name in a graph: "mylib.clip.default"."""
        return self.name.replace("::", ".") + ("" if "." in self.name else ".default")

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns each parameter's value, in order."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"{self.name}: {error}") from None
        bound.apply_defaults()
        return {name: _repeated(self.types[name], value) for name, value in bound.arguments.items()}

    def call(self, function: Any, values: Mapping[str, Any]) -> Any:
        """Passes by name only what the schema demands, so the function may name the rest as it likes."""
        args = [value for name, value in values.items() if name not in self._keyword_only]
        return function(*args, **{name: values[name] for name in self._keyword_only})
