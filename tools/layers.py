"""Checks that C++ includes point one way: a room uses only itself and the rooms listed before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOMS = """
    runtime
    ir/support ir/sym ir/tensor ir/primitives ir/kernels ir/dispatch ir/ops ir/graph ir/replay ir/formats
    ir/reference ir/loop
    passes/analysis passes/normalize passes/optimize passes/control passes/pipeline passes/aten
    passes/loop passes/loop/analysis passes/loop/lower passes/loop/schedule passes/loop/weights
    compiler/files compiler/artifact compiler/pt2/read compiler/pt2/write compiler/model compiler/schedule
    compiler/backends compiler/backends/cpu compiler/backends/cuda compiler/driver compiler/cache
    compiler/static_library compiler/custom compiler/api compiler/debug compiler/view
    tools/cli tools/python
""".split()  # noqa: SIM905

_INCLUDE = re.compile(r'^#include "([^"]+/[^"]+)"', re.MULTILINE)


def level(path: Path) -> int | None:
    """Returns the position of the innermost room that holds the path."""
    return next((ROOMS.index(str(folder)) for folder in path.parents if str(folder) in ROOMS), None)


def include_faults(root: Path) -> Iterator[str]:
    for top in sorted({room.split("/")[0] for room in ROOMS} - {"tools"} | {"tools/cli", "tools/python"}):
        for file in sorted((root / top).rglob("*")):
            if file.suffix not in (".h", ".hpp", ".cpp"):
                continue
            name = file.relative_to(root)
            own = level(name)
            if own is None:
                yield f"{name} is in no room"
                continue
            for header in _INCLUDE.findall(file.read_text()):
                other = level(Path(header))
                if other is not None and other > own:
                    yield f"{name} includes {header}, but {ROOMS[other]} comes after {ROOMS[own]}"


def main() -> int:
    faults = list(include_faults(Path.cwd()))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
