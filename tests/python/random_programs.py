"""Seeded programs of views and in-place writes, run in PyTorch as they are made and written as graph text.

All values are small integers, so every engine must give exactly the same numbers.
"""

import itertools
import math
import random

import torch

aten = torch.ops.aten
_LARGEST = 2000
_SHORT_NAMES = {torch.float32: "f32", torch.int64: "i64"}


class Rejected(Exception):
    """The step that was drawn does not suit the values at hand."""


def _require(condition):
    if not condition:
        raise Rejected


def _overlaps_itself(tensor):
    places = itertools.product(*map(range, tensor.shape))
    offsets = {sum(i * stride for i, stride in zip(place, tensor.stride(), strict=True)) for place in places}
    return len(offsets) != tensor.numel()


def _storage(tensor):
    return tensor.untyped_storage()._cdata


class Program:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.dtype = self.random.choice([torch.float32, torch.float32, torch.int64])
        self.lines = []
        self.names = {}
        self.values = [self._name(self._make_input()) for _ in range(self.random.randint(1, 3))]
        self.final_inputs = {self.names[id(x)][0]: x for x in self.values}
        self.inputs = {name: x.clone() for name, x in self.final_inputs.items()}
        self._take_steps(self.random.randint(4, 16))
        results = self.random.sample(self.values, min(len(self.values), 3))
        self.results = {self.names[id(x)][0]: x for x in results}

    def _make_input(self):
        sizes = [self.random.choice([1, 2, 3, 4, 4, 6]) for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.2:
            sizes[-1] = self.random.choice([16, 19, 40])  # Reaches the vector loops and their tails.
        numbers = [self.random.randint(-9, 9) for _ in range(math.prod(sizes))]
        tensor = torch.tensor(numbers, dtype=self.dtype).view(sizes)
        return tensor.permute(self._order(tensor)) if self.random.random() < 0.3 else tensor

    def _take_steps(self, count):
        kinds = [_VIEWS, _VIEWS, _WRITES, _WRITES, _VALUES]
        while count and all(x.numel() == 0 or x.abs().max() <= _LARGEST for x in self.values):
            step = self.random.choice(self.random.choice(kinds))
            recent = self.values[-3:] if self.random.random() < 0.5 else self.values
            try:
                result = step(self, self.random.choice(recent))
            except Rejected:
                continue
            count -= 1
            if result is not None and result.numel() <= 2000 and all(result is not x for x in self.values):
                self.values.append(result)

    def _name(self, value):
        # The value is kept so that its id stays its own.
        self.names.setdefault(id(value), (f"s{self.seed}_{len(self.names)}", value))
        return value

    def _spell(self, value):
        if isinstance(value, torch.Tensor):
            return self.names[id(value)][0]
        if isinstance(value, list):
            return f"[{', '.join(map(self._spell, value))}]"
        return repr(value)

    def call(self, operator, *args, **kwargs):
        spelled = [*map(self._spell, args), *(f"{key} = {self._spell(x)}" for key, x in kwargs.items())]
        result = operator(*args, **kwargs)
        # A result that is one of the arguments goes on under its old name.
        name = f"s{self.seed}_step{len(self.lines)}"
        if result is not None:
            self.names.setdefault(id(result), (name, result))
        self.lines.append(f"{name} = torch.ops.{operator}({', '.join(spelled)})")
        return result

    def _order(self, x):
        return self.random.sample(range(x.dim()), x.dim())

    def _dim(self, x):
        _require(x.dim() > 0 and x.numel() > 0)
        return self.random.randrange(x.dim())

    def _two_dims(self, x):
        _require(x.dim() > 1)
        return self.random.sample(range(x.dim()), 2)

    def _number(self):
        return self.random.randint(-3, 3)

    def _positions(self, size):
        """Distinct indices below `size`."""
        return self.call(aten.arange.start_step, self.random.randrange(size), -1, -self.random.randint(1, 2))

    def _like(self, sizes):
        """Some value, fitted to `sizes`."""
        count = math.prod(sizes)
        if fitting := [x for x in self.values if list(x.shape) == list(sizes)]:
            return self.random.choice(fitting)
        other = self.random.choice(self.values)
        if other.numel() < count:
            return self.call(
                aten.expand.default,
                self.call(aten.amax.default, other) if other.numel() else self.call(aten.sum.default, other),
                list(sizes),
            )
        start = self.random.randint(0, other.numel() - count)
        part = self.call(aten.narrow.default, self.call(aten.reshape.default, other, [-1]), 0, start, count)
        return self.call(aten.reshape.default, part, list(sizes))

    def _source(self, written, sizes=None):
        """PyTorch leaves a write from overlapping memory undefined, so such a source is cloned."""
        _require(not _overlaps_itself(written))
        source = self._like(written.shape if sizes is None else sizes)
        return self.call(aten.clone.default, source) if _storage(source) == _storage(written) else source

    def view_slice(self, x):
        dim = self._dim(x)
        start = self.random.randrange(x.size(dim))
        end = self.random.randint(start + (self.random.random() > 0.03), x.size(dim) + 1)
        return self.call(aten.slice.Tensor, x, dim, start, end, self.random.choice([1, 1, 2, 3]))

    def view_select(self, x):
        dim = self._dim(x)
        return self.call(aten.select.int, x, dim, self.random.randrange(-x.size(dim), x.size(dim)))

    def view_permute(self, x):
        return self.call(aten.permute.default, x, self._order(x))

    def view_transpose(self, x):
        return self.call(aten.transpose.int, x, *self._two_dims(x))

    def view_diagonal(self, x):
        return self.call(aten.diagonal.default, x, self.random.randint(-1, 1), *self._two_dims(x))

    def view_reshape(self, x):
        _require(x.numel() > 0)
        sizes, left = [], x.numel()
        for _ in range(self.random.randint(0, 2)):
            sizes.append(self.random.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= sizes[-1]
        return self.call(aten.reshape.default, x, [*sizes, left])

    def view_unsqueeze(self, x):
        _require(x.dim() < 4)
        return self.call(aten.unsqueeze.default, x, self.random.randint(0, x.dim()))

    def view_squeeze(self, x):
        return self.call(aten.squeeze.default, x)

    def view_expand(self, x):
        _require(x.dim() < 4)
        sizes = [self.random.randint(1, 3) if size == 1 else size for size in (1, *x.shape)]
        return self.call(aten.expand.default, x, sizes)

    def view_unfold(self, x):
        dim = self._dim(x)
        _require(x.dim() < 4)
        size = self.random.randint(1, min(x.size(dim), 4))
        return self.call(aten.unfold.default, x, dim, size, self.random.randint(1, 3))

    def view_as_strided(self, x):
        _require(x.is_contiguous() and x.numel() >= 4)
        sizes = [self.random.randint(1, 3) for _ in range(2)]
        strides = [self.random.randint(0, 4) for _ in range(2)]
        reach = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        _require(reach < x.numel())
        offset = x.storage_offset() + self.random.randrange(x.numel() - reach)
        return self.call(aten.as_strided.default, x, sizes, strides, offset)

    def view_contiguous(self, x):
        return self.call(aten.contiguous.default, x)

    def write_number(self, x):
        _require(not _overlaps_itself(x))
        operators = [aten.add_.Tensor, aten.mul_.Tensor, aten.fill_.Scalar, aten.clamp_min_.default]
        self.call(self.random.choice(operators), x, self._number())

    def write_unary(self, x):
        _require(not _overlaps_itself(x))
        self.call(self.random.choice([aten.neg_.default, aten.relu_.default, aten.zero_.default]), x)

    def write_tensor(self, x):
        operator = self.random.choice([aten.add_.Tensor, aten.sub_.Tensor, aten.copy_.default])
        self.call(operator, x, self._source(x))

    def write_copy(self, x):
        self.call(aten.copy_.default, x, self._source(x))

    def write_out(self, x):
        first = self._source(x)
        second = x if self.random.random() < 0.3 else self._source(x)
        self.call(self.random.choice([aten.add.out, aten.maximum.out]), first, second, out=x)

    def write_masked(self, x):
        mask = self.call(aten.gt.Scalar, self._source(x), 0)
        self.call(aten.masked_fill_.Scalar, x, mask, self._number())

    def write_indexed(self, x):
        dim = self._dim(x)
        positions = self._positions(x.size(dim))
        source = self._source(x, [len(positions) if d == dim else size for d, size in enumerate(x.shape)])
        operator = self.random.choice([aten.index_copy_.default, aten.index_add_.default])
        self.call(operator, x, dim, positions, source)

    def write_cumsum(self, x):
        dim = self._dim(x)
        self.call(aten.cumsum.out, self._source(x), dim, out=x)

    def write_product(self, x):
        _require(x.dim() == 2 and x.numel() > 0 and not _overlaps_itself(x))
        signs = self.call(aten.sign.default, self._like([x.size(1), x.size(1)]))
        self.call(aten.copy_.default, x, self.call(aten.mm.default, x, signs))

    def write_list(self, x):
        other = self.random.choice(self.values)
        _require(not _overlaps_itself(x) and not _overlaps_itself(other))
        self.call(aten._foreach_add_.Scalar, [x, other], self._number())

    def value_clone(self, x):
        return self.call(aten.clone.default, x)

    def value_add(self, x):
        return self.call(aten.add.Tensor, x, self._like(x.shape))

    def value_sum(self, x):
        return self.call(aten.sum.dim_IntList, x, [self._dim(x)], self.random.random() < 0.5)

    def value_flip(self, x):
        return self.call(aten.flip.default, x, [self._dim(x)])

    def value_cat(self, x):
        dim = self._dim(x)
        return self.call(aten.cat.default, [x, self._like(x.shape)], dim)

    def value_gather(self, x):
        dim = self._dim(x)
        return self.call(aten.index_select.default, x, dim, self._positions(x.size(dim)))


_VIEWS, _WRITES, _VALUES = (
    [step for name, step in vars(Program).items() if name.startswith(kind)]
    for kind in ("view_", "write_", "value_")
)


def graph_text(programs):
    """One graph that runs all the programs side by side. Each result is named after its value."""
    parameters = [
        f'{name}: "{_SHORT_NAMES[x.dtype]}{list(x.shape)}{list(x.stride())}cpu"'
        for program in programs
        for name, x in program.final_inputs.items()
    ]
    results = [name for program in programs for name in program.results]
    body = [line for program in programs for line in program.lines]
    body.append("# ingot: outputs " + ", ".join(f'"out.{name}"' for name in results))
    body.append(f"return ({', '.join(results)},)")
    head = f"class GraphModule(torch.nn.Module):\n    def forward(self, {', '.join(parameters)}):\n"
    return head + "".join(f"        {line}\n" for line in body)
