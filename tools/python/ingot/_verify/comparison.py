"""Comparing compiled code with eager PyTorch, value by value."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .. import _api
from .._capture.keywords import refusing_ambiguous_keywords
from .._native import Error

if TYPE_CHECKING:
    import torch


@dataclasses.dataclass(frozen=True)
class Difference:
    """How far one value is from eager PyTorch's."""

    name: str
    """A node of the exported graph, or a result such as `out.logits`."""
    error: float
    """The largest difference, as a share of the largest value that is no mask. Infinite where NaNs differ."""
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

    from .. import _compiler
    from .._fx.memory import dense_parts
    from .._fx.program import lend

    def lent(value: Any) -> list[Any]:
        return [lend(part.detach(), {}) for part in dense_parts(value)]

    error, limit = math.inf, 0.0
    actual = None if actual is None else torch.as_tensor(actual)
    if actual is not None and (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
        parts = [
            _compiler.compare(a, b, tolerance) for a, b in zip(lent(actual), lent(expected), strict=True)
        ]
        error, limit = max(parts, key=lambda part: (part[0] > part[1], part[0]), default=(0.0, 0.0))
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


def _named_leaves(value: Any, name: str = "out") -> Iterator[tuple[str, Any]]:
    """Takes what a compiled model returns, whose leaves are in PyTorch's order for the original's."""
    if isinstance(value, dict | tuple | list):
        keys = value if isinstance(value, dict) else getattr(value, "_fields", range(len(value)))
        for key, item in zip(keys, dict.values(value) if isinstance(value, dict) else value, strict=True):
            yield from _named_leaves(item, f"{name}.{key}")
    else:
        yield name, value


@refusing_ambiguous_keywords
def verify(model: Any, /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> Report:
    """Compiles a module or a function, and compares its results and intermediate values with eager PyTorch's.

    `tolerance` is the error allowed in floats, as a share of a value's largest element. Neither the arguments
    nor the module's state change.
    """
    import torch
    from torch.utils import _pytree as pytree

    if isinstance(model, _api.Graph | torch.export.ExportedProgram) or not callable(model):
        raise Error("verify needs a module or a function to run eagerly; for a file, use `ingot verify`")
    _api._require_compiler()

    from .. import _compiler
    from .._capture.export import capture_call, capture_program, distinct_tensors
    from .._capture.isolation import as_module, isolating
    from .probes import flat_module, run_probed

    module = as_module(model)
    given = distinct_tensors((args, kwargs))

    def fresh() -> Any:
        return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), given)

    def fresh_leaves() -> list[Any]:
        return list(pytree.tree_leaves(fresh()))

    def call(function: Any) -> Any:
        own_args, own_kwargs = fresh()
        with torch.no_grad():
            return function(*own_args, **own_kwargs)

    named = list(_named_leaves(call(_api.compile(capture_call(model, fresh()[0], fresh()[1], None)))))
    actual = [leaf for _, leaf in named]

    def compare_results(ours: Sequence[Any], theirs: Sequence[Any]) -> tuple[Difference, ...]:
        return tuple(
            _compare(name, a, b, tolerance)
            for (name, _), a, b in zip(named, ours, theirs, strict=True)
            if isinstance(b, torch.Tensor)
        )

    def compare_values(values: Sequence[Any]) -> tuple[Difference, ...]:
        return tuple(_compare(node.name, a, b, tolerance, **_place_of(node)) for node, a, b in values)

    with isolating(module, *given):
        exported = torch.export.export(module, *fresh())
    with isolating(module, *given):
        expected = pytree.tree_map_only(torch.Tensor, torch.clone, pytree.tree_leaves(call(module)))
    results = compare_results(actual, expected)
    decisions = _compiler.decisions(capture_program(exported, may_decompose=False)._read())
    if decisions and not all(each.ok for each in results):
        run = run_probed(exported, fresh_leaves, (), decisions)
        with torch.no_grad():
            unprobed = flat_module(exported)(*fresh_leaves())
        # Neither exporting nor the probes may be what changed the results.
        premises = compare_results(unprobed, expected) + compare_results(actual, run.compiled_results)
        if all(each.ok for each in premises + compare_values(run.operands)):
            results = compare_results(actual, run.eager_results)

    # The probes keep kernels from fusing, so the results above come from the program as it ships.
    calls = [node for node in exported.graph.nodes if node.op == "call_function"]
    names = {node.name for node in calls if isinstance(node.meta.get("val"), torch.Tensor)}
    return Report(compare_values(run_probed(exported, fresh_leaves, names, decisions).values), results)
