"""Programs that cover the operator table, by family. Each packs many calls into one export.

`CASES` maps a name to a `Case`. Eager PyTorch gives the right answer.
"""

import dataclasses
from collections.abc import Callable

import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch import nn

NAN, INF = float("nan"), float("inf")
aten = torch.ops.aten


@dataclasses.dataclass
class Case:
    model: Callable
    inputs: tuple
    # False where `run_decompositions()` fails, or gives something other than Core ATen with eager's results.
    decomposes: bool = True


CASES = {}


def case(*inputs, decomposes=True):
    def add(model):
        CASES[model.__name__] = Case(model() if isinstance(model, type) else model, inputs, decomposes)
        return model

    return add


_generator = torch.Generator().manual_seed(0)


def floats(*sizes, dtype=torch.float32):
    return torch.randn(sizes, generator=_generator).to(dtype)


def integers(low, high, *sizes, dtype=torch.int64):
    return torch.randint(low, high, sizes, generator=_generator, dtype=dtype)


def each(names, *args, module=torch):
    return {name: getattr(module, name)(*args) for name in names.split()}


SPECIAL = torch.tensor([NAN, INF, -INF, 0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.5, 8.0, 30.0, -100.0])


# Pointwise


@case(torch.cat([SPECIAL, floats(19)]))
def unary(x):
    names = (
        "abs neg sign sgn square frac floor ceil trunc round sqrt rsqrt reciprocal exp exp2 expm1 log "
        "log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc lgamma "
        "sigmoid sinc logit deg2rad rad2deg nan_to_num isnan isinf isfinite isposinf isneginf signbit "
        "logical_not arctan negative"
    )
    return each(names, x), x.round(decimals=1), x.logit(0.1), x.nan_to_num(1, 2, 3), x.abs().log2().floor()


@case(integers(-9, 9, 11, dtype=torch.int32), integers(0, 2, 11).bool())
def unary_on_integers(i, b):
    return (
        each("abs neg sign square floor round sqrt exp sigmoid reciprocal isnan isinf bitwise_not relu", i),
        each("sign sin logical_not bitwise_not isfinite", b),
    )


@case(SPECIAL[:, None].clone(), SPECIAL.clone())
def binary(a, b):
    names = (
        "add sub mul div maximum minimum fmax fmin fmod atan2 copysign hypot xlogy eq ne lt le gt ge isclose"
    )
    return (
        each(names, a, b),
        a.clamp(b, b + 1),
        a * 0,
        a - a,
        a.clamp(min=0.7),
        a.clamp(max=NAN),
        a.logical_xor(b),
    )


@case(floats(3, 7), floats(7), floats(3, 1))
def arithmetic(a, b, c):
    return (
        each("logaddexp logaddexp2 heaviside rsub true_divide float_power ldexp", a, b),
        [a.add(b, alpha=0.3), a.sub(2, alpha=3), 2 - a, 3 / a, 2**a, a.abs() ** b, 5 % a],
        [a.lerp(b, 0.3), a.lerp(b, c), a.addcmul(b, c, value=2), a.addcdiv(b, c, value=-1)],
        [a**exponent for exponent in (0, 1, 2, 3, 4, 5, -1, -2, 0.5, -0.5, 1.7)],
        [torch.where(a > 0, a, c), torch.where(a > 0, 1, 0.5), a.masked_fill(b < 0, -INF)],
    )


@case(
    torch.tensor([-9, 9, -9, 9, 0, -8, 5], dtype=torch.int16),
    torch.tensor([4, -4, -4, 4, 3, 2, 7], dtype=torch.int16),
    torch.tensor([1.0, 0.3, -0.9, 0.0, 7.0, -2.0]),
    torch.tensor([0.1, 0.1, 0.3, -2.0, -INF, 0.0]),
)
def division(i, j, x, y):
    def forms(a, b):
        return a / b, a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a // 2, a % -3

    return forms(i, j), forms(x, y)


@case(integers(0, 256, 9, dtype=torch.uint8), integers(-128, 128, 9, dtype=torch.int8), integers(0, 7, 9))
def integers_wrap(u, s, n):
    return (
        [
            -u + 0.25,
            u * 3,
            u + 250,
            u - s,
            s * s,
            s**3,
            u.sum(),
            u.cumsum(0),
            u.float().mul(3).to(torch.int8),
        ],
        [u & s, u | 5, s ^ n, ~u, n << 3, s >> 2, u << n.byte(), n ** (n + 30), s ** (s % 5 - 2), 3**n],
    )


