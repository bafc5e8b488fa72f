"""Stored pickles name this module."""

from ._serve.model import Model

__all__ = ["Model"]
