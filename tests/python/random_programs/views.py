"""Steps that give a view of `x`, or for `reshape` and `contiguous` perhaps a copy."""

import torch

from .data import FLOATS, INTEGERS
from .program import aten, require


def step_slice(p, x):
    dim = p.dim(x)
    start = p.below(x.size(dim))
    end = start + (p.random.random() > 0.03) + p.below(x.size(dim) + 1 - start)
    return p.call(aten.slice.Tensor, x, dim, start, end, p.random.choice([1, 1, 2, 3]))


def step_select(p, x):
    dim = p.dim(x)
    return p.call(aten.select.int, x, dim, p.below(2 * x.size(dim)) - x.size(dim))


def step_permute(p, x):
    return p.call(aten.permute.default, x, p.order(x))


def step_transpose(p, x):
    return p.call(aten.transpose.int, x, *p.two_dims(x))


def step_diagonal(p, x):
    return p.call(aten.diagonal.default, x, p.random.randint(-1, 1), *p.two_dims(x))


def step_reshape(p, x):
    require(x.numel() > 0)
    sizes, left = [], x.numel()
    for _ in range(p.random.randint(0, 2)):
        divisors = [n for n in range(1, left + 1) if left % n == 0]
        sizes.append(divisors[p.below(len(divisors))])
        left //= sizes[-1]
    return p.call(aten.reshape.default, x, [*sizes, left])


def step_unsqueeze(p, x):
    require(x.dim() < 4)
    return p.call(aten.unsqueeze.default, x, p.random.randint(0, x.dim()))


def step_squeeze(p, x):
    require(p.rows is None)
    return p.call(aten.squeeze.default, x)


def step_expand(p, x):
    require(x.dim() < 4)
    sizes = [p.random.randint(1, 3) if size == 1 else size for size in (1, *x.shape)]
    return p.call(aten.expand.default, x, sizes)


def step_unfold(p, x):
    dim = p.dim(x)
    require(x.dim() < 4)
    return p.call(aten.unfold.default, x, dim, 1 + p.below(min(x.size(dim), 4)), p.random.randint(1, 3))


def step_as_strided(p, x):
    """Reaches anywhere in the storage, also outside `x`."""
    stored = x.untyped_storage().nbytes() // x.element_size()
    sizes = [p.random.randint(1, 3) for _ in range(2)]
    strides = [p.random.randint(0, 4) for _ in range(2)]
    reach = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    require(x.numel() > 0 and reach < stored)
    return p.call(aten.as_strided.default, x, sizes, strides, p.below(stored - reach))


def step_contiguous(p, x):
    return p.call(aten.contiguous.default, x)


def step_bits(p, x):
    require(x.dtype != torch.bool)
    return p.call(aten.view.dtype, x, p.random.choice(FLOATS + INTEGERS))