@case(
    integers(1, 9, 4, dtype=torch.int32),
    floats(4, dtype=torch.float16),
    torch.tensor(1.5).double(),
    torch.tensor(3),
)
def type_promotion(i, h, wide, whole):
    return (
        i + 2,
        i + 2.5,
        i * whole,
        i * wide,
        h * wide,
        h + i,
        h + h.bfloat16(),
        (i > 3) + 1,
        (i > 3) + (i > 5),
        i / i,
    )


@case(
    floats(5, 33, dtype=torch.bfloat16),
    floats(33, 33, dtype=torch.bfloat16),
    floats(40) * 300,
    decomposes=False,
)
def half_types(x, w, wide):
    return (
        [x * 0.1, x.sum(1), x.mean(), x.var(1), x.softmax(1), F.gelu(x), F.silu(x), x.rsqrt(), x @ w],
        [F.linear(x, w, w[0]), F.layer_norm(x, [33], w[0], w[1]), x.half().exp(), (x * 0 + 0.1) == 0.1],
        [wide.bfloat16().float() - wide, wide.half().float() - wide],
    )


@case(torch.cat([floats(2, 6) * 4, torch.tensor([[NAN, 0, 25, -25, 3, -3]])]), floats(6))
def activations(x, slopes):
    names = (
        "relu relu6 gelu silu mish elu selu celu hardswish hardsigmoid hardtanh leaky_relu softplus softsign"
    )
    return (
        each(f"{names} logsigmoid tanhshrink hardshrink softshrink glu rrelu", x, module=F),
        [F.gelu(x, approximate="tanh"), F.prelu(x, slopes), F.threshold(x, 0.5, 9), F.softplus(x, 2, 3)],
        [x.softmax(0), x.softmax(-1, torch.float64), x.log_softmax(1), F.dropout(x, 0.5, False) + 1],
    )


# Reductions


@case(floats(3, 4, 5))
def reductions(x):
    return (
        each("sum mean prod amax amin max min argmax argmin var std any all count_nonzero norm", x),
        each(
            "sum mean prod amax max min argmax argmin var std var_mean logsumexp cumsum cumprod cummax", x, 1
        ),
        [
            x.sum((0, -1), keepdim=True),
            x.var((0, 2), correction=0),
            x.sum(0, dtype=torch.float64),
            x.aminmax(dim=2),
        ],
        [(x > 0).any(1), (x > -1).all((0, 1)), (x > 0).sum(), x.diff(), x.diff(2, 1, x), (x + 100).var()],
        [torch.linalg.vector_norm(x, order, 1) for order in (0, 1, 2, 3, INF, -INF)],
    )


@case(torch.tensor([[4.0, NAN, 7.0, NAN], [3.0, 3.0, -INF, 1.0], [-INF, -INF, -INF, -INF]]))
def reductions_with_nan_and_ties(x):
    names = "amax amin argmax argmin max min cummax cummin nansum nanmean logsumexp softmax median"
    return (
        each(names, x, 1),
        (x[1:].t() * 3).argmax(),
        (x[1:, :2].t() + 1).argmin(),
        x.sort(stable=True, dim=1),
    )


@case(torch.tensor(-1.5), torch.zeros(0, 4), floats(2, 4))
def scalars_and_empties(s, e, x):
    return (
        each("sum mean amax argmax max cumsum softmax log_softmax sort squeeze unsqueeze any", s, 0),
        [s.flatten(), s.t(), s.flip(0), s.repeat(2), s.gather(0, s.long() + 1), s.topk(1)],
        [e.sum(0), e.prod(0), e.mean(0), e.amax(1), e.all(), e.any(0), e.softmax(1), e.cumsum(0), e.t() @ e],
        [
            e @ x.t(),
            torch.cat([e, x, e]),
            e.reshape(2, 0, 2),
            x[2:],
            x[:, 3:1],
            e.flip(0),
            F.pad(e, (0, 0, 1, 0)),
        ],
    )


