"""Perplexity of SmolLM2 with quantized weights, on a text file: python -m bench.perplexity TEXT."""

import argparse
from pathlib import Path

import torch
import transformers

import ingot

_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_WINDOW = 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--windows", type=int, default=8, help=f"the most runs of {_WINDOW} tokens to score")
    options = parser.parse_args()
    tokens = torch.tensor(
        transformers.AutoTokenizer.from_pretrained(_REPOSITORY)(options.text.read_text()).input_ids
    )
    count = min(len(tokens) // _WINDOW, options.windows)
    if count < 1:
        parser.error(f"the text has fewer than {_WINDOW} tokens")
    windows = tokens[: count * _WINDOW].view(count, 1, _WINDOW)
    module = transformers.AutoModelForCausalLM.from_pretrained(
        _REPOSITORY, dtype=torch.float32, use_cache=False
    )
    graph = ingot.capture(module, windows[0].clone())
    for bits in (None, "int8", "int4"):
        model = ingot.compile(graph, quantize=bits, compile_cache=False)
        losses = [
            torch.nn.functional.cross_entropy(model(each).logits[0, :-1], each[0, 1:]) for each in windows
        ]
        print(f"{bits or 'f32':5} {torch.stack(losses).mean().exp():.3f} on {count * _WINDOW} tokens")


if __name__ == "__main__":
    main()
