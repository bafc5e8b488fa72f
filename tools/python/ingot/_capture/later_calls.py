"""Sets Python state as later calls would find it, choosing those calls that may take another branch."""

import operator
import random
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .python_state import contents, refill

# How many calls ahead to look. The last is beyond any warm-up, and a multiple of the usual periods.
_AHEAD = np.append(np.arange(100_000.0), 5_040_000 - 2)
_MOST_TRACES = 8
# Lists grow for real, so they stop sooner.
_MOST_APPENDS = 1024
# The words of a Mersenne Twister that it tempers to all zeros and to all ones.
_EXTREME_WORDS = (0, 0x12DD9BB3)


class Counter(NamedTuple):
    container: Any
    position: int
    """In the container's `contents`."""
    step: float


class _Followed:
    """A number that knows its value in each call ahead, and tells apart the calls that compare otherwise."""

    value: float
    future: Any
    branches: Any
    """For each call ahead, a hash of how all comparisons so far come out."""

    def __bool__(self) -> bool:
        return operator.ne(self, 0) is True

    def __hash__(self) -> int:
        return hash(self.value)


class _FollowedInt(_Followed, int):
    pass


class _FollowedFloat(_Followed, float):
    pass


def _follow(value: float, future: Any, branches: Any) -> _Followed:
    number = _FollowedInt(value) if isinstance(value, int) else _FollowedFloat(value)
    number.value, number.future, number.branches = value, future, branches
    return number


def _following(function: Callable[[Any, Any], Any]) -> Callable[[_Followed, Any], Any]:
    def method(self: _Followed, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        value = function(self.value, getattr(other, "value", other))
        with np.errstate(all="ignore"):
            future = function(self.future, getattr(other, "future", other))
        if not isinstance(value, bool):
            return _follow(value, future, self.branches)
        self.branches[:] = self.branches * 3 + future
        return value

    return method


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda right, left: function(left, right)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Followed, f"__{_name}__", _following(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(_Followed, f"__{_name}__", _following(getattr(operator, _name)))
    setattr(_Followed, f"__r{_name}__", _following(_reflected(getattr(operator, _name))))


def advancing(counters: Sequence[Counter], growing: Sequence[tuple[Any, list[Any]]]) -> Iterator[None]:
    """The caller traces at each yield. `growing` has each list with what one call appends to it."""
    if not counters and not growing:
        return
    for container, appended in growing:
        container.extend(appended * _MOST_APPENDS)
    starts = [contents(container)[position] for container, position, _ in counters]
    branches, traced, untried = np.zeros(len(_AHEAD), np.uint64), [0], np.array([-1])
    while untried.size and len(traced) <= _MOST_TRACES:
        traced.append(untried[0])
        for (container, position, step), start in zip(counters, starts, strict=True):
            parts = contents(container)
            parts[position] = _follow(start + step * int(_AHEAD[traced[-1]]), start + step * _AHEAD, branches)
            refill(container, parts)
        yield
        untried = np.flatnonzero(~np.isin(branches, branches[traced]))


def drawing_extremes() -> Generator[None, None, None]:
    """Makes `random` and `numpy.random` draw their least values, and then their greatest."""
    pythons, numpys = random.getstate(), np.random.get_state(legacy=False)
    try:
        for word in _EXTREME_WORDS:
            # The other half stays random, so that sampling by rejection ends.
            words = (*pythons[1][:312], *[word] * 312)
            random.setstate((pythons[0], (*words, 312), None))
            if numpys["bit_generator"] == "MT19937":
                np.random.set_state(("MT19937", np.array(words, np.uint32), 312, 0, 0.0))
            yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)
