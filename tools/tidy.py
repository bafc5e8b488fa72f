"""Runs clang-tidy on the files of a compilation database, skipping those that have already passed.

A pass is remembered under a hash of the file, the project headers that it includes, its flags, the
configuration and clang-tidy's version. The checkout's path is left out, so a fresh clone reuses it.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    files: frozenset[Path]
    """The source and every project header that it may include, whatever the preprocessor's conditions."""


def _included_files(source: Path, folders: list[Path]) -> frozenset[Path]:
    found, pending = {source}, [source]
    while pending:
        file = pending.pop()
        for name in _INCLUDE.findall(file.read_bytes()):
            candidates = (folder / name.decode() for folder in (file.parent, *folders))
            header = next((path.resolve() for path in candidates if path.is_file()), None)
            if header and header not in found:
                found.add(header)
                pending.append(header)
    return frozenset(found)


def read_units(root: Path, build: Path) -> list[Unit]:
    """Returns the project's own translation units, leaving out generated and third-party ones."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(root) or source.is_relative_to(build) or "site-packages" in source.parts:
            continue
        folders = [
            Path(flag[2:]).resolve() for flag in shlex.split(entry["command"]) if flag.startswith("-I")
        ]
        ours = [folder for folder in folders if folder.is_relative_to(root)]
        units[source] = Unit(source, entry["command"], _included_files(source, ours))
    return list(units.values())


def fingerprint(unit: Unit, root: Path, version: bytes) -> str:
    configurations = {folder / ".clang-tidy" for file in unit.files for folder in file.parents}
    files = unit.files | {path for path in configurations if path.is_relative_to(root) and path.is_file()}
    digest = hashlib.sha256(version + unit.command.replace(str(root), "").encode())
    for file in sorted(files):
        digest.update(os.path.relpath(file, root).encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _check(unit: Unit, build: Path, stamp: Path) -> bool:
    command = [CLANG_TIDY, "--quiet", "-p", str(build), str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="the folder that remembers passes")
    parser.add_argument("files", type=Path, nargs="*", help="check only what is or includes one of these")
    options = parser.parse_args()

    root, build = Path.cwd(), options.build.resolve()
    units = read_units(root, build)
    if wanted := {file.resolve() for file in options.files}:
        units = [unit for unit in units if unit.files & wanted]
    # Later lines of the version name the host's CPU.
    version = re.sub(rb"Host CPU.*", b"", subprocess.check_output([CLANG_TIDY, "--version"]))
    options.cache.mkdir(parents=True, exist_ok=True)
    stamps = {unit: options.cache / fingerprint(unit, root, version) for unit in units}
    pending = [unit for unit in units if not stamps[unit].exists()]
    print(f"clang-tidy: {len(pending)} to check, {len(units) - len(pending)} passed before", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda unit: _check(unit, build, stamps[unit]), pending))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
