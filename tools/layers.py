"""Checks that includes and imports point one way: to the same room or an earlier one, and in no cycle."""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOMS = """
    runtime
    ir/support ir/sym ir/tensor ir/primitives ir/kernels ir/dispatch ir/ops ir/graph ir/replay ir/formats
    ir/reference ir/loop
    passes/analysis passes/normalize passes/optimize passes/control passes/pipeline passes/aten
    passes/loop passes/loop/analysis passes/loop/weights passes/loop/lower passes/loop/schedule
    passes/loop/launches
    compiler/files compiler/artifact compiler/pt2/read compiler/pt2/write compiler/model compiler/schedule
    compiler/backends compiler/backends/cpu compiler/backends/cuda compiler/driver compiler/cache
    compiler/static_library compiler/custom compiler/api compiler/debug compiler/rules compiler/view
    tools/cli tools/python
""".split()  # noqa: SIM905

PACKAGE = Path("tools/python/ingot")
PYTHON_ROOMS = [
    "_native.pyi",
    "_serve",
    "_compiler.pyi",
    "_fx",
    "_capture",
    "_dynamo",
    "_custom",
    "_verify",
    "_generate",
    ".",
]

_ORDER = [*map(Path, ROOMS), *(PACKAGE / room for room in PYTHON_ROOMS)]
_INCLUDE = re.compile(r'^#include "([^"]+/[^"]+)"', re.MULTILINE)


def room_of(file: Path) -> Path | None:
    return next((place for place in (file, *file.parents) if place in _ORDER), None)


def imports(root: Path, file: Path) -> Iterator[str]:
    """Yields full names, such as "ingot._serve.model.Model". Imports inside functions count too."""
    package = file.relative_to(PACKAGE.parent).parts
    for node in ast.walk(ast.parse((root / file).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = [*package[: -node.level], *filter(None, [node.module])]
            yield from (".".join([*start, alias.name]) for alias in node.names)


def module_of(root: Path, name: str) -> Path | None:
    """Returns the package's file that the name is, or is defined in."""
    path = PACKAGE.parent.joinpath(*name.split("."))
    files = (Path(f"{stem}{end}") for stem in (path, path.parent) for end in (".py", ".pyi", "/__init__.py"))
    return next((file for file in files if (root / file).is_file()), None)


def files_used(root: Path) -> dict[Path, set[Path]]:
    used = {}
    for top in {room.split("/")[0] for room in ROOMS} - {"tools"} | {"tools/cli", "tools/python"}:
        for file in (path.relative_to(root) for path in (root / top).rglob("*")):
            if file.suffix in (".h", ".hpp", ".cpp"):
                used[file] = set(map(Path, _INCLUDE.findall((root / file).read_text())))
            elif file.suffix == ".py" and file.is_relative_to(PACKAGE):
                used[file] = set(filter(None, (module_of(root, name) for name in imports(root, file))))
    return used


def faults(root: Path) -> Iterator[str]:
    used = files_used(root)
    for file in sorted(used):
        own = room_of(file)
        if own is None or (own == PACKAGE and file.parent != PACKAGE):
            yield f"{file} is in no room"
            continue
        for other in sorted(used[file]):
            if (room := room_of(other)) and _ORDER.index(room) > _ORDER.index(own):
                yield f"{file} uses {other}, but {room} comes after {own}"
        for name in imports(root, file) if own == PACKAGE / "_serve" else ():
            if name.partition(".")[0] not in {"ingot", "numpy", *sys.stdlib_module_names}:
                yield f"{file} imports {name}, but serving needs only NumPy"
    try:
        graphlib.TopologicalSorter(used).prepare()
    except graphlib.CycleError as error:
        yield "there is a cycle: " + " uses ".join(map(str, reversed(error.args[1])))


def main() -> int:
    found = list(faults(Path.cwd()))
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
