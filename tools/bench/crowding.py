"""Throughput when twice as many threads are busy as there are cores."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from .cases import Case
from .measure import SETTLE_SECONDS, Bench
from .processes import Host
from .worker import loaded

SITUATIONS = {
    "double_threads": "Twice the threads",
    "two_processes": "Two processes, together",
    "busy_loops": "Beside a busy loop on each core",
}

# It ends by itself if the benchmark dies.
_BUSY_LOOP = (
    "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: sum(range(9999))"
)


@contextlib.contextmanager
def _busy_loop() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-S", "-c", _BUSY_LOOP], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


def _throughput(hosts: list[Host], seconds: float) -> float:
    time.sleep(SETTLE_SECONDS)
    for host in hosts:
        host.ask("samples", seconds)
    # The mean, since a median would hide the calls that were descheduled.
    return sum(1 / statistics.fmean(host.answer()) for host in hosts)


def measure_crowding(bench: Bench, engine: str, case: Case) -> dict[str, float]:
    """`case` must be the model that `bench` measured last."""
    threads, seconds = bench.settings.threads, bench.settings.seconds
    first, second, doubled = bench.hosts[engine], bench.start_host(engine), bench.start_host(engine)
    shares: dict[str, list[float]] = {name: [] for name in SITUATIONS}
    with contextlib.ExitStack() as workers:
        for host, count in ((first, threads), (second, threads), (doubled, 2 * threads)):
            workers.enter_context(loaded(host, bench.builds[engine], case, count))
        for _ in range(bench.settings.rounds):
            alone = _throughput([first], seconds)
            shares["double_threads"].append(_throughput([doubled], seconds) / alone)
            shares["two_processes"].append(_throughput([first, second], seconds) / alone)
            with contextlib.ExitStack() as loops:
                for _ in range(threads):
                    loops.enter_context(_busy_loop())
                shares["busy_loops"].append(_throughput([first], seconds) / alone)
    return {name: statistics.median(values) for name, values in shares.items()}
