"""The benchmark's own judgement: it must not time, or the tests accept, a wrong answer."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import harness
from bench import report
from bench.cases import Facts
from bench.measure import Measurement, Settings, Timing
from bench.processes import EngineError
from bench.results import flatten, relative_error
from bench.worker import check_results


def test_results_are_named_by_path():
    assert flatten(1) == {"out": 1}
    assert flatten({"a": (1, [2]), "b": None}) == {"out.a.0": 1, "out.a.1.0": 2}


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1, -9], [2, -10], 0.1),
        ([1, math.inf, math.nan], [2, math.inf, math.nan], 0.5),
        ([0.5], [0], 0.5),
        ([math.nan], [1], math.inf),
        ([1], [math.nan], math.inf),
        ([-math.inf], [math.inf], math.inf),
        ([1], [1, 1], math.inf),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(actual, expected) == error


def test_wrong_results_are_refused():
    expected = {"out.0": np.ones(2), "out.1": np.ones(2)}
    assert check_results(expected, expected) == 0
    with pytest.raises(EngineError, match=r"out\.1 differs"):
        check_results(expected | {"out.1": np.array([1, 1.0003])}, expected)
    with pytest.raises(EngineError, match="there are 1 results"):
        check_results({"out.0": np.ones(2)}, expected)


def test_report_gives_medians_ratios_and_failures():
    timings = {"ingot": Timing([0.1, 0.2, 0.9]), "eager": Timing([0.5]), "onnxruntime": Timing(failure="no")}
    facts = Facts("seeded", "", flops=20 * 10**9, weight_bytes=0)
    summary = report.summarize([Measurement("matmul", facts, timings, [200])], Settings([*timings], 2, 3, 1))
    assert summary["models"]["matmul"]["fastest_peer"] == "eager"
    assert summary["mean_speedup"] == pytest.approx(2.5)
    text = report.render(summary)
    row = next(line for line in text.splitlines() if line.startswith("| matmul"))
    assert row.replace("|", " ").split() == ["matmul", "200", "500", "2.50", "50%"]
    assert "ONNX Runtime on matmul: no" in text


def test_benchmark_runs_both_engines(tmp_path):
    paths = os.pathsep.join(str(harness.ROOT / folder) for folder in ("tools", "build/python"))
    output = tmp_path / "report.json"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "bench",
            "--models=mlp",
            "--engines=ingot,eager",
            "--rounds=2",
            "--seconds=0.01",
            f"--output={output}",
        ],
        env=os.environ | {"PYTHONPATH": paths, "XDG_CACHE_HOME": str(tmp_path)},
        check=True,
    )
    engines = json.loads(output.read_text())["models"]["mlp"]["engines"]
    assert {name: len(result["rounds"]) for name, result in engines.items()} == {"ingot": 2, "eager": 2}
    assert "Eager" in output.with_suffix(".svg").read_text()
