"""Files that are hostile, huge, damaged or merely unusual, and writes that cannot finish (docs/trust.md)."""

import io
import json
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import harness
import ingot

FIXTURES = harness.ROOT / "tests/fixtures/version1"
MIB = 1 << 20


def graph(*lines, x="f32[2]"):
    body = "".join(f"        {line}\n" for line in lines)
    return f'class GraphModule(torch.nn.Module):\n    def forward(self, x: "{x}"):\n{body}'


def scaled(factor):
    return graph(f'y: "f32[2]" = torch.ops.aten.mul.Tensor(x, {factor})', "return (y,)")


def limited(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


def under_caps():
    """The address space also holds LLVM's libraries, and the file itself where it is mapped."""
    limited(resource.RLIMIT_AS, 1280 * MIB)()
    limited(resource.RLIMIT_CPU, 20)()


def padded(path, start, size):
    """The rest is a hole, which takes no room on disk."""
    path.write_bytes(start)
    os.truncate(path, size)


def claiming_size(path, source, entry, size):
    """Copies a zip archive, compressed, and records `size` for one entry."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
        next(info for info in new.filelist if info.filename.endswith(entry)).file_size = size


def safetensors_with(path, header, data=b""):
    text = header.encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def npy_with(path, header):
    path.write_bytes(b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header.encode())


def small_npz():
    np.savez(file := io.BytesIO(), x=np.zeros(2))
    return file


def overlapping(path):
    entry = {"dtype": "F32", "shape": [MIB], "data_offsets": [1, 4 * MIB + 1]}
    safetensors_with(path, json.dumps(dict.fromkeys(map(str, range(1000)), entry)), bytes(4 * MIB + 1))


def huge_manifest(path):
    content = bytearray((FIXTURES / "dense.ingot").read_bytes())
    struct.pack_into("<QQ", content, 24, 300 * MIB, 300 * MIB)
    padded(path, content, 300 * MIB)


def returning_x(annotation):
    return lambda path: path.write_text(graph("return (x,)", x=annotation))


def calling_with(argument):
    return lambda path: path.write_text(graph(f"y = torch.ops.a.b.default({argument})", "return (y,)"))


def pt2_claiming(entry, size):
    return lambda path: claiming_size(path, FIXTURES / "dense.pt2", entry, size)


SUMS = ", ".join(f"s{i} + t{i}" for i in range(40))
SHAPE = "{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}"
PAST_A_LIMIT = {
    "text size": ("print", lambda path: padded(path, b"#" * 5000, 513 * MIB), "limit is 536870912"),
    "text nesting": ("print", calling_with("[" * 10**6), "deeper than 256"),
    "text statement": ("print", calling_with("1," * 10**7), "limit of 1048576"),
    "text rank": ("print", returning_x(f"f32[{'1, ' * 65}]"), "limit is 64"),
    "text size product": ("print", returning_x(f"f32[{SUMS}]"), "limit of 16384"),
    "text subgraphs": (
        "print",
        lambda path: path.write_text("".join(f"{' ' * i}class A:\n" for i in range(1000))),
        "deeper than 32",
    ),
    "JSON size": ("print", lambda path: padded(path, b"{" + b" " * 5000, 513 * MIB), "limit is 536870912"),
    "JSON nesting": ("print", lambda path: path.write_text('{"a":' * 10**6), "deeper than 256"),
    "JSON values": ("print", lambda path: path.write_text('{"a":[' + "0," * 2**25), "limit of 33554432"),
    "pt2 program": ("print", pt2_claiming("model.json", 600 * MIB), "limit is 536870912"),
    "pt2 weight": ("verify", pt2_claiming("weight_0", 1 << 40), "limit of 1 GiB plus 100 times"),
    "npz": ("tensors", lambda path: claiming_size(path, small_npz(), "x.npy", 1 << 40), "limit of 1 GiB"),
    "npy header": ("tensors", lambda path: npy_with(path, " " * 10**6), "limit is 65536"),
    "npy nesting": ("tensors", lambda path: npy_with(path, SHAPE % ("(" * 9999)), "deeper than 256"),
    "npy rank": ("tensors", lambda path: npy_with(path, SHAPE % ("1," * 65)), "limit is 64"),
    "npy shape": ("tensors", lambda path: npy_with(path, SHAPE % "1099511627776,"), "cut short"),
    "safetensors header": (
        "tensors",
        lambda path: padded(path, struct.pack("<Q", 200 * MIB) + b"{", 201 * MIB),
        "limit is 100000000",
    ),
    "safetensors nesting": (
        "tensors",
        lambda path: safetensors_with(path, '{"a":' * 9999),
        "deeper than 256",
    ),
    "safetensors overlap": ("tensors", overlapping, "overlap"),
    "artifact manifest": ("inspect", huge_manifest, "limit is 268435456"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_in_little_memory(case, tmp_path):
    use, write, cause = PAST_A_LIMIT[case]
    write(path := tmp_path / "hostile")
    command = ["run", FIXTURES / "branch.ingot", "--inputs"] if use == "tensors" else [use]
    error = harness.ingot(*command, path, status=1, preexec_fn=under_caps).stderr
    assert cause in error and str(path) in error
    assert len(error) < 1000
    path.unlink()


def test_a_size_that_doubles_with_each_level_stays_opaque():
    text = graph("return (x,)", x=f"f32[s0{''.join(f' % t{i}' for i in range(100))}]")
    assert "f32[unknown0]" in harness.ingot("print", "-", input=text, preexec_fn=under_caps).stdout


def test_an_endless_stream_is_refused():
    assert "unknown kind" in harness.ingot("print", "/dev/zero", status=1, preexec_fn=under_caps).stderr
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
        error = harness.ingot("print", "-", stdin=source.stdout, status=1, preexec_fn=under_caps).stderr
    assert "limit of 536870912 bytes" in error


def test_a_long_chain_works(request, tmp_path):
    count = 100_000 if request.config.getoption("--exhaustive") else 2_000
    steps = ["add.Tensor({}, x)", "flip.default({}, [0])", "bitwise_xor.Scalar({}, 5)", "add.Tensor({}, x)"]
    lines = [
        f'v{i + 1}: "i64[2]" = torch.ops.aten.{steps[i % 4].format(f"v{i}" if i else "x")}'
        for i in range(count)
    ]
    (text := tmp_path / "chain.fx").write_text(graph(*lines, f"return (v{count},)", x="i64[2]"))
    expected = x = torch.tensor([1, 2])
    for _ in range(count // 4):
        expected = ((expected + x).flip(0) ^ 5) + x
    harness.ingot("opt", text, "--passes", "dce", "-o", tmp_path / "chain.json")
    assert harness.run_file(tmp_path / "chain.json", {"x": x})["out"].equal(expected)
    assert harness.run_file(text, {"x": x}, "--interpret")["out"].equal(expected)


def test_a_model_over_4_gib_works(request, tmp_path):
    if not request.config.getoption("--full-size"):
        pytest.skip("needs 14 GiB of disk and of memory; pass --full-size")
    rows = (1 << 20) + 4096
    module = torch.nn.Sequential(
        torch.nn.Embedding.from_pretrained(torch.zeros(rows, 1024)), torch.nn.Linear(1024, 8)
    )
    ids = torch.tensor([0, 1 << 19, 1 << 20, rows - 1])
    module[0].weight[ids] = torch.randn(4, 1024)
    expected = {"out": module(ids).detach()}
    try:
        path = harness.save(torch.export.export(module, (ids,)), tmp_path / "large.pt2")
        del module
        artifact = harness.compile_file(path, "--no-cache")
        assert artifact.stat().st_size > 1 << 32
        harness.ingot("inspect", artifact, "--check")
        harness.assert_elements_match(harness.run_file(artifact, {"input": ids}), expected)
        harness.assert_elements_match({"out": ingot.load(artifact)(ids)}, expected)
    finally:
        shutil.rmtree(tmp_path)


def test_damage_to_an_artifact_is_reported_with_its_name(tmp_path):
    whole = (FIXTURES / "dense.ingot").read_bytes()
    manifest_end, weights_start = struct.unpack_from("<QQ", whole, 32)
    path = tmp_path / "damaged.ingot"
    for offset, part in ((100, "manifest"), (manifest_end + 100, "code"), (weights_start, "weight")):
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :])
        message = f"{re.escape(str(path))}: the artifact is damaged: .*{part}"
        assert re.search(message, harness.ingot("inspect", path, "--check", status=1).stderr)
        if part != "weight":
            with pytest.raises(ingot.Error, match=message):
                ingot.load(path)


@pytest.mark.parametrize(
    "command", ["compile -o out", "compile --emit static -o out", "opt --format json -o out", "opt -o out"]
)
def test_a_write_that_runs_out_of_room_leaves_the_old_output(command, tmp_path):
    # Linking needs room too, which a compile that is served from the cache does not.
    harness.ingot("compile", FIXTURES / "dense.fx", "-o", tmp_path / "out")
    (tmp_path / "out").write_text("old")
    options = {"cwd": tmp_path, "preexec_fn": limited(resource.RLIMIT_FSIZE, 1024)}
    assert (
        "cannot write out"
        in harness.ingot(*command.split(), FIXTURES / "dense.fx", status=1, **options).stderr
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_full_disk_is_named():
    error = harness.ingot("compile", FIXTURES / "dense.fx", "-o", "/dev/full", status=1).stderr
    assert "cannot write /dev/full: No space left on device" in error


@pytest.mark.parametrize(("handler", "status"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)])
def test_a_save_that_fails_or_is_killed_halfway_leaves_the_old_file(handler, status, tmp_path):
    (tmp_path / "out").write_text("old")
    script = f"""import ingot, resource, signal
model = ingot.load({str(FIXTURES / "dense.ingot")!r})
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))
model.save("out")"""
    environment = os.environ | {"PYTHONPATH": str(Path(ingot.__file__).parents[1])}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert process.returncode == status, process.stderr
    assert (tmp_path / "out").read_text() == "old"


def test_recompiling_over_a_loaded_file_disturbs_nothing(tmp_path):
    x, source, path = np.float32([1, 2]), tmp_path / "model.fx", tmp_path / "model.ingot"
    loaded = {}
    for factor in (2, 3, 4):
        source.write_text(scaled(factor))
        harness.compile_file(source) if factor != 3 else ingot.compile(source).save(path)
        loaded[factor] = ingot.load(path)
    assert all(model(x).tolist() == [factor, 2 * factor] for factor, model in loaded.items())


def test_paths_may_have_spaces_and_accents(tmp_path):
    (folder := tmp_path / "mes modèles").mkdir()
    text, given, results = folder / "réseau n°1.fx", folder / "entrée 1", folder / "résultat 1.npz"
    shutil.copy(FIXTURES / "dense.inputs.safetensors", given)
    environment = os.environ | {
        "LC_ALL": "C",
        "TMPDIR": str(folder),
        "INGOT_CACHE_DIR": str(folder / "câché"),
    }
    harness.ingot("opt", FIXTURES / "dense.pt2", "-o", text, env=environment)
    harness.ingot("compile", text, env=environment)
    harness.ingot("run", text.with_suffix(".ingot"), "--inputs", given, "--outputs", results, env=environment)
    expected = safetensors.numpy.load_file(FIXTURES / "dense.outputs.safetensors")
    np.testing.assert_allclose(np.load(results)["out.angles"], expected["out.angles"], atol=1e-4)


def test_a_decimal_comma_changes_nothing(tmp_path):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    (tmp_path / "model.fx").write_text(scaled(1234.5))
    script = """import ingot, locale, numpy
