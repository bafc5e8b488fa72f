"""Records calls as lines of graph text while PyTorch runs them."""

import math
import random
from typing import NamedTuple

import torch

from .data import FLOATS, INTEGERS, draw_number, draw_tensor

aten = torch.ops.aten


class Rejected(Exception):
    """The step that was drawn does not suit the values at hand."""


def require(condition):
    if not condition:
        raise Rejected


def overlaps_itself(tensor):
    if tensor.is_contiguous():
        return False
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return torch.arange(reach + 1).as_strided(tensor.shape, tensor.stride()).unique().numel() < tensor.numel()


def storage_of(tensor):
    return tensor.untyped_storage()._cdata


class Estimate(NamedTuple):
    """A result that may differ from `eager`'s, or else from the f64 `truth`, by `error`."""

    eager: torch.Tensor
    truth: torch.Tensor
    error: torch.Tensor


class Program:
    def __init__(self, seed, rows):
        self.seed = seed
        self.rows = rows
        self.random = random.Random(seed)
        self.dtypes = [self.random.choice(FLOATS + FLOATS + INTEGERS)] * 3
        self.dtypes.append(self.random.choice(FLOATS + INTEGERS))
        self.lines = []
        self.inputs, self.final_inputs, self.weights = {}, {}, {}
        self.dynamic_inputs = set()
        self.values = []
        self.results, self.estimates = {}, {}
        # Engines may disagree on the sign of a zero that a maximum or a sum gives.
        self.knows_signs_of_zeros = True
        self._names = {}

    def name_of(self, value):
        return self._names[id(value)][0]

    def _name(self, value):
        # The value is kept so that its id stays its own. One that has a name goes on under it.
        name = f"s{self.seed}_{len(self._names)}"
        return self._names.setdefault(id(value), (name, value))[0]

    def add_input(self, tensor, dynamic=False):
        name = self._name(tensor)
        self.inputs[name], self.final_inputs[name] = tensor.clone(), tensor
        if dynamic:
            self.dynamic_inputs.add(name)
        return tensor

    def add_weight(self, tensor):
        self.weights[self._name(tensor)] = tensor
        return tensor

    def draw(self, sizes, dtype=None):
        return draw_tensor(self.random, sizes, dtype or self.random.choice(self.dtypes))

    def _spell(self, value):
        if isinstance(value, torch.Tensor):
            return self.name_of(value)
        if isinstance(value, list):
            return f"[{', '.join(map(self._spell, value))}]"
        return repr(value)

    def call(self, operator, *args, **kwargs):
        spelled = [*map(self._spell, args), *(f"{key} = {self._spell(x)}" for key, x in kwargs.items())]
        try:
            result = operator(*args, **kwargs)
        except (RuntimeError, TypeError, OverflowError) as error:
            raise Rejected from error
        is_new = result is not None and id(result) not in self._names
        name = self._name(result) if is_new else f"s{self.seed}_step{len(self.lines)}"
        self.lines.append(f"{name} = torch.ops.{operator}({', '.join(spelled)})")
        return result

    def call_losing_signs(self, operator, *args, **kwargs):
        result = self.call(operator, *args, **kwargs)
        self.knows_signs_of_zeros &= not result.is_floating_point() or bool(result.all())
        return result

    def estimate(self, operator, *args, scale=None):
        """Adds a result whose rounding errors are relative to `scale(*args)`, or to its largest value."""
        eager = self.call(operator, *args)
        wide = [x.double() if isinstance(x, torch.Tensor) else x for x in args]
        truth = operator(*wide)
        if scale is None:
            magnitude = truth.abs().nan_to_num(0, 0, 0).max()
        else:
            magnitude = scale(*(x.abs() if isinstance(x, torch.Tensor) else x for x in wide))
        summed = torch.finfo(torch.promote_types(eager.dtype, torch.float32))
        stored = torch.finfo(eager.dtype)
        eagers_error = (eager - truth).abs().nan_to_num(0, 0, 0).max() if scale is None else 0
        error = 128 * summed.eps * magnitude + 2 * stored.eps * truth.abs() + 4 * eagers_error + stored.tiny
        self.estimates[self.name_of(eager)] = Estimate(eager, truth, error.nan_to_num(0, 0, 0))

    def order(self, x):
        return self.random.sample(range(x.dim()), x.dim())

    def dim(self, x):
        require(x.dim() > 0 and x.numel() > 0)
        return self.random.randrange(x.dim())

    def below(self, limit):
        """Uses the generator alike for any limit, so that a seed gives like programs for any rows."""
        return int(self.random.random() * limit)

    def two_dims(self, x):
        require(x.dim() > 1)
        return self.random.sample(range(x.dim()), 2)

    def number(self):
        return draw_number(self.random)

    def positions(self, size):
        """Distinct indices below `size`."""
        return self.call(aten.arange.start_step, self.below(size), -1, -self.random.randint(1, 2))

    def like(self, sizes):
        """Some value, fitted to `sizes`."""
        count = math.prod(sizes)
        if fitting := [x for x in self.values if list(x.shape) == list(sizes)]:
            return self.random.choice(fitting)
        other = self.random.choice(self.values)
        require(other.numel() > 0)
        if other.numel() < count:
            return self.call(
                aten.expand.default, self.call_losing_signs(aten.amax.default, other), list(sizes)
            )
        start = self.below(other.numel() - count + 1)
        part = self.call(aten.narrow.default, self.call(aten.reshape.default, other, [-1]), 0, start, count)
        return self.call(aten.reshape.default, part, list(sizes))

    def operand(self, x):
        """What `x` is combined with: its like, a number, or a tensor without dimensions of any dtype."""
        kind = self.random.random()
        if kind < 0.5:
            return self.like(x.shape)
        if kind < 0.8:
            return self.number()
        scalar = torch.tensor(self.number(), dtype=torch.float64).clamp(-1e9, 1e9)
        dtype = self.random.choice(FLOATS + INTEGERS)
        scalar = (scalar if dtype.is_floating_point else scalar.long()).to(dtype)
        return self.random.choice([self.add_input, self.add_weight])(scalar)

    def source(self, written, sizes=None):
        """PyTorch leaves a write from overlapping memory undefined, so such a source is cloned."""
        require(not overlaps_itself(written))
        source = self.like(written.shape if sizes is None else sizes)
        return self.call(aten.clone.default, source) if storage_of(source) == storage_of(written) else source

    def cast(self, x, dtype):
        """A float that an integer type cannot hold has no defined conversion."""
        if x.is_floating_point() and not dtype.is_floating_point and dtype != torch.bool:
            limits = torch.iinfo(dtype)
            require(((x.double() > limits.min - 1.0) & (x.double() < limits.max)).all())
        return x if x.dtype == dtype else self.call(aten._to_copy.default, x, dtype=dtype)
