"""Architectures beyond the benchmark's against eager PyTorch. `--exhaustive` tests all of them."""

import copy
import random

import pytest
import torch

import harness
from architectures import ARCHITECTURES
from bench.results import flatten, relative_error

SLICE_SIZE = 6


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        names = sorted(ARCHITECTURES)
        whole = metafunc.config.getoption("--exhaustive")
        metafunc.parametrize("name", names if whole else random.Random(0).sample(names, SLICE_SIZE))


def results_of(architecture, module, cases, folder):
    """Compiles once, and returns the named results for each set of inputs."""
    shapes = architecture.dynamic_shapes(cases[0])
    program = harness.export(module, kwargs=cases[0], decompose=architecture.decompose, dynamic_shapes=shapes)
    artifact = harness.compile_file(harness.save(program, folder / "model.pt2"))
    return [harness.run_file(artifact, inputs) for inputs in cases]


def test_matches_eager(name, tmp_path):
    module, cases = ARCHITECTURES[name].build()
    for inputs, actual in zip(cases, results_of(ARCHITECTURES[name], module, cases, tmp_path), strict=True):
        harness.assert_model_matches(actual, flatten(module(**inputs)))


def test_text_classifier_serves_padded_batches_of_any_size(tmp_path):
    architecture = ARCHITECTURES["bert_classifier"]
    module, cases = architecture.build()
    assert not cases[1]["attention_mask"].all()
    for inputs, actual in zip(cases, results_of(architecture, module, cases, tmp_path), strict=True):
        harness.assert_model_matches(actual, {"out.logits": module(**inputs).logits})


@pytest.mark.parametrize("family", ["mistral", "qwen3_moe"])
def test_bf16_is_as_close_to_f32_as_eager_bf16(family, tmp_path):
    architecture = ARCHITECTURES[family]
    module, cases = architecture.build()
    module = module.to(torch.bfloat16)
    wide = copy.deepcopy(module).float()
    for inputs, actual in zip(cases, results_of(architecture, module, cases, tmp_path), strict=True):
        exact = wide(**inputs).logits
        assert actual["out.logits"].dtype == torch.bfloat16
        eager_error = relative_error(module(**inputs).logits.float(), exact)
        assert relative_error(actual["out.logits"].float(), exact) <= 2 * eager_error
