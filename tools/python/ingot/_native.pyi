from typing import Any, TypeAlias, overload

from numpy.typing import NDArray

version: str

_Port: TypeAlias = tuple[str, str, tuple[int | str, ...], bool]

class Error(Exception):
    """A refused file or argument, or a failed check. The message names the cause."""

def map_file(path: bytes, /) -> NDArray[Any]:
    """Returns a file's bytes, read-only. Errors do not name the path."""

class Runner:
    """One entry point of a loaded artifact. A subclass supplies `_call` and `_nest`."""

    @overload
    def __init__(
        self, artifact: NDArray[Any], threads: int, weights: list[tuple[str, NDArray[Any], str]] | None, /
    ) -> None:
        """The first entry point. Each weight has its name, its dense array and its dtype."""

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
        """Returns the model's state to what it was when the model was compiled."""

    @property
    def threads(self) -> int:
        """The most threads that a call uses."""

    def _describe(self) -> tuple[list[_Port], list[_Port], str, str]:
        """Returns the inputs, the outputs, and the JSON of their trees."""

    def _allow_shortcuts(self, flat_arguments: bool, lone_result: bool, /) -> None:
        """Lets `__call__` pass positional arguments straight to `_run`, and return its one output."""

    def _run(self, inputs: tuple[Any, ...], as_torch: bool, /) -> tuple[Any, ...] | None:
        """Returns the outputs, or None without running unless every input can be used where it lies."""

class Hasher:
    """XXH3, 128 bits, as in ir/hasher.h."""

    def add_bytes(self, data: Any, /) -> None:
        """Takes a contiguous array of uint8."""

    def add_field(self, text: str, /) -> None: ...
    def finish(self) -> str: ...