locale.setlocale(locale.LC_ALL, "")
assert locale.localeconv()["decimal_point"] == ","
ingot.capture("model.fx").save("model.json")
assert "1234.5" in str(ingot.capture("model.json"))
assert ingot.compile("model.json", compile_cache=False)(numpy.float32([1, 2])).tolist() == [1234.5, 2469]"""
    package = str(Path(ingot.__file__).parents[1])
    environment = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE", "PYTHONPATH": package}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert "1234.5" in harness.ingot("print", tmp_path / "model.json", env=environment).stdout


@pytest.mark.parametrize(
    ("entries", "advice"),
    [
        ({"m/data.pkl": ""}, "torch.export.save(torch.export.export("),
        ({"m/data.pkl": "", "m/constants.pkl": ""}, "TorchScript archive; export the original"),
        ({"m/archive_format": "", "m/models/": "", "m/data/aotinductor/m/a.so": ""}, "no graph; export the"),
        ({"serialized_exported_program.json": ""}, "export it again with PyTorch 2.11"),
        ({"m/archive_format": "", "m/models/model.json": "", "m/archive_version": "1"}, "upgrade Ingot"),
        ({"model.pt2": ""}, "unpack it first"),
    ],
)
def test_a_foreign_archive_gets_advice(entries, advice, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt2", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    assert advice in harness.ingot("compile", tmp_path / "model.pt2", status=1).stderr


class Marker:
    """Makes a folder if it is ever unpickled."""

    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_in_a_model_is_executed_or_becomes_code_or_a_path(tmp_path):
    hostile = '../planted"*/\n#error planted\n@planted\\'
    escaped = json.dumps(hostile)[1:-1].encode()
    torch.save(Marker(), pickled := io.BytesIO())
    (work := tmp_path / "work").mkdir()
    with zipfile.ZipFile(FIXTURES / "dense.pt2") as old, zipfile.ZipFile(work / "m.pt2", "w") as new:
        for name in old.namelist():
            content = pickled.getvalue() if name.endswith(".pt") else old.read(name)
            for word in (b'"linear.weight"', b'"gelu"', b'"softmax"', b'"calls"'):
                content = content.replace(word, word[:-1] + escaped + b'"')
            new.writestr(name, content)
        new.writestr("dense/../planted", "")
    for stage in ("mlir", "llvm", "asm"):
        code = harness.ingot("compile", "m.pt2", "--emit", stage, cwd=work).stdout
        assert not re.search(r"\.\./planted|#error|@planted", code)
    for command in ("print m.pt2", "opt m.pt2 -o m.fx", "compile m.fx", "inspect m.ingot"):
        harness.ingot(*command.split(), cwd=work)
    harness.ingot("compile", "m.pt2", "--emit", "static", cwd=work)
    assert "planted" in (work / "m.fx").read_text() and "planted" not in (work / "m.h").read_text()
    written = {"work", "m.pt2", "m.fx", "m.fx.safetensors", "m.ingot", "libm.a", "m.h"}
    assert {path.name for path in tmp_path.rglob("*")} == written


def test_a_graph_cannot_name_weights_elsewhere(tmp_path):
    text = (FIXTURES / "dense.fx").read_text().replace("dense.fx.safetensors", "../dense.fx.safetensors")
    (tmp_path / "m.fx").write_text(text)
    assert "beside the graph" in harness.ingot("compile", tmp_path / "m.fx", status=1).stderr
