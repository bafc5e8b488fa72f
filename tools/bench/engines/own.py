"""Ingot, through its command and its Python package."""

import functools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..cases import Case, cached_case
from ..paths import BUILD
from ..results import ROUNDED_TOLERANCE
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

    def _arguments(self) -> Iterator[object]:
        yield from self.flags

    def compile(self, base: Path | None) -> None:
        _command(
            "compile", self.source(self.case).program, "-o", self._artifact, "--no-cache", *self._arguments()
        )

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


class Bf16Ingot(Ingot):
    name = "ingot-bf16"
    flags: ClassVar[tuple[str, ...]] = ("--precision", "bf16")
    tolerance = ROUNDED_TOLERANCE


class TunedIngot(Ingot):
    name = "ingot-tuned"
    flags = ("--tune",)


class Int8Ingot(Bf16Ingot):
    """What is not quantized may use bf16, as it does in OpenVINO."""

    name = "ingot-int8"
    flags = (*Bf16Ingot.flags, "--quantize", "int8")


class CalibratedIngot(Int8Ingot):
    name = "ingot-int8-calibrated"

    def _arguments(self) -> Iterator[object]:
        yield from self.flags
        for index, sample in enumerate(self.case.samples()):
            path = self.folder / f"sample{index}.npz"
            np.savez(path, **sample)
            yield from ("--calibrate", path)


class Int4Ingot(Bf16Ingot):
    name = "ingot-int4"
    flags = (*Bf16Ingot.flags, "--quantize", "int4")
