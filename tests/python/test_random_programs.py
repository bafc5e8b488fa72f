"""Random programs give PyTorch's results and final inputs, however Ingot runs them.

`--exhaustive` compiles 100,000 programs, and interprets and optimizes more than usual. A failure names the
seeds of its programs, and `--program SEED` runs one alone.
"""

import re
import tempfile
from pathlib import Path

import pytest
import torch
from torch.utils import _pytree as pytree

import harness
from random_programs import draw_program, graph_text, write_graph

BATCH = 50
# Each entry point's rows, and the most that it takes.
ENTRIES = {"small": (3, 3), "medium": (13, 16), "large": (67, None)}
# A program is drawn for one number of rows, and may rely on a size being 1 that is not for others.
SIZE_REFUSAL = "is a view rather than a copy|is a copy rather than a view|do not broadcast|lies in its gaps"


def pytest_generate_tests(metafunc):
    counts = {
        "interpreted": (400, 5_000),
        "compiled": (300, 94_000),
        "entries": (50, 2_000),
        "optimized": (50, 500),
    }
    for kind, (usual, exhaustive) in counts.items():
        if f"{kind}_seeds" not in metafunc.fixturenames:
            continue
        count = exhaustive if metafunc.config.getoption("--exhaustive") else usual
        chosen = [[seed] for seed in metafunc.config.getoption("--program") or ()]
        batches = chosen or [range(first, first + BATCH) for first in range(0, count, BATCH)]
        metafunc.parametrize(f"{kind}_seeds", batches, ids=lambda seeds: str(seeds[0]))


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


def describe_differences(programs, actual):
    differences = [(program, find_difference(program, actual)) for program in programs]
    return [f"seed {p.seed}: {text}, in\n{graph_text([p])}" for p, text in differences if text]


def run(programs, path, *options):
    inputs = {name: x for program in programs for name, x in program.inputs.items()}
    actual = {f"in.{name}": x for name, x in inputs.items()} | harness.run_file(path, inputs, *options)
    return describe_differences(programs, actual)


def assert_all_agree(check, seeds, may_refuse=False):
    """`check` describes the differences of some seeds' programs. One that is refused hides no other."""

    refused = []

    def failures(seeds):
        try:
            return check(seeds)
        except AssertionError as refusal:
            if len(seeds) == 1 and may_refuse and re.search(SIZE_REFUSAL, str(refusal)):
                refused.append(seeds[0])
                return []
            if len(seeds) == 1:
                return [f"seed {seeds[0]}: {refusal}"]
            half, known = len(seeds) // 2, len(refused)
            found = failures(seeds[:half]) + failures(seeds[half:])
            return found if found or len(refused) > known else [f"seeds {seeds} together: {refusal}"]

    if found := failures(seeds):
        pytest.fail("\n".join(found), pytrace=False)
    assert len(refused) <= BATCH // 10, f"too many programs are refused: {refused}"


@pytest.fixture(autouse=True)
def check_storage(monkeypatch):
    monkeypatch.setenv("INGOT_CHECK_STORAGE", "1")


@pytest.fixture
def folder():
    """Unlike `tmp_path`, it leaves nothing behind in a long run."""
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


def test_eager_and_functionalized_agree_with_pytorch(interpreted_seeds, folder):
    def check(seeds):
        programs = [draw_program(seed) for seed in seeds]
        path, functional = write_graph(programs, folder / "programs.fx"), folder / "functional.fx"
        harness.ingot("opt", path, "--passes", "functionalize", "-o", functional)
        assert not re.search(r"aten\.\w+_\.|\.out\(|prim\.write", functional.read_text())
        return run(programs, path, "--interpret") or run(programs, functional, "--interpret")

    assert_all_agree(check, interpreted_seeds)


def test_compiled_agrees_with_pytorch(compiled_seeds, folder):
    def check(seeds):
        programs = [draw_program(seed) for seed in seeds]
        return run(programs, write_graph(programs, folder / "programs.fx"), "--no-cache")

    assert_all_agree(check, compiled_seeds)


def test_entry_points_with_different_ranges_agree_with_pytorch(entries_seeds, folder):
    """The entry points have the same seeds, and so many kernels that look alike."""

    def check(seeds):
        batches = {name: [draw_program(seed, rows) for seed in seeds] for name, (rows, _) in ENTRIES.items()}
        entries = [
            f"--entry={name}={write_graph(batches[name], folder / f'{name}.fx', most)}"
            for name, (_, most) in ENTRIES.items()
        ]
        artifact = folder / "programs.ingot"
        harness.ingot("compile", *entries, "-o", artifact, "--no-cache")
        return [
            text for name, programs in batches.items() for text in run(programs, artifact, "--entry", name)
        ]

    assert_all_agree(check, entries_seeds, may_refuse=True)


def test_optimized_agrees_in_pytorch(optimized_seeds, folder):
    def check_one(program):
        path = folder / "program.pt2"
        harness.ingot("opt", write_graph([program], folder / "program.fx"), "-o", path)
        inputs = {name: x.clone() for name, x in program.inputs.items()}
        results = pytree.tree_leaves(torch.export.load(path).module()(*inputs.values()))
        names = [*program.results, *program.estimates]
        actual = {f"out.{name}": x for name, x in zip(names, results, strict=True)}
        return describe_differences([program], actual | {f"in.{name}": x for name, x in inputs.items()})

    assert_all_agree(
        lambda seeds: [text for seed in seeds for text in check_one(draw_program(seed))], optimized_seeds
    )
