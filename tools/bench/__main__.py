"""Times the zoo's models in Ingot and its peers. docs/benchmarks.md describes the method."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from . import report
from .cases import cached_case
from .engines import ENGINES
from .measure import Settings, measure
from .names import MATMUL, MODELS
from .paths import BUILD
from .worker import export_if_missing


def _list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return names

    return parse


def _parse_options() -> argparse.Namespace:
    models = [*MODELS, MATMUL]
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("--models", type=_list_of(models), default=models, help=f"any of {', '.join(models)} (default: all)")
    add(
        "--engines",
        type=_list_of(ENGINES),
        default="ingot,eager",
        help=f"any of {', '.join(ENGINES)} (default: %(default)s)",
    )
    add("--threads", type=int, default=cores, help="threads for every engine (default: %(default)s)")
    add("--rounds", type=int, default=5, help="turns that each engine takes (default: %(default)s)")
    add("--seconds", type=float, default=1.0, help="the length of a turn (default: %(default)s)")
    add(
        "--output",
        type=Path,
        default=BUILD / "bench.json",
        help="the JSON report (default: build/bench.json)",
    )
    options = parser.parse_args()
    for name in ("threads", "rounds", "seconds"):
        if not getattr(options, name) > 0:
            parser.error(f"--{name} must be positive")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"cannot write {options.output}")
    return options


def main() -> int:
    options = _parse_options()
    settings = Settings(options.engines, options.threads, options.rounds, options.seconds)
    measurements = []
    failed = False
    for index, name in enumerate(options.models, 1):
        print(f"[{index}/{len(options.models)}] {name}", file=sys.stderr)
        case = cached_case(name)
        export_if_missing(case)
        measurements.append(measure(case, settings))
        for engine, timing in measurements[-1].timings.items():
            if timing.failure:
                failed = True
                print(f"{engine} failed on {name}: {timing.failure}", file=sys.stderr)
    summary = report.summarize(measurements, settings)
    options.output.write_text(json.dumps(summary, indent=2) + "\n")
    print(report.render(summary))
    print(f"wrote {options.output}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
