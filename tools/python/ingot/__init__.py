"""Compiles PyTorch models to native code, and runs them. Loading and running need only NumPy."""

from ._api import Graph, capture, compile
from ._custom.operators import Operator
from ._fx.details import register_detail
from ._native import Error
from ._native import version as _version
from ._serve.conversion import automatic_conversion
from ._serve.digests import digest
from ._serve.model import EntryPoint, Model, load
from ._serve.ports import Port
from ._verify.comparison import verify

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
