"""Measurements as JSON data, and that data as Markdown tables."""

import importlib.metadata
import statistics
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeAlias

from .cases import LIBRARIES
from .crowding import SITUATIONS
from .engines import ENGINES, PRECISIONS
from .machine import largest_cache_bytes, processor
from .measure import Measurement, Settings

Entry: TypeAlias = dict[str, Any]
Row: TypeAlias = dict[str, str]

_OUTSIDE_MEAN = ("mlp", "smollm2")
"""One's time is the cost of a call, and the other's that of reading its weights."""
_WEIGHT_SHARES = {"f32": 1, "bf16": 0.5, "int8": 0.25}
_SMALL_ERROR = 0.01
_ERROR_MARGIN = 1.25
"""A lead counts if the error is small, or within this factor of the fastest peer's."""


def _versions(settings: Settings) -> dict[str, str]:
    setups = [setup for name in settings.engines for setup in ENGINES[name].setups]
    wanted = {*LIBRARIES, *(name for setup in setups for name in setup.distributions)}
    return {found.name: found.version for found in importlib.metadata.distributions() if found.name in wanted}


def _roofline_seconds(measurement: Measurement, precision: str, read_gbps: float | None) -> float | None:
    """The longer of direct arithmetic at the precision's peak, and one read of uncached weights."""
    if not measurement.peak_gflops:
        return None
    facts = measurement.facts
    arithmetic = facts.flops / statistics.median(measurement.peak_gflops) / 1e9
    weight_bytes = facts.weight_bytes * _WEIGHT_SHARES[precision]
    streams = read_gbps and weight_bytes > largest_cache_bytes()
    return max(arithmetic, weight_bytes / read_gbps / 1e9 if read_gbps and streams else 0)


def _summarize_model(measurement: Measurement, precision: str, read_gbps: float | None) -> Entry:
    times = {name: timing.median for name, timing in measurement.timings.items() if timing.median}
    peers = {name: seconds for name, seconds in times.items() if ENGINES[name].is_peer}
    roofline = _roofline_seconds(measurement, precision, read_gbps)
    fastest = min(peers, key=peers.__getitem__, default=None)
    engines = {}
    for name, timing in measurement.timings.items():
        engines[name] = {"seconds": timing.median, **asdict(timing)}
        if name in times and fastest:
            allowed = max(_SMALL_ERROR, _ERROR_MARGIN * (measurement.timings[fastest].error or 0))
            engines[name]["speedup"] = peers[fastest] / times[name]
            engines[name]["counts"] = (timing.error or 0) <= allowed
        if name in times and roofline:
            engines[name]["share_of_roofline"] = roofline / times[name]
    return {
        **asdict(measurement.facts),
        "peak_gflops": measurement.peak_gflops,
        "fastest_peer": fastest,
        "subject": PRECISIONS[precision][0],
        "engines": engines,
    }


def _subject(entry: Entry) -> Entry:
    own: Entry = entry["engines"].get(entry["subject"], {})
    return own


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def _compile_ratio(engines: Entry) -> float | None:
    own, peer = (engines.get(name, {}).get("compile_cpu_seconds") for name in ("ingot", "aotinductor"))
    return peer / own if own and peer else None


def summarize(measurements: list[Measurement], settings: Settings, read_gbps: float | None = None) -> Entry:
    models = {each.model: _summarize_model(each, settings.precision, read_gbps) for each in measurements}
    speedups = [_subject(entry).get("speedup") for name, entry in models.items() if name not in _OUTSIDE_MEAN]
    return {
        "processor": processor(),
        "versions": _versions(settings),
        "settings": asdict(settings),
        "peak_read_gbps": read_gbps,
        "mean_speedup": _mean(speedups),
        "mean_compile_speedup": _mean([_compile_ratio(entry["engines"]) for entry in models.values()]),
        "models": models,
    }


def _cell(value: float | None, pattern: str, scale: float = 1) -> str:
    return "-" if value is None else pattern.format(value * scale)


def _by_engine(key: str, pattern: str, scale: float = 1) -> Callable[[Entry], Row]:
    return lambda entry: {
        ENGINES[name].title: _cell(result[key], pattern, scale) for name, result in entry["engines"].items()
    }


def _latency(entry: Entry) -> Row:
    row = _by_engine("seconds", "{:.4g}", 1e3)(entry)
    own = _subject(entry)
    return row | {
        "Fastest peer / Ingot": _cell(
            own.get("speedup"), "{:.2f}" if own.get("counts") else "{:.2f}, too inexact"
        ),
        "Share of roofline": _cell(own.get("share_of_roofline"), "{:.0%}"),
    }


def _memory(entry: Entry) -> Row:
    planned = _subject(entry).get("planned_bytes")
    return _by_engine("peak_bytes", "{:.0f}", 2**-20)(entry) | {
        "Weights and arena": _cell(planned, "{:.0f}", 2**-20)
    }


def _crowding(entry: Entry) -> Row:
    shares = _subject(entry).get("crowded", {})
    return {SITUATIONS[name]: f"{share:.2f}" for name, share in shares.items()}


_TABLES: dict[str, Callable[[Entry], Row]] = {
    "Latency, ms": _latency,
    "Error, as a share of eager's largest value": _by_engine("error", "{:.1e}"),
    "Compile time, s": _by_engine("compile_seconds", "{:.2f}"),
    "Compile time, CPU s": _by_engine("compile_cpu_seconds", "{:.2f}"),
    "From file to first result, ms": _by_engine("first_result_seconds", "{:.0f}", 1e3),
    "Peak memory, MiB": _memory,
    "Ingot's throughput when crowded, as a share of that alone": _crowding,
}


def _table(rows: list[Row]) -> list[str]:
    titles = [title for title in rows[0] if any(row.get(title, "-") != "-" for row in rows)]
    widths = {title: max(len(title), *(len(row.get(title, "-")) for row in rows)) for title in titles}
    heading, rule = {title: title for title in titles}, {title: "-" * widths[title] for title in titles}
    return [
        "| " + " | ".join(row.get(title, "-").ljust(width) for title, width in widths.items()) + " |"
        for row in (heading, rule, *rows)
    ]


def render(summary: Entry) -> str:
    settings, models = summary["settings"], summary["models"]
    versions = ", ".join(f"{name} {version}" for name, version in sorted(summary["versions"].items()))
    peaks = [peak for entry in models.values() for peak in entry["peak_gflops"]]
    lines = [
        f"{summary['processor']}; {_cell(statistics.median(peaks) if peaks else None, '{:.0f}')} GFLOP/s; "
        f"{_cell(summary['peak_read_gbps'], '{:.0f}')} GB/s",
        f"threads: {settings['threads']}; batch: {settings['batch']}; rounds: {settings['rounds']}",
        versions,
    ]
    for title, columns in _TABLES.items():
        rows = [{"Model": name} | columns(entry) for name, entry in models.items()]
        if any(cell != "-" for row in rows for cell in [*row.values()][1:]):
            lines += ["", title, "", *_table(rows)]
    lines += [
        "",
        f"Geometric mean of the fastest peer's time over Ingot's: {_cell(summary['mean_speedup'], '{:.2f}')}",
        "Geometric mean of AOTInductor's compile CPU time over Ingot's: "
        + _cell(summary["mean_compile_speedup"], "{:.1f}"),
    ]
    for name, entry in models.items():
        failures = {
            engine: result["failure"] for engine, result in entry["engines"].items() if result["failure"]
        }
        lines += [f"{ENGINES[engine].title} on {name}: {failure}" for engine, failure in failures.items()]
    return "\n".join(lines)
