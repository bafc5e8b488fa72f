"""The `ingot` command: its subcommands, streams, exit statuses and tensor files."""

import json
import re

import numpy as np
import pytest
import safetensors.numpy

from harness import ingot

LOOKUP = """\
class GraphModule(torch.nn.Module):
    def forward(self, ids: "i64[s0][1]cpu", total: "f32[3][1]cpu"):
        # ingot: weights "weights.safetensors"
        # ingot: size s0, min=1, max=6
        table: "f32[5, 3][3, 1]cpu" = self.table
        # File: model.py:9 in forward, code: self.embed(ids)
        rows: "f32[s0, 3][3, 1]cpu" = torch.ops.aten.embedding.default(table, ids)
        sums: "f32[3][1]cpu" = torch.ops.aten.sum.dim_IntList(rows, [0])
        add_: "f32[3][1]cpu" = torch.ops.aten.add_.Tensor(total, sums)
        return (rows,)
"""
NEGATE = 'def forward(self, x: "f32[2, 3]"):\n    y = torch.ops.aten.neg.default(x)\n    return y\n'
TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)
INPUTS = {"ids": np.array([4, 1]), "total": np.ones(3, np.float32)}
COMMANDS = ["compile", "run", "print", "opt", "verify", "bench", "inspect", "ops"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    safetensors.numpy.save_file({"table": TABLE}, folder / "weights.safetensors")
    (folder / "lookup.fx").write_text(LOOKUP)
    return folder / "lookup.fx"


@pytest.fixture(scope="module")
def artifact(model):
    assert ingot("compile", model, "--no-cache").stdout == ""
    return model.with_suffix(".ingot")


@pytest.fixture(params=["artifact", "model", "interpreted"])
def program(request, model):
    """The arguments that name what `run` runs."""
    if request.param == "artifact":
        return [request.getfixturevalue("artifact")]
    return [model] if request.param == "model" else [model, "--interpret"]


def npz(folder, **arrays):
    np.savez_compressed(folder / "inputs.npz", **arrays)
    return folder / "inputs.npz"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    assert re.search(f"Examples?:\n  ingot {command}", ingot(command, "--help").stdout)
    assert command in ingot("--help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "melt",
        "compile",
        "opt",
        "print m --format yaml",
        "run m --threads 0",
        "run - --inputs -",
        "opt m --passes cse,melt",
        "compile m --arch sm_90",
        "bench m --inputs i --seed 1",
    ],
)
def test_a_wrong_command_line_exits_with_2(arguments):
    process = ingot(*arguments.split(), status=2)
    assert (process.stdout, process.stderr[:7]) == ("", "error: ")


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("complie m", "compile"),
        ("run m --input x", "--inputs"),
        ("run --treads=2 m", "--threads"),
        ("compile m -no_cache", "--no-cache"),
        ("print m --format htm", "html"),
        ("opt m --passes cse,fold_constant", "fold-constants"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(arguments, meant):
    assert f"did you mean '{meant}'?" in ingot(*arguments.split(), status=2).stderr


def test_a_word_like_no_other_gets_no_suggestion():
    assert "there is no flag --zebra\n" in ingot("ops", "--zebra", status=2).stderr


def test_run_writes_results_and_changed_inputs(program, tmp_path):
    process = ingot("run", *program, "--inputs", npz(tmp_path, **INPUTS), "--outputs", tmp_path / "out.npz")
    assert process.stdout == ""
    results = np.load(tmp_path / "out.npz")
    assert sorted(results) == ["in.total", "out"]
    np.testing.assert_array_equal(results["out"], TABLE[[4, 1]], strict=True)
    np.testing.assert_array_equal(results["in.total"], [16, 18, 20])


def test_run_summarizes_without_outputs(model, tmp_path):
    arguments = ["run", model, "--interpret", "--inputs", npz(tmp_path, **INPUTS)]
    assert (
        ingot(*arguments).stdout
        == "out       f32[2, 3]  [12, 13, 14, 3, 4, 5]\nin.total  f32[3]     [16, 18, 20]\n"
    )
    out = json.loads(ingot(*arguments, "--json").stdout)["outputs"][0]
    assert (out["name"], out["sizes"], out["min"], out["max"], out["mean"]) == ("out", [2, 3], 3, 14, 8.5)


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        (
            {"ids": None, "idz": np.array([1])},
            ["input ids is missing", "named idz; did you mean 'ids'?", "ids: i64[s0]"],
        ),
        ({"ids": np.array([1], np.int32)}, ["input ids has the wrong dtype", "i64[s0]", "i32[1]"]),
        ({"total": np.ones(4, np.float32)}, ["input total has the wrong shape", "f32[3]", "f32[4]"]),
        ({"ids": np.zeros(7, np.int64)}, ["ids", "7", "6"]),
        ({"ids": np.array([1, 77])}, ["77", "model.py:9"]),
        ({"ids": np.array([None])}, ["pickled"]),
    ],
    ids=["name", "dtype", "shape", "range", "token", "pickle"],
)
def test_a_wrong_input_is_named_and_the_old_output_stays(program, change, causes, tmp_path):
    arrays = {name: array for name, array in (INPUTS | change).items() if array is not None}
    output = tmp_path / "out.npz"
    output.write_text("old")
    error = ingot("run", *program, "--inputs", npz(tmp_path, **arrays), "--outputs", output, status=1).stderr
    for cause in causes:
        assert cause in error
    assert output.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_files_in_any_order(dtype, order, tmp_path):
    np.save(tmp_path / "x.npy", np.asarray(TABLE[:2], dtype, order))
    ingot(
        "run",
        "-",
        "--interpret",
        "--inputs",
        tmp_path / "x.npy",
        "--outputs",
        tmp_path / "y.npy",
        input=NEGATE,
    )
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -TABLE[:2], strict=True)


