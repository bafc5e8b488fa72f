"""Runs PyTorch models that `ingot compile` turned into native code. Needs only NumPy."""

from ._model import Model, load
from ._native import Error
from ._native import version as _version
from ._ports import Port

__version__: str = _version
__all__ = ["Error", "Model", "Port", "load"]
