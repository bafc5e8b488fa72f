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

from . import dtypes_of, models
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
    return max(
        relative_error(actual[key].double().cpu(), tensor.double().cpu()) for key, tensor in expected.items()
    )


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


def _copy_bytes_per_ms(host: Host) -> float:
    source = torch.zeros(2**30 if host.device == "cuda" else 2**20, dtype=torch.uint8, device=host.device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / _median_ms(host, lambda: target.copy_(source))


def time_model(host: Host, name: str, dtype: str) -> dict[str, Any]:
    """The latency of one call, from inputs on the GPU to finished results there."""
    model, loaded = _load_model(host, name, dtype)
    inputs = host.place(model.inputs)
    with loaded as context:
        results = context.bind(inputs, list(flatten(model.module(*inputs.values()))), host.device)
        context.call("ingot_context_set_stream", ctypes.c_void_p())
        figures = {"ingot_ms": _median_ms(host, context.run)}
        context.call("ingot_context_wait")
    figures["eager_ms"] = _median_ms(host, lambda: model.module(*inputs.values()))
    if "position" in inputs:
        weights = sum(weight.nbytes for weight in model.module.parameters())
        figures["share_of_copy_bandwidth"] = weights / figures["ingot_ms"] / _copy_bytes_per_ms(host)
    return {"passed": all(result.isfinite().all() for result in results.values()), **figures}


def time_torch_compile(host: Host, name: str, dtype: str) -> dict[str, Any]:
    """With CUDA graphs. It is a part of its own, because compiling may take minutes."""
    model = models.build(name, host.contents["size"], dtype)
    inputs = host.place(model.inputs)
    backend = {"mode": "reduce-overhead"} if host.device == "cuda" else {"backend": "aot_eager"}
    compiled = torch.compile(model.module.to(host.device), **backend)  # type: ignore[call-overload]
    # It would otherwise leave out the graphs of a model that writes to its cache.
    for buffer in model.module.buffers():
        torch._dynamo.mark_static_address(buffer)
    return {"passed": True, "torch_compile_ms": _median_ms(host, lambda: compiled(*inputs.values()))}


def check_capture(host: Host) -> dict[str, Any]:
    """A call inside PyTorch's own capture, as the first of a context."""
    name = next(each for each in ("minilm", *host.contents["models"]) if each in host.contents["models"])
    model, loaded = _load_model(host, name, dtypes_of(name)[-1])
    inputs, graph = host.place(model.inputs), torch.cuda.CUDAGraph()
    expected = flatten(model.module(*inputs.values()))
    with loaded as context:
        results = context.bind(inputs, list(expected), host.device)
        with torch.cuda.graph(graph):
            context.call("ingot_context_set_stream", ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
            context.run()
        graph.replay()
        error = _worst_error(results, expected)
    return {"passed": error <= TOLERANCE, "error": error}
