"""Random programs of views and writes give PyTorch's results and final inputs, however Ingot runs them.

`--full-size` runs 10,000 programs, and compiles 1,000 of them.
"""

import re

import pytest
import torch
from torch.utils import _pytree as pytree

import harness
from random_programs import Program, graph_text

BATCH = 50


def pytest_generate_tests(metafunc):
    counts = {"interpreted": (400, 10_000), "compiled": (200, 1_000), "optimized": (50, 1_000)}
    for kind, (usual, full) in counts.items():
        if f"{kind}_seed" in metafunc.fixturenames:
            count = full if metafunc.config.getoption("--full-size") else usual
            metafunc.parametrize(f"{kind}_seed", range(0, count, BATCH))


def write_batch(first_seed, folder):
    programs = [Program(seed) for seed in range(first_seed, first_seed + BATCH)]
    path = folder / "programs.fx"
    path.write_text(graph_text(programs))
    return programs, path


def assert_agrees(programs, path, *options):
    inputs = {name: x for program in programs for name, x in program.inputs.items()}
    actual = {f"in.{name}": x for name, x in inputs.items()} | harness.run_file(path, inputs, *options)
    for program in programs:
        expected = {f"out.{name}": x for name, x in program.results.items()}
        expected |= {f"in.{name}": x for name, x in program.final_inputs.items()}
        for name, tensor in expected.items():
            same = actual[name].dtype == tensor.dtype and torch.equal(actual[name], tensor)
            assert same, f"{name} is {actual[name]}, not {tensor}, in\n{graph_text([program])}"


@pytest.fixture(autouse=True)
def check_storage(monkeypatch):
    monkeypatch.setenv("INGOT_CHECK_STORAGE", "1")


def test_eager_and_functionalized_agree_with_pytorch(interpreted_seed, tmp_path):
    programs, path = write_batch(interpreted_seed, tmp_path)
    assert_agrees(programs, path, "--interpret")
    functional = tmp_path / "functional.fx"
    harness.ingot("opt", path, "--passes", "functionalize", "-o", functional)
    assert not re.search(r"aten\.\w+_\.|\.out\(|prim\.write", functional.read_text())
    assert_agrees(programs, functional, "--interpret")


def test_compiled_agrees_with_pytorch(compiled_seed, tmp_path):
    assert_agrees(*write_batch(compiled_seed, tmp_path))


def test_optimized_agrees_in_pytorch(optimized_seed, tmp_path):
    for seed in range(optimized_seed, optimized_seed + BATCH):
        program, path = Program(seed), tmp_path / "program.pt2"
        harness.ingot("opt", "-", "-o", path, input=graph_text([program]))
        inputs = {name: x.clone() for name, x in program.inputs.items()}
        results = pytree.tree_leaves(torch.export.load(path).module()(*inputs.values()))
        expected = [*program.results.values()], program.final_inputs
        torch.testing.assert_close((results, inputs), expected, rtol=0, atol=0, msg=graph_text([program]))
