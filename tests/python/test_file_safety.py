"""Files that are overwritten, private or damaged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import harness
import ingot

# A file of the larger layer is mapped, and one of the smaller is read.
WIDTHS = pytest.mark.parametrize("width", [8, 1100], ids=["read", "mapped"])


def run_python(code, folder):
    environment = os.environ | {"PYTHONPATH": str(Path(ingot.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True, timeout=120)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, layer, x = tmp_path_factory.mktemp("inputs"), nn.Linear(4, 4), torch.ones(2, 4)
    model = harness.save(harness.export(layer, x), folder / "m.pt2")
    harness.compile_file(model)
    harness.ingot("compile", model, "--external-weights", "-o", folder / "bare.ingot")
    harness.ingot("opt", model, "-o", folder / "old.fx")
    (folder / "old.fx").rename(folder / "m.fx")
    harness.save_tensors({"input": x}, folder / "x.safetensors")
    harness.save_tensors(layer.state_dict(), folder / "w.safetensors")
    return folder


@pytest.mark.parametrize(
    "line",
    [
        "print m.pt2 -o m.pt2",
        "print m.pt2 -o soft",
        "print soft -o hard",
        "print - -o m.pt2",
        "print m.fx -o old.fx.safetensors",
        "opt m.pt2 -o m.pt2",
        "opt m.fx -o old.fx",
        "compile m.fx -o old.fx.safetensors",
        "compile m.fx --emit loops -o old.fx.safetensors",
        "compile m.fx --emit static -o old.fx.safetensors",
        "run m.ingot --inputs x.safetensors --outputs m.ingot",
        "run m.pt2 --interpret --inputs x.safetensors --outputs x.safetensors",
        "run bare.ingot --random-inputs --weights w.safetensors --outputs w.safetensors",
        "bench m.ingot --runs 1 --trace m.ingot",
    ],
)
def test_a_command_refuses_to_overwrite_its_input(line, originals, tmp_path):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    (tmp_path / "soft").symlink_to("m.pt2")
    (tmp_path / "hard").hardlink_to(tmp_path / "m.pt2")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with (tmp_path / "m.pt2").open() as model:
        error = harness.ingot(*line.split(), status=1, cwd=tmp_path, stdin=model).stderr
    assert "would overwrite the input" in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@WIDTHS
def test_overwriting_a_loaded_artifact_changes_nothing(width, tmp_path):
    ingot.compile(nn.Linear(width, width), torch.ones(1, width)).save(tmp_path / "m.ingot")
    code = f"""
import ingot, numpy, os, pickle, shutil, subprocess, threading
x = numpy.ones((1, {width}), "float32")
expected = ingot.load("m.ingot")(x)

def load():
    shutil.copy("m.ingot", "live.ingot")
    return ingot.load("live.ingot")

def check(model):
    assert (model(x) == expected).all() and (pickle.loads(pickle.dumps(model))(x) == expected).all()

zeros = bytes(os.path.getsize("m.ingot"))
for spoil in (
    lambda: subprocess.run(["cp", "/dev/null", "live.ingot"], check=True),
    lambda: os.truncate("live.ingot", 100),
    lambda: open("live.ingot", "r+b", buffering=0).write(zeros),
):
    model = load()
    writer = threading.Thread(target=spoil)
    writer.start()
    while writer.is_alive():
        assert (model(x) == expected).all()
    check(model)

# A forked child outlives its parent's hold on the file.
model, (wait, wake) = load(), os.pipe()
if os.fork() == 0:
    os.read(wait, 1)
    check(model)
    os._exit(0)
del model
os.truncate("live.ingot", 0)
os.write(wake, b".")
assert os.wait()[1] == 0

# A file that is open for writing cannot be leased.
shutil.copy("m.ingot", "live.ingot")
with open("live.ingot", "r+b", buffering=0) as file:
    model = ingot.load("live.ingot")
    file.write(zeros)
check(model)
"""
    run_python(code, tmp_path)


@WIDTHS
@pytest.mark.parametrize("name", ["m.pt2", "m.fx"])
def test_overwriting_a_graphs_files_changes_nothing(width, name, tmp_path):
    layer, x = nn.Linear(width, width).requires_grad_(False), torch.ones(1, width)
    ingot.capture(harness.save(harness.export(layer, x), tmp_path / "m.pt2")).save(tmp_path / "m.fx")
    graph = ingot.capture(tmp_path / name)
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    assert_close(ingot.compile(graph)(x), layer(x))


def test_a_damaged_weight_is_refused_at_load(tmp_path):
    layers, path = nn.Sequential(*(nn.Linear(1100, 1100) for _ in range(4))), tmp_path / "m.ingot"
    ingot.compile(layers, torch.ones(1, 1100), compile_cache=False).save(path)
    content = bytearray(path.read_bytes())
    content[len(content) * 7 // 8] ^= 1
    path.write_bytes(content)
    with pytest.raises(ingot.Error, match=r"bad checksum of weight '.*3"):
        ingot.load(path)
    assert "bad checksum" in harness.ingot("run", path, "--random-inputs", status=1).stderr


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o755], ids=oct)
def test_a_replaced_file_keeps_its_permissions(permissions, originals, tmp_path):
    (link := tmp_path / "link").symlink_to("m.ingot")
    ingot.load(originals / "m.ingot").save(link)
    link.chmod(permissions)
    ingot.load(originals / "m.ingot").save(link)
    harness.ingot("compile", originals / "m.pt2", "-o", link)
    assert link.is_symlink() and link.stat().st_mode & 0o777 == permissions


def test_the_file_is_synced_before_its_rename_and_the_folder_after(originals, tmp_path):
    (source := tmp_path / "spy.c").write_text("""
#include <stdio.h>
#include <sys/stat.h>
int fsync(int descriptor) {
  struct stat file, output;
  fstat(descriptor, &file);
  fprintf(stderr, "%s %d,", S_ISDIR(file.st_mode) ? "folder" : "file", stat("m.ingot", &output) == 0);
  return 0;
}
""")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "spy.so"], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"LD_PRELOAD": str(tmp_path / "spy.so")}}
    process = harness.ingot("compile", originals / "m.pt2", "--no-cache", "-o", "m.ingot", **options)
    assert process.stderr == "file 0,folder 1,"


def test_cache_entries_are_private_in_a_folder_that_is_not(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))
    ingot.compile(nn.Linear(2, 2), torch.ones(1, 2))
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


def test_an_artifact_names_a_source_file_without_its_folder(tmp_path):
    def function(x, i):
        torch._assert_async(x.sum() > 0)
        count = i.max().item()
        torch._check(count >= 0)
        return x[i], nn.functional.embedding(i, x), i // i, x.new_ones(count)

    x, i = torch.ones(4, 2), torch.tensor([1, 2])
    model = ingot.compile(function, x, i, dynamic_shapes=({0: torch.export.Dim.AUTO}, None))
    model.save(tmp_path / "m.ingot")
    content = (tmp_path / "m.ingot").read_bytes()
    assert b"test_file_safety.py:" in content
    for folder in (Path(__file__).parent, Path(torch.__file__).parent, tmp_path):
        assert os.fsencode(folder.name + "/") not in content
