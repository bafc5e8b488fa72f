"""Writes a case's files. Only a process of its own imports this, since it needs PyTorch."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from . import zoo
from .cases import Case, Facts
from .paths import whole_folder
from .results import flatten


def _save(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in tensors.items()}
    np.savez(path, **arrays)


def _digest(program: torch.export.ExportedProgram, inputs: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(str(program.graph).encode())
    for name, tensor in {**program.state_dict, **program.constants, **inputs}.items():
        assert isinstance(tensor, torch.Tensor)
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.detach().contiguous().numpy().reshape(-1).data)
    return digest.hexdigest()[:16]


def _flops(model: zoo.Model) -> int:
    # The counter sees attention's products only where they are written out.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.module(*model.inputs.values())
    return int(counter.get_total_flops())


def _weight_bytes(module: nn.Module) -> int:
    layers = [layer for layer in module.modules() if not isinstance(layer, nn.Embedding)]
    return sum({p.data_ptr(): p.nbytes for layer in layers for p in layer.parameters(False)}.values())


def export_case(case: Case) -> None:
    model = zoo.build(case.name, "full", case.batch)
    with whole_folder(case.folder) as folder:
        program = model.export()
        torch.export.save(program, folder / case.program.name)
        digest = _digest(program, model.inputs)
        before = {name: (buffer._version, buffer.clone()) for name, buffer in model.module.named_buffers()}
        _save(folder / "inputs.npz", model.inputs)
        for index, sample in enumerate(model.samples):
            _save(folder / f"sample{index}.npz", sample)
        _save(folder / "expected.npz", flatten(model.module(*model.inputs.values())))
        state = {
            name: value
            for name, (version, value) in before.items()
            if model.module.get_buffer(name)._version != version
        }
        _save(folder / "state.npz", state)
        facts = Facts(model.weights, digest, _flops(model), _weight_bytes(model.module))
        (folder / "facts.json").write_text(json.dumps(asdict(facts)))
