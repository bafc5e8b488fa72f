"""Builds Ingot's runtime, checks the bundled artifacts against PyTorch on this GPU, and times them.

Each part has ten minutes, and adds its entry to report.json at once. Checks come before timings. Run again
without arguments, it goes on with the parts that have not passed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import dtypes_of, forbid_downloads

FOLDER = Path(__file__).resolve().parents[1]
PART_SECONDS = 590
_SANITIZER_TOOLS = ("memcheck", "racecheck")


def _all_parts(contents: dict[str, Any], emulated: bool) -> list[str]:
    each = [
        f"{name}/{dtype}"
        for dtype in ("bf16", "f32")
        for name in contents["models"]
        if dtype in dtypes_of(name)
    ]
    on_hardware = ["capture", *(f"sanitize/{tool}" for tool in _SANITIZER_TOOLS)]
    checks = ["build", "operators", *(f"check/{model}" for model in each), *([] if emulated else on_hardware)]
    return [*checks, *(f"{verb}/{model}" for verb in ("time", "rival") for model in each)]


def _sanitize(tool: str, contents: dict[str, Any]) -> dict[str, Any]:
    """Of Ingot's kernels alone, whose names start with their form."""
    forms = ("pointwise", "reduce", "scan", "sort", "update", "contraction", "attention", "report_failure")
    parts = [
        "operators",
        *(f"check/{name}/bf16" for name in ("minilm", "smollm2") if name in contents["models"]),
    ]
    command = [
        "compute-sanitizer",
        "--tool",
        tool,
        "--error-exitcode",
        "1",
        "--kernel-name",
        f"regex=^({'|'.join(forms)})",
    ]
    finished = subprocess.run(
        [*command, sys.executable, str(FOLDER / "run"), "--in-process", *parts],
        capture_output=True,
        text=True,
        check=False,
    )
    return {"passed": finished.returncode == 0, "output": finished.stdout[-4000:]}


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
    if part.startswith("sanitize/"):
        return _sanitize(part.removeprefix("sanitize/"), contents)
    forbid_downloads()
    import torch

    from . import checks

    # Ingot uses TF32 only on request.
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    host = checks.Host(FOLDER, contents, "cpu" if emulated else "cuda")
    machine = {"gpu": "emulated" if emulated else torch.cuda.get_device_name(), "torch": torch.__version__}
    verb, *model = part.split("/")
    functions: dict[str, Callable[..., dict[str, Any]]] = {
        "operators": checks.check_operators,
        "check": checks.check_model,
        "capture": checks.check_capture,
        "time": checks.time_model,
        "rival": checks.time_torch_compile,
    }
    return functions[verb](host, *model) | machine


def _attempt(part: str, contents: dict[str, Any], emulated: bool) -> dict[str, Any]:
    try:
        return _run_part(part, contents, emulated)
    except Exception as error:
        return {"passed": False, "failure": f"{type(error).__name__}: {error}"}


def _in_own_process(part: str) -> dict[str, Any]:
    """A fault on the GPU spoils a process for good, and `torch.compile` may take any time."""
    command = [sys.executable, str(FOLDER / "run"), "--in-process", part]
    _record(part, {"passed": False, "failure": "the process crashed or was stopped"})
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
    for dtype in ("bf16", "f32"):
        ratios = [
            each["torch_compile_ms"] / own["ingot_ms"]
            for key, each in parts.items()
            if key.endswith(f"/{dtype}")
            and "torch_compile_ms" in each
            and "ingot_ms" in (own := parts.get(key.replace("rival/", "time/"), {}))
        ]
        if ratios:
            speedups[dtype] = {"geometric_mean": statistics.geometric_mean(ratios), "models": len(ratios)}
    report = {
        "passed": all(each["passed"] for each in parts.values()),
        "speedup_over_torch_compile": speedups,
        "parts": parts,
    }
    # Whole or not at all, since the loan may end at any moment.
    (FOLDER / "report.new").write_text(json.dumps(report, indent=2) + "\n")
    (FOLDER / "report.new").replace(FOLDER / "report.json")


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
    known = _all_parts(contents, options.emulated)
    chosen = {
        prefix: [part for part in known if f"{part}/".startswith(f"{prefix}/")] for prefix in options.parts
    }
    if unknown := [prefix for prefix, parts in chosen.items() if not parts]:
        parser.error(f"there is no part {unknown[0]}; the parts are: {', '.join(known)}")
    passed = True
    done = {part for part, entry in _read_parts().items() if entry["passed"] and part != "build"}
    for part in [part for parts in chosen.values() for part in parts] or [
        part for part in known if part not in done
    ]:
        entry = (
            _attempt(part, contents, options.emulated)
            if options.in_process or options.emulated
            else _in_own_process(part)
        )
        _record(part, entry)
        print(part, json.dumps(entry), flush=True)
        passed = passed and entry["passed"]
    sys.exit(0 if passed else 1)
