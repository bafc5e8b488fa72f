"""Finds the Python objects and variables that a model's call may change, and puts them back."""

import functools
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch


@dataclass(eq=False)
class Variable:
    """A global, a closure's variable or a class's attribute. It counts as a container of one value."""

    owner: dict[str, Any] | CellType | type
    name: str

    def get(self) -> list[Any]:
        with suppress(KeyError, ValueError):
            if isinstance(self.owner, CellType):
                return [self.owner.cell_contents]
            return [(self.owner if isinstance(self.owner, dict) else vars(self.owner))[self.name]]
        return []

    def set(self, value: Any) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.name] = value
        else:
            setattr(self.owner, "cell_contents" if isinstance(self.owner, CellType) else self.name, value)


def is_container(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.flags.writeable)
    return isinstance(value, dict | list | set | deque | Variable)


def contents(value: Any) -> list[Any]:
    """Returns what a container holds, in order."""
    if isinstance(value, Variable):
        return value.get()
    if isinstance(value, np.ndarray):
        return [value.copy()]
    return [part for item in value.items() for part in item] if isinstance(value, dict) else list(value)


def has_changed(container: Any, parts: list[Any]) -> bool:
    """Takes what `contents` returned."""
    if isinstance(container, np.ndarray):
        return bool(container.tobytes() != parts[0].tobytes())
    return [*map(id, contents(container))] != [*map(id, parts)]


def refill(container: Any, parts: list[Any]) -> None:
    """Takes what `contents` returned."""
    if isinstance(container, Variable):
        for value in parts:
            container.set(value)
    elif isinstance(container, np.ndarray):
        container[...] = parts[0]
    else:
        container.clear()
        items = zip(parts[::2], parts[1::2], strict=True) if isinstance(container, dict) else parts
        (container.extend if isinstance(container, list | deque) else container.update)(items)


def _is_framework(module_name: object) -> bool:
    package = str(module_name).partition(".")[0]
    return package in ("torch", "ingot") or package in sys.stdlib_module_names


def _is_installed(module_name: object) -> bool:
    """Such a package's registries and caches are its own affair, and must stay as the call left them."""
    file = getattr(sys.modules.get(str(module_name)), "__file__", None)
    return _is_framework(module_name) or (module_name != "__main__" and "-packages/" in str(file))


def _has_users_attributes(value: Any) -> bool:
    if isinstance(value, torch.nn.Module | SimpleNamespace):
        return True
    is_users = not _is_framework(type(value).__module__) and not isinstance(
        value, type | torch.Tensor | ModuleType
    )
    return is_users and hasattr(value, "__dict__")


def reachable(*roots: Any, seen: dict[int, Any] | None = None) -> Iterator[Any]:
    """Yields the attributes and items under `roots`: a tensor for each reference to it, the rest once."""
    pending, seen = list(roots), {} if seen is None else seen
    while pending:
        value = pending.pop()
        if id(value) in seen and not isinstance(value, torch.Tensor):
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, dict | list | set | deque | tuple):
            pending += contents(value)
        if _has_users_attributes(value):
            pending.append(vars(value))


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if inspect.iscode(each)))


class _CodeWalk:
    """Follows functions to the variables that they mention, and methods by the names that those use."""

    def __init__(self, roots: tuple[Any, ...]) -> None:
        self.found: list[Any] = []
        self._pending, self._seen = list(roots), dict[int, Any]()
        self._names = {"forward", "__call__"}
        self._namespaces: set[Any] = set()
        self._variables: set[tuple[int, str]] = set()
        while self._pending:
            roots, self._pending = tuple(self._pending), []
            for value in reachable(*roots, seen=self._seen):
                self.found.append(value)
                self._visit(value)
            for namespace in self._namespaces:
                is_class = isinstance(namespace, type)
                for name in self._names & vars(namespace).keys():
                    variable = Variable(namespace if is_class else vars(namespace), name)
                    self._add(variable, namespace.__module__ if is_class else namespace.__name__)

    def _visit(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, functools.partial):
            self._pending += [value.func, value.args, value.keywords]
        elif inspect.ismethod(value):
            self._pending += [value.__func__, value.__self__]
        elif isinstance(value, staticmethod | classmethod | property):
            self._pending.append(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, ModuleType):
            self._namespaces |= set() if _is_installed(vars(value).get("__name__")) else {value}
        elif isinstance(value, type) or _has_users_attributes(value):
            kinds = (value if isinstance(value, type) else type(value)).__mro__
            self._namespaces.update(kind for kind in kinds if not _is_framework(kind.__module__))

    def _visit_function(self, function: FunctionType) -> None:
        code, module_name = function.__code__, function.__globals__.get("__name__")
        self._pending.append(vars(function).get("__wrapped__"))
        if _is_framework(module_name):
            return
        self._names |= (names := _names_in(code))
        for name in names & function.__globals__.keys():
            self._add(Variable(function.__globals__, name), module_name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add(Variable(cell, name), module_name)
        if not _is_installed(module_name):
            self._pending += [vars(function), function.__defaults__, function.__kwdefaults__]

    def _add(self, variable: Variable, module_name: object) -> None:
        key = (id(variable.owner), variable.name)
        if key in self._variables:
            return
        self._variables.add(key)
        is_installed = _is_installed(module_name)
        for value in variable.get():
            if not is_installed or type(value) in (int, float):
                self.found.append(variable)
            if isinstance(value, FunctionType | staticmethod | classmethod | property):
                self._pending.append(value)
            elif not is_installed:
                # A library's object, such as a logger, is no part of the model.
                is_foreign = _has_users_attributes(value) and _is_installed(type(value).__module__)
                is_part = not is_foreign or isinstance(value, torch.nn.Module | SimpleNamespace)
                (self._pending if is_part else self.found).append(value)


def within_reach(*roots: Any) -> list[Any]:
    """Returns what is `reachable`, and the variables and objects that its code mentions."""
    return _CodeWalk(roots).found


@contextmanager
def restoring(*roots: Any) -> Iterator[None]:
    """Puts back everything within reach of `roots`. Tracing runs code such as `self.calls += 1` for real."""
    saved = [(value, contents(value)) for value in within_reach(*roots) if is_container(value)]
    try:
        yield
    finally:
        for container, parts in saved:
            if has_changed(container, parts):
                refill(container, parts)
