"""Text, image and speech transformers that take a whole sequence in one call."""

from typing import Any

import torch
import transformers

from .model import SEEDED, Model, Size
from .weights import download, randomize_vectors

TOKENS = {"narrow": 24, "full": 128}
_NARROW_VOCABULARY = 211

_NARROW_ENCODER = {
    "hidden_size": 48,
    "intermediate_size": 112,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
}


def load(
    architecture: Any, repository: str, size: Size, *, narrow: dict[str, Any], full: dict[str, Any]
) -> tuple[Any, str]:
    """Returns a model and where its weights came from.

    `narrow` and `full` say how each size differs from the architecture's default configuration.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if size == "full" and (folder := download(repository)):
        return architecture.from_pretrained(folder, dtype=torch.float32), repository
    # At the default scale of 0.02, a narrow model's attention is nearly uniform and hides mistakes.
    settings = full if size == "full" else {"initializer_range": 0.15, "init_std": 0.15, **narrow}
    module = architecture(architecture.config_class(**settings))
    randomize_vectors(module)
    return module.eval(), SEEDED


def padded_text(vocabulary: int, tokens: int) -> dict[str, torch.Tensor]:
    attention_mask = (torch.arange(tokens) < tokens - tokens // 6).long()[None]
    input_ids = torch.randint(1, vocabulary, (1, tokens)) * attention_mask
    return {"input_ids": input_ids, "attention_mask": attention_mask}


def _text_encoder(repository: str, size: Size, *, narrow_heads: int, **full: int) -> Model:
    narrow = {**_NARROW_ENCODER, "vocab_size": _NARROW_VOCABULARY, "num_attention_heads": narrow_heads}
    module, weights = load(transformers.BertModel, repository, size, narrow=narrow, full=full)
    return Model(module, padded_text(module.config.vocab_size, TOKENS[size]), weights)


def minilm(size: Size) -> Model:
    return _text_encoder(
        "sentence-transformers/all-MiniLM-L6-v2",
        size,
        narrow_heads=6,
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=6,
    )


def bert(size: Size) -> Model:
    return _text_encoder("google-bert/bert-base-uncased", size, narrow_heads=3)


def gpt2(size: Size) -> Model:
    narrow = {"n_embd": 48, "n_head": 3, "n_layer": 2, "n_positions": 64, "vocab_size": _NARROW_VOCABULARY}
    module, weights = load(
        transformers.GPT2LMHeadModel, "openai-community/gpt2", size, narrow=narrow, full={}
    )
    module.config.use_cache = False
    return Model(module, {"input_ids": torch.randint(module.config.vocab_size, (1, TOKENS[size]))}, weights)


def vit(size: Size) -> Model:
    module, weights = load(
        transformers.ViTForImageClassification,
        "google/vit-base-patch16-224",
        size,
        narrow={**_NARROW_ENCODER, "image_size": 64, "num_labels": 10},
        full={"num_labels": 1000},
    )
    side = module.config.image_size
    return Model(module, {"pixel_values": torch.randn(1, 3, side, side)}, weights)


def whisper(size: Size) -> Model:
    narrow = {
        "d_model": 48,
        "encoder_attention_heads": 3,
        "encoder_ffn_dim": 112,
        "encoder_layers": 2,
        "decoder_layers": 0,
        "max_source_positions": 50,
    }
    module, weights = load(transformers.WhisperModel, "openai/whisper-tiny", size, narrow=narrow, full={})
    frames = 2 * module.config.max_source_positions
    features = 0.5 * torch.randn(1, module.config.num_mel_bins, frames)
    return Model(module.encoder, {"input_features": features}, weights)
