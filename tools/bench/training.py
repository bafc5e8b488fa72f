"""Times a training step in eager PyTorch, and under `torch.compile` with Inductor and with Ingot."""

import argparse
import copy
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

from .machine import cores, processor
from .paths import BUILD

_TOKENS = 1000


def _transformer() -> tuple[nn.Module, torch.Tensor]:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, activation="gelu", batch_first=True)
    body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    module = nn.Sequential(nn.Embedding(_TOKENS, 256), body, nn.Linear(256, _TOKENS), nn.Flatten(0, 1))
    return module, torch.randint(_TOKENS, (8, 64))


def _resnet() -> tuple[nn.Module, torch.Tensor]:
    return torchvision.models.resnet18(), torch.randn(8, 3, 112, 112)


MODELS = {"transformer": _transformer, "resnet18": _resnet}


def _stepper(
    module: nn.Module, engine: str, batch: torch.Tensor, labels: torch.Tensor
) -> Callable[[], float]:
    optimizer = torch.optim.SGD(module.parameters(), lr=0.002)
    run: Any = module if engine == "eager" else torch.compile(module, backend=engine, fullgraph=True)

    def step() -> float:
        optimizer.zero_grad()
        loss: Any = nn.functional.cross_entropy(run(batch), labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def measure(name: str, engines: list[str], steps: int) -> dict[str, dict[str, float]]:
    """The engines take turns, each with its own copy. `drift` is the largest relative gap to eager's loss."""
    torch.manual_seed(0)
    module, batch = MODELS[name]()
    labels = torch.randint(_TOKENS, copy.deepcopy(module)(batch).shape[:1])
    steppers = {
        engine: _stepper(copy.deepcopy(module), engine, batch, labels) for engine in ["eager", *engines]
    }
    times: dict[str, list[float]] = {engine: [] for engine in steppers}
    losses: dict[str, list[float]] = {engine: [] for engine in steppers}
    for _ in range(steps):
        for engine, step in steppers.items():
            # The other engine's threads stop spinning.
            time.sleep(0.02)
            start = time.perf_counter()
            losses[engine].append(step())
            times[engine].append(time.perf_counter() - start)
    return {
        engine: {
            "ms": 1000 * statistics.median(times[engine]),
            "first_s": times[engine][0],
            "drift": max(
                abs(own / eager - 1) for own, eager in zip(losses[engine], losses["eager"], strict=True)
            ),
        }
        for engine in steppers
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench training", description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument(
        "--engines", nargs="+", default=["inductor", "ingot"], help="back ends of torch.compile"
    )
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--threads", type=int, default=cores())
    parser.add_argument("--output", type=Path, default=BUILD / "bench-training.json")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print(f"{processor()}, {options.threads} threads, PyTorch {torch.__version__}")
    results = {}
    for name in options.models:
        results[name] = measure(name, options.engines, options.steps)
        for engine, row in results[name].items():
            print(
                f"{name:12} {engine:9} {row['ms']:7.1f} ms  first step {row['first_s']:5.1f} s",
                f" drift {row['drift']:.1e}",
                flush=True,
            )
    options.output.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
