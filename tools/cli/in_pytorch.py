"""What the command asks of PyTorch. It holds this file, and runs it as `python3 - ACTION PATH...`."""

import contextlib
import copy
import inspect
import json
import re
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._dtype_abbrs import dtype_abbrs

_ROUNDS = 7
_SECONDS_IN_TURN = 0.15
# Tracing gives equal sizes one symbol, so each name needs a size that nothing else has.
_EXAMPLE_SIZES = (17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61)


def _example(annotation: str, sizes: dict[str, int]) -> torch.Tensor:
    dtypes = {short: dtype for dtype, short in dtype_abbrs.items()}
    match = re.fullmatch(r"(\w+)\[([\w, ]*)\]", annotation)
    if not match or match[1] not in dtypes:
        sys.exit(f"error: {annotation!r} is not an annotation such as 'f32[n, 4]'")
    shape = [
        int(size)
        if size.isdigit()
        else sizes.setdefault(size, _EXAMPLE_SIZES[len(sizes) % len(_EXAMPLE_SIZES)])
        for size in re.findall(r"\w+", match[2])
    ]
    return torch.empty(shape, dtype=dtypes[match[1]])


def _as_text(name: str, function: Callable[..., Any], annotations: dict[str, str]) -> str:
    names = list(inspect.signature(function).parameters)
    if unknown := [each for each in names if each not in annotations]:
        sys.exit(f"error: {name} takes {unknown[0]}, which its pattern does not")
    sizes: dict[str, int] = {}
    examples = [_example(annotations[each] or "f32[n, n]", sizes) for each in names]
    graph = make_fx(lambda *args: function(*args), tracing_mode="symbolic", pre_dispatch=True)(
        *examples
    ).graph
    for node, each in zip(graph.find_nodes(op="placeholder"), names, strict=True):
        node.name = node.target = f"input_{each}"
    graph.set_codegen(torch.fx.graph.CodeGen())
    body = graph.python_code("self").src.partition("def forward")[2].partition("\n")[2]
    inputs = ", ".join(f'input_{each}: "{annotations[each]}"' for each in names)
    return f"def {name}({inputs}):\n{body}\n"


def trace_rules(path: str) -> str:
    """Returns each `NAME_pattern` and `NAME_replacement` of a Python file as graph text."""
    functions = {name: value for name, value in runpy.run_path(path).items() if callable(value)}
    text = ""
    for name in [name for name in functions if f"_{name}".endswith("_pattern")]:
        partner = name.removesuffix("pattern") + "replacement"
        if partner not in functions:
            sys.exit(f"error: {path} has {name}, but no {partner}")
        # `from __future__ import annotations` keeps the quotes.
        annotations = {
            each.name: each.annotation.strip("'\"")
            if isinstance(each.annotation, str) and "[" in each.annotation
            else ""
            for each in inspect.signature(functions[name]).parameters.values()
        }
        text += _as_text(name, functions[name], annotations) + _as_text(
            partner, functions[partner], annotations
        )
    return text or sys.exit(f"error: {path} has no function named pattern or NAME_pattern")


@torch.no_grad()
def time_programs(*paths: str) -> str:
    """Returns the median milliseconds of a call of each program, on the first one's example inputs."""
    programs = []
    for path in paths:
        with Path(path).open("rb") as file:
            programs.append(torch.export.load(file))
    if programs[0].example_inputs is None:
        sys.exit(f"error: {paths[0]} holds no example inputs to time it on")
    calls: list[Any] = [
        (program.module(), *copy.deepcopy(programs[0].example_inputs)) for program in programs
    ]
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for (module, args, kwargs), own in zip(calls, times, strict=True):
            module(*args, **kwargs)
            end = time.perf_counter() + _SECONDS_IN_TURN
            while (start := time.perf_counter()) < end:
                module(*args, **kwargs)
                if torch.accelerator.is_available():
                    torch.accelerator.synchronize()
                own.append((time.perf_counter() - start) * 1000)
    return json.dumps([statistics.median(own) for own in times])


if __name__ == "__main__":
    actions: dict[str, Callable[..., str]] = {"rules": trace_rules, "time": time_programs}
    with contextlib.redirect_stdout(sys.stderr):
        answer = actions[sys.argv[1]](*sys.argv[2:])
    print(answer)
