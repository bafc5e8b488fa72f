"""Ingot, through its command and its Python package."""

import functools
import json
import subprocess
from pathlib import Path
from typing import Any, ClassVar

from ..cases import Case, cached_case
from ..paths import BUILD
from .setup import Call, Setup


def _command(*arguments: object) -> str:
    command = [str(part) for part in (BUILD / "bin/ingot", *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"ingot ended with status {result.returncode}")
    return result.stdout


class Ingot(Setup):
    name = "ingot"
    imports = ("ingot",)
    flags: ClassVar[tuple[str, ...]] = ()

    @property
    def _artifact(self) -> Path:
        return self.folder / "model.ingot"

    def compile(self, base: Path | None) -> None:
        _command("compile", self.source(self.case).program, "-o", self._artifact, "--no-cache", *self.flags)

    def load(self, inputs: list[Any]) -> Call:
        import ingot

        return functools.partial(ingot.load(self._artifact, threads=self.threads), *inputs)

    def planned_bytes(self) -> int | None:
        description = json.loads(_command("inspect", self._artifact, "--json"))
        arena = str(description["entries"][0]["arena_bytes"])
        if not arena.isdigit():
            return None
        state: int = sum(array.nbytes for array in self.case.state().values())
        return int(description["weight_bytes"]) + state + int(arena)


class DynamicIngot(Ingot):
    name = "ingot-dynamic"

    @classmethod
    def source(cls, case: Case) -> Case:
        return cached_case(f"{case.name}_dynamic")


class Int8Ingot(Ingot):
    name = "ingot-int8"
    flags = ("--quantize", "int8")
    # The error is a figure to report. This only refuses nonsense.
    tolerance = 1.0


class Int4Ingot(Int8Ingot):
    name = "ingot-int4"
    flags = ("--quantize", "int4")
