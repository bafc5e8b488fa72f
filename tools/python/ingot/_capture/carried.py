"""Finds Python attributes that carry something from one call to the next, which a graph cannot do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.utils import _pytree as pytree

from .._native import Error
from .isolation import contents, reachable, refill, restoring


def _node_of(value: Any) -> Node | None:
    mode: Any = get_proxy_mode()
    slot: Any = get_proxy_slot(value, mode.tracer, None) if mode and isinstance(value, torch.Tensor) else None
    return slot.proxy.node if slot else None


def _depends_on(node: Node | None, inputs: set[Node | None]) -> bool:
    """On their values, that is, and not only on their sizes."""
    pending, seen = [node] if node else [], set()
    while pending:
        if (each := pending.pop()) in inputs:
            return True
        if each not in seen and not isinstance(each.meta.get("val"), torch.SymInt):
            seen.add(each)
            pending += each.all_input_nodes
    return False


def _is_write(value: Any) -> bool:
    """`self.steps += 1` assigns the tensor that it wrote to, and the graph has that write."""
    schema = getattr(getattr(_node_of(value), "target", None), "_schema", None)
    node = _node_of(value)
    while node and schema and schema.is_mutable:
        node = node.all_input_nodes[0]
        schema = getattr(node.target, "_schema", None)
    return node is not None and node.op == "get_attr"


@dataclass
class Changes:
    """What a traced call did to the attributes, lists and dicts under a module."""

    contents: list[tuple[Any, list[Any]]] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    tensors: dict[int, bool] = field(default_factory=dict)
    """By id, those that it stored, and whether each depends on the arguments."""


@contextmanager
def watching(root: torch.nn.Module) -> Iterator[Changes]:
    changes, before, inputs = Changes(), list[tuple[Any, list[Any]]](), set[Node | None]()
    internal = {id(vars(module)[name]) for module in root.modules() for name in vars(torch.nn.Module())}

    def remember(_module: Any, args: Any, kwargs: Any) -> None:
        inputs.update(map(_node_of, pytree.tree_leaves((args, kwargs))))
        held = [
            each for each in reachable(root) if isinstance(each, dict | list) and id(each) not in internal
        ]
        before.extend((each, contents(each)) for each in held)

    def compare(*_: Any) -> None:
        names = {
            id(value): key for each, _ in before if isinstance(each, dict) for key, value in each.items()
        }
        for container, old in before:
            parts, known = contents(container), set(map(id, old))
            if [*map(id, parts)] == [*map(id, old)] or any(
                map(_is_write, (new := [p for p in parts if id(p) not in known]))
            ):
                continue
            changes.contents.append((container, parts))
            for tensor in filter(torch.is_tensor, pytree.tree_leaves(new)):
                changes.tensors[id(tensor)] = _depends_on(_node_of(tensor), inputs)
            if isinstance(container, dict):
                was = dict(zip(old[::2], old[1::2], strict=True))
                changes.names |= {
                    str(key) for key, value in container.items() if was.get(key, was) is not value
                }
            else:
                changes.names.add(str(names.get(id(container), "a list")))

    with root.register_forward_pre_hook(remember, with_kwargs=True), root.register_forward_hook(compare):
        yield changes


def _signature(exported: ExportedProgram) -> Any:
    small = [
        each.tolist() for each in exported.constants.values() if torch.is_tensor(each) and each.numel() < 64
    ]
    return [each.code for each in exported.graph_module.modules() if hasattr(each, "code")], repr(small)


def check_second_call(
    root: torch.nn.Module,
    first: ExportedProgram,
    changes: Changes,
    export: Callable[[], tuple[ExportedProgram, Changes]],
) -> None:
    """Traces the call again as the first left the module. Logs, counts and cached constants do no harm."""
    stand_ins: dict[int, torch.Tensor] = {}

    def stand_in(fake: FakeTensor) -> torch.Tensor:
        shape = [size if isinstance(size, int) else size.node.hint or 0 for size in fake.shape]
        return stand_ins.setdefault(id(fake), torch.zeros(shape, dtype=fake.dtype))

    with restoring(root):
        for container, parts in changes.contents:
            refill(
                container,
                [
                    pytree.tree_map_only(FakeTensor, stand_in, part)
                    if any(id(leaf) in changes.tensors for leaf in pytree.tree_leaves(part))
                    else part
                    for part in parts
                ],
            )
        try:
            second, later = export()
        except Exception:
            return
    constants = {
        each.untyped_storage()._cdata for each in second.constants.values() if type(each) is torch.Tensor
    }
    read = [key for key, tensor in stand_ins.items() if tensor.untyped_storage()._cdata in constants]
    if read:
        carries = bool(later.tensors and later.names & changes.names) or any(
            changes.tensors.get(key) for key in read
        )
    else:
        carries = _signature(first) != _signature(second)
    if carries:
        raise Error(
            f"the call changes {', '.join(sorted(changes.names))}, and the next call depends on that, but "
            "only buffers can be a compiled model's state; use a buffer, or if only the first call differs, "
            "call the module once before capturing it"
        )
