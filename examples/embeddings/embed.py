"""Sentence embeddings from one artifact, for batches of any size and length. Ranks sentences by a query."""

import argparse
from typing import Any

import torch
import transformers
from torch import nn

import ingot


class SentenceEncoder(nn.Module):
    """Averages the tokens that are not padding, and scales the result to length 1."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden = self.model(input_ids, attention_mask).last_hidden_state
        return nn.functional.normalize((hidden * attention_mask[..., None]).sum(1))


def compile_encoder(encoder: SentenceEncoder) -> ingot.Model:
    varying = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    examples = torch.zeros(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long)
    return ingot.compile(encoder.eval(), *examples, dynamic_shapes=(varying, varying))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = compile_encoder(SentenceEncoder(transformers.AutoModel.from_pretrained(options.model)))

    def embed(texts: list[str]) -> Any:
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="np")
        return model(batch["input_ids"], batch["attention_mask"])

    scores = embed(options.sentences) @ embed([options.query])[0]
    for score, sentence in sorted(zip(scores, options.sentences, strict=True), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
