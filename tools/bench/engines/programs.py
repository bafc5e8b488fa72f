"""A case's exported program, in the forms that the peers take. Importing this imports PyTorch."""

import torch

# This registers the output classes that a saved program refers to.
import transformers.modeling_outputs  # noqa: F401
from torch import nn

from ..cases import Case
from ..results import flatten


def load_program(case: Case) -> torch.export.ExportedProgram:
    return torch.export.load(case.program)


class _Stateless(nn.Module):
    def __init__(self, module: nn.Module, state_names: list[str]) -> None:
        super().__init__()
        self.module = module
        self.state_names = state_names

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count = len(tensors) - len(self.state_names)
        state = {name: t.clone() for name, t in zip(self.state_names, tensors[count:], strict=True)}
        result = torch.func.functional_call(self.module, state, tensors[:count])
        return (*flatten(result).values(), *state.values())


def load_stateless_program(case: Case) -> torch.export.ExportedProgram:
    """The buffers that a call writes to follow the inputs, and their new values follow the results.

    A format without mutation would otherwise freeze a key/value cache, and skip part of a decode step.
    """
    program, state = load_program(case), case.state()
    if not state:
        return program
    tensors = tuple(map(torch.from_numpy, [*case.inputs().values(), *state.values()]))
    return torch.export.export(_Stateless(program.module(), [*state]), tensors)
