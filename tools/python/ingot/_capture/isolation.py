"""Makes a module of whatever is to be traced, and keeps the trace from changing it."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from .._native import Error
from .assignments import assigned, state_of, writing_assigned_buffers
from .python_state import reachable, restoring

_WRITING_OPERATORS = {
    "__setitem__",
    *(f"__i{name}__" for name in ("add", "sub", "mul", "div", "truediv", "floordiv")),
}


def used_objects(function: Any) -> dict[str, Any]:
    """Returns, by name, the objects that a callable holds or mentions."""
    if isinstance(function, functools.partial):
        held = {f"argument_{i}": value for i, value in enumerate(function.args)}
        return used_objects(function.func) | held | function.keywords
    if inspect.ismethod(function):
        return {"owner": function.__self__} | used_objects(function.__func__)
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
        # Through these, `restoring` finds what the function may change.
        self._functions = [function]
        self._used = SimpleNamespace(**used_objects(function))
        for name, value in vars(self._used).items():
            if isinstance(value, torch.nn.Module):
                self.add_module(f"{name}_" if hasattr(self, name) else name, value)


def as_module(model: Callable[..., Any]) -> torch.nn.Module:
    return model if isinstance(model, torch.nn.Module) else _Function(model)


class UnownedStateError(Error):
    """The call assigns to the state of modules that are not under the traced one."""

    def __init__(self, modules: Sequence[torch.nn.Module]) -> None:
        names = ", ".join(type(module).__name__ for module in modules)
        super().__init__(f"the call assigns to the state of {names}; make that a submodule of the model")
        self.modules = modules


def adopting(root: torch.nn.Module, modules: Sequence[torch.nn.Module]) -> torch.nn.Module:
    """Returns a module that is called like `root`, and owns `modules` too."""
    owner = torch.nn.Module()
    owner.forward = functools.wraps(root.forward)(lambda *args, **kwargs: root(*args, **kwargs))
    owner.model, owner.reached = root, torch.nn.ModuleList(modules)
    return owner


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


@contextmanager
def _watching_other_modules(root: torch.nn.Module) -> Iterator[None]:
    """Restores the modules that the call reaches but `root` does not own. Reports those that it assigns."""
    # Export calls modules through proxies, which share these dicts with them.
    known = {id(module._buffers): module for module in root.modules()}
    others: list[tuple[torch.nn.Module, Any]] = []
    tracing_thread: list[int] = []

    def meet(module: torch.nn.Module, *_: Any) -> None:
        if torch.compiler.is_dynamo_compiling() or threading.get_ident() not in tracing_thread:
            return
        if id(module._buffers) not in known:
            stack.enter_context(restoring(module))
            for each in module.modules():
                if id(each._buffers) not in known:
                    known[id(each._buffers)] = each
                    others.append((each, state_of([each])))

    def meet_assigned(module: torch.nn.Module, name: str, _: Any) -> None:
        # A new name is most likely a constructor's.
        if name in module._buffers or name in module._parameters:
            meet(module)

    def report(*_: Any) -> None:
        tracing_thread.clear()
        # A module that the call itself made has fake tensors, and its state ends with the call.
        if stateful := [
            module
            for module, before in others
            if not all(is_fake(before.get(place)) for place in assigned(before, state_of([module])))
        ]:
            raise UnownedStateError(stateful)

    with (
        ExitStack() as stack,
        root.register_forward_pre_hook(lambda *_: tracing_thread.append(threading.get_ident())),
        root.register_forward_hook(report),
        hooks.register_module_forward_pre_hook(meet),
        hooks.register_module_buffer_registration_hook(meet_assigned),
        hooks.register_module_parameter_registration_hook(meet_assigned),
    ):
        yield


@contextmanager
def isolating(module: torch.nn.Module, *arguments: Any) -> Iterator[None]:
    """Surrounds a trace that runs the module's Python code, so that its writes reach only the graph."""
    held = [value for value in reachable(module) if isinstance(value, torch.Tensor)]
    with (
        restoring(module, *arguments),
        _watching_other_modules(module),
        writing_assigned_buffers(module, held),
        _UndoingWrites(),
    ):
        yield
