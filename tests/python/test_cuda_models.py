"""Transformers on the emulated GPU: how few launches they take, and their weights in fewer bits."""

import copy
import json

import pytest
import torch
import transformers
from torch import nn

import emulation
import harness
import ingot
from bench.results import relative_error
from bench.zoo.decode import DecodeStep
from emulation import emulated_gpu  # noqa: F401
from operator_cases import floats
from small_transformers import MODELS

SIZES = {"hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 4, "vocab_size": 96}


def decoder(family, layers):
    config = getattr(transformers, f"{family}Config")(
        **SIZES,
        num_hidden_layers=layers,
        num_key_value_heads=2,
        head_dim=32,
        initializer_range=0.1,
        pad_token_id=0,
    )
    return getattr(transformers, f"{family}ForCausalLM")(config).eval().requires_grad_(False)


def step_inputs(position):
    return torch.tensor([[position + 3]]), torch.tensor([position])


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits


def steps_of(model, folder):
    model.save(folder / "model.ingot")
    return json.loads(harness.ingot("inspect", folder / "model.ingot", "--json").stdout)["entries"][0][
        "steps"
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("family", "in_layer"), [("Llama", 5), ("Qwen3", 6), ("Phi3", 6)])
def test_a_decode_step_takes_few_launches(family, in_layer, dtype, tmp_path, monkeypatch):
    step = DecodeStep(decoder(family, 3)).to(dtype)
    exact = copy.deepcopy(step).float()
    compiled = ingot.compile(step, *step_inputs(0), gpus="sm_90")
    assert steps_of(compiled, tmp_path) <= 3 * in_layer + 4
    for position, order in enumerate(emulation.ORDERS * 2):
        monkeypatch.setenv("INGOT_EMULATED_ORDER", order)
        expected = exact(*step_inputs(position))
        limit = max(1e-5, 2 * relative_error(step(*step_inputs(position)).float(), expected))
        assert relative_error(compiled(*step_inputs(position)).float(), expected) <= limit


@pytest.mark.parametrize(("family", "in_layer"), [("Bert", 7), ("Llama", 7), ("Qwen3", 8)])
def test_a_prompt_takes_few_launches(family, in_layer, tmp_path):
    if family == "Bert":
        model = Logits(
            transformers.BertForMaskedLM(transformers.BertConfig(**SIZES, num_hidden_layers=3)).eval()
        )
    else:
        model = Logits(decoder(family, 3))
    model.requires_grad_(False)
    ids = torch.randint(96, (1, 40))
    expected = model.bfloat16().float()(ids)
    compiled = ingot.compile(model.bfloat16(), ids, gpus="sm_90")
    assert steps_of(compiled, tmp_path) <= 3 * in_layer + 5
    assert relative_error(compiled(ids).float(), expected) <= 2 * relative_error(model(ids).float(), expected)


def test_fused_launches_are_clean_under_sanitizers(tmp_path):
    emulation.check(DecodeStep(decoder("Llama", 2)), *step_inputs(0), folder=tmp_path, sanitize=True)
    emulation.check(Logits(decoder("Qwen3", 1)), torch.randint(96, (2, 19)), folder=tmp_path, sanitize=True)


class Mixed(nn.Module):
    """Has products of one row and of many, a depth that is no whole group, and a convolution."""

    def __init__(self):
        super().__init__()
        self.square, self.odd, self.conv = (
            nn.Linear(256, 200),
            nn.Linear(50, 9),
            nn.Conv2d(16, 8, 3, padding=1),
        )

    def forward(self, x, image):
        return self.square(x[:1]), self.square(x), self.odd(x[:2, :50]), self.odd(x[:, :50]), self.conv(image)


@pytest.mark.parametrize(
    ("options", "dtype", "limit", "arithmetic"),
    [
        ({"quantize": "int8"}, torch.float32, 0.01, "f32 by int8 in groups of 32"),
        ({"quantize": "int8"}, torch.float16, 0.01, "f16 by int8 in groups of 32"),
        ({"quantize": "int4"}, torch.bfloat16, 0.1, "bf16 by int4 in groups of 32"),
        ({"quantize": "int4", "precision": "bf16"}, torch.float32, 0.1, "bf16 by int4 in groups of 32"),
        ({"precision": "bf16"}, torch.float32, 0.01, "bf16 by bf16"),
    ],
)
def test_weights_are_decoded_inside_the_product(options, dtype, limit, arithmetic, tmp_path):
    model, inputs = (
        Mixed().to(dtype).requires_grad_(False),
        (floats(37, 256, dtype=dtype), floats(1, 16, 6, 5, dtype=dtype)),
    )
    compiled = ingot.compile(model, *inputs, gpus="sm_90", **options)
    for actual, expected in zip(compiled(*inputs), model(*inputs), strict=True):
        assert actual.dtype == dtype
        assert 0 < relative_error(actual.float(), expected.float()) <= limit
    assert steps_of(compiled, tmp_path) <= 4
    assert arithmetic in harness.ingot("inspect", tmp_path / "model.ingot").stdout


def test_weights_that_are_integers_already_lose_nothing():
    model = nn.Linear(64, 48, bias=False).requires_grad_(False)
    model.weight.copy_(torch.randint(-7, 8, (48, 64)) * torch.rand(48, 2).repeat_interleave(32, 1))
    for rows in (1, 20):
        x = floats(rows, 64)
        torch.testing.assert_close(ingot.compile(model, x, gpus="sm_90")(x), model(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_generation_keeps_its_cache_on_the_gpu(family):
    model, ids = MODELS[family]().eval(), torch.tensor([[5, 9, 4, 7]])
    compiled = ingot.from_pretrained(model, context=32, gpus="sm_90")
    for options in ({}, {"num_beams": 2}):
        options |= {"max_new_tokens": 4, "do_sample": False, "attention_mask": torch.ones_like(ids)}
        assert compiled.generate(ids, **options).tolist() == model.generate(ids, **options).tolist()
