"""Records the branches that a model's Python code takes on dynamic sizes.

Export takes each such size to be at least 2, so it settles `if size == 1` without leaving a guard.
"""

import inspect
import operator
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from unittest.mock import patch

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode

from .tracing import models_line

Sizes: TypeAlias = Mapping[sympy.Symbol, sympy.Integer]

_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_GO_BETWEENS = (
    "torch",
    "torch._export.non_strict_utils",
    "torch.fx.experimental.sym_node",
    "torch.fx.experimental.symbolic_shapes",
    __name__,
)
# Dynamo runs the code in the operands of `cond` and `while_loop`.
_INTERPRETERS = ("torch._dynamo.variables.tensor", "torch._dynamo.utils")


class Condition(NamedTuple):
    """Keeps its operands apart, because SymPy would settle `size == 0` at once."""

    left: Any
    relation: str
    right: Any

    def symbols(self) -> set[sympy.Symbol]:
        return set(self.left.free_symbols | self.right.free_symbols)

    def replacing(self, values: Mapping[Any, Any]) -> "Condition":
        return Condition(self.left.xreplace(values), self.relation, self.right.xreplace(values))

    def being(self, answer: bool) -> "Condition":
        return self if answer else self._replace(relation=_OPPOSITES[self.relation])

    def at(self, sizes: Sizes) -> bool | None:
        """None where it has no value, as after a division by zero."""
        try:
            left, relation, right = self.replacing(sizes)
            is_known = left.is_number and right.is_number
            return bool(getattr(operator, _RELATIONS[relation])(left, right)) if is_known else None
        except (ArithmeticError, AssertionError, TypeError, ValueError):
            return None


@dataclass
class Path:
    """The way that one trace took through the model's code."""

    branches: dict[Condition, str] = field(default_factory=dict)
    """What had to hold, each with the source line that first asked."""
    asked: set[Condition] = field(default_factory=set)
    examples: dict[sympy.Symbol, sympy.Integer] = field(default_factory=dict)

    def symbolic(self) -> set[Condition]:
        """Returns the comparisons that Python never branched on, such as the predicate of a `cond`."""
        return {each for each in self.asked if not {each, each.being(False)} & self.branches.keys()}

    def take(self, condition: Condition, node: Any, line: str) -> None:
        examples = {symbol: node.shape_env.backed_var_to_val.get(symbol) for symbol in condition.symbols()}
        # A size that depends on data has no example, and export assumes nothing of it.
        if examples and None not in examples.values() and (answer := condition.at(examples)) is not None:
            self.examples |= examples
            self.branches.setdefault(condition.being(answer), line)


def _asking_line() -> str | None:
    """None if PyTorch asks, as an operator's shape rule does. The compiler has its own rules."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    if frame and frame.f_globals.get("__name__") in _INTERPRETERS:
        return "a function given to cond or while_loop"
    return models_line(frame)


def expression_of(value: Any) -> Any:
    return value.node.expr if hasattr(value, "node") else sympy.sympify(value)


@contextmanager
def recording(pretended: Sizes | None = None, symbolic: Collection[Condition] = ()) -> Iterator[Path]:
    """With `pretended`, the model's comparisons come out as at those sizes, except the `symbolic` ones."""
    path, thread = Path(), threading.get_ident()

    def line() -> str | None:
        return _asking_line() if threading.get_ident() == thread else None

    def asking(relation: str, original: Callable[..., Any]) -> Callable[..., Any]:
        def ask(left: Any, right: Any) -> Any:
            result = original(left, right)
            if not isinstance(getattr(result, "node", None), SymNode) or not (place := line()):
                return result
            condition = Condition(expression_of(left), relation, expression_of(right))
            if not all(isinstance(each, sympy.Expr) for each in (condition.left, condition.right)):
                return result
            path.asked.add(condition)
            if pretended and condition not in symbolic and not torch.compiler.is_dynamo_compiling():
                answer = condition.at(pretended)
                if answer is not None and answer != bool(result.node.hint):
                    path.branches.setdefault(condition.being(answer), place)
                    return answer
            if not result.node.expr.free_symbols:
                path.take(condition, result.node, place)
            return result

        return ask

    def decide(node: Any, *arguments: Any) -> bool:
        if place := line():
            for each in node.expr.atoms(sympy.Rel):
                path.take(Condition(each.lhs, each.rel_op, each.rhs), node, place)
        return guard_bool(node, *arguments)

    guard_bool = SymNode.guard_bool
    with ExitStack() as stack:
        stack.enter_context(patch.object(SymNode, "guard_bool", decide))
        for kind in (torch.SymInt, torch.SymFloat):
            for relation, name in _RELATIONS.items():
                method = f"__{name}__"
                stack.enter_context(patch.object(kind, method, asking(relation, vars(kind)[method])))
        yield path
