"""Times the zoo's models in Ingot and its peers. docs/benchmarks.md describes the method."""

import argparse
import json
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from . import report
from .builds import Builder
from .cases import cached_case
from .chart import draw
from .crowding import measure_crowding
from .engines import ENGINES, PRECISIONS
from .machine import cores, peak_read_gbps
from .measure import Bench, Measurement, Settings
from .names import HELD_OUT, MATMUL, MODELS, REAL, VARIANTS
from .paths import BUILD

_SETS = {"ten": MODELS, "held-out": HELD_OUT, "real": REAL}


def _list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(name for word in text.split(",") for name in _SETS.get(word, [word])))
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}")
        return names

    return parse


def _parse_options() -> argparse.Namespace:
    models = [*MODELS, *HELD_OUT, *REAL, *VARIANTS, MATMUL]
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        type=_list_of(models),
        default="ten",
        help=f"any of {', '.join([*_SETS, *models])} (default: %(default)s)",
    )
    add(
        "--engines",
        type=_list_of(ENGINES),
        help=f"any of {', '.join(ENGINES)} (default: those that race at the precision)",
    )
    add("--precision", choices=PRECISIONS, default="f32", help="which race to run (default: %(default)s)")
    add("--threads", type=int, default=cores(), help="threads for every engine (default: %(default)s)")
    add("--batch", type=int, default=1, help="the batch size (default: %(default)s)")
    add(
        "--starts",
        type=int,
        default=1,
        help="fresh processes timed to the first result (default: %(default)s)",
    )
    add("--crowding", action="store_true", help="also measure Ingot with twice as many busy threads as cores")
    add("--no-compile", action="store_true", help="leave out peers whose compiled files are not in the cache")
    add("--rounds", type=int, default=5, help="turns that each engine takes (default: %(default)s)")
    add("--seconds", type=float, default=1.0, help="the length of a turn (default: %(default)s)")
    add(
        "--output",
        type=Path,
        default=BUILD / "bench.json",
        help="the JSON report, beside which the chart goes (default: build/bench.json)",
    )
    options = parser.parse_args()
    for name in ("threads", "batch", "starts", "rounds", "seconds"):
        if not getattr(options, name) > 0:
            parser.error(f"--{name} must be positive")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"cannot write {options.output}")
    return options


def _measure_all(options: argparse.Namespace, settings: Settings) -> list[Measurement]:
    engines = [ENGINES[name] for name in settings.engines]
    measurements = []
    with (
        Builder(engines, settings.threads, compile_peers=not options.no_compile) as builder,
        Bench(settings, builder) as bench,
    ):
        for index, name in enumerate(options.models, 1):
            print(f"[{index}/{len(options.models)}] {name}", file=sys.stderr)
            case = cached_case(name, settings.batch)
            builder.export(case)
            measurements.append(bench.measure(case))
            for engine, timing in measurements[-1].timings.items():
                if timing.failure:
                    print(f"  {engine} failed: {timing.failure}", file=sys.stderr)
                elif options.crowding and not ENGINES[engine].is_peer:
                    timing.crowded = measure_crowding(bench, engine, case)
    return measurements


def main() -> int:
    options = _parse_options()
    settings = Settings(
        options.engines or PRECISIONS[options.precision],
        options.threads,
        options.rounds,
        options.seconds,
        options.batch,
        options.starts,
        options.precision,
    )
    measurements = _measure_all(options, settings)
    summary = report.summarize(measurements, settings, peak_read_gbps(settings.threads))
    options.output.write_text(json.dumps(summary, indent=2) + "\n")
    chart = options.output.with_suffix(".svg")
    draw(summary, chart)
    print(report.render(summary))
    print(f"wrote {options.output} and {chart}", file=sys.stderr)
    # A peer that cannot run a model is a result, not a fault of the benchmark.
    own = [
        timing for each in measurements for name, timing in each.timings.items() if not ENGINES[name].is_peer
    ]
    return 1 if any(timing.failure for timing in own) else 0


if __name__ == "__main__":
    sys.exit(main())
