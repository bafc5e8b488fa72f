"""What a model takes and returns."""

from typing import NamedTuple


class Port(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str
    """As in a graph's annotations: "f32", "i64", "b8"."""
    shape: tuple[int | str, ...]
    """A size that may vary is a formula, such as "s0"."""
    written: bool
    """Whether calls change this input in the caller's memory."""

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"
