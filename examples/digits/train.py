"""Trains the demo's digit classifier and writes it, with a few sample images, beside this script.

The training data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin
and C. Kaynak, from the UCI Machine Learning Repository. The samples are not from it: they are drawn here.
"""

import itertools
import math
import re
from pathlib import Path

import safetensors.torch
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).resolve().parent
SIDE = 8
INK = 16
"""A pixel counts the inked points in a 4x4 block of a 32x32 bitmap."""
HELD_OUT = 300
EPOCHS = 60
BATCH = 64

Stroke = list[tuple[float, float]]


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3, padding=1)
        self.norm1 = nn.BatchNorm2d(16)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1)
        self.norm2 = nn.BatchNorm2d(32)
        self.head = nn.Linear(32 * 4 * 4, 10)

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        x = torch.relu(self.norm1(self.conv1(image / INK)))
        x = torch.relu(self.norm2(self.conv2(x)))
        scores: torch.Tensor = self.head(functional.max_pool2d(x, 2).flatten(1))
        return scores

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return torch.softmax(self.logits(image), dim=1)


def distort(images: torch.Tensor) -> torch.Tensor:
    """Shears, scales and shifts each image a little."""
    transforms = torch.eye(2, 3) + 0.08 * torch.randn(len(images), 2, 3)
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.split(torch.randperm(len(images)), BATCH):
            optimizer.zero_grad()
            loss = functional.cross_entropy(model.logits(distort(images[batch])), labels[batch])
            torch.autograd.backward(loss)
            optimizer.step()
        schedule.step()
    return model.eval()


def arc(x: float, y: float, width: float, height: float, start: int, stop: int) -> Stroke:
    """Follows an ellipse between two angles, in degrees clockwise from the right."""
    angles = (math.radians(start + (stop - start) * step / 16) for step in range(17))
    return [(x + width * math.cos(angle), y + height * math.sin(angle)) for angle in angles]


def digit_strokes() -> list[Stroke]:
    """One pen stroke for each digit, on the 32x32 bitmap."""
    return [
        arc(16, 16, 8, 13, 0, 360),
        [(11, 9), (17, 2), (17, 30)],
        [*arc(15, 9, 7, 6, 190, 390), (9, 29), (26, 29)],
        [*arc(15, 8, 7, 6, 210, 450), *arc(15, 22, 9, 7, 270, 500)],
        [(16, 2), (6, 20), (26, 20), (20, 20), (22, 10), (18, 30)],
        [(24, 3), (10, 3), (9, 14), *arc(15, 22, 8, 8, 250, 500)],
        [(18, 2), (11, 10), *arc(17, 23, 8, 6, 180, -180)],
        [(8, 3), (24, 3), (13, 30)],
        [*arc(16, 9, 7, 6, 90, 450), *arc(16, 22, 8, 7, 270, 630)],
        [*arc(15, 9, 7, 6, 0, 360), (24, 20), (21, 28), (10, 29)],
    ]


def draw(stroke: Stroke, pen_radius: float = 2.6) -> torch.Tensor:
    points = torch.tensor(stroke, dtype=torch.float32)
    steps = torch.linspace(0, 1, 32)[:, None]
    path = torch.cat([torch.lerp(start, stop, steps) for start, stop in itertools.pairwise(points)])
    centers = torch.arange(4 * SIDE) + 0.5
    inked = torch.cdist(torch.cartesian_prod(centers, centers).flip(1), path).amin(dim=1) <= pen_radius
    return inked.view(1, SIDE, 4, SIDE, 4).sum(dim=(2, 4)).float()


def save_model(model: Classifier, example: torch.Tensor) -> None:
    program = torch.export.export(model, (example,))
    # Stack traces would otherwise record where this machine keeps its files.
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = re.sub(r'File "[^"]*/', 'File "', trace)
    torch.export.save(program, FOLDER / "digits.pt2")


def save_samples(samples: torch.Tensor) -> None:
    """Writes every sample as text for predict.cpp, and one as a tensor file for `ingot run`."""
    blocks = (
        "".join(" ".join(f"{pixel:2}" for pixel in row) + "\n" for row in image[0].int().tolist())
        for image in samples
    )
    (FOLDER / "samples.txt").write_text("\n".join(blocks))
    safetensors.torch.save_file({"image": samples[7:8].clone()}, FOLDER / "seven.safetensors")


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32)[:, None]
    labels = torch.tensor(data.target)
    model = train(images[:-HELD_OUT], labels[:-HELD_OUT])
    correct = (model(images[-HELD_OUT:]).argmax(dim=1) == labels[-HELD_OUT:]).sum()
    print(f"{correct} of {HELD_OUT} held-out digits are classified correctly")

    samples = torch.stack([draw(stroke) for stroke in digit_strokes()])
    print("the drawn digits 0 to 9 are read as", *model(samples).argmax(dim=1).tolist())
    save_model(model, samples[:1].clone())
    save_samples(samples)


if __name__ == "__main__":
    main()
