"""`ingot opt` keeps the results of random programs that write to inputs which overlap in memory."""

import copy
import itertools
import random

import torch
from torch import nn

import harness

STEPS = 14
# Each takes the module and two square matrices, and gives one. Most are what some pass looks for.
READS = [
    lambda m, a, b: a.t(),
    lambda m, a, b: a.t().t(),
    lambda m, a, b: a[:],
    lambda m, a, b: a.clone(),
    lambda m, a, b: a * 1,
    lambda m, a, b: a.t().contiguous().view(16).view(4, 4).sin(),
    lambda m, a, b: a.sin(),
    lambda m, a, b: a.relu(),
    lambda m, a, b: a.sigmoid(),
    lambda m, a, b: a.cos().relu_(),
    lambda m, a, b: a + b,
    lambda m, a, b: a * b.tanh(),
    lambda m, a, b: m.first(a).sin(),
    lambda m, a, b: m.second(a).sin(),
    lambda m, a, b: a.slice_scatter(b[:2] + 1, 0, 2, 4),
    lambda m, a, b: torch.zeros(4, 4),
]
WRITES = [
    lambda m, a, b: a.add_(1),
    lambda m, a, b: a.mul_(b.cos()),
    lambda m, a, b: a.copy_(b.clone()),
    lambda m, a, b: (a[1:3].sub_(2), a)[1],
    lambda m, a, b: a.index_copy_(0, torch.arange(2), b[2:] * 2),
]
# Where each input starts in one block of memory: apart, the same, and partly the same.
STARTS = [(0, 16, 32), (0, 0, 0), (0, 4, 8), (9, 0, 9)]


class Program(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.seed = seed
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("state", torch.randn(4, 4))

    def forward(self, x, y, z):
        draw, values, steps = random.Random(self.seed), [x, y, z, self.state], []
        for _ in range(STEPS):
            # Repeated steps and early values bring equal calls with a write between them.
            if steps and draw.random() < 0.25:
                step = draw.choice(steps)
            else:
                operands = [draw.choice(values[: draw.choice([4, None])]) for _ in range(2)]
                step = draw.choice(WRITES if draw.random() < 0.3 else READS), *operands
            steps.append(step)
            values.append(step[0](self, *step[1:]))
        return sum(draw.sample(values[4:], 8)), values[-1] * values[draw.randrange(3)]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(300 if metafunc.config.getoption("--exhaustive") else 12))


@torch.no_grad()
def outcome(module, starts, passes_state):
    module, memory = copy.deepcopy(module), torch.linspace(-2, 2, 48)
    inputs = [memory[start : start + 16].view(4, 4) for start in starts]
    if passes_state:
        inputs[1] = module.state
    return [module(*inputs) for _ in range(2)], memory, getattr(module, "state", None)


def test_inputs_may_overlap_each_other_and_state(seed, decompose, tmp_path):
    torch.manual_seed(seed)
    model = Program(seed)
    program = harness.export(model, *(torch.ones(4, 4) for _ in range(3)), decompose=decompose)
    harness.ingot("opt", harness.save(program, tmp_path / "m.pt2"), "-o", tmp_path / "o.pt2")
    # Decomposing moves the writes to the end, so PyTorch's own program then differs from the model.
    original = program.module() if decompose else model
    optimized = torch.export.load(tmp_path / "o.pt2").module()
    # A buffer that is only read is a weight, and one that is written back is the program's alone.
    first_state = model.state.clone()
    is_state = not decompose and not torch.equal(outcome(model, STARTS[0], False)[2], first_state)
    for case in itertools.product(STARTS, [False, True] if is_state else [False]):
        actual, expected = outcome(optimized, *case), outcome(original, *case)
        torch.testing.assert_close(
            actual if hasattr(optimized, "state") else actual[:2],
            expected if hasattr(optimized, "state") else expected[:2],
            rtol=1e-4,
            atol=1e-4,
            msg=lambda text, case=case: f"{case}: {text}",
        )
