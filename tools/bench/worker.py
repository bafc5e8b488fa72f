"""One engine with one model loaded. It lives in a process of its own."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .builds import Build
from .cases import Case
from .engines.setup import Call, Setup
from .machine import read_into_page_cache, resident_bytes
from .processes import EngineError, Host
from .results import TOLERANCE, flatten, relative_error

_WARM_UP_SECONDS = 0.1
_FEWEST_SAMPLES = 3
_SHORTEST_SAMPLE_SECONDS = 1e-3


@dataclass(frozen=True)
class Start:
    first_result_seconds: float
    peak_bytes: int
    """Above what the process held once its libraries were imported."""
    planned_bytes: int | None
    error: float


def check_results(actual: Any, expected: dict[str, Any], tolerance: float = TOLERANCE) -> float:
    """Returns the largest relative error, if it is within the tolerance."""
    leaves = [*flatten(actual).values()]
    if len(leaves) != len(expected):
        raise EngineError(f"there are {len(leaves)} results, but eager's are {', '.join(expected)}")
    pairs = zip(leaves, expected, strict=True)
    error, name = max((relative_error(leaf, expected[name]), name) for leaf, name in pairs)
    if error > tolerance:
        raise EngineError(f"{name} differs from eager's by {error:.2g} of its largest value")
    return error


def _sample(call: Call, calls: int, seconds: float, fewest: int) -> list[float]:
    """Returns times of one call, timing `calls` at once."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        samples.append((time.perf_counter() - start) / calls)
    return samples


class _Worker:
    _call: Call

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def start(self) -> Start:
        setup = self._setup
        inputs = [*setup.case.inputs().values()]
        read_into_page_cache(setup.folder)
        idle_bytes, _ = resident_bytes()
        start = time.perf_counter()
        self._call = setup.load(inputs)
        result = self._call()
        seconds = time.perf_counter() - start
        # Some engines plan their memory in the first call, and take it in the second.
        del result
        result = self._call()
        _, peak_bytes = resident_bytes()
        error = check_results(result, setup.case.expected(), setup.tolerance)
        return Start(seconds, peak_bytes - idle_bytes, setup.planned_bytes(), error)

    def samples(self, seconds: float) -> list[float]:
        estimate = statistics.median(_sample(self._call, 1, _WARM_UP_SECONDS, 1))
        # Short calls are timed in groups, so that reading the clock is no part of the result.
        return _sample(self._call, math.ceil(_SHORTEST_SAMPLE_SECONDS / estimate), seconds, _FEWEST_SAMPLES)


@contextlib.contextmanager
def loaded(host: Host, build: Build, case: Case, threads: int) -> Iterator[Start]:
    """Loads and checks a model in a fresh process of `host`. While the block lasts, it answers "samples"."""
    if build.failure:
        raise EngineError(build.failure)
    with host.holding(functools.partial(_Worker, build.setup(case, threads, build.folder))):
        yield host.call("start")
