"""Keeps Ingot's options from swallowing a model's keyword arguments of the same names."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

from .._native import Error

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError):
        return inspect.Signature()


def _receivers(model: Any) -> Iterator[Any]:
    """Yields the functions that the model may hand its `**kwargs` to."""
    from .isolation import as_module, used_objects

    for module in as_module(model).modules():
        yield module.forward
        yield from filter(inspect.isroutine, used_objects(module.forward).values())


def _mentions(function: Any, name: str) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and (name in _signature(function).parameters or name in code.co_consts)


def may_take(model: Any, positional: int, name: str) -> bool:
    parameters = list(_signature(model).parameters.values())
    for index, parameter in enumerate(parameters):
        if parameter.name == name and parameter.kind is parameter.KEYWORD_ONLY:
            return True
        if parameter.name == name and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            return index >= positional
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return takes_any and any(_mentions(function, name) for function in _receivers(model))


def refusing_ambiguous_keywords(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For a function that takes a model, its arguments, and options that go by keyword only."""
    parameters = inspect.signature(function).parameters.values()
    options = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}

    @functools.wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        models = args[0].values() if args and isinstance(args[0], Mapping) else args[:1]
        for name in options & kwargs.keys():
            if any(callable(model) and may_take(model, len(args) - 1, name) for model in models):
                raise Error(
                    f"{name} is both an option of ingot.{function.__name__} and an argument of the model; "
                    "give the model's by position, or wrap the model in a function that has no such parameter"
                )
        return function(*args, **kwargs)

    return checked
