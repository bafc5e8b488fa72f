"""Splits a functional ATen graph into segments that Ingot runs, and calls that stay in PyTorch."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._export.serde.serialize import SerializeError
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.types import py_sym_types
from torch.utils import _pytree as pytree

from .._native import Error
from .segment import (
    Segment,
    aten,
    depends_on,
    inverse,
    is_scalar_call,
    is_tensor,
    is_view,
    memory_order,
    value,
)

# These depend on where elements lie, and Ingot lays tensors out as it likes.
_LAYOUT_DEPENDENT = {aten.as_strided, aten.as_strided_scatter, aten.as_strided_copy}


def _describe(node: Node) -> Any:
    return pytree.tree_map_only(
        torch.Tensor, lambda tensor: (tensor.dtype, tensor.shape, tensor.device), value(node)
    )


def _is_random(node: Node, target: Any) -> bool:
    """Random numbers must come from PyTorch's generator. Attention has the tag even without dropout."""
    names = [argument.name for argument in target._schema.arguments]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    if "dropout_p" in names and not given.get("dropout_p"):
        return False
    return torch.Tag.nondeterministic_seeded in target.tags


def _is_candidate(node: Node, device: torch.device) -> bool:
    target: Any = node.target
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return False
    if target.overloadpacket in _LAYOUT_DEPENDENT or _is_random(node, target):
        return False
    results = pytree.tree_leaves(value(node))
    if "unbacked_bindings" in node.meta or any(isinstance(result, py_sym_types) for result in results):
        return False
    values = [*results, *map(value, node.all_input_nodes)]
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    return all(tensor.layout == torch.strided for tensor in tensors) and all(
        # PyTorch lets a number on the host meet tensors on a GPU, but its results stay where they are.
        tensor.device == device
        or (tensor.is_cpu and tensor.ndim == 0 and not any(tensor is each for each in results))
        for tensor in tensors
    )


@dataclass
class _Stretch:
    """Consecutive calls that Ingot takes."""

    sizes: list[Node]
    """The integers that are known before the first."""
    calls: list[Node] = field(default_factory=list)


class Partition:
    """Views and arithmetic on sizes cost nothing, so they are repeated wherever they are used.

    As a result, outputs alias as they do in eager PyTorch, and a transposed weight is still packed.
    """

    def __init__(self, graph: Graph, device: torch.device) -> None:
        """Calls on other devices stay in PyTorch."""
        self._device = device
        self.lacking: list[Node] = []
        """The calls that are left to PyTorch, other than those that draw its random numbers."""
        self._steps: list[Node | _Stretch] = []
        self._repeatable: set[Node] = set()
        self._sizes: list[Node] = []
        self._stretches: dict[Node, _Stretch] = {}
        self._verdicts: dict[str, bool] = {}
        for node in graph.nodes:
            # Dynamo's own spelling of a cast, which it uses on a float argument that varies.
            if node.target is torch.ops.prims.convert_element_type.default:
                node.target, node.kwargs = aten._to_copy.default, {"dtype": node.args[1]}
                node.args = node.args[:1]
            self._place(node)
            if isinstance(value(node), torch.SymInt):
                self._sizes.append(node)

    def _place(self, node: Node) -> None:
        is_item = node.target is operator.getitem
        if node.op != "call_function" or (is_scalar_call(node) and node.is_impure()):
            self._keep_aside(node)
        elif is_scalar_call(node) or (is_item and node.args[0] in self._repeatable):
            self._repeatable.add(node)
        elif is_item and node.args[0] in self._stretches:
            self._stretches[node.all_input_nodes[0]].calls.append(node)
        elif is_item or not self._is_supported(node):
            self._steps.append(node)
            if not is_item and not (
                isinstance(node.target, torch._ops.OpOverload) and _is_random(node, node.target)
            ):
                self.lacking.append(node)
        elif is_view(node):
            self._repeatable.add(node)
        else:
            last = self._steps[-1] if self._steps else None
            if not isinstance(last, _Stretch):
                self._steps.append(last := _Stretch(list(self._sizes)))
            last.calls.append(node)
            self._stretches[node] = last

    def _keep_aside(self, node: Node) -> None:
        """Places an input, a constant or an assertion without ending a stretch that it does not depend on."""
        last = self._steps[-1] if self._steps else None
        goes_before = (
            isinstance(last, _Stretch)
            and node.op != "output"
            and not depends_on(node, last.calls, self._repeatable)
        )
        self._steps.insert(len(self._steps) - goes_before, node)

    def _is_supported(self, node: Node) -> bool:
        """Asks the compiler, because it may know an operator but refuse these arguments or results."""
        if not _is_candidate(node, self._device):
            return False
        items = [user for user in node.users if user.target is operator.getitem and user.users]
        key = repr(
            (node.target, map_arg((node.args, node.kwargs), _describe), [each.args[1] for each in items])
        )
        if key not in self._verdicts:
            scalars = set(filter(is_scalar_call, self._repeatable))
            try:
                alone = Segment([node, *items], [*filter(is_tensor, [node, *items])], scalars, self._sizes)
                alone.program({}).read().check()
            except (Error, NotImplementedError, SerializeError):
                self._verdicts[key] = False
            else:
                self._verdicts[key] = True
        return self._verdicts[key]

    def _cut(self) -> list[Node | Segment]:
        """Works from the end, since what comes later decides what a segment returns."""
        needed: set[Node] = set()
        steps: list[Node | Segment] = []
        for step in reversed(self._steps):
            if isinstance(step, Node):
                steps.append(step)
                pending = step.all_input_nodes
            elif results := [node for node in step.calls if node in needed]:
                steps.append(segment := Segment(step.calls, results, self._repeatable, step.sizes))
                pending = list(segment.inputs)
            while pending:
                if (node := pending.pop()) not in needed:
                    needed.add(node)
                    pending += node.all_input_nodes if node in self._repeatable else []
        return steps[::-1]

    def rewrite(self, make_runner: Callable[[Segment], Callable[..., Any]]) -> Graph:
        """Returns the graph with one call of a runner for each segment."""
        graph = Graph()
        copies: dict[Node, Node] = {}

        def use(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.node_copy(node, use)
            return copies[node]

        def permuted(node: Node, order: list[int]) -> Node:
            return node if order == sorted(order) else graph.call_method("permute", (node, order))

        def argument(node: Node) -> Node:
            return permuted(use(node), memory_order(value(node))) if is_tensor(node) else use(node)

        for step in self._cut():
            if isinstance(step, Node):
                use(step)
                continue
            call = graph.call_function(make_runner(step), tuple(map(argument, step.inputs)))
            for index, node in enumerate(step.results):
                result = graph.call_function(operator.getitem, (call, index))
                copies[node] = permuted(result, inverse(memory_order(value(node))))
        return graph