@case(floats(4, 9), floats(7).sort().values, integers(0, 4, 3, 6))
def sorting(x, ordered, tied):
    return (
        [x.sort(), x.sort(0, True), x.argsort(), x.topk(3), x.topk(2, 0, False), x.kthvalue(2), x.median()],
        [
            x.median(0),
            x.nanmedian(1, True),
            tied.sort(stable=True, descending=True),
            torch.isin(tied, tied[0, :2]),
        ],
        [torch.bucketize(x, ordered), torch.searchsorted(tied.sort().values, tied, right=True)],
    )


# Shapes


@case(floats(2, 3, 4, 1))
def views(x):
    return (
        [x.view(-1, 4), x.permute(2, 0, 3, 1).reshape(8, 3), x.flatten(1, 2), x.unflatten(2, (2, -1)), x.mT],
        [x.squeeze(), x.squeeze(1), x.unsqueeze(-2), x.expand(2, -1, -1, -1, 3), x.movedim((0, 1), (2, 0))],
        [
            x[1],
            x[:, -1],
            x[:, 1:, ::3],
            x[:, -9:2],
            x.narrow(2, -3, 2),
            x.diagonal(-1, 2, 1),
            x.unfold(2, 2, 1),
        ],
        [x.as_strided((3, 3), (2, 5), 1), x.split(3, 2), x.split([1, 2], 1), x.chunk(3, 2), x.unbind(1)],
        [
            x.tensor_split(3, 2),
            x.tensor_split([1, 3], 2),
            torch.meshgrid(x[0, 0, :, 0], x[0, :, 0, 0], indexing="xy"),
        ],
        [x.swapaxes(0, 1), torch.atleast_3d(x[0, 0]), torch.permute_copy(x, (3, 2, 1, 0))],
    )


@case(floats(2, 4, 2, 6), integers(0, 9, 2, 4, 2, 6))
def joins(x, i):
    return (
        each("cat stack hstack vstack dstack concat", [x, i, x]),
        [torch.cat([x, x[..., :1]], -1), torch.stack([x, x], -1), x.repeat(2, 1, 2, 1, 3), x.tile(2)],
        [x.repeat_interleave(3, 1), x.flip(1, 3), x.roll(5), x.roll((1, -2), (1, 3)), x.rot90(1, (2, 3))],
        [F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2), x.tril(1), i.triu(2)],
        [x[0, 0].diag(1), x[0, 0, 0].diag(-1), x[0].diag_embed(1, 0, 2), x[0, 0].trace()],
    )


@case(floats(2, 3))
def factories(x):
    return (
        [
            torch.arange(5),
            torch.arange(9, 2, -2),
            torch.arange(0.5, 2, 0.4),
            torch.arange(3, dtype=torch.float64),
        ],
        [torch.linspace(-1, 2, 7), torch.linspace(3, 9, 1), torch.logspace(0, 2, 4), torch.eye(2, 3)],
        [torch.zeros(2), torch.ones(2, dtype=torch.bool), torch.full((2,), 7), torch.full((), 0.5)],
        [
            torch.ones_like(x),
            torch.full_like(x, 2.7, dtype=torch.int32),
            x.new_zeros(3),
            x.new_full((1,), NAN),
        ],
        [
            torch.tensor([1, 2, 3]) * x,
            torch.empty(2, 3).copy_(x[0]),
            (x * 4).long(),
            x.bool(),
            x.type_as(x.double()),
        ],
    )


@case(floats(1, 2, 4, 5))
def padding(x):
    modes = ("constant", "reflect", "replicate", "circular")
    return (
        [F.pad(x, amounts, mode) for mode in modes for amounts in ((2, 1, 0, 3), (-1, 2, 1, -1))],
        [
            F.pad(x[0], (1, 2), "reflect"),
            F.pad(x, (1, 1, 1, 0, 0, 1), "replicate"),
            F.pad(x, (0, 1), value=-INF),
        ],
    )


# Indexing and mutation


@case(floats(4, 5, 6), integers(-4, 4, 2, 3), integers(0, 4, 3), integers(0, 4, 3, 2, 6))
def reading_by_index(x, i, j, k):
    return (
        [x[i], x[:, i], x[i, j], x[:, i, j], x[i, :, j], x[..., j.int()], x[1, j, None], x.take(i)],
        [x.index_select(1, j), x.gather(1, k), x.take_along_dim(k[:1], 1), F.embedding(k, x[0])],
    )


