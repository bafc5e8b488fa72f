"""One way to compile and run a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from ..cases import Case
from ..results import TOLERANCE

Call = Callable[[], Any]


class Setup(ABC):
    """It imports libraries inside its methods, so that no process loads another engine's thread pool."""

    name: ClassVar[str]
    """Names its files in the cache, so change it when `compile` changes."""
    distributions: ClassVar[tuple[str, ...]] = ()
    """The PyPI packages whose versions its files depend on."""
    imports: ClassVar[tuple[str, ...]] = ()
    """What `load` needs. They are imported before any clock starts."""
    compile_imports: ClassVar[tuple[str, ...]] = ()
    base: ClassVar[type["Setup"] | None] = None
    """The set-up whose files `compile` starts from."""
    compiles: ClassVar[bool] = True
    fixes_threads: ClassVar[bool] = False
    """Whether the compiled files suit only one thread count."""
    tolerance: ClassVar[float] = TOLERANCE

    def __init__(self, case: Case, threads: int, folder: Path) -> None:
        self.case = case
        self.threads = threads
        self.folder = folder

    @classmethod
    def source(cls, case: Case) -> Case:
        """The export that it compiles in order to run `case`."""
        return case

    def compile(self, base: Path | None) -> None:
        """Fills `self.folder`."""
        raise NotImplementedError

    @abstractmethod
    def load(self, inputs: list[Any]) -> Call:
        """Returns a function that calls the model once, and gives its results nested or in order."""

    def planned_bytes(self) -> int | None:
        """The size of the weights, state and arena, where the engine tells."""
        return None
