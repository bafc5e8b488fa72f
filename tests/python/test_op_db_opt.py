"""PyTorch's own operator samples go through `ingot opt`, and PyTorch gets the same from the result.

By default this tests a seeded slice, and `--exhaustive` every entry.
"""

import copy
import random

import torch
from torch.utils import _pytree as pytree

import harness
import op_db_exceptions as exceptions
from op_db_samples import ENTRIES, exported
from test_op_db import is_listed

ENTRIES_IN_SLICE = 12
SAMPLES = 4


def pytest_generate_tests(metafunc):
    # Eager itself fails on a copy of these samples, which read beyond their argument.
    names = sorted(ENTRIES.keys() - {"as_strided.partial_views"})
    if not metafunc.config.getoption("--exhaustive"):
        names = [*random.Random(0).sample(names, ENTRIES_IN_SLICE), "histogramdd", "item", "to_sparse"]
    metafunc.parametrize("name", names)


def outcome(program, inputs):
    """Returns the results and the final inputs."""
    inputs = copy.deepcopy(inputs)
    torch.manual_seed(0)
    return pytree.tree_leaves((program.module()(*inputs), inputs))


def test_the_optimized_program_agrees(name, tmp_path, record_property):
    dtypes = ENTRIES[name].supported_dtypes("cpu")
    dtype = next((each for each in (torch.float32, torch.int64, torch.complex64) if each in dtypes), None)
    batches = exported(name, dtype, most=SAMPLES)[0] if dtype else []
    checked = False
    for batch in batches:
        try:
            original = torch.export.load(batch.model)
            inputs = original.example_inputs[0]
            expected = outcome(original, inputs)
        except Exception:
            continue
        harness.ingot("opt", batch.model, "-q", "-o", tmp_path / "optimized.pt2")
        actual = outcome(torch.export.load(tmp_path / "optimized.pt2"), inputs)
        if is_listed(name, exceptions.UNINITIALIZED):
            actual, expected = ([torch.zeros_like(each) for each in side] for side in (actual, expected))
        torch.testing.assert_close(actual, expected, equal_nan=True, rtol=1e-4, atol=1e-4)
        checked = True
    record_property(
        "outcome",
        f"op_db through opt: {'agree' if checked else 'PyTorch cannot export, load or run the original'}",
    )
