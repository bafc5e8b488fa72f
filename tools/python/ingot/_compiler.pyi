"""The compiler. It loads LLVM, so import it only inside the functions that need it."""

from collections.abc import Sequence

class Tensor:
    """A dense tensor on the CPU."""

class Storage:
    """Memory that `owner` keeps alive. It is read where it lies, and never written."""

    def __init__(self, address: int, size: int, owner: object, /) -> None: ...
    def view(self, dtype: str, sizes: Sequence[int], strides: Sequence[int], offset: int, /) -> Tensor:
        """Takes PyTorch's name for the dtype, such as "float32", and counts in elements."""

class Graph:
    @staticmethod
    def load(path: bytes, /) -> Graph:
        """Reads a .pt2, graph text or graph JSON, with its weights."""

    def text(self, verbose: bool, /) -> str: ...
    def save(self, path: bytes, as_json: bool, /) -> None: ...
