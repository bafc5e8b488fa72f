"""Steps that move or combine the elements of `x`. A sum that is not exact in every order is an estimate."""

import math

import torch

from .data import sums_exactly
from .program import aten, require


def _summed_in(dtype):
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype


def step_flip(p, x):
    return p.call(aten.flip.default, x, [p.dim(x)])


def step_cat(p, x):
    return p.call(aten.cat.default, [x, p.like(x.shape)], p.dim(x))


def step_gather(p, x):
    dim = p.dim(x)
    return p.call(aten.index_select.default, x, dim, p.positions(x.size(dim)))


def step_extreme(p, x):
    dim = p.dim(x)
    if p.random.random() < 0.3:
        return p.call(p.random.choice([aten.argmax.default, aten.argmin.default]), x, dim)
    return p.call_losing_signs(p.random.choice([aten.amax.default, aten.amin.default]), x, [dim])


def step_sum(p, x):
    dim = p.dim(x)
    args = aten.sum.dim_IntList, x, [dim], p.random.random() < 0.5
    if sums_exactly(x, x.size(dim), _summed_in(x.dtype)):
        return p.call_losing_signs(*args)
    return p.estimate(*args, scale=aten.sum.dim_IntList)


def step_statistic(p, x):
    dim = p.dim(x)
    require(x.is_floating_point() and x.size(dim) > 1)
    # Values from viewed bits span all of a dtype's range, where eager itself overflows or flushes to zero.
    magnitudes = x.double().abs().nan_to_num(0, 0, 0)
    require(((magnitudes < 1e15) & ((magnitudes > 1e-15) | (magnitudes == 0))).all())
    kind = p.random.randrange(5)
    if kind == 0:
        p.estimate(aten.mean.dim, x, [dim], scale=aten.mean.dim)
    elif kind == 1:
        p.estimate(p.random.choice([aten.std.dim, aten.var.dim]), x, [dim])
    elif kind == 2:
        p.estimate(aten.layer_norm.default, x, [x.size(-1)])
    elif kind == 3:
        p.estimate(aten.softmax.int, x, dim)
    else:
        p.estimate(aten.linalg_vector_norm.default, x, 2, [dim])


def _contract(p, operator, x, weight, *rest):
    """A product with constant weights, and what compilers like to fold into them."""
    require(x.is_floating_point() and x.double().abs().nan_to_num(0, 0, 0).max() < 1e15)
    products = torch.outer(x.double().unique(), weight.double().unique()[:100])
    if weight.unique().numel() > 100 or not sums_exactly(products, weight[0].numel(), _summed_in(x.dtype)):
        return p.estimate(operator, x, p.add_weight(weight), *rest, scale=operator)
    result = p.call_losing_signs(operator, x, p.add_weight(weight), *rest)
    number = p.number()
    for _ in range(p.random.randint(0, 2)):
        number = number if p.random.random() < 0.5 else p.number()
        link = p.random.choice([aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor])
        result = p.call(link, result, number)
    return result


def step_linear(p, x):
    require(x.dim() > 0 and x.numel() > 0 and x.is_floating_point())
    weight = p.draw([p.random.choice([1, 3, 4, 16, 20]), x.size(-1)], x.dtype)
    return _contract(p, aten.linear.default, x, weight)


def step_convolve(p, x):
    require(x.dim() == 3 and x.numel() > 0 and x.dtype in (torch.float32, torch.float64))
    window = p.random.choice([1, 3])
    # Whether padding multiplies an infinite weight depends on PyTorch's choice of kernel.
    weight = p.draw([p.random.choice([1, 4, 5]), x.size(0), window, window], x.dtype).nan_to_num(0, 0, 0)
    return _contract(p, aten.conv2d.default, x, weight, None, [1, 1], [window // 2] * 2)


def step_wide_convolution(p, x):
    """Has enough channels for Winograd's method. It is slow to compile, and so is seldom taken."""
    require(p.random.random() < 0.05)
    image = p.draw([1, 48, p.random.randint(5, 13), p.random.randint(5, 13)], torch.float32)
    if p.random.random() < 0.3:
        image[:, :, : p.random.randint(1, 5)] = 0
    generator = torch.Generator().manual_seed(p.seed)
    weight = torch.randn(48, 48, 3, 3, generator=generator)
    weight = weight.round() if p.random.random() < 0.2 else weight / math.sqrt(48 * 9)
    return _contract(p, aten.conv2d.default, p.add_input(image), weight, None, [1, 1], [1, 1])