@case(floats(4, 5), floats(4, 5), torch.tensor([3, 0]), integers(0, 4, 3, 4), torch.tensor([[1, 4], [0, 2]]))
def writing_by_index(x, source, rows, repeated, distinct):
    reductions = ("sum", "prod", "mean", "amax", "amin")
    return (
        [
            x.index_put((rows - 4,), source[0]),
            x.index_put((repeated, repeated), source[0, 0], accumulate=True),
        ],
        [x.index_copy(0, rows, source[:2]), x.index_add(1, repeated[0], source[:, :4], alpha=2)],
        [x.index_fill(1, rows, 7), x.scatter(1, distinct, source), x.scatter(0, repeated, -2.0)],
        [
            x.scatter_add(0, repeated, source),
            x.masked_scatter(source > 0, source),
            x.index_put((x > 0,), x[0, 0]),
        ],
        [
            x.scatter_reduce(0, repeated, source, how, include_self=own)
            for how in reductions
            for own in (True, False)
        ],
        [x.slice_scatter(source[:, :2], 1, 1, None, 2), x.select_scatter(source[0], 0, -1)],
        x.diagonal_scatter(source[0, :3], 2),
    )


@case(floats(7, 3), integers(0, 7, 9), torch.tensor([0, 2, 2, 6]), floats(9), decomposes=False)
def embedding_bags(table, indices, offsets, weights):
    return (
        [F.embedding_bag(indices, table, offsets, mode=mode) for mode in ("sum", "mean", "max")],
        F.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=weights),
        F.embedding_bag(indices.view(3, 3), table, padding_idx=2),
        F.one_hot(indices, 8),
        [
            F.embedding_bag(indices, table, torch.tensor([0, 4, 4, 9]), mode=mode, include_last_offset=True)
            for mode in ("sum", "mean", "max")
        ],
        F.embedding(indices, table.clone(), max_norm=1.0),
    )


@case(floats(7, 4), floats(3, 4, 8), torch.tensor([2, 2, 7], dtype=torch.int32), decomposes=False)
def grouped_products(rows, matrices, ends):
    return torch._grouped_mm(rows, matrices, ends)


@case(floats(2, 3, 40) * 2, floats(3).abs() / 20 + 0.01, integers(-5, 5, 3))
def quantization(x, scales, zeros):
    ops = torch.ops.quantized_decomposed
    signed, unsigned = (-127, 127, torch.int8), (0, 255, torch.uint8)
    fixed, channels = (0.02, 100, *unsigned), (scales, zeros, 1, *signed)
    chosen = (*ops.choose_qparams.tensor(x, 0, 255, 1e-5, torch.uint8), *unsigned)
    return (
        ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *fixed), *fixed),
        ops.dequantize_per_tensor.tensor(ops.quantize_per_tensor.tensor(x, *chosen), *chosen),
        ops.dequantize_per_channel(ops.quantize_per_channel(x, *channels), *channels),
        ops.quantize_per_tensor(x.bfloat16(), 0.5, -3, *signed),
        ops.choose_qparams_symmetric.tensor(x, -127, 127, 1e-5, torch.int8),
    )


@case(
    floats(2, 3, 40) * 2, floats(3).abs() / 20 + 0.01, integers(-5, 5, 3, dtype=torch.int32), decomposes=False
)
def fake_quantization(x, scales, zeros):
    return (
        torch.fake_quantize_per_tensor_affine(x, 0.02, 100, 0, 255),
        torch.fake_quantize_per_tensor_affine(x, scales[0], zeros[0], -128, 127),
        torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -128, 127),
    )


@case(floats(4, 9), torch.tensor([2, 0, 1, 3]), decomposes=False)
def statistics(x, counts):
    holes = x.masked_fill(x > 1, NAN)
    return (
        [x.histc(5), x.histc(4, -1, 1), (x * 100).logcumsumexp(1)],
        [
            holes.quantile(0.3, 1),
            holes.nanquantile(torch.tensor([0.0, 0.6]), 1, True, interpolation="nearest"),
        ],
        [torch.trapezoid(x, x[0]), torch.cumulative_trapezoid(x, dx=2, dim=0)],
        [
            x.repeat_interleave(counts, 0, output_size=6),
            (x > 1).nonzero_static(size=12),
            torch.triu_indices(3, 4, 1),
        ],
    )


