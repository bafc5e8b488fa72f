"""Checkpoints as people have them serve as external weights: in shards, in a folder, and in 16 bits."""

import json

import pytest
import torch
from torch import nn

import harness
import ingot

X = torch.linspace(-1, 1, 16).view(2, 8)
INDEX = "model.safetensors.index.json"


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("external") / "m.ingot"
    ingot.compile(nn.Linear(8, 4), X, external_weights=True).save(path)
    return path


@pytest.fixture(params=["python", "command"])
def run(request, artifact):
    if request.param == "python":
        return lambda path: ingot.load(artifact, weights=path)(X)
    return lambda path: harness.run_file(artifact, {"input": X}, "--weights", path)["out"]


def write_shards(weights, folder):
    files = {name: f"model-{i}.safetensors" for i, name in enumerate(weights)}
    for name, file in files.items():
        harness.save_tensors({name: weights[name]}, folder / file)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return folder / INDEX


FORMS = {
    "file": lambda weights, folder: harness.save_tensors(weights, folder / "model.safetensors"),
    "folder": lambda weights, folder: FORMS["file"](weights, folder).parent,
    "index": write_shards,
    "folder_of_shards": lambda weights, folder: write_shards(weights, folder).parent,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_a_checkpoint_gives_its_model(run, form, dtype, tmp_path):
    tuned = nn.Linear(8, 4).requires_grad_(False).to(dtype)
    path = FORMS[form](tuned.state_dict(), tmp_path)
    torch.testing.assert_close(run(path), tuned.float()(X))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_every_16_bit_value_is_widened_exactly(dtype):
    values = torch.arange(-(2**15), 2**15).short().view(dtype)[:, None]
    rows = torch.arange(len(values))
    model = ingot.compile(nn.Embedding(len(values), 1), rows, external_weights=True)
    result = model.with_weights({"weight": values})(rows)
    torch.testing.assert_close(result, values.float(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (None, "neither model.safetensors nor"),
        ({}, "weight_map"),
        ({"weight_map": {"weight": "absent.safetensors"}}, "absent.safetensors"),
        ({"weight_map": {"weight": "../model.safetensors"}}, "beside the index"),
    ],
)
def test_a_damaged_checkpoint_is_refused(artifact, index, cause, tmp_path):
    if index is not None:
        (tmp_path / INDEX).write_text(json.dumps(index))
    with pytest.raises(ingot.Error, match=cause):
        ingot.load(artifact, weights=tmp_path)
    assert cause in harness.ingot("run", artifact, "--weights", tmp_path, "--random-inputs", status=1).stderr
