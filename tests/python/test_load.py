"""`ingot.load`, and calling what it returns."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils import _pytree as pytree
from transformers.modeling_outputs import SequenceClassifierOutput

import harness
import ingot


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    def compile_to_path(model, *args, **options):
        program = harness.export(model, *args, **options)
        return harness.compile_file(harness.save(program, tmp_path_factory.mktemp("load") / "model.pt2"))

    return compile_to_path


class Affine(torch.nn.Module):
    def forward(self, x):
        return x * 2 + 1


class Accumulate(torch.nn.Module):
    def forward(self, total, x):
        return total.add_(x) * 2


@pytest.fixture(scope="module")
def affine_path(build):
    return build(Affine(), torch.ones(4, 3), dynamic_shapes=({0: Dim("rows", max=1_000_000)},))


@pytest.fixture(scope="module")
def affine(affine_path):
    return ingot.load(affine_path)


@pytest.fixture(scope="module")
def accumulate(build):
    return ingot.load(build(Accumulate(), torch.ones(4), torch.ones(4)))


def rows(count=4):
    return np.arange(count * 3, dtype=np.float32).reshape(count, 3)


def test_results_are_new_and_of_the_arguments_kind(affine):
    first, second = affine(rows()), affine(torch.zeros(2, 3))
    assert type(first) is np.ndarray
    np.testing.assert_array_equal(first, rows() * 2 + 1, strict=True)
    assert_close(second, torch.ones(2, 3))


def test_a_model_describes_itself(affine_path):
    model = ingot.load(affine_path, threads=3)
    ((name, dtype, (batch, width), written),) = model.inputs
    assert (name, dtype, width, written, model.threads) == ("x", "f32", 3, False, 3)
    assert repr(model) == f"<ingot.Model (x: f32[{batch}, 3]) -> (out: f32[{batch}, 3])>"


def test_numpy_callers_load_neither_torch_nor_llvm(affine_path):
    script = (
        "import sys, ingot; print(ingot.load(sys.argv[1])([[1, 2, 3]] * 2).sum());"
        "maps = open('/proc/self/maps').read(); print('torch' in sys.modules, 'libLLVM' in maps)"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(ingot.__file__).parents[1])}
    output = subprocess.check_output([sys.executable, "-c", script, affine_path], env=environment, text=True)
    assert output.split() == ["30.0", "False", "False"]


AWKWARD = {
    "reversed": lambda x: x[::-1],
    "fortran": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "list": lambda x: x.tolist(),
    "strided tensor": lambda x: torch.tensor(x)[::2],
    "negated tensor": lambda x: torch._neg_view(torch.tensor(x)),
    "parameter": lambda x: torch.nn.Parameter(torch.tensor(x)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_inputs_work(affine, kind):
    x = AWKWARD[kind](rows())
    result = affine(x)
    assert isinstance(result, torch.Tensor) == isinstance(x, torch.Tensor)
    values = x.tolist() if hasattr(x, "tolist") else x
    np.testing.assert_array_equal(result, np.array(values) * 2 + 1)


REFUSED = {
    "has dtype f64, but must have dtype f32": lambda: rows().astype(np.float64),
    "has dtype c64, but must have dtype f32": lambda: torch.zeros(2, 3, dtype=torch.complex64),
    "has rank 1, but must have rank 2": lambda: rows()[0],
    "dimension 1 of input 'x' is 2, but must be 3": lambda: rows()[:, :2],
    "is 1000001, but must be at most 1000000": lambda: rows(1_000_001),
    "is a str, but must be an array or a tensor": lambda: "text",
    "is ragged: row 1 has shape": lambda: [[1, 2, 3], [1]],
    "is on the meta device": lambda: torch.zeros(2, 3, device="meta"),
    "is sparse or nested": lambda: torch.ones(2, 3).to_sparse(),
    "is a TwoTensor, but must be a plain tensor": lambda: TwoTensor(torch.ones(2, 3), torch.ones(2, 3)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_wrong_inputs_are_refused(affine, message):
    with pytest.raises(ingot.Error, match=message):
        affine(REFUSED[message]())


def test_wrong_files_and_thread_counts_are_refused(affine_path, tmp_path):
    truncated = tmp_path / "café.ingot"
    truncated.write_bytes(affine_path.read_bytes()[:-1])
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (affine_path.with_suffix(".pt2"), "not an Ingot artifact"),
        (truncated, "truncated"),
    ]:
        with pytest.raises(ingot.Error, match=f"{path.name}: .*{cause}") as caught:
            ingot.load(path)
        assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args
    with pytest.raises(ingot.Error, match="threads is 0"):
        ingot.load(affine_path, threads=0)


def test_an_index_out_of_range_is_an_error_that_leaves_the_model_usable(build):
    embedding = torch.nn.Embedding(10, 4)
    model = ingot.load(build(embedding, torch.tensor([1, 2])))
    with pytest.raises(ingot.Error, match="12"):
        model(np.array([3, 12]))
    with pytest.raises(ingot.Error, match="has dtype f64, but must have dtype i64"):
        model([3.5, 1])
    assert_close(model(torch.tensor([3, 9])), embedding.weight.detach()[[3, 9]])


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("library", [np, torch])
def test_changed_inputs_land_in_the_callers_memory(accumulate, library, step):
    memory, expected = library.zeros(8, dtype=library.float32), np.zeros(8)
    expected[: 4 * step : step] = 2
    for _ in range(2):
        result = accumulate(memory[: 4 * step : step], library.ones(4, dtype=library.float32))
    np.testing.assert_array_equal(memory.tolist(), expected)
    np.testing.assert_array_equal(result, [4, 4, 4, 4])
    if library is torch:
        assert memory._version == 2
        assert memory.untyped_storage().resizable()


def test_changed_inputs_must_be_writable_and_apart(accumulate):
    memory = np.ones(8, np.float32)
    for total, x, cause in [
        (np.frombuffer(bytes(16), np.float32), memory[:4], "is read-only"),
        (memory[:4], memory[3:7], "overlaps input"),
        (memory[::2], memory[:4], "overlaps input"),
        (torch.zeros(1).expand(4), memory[:4], "is broadcast"),
        (np.lib.stride_tricks.as_strided(np.ones(4, np.float32), strides=(2,)), memory[:4], "share memory"),
        ([0, 0, 0, 0], memory[:4], "must be an array or a tensor"),
    ]:
        with pytest.raises(ingot.Error, match=f"is written by the call.*{cause}"):
            accumulate(total, x)
    accumulate(memory[::2], memory[1::2])
    np.testing.assert_array_equal(memory, [2, 1] * 4)


def test_bfloat16_passes_through_torch_and_as_bits_through_numpy(build):
    x = torch.arange(6).bfloat16()
    model = ingot.load(build(Affine(), x))
    assert_close(model(x), x * 2 + 1)
    np.testing.assert_array_equal(
        model(x.view(torch.uint16).numpy()), (x * 2 + 1).float().numpy(), strict=True
    )


class Nested(torch.nn.Module):
    def forward(self, pair, scale, *, extra, flag=None):
        total = (pair[0] + pair[1]) * scale
        return total, {"parts": [extra["b"] - extra["a"], None], "count": 7}


def test_arguments_and_results_nest_as_in_the_original(build):
    a, b, c, d = (torch.randn(3) for _ in range(4))
    extra = {"a": c, "b": d}
    model = ingot.load(build(Nested(), (a, b), 3, kwargs={"extra": extra, "flag": None}))
    expected = Nested()((a, b), 3, extra=extra)
    for result in (model((a, b), 3, extra=extra, flag=None), model(extra={"b": d, "a": c}, pair=[a, b])):
        assert pytree.tree_structure(result) == pytree.tree_structure(expected)
        assert_close(result, expected)

    for args, kwargs, cause in [
        (((a, b), 4), {"extra": extra}, "scale was frozen as 3"),
        (((a, b),), {"extra": extra, "flag": a}, "flag was frozen as None"),
        (((a,),), {"extra": extra}, "pair must be a tuple or list of 2"),
        (((a, b),), {}, "extra is missing"),
        (((a, b),), {"extra": {"a": c}}, "lacks the key 'b'"),
        (((a, b),), {"extra": {**extra, "z": c}}, "unexpected key 'z'"),
        (((a, b),), {"extra": extra, "other": a}, "no argument named other"),
        (((a, b),), {"extra": extra, "pair": (a, b)}, "both by position and by name"),
        ((a, b, c, d, a), {}, "5 arguments are given by position"),
    ]:
        with pytest.raises(ingot.Error, match=cause):
            model(*args, **kwargs)


def test_constants_that_json_cannot_hold_are_checked_and_returned(build):
    x = torch.randn(3)
    model = ingot.load(build(lambda x, least: (x.clamp(min=least), least), x, -np.inf))
    assert_close(model(x, -np.inf), (x, -np.inf))
    with pytest.raises(ingot.Error, match="was frozen"):
        model(x, 0.0)


def test_a_model_output_is_read_by_key_attribute_and_index(build):
    x = torch.randn(3)
    result = ingot.load(build(lambda x: SequenceClassifierOutput(logits=x + 1, hidden_states=(x * 2,)), x))(x)
    assert list(result) == ["logits", "hidden_states"]
    assert result.logits is result["logits"] is result[0]
    assert_close(pickle.loads(pickle.dumps(result)).to_tuple(), (x + 1, (x * 2,)))


class Halves(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


pytree._register_namedtuple(Halves, serialized_type_name="test_load.Halves")


def test_a_named_tuple_unpacks_and_is_read_by_name(build):
    x = torch.randn(3)
    result = ingot.load(build(lambda x: Halves(x - 1, x + 1), x))(x)
    low, high = result
    assert_close((low, high), (x - 1, x + 1))
    assert result.high is result["high"] is result[1] is high


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.tensor([10]))

    def forward(self, step):
        return self.count.add_(step).clone()


def test_state_persists_between_calls_from_any_thread_until_reset(build):
    path = build(Counter(), torch.tensor([1]))
    model = ingot.load(path)
    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(lambda _: model([1]).item(), range(2000)))
    assert sorted(counts) == list(range(11, 2011))
    assert ingot.load(path)([1]).item() == 11
    model.reset()
    assert model([5]).item() == 15


def test_threads_may_call_one_model_at_different_sizes(affine):
    def agrees(count):
        x = rows(count)
        return all(np.array_equal(affine(x), x * 2 + 1) for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(2, 100_000, 4001)))


def test_a_model_works_after_fork(affine_path):
    model, x = ingot.load(affine_path, threads=3), rows(500_000)
    expected = model(x)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model(x), expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0
