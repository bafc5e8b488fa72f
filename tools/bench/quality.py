"""What quantizing costs a language model, on a text file: python -m bench.quality TEXT."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

import ingot

_WINDOW = 512
_RUNS = 32
_RUN_LENGTH = 192


def _sampled_text(module: Any) -> list[tuple[torch.Tensor]]:
    """The model writes its own calibration text, so that calibration never sees the scored kind."""
    torch.manual_seed(0)
    first = torch.randint(module.config.vocab_size, (_RUNS, 1))
    runs = module.generate(
        first,
        attention_mask=torch.ones_like(first),
        do_sample=True,
        top_k=0,
        min_length=_RUN_LENGTH,
        max_length=_RUN_LENGTH,
        use_cache=True,
        pad_token_id=0,
    )
    return [(run[None],) for run in runs]


def _mebibytes(model: ingot.Model) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.ingot")
        return path.stat().st_size / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="(default: %(default)s)")
    parser.add_argument("--windows", type=int, default=8, help=f"the most runs of {_WINDOW} tokens to score")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(options.text.read_text()).input_ids)
    count = min(len(tokens) // _WINDOW, options.windows)
    if count < 1:
        parser.error(f"the text has fewer than {_WINDOW} tokens")
    windows = tokens[: count * _WINDOW].view(count, 1, _WINDOW)
    module = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, use_cache=False
    )
    graph = ingot.capture(module, windows[0].clone(), dynamic_shapes=({1: torch.export.Dim.DYNAMIC},))
    samples = _sampled_text(module)

    def predictions(model: ingot.Model) -> torch.Tensor:
        return torch.cat([model(window).logits[0, :-1].log_softmax(-1) for window in windows])

    def perplexity(predicted: torch.Tensor) -> float:
        return float(torch.nn.functional.nll_loss(predicted, windows[:, 0, 1:].flatten()).exp())

    exact = predictions(ingot.compile(graph, compile_cache=False))
    print(f"f32: perplexity {perplexity(exact):.3f} on {count * _WINDOW} tokens")
    for bits in ("int8", "int4"):
        for calls in (None, samples):
            model = ingot.compile(graph, quantize=bits, calibrate=calls, compile_cache=False)
            rounded = predictions(model)
            divergence = torch.nn.functional.kl_div(rounded, exact, reduction="batchmean", log_target=True)
            print(
                f"{bits}{', calibrated' if calls else ''}: {_mebibytes(model):.1f} MiB, "
                f"KL {divergence:.4f}, perplexity {perplexity(rounded) / perplexity(exact) - 1:+.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
