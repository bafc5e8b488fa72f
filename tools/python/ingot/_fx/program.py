"""Hands FX graphs to the compiler's .pt2 reader: the graph in the file's JSON, the weights where they lie."""

import collections
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch._export.serde import serialize
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree

from .. import _compiler
from .._serve.subclasses import is_subclass
from .compiling import in_default_dtype
from .details import detail

Json: TypeAlias = Any

# PyTorch's own serializer is private and only partly typed.
_serde: Any = serialize


class Weight(NamedTuple):
    kind: str
    """"parameter", "buffer" or "tensor_constant"."""
    name: str
    tensor: torch.Tensor


class SizeGuard(NamedTuple):
    condition: str
    """On size symbols, where export's own guards name the arguments."""
    message: str


class Nesting(NamedTuple):
    """How a caller nests flat values. A leaf may stand for a container, which `leaves` then describes."""

    spec: pytree.TreeSpec
    leaves: Sequence[Json] = ()


def flat_nesting(inputs: int, outputs: int) -> tuple[Nesting, Nesting]:
    return Nesting(pytree.tree_structure(((0,) * inputs, {}))), Nesting(pytree.tree_structure((0,) * outputs))


def container(type_name: str, children: Iterable[Json], keys: Json = None) -> Json:
    return {"type": type_name, "context": keys, "children_spec": list(children)}


def _describe_tree(spec: Any, leaves: Iterator[Json], named_tuples: dict[str, Json]) -> Json:
    """Unlike `treespec_dumps`, this takes types that were not given a name for serializing."""
    if spec.is_leaf():
        return next(leaves, {})
    children = [_describe_tree(spec.child(i), leaves, named_tuples) for i in range(spec.num_children)]
    kind = spec.context if spec.type is collections.namedtuple else spec.type
    name = f"{kind.__module__}.{kind.__qualname__}"
    if issubclass(kind, tuple) and hasattr(kind, "__match_args__"):
        fields = list(kind.__match_args__)
        # Two types made by calls of `namedtuple` may have one name.
        while named_tuples.setdefault(name, {"field_names": fields})["field_names"] != fields:
            name += "_"
        return container("collections.namedtuple", children, name)
    keys = spec.context[1] if kind is collections.defaultdict else spec.context
    return container(name, children, keys if isinstance(keys, list) else None)


def _describe_size(size: Any) -> Json:
    """Leaves out the example's value, which a ragged size does not have."""
    return (
        {"as_int": size} if isinstance(size, int) else {"as_expr": {"expr_str": sympy.srepr(size.node.expr)}}
    )


def _describe_tensor(tensor: Any) -> Json:
    is_dense = tensor.layout in (torch.strided, torch.jagged)
    return {
        "dtype": _serde._TORCH_TO_SERIALIZE_DTYPE[tensor.dtype],
        "sizes": [*map(_describe_size, tensor.shape)],
        "strides": [*map(_describe_size, tensor.stride())] if is_dense else [],
        "storage_offset": _describe_size(tensor.storage_offset() if is_dense else 0),
        "device": {"type": tensor.device.type, "index": tensor.device.index},
        "layout": _serde._TORCH_TO_SERIALIZE_LAYOUT[torch.strided if is_dense else tensor.layout],
    } | ({"subclass": type(tensor).__name__, "detail": detail(tensor)} if is_subclass(tensor) else {})


def make_serializer() -> Any:
    """Returns PyTorch's serializer of graphs, made to keep the subclasses that it would drop."""
    serializer = _serde.GraphModuleSerializer(None, [])

    def serialize_tensor_output(name: str, value: torch.Tensor) -> Any:
        serializer.graph_state.tensor_values[name] = _describe_tensor(value)
        return _serde.TensorArgument(name=name)

    def serialize_sym_op_inputs(op: Any, args: Sequence[Any]) -> Any:
        # PyTorch lists `math.trunc` among the functions that it can write, but not these.
        known = math.trunc if op in (math.ceil, math.floor) else op
        return _serde.GraphModuleSerializer.serialize_sym_op_inputs(serializer, known, args)

    # The class is final.
    serializer.serialize_sym_op_inputs = serialize_sym_op_inputs
    serializer.serialize_tensor_output = serialize_tensor_output
    return serializer


def _why_unreadable(tensor: torch.Tensor) -> str | None:
    if is_subclass(tensor):
        return f"it is a {type(tensor).__name__}; give the model to ingot.compile, which unwraps subclasses"
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"it is a {type(tensor).__name__}, which is neither plain nor a traceable wrapper"
    if not tensor.is_cpu and not tensor.is_cuda:
        return f"it is on the {tensor.device} device; move the model to the cpu or a CUDA GPU"
    return None if tensor.layout == torch.strided else "it is sparse, but must be dense"


