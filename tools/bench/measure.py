"""Times one model in every engine, in alternating rounds."""

import contextlib
import statistics
import time
from dataclasses import dataclass, field

from .builds import Build, Builder, NotCompiledError, peer_folder
from .cases import Case, Facts
from .engines import ENGINES
from .machine import peak_gflops
from .processes import EngineError, Host
from .worker import Start, loaded

SETTLE_SECONDS = 0.1
"""Thread pools spin for a while after their last call, which would slow the next engine."""
NOT_COMPILED = "not compiled"
_CHOICE_SECONDS = 0.3


@dataclass(frozen=True)
class Settings:
    engines: list[str]
    threads: int
    rounds: int
    seconds: float
    batch: int = 1
    starts: int = 1
    """How many fresh processes load each model, for the time to the first result."""
    precision: str = "f32"


@dataclass
class Timing:
    rounds: list[float] = field(default_factory=list)
    """The median seconds of a call in each round."""
    setup: str | None = None
    compile_seconds: float | None = None
    compile_cpu_seconds: float | None = None
    first_result_seconds: float | None = None
    peak_bytes: int | None = None
    planned_bytes: int | None = None
    error: float | None = None
    failure: str | None = None
    crowded: dict[str, float] = field(default_factory=dict)
    """Throughput with twice as many busy threads as cores, as a share of the throughput without."""

    @property
    def median(self) -> float | None:
        return None if self.failure else statistics.median(self.rounds)


@dataclass
class Measurement:
    model: str
    facts: Facts
    timings: dict[str, Timing]
    peak_gflops: list[float] = field(default_factory=list)
    """The peak rate at the precision, in each round."""


def _choose(builds: list[Build], host: Host, case: Case, threads: int) -> Build:
    """Returns the fastest build that gives the right answer, or else the first. The choice is kept."""
    builds = [build for build in builds if not build.failure] or builds[:1]
    if len(builds) == 1:
        return builds[0]
    by_name = {build.setup.name: build for build in builds}
    record = peer_folder(case, [build.setup for build in builds]) / f"{'-or-'.join(by_name)}.txt"
    if not record.exists():
        times = {}
        for name, build in by_name.items():
            with contextlib.suppress(EngineError), loaded(host, build, case, threads):
                times[name] = min(host.call("samples", _CHOICE_SECONDS))
        record.parent.mkdir(exist_ok=True)
        record.write_text("".join(f"{name} {times[name]}\n" for name in sorted(times, key=times.__getitem__)))
    ranking = record.read_text().split()
    return by_name[ranking[0]] if ranking else builds[0]


def _record(timing: Timing, build: Build, starts: list[Start]) -> None:
    timing.setup = build.setup.name
    if build.cost:
        timing.compile_seconds, timing.compile_cpu_seconds = build.cost.seconds, build.cost.cpu_seconds
        timing.first_result_seconds = statistics.median(start.first_result_seconds for start in starts)
    last = starts[-1]
    timing.peak_bytes, timing.planned_bytes, timing.error = last.peak_bytes, last.planned_bytes, last.error


class Bench(contextlib.ExitStack):
    """Holds a host for each engine."""

    def __init__(self, settings: Settings, builder: Builder) -> None:
        super().__init__()
        self.settings = settings
        self._builder = builder
        self.hosts = {name: self.start_host(name) for name in settings.engines}
        self.builds: dict[str, Build] = {}
        """What ran the latest model."""
        # Importing takes seconds of CPU time, which must be over before any clock starts.
        for host in self.hosts.values():
            with host.holding(object):
                pass

    def start_host(self, engine: str) -> Host:
        return self.enter_context(Host(name for setup in ENGINES[engine].setups for name in setup.imports))

    def measure(self, case: Case) -> Measurement:
        measurement = Measurement(case.name, case.facts(), {name: Timing() for name in self.hosts})
        with contextlib.ExitStack() as workers:
            # One at a time, so that each compiles and starts on an idle machine.
            for name, timing in measurement.timings.items():
                try:
                    self._start(name, case, timing, workers)
                except NotCompiledError:
                    timing.failure = NOT_COMPILED
                except EngineError as error:
                    timing.failure = str(error)
            order = [*measurement.timings]
            for _ in range(self.settings.rounds):
                for name in order:
                    self._take_turn(name, measurement.timings[name])
                order.append(order.pop(0))
                time.sleep(SETTLE_SECONDS)
                measurement.peak_gflops += filter(
                    None, [peak_gflops(self.settings.threads, self.settings.precision)]
                )
        return measurement

    def _start(self, engine: str, case: Case, timing: Timing, workers: contextlib.ExitStack) -> None:
        host, threads = self.hosts[engine], self.settings.threads
        build = self.builds[engine] = _choose(self._builder.build(ENGINES[engine], case), host, case, threads)
        starts = []
        for _ in range(self.settings.starts - 1):
            with loaded(host, build, case, threads) as start:
                starts.append(start)
        starts.append(workers.enter_context(loaded(host, build, case, threads)))
        _record(timing, build, starts)

    def _take_turn(self, engine: str, timing: Timing) -> None:
        if timing.failure is None:
            time.sleep(SETTLE_SECONDS)
            try:
                timing.rounds.append(
                    statistics.median(self.hosts[engine].call("samples", self.settings.seconds))
                )
            except EngineError as error:
                timing.failure = str(error)
