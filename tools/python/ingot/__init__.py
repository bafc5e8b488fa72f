"""Compiles PyTorch models to native code, and runs them. Loading and running need only NumPy."""

from ._api import Graph, capture, compile
from ._details import register_detail
from ._model import Model, load
from ._native import Error
from ._native import version as _version
from ._ports import Port

__version__: str = _version
__all__ = ["Error", "Graph", "Model", "Port", "capture", "compile", "load", "register_detail"]
