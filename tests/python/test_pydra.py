"""Compiled models as Pydra's tasks, and the pickling and hashing that its cache relies on."""

import inspect
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import torch

import harness
import ingot


def test_a_split_workflow_runs_and_a_new_process_finds_its_results_cached(tmp_path):
    def run(*addends):
        path = os.pathsep.join([str(Path(ingot.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
        # NO_ET turns Pydra's telemetry off.
        environment = os.environ | {"NO_ET": "1", "PYTHONPATH": path, "PYDRA_HASH_CACHE": str(tmp_path / "h")}
        command = [sys.executable, Path(__file__).with_name("pydra_workflow.py"), tmp_path, *addends]
        outputs = json.loads(subprocess.check_output(command, env=environment))
        return outputs, {file: file.stat().st_mtime_ns for file in tmp_path.glob("*/_result.pklz")}

    plus_two, plus_three = [[[5, 6], [7, 8]], [[2, 3], [3, 4]]], [[[6, 7], [8, 9]], [[3, 4], [4, 5]]]
    outputs, first = run("2")
    assert outputs == [plus_two]
    outputs, second = run("2", "3")
    assert outputs == [plus_two, plus_three]
    # Only the other model added results.
    assert first.items() < second.items() and len(second) == 2 * len(first)


def test_pickles_and_digests_follow_content(tmp_path):
    module, x = torch.nn.Linear(3, 2), torch.ones(1, 3)
    model = ingot.compile(module, x)
    model.save(tmp_path / "model.ingot")
    for same in (ingot.load(tmp_path / "model.ingot"), pickle.loads(pickle.dumps(model))):
        assert ingot.digest(same) == ingot.digest(model)
        assert pickle.dumps(same) == pickle.dumps(model)

    bare = ingot.compile(module, x, external_weights=True)
    weights = harness.save_tensors(module.state_dict(), tmp_path / "weights.safetensors")
    from_file = bare.with_weights(weights)
    weights.unlink()
    assert ingot.digest(from_file) == ingot.digest(bare.with_weights(module.state_dict()))
    torch.testing.assert_close(pickle.loads(pickle.dumps(from_file))(x), module(x).detach())
    other = bare.with_weights(torch.nn.Linear(3, 2).state_dict())
    assert len({ingot.digest(each) for each in (model, bare, from_file, other)}) == 4


def test_a_later_write_to_external_weights_reaches_no_digest_or_pickle():
    module, x = torch.nn.Linear(3, 2), torch.ones(1, 3)
    model = ingot.compile(module, x, external_weights=True).with_weights(module.state_dict())
    result, digest = model(x), ingot.digest(model)
    module.state_dict()["weight"].add_(1)
    assert torch.equal(model(x), result)
    assert ingot.digest(model) == digest
    assert torch.equal(pickle.loads(pickle.dumps(model))(x), result)


def test_arrays_of_equal_bytes_hash_apart_and_alike_in_a_fresh_worker(tmp_path):
    """The second process stands for a worker that is not forked, such as Slurm's."""
    submit = """
import cloudpickle, ingot, numpy as np, pydra, sys
from pydra.utils.hash import hash_function
model = ingot.load(sys.argv[1])
x = np.zeros((2, 3), "f4")
assert len({hash_function(each) for each in (x, x.reshape(3, 2), x.view("i4"), x.copy())}) == 3
task = pydra.mark.task(model)(ids=x, total=x)
open("task", "wb").write(cloudpickle.dumps(task))
print(task.checksum)
"""
    work = "import pickle; print(pickle.load(open('task', 'rb')).checksum)"
    environment = os.environ | {"NO_ET": "1", "PYTHONPATH": str(Path(ingot.__file__).parents[1])}
    artifact = harness.ROOT / "tests/fixtures/version1/dense.ingot"
    first, second = (
        subprocess.check_output([sys.executable, "-c", code, artifact], cwd=tmp_path, env=environment)
        for code in (submit, work)
    )
    assert first == second


def test_a_models_signature_lists_its_tensor_parameters():
    x = torch.ones(2)
    model = ingot.compile(lambda a, n, b, *, c: a * n + b + c, x, 2, x + 1, c=x + 2)
    assert str(inspect.signature(model)) == "(a, *, b, c)"
    assert model(a=x, b=x, c=x).tolist() == [4, 4]
