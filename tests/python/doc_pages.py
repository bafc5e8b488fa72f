"""Reads the manual's pages and runs their examples (docs/development.md)."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness

PAGES = [harness.ROOT / "README.md", harness.ROOT / "CHANGELOG.md", *sorted(harness.ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- (?:file: (?P<file>\S+)|not run: (?P<excuse>[^\n]+)) -->\n)?"
    r"```(?P<language>\w+)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str
    file: str | None
    excuse: str | None
    output: str | None

    @property
    def runs(self) -> bool:
        is_program = self.file.endswith(".py") if self.file else self.language in ("python", "sh")
        return is_program and not self.excuse


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(text.count("\n", 0, match.start()) + 1, **match.groupdict()) for match in _BLOCK.finditer(text)
    ]


def prose_of(page: Path) -> str:
    return _BLOCK.sub("", page.read_text())


def shows(expected: str, printed: str) -> bool:
    """Whether the texts are equal apart from white space, where `...` stands for anything."""
    parts = "".join(expected.split()).split("...")
    return re.fullmatch(".*".join(map(re.escape, parts)), "".join(printed.split())) is not None


def _run_shell(code: str, folder: Path) -> str:
    path = os.pathsep.join([str(folder / "bin"), os.environ["PATH"]])
    process = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", code],
        env=os.environ | {"HOME": str(folder), "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert process.returncode == 0, f"{code}{process.stdout}"
    return process.stdout


def _run_python(code: str, file: Path, names: dict[str, Any]) -> str:
    # Graphs quote their source lines, and Dynamo reads them, from the file.
    file.write_text(code)
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="ignore"):
        exec(compile(code, file, "exec"), names)
    return printed.getvalue()


def _furnish(folder: Path) -> None:
    # A copy, because commands write their outputs beside their inputs.
    shutil.copytree(harness.ROOT / "examples", folder / "examples")
    for name in ("build", "runtime"):
        (folder / name).symlink_to(harness.ROOT / name)
    (folder / "bin").mkdir()
    (folder / "bin/ingot").symlink_to(harness.INGOT)
    (folder / "bin/ingot-generate").symlink_to(harness.ROOT / "build/bin/ingot-generate")


def run_page(page: Path, folder: Path) -> None:
    _furnish(folder)
    names: dict[str, Any] = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        for block in blocks_of(page):
            file = folder / (block.file or f"{page.stem}_line_{block.line}.py")
            if block.file:
                file.write_text(block.code)
            if not block.runs:
                continue
            is_shell = block.language == "sh"
            printed = _run_shell(block.code, folder) if is_shell else _run_python(block.code, file, names)
            assert shows(block.output or "...", printed), f"{page.name}:{block.line} printed:\n{printed}"
