"""Writes programs as graph text."""

import safetensors.torch
import torch
from torch.utils._dtype_abbrs import dtype_abbrs


def _annotation(x, dynamic=False):
    sizes = ", ".join(map(str, ["s0", *x.shape[1:]] if dynamic else x.shape))
    return f'"{dtype_abbrs[x.dtype]}[{sizes}]{list(x.stride())}cpu"'


def graph_text(programs, weights_file=None, most_rows=None):
    """One graph that runs all the programs side by side. Each result is named after its value."""
    parameters = [
        f"{name}: {_annotation(x, name in p.dynamic_inputs)}"
        for p in programs
        for name, x in p.final_inputs.items()
    ]
    body = [f'# ingot: weights "{weights_file}"'] if weights_file else []
    if any(p.dynamic_inputs for p in programs):
        body.append("# ingot: size s0, min=2" + (f", max={most_rows}" if most_rows else ""))
    results = [name for p in programs for name in (*p.results, *p.estimates)]
    body.append("# ingot: outputs " + ", ".join(f'"out.{name}"' for name in results))
    for p in programs:
        body += [f"{name}: {_annotation(x)} = self.w{p.rows or ''}_{name}" for name, x in p.weights.items()]
        body += p.lines
    body.append(f"return ({', '.join(results)},)")
    head = f"class GraphModule(torch.nn.Module):\n    def forward(self, {', '.join(parameters)}):\n"
    return head + "".join(f"        {line}\n" for line in body)


def write_graph(programs, path, most_rows=None):
    weights = {f"w{p.rows or ''}_{name}": x for p in programs for name, x in p.weights.items()}
    safetensors.torch.save_file(weights or {"unused": torch.zeros(1)}, f"{path}.safetensors")
    path.write_text(graph_text(programs, f"{path.name}.safetensors", most_rows))
    return path
