"""The compile cache, as the command and `ingot.compile` use it."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import harness
import ingot

X = torch.randn(2, 4)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two files that differ in one element of one weight."""
    folder, layer = tmp_path_factory.mktemp("models"), torch.nn.Linear(4, 3)
    first = harness.save(harness.export(layer, X), folder / "first.pt2")
    layer.weight.data[2, 3] += 1
    return first, harness.save(harness.export(layer, X), folder / "second.pt2")


def is_served(model, *options):
    return "served from the cache" in harness.ingot("compile", model, *options).stderr


def entries(cache):
    return sorted(cache.iterdir()) if cache.exists() else []


def test_a_second_compile_is_served_and_a_changed_weight_or_target_misses(models, cache):
    first, second = models
    assert not is_served(first)
    compiled = first.with_suffix(".ingot").read_bytes()
    assert is_served(first)
    assert first.with_suffix(".ingot").read_bytes() == compiled
    assert not is_served(second)
    assert not is_served(first, "--cpu", "aarch64")
    assert not is_served(first, "--no-cache")
    assert len(entries(cache)) == 3


def test_run_shares_the_cache(models, cache):
    expected = harness.run_file(models[0], {"input": X}, "--no-cache")
    assert not entries(cache)
    for _ in range(2):
        assert torch.equal(harness.run_file(models[0], {"input": X})["out"], expected["out"])
    assert is_served(models[0])


def test_another_build_of_the_compiler_misses(models, tmp_path):
    assert not is_served(models[0])
    notes = subprocess.check_output(["readelf", "--notes", harness.INGOT], text=True)
    build_id = bytes.fromhex(notes.partition("Build ID: ")[2].split()[0])
    copy = shutil.copy(harness.INGOT, tmp_path / "ingot")

    def errors():
        return subprocess.run([copy, "compile", models[0]], capture_output=True, text=True, check=True).stderr

    assert "served" in errors()
    copy.write_bytes(copy.read_bytes().replace(build_id, build_id[::-1]))
    assert "served" not in errors()


def test_concurrent_writers_agree_and_a_damaged_entry_is_replaced(models, cache, tmp_path):
    outputs = [tmp_path / f"{index}.ingot" for index in range(5)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda output: is_served(models[0], "-o", output), outputs[:4]))
    (entry,) = entries(cache)
    damaged = bytearray(entry.read_bytes())
    damaged[-100] ^= 1
    entry.write_bytes(damaged)
    assert not is_served(models[0], "-o", outputs[4])
    assert is_served(models[0])
    assert len({output.read_bytes() for output in outputs}) == 1


def test_the_environment_chooses_the_folder_and_the_limit(models, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_LIMIT_MB", "0")
    assert not is_served(models[0]) and not entries(cache)
    monkeypatch.setenv("INGOT_CACHE_LIMIT_MB", "lots")
    assert "must be a whole number" in harness.ingot("compile", models[0], status=1).stderr
    monkeypatch.delenv("INGOT_CACHE_LIMIT_MB")
    monkeypatch.setenv("INGOT_CACHE_DIR", os.fspath(models[0] / "below a file"))
    assert not is_served(models[0])
    monkeypatch.delenv("INGOT_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert not is_served(models[0])
    assert len(entries(tmp_path / "ingot")) == 1


def test_python_compiles_through_the_cache(cache):
    layer = torch.nn.Linear(4, 3)

    def compile_and_check(**options):
        torch.testing.assert_close(ingot.compile(layer, X, **options)(X), layer(X).detach())
        return [entry.stat().st_ino for entry in entries(cache)]

    assert compile_and_check(compile_cache=False) == []
    # A miss would have renamed a new file over the entry.
    assert compile_and_check() == compile_and_check() != []
    layer.weight.data[0, 0] += 1
    assert len(compile_and_check()) == 2
