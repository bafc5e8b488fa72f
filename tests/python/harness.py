"""Runs PyTorch code through the `ingot` command and compares the results with eager PyTorch's.

`check` does it all for a module or function:

    def test_add_(mode, decompose):
        harness.check(lambda x: x.add_(1) * 2, torch.randn(3), mode=mode, decompose=decompose)
"""

import copy
import os
import subprocess
import tempfile
from pathlib import Path

import safetensors.torch
import torch
from torch.export.graph_signature import InputKind, TensorArgument
from torch.utils import _pytree as pytree

from bench.results import TOLERANCE, flatten, relative_error

ROOT = Path(__file__).resolve().parents[2]
INGOT = Path(os.environ.get("INGOT_COMMAND", ROOT / "build/bin/ingot"))


def ingot(*arguments, status=0, **options):
    """Runs the command, asserts its exit status and returns the finished process, with its output as text."""
    options = {"capture_output": True, "text": True, "timeout": 900, **options}
    process = subprocess.run([INGOT, *map(str, arguments)], check=False, **options)
    assert process.returncode == status, process.stderr
    return process


class _Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def _copy_arguments(arguments):
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), arguments)


def export(model, *args, kwargs=None, decompose=False, dynamic_shapes=None):
    """Exports a module or a function. `dynamic_shapes` is a tuple with one entry for each of `args`."""
    if not isinstance(model, torch.nn.Module):
        model = _Function(model)
        dynamic_shapes = dynamic_shapes and (tuple(dynamic_shapes),)
    program = torch.export.export(model, *_copy_arguments((args, kwargs)), dynamic_shapes=dynamic_shapes)
    return program.run_decompositions() if decompose else program


def save(program, path):
    torch.export.save(program, path)
    return path


def name_inputs(program, *args, kwargs=None):
    """Returns the tensors among the arguments under the graph's names for them."""
    specs = [spec.arg for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]
    pairs = zip(specs, pytree.tree_leaves((args, kwargs or {})), strict=True)
    return {spec.name: value for spec, value in pairs if isinstance(spec, TensorArgument)}


def save_tensors(tensors, path):
    dense = {name: t.detach().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    safetensors.torch.save_file(dense, path)
    return path


def compile_file(model, *options):
    """Compiles a model file to an artifact beside it, and returns the artifact's path."""
    artifact = model.with_suffix(".ingot")
    ingot("compile", model, "-o", artifact, *options)
    return artifact


def run_file(path, inputs, *options):
    """Runs a model file or an artifact on named tensors, and returns the named results."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "inputs.safetensors"), Path(folder, "outputs.safetensors")
        ingot("run", path, "--inputs", save_tensors(inputs, given), "--outputs", results, *options)
        return safetensors.torch.load(results.read_bytes())


def run(program, inputs, mode="compiled"):
    """Runs an exported program, "compiled" or "interpreted", and returns the named results."""
    options = {"compiled": [], "interpreted": ["--interpret"]}[mode]
    with tempfile.TemporaryDirectory() as folder:
        return run_file(save(program, Path(folder, "model.pt2")), inputs, *options)


def run_eagerly(model, program, *args, kwargs=None):
    """Returns what `run` should: the results, and `in.NAME` for each input that `model` wrote to.

    Neither the model's state nor the arguments change.
    """
    args, kwargs = _copy_arguments((args, kwargs or {}))
    inputs = name_inputs(program, *args, kwargs=kwargs)
    versions = {name: tensor._version for name, tensor in inputs.items()}
    with torch.no_grad():
        results = flatten(copy.deepcopy(model)(*args, **kwargs))
    changed = {f"in.{name}": tensor for name, tensor in inputs.items() if tensor._version != versions[name]}
    return {name: torch.as_tensor(value) for name, value in results.items()} | changed


def limits_for(dtype):
    """Returns `assert_close`'s tolerances. No step taken in f32 could meet those of f64."""
    limit = {torch.float32: 1e-4, torch.float64: 1e-11}.get(dtype)
    return {"rtol": limit, "atol": limit}


def assert_elements_match(actual, expected, exactly=False):
    """Compares element by element: within 1e-4 in f32, 1e-11 in f64, and as `assert_close` does otherwise."""
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        limits = {"rtol": 0, "atol": 0} if exactly else limits_for(tensor.dtype)
        torch.testing.assert_close({name: actual[name]}, {name: tensor}, equal_nan=True, **limits)


def assert_model_matches(actual, expected):
    """Compares as whole models are judged: each result within `TOLERANCE` of its largest value."""
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        assert relative_error(actual[name], tensor) <= TOLERANCE, name


def check(model, *args, kwargs=None, mode="compiled", decompose=False, dynamic_shapes=None, exactly=False):
    """Exports a module or a function, runs it, and compares results and changed inputs with eager's."""
    program = export(model, *args, kwargs=kwargs, decompose=decompose, dynamic_shapes=dynamic_shapes)
    expected = run_eagerly(model, program, *args, kwargs=kwargs)
    assert_elements_match(run(program, name_inputs(program, *args, kwargs=kwargs), mode), expected, exactly)
