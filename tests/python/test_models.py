"""Whole models against eager PyTorch. `--full-size` tests the ten at full size in place of narrow."""

import pytest
import torch

import harness
import ingot
from bench import zoo
from bench.names import MODELS
from bench.results import flatten
from bench.zoo.decode import CACHE_LENGTH
from bench.zoo.model import SEEDED


@pytest.fixture(scope="module")
def size(request):
    return "full" if request.config.getoption("--full-size") else "narrow"


@pytest.fixture(scope="module", params=MODELS)
def exported(request, size):
    """A model's exported program, its inputs, and eager PyTorch's results."""
    model = zoo.build(request.param, size)
    program = model.export()
    return program, model.inputs, harness.run_eagerly(model.module, program, *model.inputs.values())


def compile_model(model, folder, decompose=False):
    program = model.export().run_decompositions() if decompose else model.export()
    return harness.compile_file(harness.save(program, folder / "model.pt2"))


def test_compiled_model_matches_eager(exported, decompose):
    program, inputs, expected = exported
    actual = harness.run(program.run_decompositions() if decompose else program, inputs)
    harness.assert_model_matches(actual, expected)


@pytest.mark.parametrize("name", MODELS)
def test_interpreted_narrow_model_matches_eager(name):
    model = zoo.build(name, "narrow")
    actual = harness.run(model.export(), model.inputs, "interpreted")
    harness.assert_model_matches(actual, flatten(model.module(*model.inputs.values())))


def test_pretrained_minilm_matches_eager_at_any_padding(tmp_path):
    model = zoo.build("minilm", "full")
    assert model.weights != SEEDED, "this test needs to download all-MiniLM-L6-v2"
    artifact = compile_model(model, tmp_path)
    for length in (3, 107, 128):
        inputs = model.inputs | {"attention_mask": (torch.arange(128) < length).long()[None]}
        harness.assert_model_matches(harness.run_file(artifact, inputs), flatten(model.module(**inputs)))


def test_mlp_compiled_once_serves_any_batch(tmp_path, decompose):
    model = zoo.build("mlp_dynamic", "full")
    artifact = compile_model(model, tmp_path, decompose)
    generator = torch.Generator().manual_seed(0)
    for batch in (1, 2, 5, 7, 16, 33, 257, 1000):
        x = torch.randn(batch, 64, generator=generator)
        harness.assert_model_matches(harness.run_file(artifact, {"x": x}), {"out": model.module(x)})


def test_successive_decode_steps_match_eager(tmp_path, size, decompose):
    model = zoo.build("smollm2", size)
    compiled = ingot.load(compile_model(model, tmp_path, decompose))
    token, start = model.inputs["input_ids"], model.inputs["position"].item()
    # Each step reads what the earlier ones wrote. The last two fill the final slot and overwrite an old one.
    for index in [*range(start, start + 6), CACHE_LENGTH - 1, start + 2]:
        position = torch.tensor([index])
        expected = model.module(token, position)
        harness.assert_model_matches({"out": compiled(token, position)}, {"out": expected})
        token = expected.argmax(dim=-1)


def test_results_do_not_depend_on_the_thread_count(exported, tmp_path):
    program, inputs, _ = exported
    artifact = harness.compile_file(harness.save(program, tmp_path / "model.pt2"))
    alone, together = (harness.run_file(artifact, inputs, "--threads", threads) for threads in (1, 3))
    torch.testing.assert_close(together, alone, rtol=0, atol=0)


def test_optimized_model_matches_in_pytorch(exported, tmp_path):
    program, inputs, expected = exported
    harness.ingot("opt", harness.save(program, tmp_path / "model.pt2"), "-o", tmp_path / "optimized.pt2")
    optimized = torch.export.load(tmp_path / "optimized.pt2")
    assert optimized.call_spec == program.call_spec
    targets = [str(node.target) for node in optimized.graph.nodes if node.op == "call_function"]
    assert not [target for target in targets if "batch_norm" in target]
    harness.assert_model_matches(flatten(optimized.module()(*inputs.values())), expected)


def test_stored_forms_round_trip_and_pytorchs_dumps_parse(exported, tmp_path):
    program = exported[0]
    path = harness.save(program, tmp_path / "model.pt2")
    text, stored = (harness.ingot("print", path, "--format", form).stdout for form in ("text", "json"))
    assert harness.ingot("print", "-", input=stored).stdout == text
    assert harness.ingot("print", "-", "--format", "json", input=text).stdout == stored
    readable = program.graph_module.print_readable(
        False, include_stride=True, include_device=True, colored=True
    )
    for dump in (readable, str(program), program.module().print_readable(False)):
        parsed = harness.ingot("print", "-", input=dump).stdout
        assert parsed.count("torch.ops.aten.") == text.count("torch.ops.aten.")
        assert harness.ingot("print", "-", input=parsed).stdout == parsed
