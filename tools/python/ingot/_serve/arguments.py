"""Takes a call's arguments apart into the inputs of an entry point."""

import inspect
import json
import keyword
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._native import Error
from .layouts import check_layout
from .subclasses import Wrappers
from .trees import SUBCLASS_MARK, Tree, children, constant


def _leaves(tree: Tree) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    elif tree is not None and "constant" not in tree:
        for child in children(tree).values():
            yield from _leaves(child)


def _same(given: Any, frozen: Any) -> bool:
    if isinstance(frozen, list):
        return (
            isinstance(given, list | tuple) and len(given) == len(frozen) and all(map(_same, given, frozen))
        )
    if getattr(given, "ndim", 0) != 0:
        return False
    if isinstance(frozen, str) and not isinstance(given, str):
        # What JSON cannot hold is spelled out: "NaN", "-Infinity", "torch.float32".
        return frozen == (json.dumps(given) if isinstance(given, float) else str(given))
    given = given.item() if hasattr(given, "item") else given
    # 1, 1.0 and True are equal, but give results of different dtypes. So are 0.0 and -0.0, of other signs.
    if isinstance(given, float) or isinstance(frozen, float):
        return isinstance(given, float) and isinstance(frozen, float) and given.hex() == frozen.hex()
    return isinstance(given, bool) == isinstance(frozen, bool) and bool(given == frozen)


def _items(tree: dict[str, Any], value: Any, path: str, wrappers: Wrappers) -> Mapping[Any, Any]:
    """Returns a container's items under the keys that `children` gives its tree."""
    expected = children(tree)
    if "dict" not in tree:
        if not isinstance(value, list | tuple) or len(value) != len(expected):
            raise Error(f"argument {path} must be a tuple or list of {len(expected)} items")
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        # JSON has turned a key that it cannot hold into a string.
        return {key if key in expected else str(key): item for key, item in value.items()}
    if wrapper := wrappers.get(tree.get("type", "")):
        return wrapper.unwrap(value, path)
    # An artifact cannot check a subclass's attributes, such as placements, so it takes only what is inside.
    if "type" not in tree or tree["type"].startswith(SUBCLASS_MARK):
        raise Error(f"argument {path} must be a dict with the keys {', '.join(map(repr, expected))}")
    return {key: getattr(value, key) for key in expected if hasattr(value, key)}


def _collect(tree: Tree, value: Any, path: str, found: dict[str, Any], wrappers: Wrappers) -> None:
    if isinstance(tree, str):
        found[tree] = value
    elif tree is None or "constant" in tree:
        if not _same(value, frozen := constant(tree)):
            raise Error(
                f"argument {path} was frozen as {frozen!r} when the model was exported; "
                "another value or type needs a new export"
            )
    else:
        items, expected = _items(tree, value, path, wrappers), children(tree)
        for key in items.keys() - expected.keys():
            raise Error(f"argument {path} has the unexpected key {key!r}")
        for key, child in expected.items():
            if key in items:
                _collect(child, items[key], f"{path}[{key!r}]", found, wrappers)
            elif any(_leaves(child)):
                raise Error(f"argument {path} lacks the key {key!r}")


class Signature:
    """The parameters of the original function. Those that hold no tensor may be left out of a call."""

    def __init__(self, tree: dict[str, Any] | None, inputs: Sequence[str], wrappers: Wrappers) -> None:
        tree = tree or {"args": list(inputs)}
        args, names = tree.get("args", []), list(tree.get("names", []))
        names += [arg if isinstance(arg, str) else str(i) for i, arg in enumerate(args)][len(names) :]
        self._inputs, self._wrappers = inputs, wrappers
        self._positional: list[str] = names
        self._parameters: dict[str, Tree] = dict(zip(names, args, strict=False)) | tree.get("kwargs", {})
        self._required = [name for name, child in self._parameters.items() if any(_leaves(child))]
        leaves = {leaf for child in self._parameters.values() for leaf in _leaves(child)}
        if leaves != set(inputs):
            raise ValueError(f"its leaves are {sorted(leaves)}, but the inputs are {sorted(inputs)}")
        self._layouts: dict[str, Any] = tree.get("layouts", {})
        by_position = [self._parameters.get(name) for name in names[: len(inputs)]]
        self.is_flat = by_position == list(inputs) and not self._layouts
        """Whether the inputs, given by position, are a whole call that needs no checks here."""

    def describe(self) -> inspect.Signature:
        """Lists the parameters that hold tensors. One that follows a frozen argument must go by name."""
        parameter = inspect.Parameter
        if not all(name.isidentifier() and not keyword.iskeyword(name) for name in self._required):
            return inspect.signature(lambda *args, **kwargs: None)
        kinds = [
            parameter.POSITIONAL_OR_KEYWORD
            if self._positional[: index + 1] == self._required[: index + 1]
            else parameter.KEYWORD_ONLY
            for index in range(len(self._required))
        ]
        return inspect.Signature([*map(parameter, self._required, kinds)])

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """Returns the value of each input, in order."""
        if len(args) > len(self._positional):
            raise self._refusal(
                f"{len(args)} arguments are given by position, but at most {len(self._positional)} can be"
            )
        given = dict(zip(self._positional, args, strict=False))
        for name in given.keys() & kwargs.keys():
            raise self._refusal(f"argument {name} is given both by position and by name")
        given.update(kwargs)
        found: dict[str, Any] = {}
        for name, value in given.items():
            if name not in self._parameters:
                raise self._refusal(f"there is no argument named {name}")
            _collect(self._parameters[name], value, name, found, self._wrappers)
        for name in self._required:
            if name not in given:
                raise self._refusal(f"argument {name} is missing")
        for name, layout in self._layouts.items():
            check_layout(name, found[name], layout)
        return tuple([found[name] for name in self._inputs])

    def _refusal(self, cause: str) -> Error:
        keywords = [name for name in self._parameters if name not in self._positional]
        listed = [*self._positional, "*", *keywords] if keywords else self._positional
        return Error(f"{cause}; the model takes ({', '.join(listed)})")