@case(floats(2, 4, 3, 4).index_fill(3, torch.tensor([1]), INF), floats(4, 3, 5, 2).abs())
def transposed_phases(x, w):
    finite = x.nan_to_num(posinf=1)
    return (
        [
            F.conv_transpose2d(finite, w, None, stride, padding)
            for stride in (1, 2, (3, 4), (7, 2))
            for padding in (0, (3, 1))
        ],
        F.conv_transpose2d(finite, w, None, (2, 3), (1, 0), (1, 2), 2, (1, 2)),
        F.conv_transpose3d(finite[:, :, None], w[:, :, None], None, 2, 0, 1),
        F.conv_transpose2d(x, w, None, (2, 3)),
    )


@case(floats(5, 12), floats(5, 12), integers(0, 9, 6))
def writing_inputs(a, b, n):
    a[:-1] = a[1:].clone()
    a.sub_(a.flip(1)).clamp_(-1, 1)
    b[:, :6].copy_(a[:, 6:])
    a.mul_(2).relu_()
    b[b > 1] = 0
    b[n[:1] % 5, 1:3] += 1
    n //= 2
    n |= 8
    return a + b


# PyTorch's own functionalization zeroes the elements between the windows.
@case(floats(3, 12), decomposes=False)
def writing_through_windows(x):
    x.unfold(1, 2, 5).neg_()
    return x + 1


@case(floats(4, 4))
def aliases_see_writes(x):
    y = x + 1
    column, copied, same = y[:, 1], y.t().contiguous(), y.to(torch.float32).contiguous()
    y.t()[::2].diagonal().fill_(5)
    y.t().reshape(-1).zero_()
    y.reshape(-1)[::3].add_(2)
    F.dropout(y, 0.5, training=False).chunk(2)[1].mul_(3)
    for separate in (
        y.clone(),
        y**1,
        torch.cat([y]),
        y.flip(()),
        y.repeat(1, 1),
        F.pad(y, (0, 0)),
        y.double(),
    ):
        separate.zero_()
    return y, column + 0, copied, same + 0, (x * 2).unsqueeze_(0).transpose_(1, 2) + 1


# Layers


@case(floats(2, 3, 4, 5), floats(5, 6), floats(5), floats(2, 1, 5, 4))
def products(x, m, v, y):
    a, b = x[0], y[0].expand(3, 5, 4)
    return (
        [
            x @ m,
            x @ v,
            v @ m,
            v @ v,
            x @ y,
            a.bmm(b),
            m.t().mm(m),
            m.t().mv(v),
            v.outer(v),
            m.long() @ m.t().long(),
        ],
        [F.linear(x, m.t(), m[0]), F.linear(v, m.t()), m[0].addmm(a[0], m, beta=2, alpha=0.5)],
        [(m[0] * NAN).addmm(a[0], m, beta=0), v[:4].baddbmm(a, b), v[:4].addbmm(a, b), m[0].addmv(m.t(), v)],
    )


@case(floats(2, 3, 4), floats(2, 4, 3), floats(4, 4))
def einsums(a, b, m):
    return (
        [torch.einsum("bij,bjk->bik", a, b), torch.einsum("...j,jk", a, m), torch.einsum("ii", m)],
        [torch.einsum("ii->i", m), torch.einsum("bij,jk,ckl->lb", a, m, b), torch.einsum("bij,bji->b", a, b)],
        [torch.einsum("i,j->ji", m[0], a[0, :, 0]), torch.einsum("bij,bjk->ik", a, b[:1])],
        [torch.tensordot(a, b, ([1, 2], [2, 1])), torch.inner(a, m), torch.kron(a, m)],
        F.bilinear(a[0], b[0].t()[:, :3], b, m[0, :2]),
    )


@case(floats(4, 3), floats(4, 3))
def distances(a, b):
    return (
        [
            torch.cdist(a, b),
            torch.cdist(a, b, 1),
            F.pairwise_distance(a, b),
            F.cosine_similarity(a, b),
            a.dist(b),
        ],
        [F.pdist(a), torch.block_diag(a, b[0], b), a.sum_to_size(3), a.hsplit([1]), a.vsplit(2)],
        [F.normalize(a), torch.linalg.cross(a, b), a.renorm(2, 0, 1), torch.linalg.vecdot(a, b)],
        [torch.linalg.norm(a), torch.linalg.norm(a, 1), torch.linalg.matrix_norm(a, INF)],
    )


