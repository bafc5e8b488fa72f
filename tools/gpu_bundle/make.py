"""`tools/dev gpu-bundle`."""

import argparse
import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from bench.names import MODELS

from . import dtypes_of, forbid_downloads

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 50 * 2**20
_MODELS = (*MODELS, "llama_1b")
_SCRIPT = """#!/usr/bin/env python3
from gpu_bundle.run import main

main()
"""
_PROJECT = """cmake_minimum_required(VERSION 3.22)
project(Ingot VERSION {version} LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${{PROJECT_BINARY_DIR}})
set(CMAKE_INCLUDE_PATH ${{PROJECT_SOURCE_DIR}}/include)
include(GNUInstallDirs)
function(ingot_glob_sources variable)
  file(GLOB_RECURSE ${{variable}} *.cpp)
  set(${{variable}} ${{${{variable}}}} PARENT_SCOPE)
endfunction()
add_subdirectory(runtime)
"""


def _ingot(*arguments: object) -> str:
    return subprocess.check_output([ROOT / "build/bin/ingot", *map(str, arguments)], text=True)


def _copy_sources(folder: Path) -> None:
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "runtime", folder / "source/runtime")
    for header in ("xxhash.h", "dlpack/dlpack.h"):
        (folder / "source/include" / header).parent.mkdir(exist_ok=True)
        shutil.copy(Path("/usr/include", header), folder / "source/include" / header)
    (folder / "source/CMakeLists.txt").write_text(_PROJECT.format(version=_ingot("--version").split()[1]))
    for package in ("bench", "gpu_bundle"):
        shutil.copytree(ROOT / "tools" / package, folder / package, ignore=skipped)
    (folder / "run").write_text(_SCRIPT)
    (folder / "run").chmod(0o755)


def _compile(program: torch.export.ExportedProgram, target: Path, *options: str) -> None:
    print(f"compiling {target.stem}", file=sys.stderr)
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        model, artifact = Path(scratch, "model.pt2"), Path(scratch, "model.ingot")
        torch.export.save(program, model)
        _ingot("compile", model, "-o", artifact, "--target", "cuda", "--no-cache", *options)
        target.write_bytes(lzma.compress(artifact.read_bytes(), preset=2))


def _add_operators(folder: Path, names: Sequence[str] | None, architectures: str) -> list[str]:
    """Their inputs and eager PyTorch's results travel too, since some cases need a later PyTorch."""
    sys.path.append(str(ROOT / "tests/python"))
    harness, cases = import_module("harness"), import_module("operator_cases").CASES
    for name in cases if names is None else names:
        case = cases[name]
        program = harness.export(case.model, *case.inputs)
        _compile(program, folder / f"operators/{name}.xz", "--arch", architectures)
        harness.save_tensors(harness.name_inputs(program, *case.inputs), folder / f"operators/{name}.inputs")
        harness.save_tensors(
            harness.run_eagerly(case.model, program, *case.inputs), folder / f"operators/{name}.expected"
        )
    return list(cases if names is None else names)


def _add_models(folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Gives each model's weights in order, by which they are matched where another version renames them."""
    from . import models

    weights = {}
    for name in options.models:
        for dtype in dtypes_of(name):
            model = models.build(name, options.size, dtype)
            _compile(
                model.export(),
                folder / f"models/{name}-{dtype}.xz",
                "--arch",
                options.arch,
                "--external-weights",
            )
            weights[name] = list(model.module.state_dict())
    return weights


def main() -> None:
    parser = argparse.ArgumentParser("tools/dev gpu-bundle", description=sys.modules[__package__].__doc__)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=ROOT / "build/gpu-bundle",
        help="a folder that does not exist yet",
    )
    parser.add_argument("--arch", default="sm_80,sm_90")
    parser.add_argument("--size", choices=["full", "narrow"], default="full")
    parser.add_argument("--models", nargs="*", choices=_MODELS, default=_MODELS, metavar="NAME")
    parser.add_argument(
        "--operators", nargs="*", metavar="CASE", help="of tests/python/operator_cases.py (default: all)"
    )
    options = parser.parse_args()
    if options.output.exists():
        sys.exit(f"error: {options.output} exists; remove it or give another -o")
    forbid_downloads()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.output.parent) as scratch:
        folder = Path(scratch, "bundle")
        _copy_sources(folder)
        operators = _add_operators(folder, options.operators, options.arch)
        contents = {"size": options.size, "operators": operators, "models": _add_models(folder, options)}
        (folder / "contents.json").write_text(json.dumps(contents))
        size = sum(path.stat().st_size for path in folder.rglob("*"))
        if size > MOST_BYTES:
            sys.exit(f"error: the bundle would have {size / 2**20:.0f} MiB; give fewer architectures")
        folder.rename(options.output)
    print(f"{options.output}: {size / 2**20:.1f} MiB; copy it to the GPU host and start its `run`")


if __name__ == "__main__":
    main()
