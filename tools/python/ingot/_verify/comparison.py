"""Comparing compiled code with eager PyTorch, value by value."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import _compiler
from .._capture.export import capture_call, capture_program, distinct_tensors
from .._capture.isolation import isolating
from .._fx.compiling import build
from .._fx.memory import dense_parts
from .._fx.program import lend
from .._native import Error
from .probes import flat_module, run_probed
from .report import Difference, Report


def _compare(
    name: str, actual: Any, expected: torch.Tensor, tolerance: float | None, **place: str
) -> Difference:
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


def _place_of(node: torch.fx.Node) -> dict[str, str]:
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


def compare_with_eager(
    model: Any, args: Any, kwargs: Any, options: _compiler.Options, tolerance: float | None
) -> Report:
    given = distinct_tensors((args, kwargs))

    def fresh() -> Any:
        return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), given)

    def fresh_leaves() -> list[Any]:
        return list(pytree.tree_leaves(fresh()))

    def call(function: Any) -> Any:
        own_args, own_kwargs = fresh()
        with torch.no_grad():
            return function(*own_args, **own_kwargs)

    graph, module, exported = capture_call(model, fresh()[0], fresh()[1], None)
    if exported is None:
        raise Error("verify needs a model that torch.export can trace")
    named = list(_named_leaves(call(build({"forward": graph}, options))))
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
        expected = pytree.tree_map_only(torch.Tensor, torch.clone, pytree.tree_leaves(call(module)))
    results = compare_results(actual, expected)
    decisions = _compiler.decisions(capture_program(exported, may_decompose=False)._read())
    if decisions and not all(each.ok for each in results):
        run = run_probed(exported, options, fresh_leaves, (), decisions)
        with torch.no_grad():
            unprobed = flat_module(exported)(*fresh_leaves())
        # Neither exporting nor the probes may be what changed the results.
        premises = compare_results(unprobed, expected) + compare_results(actual, run.compiled_results)
        if all(each.ok for each in premises + compare_values(run.operands)):
            results = compare_results(actual, run.eager_results)

    # The probes keep kernels from fusing, so the results above come from the program as it ships.
    calls = [node for node in exported.graph.nodes if node.op == "call_function"]
    # An unused result may be one that the compiler refuses, such as those for a backward pass.
    calls = [node for node in calls if node.users or node.target is not operator.getitem]
    names = {node.name for node in calls if isinstance(node.meta.get("val"), torch.Tensor)}
    return Report(
        compare_values(run_probed(exported, options, fresh_leaves, names, decisions).values), results
    )
