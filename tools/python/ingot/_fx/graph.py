"""A captured graph. Importing this loads neither PyTorch nor the compiler."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from .._native import Error, digest_fields
from .._serve.digests import digest_of_data
from .._serve.model import encode_path
from .._serve.subclasses import Wrappers

if TYPE_CHECKING:
    from .. import _compiler

Reader: TypeAlias = Callable[[], "_compiler.Graph"]
Unwrapper: TypeAlias = Callable[[], tuple["_compiler.Graph", Wrappers]]


@dataclass(frozen=True)
class Notes:
    """What an artifact records of a graph's source."""

    torch_version: str = ""
    size_names: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)


class Graph:
    """A captured graph, made by `capture`. It shares the model's weights."""

    def __init__(
        self,
        read: Reader,
        unwrap: Unwrapper | None = None,
        settings: str = "",
        *,
        is_live: bool = False,
        unreadable: Iterable[Any] = (),
        notes: Notes | None = None,
    ) -> None:
        # Read anew for each use, because PyTorch may have moved a weight's memory since the last.
        self._read = read
        self._unwrap = unwrap
        self._settings = settings
        # Whether the weights are the module's own tensors, and not copies from a file.
        self._is_live = is_live
        # The weights whose values the compiler is not given, such as sparse ones.
        self._unreadable = tuple(unreadable)
        self._notes = notes or Notes()

    def __str__(self) -> str:
        return self.text()

    def _digest(self) -> str:
        # What a subclass holds shows only once it is unwrapped.
        hidden = [self._unwrap()[0].digest()] if self._unwrap else []
        hidden += map(digest_of_data, self._unreadable)
        printed = self._read().digest()
        return digest_fields([printed, *hidden]) if hidden else printed

    def text(self, *, verbose: bool = False) -> str:
        """Returns the graph text. `verbose` adds what each tensor subclass says of itself."""
        return self._read().text(verbose)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON if the path ends in .json and text otherwise, and the weights in a file beside it."""
        encoded = encode_path(path)
        if encoded.endswith((b".pt2", b".ingot")):
            raise Error(f"{os.fspath(path)}: a graph is saved as text (.fx) or JSON (.json)")
        self._read().save(encoded, encoded.endswith(b".json"))
