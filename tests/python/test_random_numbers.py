"""Seeded random numbers: their distributions, and what fixes them."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops import while_loop

import ingot

COUNT = 200_000
WEIGHTS = torch.tensor([0.1, 0.0, 0.6, 0.3])


def samples(x):
    return {
        "rand": torch.rand(COUNT),
        "rand_half": torch.rand_like(x, dtype=torch.bfloat16),
        "randn": torch.randn_like(x),
        "randint": torch.randint(-3, 7, (COUNT,)),
        "uniform": x.clone().uniform_(-2, 4),
        "normal": torch.normal(x, 3.0),
        "exponential": x.clone().exponential_(2),
        "geometric": x.clone().geometric_(0.25),
        "log_normal": x.clone().log_normal_(0, 0.25),
        "cauchy": x.clone().cauchy_(1, 2).clamp(-5, 5),
        "bernoulli": torch.bernoulli(x * 0.3),
        "dropout": F.dropout(x, 0.25),
        "alpha_dropout": F.alpha_dropout(torch.randn(COUNT), 0.3, training=True),
        "rrelu": F.rrelu(-x, training=True),
        "with_replacement": torch.multinomial(WEIGHTS, COUNT, replacement=True),
        "without_replacement": torch.multinomial(WEIGHTS.expand(COUNT // 2, 4), 2)[:, 1],
    }


def test_distributions_are_pytorchs():
    x = torch.ones(COUNT)
    torch.manual_seed(0)
    expected, actual = samples(x), ingot.compile(samples, x)(x)
    for name, theirs in expected.items():
        ours = actual[name]
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        # Kolmogorov and Smirnov's distance, against its limit at a level of 1e-6.
        a, b = (values.double().round(decimals=5).sort().values for values in (ours, theirs))
        points = torch.arange(1, 16) / 16 - 1e-6 if name == "rand_half" else b
        distance = (
            (torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True))
            .abs()
            .max()
        )
        assert distance / len(a) < 2.7 * math.sqrt(2 / len(a)), name
    assert abs(torch.corrcoef(torch.stack([actual["rand"], actual["uniform"]]))[0, 1]) < 0.01


def test_seed_fixes_the_numbers_whatever_the_threads():
    def function(x):
        return x + torch.rand(COUNT), torch.randperm(50)

    x = torch.zeros(COUNT)
    model, alone = ingot.compile(function, x), ingot.compile(function, x, threads=1)
    first, order = model(x)
    assert sorted(order.tolist()) == list(range(50)) != order.tolist()
    assert not torch.equal(alone(x)[0], first)
    assert not torch.equal(model(x)[0], first)
    model.reset()
    assert torch.equal(model(x)[0], first)
    model.seed(7)
    seeded = model(x)[0]
    assert not torch.equal(seeded, first)
    alone.seed(7)
    assert torch.equal(alone(x)[0], seeded)
    model.reset()
    assert torch.equal(model(x)[0], seeded)


def test_each_trip_of_a_loop_draws_anew():
    def function(x):
        def body(i, rows):
            return i + 1, torch.cat([rows[1:], torch.rand(1, 8)])

        return torch.cat([while_loop(lambda i, _: i < 3, body, (torch.tensor(0), x))[1], torch.rand(1, 8)])

    x = torch.zeros(3, 8)
    assert len(ingot.compile(function, x)(x).unique()) == 32


def test_bad_probabilities_are_an_error():
    with pytest.raises(ingot.Error, match="must not all be zero"):
        ingot.compile(lambda p: torch.multinomial(p, 1), WEIGHTS)(WEIGHTS * 0)
