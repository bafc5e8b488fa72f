"""Keeps in an exported graph what the model's Python code asked about strides, which export drops."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.overrides import TorchFunctionMode

from .tracing import calling_line

aten: Any = torch.ops.aten

_READERS = {torch.Tensor.stride, torch.Tensor.is_contiguous, torch.Tensor.dim_order}


class RecordingStrideUse(TorchFunctionMode):
    """Records a `contiguous()` that has nothing to do for the example, and each read of strides."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        # Dynamo traces the branches of `cond`, and cannot follow the checks below.
        if torch.compiler.is_dynamo_compiling() or not args or type(args[0]) is not FakeTensor:
            return result
        if func is torch.Tensor.contiguous and result is args[0] and get_proxy_mode():
            # A new object, or export would take later uses of the operand for uses of the result.
            return aten.contiguous.default(aten.alias.default(result), **kwargs)
        if func in _READERS and get_proxy_mode() and calling_line():
            aten._assert_tensor_metadata.default(args[0], stride=args[0].stride())
        return result


def drop_needless_copies(exported: ExportedProgram) -> None:
    """Whether `contiguous()` copies matters only to a later write, which may be in a subgraph."""
    graph, signature = exported.graph, exported.graph_signature
    for node in reversed(graph.nodes):
        if node.op == "get_attr" or getattr(getattr(node.target, "_schema", None), "is_mutable", False):
            break
        alias = node.all_input_nodes[0] if node.target is aten.contiguous.default else None
        if alias and alias.target is aten.alias.default and len(alias.users) == 1:
            source = alias.all_input_nodes[0]
            if source.meta["val"].is_contiguous(**node.kwargs):
                signature.replace_all_uses(node.name, source.name)
                node.replace_all_uses_with(source)
                graph.erase_node(node)
                graph.erase_node(alias)
    exported.graph_module.recompile()
