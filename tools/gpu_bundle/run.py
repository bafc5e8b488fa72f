"""Builds Ingot's runtime, checks the bundled artifacts against PyTorch on this GPU, and times them.

Each part has ten minutes, and adds its entry to report.json.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import forbid_downloads

FOLDER = Path(__file__).resolve().parents[1]
PART_SECONDS = 590
_DTYPES = ("f32", "bf16")


def _all_parts(contents: dict[str, Any]) -> list[str]:
    each = [f"{name}/{dtype}" for name in contents["models"] for dtype in _DTYPES]
    return ["build", "operators", *(f"{verb}/{model}" for verb in ("check", "time") for model in each)]


def _build() -> dict[str, Any]:
    build = FOLDER / "build"
    environment = {"CMAKE_BUILD_TYPE": "Release", **os.environ}
    subprocess.run(["cmake", "-S", FOLDER / "source", "-B", build], env=environment, check=True)
    subprocess.run(
        ["cmake", "--build", build, "--target", "ingot_runtime", "-j", str(os.cpu_count())], check=True
    )
    return {"passed": True}


def _run_part(part: str, contents: dict[str, Any], emulated: bool) -> dict[str, Any]:
    if part == "build":
        return _build()
    forbid_downloads()
    import torch

    from . import checks

    # Ingot uses TF32 only on request.
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    host = checks.Host(FOLDER, contents, "cpu" if emulated else "cuda")
    machine = {"gpu": "emulated" if emulated else torch.cuda.get_device_name(), "torch": torch.__version__}
    if part == "operators":
        return checks.check_operators(host) | machine
    verb, name, dtype = part.split("/")
    return (checks.check_model if verb == "check" else checks.time_model)(host, name, dtype) | machine


def _attempt(part: str, contents: dict[str, Any], emulated: bool) -> dict[str, Any]:
    try:
        return _run_part(part, contents, emulated)
    except Exception as error:
        return {"passed": False, "failure": f"{type(error).__name__}: {error}"}


def _in_own_process(part: str) -> dict[str, Any]:
    """A fault on the GPU spoils a process for good, and `torch.compile` may take any time."""
    command = [sys.executable, str(FOLDER / "run"), "--in-process", part]
    _record(part, {"passed": False, "failure": "the process crashed"})
    try:
        subprocess.run(command, timeout=PART_SECONDS, check=False, stdout=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        return {"passed": False, "failure": f"it took more than {PART_SECONDS} seconds"}
    entry: dict[str, Any] = _read_parts()[part]
    return entry


def _read_parts() -> dict[str, Any]:
    report = FOLDER / "report.json"
    return dict(json.loads(report.read_text())["parts"]) if report.exists() else {}


def _record(part: str, entry: dict[str, Any]) -> None:
    parts = _read_parts() | {part: entry}
    speedups = {}
    for dtype in _DTYPES:
        timed = [
            each for key, each in parts.items() if key.endswith(f"/{dtype}") and "torch_compile_ms" in each
        ]
        if timed:
            mean = statistics.geometric_mean(each["torch_compile_ms"] / each["ingot_ms"] for each in timed)
            speedups[dtype] = {"geometric_mean": mean, "models": len(timed)}
    report = {
        "passed": all(each["passed"] for each in parts.values()),
        "speedup_over_torch_compile": speedups,
        "parts": parts,
    }
    (FOLDER / "report.json").write_text(json.dumps(report, indent=2) + "\n")


def main() -> None:
    contents = json.loads((FOLDER / "contents.json").read_text())
    parser = argparse.ArgumentParser("run", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help="such as build, operators, check or time/bert/f32 (default: all)",
    )
    parser.add_argument(
        "--in-process", action="store_true", help="start no process for each part, as for compute-sanitizer"
    )
    parser.add_argument(
        "--emulated", action="store_true", help="keep PyTorch on the CPU, for use with the stand-in driver"
    )
    options = parser.parse_args()
    known = _all_parts(contents)
    chosen = {
        prefix: [part for part in known if f"{part}/".startswith(f"{prefix}/")] for prefix in options.parts
    }
    if unknown := [prefix for prefix, parts in chosen.items() if not parts]:
        parser.error(f"there is no part {unknown[0]}; the parts are: {', '.join(known)}")
    passed = True
    for part in [part for parts in chosen.values() for part in parts] or known:
        entry = (
            _attempt(part, contents, options.emulated)
            if options.in_process or options.emulated
            else _in_own_process(part)
        )
        _record(part, entry)
        print(part, json.dumps(entry), flush=True)
        passed = passed and entry["passed"]
    sys.exit(0 if passed else 1)
