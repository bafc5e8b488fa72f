"""Attention that is written out by hand becomes one primitive, and keeps eager's NaNs."""

import pytest
import torch
import torch.nn.functional as F

import harness

NAN, INF = float("nan"), float("inf")
PASSES = "decompose,functionalize,simplify,cse,fold-constants,simplify,fuse-attention"


def additive(keep, hidden=-INF):
    return torch.where(keep, 0.0, hidden)


def causal(q, k):
    return torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril()


def in_three_dimensions(q, k, v, keep):
    scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT).unflatten(0, q.shape[:2]) + additive(keep)
    return torch.bmm(scores.flatten(0, 1).softmax(-1), v.flatten(0, 1))


def in_windows(q, k, v, keep):
    scores = (q @ k.mT).unflatten(0, (1, 2)) + additive(keep, -100.0)[None]
    return scores.flatten(0, 1).softmax(-1) @ v


def unwrapped_softmax(q, k, v, keep):
    scores = q @ k.mT
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


FUSED = {
    "plain": lambda q, k, v, keep: (q @ k.mT / 3).softmax(-1) @ v,
    "one_matrix": lambda q, k, v, keep: (q[0, 0] @ k[0, 0].T).softmax(-1) @ v[0, 0],
    "shared_keys": lambda q, k, v, keep: (q @ k[:, :1].mT).softmax(-1) @ v[:, :1],
    "added": lambda q, k, v, keep: (additive(keep) + 0.3 * (q @ k.mT)).softmax(-1) @ v,
    "added_then_scaled": lambda q, k, v, keep: ((q @ k.mT - additive(keep, 4.0)) * 0.25).softmax(-1) @ v,
    "two_small_constants": lambda q, k, v, keep: (
        ((q @ k.mT + torch.arange(53) / 9 + additive(causal(q, k), -100.0)) * 0.3).softmax(-1) @ v
    ),
    "two_factors": lambda q, k, v, keep: (q @ k.mT / 3 * 0.7).softmax(-1) @ v,
    "added_causal": lambda q, k, v, keep: (q @ k.mT + additive(causal(q, k))).softmax(-1) @ v,
    "filled": lambda q, k, v, keep: (q @ k.mT).masked_fill(~keep, -INF).softmax(-1) @ v,
    "filled_finite": lambda q, k, v, keep: (q @ k.mT).masked_fill(~keep, -1e4).softmax(-1) @ v,
    "padded_keys": lambda q, k, v, keep: (q @ k.mT).masked_fill(~keep[:, :, :1], -INF).softmax(-1) @ v,
    "chosen_then_added": lambda q, k, v, keep: (
        (torch.where(causal(q, k), q @ k.mT, -1e30) + additive(keep, -1e30)).softmax(-1) @ v
    ),
    "safe": lambda q, k, v, keep: torch.ops.aten._safe_softmax(q @ k.mT + additive(keep), -1) @ v,
    "three_dimensions": in_three_dimensions,
    "windows": in_windows,
    "unwrapped_softmax": unwrapped_softmax,
}


def returning_weights(q, k, v, keep):
    weights = (q @ k.mT).softmax(-1)
    return weights @ v, weights


LEFT_ALONE = {
    "returning_weights": returning_weights,
    "over_queries": lambda q, k, v, keep: (q @ k.mT).softmax(-2) @ v,
    "capped": lambda q, k, v, keep: (q @ k.mT).tanh().softmax(-1) @ v,
    "added_and_taken": lambda q, k, v, keep: (
        (q @ k.mT + additive(keep, 1e9) - additive(keep, 1e9)).softmax(-1) @ v
    ),
    "added_then_scaled": lambda q, k, v, keep: ((q @ k.mT + additive(keep, -1e9)) * 0.3).softmax(-1) @ v,
    "scaled_and_back": lambda q, k, v, keep: (q @ k.mT * 1e38 / 1e38).softmax(-1) @ v,
    "negated": lambda q, k, v, keep: (additive(keep) - q @ k.mT).softmax(-1) @ v,
}


def inputs(queries):
    """One row is fully masked, and one head has a NaN in a key that only some queries see."""
    torch.manual_seed(0)
    q, k, v = torch.randn(2, 3, queries, 8), torch.randn(2, 3, 53, 8), torch.randn(2, 3, 53, 5)
    keep = torch.rand(2, 1, queries, 53) > 0.3
    keep[1, :, 1] = False
    k[0, 1, 1, 0] = NAN
    return q, k, v, keep


def check(forms, fused, mode, decompose, queries, folder):
    def model(*tensors):
        # Distinct queries keep the forms from sharing their scores.
        return {name: form(tensors[0] + i / 64, *tensors[1:]) for i, (name, form) in enumerate(forms.items())}

    tensors = inputs(queries)
    program = harness.export(model, *tensors, decompose=decompose)
    text = harness.ingot("opt", harness.save(program, folder / "model.pt2"), "--passes", PASSES).stdout
    assert text.count("prim.attention(") == (len(forms) if fused else 0)
    actual = harness.run(program, harness.name_inputs(program, *tensors), mode)
    harness.assert_elements_match(actual, harness.flatten(model(*tensors)))


@pytest.mark.parametrize("queries", [2, 19], ids=["plain_loops", "tiled"])
def test_written_attention_is_fused(decompose, queries, tmp_path):
    check(FUSED, True, "compiled", decompose, queries, tmp_path)


def test_decomposed_scaled_dot_product_attention_is_fused(tmp_path):
    forms = {
        "masked": F.scaled_dot_product_attention,
        "grouped": lambda q, k, v, keep: F.scaled_dot_product_attention(
            q, k[:, :1], v[:, :1], enable_gqa=True
        ),
    }
    check(forms, True, "compiled", True, 19, tmp_path)


def test_fused_graph_is_interpreted_alike(tmp_path):
    tensors = inputs(4)
    for form in (FUSED["filled"], FUSED["safe"]):
        program = harness.export(form, *tensors)
        fused = tmp_path / "fused.fx"
        harness.ingot("opt", harness.save(program, tmp_path / "model.pt2"), "--passes", PASSES, "-o", fused)
        actual = harness.run_file(fused, harness.name_inputs(program, *tensors), "--interpret")
        harness.assert_elements_match(actual, {"out": form(*tensors)})


def test_other_formulas_are_left_alone(tmp_path):
    check(LEFT_ALONE, False, "compiled", False, 19, tmp_path)
