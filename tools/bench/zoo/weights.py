"""Pretrained weights where they download, and seeded ones that are as hard to get right."""

import sys
from pathlib import Path

import huggingface_hub
import torch
from torch import nn


def download(repository: str) -> Path | None:
    """Returns the folder with a model's configuration and weights, or None if they cannot be had."""
    try:
        for name in ("config.json", "model.safetensors"):
            path = huggingface_hub.hf_hub_download(repository, name)
    except OSError as error:
        print(f"{repository} is not available ({type(error).__name__}); seeding its weights", file=sys.stderr)
        return None
    return Path(path).parent


def randomize_vectors(module: nn.Module) -> None:
    """Moves biases and norm scales off their initial 0 and 1, where leaving one out would go unnoticed."""
    for parameter in module.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))


def calibrate_batch_norms(module: nn.Module, batch: torch.Tensor) -> None:
    """Sets the running statistics to those of `batch`, so that activations neither vanish nor explode."""
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    module(batch)
    module.eval()
