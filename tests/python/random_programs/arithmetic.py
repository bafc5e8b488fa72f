"""Steps that compute a new value from `x`, each element by itself."""

import torch

from .data import FLOATS, INTEGERS
from .program import aten, require


def _binary(p, packet, x, other):
    return p.call(packet.Tensor if isinstance(other, torch.Tensor) else packet.Scalar, x, other)


def step_clone(p, x):
    return p.call(aten.clone.default, x)


def step_cast(p, x):
    return p.cast(x, p.random.choice([*FLOATS, *INTEGERS, torch.bool]))


def step_unary(p, x):
    operator = p.random.choice([aten.neg, aten.abs, aten.floor, aten.round, aten.relu, aten.sign, aten.isnan])
    return p.call_losing_signs(operator.default, x)


def step_add(p, x):
    return p.call(p.random.choice([aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor]), x, p.operand(x))


def step_add_to_scalar(p, x):
    other = p.operand(x)
    require(isinstance(other, torch.Tensor))
    return p.call(p.random.choice([aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor]), other, x)


def step_divide(p, x):
    divisor = p.operand(x)
    require(p.knows_signs_of_zeros or torch.as_tensor(divisor).to(x.dtype).all())
    return p.call(aten.div.Tensor, x, divisor)


def step_remainder(p, x):
    divisor = p.operand(x)
    wide = torch.as_tensor(divisor).double()
    # PyTorch's vector code gives NaN where the quotient overflows, and the lowest integer traps on -1.
    require((wide != -1).all() and not ((x.double() / wide).nan_to_num(0, 0, 0).abs() > 1e30).any())
    result = _binary(p, p.random.choice([aten.remainder, aten.fmod]), x, divisor)
    p.knows_signs_of_zeros &= not result.is_floating_point()
    return result


def step_compare(p, x):
    return _binary(p, p.random.choice([aten.eq, aten.ne, aten.lt, aten.ge]), x, p.operand(x))


def step_clamp(p, x):
    return p.call_losing_signs(aten.clamp.default, x, *sorted([p.number(), p.number()]))


def step_extreme(p, x):
    other = p.operand(x)
    require(isinstance(other, torch.Tensor))
    return p.call_losing_signs(p.random.choice([aten.maximum.default, aten.minimum.default]), x, other)


def step_where(p, x):
    other = p.operand(x)
    operator = aten.where.self if isinstance(other, torch.Tensor) else aten.where.ScalarOther
    return p.call(operator, p.call(aten.gt.Scalar, p.like(x.shape), 0), x, other)
