"""Guards a graph against the sizes of 0 and 1 at which the model's Python code would trace to another."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import sympy
from torch.export import ExportedProgram
from torch.export.exported_program import _get_shape_env
from torch.utils._sympy import functions

from .._fx.program import SizeGuard
from .hidden_branches import RecordingHiddenBranches
from .sameness import are_same, arguments_of, calls_in
from .size_branches import Condition, Path, Sizes, expression_of, recording

# These bound the search. What it does not reach keeps its guard.
_MOST_SIZES = 256
_MOST_TRACES = 8
_MOST_SYMBOLS = 4

_EXACT_FORMS = (
    *(sympy.Symbol, sympy.Integer, sympy.Add, sympy.Mul),
    *(functions.FloorDiv, functions.Mod, functions.PythonMod, functions.Min, functions.Max),
)


def _is_exact(condition: Condition) -> bool:
    """Whether the runtime's integer arithmetic can check it."""
    return all(
        isinstance(part, _EXACT_FORMS) or (part.is_Pow and part.exp.is_Integer and part.exp > 0)
        for operand in (condition.left, condition.right)
        for part in sympy.preorder_traversal(operand)
    )


def _spell(conditions: Iterable[Condition]) -> str:
    spelled = sorted(
        f"{sympy.srepr(left)} {relation} {sympy.srepr(right)}" for left, relation, right in conditions
    )
    return f"({' and '.join(spelled) or 'True'})"


def _single_keys(*programs: ExportedProgram) -> set[Condition]:
    """A causal mask hides nothing of a single key, and models switch it off for a single query."""
    calls = [arguments_of(call) for program in programs for call in calls_in(program)]
    lengths = [call["key"].meta["val"].shape[-2] for call in calls if call.get("is_causal")]
    return {Condition(expression_of(length), "==", sympy.Integer(1)) for length in lengths}


