"""Says whether two traces of one model compute the same, by giving equal values equal numbers."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from .._serve.digests import digest_of_data

aten: Any = torch.ops.aten

# These keep the order of the elements, provided that they keep their number.
_VIEWS = {aten.view, aten.expand, aten.expand_as, aten.unsqueeze, aten.squeeze, aten.slice, aten.alias}
_COPIES = {aten.reshape, aten.flatten, aten.repeat, aten.contiguous}


def calls_in(exported: ExportedProgram) -> list[Node]:
    modules = [each for each in exported.graph_module.modules() if isinstance(each, GraphModule)]
    return [node for module in modules for node in module.graph.nodes if node.op == "call_function"]


def arguments_of(call: Node) -> dict[Any, Any]:
    parameters = getattr(getattr(call.target, "_schema", None), "arguments", None)
    if parameters is None:
        return dict[Any, Any](enumerate(call.args)) | call.kwargs
    defaults = {each.name: each.default_value for each in parameters}
    return defaults | dict(zip(defaults, call.args, strict=False)) | call.kwargs


def _writes(call: Node) -> bool:
    return bool(getattr(getattr(call.target, "_schema", None), "is_mutable", False))


def _has_effect(call: Node) -> bool:
    is_random = torch.Tag.nondeterministic_seeded in getattr(call.target, "tags", ())
    is_check = "assert" in str(call.target) and call.target is not aten._assert_tensor_metadata.default
    return _writes(call) or is_random or is_check or isinstance(call.target, torch._ops.HigherOrderOperator)


class _Numbering:
    def __init__(self, sizes: Mapping[Any, Any], ignored: str | None, *, has_writes: bool) -> None:
        self._sizes, self._ignored = sizes, ignored
        # Only a write can tell a copy from a view.
        self._reshapes = _VIEWS if has_writes else _VIEWS | _COPIES
        self._numbers: dict[Hashable, str] = {}
        self._origins: dict[str, tuple[str, list[Any]]] = {}
        """For a reshaped value, the value and the shape that it started from."""

    def of_program(self, exported: ExportedProgram) -> str:
        inputs = []
        for spec in exported.graph_signature.input_specs:
            name, constant = str(spec.target or spec.arg.name), exported.constants.get(str(spec.target))
            if type(constant) is torch.Tensor and not constant.is_meta:
                # Export numbers the tensors that have no name in the order in which it meets them.
                name = digest_of_data(constant) + ("" if name.startswith("lifted_tensor") else name)
            inputs.append(self._number(name))
        return self._of_module(exported.graph_module, inputs)

    def _number(self, *term: Hashable) -> str:
        return self._numbers.setdefault(term, f"%{len(self._numbers)}")

    def _size(self, size: Any) -> Any:
        return sympy.Integer(size) if isinstance(size, int) else size.node.expr.xreplace(self._sizes)

    def _of_module(self, module: GraphModule, inputs: list[str]) -> str:
        values: dict[Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        effects: list[str] = []
        for node in module.graph.nodes:
            value = node.meta.get("val")
            if isinstance(value, torch.SymInt) and value.node.hint is not None:
                values[node] = self._size(value)
            elif node.op == "get_attr":
                held = getattr(module, node.target)
                if isinstance(held, GraphModule):
                    operands = range(len(held.graph.find_nodes(op="placeholder")))
                    held = self._of_module(held, [self._number("operand", each) for each in operands])
                values[node] = self._number(held)
            elif node.op != "placeholder":
                values[node] = self._of_reshape(node, values) or self._of_call(node, values, len(effects))
                if node.op == "output" or _has_effect(node):
                    effects.append(values[node])
        return self._number(*effects)

    def _of_call(self, call: Node, values: dict[Node, Any], time: int) -> str:
        # An assertion's message names nodes.
        kept = {
            key: each for key, each in arguments_of(call).items() if key not in (self._ignored, "assert_msg")
        }
        return self._number(str(call.target), repr(map_arg(kept, values.__getitem__)), time)

    def _of_reshape(self, call: Node, values: dict[Node, Any]) -> str | None:
        if getattr(call.target, "overloadpacket", None) not in self._reshapes:
            return None
        source = call.all_input_nodes[0]
        before, after = ([*map(self._size, each.meta["val"].shape)] for each in (source, call))
        if math.prod(before) != math.prod(after):
            return None
        origin, shape = self._origins.get(values[source], (values[source], before))
        if shape == after:
            return str(origin)
        self._origins[number := self._number("reshape", origin, *after)] = origin, shape
        return number


def are_same(
    first: ExportedProgram,
    second: ExportedProgram,
    sizes: Mapping[Any, Any] | None = None,
    ignored: str | None = None,
) -> bool:
    """Where size symbols have the values in `sizes`, and apart from the argument named `ignored`."""
    has_writes = any(map(_writes, calls_in(first) + calls_in(second)))
    numbering = _Numbering(sizes or {}, ignored, has_writes=has_writes)
    is_nested_alike = first.call_spec.out_spec == second.call_spec.out_spec
    return is_nested_alike and numbering.of_program(first) == numbering.of_program(second)
