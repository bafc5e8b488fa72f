"""Dynamic sizes of 0 and 1, which `torch.export` does not look at."""

import pytest
import torch
from torch.export import Dim

import harness
import ingot


def compile_for_any_rows(function):
    return ingot.compile(function, torch.randn(5, 3), dynamic_shapes=({0: Dim("n", min=0, max=64)},))


def write_through_reshape(x):
    h = x * 2
    h.t().reshape(-1).relu_()
    return h


def write_through_contiguous(x):
    h = x * 2
    h[:, :2].contiguous().zero_()
    return h


def write_after_flatten(x):
    h = x * 2
    flat = h[:, :2].flatten()
    h.add_(1)
    return flat


@pytest.mark.parametrize("function", [write_through_reshape, write_through_contiguous, write_after_flatten])
def test_a_copy_that_would_be_a_view_at_size_one_is_refused_there(function):
    model = compile_for_any_rows(function)
    x = torch.randn(4, 3)
    torch.testing.assert_close(model(x), function(x))
    with pytest.raises(ingot.Error, match="a view rather than a copy"):
        model(x[:1])


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_operators_over_an_empty_or_single_row(rows):
    def function(x):
        return x.softmax(1), x.sum(0), x.roll(2, 0), x.t().reshape(-1) + 1

    x = torch.randn(rows, 3)
    torch.testing.assert_close(compile_for_any_rows(function)(x), function(x))


def test_softmax_along_a_dynamic_size_of_zero_is_refused():
    model = compile_for_any_rows(lambda x: x.softmax(0))
    with pytest.raises(ingot.Error, match="empty dimension 0"):
        model(torch.randn(0, 3))


def test_a_refused_operator_in_an_autocast_block_names_its_line(tmp_path):
    class Mixed(torch.nn.Module):
        def forward(self, x):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return torch.linalg.matrix_exp(x) @ x

    path = harness.save(harness.export(Mixed(), torch.randn(3, 3)), tmp_path / "model.pt2")
    message = harness.ingot("compile", path, status=1).stderr
    assert "linalg_matrix_exp" in message
    assert "test_small_sizes.py:" in message
