"""Random programs give PyTorch's results and final inputs, however Ingot runs them.

`--exhaustive` compiles 100,000 programs, and interprets and optimizes more than usual.
"""

import re

import pytest
import torch
from torch.utils import _pytree as pytree

import harness
from random_programs import draw_program, graph_text, write_graph

BATCH = 50
# Each entry point's rows, and the most that it takes.
ENTRIES = {"small": (3, 3), "medium": (13, 16), "large": (67, None)}


def pytest_generate_tests(metafunc):
    counts = {
        "interpreted": (400, 5_000),
        "compiled": (300, 94_000),
        "entries": (50, 2_000),
        "optimized": (50, 500),
    }
    for kind, (usual, exhaustive) in counts.items():
        if f"{kind}_seed" in metafunc.fixturenames:
            count = exhaustive if metafunc.config.getoption("--exhaustive") else usual
            metafunc.parametrize(f"{kind}_seed", range(0, count, BATCH))


def draw_batch(first_seed, rows=None):
    return [draw_program(seed, rows) for seed in range(first_seed, first_seed + BATCH)]


def same(actual, expected):
    return (actual == expected) | (actual.isnan() & expected.isnan())


def find_difference(program, actual):
    exact = {f"out.{name}": x for name, x in program.results.items()}
    exact |= {f"in.{name}": x for name, x in program.final_inputs.items()}
    estimates = {f"out.{name}": estimate for name, estimate in program.estimates.items()}
    for name, eager in (exact | {name: each.eager for name, each in estimates.items()}).items():
        ours = actual[name]
        if (ours.dtype, ours.shape) != (eager.dtype, eager.shape):
            return f"{name} is {ours.dtype}{list(ours.shape)}, not {eager.dtype}{list(eager.shape)}"
        right = same(ours, eager)
        if name in estimates:
            _, truth, error = estimates[name]
            right |= ((ours.double() - eager).abs() <= error) | ((ours - truth).abs() <= error)
            right |= same(ours, truth.to(ours.dtype))
        if not right.all():
            return f"{name} has {ours[~right][:8].tolist()} for {eager[~right][:8].tolist()}"
    return None


def assert_agrees(programs, path, *options):
    inputs = {name: x for program in programs for name, x in program.inputs.items()}
    actual = {f"in.{name}": x for name, x in inputs.items()} | harness.run_file(path, inputs, *options)
    for program in programs:
        difference = find_difference(program, actual)
        assert difference is None, f"{difference}, in\n{graph_text([program])}"


@pytest.fixture(autouse=True)
def check_storage(monkeypatch):
    monkeypatch.setenv("INGOT_CHECK_STORAGE", "1")


def test_eager_and_functionalized_agree_with_pytorch(interpreted_seed, tmp_path):
    programs = draw_batch(interpreted_seed)
    path = write_graph(programs, tmp_path / "programs.fx")
    assert_agrees(programs, path, "--interpret")
    functional = tmp_path / "functional.fx"
    harness.ingot("opt", path, "--passes", "functionalize", "-o", functional)
    assert not re.search(r"aten\.\w+_\.|\.out\(|prim\.write", functional.read_text())
    assert_agrees(programs, functional, "--interpret")


def test_compiled_agrees_with_pytorch(compiled_seed, tmp_path):
    programs = draw_batch(compiled_seed)
    assert_agrees(programs, write_graph(programs, tmp_path / "programs.fx"), "--no-cache")


def test_entry_points_with_different_ranges_agree_with_pytorch(entries_seed, tmp_path):
    """The entry points have the same seeds, and so many kernels that look alike."""
    batches = {name: draw_batch(entries_seed, rows) for name, (rows, _) in ENTRIES.items()}
    entries = [
        f"--entry={name}={write_graph(batches[name], tmp_path / f'{name}.fx', most)}"
        for name, (_, most) in ENTRIES.items()
    ]
    artifact = tmp_path / "programs.ingot"
    harness.ingot("compile", *entries, "-o", artifact, "--no-cache")
    for name, programs in batches.items():
        assert_agrees(programs, artifact, "--entry", name)


def test_optimized_agrees_in_pytorch(optimized_seed, tmp_path):
    for program in draw_batch(optimized_seed):
        path = tmp_path / "program.pt2"
        harness.ingot("opt", write_graph([program], tmp_path / "program.fx"), "-o", path)
        inputs = {name: x.clone() for name, x in program.inputs.items()}
        results = pytree.tree_leaves(torch.export.load(path).module()(*inputs.values()))
        names = [*program.results, *program.estimates]
        actual = {f"out.{name}": x for name, x in zip(names, results, strict=True)}
        difference = find_difference(program, actual | {f"in.{name}": x for name, x in inputs.items()})
        assert difference is None, f"{difference}, in\n{graph_text([program])}"
