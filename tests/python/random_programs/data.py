"""The numbers that programs start from."""

import math

import torch

FLOATS = [torch.float32] * 5 + [torch.float16, torch.bfloat16, torch.float64]
INTEGERS = [torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
_SPECIAL = [math.nan, math.inf, -math.inf, -9999999.0, 65504.0, 0.0]
_FLAT = [0.1, 1.0, 255.0, -273.15, 1000.1]
_NUMBERS = [0.5, -0.25, 0.1, 2.5, 6.2831853, 1e-3, 9, 255, 256, 300, -129, 70000, 1.5 * 2**23, math.inf]


def draw_number(random):
    """A Python number, often one that some dtype rounds or cannot hold."""
    return random.randint(-3, 3) if random.random() < 0.6 else random.choice(_NUMBERS)


def draw_tensor(random, sizes, dtype):
    generator = torch.Generator().manual_seed(random.getrandbits(32))
    kind = random.choice(["whole", "whole", "whole", "fractions", "flat", "any"])
    tensor = torch.randint(-9, 10, sizes, generator=generator)
    if not dtype.is_floating_point:
        if kind == "any":
            limits = torch.iinfo(dtype)
            tensor = torch.where(tensor < 0, limits.min - (tensor + 1), limits.max - tensor.abs())
        return (torch.full(sizes, 100) if kind == "flat" else tensor).to(dtype)
    if kind == "fractions":
        tensor = tensor / 8
    elif kind == "flat":
        tensor = torch.full(sizes, random.choice(_FLAT))
    elif kind == "any":
        tensor = torch.randn(sizes, generator=generator) * random.choice([1, 1, 100])
    tensor = tensor.to(dtype)
    for _ in range(random.choice([0, 0, 0, 1, 2])):
        tensor.view(-1)[int(random.random() * tensor.numel())] = torch.tensor(random.choice(_SPECIAL))
    return tensor


def sums_exactly(terms, count, dtype):
    """Whether sums of up to `count` of the terms are the same in any order and precision from `dtype` up."""
    if not dtype.is_floating_point:
        return True
    finite = terms.double().nan_to_num(0, 0, 0)
    if not finite.any():
        return True
    largest = finite.abs().max().item() * count
    if largest > torch.finfo(dtype).max:
        return False
    unit = 2.0 ** math.ceil(math.log2(largest)) * torch.finfo(dtype).eps
    return unit >= torch.finfo(dtype).tiny and bool((finite / unit).frac().eq(0).all())
