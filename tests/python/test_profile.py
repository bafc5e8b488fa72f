"""`ingot bench --profile`, its trace, and the names that `perf` reads."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn

import harness


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    model = nn.Sequential(
        nn.Sequential(nn.Linear(64, 32, bias=False), nn.Linear(32, 8, bias=False)), nn.Softmax(0)
    )
    return harness.compile_file(
        harness.save(
            harness.export(model, torch.ones(16, 64)), tmp_path_factory.mktemp("profile") / "model.pt2"
        )
    )


def test_modules_sum_their_steps_and_the_trace_nests_them(artifact, tmp_path):
    report = json.loads(
        harness.ingot("bench", artifact, "--runs", 3, "--json", "--trace", tmp_path / "trace.json").stdout
    )
    modules = {entry["module"]: entry for entry in report["modules"]}
    assert list(modules) == ["", "0", "0.0", "0.1", "1"]
    assert modules["0"]["mean_ms"] == pytest.approx(modules["0.0"]["mean_ms"] + modules["0.1"]["mean_ms"])
    assert modules["0.0"]["gflop_per_s"] * modules["0.0"]["mean_ms"] * 1e6 == pytest.approx(2 * 16 * 64 * 32)

    stack, stacks = [], []
    for event in (events := json.loads((tmp_path / "trace.json").read_text())["traceEvents"]):
        if event["ph"] == "B":
            stacks.append([*(stack := [*stack, event["name"]])])
        else:
            assert stack.pop() == event["name"]
    assert not stack
    assert ["0", "0.1", report["steps"][1]["kernel"]] in stacks
    assert events[-1]["ts"] == pytest.approx(modules[""]["mean_ms"] * 1000, abs=0.001)


def test_perf_is_told_every_kernels_name(artifact):
    command = [harness.INGOT, "bench", artifact, "--runs", "1", "--profile", "--json"]
    with subprocess.Popen(
        command, env=os.environ | {"INGOT_PERF_MAP": "1"}, stdout=subprocess.PIPE
    ) as process:
        kernels = json.load(process.stdout)["kernels"]
    path = Path(f"/tmp/perf-{process.pid}.map")
    entries = [line.split() for line in path.read_text().splitlines()]
    path.unlink()
    assert {name for _, _, name in entries} == {f"ingot::{entry['kernel']}" for entry in kernels}
    assert all(int(size, 16) > 0 for _, size, _ in entries)
