"""The parts that run on the GPU host. Each returns its entry of the report."""

import contextlib
import copy
import ctypes
import lzma
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from bench import zoo
from bench.results import TOLERANCE, flatten, relative_error

from . import models
from .runtime import Context, Error

Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Host:
    folder: Path
    contents: dict[str, Any]
    device: str
    """Where PyTorch keeps its tensors: "cuda", or "cpu" beside an emulated GPU."""

    def load(self, name: str, weights: Tensors | None = None) -> contextlib.closing[Context]:
        artifact = lzma.decompress((self.folder / f"{name}.xz").read_bytes())
        return contextlib.closing(Context(self.folder / "build/libingot_runtime.so", artifact, weights))

    def place(self, tensors: Tensors) -> dict[str, torch.Tensor]:
        return {name: tensor.to(self.device).contiguous() for name, tensor in tensors.items()}

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()


def check_operators(host: Host) -> dict[str, Any]:
    failures = {}
    for name in host.contents["operators"]:
        inputs, expected = (
            safetensors.torch.load_file(host.folder / f"operators/{name}.{kind}")
            for kind in ("inputs", "expected")
        )
        given = host.place(inputs)
        try:
            with host.load(f"operators/{name}") as context:
                actual = context.bind(
                    given, [key for key in expected if not key.startswith("in.")], host.device
                )
                context.run()
            actual |= {f"in.{key}": tensor for key, tensor in given.items()}
            for key, tensor in expected.items():
                limit = 1e-4 if tensor.dtype in (torch.float32, torch.float64) else None
                torch.testing.assert_close(
                    {key: actual[key].cpu()}, {key: tensor}, rtol=limit, atol=limit, equal_nan=True
                )
        except (AssertionError, Error) as error:
            failures[name] = str(error)
    return {"passed": not failures, "cases": len(host.contents["operators"]), "failures": failures}


def _load_model(host: Host, name: str, dtype: str) -> tuple[zoo.Model, contextlib.closing[Context]]:
    model = models.build(name, host.contents["size"], dtype)
    model.module.to(host.device)
    weights, names = model.module.state_dict(), host.contents["models"][name]
    if set(names) - set(weights) and len(names) == len(weights):
        weights = dict(zip(names, weights.values(), strict=True))
    return model, host.load(f"models/{name}-{dtype}", weights)


def _worst_error(actual: Tensors, expected: Tensors) -> float:
    return max(relative_error(actual[key].double().cpu(), tensor.cpu()) for key, tensor in expected.items())


def check_model(host: Host, name: str, dtype: str) -> dict[str, Any]:
    """Against eager PyTorch in f32. In bf16, Ingot may err twice as much as eager does."""
    model, loaded = _load_model(host, name, dtype)
    reference = copy.deepcopy(model.module).float()
    error = eager_error = 0.0
    with loaded as context:
        for call in map(host.place, models.calls(model)):
            expected = flatten(reference(*(x.float() if x.is_floating_point() else x for x in call.values())))
            eager_error = max(eager_error, _worst_error(flatten(model.module(*call.values())), expected))
            # Host tensors are staged at fixed addresses, so the later calls replay a graph.
            inputs = {key: tensor.cpu() for key, tensor in call.items()}
            actual = context.bind(inputs, list(expected), "cpu")
            context.run()
            error = max(error, _worst_error(actual, expected))
    limit = TOLERANCE if dtype == "f32" else max(2 * eager_error, torch.finfo(torch.bfloat16).eps)
    return {"passed": error <= limit, "error": error, "limit": limit}


def _median_ms(host: Host, call: Callable[[], object]) -> float:
    warm_ups, runs = (20, 200) if host.device == "cuda" else (0, 1)
    seconds = []
    for _ in range(warm_ups + runs):
        start = time.perf_counter()
        call()
        host.wait()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds[warm_ups:])


def time_model(host: Host, name: str, dtype: str) -> dict[str, Any]:
    """The latency of one call, from inputs on the GPU to finished results there."""
    model, loaded = _load_model(host, name, dtype)
    inputs = host.place(model.inputs)
    with loaded as context:
        results = context.bind(inputs, list(flatten(model.module(*inputs.values()))), host.device)
        context.call("ingot_context_set_stream", ctypes.c_void_p())
        times = {"ingot_ms": _median_ms(host, context.run)}
    times["eager_ms"] = _median_ms(host, lambda: model.module(*inputs.values()))
    if host.device == "cuda":
        compiled = torch.compile(model.module, mode="max-autotune")
        times["torch_compile_ms"] = _median_ms(host, lambda: compiled(*inputs.values()))
    return {"passed": all(result.isfinite().all() for result in results.values()), **times}
