"""Runs an exported program both compiled and eagerly, and keeps the values of chosen nodes."""

import copy
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from .._capture.export import capture_call
from .._compiler import Options
from .._fx.compiling import build

aten: Any = torch.ops.aten

# These may give the position of any one of equal elements.
_UNSTABLE = {aten.topk, aten.sort, aten.argsort, aten.kthvalue, aten.median, aten.nanmedian, aten.mode}


class Probed(NamedTuple):
    node: Node
    compiled: Any
    eager: Any


class Run(NamedTuple):
    values: list[Probed]
    operands: list[Probed]
    """The floats that decisions took."""
    compiled_results: list[Any]
    eager_results: list[Any]


def flat_module(exported: ExportedProgram) -> GraphModule:
    """Has its own state, and takes and returns the leaves of the original's arguments and results."""
    module: GraphModule = copy.deepcopy(exported.module(check_guards=False))
    module._forward_pre_hooks.clear()
    # A value that is taken from the compiled code has other strides.
    for node in module.graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        module.graph.erase_node(node)
    module.graph.set_codegen(torch.fx.graph.CodeGen())
    module.recompile()
    return module


def _is_float(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _unstable_call(node: Node) -> Node | None:
    """Returns the call whose positions the node holds, if that may order equal elements in any way."""
    if getattr(node.meta.get("val"), "dtype", None) != torch.int64 or not node.all_input_nodes:
        return None
    source = node.all_input_nodes[0]
    call = source if isinstance(source.meta.get("val"), tuple | list) else node
    is_unstable = getattr(call.target, "overloadpacket", None) in _UNSTABLE and not call.kwargs.get("stable")
    return call if is_unstable else None


def _picks_equal_elements(
    call: Node, operand: torch.Tensor, ours: torch.Tensor, theirs: torch.Tensor
) -> bool:
    target: Any = call.target
    parameters = target._schema.arguments
    given = {each.name: each.default_value for each in parameters}
    dim: Any = (given | dict(zip(given, call.args, strict=False)) | call.kwargs)["dim"]
    if ours.shape != theirs.shape or not operand.numel() or not operand.ndim:
        return False
    if ours.ndim < operand.ndim:
        ours, theirs = ours.unsqueeze(dim), theirs.unsqueeze(dim)
    if ((ours < 0) | (ours >= operand.shape[dim])).any() or (ours.sort(dim).values.diff(dim=dim) == 0).any():
        return False
    picked, wanted = operand.gather(dim, ours), operand.gather(dim, theirs)
    return bool(((picked == wanted) | (picked.isnan() & wanted.isnan())).all())


class _Follower(Interpreter):
    """Decides on the compiled code's operands, so that rounding alone cannot decide otherwise."""

    def __init__(
        self, module: GraphModule, operands: dict[Node, dict[Node, Node]], compiled: dict[Node, Any]
    ) -> None:
        super().__init__(module)
        self._operands, self._compiled = operands, compiled
        self._ordered: dict[Node, torch.Tensor] = {}

    def run_node(self, n: Node) -> Any:
        own = {operand: self.env[operand] for operand in self._operands.get(n, {})}
        for operand, probe in self._operands.get(n, {}).items():
            if own[operand].shape != self._compiled[probe].shape:
                continue
            if operand is n.args[0] and getattr(getattr(n.target, "_schema", None), "is_mutable", False):
                own[operand].copy_(self._compiled[probe])
            else:
                self.env[operand] = self._compiled[probe]
        if getattr(n.target, "overloadpacket", None) in _UNSTABLE:
            self._ordered[n] = self.env[n.all_input_nodes[0]].clone()
        result = super().run_node(n)
        self.env.update(own)
        if (call := _unstable_call(n)) and _picks_equal_elements(
            call, self._ordered[call], self._compiled[n], result
        ):
            return self._compiled[n].clone()
        return result


def run_probed(
    exported: ExportedProgram,
    options: Options,
    arguments: Callable[[], list[Any]],
    names: Collection[str],
    decisions: Collection[str],
) -> Run:
    """`arguments` gives fresh leaves. `names` are the nodes to keep. See also `_compiler.decisions`."""
    module = flat_module(exported)
    graph = module.graph
    values: dict[Node, Node] = {}
    operands: dict[Node, dict[Node, Node]] = {}
    for node in list(graph.nodes):
        if node.name in decisions:
            with graph.inserting_before(node):
                computed = [
                    each for each in node.all_input_nodes if each.op == "call_function" and _is_float(each)
                ]
                operands[node] = {each: graph.call_function(aten.clone.default, (each,)) for each in computed}
        with graph.inserting_before(node.next):
            # Uninitialized memory would differ by chance.
            if node.name in names and "empty" in str(node.target):
                graph.call_function(aten.zero_.default, (node,))
            if node.name in names or _unstable_call(node):
                values[node] = graph.call_function(aten.clone.default, (node,))
    taken = [pair for each in operands.values() for pair in each.items()]
    probes = [*values.values(), *(probe for _, probe in taken)]
    graph.output_node().args = ((tuple(probes), tuple(pytree.tree_leaves(graph.output_node().args))),)
    module.recompile()

    model = build({"forward": capture_call(module, tuple(arguments()), {}, None).graph}, options)
    found, compiled_results = model(*arguments())
    compiled = dict(zip(probes, map(torch.as_tensor, found), strict=True))
    with torch.no_grad():
        follower = _Follower(
            module, operands, compiled | {node: compiled[probe] for node, probe in values.items()}
        )
        found, eager_results = follower.run(*arguments())
    eager = dict(zip(probes, found, strict=True))
    return Run(
        [Probed(node, compiled[probe], eager[probe]) for node, probe in values.items()],
        [Probed(node, compiled[probe], eager[probe]) for node, probe in taken],
        list(compiled_results),
        list(eager_results),
    )
