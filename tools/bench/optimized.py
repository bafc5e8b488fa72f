"""Times PyTorch on each model's exported program, before and after `ingot opt`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers.modeling_outputs  # noqa: F401

from .cases import cached_case
from .exporting import export_case
from .machine import cores, processor
from .paths import BUILD
from .results import TOLERANCE, flatten, relative_error

MODELS = ("resnet50", "mobilenet_v2", "minilm", "bert", "gpt2", "smollm2")
PIPELINES = {"default": "default", "onednn": "default,use-onednn"}


def _load(path: Path, passes: str | None, folder: Path) -> torch.nn.Module:
    if passes is not None:
        source, path = path, folder / "optimized.pt2"
        subprocess.run([BUILD / "bin/ingot", "opt", source, "--passes", passes, "-q", "-o", path], check=True)
    module: torch.nn.Module = torch.export.load(path).module()
    return module


@torch.no_grad()
def measure(name: str, rounds: int, seconds: float) -> dict[str, float]:
    """Returns each program's median milliseconds. They take turns, so that a slow spell hits all alike."""
    case = cached_case(name, 1)
    if not case.folder.exists():
        export_case(case)
    inputs = [torch.from_numpy(array) for array in case.inputs().values()]
    expected = case.expected()
    with tempfile.TemporaryDirectory() as folder:
        modules = {
            label: _load(case.program, passes, Path(folder))
            for label, passes in {"original": None, **PIPELINES}.items()
        }
    for label, module in modules.items():
        for key, value in flatten(module(*inputs)).items():
            if not relative_error(value, expected[key]) <= TOLERANCE:
                sys.exit(f"{name}: {key} of the {label} program differs from eager PyTorch's")
    times: dict[str, list[float]] = {label: [] for label in modules}
    for _ in range(rounds):
        for label, module in modules.items():
            module(*inputs)
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                module(*inputs)
                times[label].append((time.perf_counter() - start) * 1000)
    return {label: statistics.median(own) for label, own in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.optimized", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="models of the zoo (default: six)")
    parser.add_argument("--threads", type=int, default=cores())
    parser.add_argument("--rounds", type=int, default=7, help="turns that each program takes")
    parser.add_argument("--seconds", type=float, default=0.4, help="the length of a turn")
    parser.add_argument("--output", type=Path, default=BUILD / "bench-optimized.json")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print(f"{processor()}, {options.threads} threads, PyTorch {torch.__version__}")
    results = {}
    for name in options.models:
        results[name] = times = measure(name, options.rounds, options.seconds)
        cells = [
            f"{label} {times[label]:7.2f} ms {times['original'] / times[label]:.2f}x" for label in PIPELINES
        ]
        print(f"{name:14} original {times['original']:7.2f} ms ", *cells, sep="  ", flush=True)
    for label in PIPELINES:
        mean = statistics.geometric_mean(times["original"] / times[label] for times in results.values())
        print(f"{label}: {mean:.2f}x as a geometric mean")
    options.output.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
