"""Exports and compiles. A peer's files and its compile time are kept on disk, so that a rerun only times."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from .cases import Case
from .engines import Engine
from .engines.setup import Setup
from .machine import processor, read_into_page_cache
from .paths import cache_folder
from .processes import EngineError, Host

_RECORD = "build.json"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """In all threads and child processes. Other work on the machine changes this far less than `seconds`."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds)


@dataclass(frozen=True)
class Build:
    setup: type[Setup]
    folder: Path
    cost: Cost | None = None
    failure: str | None = None


class NotCompiledError(EngineError):
    """The cache lacks a peer's files, and the run may not make them."""


def _clocks() -> tuple[float, float]:
    times = os.times()
    return time.perf_counter(), time.process_time() + times.children_user + times.children_system


def _timed_compile(setup: Setup, base: Path | None) -> Cost:
    read_into_page_cache(base or setup.source(setup.case).folder)
    start = _clocks()
    setup.compile(base)
    return Cost(*(after - before for before, after in zip(start, _clocks(), strict=True)))


class _Jobs:
    compile = staticmethod(_timed_compile)

    @staticmethod
    def export(case: Case) -> None:
        from .exporting import export_case

        export_case(case)


def peer_folder(case: Case, setups: Iterable[type[Setup]]) -> Path:
    """Where files belong that depend on this model, this processor and these set-ups' libraries."""
    digest = hashlib.sha256(f"{case.facts().digest} {processor()}".encode())
    for name in sorted({name for setup in setups for name in setup.distributions}):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            digest.update(f"{name} {importlib.metadata.version(name)}".encode())
    return cache_folder() / "peers" / f"{case.folder.name}-{digest.hexdigest()[:16]}"


class Builder(contextlib.ExitStack):
    """Closing it removes Ingot's artifacts, which are compiled anew in each run."""

    def __init__(self, engines: Iterable[Engine], threads: int, *, compile_peers: bool) -> None:
        super().__init__()
        self._imports = [name for e in engines for setup in e.setups for name in setup.compile_imports]
        self._threads = threads
        self._compile_peers = compile_peers
        self._host: Host | None = None
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ingot-bench-")))

    def export(self, case: Case) -> None:
        if not case.folder.exists():
            print(f"  exporting {case.name}", file=sys.stderr)
            self._run("export", case)

    def build(self, engine: Engine, case: Case) -> list[Build]:
        """Returns a build for each of the engine's set-ups."""
        make = self._kept if engine.is_peer else self._fresh
        return [make(setup, case) for setup in engine.setups]

    def _run(self, job: str, *arguments: object) -> Cost | None:
        self._host = self._host or self.enter_context(Host(["bench.exporting", *self._imports]))
        with self._host.holding(_Jobs) as jobs:
            cost: Cost | None = jobs.call(job, *arguments)
            return cost

    def _fresh(self, setup: type[Setup], case: Case) -> Build:
        folder = self._scratch / setup.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            self.export(setup.source(case))
            return Build(setup, folder, _timed_compile(setup(case, self._threads, folder), None))
        except (EngineError, RuntimeError) as error:
            return Build(setup, folder, failure=str(error))

    def _kept(self, setup: type[Setup], case: Case) -> Build:
        name = f"{setup.name}-{self._threads}" if setup.fixes_threads else setup.name
        folder = peer_folder(case, [setup, *filter(None, [setup.base])]) / name
        if not setup.compiles:
            return Build(setup, folder)
        if not (folder / _RECORD).exists():
            if not self._compile_peers:
                raise NotCompiledError
            self._compile_peer(setup, case, folder)
        record = json.loads((folder / _RECORD).read_text())
        if "failure" in record:
            return Build(setup, folder, failure=record["failure"])
        return Build(setup, folder, Cost(**record))

    def _compile_peer(self, setup: type[Setup], case: Case, folder: Path) -> None:
        base = self._kept(setup.base, case) if setup.base else None
        print(f"  compiling with {setup.name}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            if base and base.failure:
                raise EngineError(base.failure)
            cost = self._run("compile", setup(case, self._threads, folder), base.folder if base else None)
            assert cost is not None
            record = asdict(cost + base.cost if base and base.cost else cost)
        except EngineError as error:
            record = {"failure": str(error)}
        # Last, so that an interrupted compile is done again.
        (folder / _RECORD).write_text(json.dumps(record))
