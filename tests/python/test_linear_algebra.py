"""Factorizations, on the matrices that PyTorch's samples lack: large, dynamic, singular and badly scaled."""

import pytest
import torch
from torch import linalg
from torch.testing import assert_close

import harness
import ingot


def noise(*sizes, dtype=torch.float64):
    return torch.randn(sizes, dtype=dtype, generator=torch.Generator().manual_seed(sum(sizes)))


def solving(a):
    positive = a @ a.mT + torch.eye(a.shape[-1], dtype=a.dtype)
    factors = linalg.cholesky(positive), *linalg.qr(a), *linalg.lu(a), linalg.eigvalsh(positive)
    return factors, linalg.solve(a, a.mT + 1), linalg.slogdet(a), linalg.svdvals(a), linalg.matrix_exp(a / 4)


def test_one_artifact_for_any_batch_and_size():
    batch, size = torch.export.Dim("batch"), torch.export.Dim("size", min=2)
    model = ingot.compile(solving, noise(2, 5, 5), dynamic_shapes=({0: batch, 1: size, 2: size},))
    for a in (noise(3, 2, 2), noise(1, 7, 7), noise(2, 48, 48)):
        assert_close(model(a), solving(a), rtol=1e-9, atol=1e-9)


def test_the_interpreter_runs_the_loops():
    harness.check(solving, noise(2, 6, 6, dtype=torch.float32), mode="interpreted")


def test_vectors_are_orthonormal_and_rebuild_hard_matrices():
    low_rank = noise(9, 2) @ noise(2, 9)
    graded = noise(9, 9) * 10.0 ** -torch.arange(9)
    hard = [low_rank, graded, noise(9, 9) * 1e200, noise(9, 9) * 1e-200, torch.eye(9), torch.ones(9, 9)]
    a = torch.stack([*hard, torch.zeros(9, 9)])

    def function(a):
        return linalg.svd(a[..., :7]), linalg.eigh(a + a.mT)

    (u, s, vh), (values, vectors) = ingot.compile(function, a)(a)
    unit = a.abs().amax((1, 2), keepdim=True).clamp(min=1e-300)
    for basis in (u, vh, vectors):
        assert_close(basis.mT @ basis, torch.eye(basis.shape[-1]).to(a).expand_as(basis), rtol=0, atol=1e-12)
    for rebuilt, matrix in [
        (u[..., :7] * s[:, None] @ vh, a[..., :7]),
        (vectors * values[:, None] @ vectors.mT, a + a.mT),
        (s[:, None], linalg.svdvals(a[..., :7])[:, None]),
    ]:
        assert_close(rebuilt / unit, matrix / unit, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("function", "value", "message"),
    [
        (linalg.inv, 1.0, "singular"),
        (linalg.cholesky, -1.0, "positive-definite"),
        (linalg.svdvals, torch.nan, "NaN"),
    ],
)
def test_a_call_fails_where_eager_does(function, value, message):
    model, bad = ingot.compile(lambda a: function(a), torch.eye(5)), torch.full((5, 5), value)
    with pytest.raises(RuntimeError):
        function(bad)
    with pytest.raises(ingot.Error, match=message):
        model(bad)
    assert_close(model(torch.eye(5)), function(torch.eye(5)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, torch.int64])
def test_products_that_are_not_f32(dtype):
    def function(a, b, image, filters):
        return a @ b + 1, torch.conv2d(image, filters, stride=2, groups=2)

    sizes = (2, 37, 19), (19, 21), (2, 6, 11, 13), (20, 3, 3, 3)
    harness.check(function, *[(noise(*each) * 4).to(dtype) for each in sizes])