class _Prober:
    """Traces the model again as if its sizes were small."""

    def __init__(self, exported: ExportedProgram, path: Path, export: Callable[[], ExportedProgram]) -> None:
        self._exported, self._path, self._export = exported, path, export
        self._environment: Any = _get_shape_env(exported.graph_module)  # type: ignore[no-untyped-call]
        self._examples = self._environment.backed_var_to_val
        self.branches = self._in_final_symbols(path)

    def _in_final_symbols(self, path: Path) -> dict[Condition, str]:
        """Export merges symbols that turn out equal. Dynamo has its own, which only examples identify."""
        branches: dict[Condition, str] = {}
        for condition, line in path.branches.items():
            symbols = [*condition.symbols()]
            for chosen in itertools.product(*(self._meanings(each, path) for each in symbols)):
                final = condition.replacing(
                    dict(zip(symbols, map(self._environment.replace, chosen), strict=True))
                )
                if final.symbols() and final.left != final.right:
                    branches.setdefault(final, line)
        return branches

    def _meanings(self, symbol: sympy.Symbol, path: Path) -> list[sympy.Symbol]:
        example = path.examples.get(symbol)
        if symbol in self._examples and example in (None, self._examples[symbol]):
            return [symbol]
        return [each for each, value in self._examples.items() if value == example]

    def _small_values(self, symbol: sympy.Symbol) -> list[int]:
        """A lower bound of 2 stands for 1, as it does in PyTorch."""
        bounds = self._exported.range_constraints.get(symbol, self._environment.var_to_range[symbol])
        return [value for value in (1, 0) if bounds.lower <= value or (bounds.lower, value) == (2, 1)]

    def small_sizes(self) -> Iterator[Sizes]:
        symbols = sorted({symbol for each in self.branches for symbol in each.symbols()}, key=str)
        choices = (
            dict(zip(chosen, map(sympy.Integer, values), strict=True))
            for count in range(1, len(symbols) + 1)
            for chosen in itertools.combinations(symbols, count)
            for values in itertools.product(*map(self._small_values, chosen))
        )
        for small in itertools.islice(choices, _MOST_SIZES):
            free = self._examples | small
            yield {symbol: self._environment.replace(symbol).xreplace(free) for symbol in self._examples}

    def always_meets(self, alternatives: list[set[Condition]]) -> bool:
        """Decides it only for comparisons of symbols with 0, 1 or 2, where 3 stands for any larger size."""
        conditions = set[Condition]().union(*alternatives)
        symbols = [*{each.left for each in conditions}]
        if len(symbols) > _MOST_SYMBOLS or not all(
            each.left.is_Symbol and each.right in (0, 1, 2) for each in conditions
        ):
            return False
        grid = itertools.product(*([*self._small_values(symbol), 2, 3] for symbol in symbols))
        cases = (dict(zip(symbols, map(sympy.Integer, values), strict=True)) for values in grid)
        return all(any(all(each.at(sizes) for each in way) for way in alternatives) for sizes in cases)

    def _admits(self, sizes: Sizes) -> bool:
        try:
            return all(guard.expr.xreplace(sizes) != sympy.false for guard in self._environment.guards)
        except (ArithmeticError, AssertionError, TypeError, ValueError):
            return False

    def harmless_paths(self) -> Iterator[set[Condition]]:
        """Yields other ways through the code that trace to the same graph."""
        trials: dict[frozenset[Condition], Sizes] = {}
        for sizes in self.small_sizes():
            broken = frozenset(each for each in self.branches if not each.at(sizes))
            if broken and broken not in trials and self._admits(sizes):
                trials[broken] = sizes
        for sizes in itertools.islice(trials.values(), _MOST_TRACES):
            if (conditions := self._try(sizes)) is not None:
                yield conditions

    def _try(self, sizes: Sizes) -> set[Condition] | None:
        try:
            with recording(sizes, self._path.symbolic()) as path, RecordingHiddenBranches(path):
                other = self._export()
        except Exception:
            return None
        if other.range_constraints != self._exported.range_constraints:
            return None
        small = {
            symbol: value
            for symbol, value in sizes.items()
            if value < 2 and symbol == self._environment.replace(symbol)
        }
        for fixed, ignored in itertools.product(({}, small), (None, "is_causal")):
            if are_same(self._exported, other, fixed, ignored):
                premises = {Condition(symbol, "==", value) for symbol, value in fixed.items()}
                return {
                    *self._in_final_symbols(path),
                    *premises,
                    *(_single_keys(self._exported, other) if ignored else ()),
                }
        return None


def _guard(condition: Condition, line: str, ways_out: Collection[set[Condition]]) -> SizeGuard:
    # Export vouches for sizes of at least 2.
    checked = (
        [condition]
        if _is_exact(condition)
        else [Condition(s, ">=", sympy.Integer(2)) for s in condition.symbols()]
    )
    return SizeGuard(
        " or ".join(map(_spell, [checked, *ways_out])),
        f"{' '.join(map(str, condition))}, because the model branches on that in {line}; compile such sizes "
        "separately, or branch with torch.cond",
    )


def guard_branches(
    exported: ExportedProgram, path: Path, export: Callable[[], ExportedProgram]
) -> list[SizeGuard]:
    """`path` was recorded while `export` made the program."""
    if not path.branches:
        return []
    prober = _Prober(exported, path, export)
    branches, harmless = prober.branches, list(prober.harmless_paths())
    # What all paths agree on has its own guard.
    common = set(branches).intersection(*harmless)
    ways_out = [rest for each in harmless if all(map(_is_exact, rest := each - common))]
    guards = []
    for condition, line in branches.items():
        ways = [] if condition in common else ways_out
        if _is_exact(condition):
            holds = prober.always_meets([{condition}, *ways])
        else:
            holds = all(map(condition.at, prober.small_sizes()))
        if not holds:
            guards.append(_guard(condition, line, ways))
    return guards
