"""Dynamic sizes of 0 and 1, which `torch.export` does not look at."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import harness
import ingot
from architectures import ARCHITECTURES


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


FIRST, SECOND = torch.randn(2, 100).unbind()

# Each with the numbers of rows at which it goes another way than its example.
BRANCHES = {
    "equal": (lambda x: x + 1 if x.shape[0] == 1 else x - 1, [1]),
    "greater": (lambda x: x + 1 if x.size(0) > 1 else x - 1, [0, 1]),
    "empty": (lambda x: x.sum(0) + 1 if x.numel() == 0 else x.sum(0), [0]),
    "truth": (lambda x: x + 1 if x.shape[0] - 1 else x - 1, [1]),
    "shape": (lambda x: x + 1 if x.shape == (1, 3) else x - 1, [1]),
    "derived": (lambda x: x + 1 if x.flatten().shape[0] < 4 else x - 1, [0, 1]),
    "fraction": (lambda x: x + 1 if x.shape[0] * 0.5 < 1 else x - 1, [0, 1]),
    "compound": (lambda x: x + 1 if (x.shape[0] == 1) | (x.shape[0] == 0) else x - 1, [0, 1]),
    "constant": (lambda x: x.sum() + (FIRST if x.shape[0] == 1 else SECOND), [1]),
    "nesting": (lambda x: [x + 1] if x.shape[0] == 1 else x + 1, [1]),
    "operand_of_cond": (
        lambda x: torch.cond(x.sum() < 1e9, lambda x: x + 1 if x.shape[0] == 1 else x - 1, torch.neg, (x,)),
        [1],
    ),
    "size_of_a_slice": (lambda x: x[:2].sum(0) / len(x[-2:] * 2), [0, 1]),
    "layout": (lambda x: x + 1 if x.t().is_contiguous() else x - 1, [0, 1]),
    "gaps_in_each_row": (lambda x: x + 1 if x[:, ::2].is_contiguous() else x - 1, [0]),
    "slice": (lambda x: x[:2].mean(1) * x.shape[0], []),
    "same_graph": (lambda x: x + 1 if x.shape[0] > 1 else x + 1, []),  # noqa: RUF034
    "same_at_that_size": (lambda x: x + (FIRST[:3][None] if x.shape[0] == 1 else FIRST[:3].expand_as(x)), []),
    "cond": (lambda x: torch.cond(x.shape[0] == 1, torch.sin, torch.cos, (x,)), []),
    "largest": (lambda x: x * max(x.shape[0], 2), []),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_on_a_small_size_is_followed_or_refused(name):
    function, refused = BRANCHES[name]
    model = compile_for_any_rows(function)
    for rows in (0, 1, 2, 7):
        x = torch.randn(rows, 3)
        if rows in refused:
            with pytest.raises(ingot.Error, match=r"branches on that in (test_small_sizes.py:|a function)"):
                model(x)
        else:
            torch.testing.assert_close(model(x), function(x))


def test_only_the_sizes_that_take_another_branch_are_refused(tmp_path):
    def function(x, y):
        return x.sum() + y.sum() + (1 if x.shape[0] == 1 and y.shape[0] == 1 else 0)

    shapes = ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    ingot.capture(function, torch.ones(3), torch.ones(4), dynamic_shapes=shapes).save(tmp_path / "model.fx")
    model = ingot.compile(tmp_path / "model.fx")
    assert [model(torch.ones(n), torch.ones(m)).item() for n, m in ((1, 5), (5, 1))] == [6, 6]
    with pytest.raises(ingot.Error, match="branches on that"):
        model(torch.ones(1), torch.ones(1))


def test_causal_attention_may_be_switched_off_for_one_query_with_one_key():
    def function(q, k):
        return F.scaled_dot_product_attention(q, k, k, is_causal=bool(q.shape[1] > 1))

    shapes = ({1: Dim.DYNAMIC}, {1: Dim.DYNAMIC})
    model = ingot.compile(function, torch.ones(2, 3, 4), torch.ones(2, 5, 4), dynamic_shapes=shapes)
    q, k = torch.randn(2, 1, 4), torch.randn(2, 6, 4)
    torch.testing.assert_close(model(q, k[:, :1]), function(q, k[:, :1]))
    with pytest.raises(ingot.Error, match="branches on that"):
        model(q, k)


@pytest.mark.parametrize(
    ("name", "given"),
    [("bert_classifier", ["input_ids", "attention_mask"]), ("mistral", ["input_ids"])],
    ids=["encoder", "decoder_without_mask"],
)
def test_a_transformer_takes_one_row_or_one_token(name, given):
    def inputs(*sizes):
        return {key: value for key, value in architecture.inputs(*sizes).items() if key in given}

    architecture = ARCHITECTURES[name]
    module, _ = architecture.build()
    graph = ingot.capture(module, **inputs(2, 11), dynamic_shapes=architecture.dynamic_shapes(given))
    assert "branches on that" not in str(graph)
    model = ingot.compile(graph)
    for case in (inputs(1, 1), inputs(1, 6), inputs(3, 1)):
        harness.assert_model_matches({"out": model(**case).logits}, {"out": module(**case).logits})


def test_softmax_along_a_dynamic_size_of_zero_is_refused():
    model = compile_for_any_rows(lambda x: x.softmax(0))
    with pytest.raises(ingot.Error, match="empty dimension 0"):
        model(torch.randn(0, 3))


def test_a_refused_operator_in_an_autocast_block_names_its_line(tmp_path):
    class Mixed(torch.nn.Module):
        def forward(self, x):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return torch.linalg.ldl_factor(x)[0] @ x

    path = harness.save(harness.export(Mixed(), torch.randn(3, 3)), tmp_path / "model.pt2")
    message = harness.ingot("compile", path, status=1).stderr
    assert "linalg_ldl_factor" in message
    assert "test_small_sizes.py:" in message
