"""The zoo's models at other batch sizes, size ranges and depths."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .decode import DecodeStep
from .model import Model, Size
from .transformer import minilm


def batched(model: Model, batch: int) -> Model:
    """Gives each row of the batch other values, so that mixing rows up changes the results."""
    if isinstance(model.module, DecodeStep):
        for cache in model.module.caches:
            for name, tensor in list(cache.named_buffers()):
                cache.register_buffer(name, tensor.repeat(batch, 1, 1, 1))
        tokens = model.inputs["input_ids"] + torch.arange(batch)[:, None]
        inputs = model.inputs | {"input_ids": tokens % model.module.model.config.vocab_size}
    else:
        inputs = {
            name: torch.cat([tensor.roll(row, -1) for row in range(batch)])
            for name, tensor in model.inputs.items()
        }
    return replace(model, inputs=inputs, samples=())


def dynamic(model: Model) -> Model:
    """For any batch size and length of text, and any size of image unless a position table fixes that."""
    has_positions = any("position" in name for name in model.module.state_dict())

    def varying(tensor: torch.Tensor) -> dict[int, Any]:
        others = [1] if not tensor.is_floating_point() else [] if has_positions else [2, 3]
        return dict.fromkeys([0, *others], torch.export.Dim.DYNAMIC)

    return replace(model, dynamic_shapes=tuple(map(varying, model.inputs.values())))


def minilm_deep(size: Size) -> Model:
    model = minilm(size)
    layers = model.module.get_submodule("encoder.layer")
    assert isinstance(layers, nn.ModuleList)
    for layer in 9 * list(layers):
        layers.append(copy.deepcopy(layer))
        # Equal weights could be stored and packed once.
        for parameter in layers[-1].parameters():
            parameter.mul_(1 + 0.01 * torch.randn_like(parameter))
    return model
