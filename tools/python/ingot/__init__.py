"""Compiles PyTorch models to native code, and runs them. Loading and running need only NumPy."""

from ._api import Graph, capture, compile
from ._conversion import automatic_conversion
from ._details import register_detail
from ._digest import digest
from ._model import EntryPoint, Model, load
from ._native import Error
from ._native import version as _version
from ._operators import Operator
from ._ports import Port
from ._verify import verify

__version__: str = _version
__all__ = [
    "EntryPoint",
    "Error",
    "Graph",
    "Model",
    "Operator",
    "Port",
    "automatic_conversion",
    "capture",
    "compile",
    "digest",
    "load",
    "register_detail",
    "verify",
]
