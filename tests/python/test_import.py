"""Reading real exports, damaged ones, and files that are something else."""

import collections
import dataclasses
import json
import zipfile

import pytest
import torch
from torch.export import Dim

import harness

# torch.export.save says this of any weight that is a strided view.
pytestmark = pytest.mark.filterwarnings("ignore:No complete tensor found")

Pair = collections.namedtuple("Pair", "first second")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 4))
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("turned", torch.randn(5, 4).t()[:, 1:], persistent=False)
        self.row = self.layers[0].weight.detach()[2]

    def forward(self, x, scale, extras, *, total):
        self.calls.add_(1)
        total.mul_(2)
        with torch.no_grad():
            y = self.layers(x) @ self.turned + self.row
        left, right = y.split(2, dim=1)
        rest = extras["rest"][0][x.shape[0] :].masked_fill(self.calls > 5, float("-inf"))
        return {"pair": Pair(left * scale, None), "list": [right.max(1).indices, rest + self.calls]}


def arguments(batch=3, rest=7):
    return (torch.randn(batch, 4), 2.5, {"rest": [torch.randn(rest)]}), {"total": torch.randn(2)}


def export_everything(model, decompose=False):
    args, kwargs = arguments()
    sizes = {"x": {0: Dim.AUTO}, "scale": None, "extras": {"rest": [{0: Dim.AUTO}]}, "total": None}
    return harness.export(model, *args, kwargs=kwargs, decompose=decompose, dynamic_shapes=sizes)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model file, with inputs and the results that they should give."""
    model = Everything()
    program = export_everything(model)
    path = harness.save(program, tmp_path_factory.mktemp("import") / "everything.pt2")
    args, kwargs = arguments()
    inputs = harness.name_inputs(program, *args, kwargs=kwargs)
    return path, inputs, harness.run_eagerly(model, program, *args, kwargs=kwargs)


def rezip(source, target, edit=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    return target


def edit_json(source, target, suffix, change):
    def edit(name, data):
        if not name.endswith(suffix):
            return data
        document = json.loads(data)
        change(document)
        return json.dumps(document)

    return rezip(source, target, edit)


def refusal(path, tmp_path):
    error = harness.ingot("compile", path, "-o", tmp_path / "refused.ingot", status=1).stderr
    assert not (tmp_path / "refused.ingot").exists()
    assert path.name in error
    return error


def directive(text, keyword):
    return next(
        line.split(f"{keyword} ", 1)[1] for line in text.splitlines() if f"# ingot: {keyword} " in line
    )


@pytest.mark.parametrize("batch", [1, 5])
def test_results_match_at_other_sizes(batch, mode, decompose):
    model = Everything()
    program = export_everything(model, decompose)
    args, kwargs = arguments(batch, rest=9)
    results = harness.run(program, harness.name_inputs(program, *args, kwargs=kwargs), mode)
    assert sorted(results) == ["in.total", "out.list.0", "out.list.1", "out.pair.0"]
    harness.assert_elements_match(results, harness.run_eagerly(model, program, *args, kwargs=kwargs))


def test_calling_convention_and_sources(saved):
    text = harness.ingot("print", saved[0]).stdout
    assert json.loads(directive(text, "input_tree")) == {
        "args": ["x", {"constant": 2.5}, {"dict": {"rest": {"list": ["extras_rest_0"]}}}],
        "kwargs": {"total": "total"},
        "names": ["x", "scale", "extras"],
    }
    assert json.loads(directive(text, "output_tree")) == {
        "dict": {
            "pair": {"tuple": ["out.pair.0", None], "type": "tests.Pair", "fields": ["first", "second"]},
            "list": {"list": ["out.list.0", "out.list.1"]},
        }
    }
    assert "in forward, code: y = self.layers(x) @ self.turned + self.row" in text
    assert directive(text, "module") == '"layers.0"'


def test_guards_are_enforced(saved, mode, tmp_path):
    path, inputs, _ = saved
    given = harness.save_tensors(inputs | {"x": torch.randn(8, 4)}, tmp_path / "inputs.safetensors")
    options = ["--interpret"] if mode == "interpreted" else []
    error = harness.ingot("run", path, "--inputs", given, *options, status=1).stderr
    assert "x.size()[0] <= extras['rest'][0].size()[0]" in error


def test_guards_on_variadic_arguments_and_derived_sizes(mode):
    size = Dim("size", max=20)
    sizes = ({0: 2 * size + 1}, {0: size})
    harness.check(lambda x, y: x[1::2] + y, torch.randn(7), torch.randn(3), mode=mode, dynamic_shapes=sizes)
    sizes = ({0: Dim.AUTO}, {0: Dim.AUTO})
    harness.check(
        lambda x, y: x[: y.shape[0]] * y, torch.randn(7), torch.randn(3), mode=mode, dynamic_shapes=sizes
    )


@dataclasses.dataclass
class Scores:
    values: torch.Tensor
    absent: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="tests.Scores")


@pytest.mark.parametrize("strict", [False, True])
def test_guards_and_names_through_classes(strict, tmp_path):
    class Nested(torch.nn.Module):
        def forward(self, frozen, pair, **more):
            return Scores(pair.first[: more["y"].shape[0]] + more["y"] * frozen), pair.second.sort()

    shapes = torch.export.ShapesCollection()
    pair, y = Pair(torch.randn(7), torch.randn(2)), torch.randn(3)
    shapes[pair.first] = shapes[y] = {0: Dim.AUTO}
    program = torch.export.export(Nested(), (2, pair), {"y": y}, dynamic_shapes=shapes, strict=strict)
    path = harness.save(program, tmp_path / "m.pt2")
    report = json.loads(harness.ingot("verify", path, "--json").stdout)
    assert [output["name"] for output in report["outputs"]] == ["out.0.values", "out.1.0", "out.1.1"]
    longer = {"pair_first": torch.randn(4), "pair_second": pair.second, "y": torch.randn(5)}
    given = harness.save_tensors(longer, tmp_path / "inputs.safetensors")
    assert ".size()[0] <= " in harness.ingot("run", path, "--inputs", given, status=1).stderr


def test_a_guard_that_is_not_understood_prints_but_does_not_compile(saved, tmp_path):
    guard = "math.sqrt(L['x'].size()[0]) < 9"
    path = edit_json(saved[0], tmp_path / "m.pt2", "model.json", lambda d: d["guards_code"].append(guard))
    assert "math.sqrt" in harness.ingot("print", path).stdout
    assert "math.sqrt(x.size()[0]) < 9, a guard of the export that Ingot does not understand" in refusal(
        path, tmp_path
    )


@pytest.mark.parametrize("name", ["model.fx", "model.json"])
def test_stored_forms_round_trip_and_run(saved, name, tmp_path):
    path, inputs, expected = saved
    stored = tmp_path / name
    harness.ingot("opt", path, "--passes", "none", "-o", stored)
    form = "json" if name.endswith("json") else "text"
    assert harness.ingot("print", stored, "--format", form).stdout == stored.read_text()
    harness.assert_elements_match(harness.run_file(stored, inputs, "--interpret"), expected)

    (tmp_path / f"{name}.safetensors").unlink()
    assert f"{name}.safetensors does not exist" in refusal(stored, tmp_path)
    assert sorted(harness.run_file(stored, inputs, "--interpret", "--random-weights")) == sorted(expected)


@pytest.mark.parametrize("details", [False, True])
def test_pytorchs_own_text_parses(details, decompose):
    program = export_everything(Everything(), decompose)
    dump = program.graph_module.print_readable(print_output=False, include_stride=True, include_device=True)
    text = harness.ingot("print", "-", input=dump if details else str(program)).stdout
    assert harness.ingot("print", "-", input=text).stdout == text
    assert text.count("torch.ops.aten.") == dump.count("torch.ops.aten.")
    report = json.loads(harness.ingot("verify", "-", "--graph-only", "--json", input=text).stdout)
    assert report["checked_calls"] > 10


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_rezipped_and_renamed_file_works(saved, compression, tmp_path):
    path, inputs, expected = saved
    copy = rezip(path, tmp_path / "modèle copié.zip", compression=compression)
    harness.assert_elements_match(harness.run_file(copy, inputs, "--interpret"), expected)


def test_damage_is_detected(saved, tmp_path):
    whole = saved[0].read_bytes()
    path = tmp_path / "damaged.pt2"
    for size in (4, 100, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:size])
        assert "truncated or damaged" in refusal(path, tmp_path)

    with zipfile.ZipFile(saved[0]) as archive:
        weight = archive.read("everything/data/weights/weight_0")
    path.write_bytes(whole.replace(weight, bytes(len(weight))))
    assert "weight_0 is damaged (CRC error)" in refusal(path, tmp_path)


def test_a_weight_outside_its_storage_is_refused(saved, tmp_path):
    def change(index):
        index["config"]["layers.0.bias"]["tensor_meta"]["storage_offset"] = {"as_int": 1}

    path = edit_json(saved[0], tmp_path / "m.pt2", "weights_config.json", change)
    assert "weight layers.0.bias" in refusal(path, tmp_path)


@pytest.mark.parametrize(("major", "advice"), [(9, "upgrade Ingot"), (7, "export it again")])
def test_another_schema_is_refused(saved, major, advice, tmp_path):
    path = edit_json(
        saved[0], tmp_path / "m.pt2", "model.json", lambda d: d["schema_version"].update(major=major)
    )
    assert advice in refusal(path, tmp_path)


def test_a_pickled_weight_prints_but_does_not_compile(saved, tmp_path):
    def change(index):
        index["config"]["layers.0.bias"].update(use_pickle=True, tensor_meta=None)

    path = edit_json(saved[0], tmp_path / "m.pt2", "weights_config.json", change)
    assert ".bias" in harness.ingot("print", path).stdout
    assert "stored as a pickle" in refusal(path, tmp_path)


def test_a_meta_model_prints_but_does_not_compile(tmp_path):
    with torch.device("meta"):
        path = harness.save(harness.export(torch.nn.Linear(4, 2), torch.empty(3, 4)), tmp_path / "meta.pt2")
    assert '"f32[2, 4][4, 1]meta" = self.weight' in harness.ingot("print", path).stdout
    assert "meta device" in refusal(path, tmp_path)


def write_zip(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "")


FOREIGN = {
    "torch.save": lambda path: torch.save({"w": torch.ones(1)}, path),
    "pickle": lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
    "TorchScript": lambda path: write_zip(path, "m/data.pkl", "m/constants.pkl", "m/code/__torch__.py"),
    "AOTInductor": lambda path: write_zip(path, "m/archive_format", "m/data/aotinductor/model/a.so"),
    "ONNX": lambda path: path.write_bytes(b"\x08\x0a\x12\x07pytorch\x1a\x042.11"),
    "Git LFS": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\nsize 12\n"),
    "safetensors": lambda path: harness.save_tensors({"w": torch.ones(1)}, path),
    "not an Ingot graph": lambda path: path.write_text('{"architectures": ["BertModel"]}'),
    "expected graph text": lambda path: path.write_text("import torch\n"),
    "empty": lambda path: path.touch(),
    "No such file": lambda path: None,
    "Is a directory": lambda path: path.mkdir(),
}


@pytest.mark.parametrize("description", FOREIGN)
def test_a_foreign_file_is_named(description, tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    FOREIGN[description](folder / "model.pt2")
    assert description in refusal(folder / "model.pt2", folder)


def test_unsupported_operators_are_listed_at_once(tmp_path):
    class Algebra(torch.nn.Module):
        def forward(self, x):
            y = torch.linalg.ldl_factor(x)[0]
            return torch.linalg.eigvals(y)

    error = refusal(harness.save(harness.export(Algebra(), torch.eye(3)), tmp_path / "m.pt2"), tmp_path)
    line = Algebra.forward.__code__.co_firstlineno
    for expected in (
        "linalg_ldl_factor",
        "linalg_eigvals",
        f"test_import.py:{line + 1}",
        f"test_import.py:{line + 2}",
    ):
        assert expected in error


def test_merged_inputs_get_a_warning(tmp_path):
    class Add(torch.nn.Module):
        def forward(self, a, b):
            return a + b

    x = torch.ones(2)
    path = harness.save(torch.export.export(Add(), (x, x)), tmp_path / "m.pt2")
    assert "is unused" in harness.ingot("compile", path).stderr
