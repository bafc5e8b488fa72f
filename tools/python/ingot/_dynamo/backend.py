"""The backend of `torch.compile(model, backend="ingot")`."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import PlainAOTInput, SubclassGetAttrAOTInput
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from .. import _compiler
from .._fx.compiling import options_for_running
from .._fx.decompositions import decompositions
from .._fx.memory import overlapping
from .._fx.placement import architecture_of
from .._native import Error
from .packing import Packer
from .partition import Partition
from .segment import Segment, is_tensor

_OVERLAP = "an input that the call changes may overlap another, so this call runs in PyTorch"

_warned: set[object] = set()


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Callable[..., Any]:
    if settings:
        raise Error(f'the backend "ingot" takes no {" or ".join(settings)}')
    options = dict(options or {})
    if (gpu := _first_gpu(module.graph.nodes, "example_value")) is not None:
        if options.get("quantize"):
            raise Error(
                "on a GPU, torch.compile reads the weights where they lie, so it cannot quantize them; "
                "use ingot.compile"
            )
        options.setdefault("gpus", architecture_of(gpu))
    # Now, because a segment that fails to compile only falls back on PyTorch.
    if options_for_running(options).calls is not None:
        raise Error(
            "calibrate needs the whole model's inputs, but torch.compile hands over parts of it; "
            "use ingot.compile, or leave calibrate out to find scales at run time"
        )
    written = {
        index
        for index, node in enumerate(module.graph.find_nodes(op="placeholder"))
        if isinstance(fake := node.meta.get("example_value"), torch.Tensor)
        and not fake.is_inference()
        and fake._version
    }
    if written and written & overlapping(example_inputs):
        # AOTAutograd would build this call's offsets into the graph, and Dynamo does not guard them.
        _warn(_OVERLAP, module.graph.nodes)
        return module.forward
    # Not buffers, which calls often change.
    parameters = {i for i, example in enumerate(example_inputs) if isinstance(example, torch.nn.Parameter)}
    if gpu is not None:
        # Its kernels take any layout, and to see whether a copy is stale the host would have to wait.
        parameters.clear()
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=functools.partial(_compile, parameters, options),
        # Weights that are being trained change in every step, so none is packed.
        fw_compiler=functools.partial(_compile, (), _for_training(options)),
        bw_compiler=functools.partial(_compile, (), _for_training(options)),
        decompositions=_gradients_from_pytorch() | decompositions(),
    )(module, example_inputs)
    return _unless_overlapping(compiled, module, written) if written else compiled


# `torch.compiler.reset` calls this.
vars(backend)["reset"] = _warned.clear


def _first_gpu(nodes: Iterable[Node], key: str) -> torch.device | None:
    values = (node.meta.get(key) for node in nodes)
    return next((each.device for each in values if isinstance(each, torch.Tensor) and each.is_cuda), None)


def _warn(message: str, nodes: Iterable[Node]) -> None:
    """Warns once for the same lines of the model, however often new sizes make Dynamo compile them."""
    key = (message, frozenset(node.stack_trace for node in nodes if node.op == "call_function"))
    if key not in _warned:
        warnings.warn(message, stacklevel=1)
        _warned.add(key)


@functools.cache
def _gradients_from_pytorch() -> dict[Any, Callable[..., Any]]:
    """PyTorch spells out the backward operators that Ingot has no form of its own for."""
    return {
        overload: function
        for overload, function in decomposition_table.items()
        if "_backward" in str(overload) and not _compiler.knows_operator(str(overload))
    }


def _for_training(options: dict[str, Any]) -> dict[str, Any]:
    """Rounding to integers has no gradient."""
    return {name: value for name, value in options.items() if name != "quantize"}


def _unless_overlapping(
    compiled: Callable[..., Any], module: GraphModule, written: set[int]
) -> Callable[..., Any]:
    """The functional graph assumes that a write to one input changes no other, and Dynamo does not check."""

    def call(*args: Any) -> Any:
        if written.isdisjoint(overlapping(args)):
            return compiled(*args)
        _warn(_OVERLAP, module.graph.nodes)
        return module.forward(*args)

    disable: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.disable
    return disable(call)


def _argument_of(placeholder: Node) -> int | None:
    """Returns the position, among Dynamo's inputs, of the tensor or of the subclass that it is inside."""
    origin = placeholder.meta.get("desc")
    while isinstance(origin, SubclassGetAttrAOTInput):
        origin = origin.base
    return origin.idx if isinstance(origin, PlainAOTInput) else None


def _is_collective(node: Node) -> bool:
    """These are PyTorch's to run, so they deserve no warning."""
    return getattr(node.target, "namespace", "") in (
        "_c10d_functional",
        "c10d_functional",
        "c10d",
        "_dtensor",
    )


def _compile(parameters: Collection[int], options: dict[str, Any], module: GraphModule, _: Any) -> Any:
    weights = {node for node in module.graph.find_nodes(op="placeholder") if _argument_of(node) in parameters}
    context: Any = TracingContext.get()
    environment = context.fake_mode.shape_env
    # Looking at sizes must not make Dynamo compile again for others.
    with environment.suppress_guards() if environment else contextlib.nullcontext():
        gpu = _first_gpu(module.graph.nodes, "val")
        partition = Partition(module.graph, gpu or torch.device("cpu"))
        graph = partition.rewrite(functools.partial(_make_runner, weights, options, gpu))
    if lacking := [node for node in partition.lacking if not _is_collective(node)]:
        names = ", ".join(sorted({str(node.target) for node in lacking}))
        message = f"Ingot lacks these operators, or these uses of them, so they run in PyTorch: {names}"
        _warn(message, lacking)
    return make_boxed_func(GraphModule(module, graph).forward)


def _make_runner(
    weights: Collection[Node], options: dict[str, Any], gpu: torch.device | None, segment: Segment
) -> Callable[..., Any]:
    packed = [index for index, node in enumerate(segment.inputs) if node in weights and is_tensor(node)]
    packer = Packer(segment, packed, options, gpu)
    sizes = [index for index, node in enumerate(segment.inputs) if not is_tensor(node)]

    def run_segment(*args: Any) -> Any:
        values = list(args)
        for index in sizes:
            values[index] = torch.empty((values[index], 0), dtype=torch.uint8, device=gpu or "cpu")
        return packer.run(values)

    return run_segment
