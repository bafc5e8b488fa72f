"""Greedy text generation from one artifact, whose `prefill` and `decode` entry points share a cache."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

import ingot

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class CacheWriter(transformers.Cache):  # type: ignore[misc]
    """Puts each layer's new keys and values at given positions of the step's buffers."""

    def __init__(self, step: nn.Module, positions: torch.Tensor) -> None:
        super().__init__(layers=[])
        self.step, self.positions = step, positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_args: Any, **_kwargs: Any
    ) -> Any:
        return tuple(
            self.step.get_buffer(f"{name}{layer}").index_copy_(2, self.positions, new)
            for name, new in (("keys", keys), ("values", values))
        )


class Step(nn.Module):
    """Takes tokens and their positions, and gives the logits of the token that follows."""

    def __init__(self, model: Any, length: int) -> None:
        super().__init__()
        self.model, self.length = model, length
        config = model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_size = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        for layer in range(config.num_hidden_layers):
            for name in ("keys", "values"):
                self.register_buffer(f"{name}{layer}", torch.zeros(1, heads, length, head_size))

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor) -> Any:
        visible = torch.arange(self.length) <= positions[:, None]
        output = self.model(
            tokens[None],
            attention_mask=visible[None, None],
            position_ids=positions[None],
            past_key_values=CacheWriter(self, positions),
            logits_to_keep=1,
        )
        return output.logits[0, 0]


def export(model: Any, length: int) -> dict[str, torch.export.ExportedProgram]:
    """`length` is the most tokens that the prompt and the answer may have together."""
    step = Step(model, length).eval().requires_grad_(False)
    count = {0: torch.export.Dim("count", max=length - 1)}
    return {
        "prefill": torch.export.export(
            step, (torch.arange(5), torch.arange(5)), dynamic_shapes=(count, count)
        ),
        "decode": torch.export.export(step, (torch.tensor([0]), torch.tensor([0]))),
    }


def generate(model: ingot.Model, prompt: Sequence[int], count: int) -> Iterator[int]:
    logits = model.entries["prefill"](np.array(prompt), np.arange(len(prompt)))
    for position in range(len(prompt), len(prompt) + count):
        yield (token := int(logits.argmax()))
        logits = model.entries["decode"](np.array([token]), np.array([position]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="such as openai-community/gpt2")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--quantize", choices=["int8", "int4"])
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    text = options.prompt
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    prompt = tokenizer(text).input_ids
    module = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model = ingot.compile(export(module, max(len(prompt) + options.tokens, 256)), quantize=options.quantize)

    answer = []
    for token in generate(model, prompt, options.tokens):
        if token == tokenizer.eos_token_id:
            break
        answer.append(token)
    print(tokenizer.decode(answer))


if __name__ == "__main__":
    main()
