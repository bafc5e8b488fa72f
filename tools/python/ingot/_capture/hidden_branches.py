"""Records the branches on sizes that hide in what Python reads of a tensor.

Export gives `x[:2]` two rows even if `x` may have fewer, and denies that `x.t()` can be contiguous.
"""

import sys
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from .size_branches import Condition, Path, Sizes, expression_of
from .tracing import calling_line, node_of

_READERS = (torch.Tensor.shape.__get__, torch.Tensor.size, torch.Tensor.__len__, torch.Tensor.numel)  # type: ignore[attr-defined]


def _at(size: Any, values: Sizes) -> int:
    """What depends on data has no example, and counts as 2."""
    value = expression_of(size).xreplace(values)
    return max(int(value), 0) if value.is_number else 2


class RecordingHiddenBranches(TorchFunctionMode):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._seen = path, set[Node]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if torch.compiler.is_dynamo_compiling() or not args or type(args[0]) is not FakeTensor:
            return result
        if func is torch.Tensor.is_contiguous and not result and (line := calling_line()):
            self._note_layout(args[0], kwargs or {}, line)
        if func in _READERS and (node := node_of(args[0])) and (line := calling_line()):
            pending = [node]
            while pending:
                if (each := pending.pop()) not in self._seen:
                    self._seen.add(each)
                    pending += each.all_input_nodes
                    if each.target is torch.ops.aten.slice.Tensor:
                        self._note_slice(each, line)
        return result

    def _note_layout(self, tensor: Any, options: dict[str, Any], line: str) -> None:
        """Requires the sizes that keep the tensor from being contiguous."""
        sizes = [size.node for size in tensor.shape if isinstance(size, torch.SymInt)]
        values = dict(tensor.fake_mode.shape_env.backed_var_to_val)
        for symbol in sorted({each for size in sizes for each in size.expr.free_symbols}, key=str):
            trial = values | {symbol: sympy.Integer(1)}
            shape, strides = ([_at(each, trial) for each in part] for part in (tensor.shape, tensor.stride()))
            with _disable_current_modes():
                matters = torch.empty_strided(shape, strides, device="meta").is_contiguous(**options)
            values = values if matters else trial
            self._path.take(Condition(symbol, ">=", sympy.Integer(1 + matters)), sizes[0], line)

    def _note_slice(self, call: Node, line: str) -> None:
        source: Any
        dim: Any
        source, dim, *bounds = *call.args[:4], 0
        before, after = source.meta["val"].shape[dim], call.meta["val"].shape[dim]
        if isinstance(before, torch.SymInt) and (isinstance(after, int) or after.node.expr.is_number):
            reach = max(
                (abs(each) for each in bounds if isinstance(each, int) and each != sys.maxsize), default=0
            )
            self._path.take(Condition(before.node.expr, ">=", sympy.Integer(reach)), before.node, line)
