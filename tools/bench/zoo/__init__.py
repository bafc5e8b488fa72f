"""Real models, from the torchvision and transformers definitions, for the tests and the benchmark.

Each has a full size, pretrained where weights can be downloaded, and a narrow size with seeded weights.
"""

from collections.abc import Callable

import torch

from . import decode, dense, held_out, real, transformer, variants, vision
from .model import Model, Size

_BUILDERS: dict[str, Callable[[Size], Model]] = {
    "resnet18": vision.resnet18,
    "resnet50": vision.resnet50,
    "mobilenet_v2": vision.mobilenet_v2,
    "minilm": transformer.minilm,
    "bert": transformer.bert,
    "gpt2": transformer.gpt2,
    "vit": transformer.vit,
    "whisper": transformer.whisper,
    "smollm2": decode.smollm2,
    "llama_1b": decode.llama_1b,
    "mlp": dense.mlp,
    "mlp_dynamic": dense.mlp_dynamic,
    "matmul": dense.matmul,
    "minilm_deep": variants.minilm_deep,
    "efficientnet_b0": held_out.efficientnet_b0,
    "googlenet": held_out.googlenet,
    "convnext_tiny": held_out.convnext_tiny,
    "distilbert": held_out.distilbert,
    "t5_encoder": held_out.t5_encoder,
    "pythia": held_out.pythia,
    "resnet50_real": lambda size: real.on_photographs(vision.resnet50(size)),
    "vit_real": lambda size: real.on_photographs(transformer.vit(size)),
    "minilm_real": lambda size: real.on_prose(transformer.minilm(size)),
    "bert_real": lambda size: real.on_prose(transformer.bert(size)),
    "gpt2_real": lambda size: real.on_prose(transformer.gpt2(size)),
}


def build(name: str, size: Size, batch: int = 1) -> Model:
    """Returns the same weights and inputs on every call, in f32 and in evaluation mode."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = (
            _BUILDERS[name](size)
            if name in _BUILDERS
            else variants.dynamic(_BUILDERS[name.removesuffix("_dynamic")](size))
        )
    model.module.eval().requires_grad_(False)
    return model if batch == 1 else variants.batched(model, batch)


__all__ = ["Model", "Size", "build"]
