"""The compiler. It loads LLVM, so import it only inside the functions that need it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from numpy.typing import NDArray

class Tensor:
    """A dense tensor on the CPU."""

class Storage:
    """Memory that `owner` keeps alive. It is read where it lies, and never written."""

    def __init__(self, address: int, size: int, owner: object, /) -> None: ...
    def view(self, dtype: str, sizes: Sequence[int], strides: Sequence[int], offset: int, /) -> Tensor:
        """Takes PyTorch's name for the dtype, such as "float32", and counts in elements."""

class Graph:
    @staticmethod
    def load(path: bytes, /) -> tuple[Graph, str, dict[bytes, bytes]]:
        """Reads a .pt2, graph text or graph JSON. Also returns a .pt2's PyTorch version and extra files."""

    @staticmethod
    def from_program(json: str, weights: Mapping[str, Tensor | str], /) -> Graph:
        """Reads the JSON of a .pt2. A string among the weights says why that one has no data."""

    def check(self) -> None:
        """Raises `ingot.Error` unless every call can be put in primitives. It generates no code."""

    def convention(self) -> tuple[str, list[tuple[str, str]]]:
        """Returns the JSON that says how arguments nest, if there is any, and each input's name and dtype."""

    def with_default_dtype(self, dtype: str, /) -> Graph:
        """Spells out what PyTorch implies while this, such as "float64", is its default dtype."""

    def with_unit_sizes(self, dimensions: Sequence[tuple[int, int]], /) -> Graph:
        """Fixes dynamic sizes at 1. Each is named by an input's position and one of its dimensions."""

    def digest(self) -> str: ...
    def text(self, verbose: bool, /) -> str: ...
    def save(self, path: bytes, as_json: bool, /) -> None: ...

def knows_operator(target: str, /) -> bool: ...
def page_out(tensor: Tensor, /) -> None:
    """Lets memory that is mapped from a file leave resident memory."""

def fingerprints(ranges: Sequence[tuple[int, int]], threads: int, /) -> list[int]:
    """Returns a hash of the memory in each range of addresses."""

def compare(actual: Tensor, expected: Tensor, tolerance: float | None, /) -> tuple[float, float]:
    """Returns the error and its limit, as `ingot verify` does."""

def decisions(graph: Graph, /) -> list[str]:
    """Names the calls whose results jump where a float operand passes some value, such as `topk`."""

def with_states_named_by_memory(entries: Sequence[tuple[str, Graph]], /) -> list[Graph]:
    """Gives each tensor that an entry point writes one name in all of them, which no other tensor has."""

class Options:
    """Takes the keywords of `ingot.compile` that `names` lists, and raises `ingot.Error` for a wrong one."""

    names: ClassVar[list[str]]
    calls: Iterable[Any] | None
    """What `calibrate` was given, until `take_samples`."""

    metadata: dict[str, str]
    releases_weights: bool
    """Whether each weight leaves resident memory once it is packed."""
    source_key: str
    """If it is not empty, it stands for the graphs and the samples in the cache."""

    def __init__(self, **options: Any) -> None: ...
    def take_samples(self, samples: Sequence[Sequence[Tensor]], /) -> None:
        """Each has the inputs of the first entry point, in order."""

def compile(
    entries: Sequence[tuple[str, Graph, str, Mapping[str, str]]], options: Options, /
) -> NDArray[Any]:
    """Returns an artifact's bytes. An entry point has a name, a graph, PyTorch's version and size names."""

def find_artifact(options: Options, /) -> NDArray[Any] | None:
    """Looks in the cache under the options' `source_key`."""

def describe_artifact(artifact: NDArray[Any], /) -> tuple[bool, dict[str, str], dict[str, str]]:
    """Returns whether all its code is for other processors, its metadata and its provenance."""

def save_artifact(artifact: NDArray[Any], path: bytes, /) -> None: ...
