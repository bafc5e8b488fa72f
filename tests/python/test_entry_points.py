"""Several entry points with shared weights and state, external weights, and quantized ones."""

import json
import pickle
import runpy

import pytest
import safetensors.torch
import torch
from torch import nn

import harness
import ingot
from bench import zoo
from bench.results import flatten, relative_error
from operator_cases import floats

EMBED = runpy.run_path(str(harness.ROOT / "examples/embeddings/embed.py"))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 32)
        self.register_buffer("total", torch.zeros(32))


class Add(Counter):
    def forward(self, x):
        self.total += self.linear(x).sum(0)
        return self.total * 2


class Read(Counter):
    def forward(self):
        return self.linear(self.total)


def counters():
    add, read = Add().requires_grad_(False), Read()
    read.linear = add.linear
    return add, {"add": harness.export(add, floats(20, 32)), "read": harness.export(read)}


def test_entry_that_only_reads_state_sees_the_others_writes():
    eager, programs = counters()
    model = ingot.compile(programs)
    assert [*model.entries] == ["add", "read"]
    for x in floats(2, 20, 32):
        torch.testing.assert_close(model(x), eager(x), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(
        torch.as_tensor(model.entries["read"]()), eager.linear(eager.total), rtol=1e-4, atol=1e-4
    )
    model.reset()
    torch.testing.assert_close(torch.as_tensor(model.entries["read"]()), eager.linear.bias)


def test_command_stores_shared_weights_once(tmp_path):
    eager, programs = counters()
    entries = [
        f"--entry={name}={harness.save(each, tmp_path / f'{name}.pt2')}" for name, each in programs.items()
    ]
    artifact = tmp_path / "both.ingot"
    harness.ingot("compile", *entries, "-o", artifact)
    assert json.loads(harness.ingot("inspect", artifact, "--json").stdout)["weight_bytes"] == 4 * 33 * 32
    harness.assert_elements_match(
        harness.run_file(artifact, {}, "--entry", "read"), {"out": eager.linear.bias}
    )
    assert "did you mean 'read'" in harness.ingot("run", artifact, "--entry", "reed", status=1).stderr
    assert (
        "two entry points"
        in harness.ingot("compile", entries[0], entries[0], "-o", artifact, status=1).stderr
    )


def test_embeddings_of_batches_of_any_length():
    narrow = zoo.build("minilm", "narrow")
    encoder = EMBED["SentenceEncoder"](narrow.module)
    model = EMBED["compile_encoder"](encoder)
    for batch, length in ((1, 1), (3, 7), (2, 30)):
        tokens = torch.randint(50, (batch, length))
        mask = (torch.arange(length) <= torch.arange(batch)[:, None] * 3 + length // 2).long()
        assert relative_error(model(tokens, mask), encoder(tokens, mask)) < 2e-4


def test_layer_of_a_stacked_cache_is_updated_in_place(tmp_path):
    class Stacked(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(3, 41, 8))

        def forward(self, x, position):
            for layer in self.cache:
                layer.index_copy_(0, position, x)
                x = (x @ layer.t()).softmax(-1) @ layer + 1
            return x

    inputs = floats(1, 8), torch.tensor([5])
    harness.check(Stacked(), *inputs)
    path = harness.save(harness.export(Stacked(), *inputs), tmp_path / "model.pt2")
    lines = harness.ingot("compile", path, "--emit", "loops").stdout.splitlines()
    assert [line for line in lines if line.startswith("temporary") and "41, 8]" in line] == []


@pytest.mark.parametrize("name", ["mobilenet_v2", "gpt2", "smollm2"])
def test_external_weights_can_be_swapped(name, tmp_path):
    model = zoo.build(name, "narrow")
    inputs = [*model.inputs.values()]
    compiled = ingot.compile(model.export(), external_weights=True)
    with pytest.raises(ingot.Error, match="weights are external"):
        compiled(*inputs)
    for parameter in model.module.parameters():
        parameter.mul_(1 + 0.1 * torch.randn_like(parameter))
    compiled.save(tmp_path / "model.ingot")
    # This stores tied weights under one of their names.
    safetensors.torch.save_model(model.module, tmp_path / "weights.safetensors")
    from_file = ingot.load(tmp_path / "model.ingot", weights=tmp_path / "weights.safetensors")
    from_dict = pickle.loads(pickle.dumps(compiled.with_weights(model.module.state_dict())))
    by_command = harness.run_file(
        tmp_path / "model.ingot", model.inputs, "--weights", tmp_path / "weights.safetensors"
    )
    expected = flatten(model.module(*inputs))
    for actual in (flatten(from_file(*inputs)), flatten(from_dict(*inputs)), by_command):
        harness.assert_model_matches(actual, expected)


def test_wrong_external_weights_are_named(tmp_path):
    module = nn.Linear(4, 5)
    compiled = ingot.compile(module, floats(2, 4), external_weights=True)
    assert sorted(port.name for port in compiled.external_weights) == ["bias", "weight"]
    (tmp_path / "short").write_bytes(b"\xff" * 20)
    for weights, cause in (
        ({"weight": module.weight}, "'bias' is missing"),
        ({"weight": module.weight.t(), "bias": module.bias}, "'weight' is 4, but must be 5"),
        ({"weight": module.weight.double(), "bias": module.bias}, "'weight' has dtype f64"),
        (tmp_path / "short", "short: not a whole safetensors file"),
    ):
        with pytest.raises(ingot.Error, match=cause):
            compiled.with_weights(weights)


# A tied embedding keeps 8 bits under int4.
@pytest.mark.parametrize(("bits", "error", "share"), [("int8", 0.02, 0.3), ("int4", 0.2, 0.25)])
@pytest.mark.parametrize("rows", [1, 13])
def test_quantized_weights_are_small_and_near(bits, error, share, rows, tmp_path):
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.mix = nn.Embedding(1000, 256), nn.Linear(256, 256)

        def forward(self, tokens):
            return self.mix(self.table(tokens)).relu() @ self.table.weight.t()

    torch.manual_seed(0)
    module, tokens = Tied().requires_grad_(False), torch.randint(1000, (rows,))
    model = ingot.compile(module, tokens, quantize=bits)
    assert 1e-4 < relative_error(model(tokens), module(tokens)) < error
    model.save(tmp_path / "model.ingot")
    stored = json.loads(harness.ingot("inspect", tmp_path / "model.ingot", "--json").stdout)["weight_bytes"]
    assert stored < share * sum(parameter.nbytes for parameter in module.parameters())
