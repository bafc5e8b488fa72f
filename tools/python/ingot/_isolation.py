"""Makes a module of whatever is to be traced, and undoes what tracing does to Python objects."""

import functools
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from ._native import Error

_WRITING_OPERATORS = {
    "__setitem__",
    *(f"__i{name}__" for name in ("add", "sub", "mul", "div", "truediv", "floordiv")),
}


def _used_objects(function: Any) -> dict[str, Any]:
    """Returns, by name, the objects that a callable holds or mentions."""
    if isinstance(function, functools.partial):
        held = {f"argument_{i}": value for i, value in enumerate(function.args)}
        return _used_objects(function.func) | held | function.keywords
    if inspect.ismethod(function):
        return {"owner": function.__self__} | _used_objects(function.__func__)
    if not inspect.isfunction(function):
        return {"owner": function}
    found = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            continue
    return found


class _Function(torch.nn.Module):
    """Owns the modules that the function uses, so that their tensors are parameters and buffers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        is_python = inspect.isfunction(function) or inspect.ismethod(function)
        self.forward = function if is_python else lambda *args, **kwargs: function(*args, **kwargs)
        # Export records only the lines of functions named `forward`, and of those that are marked like this.
        if mark := getattr(torch.fx.proxy, "_register_stack_trace_anchor", None):
            mark(function)
        self._used = SimpleNamespace(**_used_objects(function))
        for name, value in vars(self._used).items():
            if isinstance(value, torch.nn.Module):
                self.add_module(f"{name}_" if hasattr(self, name) else name, value)


def as_module(model: Callable[..., Any]) -> torch.nn.Module:
    return model if isinstance(model, torch.nn.Module) else _Function(model)


@contextmanager
def _writing_assigned_buffers(root: torch.nn.Module) -> Iterator[None]:
    """Makes `self.total = value` in a traced call write to the buffer. Otherwise the graph would drop it."""
    places = [(owner, name) for owner in root.modules() for name in owner._buffers]
    before: list[Any] = []

    def remember(*_: Any) -> None:
        before[:] = [owner._buffers[name] for owner, name in places]

    def write(_module: Any, _args: Any, result: Any) -> Any:
        writes = []
        for (owner, name), old in zip(places, before, strict=True):
            if old is None or (new := owner._buffers.get(name)) is old:
                continue
            if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
                raise Error(f"the buffer {name} is assigned a value of another shape or dtype")
            writes.append((owner, name, old, new.clone()))
        # A result may be the old value, or a view of it.
        result = pytree.tree_map_only(torch.Tensor, torch.clone, result) if writes else result
        for owner, name, old, new in writes:
            # Export copies the last value assigned to a buffer of the root, and this makes that harmless.
            setattr(owner, name, old.copy_(new))
        return result

    with root.register_forward_pre_hook(remember), root.register_forward_hook(write):
        yield


class _UndoingWrites(TorchFunctionMode):
    """Puts back real tensors. Fake mode really runs `count.add_(1)` if `count` is no input or buffer."""

    def __init__(self) -> None:
        super().__init__()
        self._originals: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0]
        is_write = name.endswith("_") and (not name.endswith("__") or name in _WRITING_OPERATORS)
        target: Any = args[0] if is_write and args else (kwargs or {}).get("out")
        if type(target) in (torch.Tensor, torch.nn.Parameter) and id(target) not in self._originals:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                self._originals[id(target)] = (target.data, target.data.clone())
        return func(*args, **kwargs or {})

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)  # type: ignore[no-untyped-call]
        for target, original in reversed(self._originals.values()):
            target.copy_(original)


def _parts(value: Any) -> list[Any]:
    """Returns what a container holds, in order."""
    return [part for item in value.items() for part in item] if isinstance(value, dict) else list(value)


def _is_users_own(value: Any) -> bool:
    if isinstance(value, torch.nn.Module | SimpleNamespace):
        return True
    package = str(type(value).__module__).partition(".")[0]
    is_library = package == "torch" or package in sys.stdlib_module_names
    return not is_library and not isinstance(value, type | torch.Tensor)


@contextmanager
def restoring(*roots: Any) -> Iterator[None]:
    """Puts back the attributes and items of everything under `roots`.

    Tracing runs Python code such as `self.calls += 1` for real.
    """
    saved: list[tuple[Any, list[Any]]] = []
    pending, seen = list(roots), set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | set | deque):
            saved.append((value, _parts(value)))
            pending += saved[-1][1]
        elif isinstance(value, tuple):
            pending += value
        if _is_users_own(value) and hasattr(value, "__dict__"):
            pending.append(vars(value))
    try:
        yield
    finally:
        for value, parts in saved:
            if [*map(id, _parts(value))] != [*map(id, parts)]:
                value.clear()
                items = zip(parts[::2], parts[1::2], strict=True) if isinstance(value, dict) else parts
                (value.extend if isinstance(value, list | deque) else value.update)(items)


@contextmanager
def isolating(module: torch.nn.Module, *arguments: Any) -> Iterator[None]:
    """Surrounds a trace that runs the module's Python code, so that its writes reach only the graph."""
    with restoring(module, *arguments), _writing_assigned_buffers(module), _UndoingWrites():
        yield
