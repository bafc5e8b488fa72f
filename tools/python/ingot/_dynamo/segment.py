"""Cuts a stretch out of a functional ATen graph, as a program that takes and returns only dense tensors."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols, statically_known_true
from torch.fx.node import map_arg

from .._fx.program import Program, Weight, flat_nesting

aten: Any = torch.ops.aten

_SIZE_READERS = {aten.sym_size.int, aten.sym_numel.default}


def value(node: Node) -> Any:
    return node.meta.get("val")


def is_tensor(node: Node) -> bool:
    return isinstance(value(node), torch.Tensor)


def is_scalar_call(node: Node) -> bool:
    """Whether the node reads a size, computes with sizes or asserts something of them."""
    if node.target in _SIZE_READERS:
        return True
    values = [value(each) for each in (node, *node.all_input_nodes)]
    return node.op == "call_function" and not any(
        isinstance(each, torch.Tensor | tuple | list) for each in values
    )


def is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def depends_on(node: Node, calls: Collection[Node], repeatable: Collection[Node]) -> bool:
    """Whether the node uses one of `calls`, directly or through `repeatable` nodes."""
    return any(
        each in calls or (each in repeatable and depends_on(each, calls, repeatable))
        for each in node.all_input_nodes
    )


def memory_order(tensor: torch.Tensor) -> list[int]:
    """Returns the dimensions from the outermost in memory to the innermost."""

    def typical(number: Any) -> int:
        if isinstance(number, int):
            return number
        return int(number.node.expr.xreplace(dict.fromkeys(number.node.expr.free_symbols, 64)))

    strides = [*map(typical, tensor.stride())]
    return sorted(range(tensor.ndim), key=lambda dim: (-strides[dim], typical(tensor.shape[dim]) == 1))


def inverse(order: list[int]) -> list[int]:
    return [*map(order.index, sorted(order))]


class Segment:
    """Calls, with the views and the arithmetic on sizes that lead to them.

    Each input and result is permuted into its `memory_order`, so that none is copied. A size that no input
    has is passed as the first size of an empty tensor.
    """

    def __init__(
        self,
        calls: Sequence[Node],
        results: Sequence[Node],
        repeatable: Collection[Node],
        sizes: Iterable[Node],
    ) -> None:
        """`repeatable` nodes are copied in when used. `sizes` are the integers that the caller can supply."""
        self.inputs: list[Node] = []
        """The tensors and sizes to pass, as nodes of the whole graph."""
        self.results = results
        self._calls = calls
        self._repeatable = repeatable
        self._graph = torch.fx.Graph()
        self._copies: dict[Node, Node] = {}
        self._placeholders: list[Node] = []
        self._sizes: list[Node] = []
        for node in calls:
            self._copies[node] = self._copy(node)
        self._graph.output(tuple(self._in_memory_order(node) for node in results))
        self._bind_sizes(sizes)
        self.module = GraphModule({}, self._graph)

    def program(self, weights: dict[int, torch.Tensor]) -> Program:
        """`weights` replace the inputs at their positions."""
        symbols = [each for node in self._graph.nodes for each in _symbolic_sizes(value(node))]
        return Program(
            self.module,
            *flat_nesting(len(self.inputs) - len(weights), len(self.results)),
            weights={
                (name := self._placeholders[i].name): Weight("parameter", name, tensor)
                for i, tensor in weights.items()
            },
            ranges={
                symbol: size.node.shape_env.var_to_range[symbol]
                for size in symbols
                for symbol in size.node.expr.free_symbols
            },
        )

    def _copy(self, node: Node) -> Node:
        args, kwargs = map_arg((node.args, node.kwargs), self._use)
        # Inputs arrive contiguous, and a view may be possible only with the strides that they had.
        is_reshape = node.target in (aten.view.default, aten._unsafe_view.default)
        copy = self._graph.create_node(
            "call_function", aten.reshape.default if is_reshape else node.target, args, kwargs, node.name
        )
        copy.meta = {key: node.meta.get(key) for key in ("val", "stack_trace")}
        return copy

    def _use(self, node: Node) -> Node:
        if node not in self._copies:
            is_given = node.target in _SIZE_READERS and not depends_on(node, self._calls, self._repeatable)
            if node in self._repeatable and not is_given:
                self._copies[node] = self._copy(node)
            elif is_tensor(node):
                self._copies[node] = self._add_tensor(node)
            else:
                self._copies[node] = self._graph.call_function(aten.sym_size.int)
                self._copies[node].meta["val"] = value(node)
                self._sizes.append(node)
        return self._copies[node]

    def _add_tensor(self, node: Node) -> Node:
        order = memory_order(tensor := value(node))
        placeholder = self._add_input(node, [tensor.shape[dim] for dim in order], tensor)
        if order == sorted(order):
            return placeholder
        restored = self._graph.call_function(aten.permute.default, (placeholder, inverse(order)))
        restored.meta["val"] = value(placeholder).permute(inverse(order))
        return restored

    def _add_input(self, node: Node, shape: Sequence[Any], like: Any) -> Node:
        with (
            self._graph.inserting_after(self._placeholders[-1])
            if self._placeholders
            else self._graph.inserting_before()
        ):
            placeholder = self._graph.placeholder(f"input_{len(self.inputs)}")
        placeholder.meta["val"] = like.new_empty(shape)
        self.inputs.append(node)
        self._placeholders.append(placeholder)
        return placeholder

    def _in_memory_order(self, node: Node) -> Node:
        order = memory_order(value(node))
        permuted = self._graph.call_function(aten.permute.default, (self._copies[node], order))
        permuted.meta["val"] = value(node).permute(order)
        return permuted

    def _bind_sizes(self, available: Iterable[Node]) -> None:
        like = next(value(node) for node in self._graph.nodes if is_tensor(node))
        needed = {
            symbol
            for node in self._graph.nodes
            for size in _symbolic_sizes(value(node))
            for symbol in free_symbols(size)
        }
        dims = {
            size.node.expr: (placeholder, dim)
            for placeholder in self._placeholders
            for dim, size in enumerate(value(placeholder).shape)
            if isinstance(size, torch.SymInt)
        }
        for node in [*self._sizes, *(node for node in available if value(node).node.expr in needed)]:
            size = value(node)
            if not isinstance(size, torch.SymInt):
                raise NotImplementedError(f"{node} is neither a tensor nor a size")
            if size.node.expr not in dims:
                if not statically_known_true(size >= 0):
                    raise NotImplementedError(f"{node} may be negative, so it is not a size")
                dims[size.node.expr] = (
                    self._add_input(node, (size, 0), like.new_empty((), dtype=torch.uint8)),
                    0,
                )
            if node in self._sizes:
                self._copies[node].args = dims[size.node.expr]


def _symbolic_sizes(held: Any) -> list[Any]:
    if isinstance(held, tuple | list):
        return [size for item in held for size in _symbolic_sizes(item)]
    if isinstance(held, torch.Tensor):
        return _symbolic_sizes(held.shape)
    return [held] if isinstance(held, torch.SymInt) else []
