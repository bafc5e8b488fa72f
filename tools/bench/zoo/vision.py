"""Convolutional image classifiers from torchvision."""

import safetensors.torch
import torch
from torch import nn
from torchvision import models
from torchvision.models.resnet import BasicBlock, Bottleneck

from .model import Model, Size
from .weights import calibrate_batch_norms, download, randomize_vectors

FULL_SIDE = 224
_NARROW_SIDE = 48


def classifier(module: nn.Module, side: int, repository: str | None = None) -> Model:
    inputs = {"x": torch.randn(1, 3, side, side)}
    if repository and (folder := download(repository)):
        module.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
        return Model(module, inputs, repository)
    randomize_vectors(module)
    calibrate_batch_norms(module, torch.randn(8, 3, side, side))
    return Model(module, inputs)


def resnet18(size: Size) -> Model:
    if size == "narrow":
        return classifier(models.ResNet(BasicBlock, [1, 1, 1, 1], num_classes=10), _NARROW_SIDE)
    return classifier(models.resnet18(), FULL_SIDE, "timm/resnet18.a1_in1k")


def resnet50(size: Size) -> Model:
    if size == "narrow":
        module = models.ResNet(Bottleneck, [2, 1, 1, 1], num_classes=10, width_per_group=8)
        return classifier(module, _NARROW_SIDE)
    return classifier(models.resnet50(), FULL_SIDE, "timm/resnet50.a1_in1k")


def mobilenet_v2(size: Size) -> Model:
    if size == "narrow":
        # Each row is a stage: expansion, channels, blocks and stride.
        stages = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 2, 2], [6, 80, 1, 1]]
        module = models.MobileNetV2(num_classes=10, width_mult=0.5, inverted_residual_setting=stages)
        return classifier(module, _NARROW_SIDE)
    return classifier(models.mobilenet_v2(), FULL_SIDE)
