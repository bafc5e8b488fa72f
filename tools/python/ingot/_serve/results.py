"""Puts an entry point's outputs together as the original function returned them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self

from .subclasses import Wrappers
from .trees import Tree, children, constant


class Record(dict[str, Any]):
    """Stands in for a keyed result such as a `ModelOutput`: read it by key, attribute or index."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no field {name!r}; it has {', '.join(self)}")
        return self[name]

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


class Fields(tuple[Any, ...]):
    """Stands in for a named tuple: read it by index, attribute or key."""

    _fields: tuple[str, ...]

    @classmethod
    def make(cls, names: Sequence[str], values: Iterable[Any]) -> Self:
        made = cls(values)
        vars(made).update(zip(names, made, strict=True), _fields=tuple(names))
        return made

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[key] if isinstance(key, str) else super().__getitem__(key)


def make_builder(
    tree: Tree, positions: Mapping[str, int], wrappers: Wrappers
) -> Callable[[Sequence[Any]], Any]:
    """Returns a function from the outputs, at `positions`, to the result that `tree` describes."""
    if isinstance(tree, str):
        return itemgetter(positions[tree])
    if tree is None or "constant" in tree:
        value = constant(tree)
        if value in ("NaN", "Infinity", "-Infinity"):
            value = float(value)
        return lambda _: value
    parts = {key: make_builder(child, positions, wrappers) for key, child in children(tree).items()}
    if "dict" in tree:
        wrapper = wrappers.get(tree.get("type", ""))
        mapping: Callable[[dict[str, Any]], Any] = (
            wrapper.wrap if wrapper else Record if "type" in tree else dict
        )
        return lambda outputs: mapping({key: part(outputs) for key, part in parts.items()})
    if fields := tree.get("fields"):
        return lambda outputs: Fields.make(fields, [part(outputs) for part in parts.values()])
    sequence = tuple if "tuple" in tree else list
    return lambda outputs: sequence([part(outputs) for part in parts.values()])


def _nest_paths(paths: Mapping[str, Sequence[str]]) -> Tree:
    """Takes what is left of each output's path."""
    groups: dict[str, dict[str, Sequence[str]]] = {}
    for name, path in paths.items():
        if not path:
            return name if len(paths) == 1 else {"dict": {name: name for name in paths}}
        groups.setdefault(path[0], {})[name] = path[1:]
    trees = {key: _nest_paths(group) for key, group in groups.items()}
    positions = [str(index) for index in range(len(trees))]
    if trees.keys() == set(positions):
        return {"tuple": [trees[position] for position in positions]}
    return {"dict": trees, "type": ""}


def tree_from_names(names: Sequence[str]) -> Tree:
    """Returns the tree that outputs such as `out`, `out.0` and `out.logits` imply."""
    return _nest_paths(
        {name: name.removeprefix("out.").split(".") if name != "out" else [] for name in names}
    )