@case(floats(2, 4, 7, 8), floats(4, 4, 3, 2), floats(4))
def convolutions(x, w, b):
    return (
        [F.conv2d(x, w), F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2)), F.conv2d(x[0], w, b, padding="same")],
        [F.conv2d(x, w[:, :2], b, groups=2), F.conv2d(x, w[:, :1], None, 2, 1, groups=4)],
        [F.conv1d(x[:, :, 0], w[..., 0], b, 2, 1), F.conv3d(x[:, None], w[:, None, :2], b, (1, 2, 1), 1)],
        [
            F.conv_transpose2d(x, w, b, 2, 1, 1),
            F.conv_transpose2d(x, w[:, :2], b, (3, 1), (3, 0), (2, 0), 2, 2),
        ],
        F.conv_transpose1d(x[0, :, 0], w[..., 0], None, 2),
    )


@case(floats(2, 2, 7, 10), torch.tensor([[[-INF, -INF, NAN, NAN, 1, 1]]]))
def pooling(x, special):
    pooled, indices = F.max_pool2d(x, 2, return_indices=True)
    return (
        [
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 1, 2, ceil_mode=True),
            F.max_pool3d(x, 2),
            F.max_pool1d(x[0], 3),
        ],
        [F.max_pool2d(x, (2, 3), 2, 1, 2, True, True), F.max_pool1d(special, 3, 1, 1, return_indices=True)],
        [F.avg_pool2d(x, 3, 2, 1, ceil, padded) for ceil in (True, False) for padded in (True, False)],
        [F.avg_pool2d(x, 2, divisor_override=3), F.avg_pool1d(x[0], 3, 2), F.avg_pool3d(x, 2, 1, 1)],
        [F.adaptive_avg_pool2d(x, size) for size in (1, (7, 5), (3, 4), (9, 13))],
        [F.adaptive_avg_pool1d(x[0], 4), F.adaptive_avg_pool3d(x, (1, 2, 3)), F.unfold(x, (2, 3), 2, 1, 2)],
        [F.fold(F.unfold(x, 3, 1, 1, 2), (7, 10), 3, 1, 1, 2), pooled, indices],
    )


@case(floats(2, 2, 7, 10), decomposes=False)
def pooling_by_position(x):
    return (
        [F.adaptive_max_pool2d(x, (3, 4), True), F.adaptive_max_pool1d(x[0], 5, True)],
        F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    )


@case(floats(2, 6, 3, 4) * 2 + 5, floats(6), floats(6), floats(3, 4), floats(6), floats(6).abs())
def normalization(x, weight, bias, plane, mean, variance):
    return (
        [F.layer_norm(x, (3, 4), plane, plane), F.layer_norm(x, (4,)), F.rms_norm(x, (4,), plane[0])],
        [
            aten.native_layer_norm(x, (4,), None, None, 1e-5),
            F.group_norm(x, 3, weight, bias),
            F.instance_norm(x),
        ],
        [F.batch_norm(x, mean, variance, weight, bias), F.batch_norm(x, None, None, weight, training=True)],
        [F.local_response_norm(x, 3), torch._weight_norm(plane, weight[:3, None])],
    )


@case(floats(3, 4, 5), floats(4), floats(4).abs())
def batch_norm_in_training(x, mean, variance):
    # Unlike batch_norm, these make PyTorch count the inputs as written.
    return F.batch_norm(x, mean.add_(0), variance.add_(0), training=True, momentum=0.3)


@case(floats(2, 4, 5, 8), floats(2, 4, 7, 8), floats(2, 4, 7, 6), floats(5, 7))
def attention(q, k, v, bias):
    attend = F.scaled_dot_product_attention
    mask = (bias > 0) & (torch.arange(5) != 2)[:, None]
    return (
        [
            attend(q, k, v),
            attend(q, k, k, is_causal=True),
            attend(q, k, v, bias, scale=0.2),
            attend(q, k, k, mask),
        ],
        [
            attend(q, k[:, :2], v[:, :2], enable_gqa=True),
            attend(q[0], k[0], v[0], mask),
            attend(q, k[:1], v[:1]),
        ],
        [attend(q[0, 0], k[0, 0], v[0, 0]), attend(q[:, :, None], k[:, :, None], v[:, :, None], bias)],
    )


