from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

from numpy.typing import NDArray

version: str

_Port: TypeAlias = tuple[str, str, tuple[int | str, ...], bool]

class Error(Exception):
    """A refused file or argument, or a failed check. The message names the cause."""

def read_safetensors(path: bytes, /) -> list[tuple[str, str, list[int], NDArray[Any]]]:
    """Returns each name, dtype ("" if Ingot cannot compute with it), shape and bytes. Errors name no path."""

def checkpoint_files(path: bytes, read: Callable[[bytes], bytes], /) -> list[bytes]:
    """Returns the shards that an index or a folder stands for, or else the path."""

def view_bf16(value: Any, /) -> NDArray[Any] | None:
    """Returns the bits of what offers bfloat16 on the CPU through DLPack, and None for anything else."""

def digest_fields(fields: Sequence[str], /) -> str: ...
def digest_elements(
    subclass: str, dtype: str, address: int, width: int, sizes: Sequence[int], steps: Sequence[int], /
) -> str:
    """The digest of a tensor in memory. `width` and `steps` count bytes."""

class Program:
    """A loaded artifact, whose weights have been checked."""

    @staticmethod
    def load(path: bytes, /) -> Program: ...
    @staticmethod
    def from_bytes(artifact: NDArray[Any], /) -> Program: ...
    def names_of_weights(self) -> list[list[str]]:
        """Returns the names under which each external weight may be given."""

    def notes(self) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
        """Returns the metadata and the provenance."""

    def recover_weights(self) -> dict[str, NDArray[Any]]:
        """Returns the bytes of each external weight that the program holds."""

    def with_weights(self, weights: list[tuple[str, NDArray[Any] | None, str]], /) -> Program:
        """Each weight has its name, its dense array if Ingot can compute with it, and its dtype."""

class GpuMemory:
    """A block on the GPU that a program is loaded on."""

    def __init__(self, program: Program, size: int, /) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def ordinal(self) -> int: ...
    def copy(self, host: NDArray[Any], /, uploads: bool) -> None: ...
    def to_dlpack(self, shape: tuple[int, ...], code: int, bits: int, /) -> Any: ...

class Runner:
    """One entry point of a loaded artifact. A subclass supplies `_call` and `_nest`."""

    @overload
    def __init__(self, program: Program, threads: int, /) -> None:
        """The first entry point, with a state of its own."""

    @overload
    def __init__(self, other: Runner, entry: int, /) -> None:
        """Another entry point, which shares the state."""

    def seed(self, seed: int, /) -> None:
        """Restarts the model's random numbers from a seed, as every later reset does too."""

    def _describe_program(self) -> tuple[list[str], list[_Port]]:
        """Returns the names of the entry points, and the external weights."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the model. Arguments and results are nested as in the original."""

    def reset(self) -> None:
        """Returns the model's state to its first value, and gives back the memory of large calls."""

    @property
    def threads(self) -> int:
        """The most threads that a call uses."""

    @property
    def _program(self) -> Program: ...
    def _take_state_of(self, other: Runner, /) -> None:
        """Copies the state of a model of the same artifact, except what came with this one's own weights."""

    def _to_artifact(self) -> NDArray[Any]:
        """Returns the bytes of an artifact that holds the given weights and the present state."""

    def _digest(self) -> str:
        """Hashes those bytes."""

    def _save(self, path: bytes, /) -> None:
        """Writes those bytes to a regular file."""

    def _describe(self) -> tuple[list[_Port], list[_Port], str, str]:
        """Returns the inputs, the outputs, and the JSON of their trees."""

    def _allow_shortcuts(self, flat_arguments: bool, lone_result: bool, /) -> None:
        """Lets `__call__` pass positional arguments straight to `_run`, and return its one output."""

    def _run(self, inputs: tuple[Any, ...], as_torch: bool, /) -> tuple[Any, ...] | None:
        """Returns the outputs, or None without running unless every input can be used where it lies."""

    def _run_on_gpu(
        self,
        inputs: tuple[Any, ...],
        stream: int,
        allocate: Callable[[tuple[int, ...], str], tuple[Any, int]] | None,
        waits: bool,
        /,
    ) -> tuple[Any, ...] | None:
        """Takes DLPack capsules and arrays. `allocate` gives an output and its address.

        Without it, and where their sizes depend on data, outputs are arrays on the host.
        """

    @property
    def _is_on_gpu(self) -> bool: ...
    def synchronize(self) -> None:
        """Waits for the calls that are still on the GPU, and raises the error of one that failed."""
