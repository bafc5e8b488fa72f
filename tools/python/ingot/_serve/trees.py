"""The JSON trees that say how arguments and results nest (docs/formats.md)."""

from typing import Any, TypeAlias

Tree: TypeAlias = str | dict[str, Any] | None
"""The name of an input or output, a container or a constant, or None for None."""

SUBCLASS_MARK = "subclass "
"""Starts the type of a dict that holds the inner tensors of a tensor subclass."""


def children(container: dict[str, Any]) -> dict[Any, Tree]:
    """Returns a container's trees by key or by position."""
    if "dict" in container:
        items = container["dict"]
        return dict(zip(container.get("keys", items), items.values(), strict=True))
    return dict(enumerate(container["tuple" if "tuple" in container else "list"]))


def constant(tree: dict[str, Any] | None) -> Any:
    return None if tree is None else tree["constant"]
