"""Turns assignments to buffers into writes that a graph can hold, and refuses those that it cannot."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from .._fx.memory import overlapping
from .._native import Error


class Place(NamedTuple):
    """Where a module keeps a buffer or a parameter."""

    owner: torch.nn.Module
    kind: str
    name: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"


def state_of(modules: Collection[torch.nn.Module]) -> dict[Place, torch.Tensor]:
    return {
        Place(owner, kind, name): tensor
        for owner in modules
        for kind, tensors in (("buffer", owner._buffers), ("parameter", owner._parameters))
        for name, tensor in tensors.items()
        if tensor is not None
    }


def assigned(before: dict[Place, torch.Tensor], after: dict[Place, torch.Tensor]) -> list[Place]:
    return [place for place in before | after if before.get(place) is not after.get(place)]


def _check_value(place: Place, old: torch.Tensor | None, new: torch.Tensor | None) -> None:
    if place.kind == "parameter":
        raise Error(f"{place} is assigned by the call; write to it in place, or make it a buffer")
    if old is None:
        raise Error(
            f"{place} is assigned by the call, but is None or absent before it; "
            "register it with a first value, or call the module once before capturing it"
        )
    if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
        raise Error(f"{place} is assigned a value of another shape or dtype")


def _check_aliases(
    places: Sequence[Place], after: dict[Place, torch.Tensor], written: Collection[Place]
) -> None:
    """The graph assigns a copy, which differs from an alias once either is written in place."""
    for place in places if written else ():
        for other, tensor in after.items():
            # Further assignments can pass the alias on to any other assigned buffer.
            if (
                other != place
                and any(each in written for each in (other, *places))
                and torch._C._is_alias_of(after[place], tensor)  # type: ignore[attr-defined]
            ):
                raise Error(
                    f"{place} is assigned a tensor that shares memory with {other}, and the call also "
                    "writes in place; assign a clone()"
                )


def _version(tensor: torch.Tensor) -> object:
    """An inference tensor counts no writes, so it never seems unchanged."""
    with torch._C.DisableTorchFunction():
        return object() if tensor.is_inference() else tensor._version


@contextmanager
def writing_assigned_buffers(root: torch.nn.Module, held: Sequence[torch.Tensor]) -> Iterator[None]:
    """Makes `self.total = value` in a traced call write to the buffer. Otherwise the graph would drop it.

    `held` has each tensor under the root, once for each reference to it.
    """
    modules = list(root.modules())
    overlaps = {id(held[index]) for index in overlapping(held)}
    shared = {place for place, tensor in state_of(modules).items() if id(tensor) in overlaps}
    before: dict[Place, torch.Tensor] = {}
    versions: dict[Place, object] = {}

    def remember(*_: Any) -> None:
        before.update(state_of(modules))
        versions.update({place: _version(tensor) for place, tensor in before.items()})

    def write(_module: Any, _args: Any, result: Any) -> Any:
        after = state_of(modules)
        if not (places := assigned(before, after)):
            return result
        for place in places:
            _check_value(place, before.get(place), after.get(place))
            if place in shared:
                raise Error(
                    f"{place} is assigned by the call, but shares memory with another of the model's "
                    "tensors; register a clone()"
                )
        _check_aliases(places, after, {each for each in before if _version(before[each]) != versions[each]})
        values = [after[place].clone() for place in places]
        # A result may be the old value, or a view of it.
        result = pytree.tree_map_only(torch.Tensor, torch.clone, result)
        for place, value in zip(places, values, strict=True):
            # Export copies the last value assigned to a buffer of the root, and this makes that harmless.
            setattr(place.owner, place.name, before[place].copy_(value))
        return result

    with root.register_forward_pre_hook(remember), root.register_forward_hook(write):
        yield
