"""One engine with one model loaded, in a process of its own."""

import math
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .cases import Case, export_case
from .engines import Engine
from .results import TOLERANCE, relative_error

_PROCESSES = multiprocessing.get_context("spawn")
_WARM_UP_SECONDS = 0.1
_EXIT_SECONDS = 10
_FEWEST_SAMPLES = 3
_SHORTEST_SAMPLE_SECONDS = 1e-3


class EngineError(Exception):
    """An engine could not run a model, or gave a wrong answer."""


def export_if_missing(case: Case) -> None:
    if not case.folder.exists():
        with ProcessPoolExecutor(1, _PROCESSES) as pool:
            pool.submit(export_case, case).result()


def check_results(actual: dict[str, Any], expected: dict[str, Any]) -> float:
    """Returns the largest relative error, if it is within the tolerance."""
    if actual.keys() != expected.keys():
        raise EngineError(f"the results are {sorted(actual)}, but eager's are {sorted(expected)}")
    error, name = max((relative_error(actual[name], expected[name]), name) for name in expected)
    if error > TOLERANCE:
        raise EngineError(f"{name} differs from eager's by {error:.2g} of its largest value")
    return error


def _sample(call: Callable[[], Any], calls: int, seconds: float, fewest: int) -> float:
    """Returns the median time of a call, timing `calls` at once."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        samples.append((time.perf_counter() - start) / calls)
    return statistics.median(samples)


def _time_round(call: Callable[[], Any], seconds: float) -> float:
    estimate = _sample(call, 1, _WARM_UP_SECONDS, 1)
    # Short calls are timed in groups, so that reading the clock is no part of the result.
    return _sample(call, math.ceil(_SHORTEST_SAMPLE_SECONDS / estimate), seconds, _FEWEST_SAMPLES)


def _serve(connection: Connection, engine: Engine) -> None:
    try:
        start = time.perf_counter()
        compiles = engine.compile()
        compile_seconds = time.perf_counter() - start if compiles else None
        call = engine.load()
        connection.send((compile_seconds, check_results(engine.name_results(call()), engine.case.expected())))
        while True:
            connection.send(_time_round(call, connection.recv()))
    except (EOFError, BrokenPipeError, KeyboardInterrupt):
        return
    except Exception as error:
        connection.send(EngineError(str(error) or type(error).__name__))


class Worker:
    def __init__(self, engine: type[Engine], case: Case, threads: int) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="ingot-bench-")
        self._connection, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(
            target=_serve, args=(theirs, engine(case, threads, Path(self._scratch.name)))
        )
        self._process.start()
        theirs.close()

    def wait_until_checked(self) -> tuple[float | None, float]:
        """Returns the seconds that compiling took, if the engine compiles, and the results' error."""
        compile_seconds, error = self._receive()
        return compile_seconds, error

    def time_round(self, seconds: float) -> float:
        """Calls the model for about `seconds`, and returns the median time of a call."""
        self._connection.send(seconds)
        return float(self._receive())

    def close(self) -> None:
        self._connection.close()
        self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._process.join()
        self._scratch.cleanup()

    def _receive(self) -> Any:
        try:
            reply = self._connection.recv()
        except EOFError:
            self._process.join()
            raise EngineError(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(reply, EngineError):
            raise reply
        return reply
