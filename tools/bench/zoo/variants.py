"""The zoo's models at other batch sizes, size ranges and depths."""

import copy
from dataclasses import replace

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


def minilm_dynamic(size: Size) -> Model:
    model = minilm(size)
    varying = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    return replace(model, dynamic_shapes=(varying,) * len(model.inputs))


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
