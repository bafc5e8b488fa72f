"""Draws a program's inputs, steps and results."""

import collections

from . import arithmetic, combinations, views, writes
from .program import Program, Rejected, storage_of

_LARGEST = 6000
_FAMILIES = [
    [step for name, step in vars(module).items() if name.startswith("step_")]
    for module in (views, views, writes, writes, arithmetic, arithmetic, combinations)
]


def _draw_input(p):
    sizes = [p.random.choice([1, 2, 3, 4, 4, 6]) for _ in range(p.random.choice([0, 1, 1, 2, 2, 2, 3, 3]))]
    if sizes and p.random.random() < 0.2:
        sizes[-1] = p.random.choice([16, 19, 40])  # Reaches the vector loops and their tails.
    if sizes and p.rows is not None:
        return p.add_input(p.draw([p.rows, *sizes[1:]]), dynamic=True)
    tensor = p.draw(sizes)
    return p.add_input(tensor.permute(p.order(tensor)) if p.random.random() < 0.3 else tensor)


def _shows_unspecified_bits(p):
    """Whether a view of another dtype can see the bits of a NaN, or a zero's undefined sign."""
    dtypes = collections.defaultdict(set)
    for x in p.values:
        dtypes[storage_of(x)].add(x.dtype)
    viewed = [x for x in p.values if x.is_floating_point() and len(dtypes[storage_of(x)]) > 1]
    return any(x.isnan().any() or not (p.knows_signs_of_zeros or x.all()) for x in viewed)


def draw_program(seed, rows=None, most_steps=16):
    """With `rows`, the first size of each input is dynamic, and is that in the example."""
    p = Program(seed, rows)
    p.values = [_draw_input(p) for _ in range(p.random.randint(1, 3))]
    steps, taken = min(p.random.randint(4, 16), most_steps), 0
    while taken < steps:
        step = p.random.choice(p.random.choice(_FAMILIES))
        recent = p.values[-3:] if p.random.random() < 0.5 else p.values
        try:
            result = step(p, p.random.choice(recent))
        except Rejected:
            continue
        if result is not None and result.numel() <= _LARGEST and all(result is not x for x in p.values):
            p.values.append(result)
        if _shows_unspecified_bits(p):
            return draw_program(seed, rows, taken)
        taken += 1
    results = [p.values[-1], *p.random.sample(p.values, min(len(p.values), 2))]
    p.results = {p.name_of(x): x for x in results}
    return p
