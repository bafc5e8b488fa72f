"""What the zoo hands out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

Size = Literal["narrow", "full"]

SEEDED = "seeded"


@dataclass(frozen=True)
class Model:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    """Example inputs, in the order and with the names of the parameters of `forward`."""
    weights: str = SEEDED
    """The Hugging Face repository that the weights came from, or `SEEDED`."""
    dynamic_shapes: tuple[Any, ...] | None = None
    samples: Sequence[dict[str, torch.Tensor]] = ()
    """Other inputs, for calibration. Without any, seeded ones are drawn."""

    def export(self) -> torch.export.ExportedProgram:
        args = tuple(self.inputs.values())
        if self.dynamic_shapes and len(args[0]) == 1:
            # An example size of 1 would be frozen.
            args = tuple(torch.cat([tensor, tensor]) for tensor in args)
        return torch.export.export(self.module, args, dynamic_shapes=self.dynamic_shapes)
