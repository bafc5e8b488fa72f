"""Files that earlier builds wrote, which every later one must open. make_fixtures.py made them."""

import struct

import pytest
import safetensors.torch
import torch

import harness
import ingot

FIXTURES = harness.ROOT / "tests/fixtures"
MODELS = sorted(
    path for path in FIXTURES.glob("version*/*") if path.suffix in (".ingot", ".fx", ".json", ".pt2")
)


def tensors_beside(path, kind):
    return safetensors.torch.load_file(path.with_name(f"{path.name.partition('.')[0]}.{kind}.safetensors"))


def assert_matches_outputs(results, path):
    """The fixtures' f64 results are computed from f32 values, and so are only as accurate as those."""
    expected = tensors_beside(path, "outputs")
    assert {name: x.dtype for name, x in results.items()} == {name: x.dtype for name, x in expected.items()}
    for tensors in (results, expected):
        tensors.update({name: x.float() for name, x in tensors.items() if x.dtype == torch.float64})
    harness.assert_elements_match(results, expected)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_still_gives_eagers_results(path):
    results = harness.run_file(path, tensors_beside(path, "inputs"))
    assert_matches_outputs(results, path)


def test_python_still_reads_the_calling_convention():
    path = FIXTURES / "version1/dense.ingot"
    inputs = tensors_beside(path, "inputs")
    results = {f"out.{key}": value for key, value in ingot.load(path)(**inputs).items()}
    assert_matches_outputs(results | {"in.total": inputs["total"]}, path)


def test_a_newer_artifact_is_refused_by_version(tmp_path):
    content = bytearray((FIXTURES / "version1/dense.ingot").read_bytes())
    struct.pack_into("<I", content, 8, 1000)
    (path := tmp_path / "newer.ingot").write_bytes(content)
    for command in ("inspect", "run"):
        error = harness.ingot(command, path, status=1).stderr
        assert f"{path}: " in error and "format version 1000" in error
    with pytest.raises(ingot.Error, match="format version 1000"):
        ingot.load(path)
