"""What saving, pickling and copying a model keep, and which given weights it takes."""

import copy
import multiprocessing
import pickle
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import harness
import ingot

X = torch.ones(1, 2)


@pytest.fixture(params=["save", "pickle", "copy", "deepcopy"])
def duplicate(request, tmp_path):
    def through_file(model):
        model.save(tmp_path / "saved.ingot")
        return ingot.load(tmp_path / "saved.ingot")

    ways = {"save": through_file, "pickle": lambda model: pickle.loads(pickle.dumps(model))}
    return ways.get(request.param) or getattr(copy, request.param)


class Counting(nn.Module):
    def __init__(self, start=3.0):
        super().__init__()
        self.layer = nn.Linear(2, 2).requires_grad_(False)
        self.register_buffer("calls", torch.full((1,), start))
        self.register_buffer("total", torch.zeros(1, 2), persistent=False)

    def forward(self, x):
        return self.total.add_(self.layer(x)) + self.calls.add_(1)


def test_a_duplicate_goes_on_from_the_state_and_resets_to_the_first(duplicate):
    module = Counting()
    model = ingot.compile(module, X)
    fresh = ingot.digest(model)
    first, second, third = (module(X) for _ in range(3))
    model(X)
    other = duplicate(model)
    assert fresh != ingot.digest(other) == ingot.digest(model)
    assert_close(other(X), second)
    assert_close(duplicate(other)(X), third)
    assert_close(model(X), second)
    other.reset()
    assert ingot.digest(other) == fresh
    assert_close(duplicate(other)(X), first)


def test_a_duplicate_keeps_given_weights_and_takes_others(duplicate):
    tuned, later = Counting(50.0), Counting(900.0)
    weights = copy.deepcopy(tuned.state_dict())
    model = ingot.compile(Counting(), X, external_weights=True).with_weights(weights)
    weights["layer.weight"].add_(1)
    first = tuned(X)
    assert_close(model(X), first)
    other = duplicate(model)
    later.total.copy_(tuned.total)
    assert_close(other.with_weights(later.state_dict())(X), later(X))
    assert_close(other(X), tuned(X))
    other.reset()
    assert_close(other(X), first)


def test_the_command_runs_and_checks_a_saved_model(tmp_path):
    tuned, path = Counting(), tmp_path / "saved.ingot"
    model = ingot.compile(Counting(), X, external_weights=True).with_weights(tuned.state_dict())
    assert_close(model(X), tuned(X))
    model.save(path)
    harness.ingot("inspect", path, "--check")
    assert_close(harness.run_file(path, {"x": X})["out"], tuned(X))


@pytest.mark.parametrize("name", ["own_weights", "given_weights"])
def test_earlier_pickles_open(name):
    """Each holds `layer(x) + calls.add_(1)`. The second was also given weights that it ignored."""
    model = pickle.loads((harness.ROOT / f"tests/fixtures/pickles/{name}.pickle").read_bytes())
    assert model(X).tolist() == [[14, 28]]
    assert pickle.loads(pickle.dumps(model))(X).tolist() == [[15, 29]]


def test_an_earlier_pickle_of_a_model_of_subclasses_opens():
    model = pickle.loads((harness.ROOT / "tests/fixtures/pickles/subclass.pickle").read_bytes())
    result = model(TwoTensor(torch.ones(2), torch.zeros(2)))["y"]
    assert (result.a.tolist(), result.b.tolist()) == ([2, 2], [1, 1])


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2, bias=False)
        self.first.spare = nn.Parameter(torch.ones(1))
        self.layers = nn.ModuleList([nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))])
        self.last = nn.Linear(2, 2, bias=False)
        self.last.weight = self.first.weight

    def forward(self, x):
        return self.last(self.layers[0](self.first(x)))


@pytest.fixture(scope="module")
def stack():
    module = Stack().eval().requires_grad_(False)
    return module, ingot.compile(module, X, external_weights=True)


