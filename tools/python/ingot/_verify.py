"""Comparing compiled code with eager PyTorch, value by value."""

import copy
import dataclasses
import math
import re
from typing import TYPE_CHECKING, Any

from . import _api
from ._native import Error

if TYPE_CHECKING:
    import torch


@dataclasses.dataclass(frozen=True)
class Difference:
    """How far one value is from eager PyTorch's."""

    name: str
    """A node of the exported graph, or a result such as `out.logits`."""
    error: float
    """The largest difference, as a share of the largest finite value. Infinite where NaNs or sizes differ."""
    tolerance: float
    target: str = ""
    module: str = ""
    source: str = ""
    has_nan: bool = False

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        place = "".join(f", {part}" for part in (self.target, self.module, self.source) if part)
        return f"{self.name}{place}: error {self.error:.2g} (limit {self.tolerance:.2g})"


@dataclasses.dataclass(frozen=True)
class Report:
    """What `verify` found. It is true if every value agrees."""

    values: tuple[Difference, ...]
    """The intermediate values, in execution order."""
    results: tuple[Difference, ...]

    @property
    def first_difference(self) -> Difference | None:
        return next((each for each in (*self.values, *self.results) if not each.ok), None)

    @property
    def first_nan(self) -> Difference | None:
        """The first value in which eager PyTorch has a NaN."""
        return next((each for each in (*self.values, *self.results) if each.has_nan), None)

    @property
    def ok(self) -> bool:
        return self.first_difference is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        everything = (*self.values, *self.results)
        lines = [
            f"{sum(each.ok for each in everything)} of {len(everything)} values agree with eager PyTorch"
        ]
        lines += [str(result) for result in self.results]
        if self.first_difference:
            lines.append(f"first difference: {self.first_difference}")
        if self.first_nan:
            lines.append(f"first NaN: {self.first_nan}")
        return "\n".join(lines)


def _compare(
    name: str, actual: Any, expected: "torch.Tensor", tolerance: float | None, **place: str
) -> Difference:
    import torch

    usual = 2e-2 if expected.element_size() <= 2 else 2e-4
    limit = (usual if tolerance is None else tolerance) if expected.is_floating_point() else 0.0
    error = math.inf
    actual = None if actual is None else torch.as_tensor(actual)
    if actual is not None and (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
        differs = (actual != expected) & ~(actual.isnan() & expected.isnan())
        gaps = (actual.double() - expected.double())[differs].abs()
        if not gaps.numel():
            error = 0.0
        elif gaps.isfinite().all() and gaps.max() > 0:
            error = (gaps.max() / expected.double().nan_to_num(0, 0, 0).abs().max()).item()
    return Difference(name, error, limit, has_nan=bool(expected.isnan().any()), **place)


def _place_of(node: "torch.fx.Node") -> dict[str, str]:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if "/torch/" not in frame[0]] or frames
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return {
        "target": str(node.target),
        "module": modules[-1] if modules else "",
        "source": ":".join(own[-1]) if own else "",
    }


def _probe(module: "torch.fx.GraphModule", names: set[str]) -> list["torch.fx.Node"]:
    """Makes the module return a copy of each named value, and gives the nodes in that order."""
    import torch

    graph = module.graph
    nodes = [node for node in graph.nodes if node.name in names]
    copies = []
    for node in nodes:
        with graph.inserting_before(node.next):
            # Uninitialized memory would differ by chance.
            if "empty" in str(node.target):
                graph.call_function(torch.ops.aten.zero_.default, (node,))
            copies.append(graph.call_function(torch.ops.aten.clone.default, (node,)))
    graph.output_node().args = (tuple(copies),)
    graph.set_codegen(torch.fx.graph.CodeGen())
    module.recompile()
    return nodes


def _named_results(value: Any) -> dict[str, Any]:
    from torch.utils import _pytree as pytree

    def name(path: Any) -> str:
        return ".".join(["out", *(str(step).strip(".[]'") for step in path)])

    return {name(path): leaf for path, leaf in pytree.tree_leaves_with_path(value)}


def verify(model: Any, /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> Report:
    """Compiles a module or a function, and compares its results and intermediate values with eager PyTorch's.

    `tolerance` is the error allowed in floats, as a share of a value's largest element. Neither the arguments
    nor the module's state change.
    """
    import torch
    from torch.utils import _pytree as pytree

    from ._capture import _distinct_tensors
    from ._isolation import as_module, isolating

    if isinstance(model, _api.Graph | torch.export.ExportedProgram) or not callable(model):
        raise Error("verify needs a module or a function to run eagerly; for a file, use `ingot verify`")
    module = as_module(model)
    given = _distinct_tensors((args, kwargs))

    def fresh() -> Any:
        return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), given)

    def call(function: Any) -> Any:
        own_args, own_kwargs = fresh()
        with torch.no_grad():
            return function(*own_args, **own_kwargs)

    actual = _named_results(call(_api.compile(model, *args, **kwargs)))
    with isolating(module, *given):
        exported = torch.export.export(module, *fresh())
    with isolating(module, *given):
        expected = {
            name: leaf.clone()
            for name, leaf in _named_results(call(module)).items()
            if isinstance(leaf, torch.Tensor)
        }
    results = tuple(_compare(name, actual.get(name), value, tolerance) for name, value in expected.items())

    # The probes keep kernels from fusing, so the results above come from the program as it ships.
    probed = copy.deepcopy(exported.module(check_guards=False))
    calls = [node for node in exported.graph.nodes if node.op == "call_function"]
    nodes = _probe(probed, {node.name for node in calls if isinstance(node.meta.get("val"), torch.Tensor)})
    probed._forward_pre_hooks.clear()
    compiled = _api.compile(probed, *pytree.tree_leaves(fresh()))(*pytree.tree_leaves(fresh()))
    with torch.no_grad():
        eager = probed(*pytree.tree_leaves(fresh()))
    values = zip(nodes, compiled, eager, strict=True)
    return Report(
        tuple(
            _compare(node.name, ours, theirs, tolerance, **_place_of(node)) for node, ours, theirs in values
        ),
        results,
    )