@case(floats(1, 2, 5, 8), floats(1, 2, 7, 8), decomposes=False)
def fused_attention(q, k):
    return (
        aten._scaled_dot_product_flash_attention_for_cpu(q, k, k, is_causal=True),
        aten._scaled_dot_product_attention_math(q, k, k, q[..., :7]),
    )


@case(floats(1, 2, 5, 6))
def resizing(x):
    sizes = ({"size": (8, 4)}, {"scale_factor": 2}, {"scale_factor": 1.7})
    return (
        [
            F.interpolate(x, mode=mode, **size)
            for mode in ("nearest", "nearest-exact", "bilinear")
            for size in sizes
        ],
        [F.interpolate(x, (7, 3), mode=mode, align_corners=True) for mode in ("bilinear", "bicubic")],
        [F.interpolate(x[0], 9, mode="linear"), F.interpolate(x[None], (3, 4, 7), mode="trilinear")],
    )


@case(floats(2, 2, 5, 6), floats(2, 3, 4, 2), floats(2, 2, 3), decomposes=False)
def sampling(x, grid, theta):
    options = [("bilinear", "zeros", False), ("nearest", "border", True), ("bicubic", "reflection", False)]
    return (
        [F.grid_sample(x, grid, *option) for option in options],
        [F.grid_sample(x[:, None], grid[:, None, :, :, [0, 1, 0]], "bilinear", "reflection", True)],
        [F.affine_grid(theta, x.shape, corners) for corners in (True, False)],
        [F.interpolate(x, (2, 9), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")],
    )


@case(floats(5, 4), floats(5, 4), torch.tensor([1, 3, -100, 0, 1]), floats(4).abs(), decomposes=False)
def losses(x, y, classes, weight):
    p, signs = y.softmax(1), y.sign()
    names = "mse_loss l1_loss smooth_l1_loss huber_loss soft_margin_loss poisson_nll_loss"
    return (
        each(f"{names} binary_cross_entropy_with_logits cross_entropy", x, p, module=F),
        [
            F.cross_entropy(x, classes, weight, reduction=how, label_smoothing=0.1)
            for how in ("none", "mean", "sum")
        ],
        [
            F.nll_loss(x, classes),
            F.binary_cross_entropy(x.sigmoid(), p, weight),
            F.kl_div(x, p, reduction="sum"),
        ],
        [
            F.hinge_embedding_loss(x, signs),
            F.margin_ranking_loss(x, y, signs),
            F.triplet_margin_loss(x, y, p),
        ],
        F.cosine_embedding_loss(x, y, signs[:, 0]),
    )


@case(floats(2, 3, 4))
class recurrent_layers(nn.Module):
    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.layers = nn.ModuleList(
                [
                    nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True, proj_size=3),
                    nn.GRU(4, 5, bias=False),
                    nn.RNN(4, 5, nonlinearity="relu"),
                ]
            )
            self.cells = nn.ModuleList([nn.LSTMCell(4, 5), nn.GRUCell(4, 5), nn.RNNCell(4, 5)])

    def forward(self, x):
        return [layer(x) for layer in self.layers], [cell(x[0]) for cell in self.cells]


@case(floats(2, 3).abs() + 0.5, floats(4).abs() + 0.5)
def foreach(x, y):
    pair, others = [x, y], [x + 1, y * 2]
    unary = "abs atan ceil cos erf exp floor frac log log1p neg reciprocal round rsqrt sigmoid sign sqrt tanh"
    results = [getattr(torch, f"_foreach_{name}")(pair) for name in unary.split()]
    for name in ("add", "sub", "mul", "div", "maximum", "minimum", "clamp_min", "clamp_max"):
        results += [getattr(torch, f"_foreach_{name}")(pair, other) for other in (others, 1.5, [1.0, 2.0])]
    results += [torch._foreach_pow(pair, 2), torch._foreach_lerp(pair, others, 0.25)]
    torch._foreach_addcmul_(pair, others, others, 0.5)
    torch._foreach_addcdiv_(others, pair, pair, [1.0, 2.0])
    torch._foreach_add_(pair, others, alpha=2)
    torch._foreach_mul_(pair, y[0] + 1)
    torch._foreach_zero_([x[0]])
    torch._foreach_copy_([x[:, 1]], [y[:2]])
    return results, others
