"""The operators that have algorithms of their own, at the sizes and values where those take over."""

import pytest
import torch
from torch.testing import assert_close

import ingot

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    -2.0,
    3.0,
    -3.0,
    0.5,
    1e-40,
    1e30,
    -1e30,
    torch.inf,
    -torch.inf,
    torch.nan,
]
UNARY = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "erf",
    "erfc",
]


def seeded(*sizes, dtype=torch.float64):
    return torch.randn(sizes, dtype=dtype, generator=torch.Generator().manual_seed(0))


def assert_within_units(actual, exact, units, name):
    info = torch.finfo(actual.dtype)
    rounded = exact.to(actual.dtype)
    limits = {"rtol": units * info.eps, "atol": units * info.tiny * info.eps, "equal_nan": True}
    assert_close(actual, rounded, **limits, msg=lambda text: f"{name}: {text}")
    assert (actual.signbit() == rounded.signbit())[~rounded.isnan()].all(), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_transcendental_functions_are_within_a_few_units(dtype):
    spread = seeded(8, 500) * torch.tensor([1e-9, 1e-3, 0.3, 1, 3, 10, 30, 1e5])[:, None]
    x = torch.cat([spread.flatten(), 1 + spread[1], torch.tensor(SPECIAL).double()]).to(dtype)
    results = ingot.compile(lambda x: [getattr(x, name)() for name in UNARY], x)(x)
    for name, result in zip(UNARY, results, strict=True):
        assert_within_units(result, getattr(x.double(), name)(), 6, name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions_of_two_floats(dtype):
    values = torch.cat([seeded(60) * 6, torch.tensor(SPECIAL).double()]).to(dtype)
    a, b = torch.cartesian_prod(values, values).T.contiguous()
    results = ingot.compile(lambda a, b: (a.atan2(b), a.pow(b), a.fmod(b)), a, b)(a, b)
    for name, result, units in zip(("atan2", "pow", "fmod"), results, (4, 1, 0), strict=True):
        assert_within_units(result, getattr(a.double(), name)(b.double()), units, name)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_integer_division_at_every_magnitude(dtype):
    info = torch.iinfo(dtype)
    values = [
        sign * ((1 << bits) + step)
        for bits in range(1, info.bits - 1, 3)
        for step in (-1, 0, 1)
        for sign in (1, -1)
    ]
    a, b = torch.cartesian_prod(
        *[torch.tensor([*values, info.max, info.min + 1], dtype=dtype)] * 2
    ).T.contiguous()

    def function(a, b):
        return a % b, a // b, a.fmod(b), a % 7, a // -3

    assert_close(ingot.compile(function, a, b)(a, b), function(a, b))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8])
def test_sorting_and_selecting_long_rows(dtype):
    def function(x):
        ends = (
            x.topk(5).values,
            x.topk(900, largest=False).values,
            x.kthvalue(2000).values,
            x.median(1).values,
        )
        return (
            x.argsort(stable=True),
            x.argsort(dim=0, descending=True, stable=True),
            ends,
            x.argmax(1),
            x.argmin(1),
        )

    scales = torch.tensor([0, 1, 50, 1e17, 50]).double()[:, None]
    x = (seeded(5, 3001) * scales).round(decimals=1).abs() * (seeded(3001).sign() if dtype.is_signed else 1)
    if dtype.is_floating_point:
        x[4, 100 : 100 + 2 * len(SPECIAL)] = torch.tensor(SPECIAL * 2)
    x = x.to(dtype)
    assert_close(ingot.compile(function, x)(x), function(x), rtol=0, atol=0, equal_nan=True)


def test_membership_among_many():
    candidates = torch.cat([seeded(300).round(decimals=1), torch.tensor(SPECIAL).double()])
    x = torch.cat([(seeded(500) * 3).round(decimals=1), torch.tensor(SPECIAL).double()])
    assert_close(
        ingot.compile(lambda a, b: torch.isin(a, b), x, candidates)(x, candidates),
        (x[:, None] == candidates).any(1),
    )


def test_transposing_any_sizes():
    def function(x, y):
        return x.transpose(0, 2).contiguous(), x.mT + y[..., None] * x.mT.flip(0)

    sizes = ({0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}, None)
    model = ingot.compile(function, torch.ones(3, 4, 5), torch.ones(1), dynamic_shapes=sizes)
    for shape in ((2, 16, 32), (19, 41, 23), (3, 2, 7)):
        inputs = seeded(*shape).float(), torch.tensor([2.0])
        assert_close(model(*inputs), function(*inputs))


@pytest.mark.parametrize("width", [64, 70, 1280])
def test_bags_and_columns_of_wide_rows(width):
    def function(table, indices, offsets):
        bags = [
            torch.nn.functional.embedding_bag(indices, table, offsets, mode=mode, include_last_offset=last)
            for mode, last in (("sum", False), ("mean", False), ("mean", True), ("max", False))
        ]
        return bags, table.sum(0), table[:40].amax(0) + 1

    inputs = seeded(1024, width).float(), torch.arange(300) * 7 % 1024, torch.tensor([0, 0, 5, 200, 300])
    model = ingot.compile(function, *inputs)
    assert_close(model(*inputs), function(*inputs), rtol=1e-4, atol=1e-4)
    inputs[1][-1] = 1024
    with pytest.raises(ingot.Error, match="1024"):
        model(*inputs)


def test_large_products_of_transposed_inputs():
    def function(a, b):
        return a.T @ b, a.view(3, 50, 131).permute(2, 0, 1).flatten(1) @ b

    inputs = seeded(150, 131).float(), seeded(150, 139).float()
    assert_close(ingot.compile(function, *inputs)(*inputs), function(*inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_nonzero_at_any_length(share):
    model = ingot.compile(
        lambda x: x.nonzero(), torch.ones(3, 5), dynamic_shapes=({1: torch.export.Dim.DYNAMIC},)
    )
    for length in (2, 32, 1001):
        x = (seeded(3, length).sigmoid() < share).float()
        assert torch.equal(model(x), x.nonzero())