def has_unreadable_values(tensor: torch.Tensor) -> bool:
    return _why_unreadable(tensor) is not None and not tensor.is_meta and not is_fake(tensor)


def lend(tensor: torch.Tensor, storages: dict[int, _compiler.Storage]) -> _compiler.Tensor | str:
    """Returns the tensor for the compiler, or why it has no data to give."""
    if reason := _why_unreadable(tensor):
        return reason
    tensor = tensor.resolve_conj().resolve_neg()
    storage = tensor.untyped_storage()
    if storage._cdata not in storages:
        held = storage.cpu() if tensor.is_cuda else storage  # type: ignore[no-untyped-call]
        # The original stays too, so that no other storage takes its place among the keys.
        storages[storage._cdata] = _compiler.Storage(held.data_ptr(), held.nbytes(), (held, storage))
    dtype = str(tensor.dtype).removeprefix("torch.")
    return storages[storage._cdata].view(dtype, tensor.shape, tensor.stride(), int(tensor.storage_offset()))


@dataclass
class Program:
    """A graph whose placeholders are weights and flattened arguments, and which returns flattened results."""

    module: torch.fx.GraphModule
    inputs: Nesting
    outputs: Nesting
    weights: Mapping[str, Weight] = field(default_factory=dict)
    """By the names of their placeholders."""
    names: Sequence[str] = ()
    """Of the positional arguments."""
    ranges: Mapping[Any, Any] = field(default_factory=dict)
    guards: Sequence[str] = ()
    size_guards: Sequence[SizeGuard] = ()
    signature: Any = None
    """Export's, where not every value is a weight, an argument or a result."""
    default_dtype: torch.dtype = field(default_factory=torch.get_default_dtype)

    def read(self) -> _compiler.Graph:
        return read(self.describe(), self.weights.values(), self.default_dtype)

    def describe(self, serializer: Any = None) -> str:
        serializer = serializer or make_serializer()
        graph = serializer.serialize_graph(self.module)
        named_tuples: dict[str, Json] = {}
        call = {
            key: json.dumps([1, _describe_tree(spec, iter(leaves), named_tuples)], default=str)
            for key, (spec, leaves) in (("in_spec", self.inputs), ("out_spec", self.outputs))
        }
        module = {
            "graph": graph,
            "signature": serializer.serialize_signature(self.signature)
            if self.signature
            else self._signature(len(graph.outputs)),
            "module_call_graph": [{"fqn": "", "signature": {**call, "forward_arg_names": list(self.names)}}],
            "treespec_namedtuple_fields": named_tuples,
        }
        ranges = _serde.serialize_range_constraints(self.ranges)
        program = {
            "graph_module": module,
            "range_constraints": ranges,
            "guards_code": list(self.guards),
            "size_guards": [
                {"condition": {"as_expr": {"expr_str": condition}}, "message": message}
                for condition, message in self.size_guards
            ],
        }
        return str(_serde._to_json_bytes(program), "utf-8")

    def _signature(self, outputs: int) -> Json:
        inputs: list[Json] = []
        for node in self.module.graph.find_nodes(op="placeholder"):
            if weight := self.weights.get(node.name):
                inputs.append({weight.kind: {"arg": {"name": node.name}, f"{weight.kind}_name": weight.name}})
            else:
                inputs.append({"user_input": {}})
        return {"input_specs": inputs, "output_specs": list(repeat({"user_output": {}}, outputs))}


def read(
    description: str, weights: Iterable[Weight], default_dtype: torch.dtype = torch.float32
) -> _compiler.Graph:
    """Returns a graph that points into the weights' memory, so use it at once."""
    storages: dict[int, _compiler.Storage] = {}
    lent = {weight.name: lend(weight.tensor, storages) for weight in weights}
    return in_default_dtype(_compiler.Graph.from_program(description, lent), default_dtype)


def lift_constants(module: torch.fx.GraphModule) -> dict[str, Weight]:
    """Turns the tensors that a traced graph holds into its last placeholders, as export does."""
    graph, weights = module.graph, {}
    for node in graph.find_nodes(op="get_attr"):
        tensor = getattr(module, str(node.target))
        if isinstance(tensor, torch.Tensor):
            first_call = next(other for other in graph.nodes if other.op != "placeholder")
            if first_call is not node:
                first_call.prepend(node)
            weights[node.name] = Weight("tensor_constant", str(node.target), tensor)
            node.op, node.target = "placeholder", node.name
            node.meta.setdefault("val", tensor)
    return weights
