"""Compiles PyTorch models to native code, and runs them. Loading and running need only NumPy."""

from . import _stored_names as _stored_names
from ._api import capture, compile, digest, verify
from ._custom.operators import Operator
from ._fx.details import register_detail
from ._fx.graph import Graph
from ._generate.pretrained import Pretrained, from_pretrained
from ._native import Error
from ._native import version as _version
from ._serve.conversion import automatic_conversion
from ._serve.gpu import GpuArray
from ._serve.model import EntryPoint, Model, load
from ._serve.ports import Port

__version__: str = _version
__all__ = [
    "EntryPoint",
    "Error",
    "GpuArray",
    "Graph",
    "Model",
    "Operator",
    "Port",
    "Pretrained",
    "automatic_conversion",
    "capture",
    "compile",
    "digest",
    "from_pretrained",
    "load",
    "register_detail",
    "verify",
]
