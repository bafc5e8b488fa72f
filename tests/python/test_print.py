"""`ingot print`: its switches, stages and filters, and the dumps that people paste into it."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
import torch
from torch import nn

import harness
from harness import ingot


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)

    def forward(self, x):
        y = self.norm(self.conv(x))
        y[:, 1].relu_()
        return y + x


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    program = harness.export(nn.Sequential(Block(), Block()).eval(), torch.ones(1, 2, 4, 4))
    return harness.save(program, tmp_path_factory.mktemp("print") / "model.pt2")


def printed(*arguments, **options):
    return ingot("print", *arguments, **options).stdout


def operators(text):
    return re.findall(r"torch\.ops\.\w+\.(\w+)", text)


def test_switches_add_and_remove_annotations(model):
    flags = ["--no-strides", "--no-devices", "--no-source", "--cost", "--aliasing"]
    text = printed(model, *flags)
    assert 'relu_: "f32[1, 4, 4]" = torch.ops.aten.relu_.default(select)  # ' in text
    assert "# writes select (memory of batch_norm); 16 FLOP" in text
    assert "# aliases batch_norm\n" in text
    assert "# File:" not in text
    assert printed("-", *flags, input=text) == text
    assert printed("-", input=printed(model, "--cost", "--aliasing")) == printed(model)


def test_stages(model):
    assert {"relu", "batch_norm"} <= set(operators(printed(model, "--after", "remove-writes")))
    assert "batch_norm" not in operators(printed(model, "--stage", "optimized"))
    assert "write" in operators(printed(model, "--after", "decompose"))
    assert "aten" not in printed(model, "--stage", "primitives")
    kernels, loops = (
        printed(model, "--stage", stage, "--module", "1.conv") for stage in ("kernels", "loops")
    )
    assert operators(kernels) == ["conv2d"]
    assert len(loops) > len(kernels)
    assert loops.startswith(kernels)


def test_a_filtered_graph_stands_alone(model):
    part = printed(model, "--module", "1")
    assert operators(part) == ["conv2d", "batch_norm", "select", "relu_", "add"]
    ingot("verify", "-", "--random-weights", input=part)
    assert operators(printed(model, "--module", "*.norm")) == ["batch_norm"] * 2
    assert operators(printed(model, "--around", "select", "--radius", 1)) == ["batch_norm", "select", "relu_"]
    assert "did you mean '1.conv'?" in ingot("print", model, "--module", "1.conw", status=1).stderr
    assert "did you mean 'select'?" in ingot("print", model, "--around", "selct", status=1).stderr


def test_colour_is_for_terminals_and_parses(model):
    colored = printed(model, "--color", "always")
    assert colored != printed(model) == re.sub("\x1b\\[\\d+m", "", colored) == printed("-", input=colored)
    for environment, wanted in [({}, True), ({"NO_COLOR": "1"}, False)]:
        screen, terminal = pty.openpty()
        ingot("print", model, "--module", "0.conv", capture_output=False, stdout=terminal, env=environment)
        assert (b"\x1b[" in os.read(screen, 4096)) == wanted
        os.close(screen)
        os.close(terminal)


SCRIPT = """
import torch
def function(x, total):
    total += x.sum(0)
    y = x.sin()
    y[:, 1:] = 2
    return torch.cond(y.sum() > 0, lambda a: a.max(dim=1)[0], lambda a: a.sum(1), (y,)).view(x.shape[0], 1)
