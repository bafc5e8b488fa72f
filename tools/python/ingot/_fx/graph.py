"""A captured graph. Importing this loads neither PyTorch nor the compiler."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from .._native import Error
from .._serve.model import encode_path
from .._serve.subclasses import Wrappers

if TYPE_CHECKING:
    from .. import _compiler

Reader: TypeAlias = Callable[[], "_compiler.Graph"]
Unwrapper: TypeAlias = Callable[[], tuple["_compiler.Graph", Wrappers]]


class Graph:
    """A captured graph, made by `capture`. It shares the model's weights."""

    def __init__(
        self, read: Reader, unwrap: Unwrapper | None = None, settings: str = "", *, is_live: bool = False
    ) -> None:
        # Read anew for each use, because PyTorch may have moved a weight's memory since the last.
        self._read = read
        self._unwrap = unwrap
        self._settings = settings
        # Whether the weights are the module's own tensors, and not copies from a file.
        self._is_live = is_live

    def __str__(self) -> str:
        return self.text()

    def text(self, *, verbose: bool = False) -> str:
        """Returns the graph text. `verbose` adds what each tensor subclass says of itself."""
        return self._read().text(verbose)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON if the path ends in .json and text otherwise, and the weights in a file beside it."""
        encoded = encode_path(path)
        if encoded.endswith((b".pt2", b".ingot")):
            raise Error(f"{os.fspath(path)}: a graph is saved as text (.fx) or JSON (.json)")
        self._read().save(encoded, encoded.endswith(b".json"))
