"""Measurements as JSON data, and that data as a Markdown table."""

import importlib.metadata
import math
import platform
import re
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .cases import LIBRARIES
from .engines import ENGINES
from .measure import Measurement, Settings, Timing
from .names import MATMUL, MATMUL_SIZES

_SUBJECT = "ingot"


def _processor() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def _versions(settings: Settings) -> dict[str, str]:
    wanted = {*LIBRARIES, *(ENGINES[name].distribution for name in settings.engines)}
    return {found.name: found.version for found in importlib.metadata.distributions() if found.name in wanted}


def _summarize_timing(timing: Timing, measurement: Measurement) -> dict[str, Any]:
    summary = {"seconds": timing.median, **asdict(timing)}
    if timing.median is None:
        return summary
    if (subject := measurement.timings.get(_SUBJECT)) and subject.median:
        summary["ratio_to_ingot"] = timing.median / subject.median
    if measurement.peak_gflops:
        summary["gflops"] = 2 * math.prod(MATMUL_SIZES) / timing.median / 1e9
        summary["share_of_peak"] = summary["gflops"] / statistics.median(measurement.peak_gflops)
    return summary


def summarize(measurements: list[Measurement], settings: Settings) -> dict[str, Any]:
    models = {}
    for measurement in measurements:
        engines = {
            name: _summarize_timing(timing, measurement) for name, timing in measurement.timings.items()
        }
        peak = {"peak_gflops": measurement.peak_gflops} if measurement.peak_gflops else {}
        models[measurement.model] = {"weights": measurement.weights, "engines": engines, **peak}
    return {
        "processor": _processor(),
        "versions": _versions(settings),
        "settings": asdict(settings),
        "models": models,
    }


def _cell(value: float | None, pattern: str) -> str:
    return "-" if value is None else pattern.format(value)


def _row(model: str, entry: dict[str, Any]) -> dict[str, str]:
    engines = entry["engines"]
    row = {"model": model, "weights": "seeded" if entry["weights"] == "seeded" else "pretrained"}
    for name, result in engines.items():
        row[f"{name} ms"] = "failed" if result["failure"] else f"{1e3 * result['seconds']:.4g}"
    if subject := engines.get(_SUBJECT):
        for name, result in engines.items():
            if name != _SUBJECT:
                row[f"{name} / ingot"] = _cell(result.get("ratio_to_ingot"), "{:.2f}")
        row["compile s"] = _cell(subject["compile_seconds"], "{:.1f}")
        row["error"] = _cell(subject["error"], "{:.0e}")
    return row


def _table(rows: list[dict[str, str]]) -> list[str]:
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    heading = {title: title for title in widths}
    rule = {title: "-" * width for title, width in widths.items()}
    return [
        "| " + " | ".join(row[title].ljust(width) for title, width in widths.items()) + " |"
        for row in (heading, rule, *rows)
    ]


def _matmul_lines(entry: dict[str, Any]) -> list[str]:
    sizes = "x".join(map(str, MATMUL_SIZES))
    lines = [
        "",
        f"{sizes} matmul, against an FMA peak of {statistics.median(entry['peak_gflops']):.0f} GFLOP/s:",
    ]
    for name, result in entry["engines"].items():
        if not result["failure"]:
            lines.append(f"  {name}: {result['gflops']:.0f} GFLOP/s, {result['share_of_peak']:.0%}")
    return lines


def render(summary: dict[str, Any]) -> str:
    settings, models = summary["settings"], summary["models"]
    versions = ", ".join(f"{name} {version}" for name, version in sorted(summary["versions"].items()))
    lines = [
        f"{summary['processor']}; threads: {settings['threads']}; rounds: {settings['rounds']}; {versions}",
        "",
    ]
    lines += _table([_row(model, entry) for model, entry in models.items()])
    if MATMUL in models:
        lines += _matmul_lines(models[MATMUL])
    return "\n".join(lines)