def test_harmless_extras_are_ignored(stack):
    module, model = stack
    extras = ("head.weight", "cls.predictions.0.bias", "first.position_ids", "layers.0.attn.bias")
    assert_close(model.with_weights(module.state_dict() | dict.fromkeys(extras, X))(X), module(X))


@pytest.mark.parametrize(
    "name",
    [
        "first.lora_A.weight",
        "base_model.model.first.lora_B.default.weight",
        "first.bias",
        "last.weight_scale",
        "layers.1.0.weight",
        "layers.0.gate.weight",
    ],
)
def test_extras_that_would_change_the_result_are_named(stack, name):
    module, model = stack
    for value in (X, [1.0]):
        with pytest.raises(ingot.Error, match=f"would ignore them: '{name}'"):
            model.with_weights(module.state_dict() | {name: value})


def test_files_of_weights_are_held_to_the_same_rule(stack, tmp_path):
    module, model = stack
    model.save(path := tmp_path / "bare.ingot")
    extra = {"first.lora_A.weight": X.to(torch.float8_e4m3fn)}
    weights = harness.save_tensors(module.state_dict() | extra, tmp_path / "weights.safetensors")
    with pytest.raises(ingot.Error, match="lora_A"):
        ingot.load(path, weights=weights)
    assert "lora_A" in harness.ingot("run", path, "--random-inputs", "--weights", weights, status=1).stderr


def test_tied_weights_that_differ_are_refused(stack):
    module, model = stack
    with pytest.raises(ingot.Error, match=r"'first\.weight' and 'last\.weight' differ"):
        model.with_weights(module.state_dict() | {"last.weight": torch.ones(2, 2)})


@pytest.fixture
def noise():
    return ingot.compile(lambda x: x + torch.rand(8), torch.zeros(8))


def draw(model):
    return tuple(model(np.zeros(8, np.float32)).tolist())


def draw_in_child(model):
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=lambda: queue.put(draw(model)))
    child.start()
    child.join()
    assert child.exitcode == 0
    return queue.get()


def test_only_a_chosen_seed_passes_to_a_duplicate(noise, duplicate):
    digest = ingot.digest(noise)
    assert len({draw(duplicate(noise)), draw(duplicate(noise)), draw(noise)}) == 3
    assert ingot.digest(noise) == digest
    for seed in (0, 5):
        noise.seed(seed)
        unused, first = duplicate(noise), draw(noise)
        other = duplicate(noise)
        assert draw(other) == draw(noise) != first == draw(unused)
        other.reset()
        assert draw(other) == first


def test_only_a_chosen_seed_passes_to_a_forked_process(noise):
    assert len({draw_in_child(noise), draw_in_child(noise), draw(noise)}) == 3
    noise.seed(1)
    assert draw_in_child(noise) == draw(noise)


def test_a_process_forked_during_a_call_refuses_the_unfinished_state() -> None:
    inside, forked = threading.Event(), threading.Event()

    def wait(x: np.ndarray) -> np.ndarray:
        inside.set()
        forked.wait()
        return x

    def call_in_child() -> None:
        with pytest.raises(ingot.Error, match="forked while another thread"):
            model(X.numpy())

    pause = ingot.Operator("test::pause(Tensor x) -> Tensor", shape=lambda x: x, kernel=wait)
    module = Counting()
    model = ingot.compile(lambda x: pause(module(x)), X)
    caller = threading.Thread(target=model, args=[X])
    caller.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=call_in_child, daemon=True)
    child.start()
    forked.set()
    caller.join()
    child.join(60)
    assert child.exitcode == 0


def test_the_command_repeats_its_numbers_only_with_a_seed(tmp_path, mode):
    x = torch.zeros(8)
    path = harness.save(harness.export(lambda x: x + torch.rand(8), x), tmp_path / "noise.pt2")
    flags = ["--random-inputs", *(["--interpret"] if mode == "interpreted" else [])]
    assert len({harness.ingot("run", path, *flags).stdout for _ in range(2)}) == 2
    assert len({harness.ingot("run", path, *flags, "--seed", 0).stdout for _ in range(2)}) == 1
