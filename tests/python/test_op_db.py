"""PyTorch's own operator samples, exported, compiled and run. `--exhaustive` tests every entry in f32."""

import random
import re

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import harness
from op_db_exceptions import NOT_COMPARABLE, REFUSED

# An entry's samples share one export. Some entries have hundreds, and give this many, evenly spaced.
MOST_SAMPLES = 8
SLICE_SIZES = {torch.float32: 32} | dict.fromkeys(
    (torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool), 3
)
ENTRIES = {entry.full_name: entry for entry in op_db}


def is_listed(name, reasons):
    return any(re.fullmatch(pattern, name) for patterns in reasons.values() for pattern in patterns.split())


def names_for(dtype):
    return [
        name
        for name, entry in ENTRIES.items()
        if dtype in entry.supported_dtypes("cpu") and not is_listed(name, NOT_COMPARABLE)
    ]


def pytest_generate_tests(metafunc):
    if "dtype" not in metafunc.fixturenames:
        return
    cases = []
    for dtype, count in SLICE_SIZES.items():
        names = names_for(dtype)
        if dtype != torch.float32:
            names = [name for name in names if not is_listed(name, REFUSED)]
        if dtype != torch.float32 or not metafunc.config.getoption("--exhaustive"):
            names = random.Random(str(dtype)).sample(names, count)
        cases += [
            pytest.param(name, dtype, id=f"{name}-{str(dtype).removeprefix('torch.')}") for name in names
        ]
    metafunc.parametrize(("name", "dtype"), cases)


def pack_samples(entry, dtype):
    """Returns a function that runs the entry on its samples, and the samples' tensors as its arguments."""
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype))
    if len(samples) > MOST_SAMPLES:
        samples = [samples[i * (len(samples) - 1) // (MOST_SAMPLES - 1)] for i in range(MOST_SAMPLES)]
    leaves, nesting = pytree.tree_flatten([(sample.input, sample.args, sample.kwargs) for sample in samples])

    def function(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        results = [entry.op(x, *args, **kwargs) for x, args, kwargs in pytree.tree_unflatten(filled, nesting)]
        return [leaf for leaf in pytree.tree_leaves(results) if isinstance(leaf, torch.Tensor)]

    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return function, [tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors]


def test_entry_matches_eager_or_is_refused(name, dtype, tmp_path):
    function, tensors = pack_samples(ENTRIES[name], dtype)
    program = harness.export(function, *tensors)
    if is_listed(name, REFUSED):
        path = harness.save(program, tmp_path / "model.pt2")
        refusal = harness.ingot("compile", path, "-o", tmp_path / "model.ingot", status=1).stderr
        assert re.search("unsupported|not supported|must stay within", refusal)
        return
    inputs = harness.name_inputs(program, *tensors)
    actual = harness.run(program, inputs)
    # Some operators write their arguments without counting a version, so every final input is compared.
    actual = {f"in.{key}": tensor.clone() for key, tensor in inputs.items()} | actual
    expected = harness.flatten(function(*tensors)) | {f"in.{key}": tensor for key, tensor in inputs.items()}
    harness.assert_elements_match(actual, expected)


def test_every_exception_names_an_entry():
    patterns = " ".join([*REFUSED.values(), *NOT_COMPARABLE.values()]).split()
    assert [pattern for pattern in patterns if not any(re.fullmatch(pattern, name) for name in ENTRIES)] == []