def test_a_program_may_have_no_inputs(model):
    text = "def forward(self):\n    y = torch.ops.aten.arange.default(3)\n    return y"
    assert ingot("run", "-", input=text).stdout == "out  i64[3]  [0, 1, 2]\n"
    assert "--inputs is missing" in ingot("run", model, status=1).stderr


def test_artifacts_and_tensors_go_through_pipes(tmp_path):
    compiled = ingot("compile", "-", input=NEGATE.encode(), text=False).stdout
    given = npz(tmp_path, x=TABLE[:2])
    results = ingot("run", "-", "--inputs", given, "--outputs", "-", input=compiled, text=False).stdout
    np.testing.assert_array_equal(safetensors.numpy.load(results)["out"], -TABLE[:2])


@pytest.mark.parametrize(("stage", "mark"), [("mlir", "func"), ("llvm", "define "), ("asm", "ret")])
def test_emit(stage, mark):
    assert mark in ingot("compile", "-", "--emit", stage, input=NEGATE).stdout


def test_compile_checks_where_it_writes(model, tmp_path):
    assert "cannot write" in ingot("compile", model, "-o", tmp_path / "none/m.ingot", status=1).stderr
    assert "the model itself" in ingot("compile", model, "-o", model, status=2).stderr


def test_a_truncated_artifact_is_refused(artifact, tmp_path):
    cut = tmp_path / "cut.ingot"
    cut.write_bytes(artifact.read_bytes()[:-20])
    for command in ("run", "bench", "inspect"):
        assert ingot(command, cut, status=1).stderr.startswith(f"error: {cut}: ")
    assert "a compiled Ingot artifact" in ingot("print", artifact, status=1).stderr


def test_opt_runs_passes_and_says_when_weights_stay_behind(model):
    assert "functionalize" in ingot("opt", "--list-passes").stdout
    process = ingot("opt", model, "--passes", "functionalize,dce")
    assert 'input_write("total")' in process.stdout
    assert "aten.add_" not in process.stdout
    assert "the weights are not written" in process.stderr
    assert "--random-weights" in ingot("verify", "-", input=process.stdout, status=1).stderr


def test_verify(model):
    report = json.loads(ingot("verify", model, "--json", "--seed", 3).stdout)
    assert (report["ok"], report["checked_calls"]) == (True, 3)
    assert [(item["name"], item["error"]) for item in report["outputs"]] == [("out", 0), ("in.total", 0)]
    wrong = NEGATE.replace("y =", 'y: "f32[3, 2]" =')
    assert "the operator gives f32[2, 3]" in ingot("verify", "-", input=wrong, status=1).stderr


def test_bench_makes_up_inputs_within_their_ranges(artifact):
    report = json.loads(ingot("bench", artifact, "--runs", 7, "--threads", 1, "--json").stdout)
    assert (report["runs"], report["threads"], report["inputs"][0]["sizes"]) == (7, 1, [6])
    assert report["min_ms"] <= report["median_ms"] <= report["p99_ms"] <= report["max_ms"]


def test_inspect(model, artifact):
    described = json.loads(ingot("inspect", model, "--json").stdout)
    assert described["weight_bytes"] == TABLE.nbytes
    assert {"name": "aten.embedding.default", "count": 1, "supported": True} in described["operators"]
    entry = json.loads(ingot("inspect", artifact, "--json", "--check").stdout)["entries"][0]
    assert entry["inputs"][0] == described["inputs"][0]
    assert entry["inputs"][0]["sizes"] == [{"formula": "s0", "min": 1, "max": 6}]
    assert "changed in place" in ingot("inspect", artifact).stdout


def test_ops():
    operators = json.loads(ingot("ops", "--json").stdout)["operators"]
    assert {"name": "aten.relu.default", "schema": "aten::relu(Tensor self) -> Tensor"} in operators
    assert len(ingot("ops").stdout.splitlines()) == len(operators)
