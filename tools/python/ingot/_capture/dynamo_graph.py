"""Dynamo's graph of a call, for printing. It has the subclasses, but its calls are not ATen operators."""

import operator
from contextlib import suppress
from typing import Any, NoReturn

import torch
from torch._dynamo.exc import TorchDynamoException
from torch._export.serde.serialize import SerializeError
from torch.fx import GraphModule, Node

from .._fx.program import Json, Program, flat_nesting, make_serializer


def _has_value(node: Node) -> bool:
    value = node.meta.get("val")
    items = value if isinstance(value, tuple | list) else [value]
    return all(isinstance(item, torch.Tensor | torch.SymInt) for item in items)


def _target(node: Node) -> str:
    if isinstance(node.target, str):
        return f"torch.Tensor.{node.target}"
    name = getattr(node.target, "__name__", type(node.target).__name__)
    module = (getattr(node.target, "__module__", None) or "torch").replace("torch._ops", "torch.ops")
    return ".".join(part if part.isidentifier() else "function" for part in f"{module}.{name}".split("."))


def _make_serializer() -> Any:
    """Returns a serializer that writes any call, and spells out the arguments that the format cannot hold."""
    serializer = make_serializer()

    def argument(value: Any) -> Json:
        if not isinstance(value, Node) or _has_value(value):
            with suppress(SerializeError):
                return serializer.serialize_input(value)
        return {"as_string": repr(value)}

    def handle_call(node: Node) -> None:
        if node.target is operator.getitem and isinstance(
            node.all_input_nodes[0].meta.get("val"), tuple | list
        ):
            return
        inputs = [{"name": "", "arg": argument(value)} for value in node.args]
        inputs += [{"name": name, "arg": argument(value), "kind": 2} for name, value in node.kwargs.items()]
        serializer.graph_state.nodes.append(
            {
                "name": node.name,
                "target": _target(node),
                "inputs": inputs,
                "outputs": serializer.serialize_hoo_outputs(node) if _has_value(node) else [],
                "metadata": {"stack_trace": node.meta.get("stack_trace")},
            }
        )

    serializer.handle_call_function = serializer.handle_call_method = handle_call
    return serializer


def _describe(traced: GraphModule) -> str:
    for node in traced.graph.nodes:
        node.meta["val"] = node.meta.get("example_value")
    inputs = traced.graph.find_nodes(op="placeholder")
    for node in inputs:
        if not _has_value(node):
            node.meta["val"] = type(node.meta["val"]).__name__
    results = traced.graph.output_node().args[0]
    assert isinstance(results, tuple | list)
    return Program(traced, *flat_nesting(len(inputs), len(results))).describe(_make_serializer())


def capture(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """Returns the graph's description, in which weights are inputs, or None if Dynamo fails too."""
    descriptions = []

    def stop(traced: GraphModule, _: Any) -> NoReturn:
        descriptions.append(_describe(traced))
        raise InterruptedError("the graph must not run")

    with torch._dynamo.config.patch(suppress_errors=False), suppress(TorchDynamoException):
        compiled = torch.compile(module.forward, backend=stop, fullgraph=True, dynamic=False)
        # With Dynamo switched off, the call would run the model.
        if hasattr(compiled, "_torchdynamo_orig_callable") and not torch._dynamo.config.disable:
            compiled(*args, **kwargs)
    return descriptions[0] if descriptions else None
