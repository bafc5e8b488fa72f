"""Times one model in every engine, in alternating rounds."""

import contextlib
import functools
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .cases import Case
from .engines import ENGINES
from .names import MATMUL
from .paths import BUILD
from .worker import EngineError, Worker

_SETTLE_SECONDS = 0.25
"""Thread pools spin for a while after their last call, which would slow the next engine."""


@dataclass(frozen=True)
class Settings:
    engines: list[str]
    threads: int
    rounds: int
    seconds: float


@dataclass
class Timing:
    rounds: list[float] = field(default_factory=list)
    """The median seconds of a call in each round."""
    compile_seconds: float | None = None
    error: float | None = None
    failure: str | None = None

    @property
    def median(self) -> float | None:
        return None if self.failure else statistics.median(self.rounds)


@dataclass
class Measurement:
    model: str
    weights: str
    timings: dict[str, Timing]
    peak_gflops: list[float] = field(default_factory=list)
    """The FMA peak in each round. Only the matmul has it."""


def _take_turn(worker: Worker, timing: Timing, seconds: float) -> None:
    if timing.failure is None:
        try:
            timing.rounds.append(worker.time_round(seconds))
        except EngineError as error:
            timing.failure = str(error)


def _measure_peak(settings: Settings) -> float:
    command = [str(BUILD / "bin/ingot_fma_peak"), str(settings.threads), str(settings.seconds)]
    return float(subprocess.check_output(command))


def measure(case: Case, settings: Settings) -> Measurement:
    measurement = Measurement(case.name, case.weights(), {name: Timing() for name in settings.engines})
    turns: list[Callable[[], None]] = []
    with contextlib.ExitStack() as workers:
        # One at a time, so that each compiles on an idle machine.
        for name, timing in measurement.timings.items():
            worker = workers.enter_context(contextlib.closing(Worker(ENGINES[name], case, settings.threads)))
            try:
                timing.compile_seconds, timing.error = worker.wait_until_checked()
            except EngineError as error:
                timing.failure = str(error)
            turns.append(functools.partial(_take_turn, worker, timing, settings.seconds))
        if case.name == MATMUL:
            turns.append(lambda: measurement.peak_gflops.append(_measure_peak(settings)))
        for _ in range(settings.rounds):
            for turn in turns:
                time.sleep(_SETTLE_SECONDS)
                turn()
            turns.append(turns.pop(0))
    return measurement
