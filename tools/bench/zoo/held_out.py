"""Architectures that nothing is tuned on. They have only their full size."""

from collections.abc import Callable

import torch
import transformers
from torch import nn
from torchvision import models

from .model import Model, Size
from .transformer import TOKENS, load, padded_text
from .vision import FULL_SIDE, classifier
from .weights import randomize_vectors


def _image_model(module: Callable[[], nn.Module]) -> Callable[[Size], Model]:
    return lambda _size: classifier(module(), FULL_SIDE)


efficientnet_b0 = _image_model(models.efficientnet_b0)
googlenet = _image_model(lambda: models.GoogLeNet(aux_logits=False, init_weights=False))
convnext_tiny = _image_model(models.convnext_tiny)


def distilbert(_size: Size) -> Model:
    repository = "distilbert/distilbert-base-uncased"
    module, weights = load(transformers.DistilBertModel, repository, "full", narrow={}, full={})
    return Model(module, padded_text(module.config.vocab_size, TOKENS["full"]), weights)


def t5_encoder(_size: Size) -> Model:
    module, weights = load(transformers.T5EncoderModel, "google-t5/t5-small", "full", narrow={}, full={})
    return Model(module, padded_text(module.config.vocab_size, TOKENS["full"]), weights)


def pythia(_size: Size) -> Model:
    """GPT-NeoX at the sizes of Pythia-70M."""
    config = transformers.GPTNeoXConfig(
        hidden_size=512,
        intermediate_size=2048,
        num_attention_heads=8,
        num_hidden_layers=6,
        vocab_size=50304,
        use_cache=False,
    )
    module = transformers.GPTNeoXForCausalLM(config)
    randomize_vectors(module)
    return Model(module, {"input_ids": torch.randint(config.vocab_size, (1, TOKENS["full"]))})