print("a line that is no graph", flush=True)
torch.compile(function, backend="aot_eager", dynamic=True)(torch.randn(3, 4), torch.zeros(4))
"""


@pytest.fixture(scope="module")
def log():
    environment = os.environ | {"TORCH_LOGS": "graph_code,aot_graphs"}
    return subprocess.run(
        [sys.executable, "-c", SCRIPT],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
    ).stdout


def test_a_log_with_several_graphs_lists_them(log):
    assert re.search(
        r"holds 2 graphs.*--graph N.*\n  1  line.*\n  2  line.*Forward graph",
        ingot("print", "-", input=log, status=1).stderr,
    )
    dynamo = printed("-", "--graph", 1, input=log)
    assert "operator.iadd(L_total_, sum_1)" in dynamo
    assert "operator.setitem(y, " in dynamo
    assert printed("-", input=dynamo) == dynamo


def test_a_logged_graph_optimizes_compiles_and_runs(log, tmp_path):
    text = ingot("opt", "-", input=printed("-", "--graph", 2, input=log)).stdout
    assert json.loads(ingot("verify", "-", "--json", input=text).stdout)["ok"]
    assert "f32[8, 1]" in ingot("run", "-", "--random-inputs", input=text).stdout


DUMP = """\
class GraphModule(torch.nn.Module):
    def forward(self, x: "DTensor(f32[16, 8][8, 1]cuda:0, S(0))"):
        y: "DTensor(f32[16, 8][8, 1]cuda:0, R)" = x.redistribute(placements = [Replicate()]);  x = None
        return (y,)
"""
GLOG = "V0102 03:04:05.678000 99 torch/_dynamo/output_graph.py:1] [0/0] [__graph_code] "


def prefixed(prefix, text=DUMP):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "pasted",
    [
        prefixed(GLOG).replace("\n", "\r\n"),
        prefixed("[rank0]:" + GLOG).replace("\n", f"\n[rank1]:{GLOG}step done\n"),
        prefixed("[2024-01-02 03:04:05,678] [0/0] torch._dynamo.output_graph.__graph_code: [DEBUG] "),
        prefixed("> "),
        f"TRACED GRAPH\n ===== __compiled_fn_1 =====\n /lib/torch/fx/_lazy_graph_module.py {DUMP}",
        "\ufeffMy model:\n```py\nclass Net(nn.Module):\n    def forward(self, x):\n        return x\n```\n"
        f"gives\n```python\n{DUMP}```\nWhy?\n",
    ],
    ids=["crlf", "ranks", "older", "quoted", "bare", "markdown"],
)
def test_wrapping_changes_nothing(pasted):
    assert printed("-", "--verbose", input=pasted) == printed("-", "--verbose", input=DUMP)


def test_an_error_in_a_log_has_the_line_and_column_of_the_file():
    log = "first line\n" + prefixed(GLOG, DUMP.replace("(y,)", "(z,)"))
    column = log.splitlines()[4].index("z,") + 1
    assert f"<stdin>:5:{column}: 'z' is not defined" in ingot("print", "-", input=log, status=1).stderr


class Writing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x, factor):
        self.total.add_(x.sum())
        return x.mul_(factor) + self.total


OLDER_SIGNATURE = (
    "Graph signature: ExportGraphSignature(input_specs=[InputSpec(kind=<InputKind.BUFFER: 3>, "
    "arg=TensorArgument(name='b_total'), target='total', persistent=True)], output_specs=["
    "OutputSpec(kind=<OutputKind.BUFFER_MUTATION: 3>, arg=TensorArgument(name='add'), target='total'), "
    "OutputSpec(kind=<OutputKind.USER_INPUT_MUTATION: 6>, arg=TensorArgument(name='mul'), target='x'), "
    "OutputSpec(kind=<OutputKind.USER_OUTPUT: 1>, arg=TensorArgument(name='add_1'), target=None)])\n"
)


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text,
        lambda text: f"It fails:\n```python\n{text}```\nAny idea?\n",
        lambda text: "".join(f"> {line}\n" for line in text.splitlines()),
        lambda text: (
            text[: text.index("Graph signature:")] + OLDER_SIGNATURE + text[text.index("Range con") :]
        ),
    ],
    ids=["plain", "markdown", "quoted", "older"],
)
def test_a_pasted_program_keeps_its_writes_and_ranges(tmp_path, paste):
    shapes = {0: torch.export.Dim("n", max=5)}, None
    program = harness.export(Writing(), torch.ones(3), 3, decompose=True, dynamic_shapes=shapes)
    (path := tmp_path / "pasted.fx").write_text(paste(str(program)))
    results = harness.run_file(path, {"b_total": torch.tensor(10.0), "x": torch.tensor([1.0, 2])})
    assert {name: value.tolist() for name, value in results.items()} == {
        "out": [16, 19],
        "in.b_total": 13,
        "in.x": [3, 6],
    }
    assert "min=0, max=5" in harness.ingot("print", path).stdout
