"""PyTorch's own operator samples, exported, compiled and run.

By default this tests a seeded slice. `--exhaustive` tests all samples of every entry in f32, and a larger
slice in each other dtype. The outcomes are counted at the end of pytest's report.
"""

import random
import re
import subprocess

import pytest
import safetensors.torch
import torch

import harness
import op_db_exceptions as exceptions
from op_db_samples import ENTRIES, exported

OTHER_DTYPES = "float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool"
SLICE_SIZES = {torch.float32: 32} | {getattr(torch, name): 3 for name in OTHER_DTYPES.split()}
ENTRIES_IN_OTHER_DTYPES = 24
REFUSAL = "unsupported|not supported|must stay within|would overlap|is recorded as|breaks a condition"
SAMPLES_IN_SLICE = 8
SAMPLES_IN_OTHER_DTYPES = 3


def is_listed(name, reasons):
    return any(re.fullmatch(pattern, name) for patterns in reasons.values() for pattern in patterns.split())


def short(dtype):
    return str(dtype).removeprefix("torch.")


def names_for(dtype):
    left_out = [exceptions.NOT_TESTED]
    if dtype != torch.float32:
        left_out += [exceptions.REFUSED, exceptions.PARTLY_REFUSED, exceptions.NOT_EXPORTABLE]
    return [
        name
        for name, entry in ENTRIES.items()
        if dtype in entry.supported_dtypes("cpu") and not any(is_listed(name, each) for each in left_out)
    ]


def pytest_generate_tests(metafunc):
    if "dtype" not in metafunc.fixturenames:
        return
    exhaustive = metafunc.config.getoption("--exhaustive")
    cases = []
    for dtype, count in SLICE_SIZES.items():
        names = names_for(dtype)
        most = (
            (None if exhaustive else SAMPLES_IN_SLICE) if dtype == torch.float32 else SAMPLES_IN_OTHER_DTYPES
        )
        random.Random(str(dtype)).shuffle(names)
        if exhaustive:
            count = len(names) if dtype == torch.float32 else ENTRIES_IN_OTHER_DTYPES
        differing = [each for dtypes, each in exceptions.BY_DTYPE.items() if short(dtype) in dtypes.split()]
        names = [name for name in names[:count] if not any(is_listed(name, each) for each in differing)]
        cases += [pytest.param(name, dtype, most, id=f"{name}-{short(dtype)}") for name in names]
    metafunc.parametrize(("name", "dtype", "most"), cases)


def run(batch, folder, *options):
    """Returns the results and all final inputs, or None if the model is refused for a stated cause."""
    results = folder / "results.safetensors"
    command = [harness.INGOT, "run", batch.model, "--inputs", batch.inputs, "--outputs", results, *options]
    process = subprocess.run(
        [*command, "--no-cache", "--seed=0"], capture_output=True, text=True, check=False
    )
    if process.returncode == 1 and re.search(REFUSAL, process.stderr):
        print(process.stderr)
        return None
    assert process.returncode == 0, process.stderr
    inputs = {f"in.{name}": tensor for name, tensor in safetensors.torch.load_file(batch.inputs).items()}
    return inputs | safetensors.torch.load(results.read_bytes())


def without_signs(results):
    """Also drops the vectors that only complete a basis. Singular values are each sample's second result."""
    kept = dict(results)
    for name, tensor in results.items():
        sample, _, position = name.rpartition(".")
        if name.startswith("out.") and f"{sample}.2" in results and position != "1":
            count = results[f"{sample}.1"].shape[-1]
            kept[name] = tensor.abs()[..., :count, :count]
        elif name.startswith("out.") and f"{sample}.2" not in results and position == "1":
            kept[name] = tensor.abs()
    return kept


def check(batch, actual, folder, *, uninitialized, open_signs):
    """Where eager's values say nothing, its dtypes and sizes must match, and the interpreter's values."""
    expected = batch.expected()
    if open_names := list(expected) if uninitialized else batch.random_results():
        interpreted = run(batch, folder, "--interpret")
        for name in open_names:
            assert (interpreted[name].dtype, interpreted[name].shape) == (
                expected[name].dtype,
                expected[name].shape,
            )
            expected[name] = interpreted[name]
    if open_signs:
        actual, expected = without_signs(actual), without_signs(expected)
    harness.assert_elements_match(actual, expected)


def outcome_of(name, dtype, most, folder):
    in_part = is_listed(name, exceptions.PARTLY_REFUSED)
    uninitialized = is_listed(name, exceptions.UNINITIALIZED)
    batches, unexported = exported(
        name,
        torch.float64 if dtype == torch.float32 and is_listed(name, exceptions.INEXACT) else dtype,
        most=most,
        batch_size=1 if in_part else 64,
        may_draw=is_listed(name, exceptions.RANDOM),
    )
    refusals = 0
    for batch in batches:
        if (actual := run(batch, folder)) is None:
            refusals += 1
        else:
            check(
                batch,
                actual,
                folder,
                uninitialized=uninitialized,
                open_signs=is_listed(name, exceptions.OPEN_SIGNS),
            )
    if in_part or is_listed(name, exceptions.REFUSED):
        if refusals == 0 and most is not None:
            # The slice may lack the samples that are refused.
            return outcome_of(name, dtype, None, folder)
        if not batches and unexported > 0:
            return "torch.export takes no sample"
        assert refusals > 0, "it is listed as refused, but every sample runs"
        return "refused"
    assert refusals == 0
    if is_listed(name, exceptions.NOT_EXPORTABLE):
        return "match on the samples that torch.export takes"
    assert unexported == 0
    if uninitialized or any(batch.random_results() for batch in batches):
        return "random or uninitialized, with eager's dtypes and sizes"
    return "match eager"


def test_entry_matches_eager_or_is_refused(name, dtype, most, tmp_path, record_property):
    record_property("outcome", f"op_db in {short(dtype)}: {outcome_of(name, dtype, most, tmp_path)}")


def test_every_exception_names_an_entry():
    lists = [value for name, value in vars(exceptions).items() if name.isupper() and name != "BY_DTYPE"]
    texts = [text for reasons in [*lists, *exceptions.BY_DTYPE.values()] for text in reasons.values()]
    patterns = " ".join(texts).split()
    assert [pattern for pattern in patterns if not any(re.fullmatch(pattern, name) for name in ENTRIES)] == []
