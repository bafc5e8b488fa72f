"""Writes small models in every stored form, with eager PyTorch's results for them.

    PYTHONPATH=tools .venv/bin/python tests/python/make_fixtures.py tests/fixtures/versionN

Every later build must open these files, so a folder is written once, when its format version is new.
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import harness

CPUS = "x86-64-v4,x86-64-v3,x86-64-v2,cortex-a53"


class Dense(nn.Module):
    """Weights, state, a dynamic size, an index check, a written input and keyed results."""

    def __init__(self):
        super().__init__()
        self.table, self.linear = nn.Embedding(6, 8), nn.Linear(8, 5)
        self.register_buffer("calls", torch.ones(1))

    def forward(self, ids, total):
        logits = self.linear(nn.functional.gelu(self.table(ids))) * self.calls.add_(1)
        total.add_(logits.sum(0))
        return {"probabilities": logits.softmax(-1), "angles": torch.atan(logits.double())}


class Branch(nn.Module):
    """Control flow, and a size that depends on data."""

    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x - 1, (x,))
        return y, y[y > 1]


def write(folder, name, module, args, dynamic_shapes=None):
    program = harness.export(module, *args, dynamic_shapes=dynamic_shapes)
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            node.meta["stack_trace"] = f'File "{name}.py", line 1, in forward\n    return result'
            node.meta.pop("from_node", None)
    inputs = harness.name_inputs(program, *args)
    harness.save_tensors(inputs, folder / f"{name}.inputs.safetensors")
    harness.save_tensors(harness.run_eagerly(module, program, *args), folder / f"{name}.outputs.safetensors")
    program.example_inputs = None
    model = harness.save(program, folder / f"{name}.pt2")
    for form in ("fx", "json"):
        harness.ingot("opt", model, "--passes", "dce", "-o", folder / f"{name}.{form}")
    harness.compile_file(model, "--cpu", CPUS, "--no-cache")
    return model


def write_seeds(folder, models):
    """The other kinds of file that the fuzzers start from."""
    folder.mkdir(exist_ok=True)
    for model in models:
        with zipfile.ZipFile(model) as archive:
            (folder / f"{model.stem}.export").write_bytes(archive.read(f"{model.stem}/models/model.json"))
    np.save(folder / "fortran.npy", np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)))
    np.savez_compressed(folder / "deflated.npz", x=np.arange(4), y=np.ones((2, 2), bool))
    (folder / "infix.size").write_text(
        "max(1, (s0 + 3) // 4) * (s1 % 2) + (math.ceil(s0 / 2) if s1 >= 3 else 1)"
    )
    (folder / "sympy.size").write_text(
        "FloorDiv(Mul(Integer(2), Symbol('s0', integer=True)), Min(Integer(3), s1))"
    )


def main(folder):
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    rows = {0: torch.export.Dim("rows", max=64)}
    models = [
        write(folder, "dense", Dense(), (torch.tensor([4, 0, 5]), torch.ones(5)), (rows, None)),
        write(folder, "branch", Branch(), (torch.tensor([0.25, 3, -1, 2]),)),
    ]
    write_seeds(folder.parent / "seeds", models)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
