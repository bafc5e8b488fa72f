"""Compiles a text classifier for serve_text, and turns the sentences on standard input into its requests.

python prepare.py classifier.ingot < sentences.txt > requests.txt
"""

import argparse
import sys
from typing import Any

import torch
import transformers

import ingot


def compile_classifier(module: Any) -> ingot.Model:
    tokens = torch.ones(2, 8, dtype=torch.int64)
    sizes = {
        0: torch.export.Dim("batch", max=1024),
        1: torch.export.Dim("length", max=module.config.max_position_embeddings),
    }
    return ingot.compile(
        module.eval(),
        input_ids=tokens,
        attention_mask=torch.ones_like(tokens),
        dynamic_shapes={"input_ids": sizes, "attention_mask": sizes},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("artifact", help="where to write the compiled model")
    parser.add_argument(
        "--model",
        default="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        help="a sequence classifier's name on Hugging Face, or its folder",
    )
    options = parser.parse_args()
    module = transformers.AutoModelForSequenceClassification.from_pretrained(options.model)
    compile_classifier(module).save(options.artifact)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    for sentence in sys.stdin:
        print(*tokenizer(sentence, truncation=True)["input_ids"])


if __name__ == "__main__":
    main()
