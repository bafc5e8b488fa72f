"""The entry points that choose a token, by the rules of transformers' logits processors."""

import torch
from torch import nn

_BITS_OF_ONE = 0x3F800000


def _scores(
    logits: torch.Tensor, history: torch.Tensor, bias: torch.Tensor, penalty: torch.Tensor
) -> torch.Tensor:
    """`history` has the vocabulary's size where there is padding."""
    scores = logits[:, -1]
    vocabulary = scores.shape[1]
    seen = torch.zeros(scores.shape[0], vocabulary + 1, dtype=torch.bool).scatter(1, history, True)
    penalized = torch.where(scores < 0, scores * penalty, scores / penalty)
    return torch.where(seen[:, :vocabulary], penalized, scores) + bias


def _keep_largest(weights: torch.Tensor, amounts: torch.Tensor, needed: torch.Tensor) -> torch.Tensor:
    """Zeroes all but the fewest of the largest weights whose amounts add up to what is needed.

    The bits of floats from 0 to 1 rise with their values, so the threshold is found bit by bit, with no sort.
    """
    bits = weights.view(torch.int32)
    threshold = torch.zeros(weights.shape[0], 1, dtype=torch.int32)
    for bit in reversed(range(_BITS_OF_ONE.bit_length())):
        higher = threshold + (1 << bit)
        total = torch.where(bits >= higher, amounts, 0).sum(1, keepdim=True, dtype=amounts.dtype)
        threshold = torch.where(total >= needed, higher, threshold)
    return torch.where(bits >= threshold.clamp(max=_BITS_OF_ONE), weights, 0)


class Greedy(nn.Module):
    def forward(
        self, logits: torch.Tensor, history: torch.Tensor, bias: torch.Tensor, settings: torch.Tensor
    ) -> torch.Tensor:
        return _scores(logits, history, bias, settings[0]).argmax(1)


class Sample(nn.Module):
    """`settings` are the repetition penalty, the temperature, top-k, top-p and min-p. Draws are in [0, 1)."""

    def forward(
        self,
        logits: torch.Tensor,
        history: torch.Tensor,
        bias: torch.Tensor,
        settings: torch.Tensor,
        draws: torch.Tensor,
    ) -> torch.Tensor:
        penalty, temperature, top_k, top_p, min_p = settings.unbind()
        scores = _scores(logits, history, bias, penalty)
        weights = ((scores - scores.amax(1, keepdim=True)) / temperature).exp()
        torch._assert_async(weights.sum().isfinite(), "the logits hold NaN or leave no token to choose")
        everything = torch.tensor(float("inf"))
        weights = _keep_largest(
            weights, torch.ones((), dtype=torch.int32), torch.where(top_k > 0, top_k, everything)
        )
        needed = torch.where(top_p < 1, top_p * weights.sum(1, keepdim=True), everything)
        weights = _keep_largest(weights, weights, needed)
        sums = torch.where(weights >= min_p, weights, 0).double().cumsum(1)
        return (sums <= draws[:, None] * sums[:, -1:]).sum(1)
