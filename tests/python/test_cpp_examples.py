"""The C++ example of GPT-2, against PyTorch."""

import re
import subprocess

import pytest
import torch
import transformers

import harness


def run_example(name, *arguments, folder):
    command = [harness.INGOT.with_name(f"ingot_{name}"), *map(str, arguments)]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def gpt2(request):
    if request.config.getoption("--full-size"):
        return transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2").eval()
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=101, n_positions=48, n_embd=48, n_layer=2, n_head=3)
    model = transformers.GPT2LMHeadModel(config).eval()
    for parameter in model.parameters():
        # As initialized, biases are zero and scales one, which would hide their being mixed up.
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


@torch.no_grad()
def test_gpt2_matches_pytorch(gpt2, tmp_path):
    gpt2.save_pretrained(tmp_path)
    tokens = [40, 7, 93, 11]
    printed = run_example("gpt2", "model.safetensors", gpt2.config.n_head, "gpt2", *tokens, folder=tmp_path)
    for token in map(int, printed.split()):
        assert token == gpt2(torch.tensor([tokens])).logits[0, -1].argmax()
        tokens.append(token)
    assert len(tokens) == 12

    for sizes, model in [((1, 1), "gpt2.ingot"), ((3, 41), "gpt2.ingot"), ((2, 5), "gpt2.fx")]:
        batch = torch.randint(gpt2.config.vocab_size, sizes)
        actual = harness.run_file(tmp_path / model, {"tokens": batch})
        harness.assert_model_matches(actual, {"out": gpt2(batch).logits})
    assert re.search(r"# File: \S*examples/gpt2/main.cpp:\d+ in attend", (tmp_path / "gpt2.fx").read_text())
