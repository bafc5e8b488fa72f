"""Steps that change `x` in place."""

from .data import sums_exactly
from .program import aten, overlaps_itself, require


def step_number(p, x):
    require(not overlaps_itself(x))
    operators = [aten.add_.Tensor, aten.mul_.Tensor, aten.fill_.Scalar, aten.clamp_min_.default]
    p.call_losing_signs(p.random.choice(operators), x, p.number())


def step_unary(p, x):
    require(not overlaps_itself(x))
    p.call_losing_signs(p.random.choice([aten.neg_.default, aten.relu_.default, aten.zero_.default]), x)


def step_tensor(p, x):
    p.call(p.random.choice([aten.add_.Tensor, aten.sub_.Tensor, aten.mul_.Tensor]), x, p.source(x))


def step_copy(p, x):
    source = p.source(x)
    p.call(aten.copy_.default, x, source if x.is_floating_point() else p.cast(source, x.dtype))


def step_out(p, x):
    first = p.source(x)
    second = x if p.random.random() < 0.3 else p.source(x)
    p.call_losing_signs(p.random.choice([aten.add.out, aten.maximum.out]), first, second, out=x)


def step_masked(p, x):
    p.call(aten.masked_fill_.Scalar, x, p.call(aten.gt.Scalar, p.source(x), 0), p.number())


def step_indexed(p, x):
    dim = p.dim(x)
    positions = p.positions(x.size(dim))
    source = p.source(x, [len(positions) if d == dim else size for d, size in enumerate(x.shape)])
    operator = p.random.choice([aten.index_copy_.default, aten.index_add_.default])
    p.call(operator, x, dim, positions, p.cast(source, x.dtype))


def step_cumsum(p, x):
    dim = p.dim(x)
    source = p.cast(p.source(x), x.dtype)
    require(sums_exactly(source, x.size(dim), x.dtype))
    p.call_losing_signs(aten.cumsum.out, source, dim, out=x)


def step_product(p, x):
    require(x.dim() == 2 and x.numel() > 0 and not overlaps_itself(x) and sums_exactly(x, x.size(1), x.dtype))
    signs = p.cast(p.call(aten.sign.default, p.like([x.size(1), x.size(1)])), x.dtype)
    p.call(aten.copy_.default, x, p.call_losing_signs(aten.mm.default, x, signs))


def step_list(p, x):
    other = p.random.choice(p.values)
    require(not overlaps_itself(x) and not overlaps_itself(other))
    # A list that fails halfway would leave its first tensor changed.
    require(x.dtype == other.dtype)
    p.call(aten._foreach_add_.Scalar, [x, other], p.random.randint(0, 3))
