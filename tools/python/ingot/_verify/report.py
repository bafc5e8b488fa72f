"""What `verify` returns."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Difference:
    """How far one value is from eager PyTorch's."""

    name: str
    """A node of the exported graph, or a result such as `out.logits`."""
    error: float
    """The largest difference, as a share of the largest value that is no mask. Infinite where NaNs differ."""
    tolerance: float
    target: str = ""
    module: str = ""
    source: str = ""
    has_nan: bool = False

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        place = "".join(f", {part}" for part in (self.target, self.module, self.source) if part)
        return f"{self.name}{place}: error {self.error:.2g} (limit {self.tolerance:.2g})"


@dataclasses.dataclass(frozen=True)
class Report:
    """What `verify` found. It is true if every value agrees."""

    values: tuple[Difference, ...]
    """The intermediate values, in execution order."""
    results: tuple[Difference, ...]

    @property
    def first_difference(self) -> Difference | None:
        return next((each for each in (*self.values, *self.results) if not each.ok), None)

    @property
    def first_nan(self) -> Difference | None:
        """The first value in which eager PyTorch has a NaN."""
        return next((each for each in (*self.values, *self.results) if each.has_nan), None)

    @property
    def ok(self) -> bool:
        return self.first_difference is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        everything = (*self.values, *self.results)
        lines = [
            f"{sum(each.ok for each in everything)} of {len(everything)} values agree with eager PyTorch"
        ]
        lines += [str(result) for result in self.results]
        if self.first_difference:
            lines.append(f"first difference: {self.first_difference}")
        if self.first_nan:
            lines.append(f"first NaN: {self.first_nan}")
        return "\n".join(lines)
