"""Pretrained models on photographs and prose, whose activations have the outliers that noise lacks."""

import importlib.resources
from dataclasses import replace
from pydoc_data.topics import topics

import torch
import transformers
from PIL import Image
from torchvision.transforms import v2

from ..cases import SAMPLES
from .model import SEEDED, Model

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def on_photographs(model: Model) -> Model:
    """The input is matplotlib's sample portrait. The samples are crops of scikit-learn's photographs."""
    ((name, example),) = model.inputs.items()
    prepare = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(example.shape[-1], scale=(0.4, 1)),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(_IMAGENET_MEAN, _IMAGENET_DEVIATION),
        ]
    )
    folder = importlib.resources.files("sklearn.datasets.images")
    portrait = importlib.resources.files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg"
    paths = [portrait, *(folder / ("china.jpg", "flower.jpg")[i % 2] for i in range(SAMPLES))]
    first, *others = ({name: prepare(Image.open(str(path)))[None].contiguous()} for path in paths)
    return replace(model, inputs=first, samples=others)


def on_prose(model: Model) -> Model:
    """Each text is the start of another topic of Python's built-in help."""
    if model.weights == SEEDED:
        raise RuntimeError("real text needs the pretrained model's tokenizer")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.weights)
    length = model.inputs["input_ids"].shape[-1]
    texts = [" ".join(text.split()) for _, text in sorted(topics.items()) if len(text) > 20 * length]
    encoded = (
        tokenizer(text, max_length=length, truncation=True, return_tensors="pt")
        for text in texts[: SAMPLES + 1]
    )
    first, *others = ({name: each[name] for name in model.inputs} for each in encoded)
    return replace(model, inputs=first, samples=others)
