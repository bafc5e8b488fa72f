"""Finds Python state that carries something from one call to the next, which a graph cannot do."""

import io
import itertools
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from .._native import Error
from .later_calls import Counter, advancing, drawing_extremes
from .python_state import Variable, contents, has_changed, is_container, refill, restoring, within_reach
from .sameness import are_same
from .tracing import node_of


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
    schema = getattr(getattr(node_of(value), "target", None), "_schema", None)
    node = node_of(value)
    while node and schema and schema.is_mutable:
        node = node.all_input_nodes[0]
        schema = getattr(node.target, "_schema", None)
    return node is not None and node.op == "get_attr"


def _hides_its_state(value: Any) -> bool:
    kinds = (Iterator, random.Random, np.random.Generator, np.random.RandomState)
    return isinstance(value, kinds) and not isinstance(value, io.IOBase)


def _random_states() -> dict[str, Any]:
    numpys = pickle.dumps(np.random.get_state(legacy=False))
    return {"the state of random": random.getstate(), "the state of numpy.random": numpys}


@dataclass
class Changes:
    """What a traced call did to the attributes, containers and variables within a module's reach."""

    contents: list[tuple[Any, list[Any]]] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    tensors: dict[int, bool] = field(default_factory=dict)
    """By id, those that it stored, and whether each depends on the arguments."""
    counters: list[Counter] = field(default_factory=list)
    growing: list[tuple[Any, list[Any]]] = field(default_factory=list)
    """Each list that it appended to, with the new items."""


@contextmanager
def watching(root: torch.nn.Module) -> Iterator[Changes]:
    changes, before, inputs = Changes(), list[tuple[Any, list[Any]]](), set[Node | None]()
    values, random_states = list[Any](), dict[str, Any]()

    def remember(_module: Any, args: Any, kwargs: Any) -> None:
        inputs.update(map(node_of, pytree.tree_leaves((args, kwargs))))
        values.extend(within_reach(root))
        modules, own = [each for each in values if isinstance(each, torch.nn.Module)], vars(torch.nn.Module())
        internal = {id(vars(module).get(name)) for module in modules for name in own}
        before.extend(
            (each, contents(each)) for each in values if is_container(each) and id(each) not in internal
        )
        random_states.update(_random_states())

    def compare(*_: Any) -> None:
        names = {
            id(value): key for each, _ in before if isinstance(each, dict) for key, value in each.items()
        }
        names |= {id(value): each.name for each, old in before if isinstance(each, Variable) for value in old}

        def name_of(value: Any) -> str:
            return (
                value.name
                if isinstance(value, Variable)
                else str(names.get(id(value), f"a {type(value).__name__}"))
            )

        changes.names |= {name for name, state in _random_states().items() if state != random_states[name]}
        changes.names.update(map(name_of, filter(_hides_its_state, values)))
        for container, old in before:
            if not has_changed(container, old):
                continue
            parts, known = contents(container), set(map(id, old))
            if any(map(_is_write, new := [part for part in parts if id(part) not in known])):
                continue
            changes.contents.append((container, parts))
            for tensor in filter(torch.is_tensor, pytree.tree_leaves(new)):
                changes.tensors[id(tensor)] = _depends_on(node_of(tensor), inputs)
            changes.counters += [
                Counter(container, position, now - was)
                for position, (was, now) in enumerate(zip(old, parts, strict=False))
                if type(was) is type(now) in (int, float) and now != was
            ]
            if isinstance(container, list | deque) and len(parts) > len(old):
                changes.growing.append((container, parts[len(old) :]))
            if isinstance(container, dict):
                held = dict(zip(old[::2], old[1::2], strict=True))
                changes.names |= {
                    str(key) for key, value in container.items() if held.get(key, held) is not value
                }
            else:
                changes.names.add(name_of(container))

    with root.register_forward_pre_hook(remember, with_kwargs=True), root.register_forward_hook(compare):
        yield changes


def check_later_calls(
    root: torch.nn.Module,
    first: ExportedProgram,
    changes: Changes,
    export: Callable[[], tuple[ExportedProgram, Changes]],
) -> None:
    """Traces the call again as the first left the module, and then as later calls would find it.

    Logs, counts and cached constants do no harm.
    """
    stand_ins: dict[int, torch.Tensor] = {}

    def stand_in(fake: FakeTensor) -> torch.Tensor:
        shape = [size if isinstance(size, int) else size.node.hint or 0 for size in fake.shape]
        return stand_ins.setdefault(id(fake), torch.zeros(shape, dtype=fake.dtype))

    def carries(second: ExportedProgram, later: Changes) -> bool:
        constants = {
            each.untyped_storage()._cdata for each in second.constants.values() if type(each) is torch.Tensor
        }
        read = [key for key, tensor in stand_ins.items() if tensor.untyped_storage()._cdata in constants]
        if read:
            return bool(later.tensors and later.names & changes.names) or any(map(changes.tensors.get, read))
        return not are_same(first, second)

    def with_stand_ins(parts: list[Any]) -> list[Any]:
        return [
            pytree.tree_map_only(FakeTensor, stand_in, part)
            if pytree.tree_any_only(FakeTensor, lambda _: True, part)
            else part
            for part in parts
        ]

    def differs_later(second: ExportedProgram, later: Changes) -> bool:
        growing = [(container, with_stand_ins(items)) for container, items in later.growing]
        has_drawn = changes.names & _random_states().keys()
        try:
            with closing(drawing_extremes()) as draws:
                states = itertools.chain(advancing(later.counters, growing), draws if has_drawn else ())
                return any(not are_same(second, export()[0]) for _ in states)
        except Exception:
            # As when a counter runs past the end of a table.
            return True

    with restoring(root):
        for container, parts in changes.contents:
            refill(container, with_stand_ins(parts))
        try:
            second, later = export()
        except Exception as error:
            # A stand-in has the example's sizes, so reading it may fix a dynamic size. That is harmless for a
            # table that is cached by length, which does not depend on the arguments.
            is_carried = isinstance(error, GuardOnDataDependentSymNode) or any(changes.tensors.values())
        else:
            is_carried = carries(second, later) or differs_later(second, later)
    if is_carried:
        raise Error(
            f"the call changes {', '.join(sorted(changes.names))}, and the next call depends on that, but "
            "only buffers can be a compiled model's state; use a buffer, or if only the first call differs, "
            "call the module once before capturing it"
        )
