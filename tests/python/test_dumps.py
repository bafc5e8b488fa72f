"""The forms in which PyTorch prints graphs, run by Ingot and compared with PyTorch's own results."""

import io
import math
import re

import pytest
import torch
import torch._inductor.lowering
from functorch.compile import aot_function, make_boxed_func, nop
from torch._dynamo.repro.after_aot import save_graph_repro
from torch._inductor.decomposition import select_decomp_table
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.utils import _pytree as pytree

import harness

PREFIX = "[rank0]:V1231 10:00:00.000000 7 torch/_inductor/compile_fx.py:9] [0/0] [__post_grad_graphs] "


def readable(module):
    return module.print_readable(print_output=False)


def as_repro(module, inputs):
    save_graph_repro(file := io.StringIO(), module, inputs, "inductor")
    return file.getvalue()


def logged(text):
    return "".join(f"{PREFIX}{line}\n" for line in text.splitlines())


@pytest.fixture
def check(tmp_path):
    def run(text, module, inputs, *flags):
        (path := tmp_path / "dump.txt").write_text(text)
        names = [node.name for node in module.graph.find_nodes(op="placeholder")]
        given = {name: torch.as_tensor(value) for name, value in zip(names, inputs, strict=True)}
        results = harness.run_file(path, given, *flags)
        with torch.no_grad():
            expected = [value for value in pytree.tree_leaves(module(*inputs)) if value is not None]
        ordered = sorted(results, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
        torch.testing.assert_close([results[name] for name in ordered], expected, rtol=1e-4, atol=1e-4)

    return run


def varied(x, w):
    best, place = F.gelu(x @ w, approximate="tanh").max(1)
    hidden = torch.zeros(2, dtype=torch.bool, device="cpu")
    return torch.cat([best.masked_fill(hidden, -math.inf), w.sum(0, dtype=torch.float64)]) * 1e-5, place


FORMS = {
    "node_list": lambda module, inputs: str(module.graph),
    "old_node_list": lambda module, inputs: str(module.graph).replace("num_users", "#users"),
    "repro": as_repro,
    "unquoted": lambda module, inputs: re.sub(r'"(\w+\[.*?\])"', r"\1", readable(module)),
}
WRAPPINGS = {
    "alone": lambda text: text,
    "logged": logged,
    "in_prose": lambda text: f"This fails for me:\n\n{text}\n\nAny idea why?\n",
    "fenced": lambda text: f"See:\r\n```python\r\n{text.replace(chr(10), chr(13) + chr(10))}\r\n```\r\n",
}


@pytest.fixture(scope="module")
def traced():
    torch.manual_seed(0)
    inputs = torch.randn(2, 3), torch.randn(4, 3).t()
    return make_fx(varied)(*inputs), inputs


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("form", FORMS)
def test_a_dump_runs(check, traced, form, wrapping):
    check(WRAPPINGS[wrapping](FORMS[form](*traced)), *traced)


def test_every_command_chooses_among_the_graphs_of_a_log(check, traced, tmp_path):
    other = make_fx(torch.sin)(x := torch.ones(3))
    text = logged("\n".join([readable(other), str(traced[0].graph), as_repro(*traced), readable(traced[0])]))
    check(text, other, [x], "--graph", 1)
    check(text, *traced, "--graph", 3)
    path = tmp_path / "dump.txt"
    assert "holds 4 graphs" in harness.ingot("verify", path, status=1).stderr
    inputs = harness.save_tensors(
        dict(zip(["x_1", "w_1"], traced[1], strict=True)), tmp_path / "in.safetensors"
    )
    for command in ("opt", "verify", "compile"):
        harness.ingot(command, path, "--graph", 2, "--inputs", inputs)
    harness.ingot("diff", path, path, "--graph-a", 3, "--graph-b", 4)


def test_a_repro_has_sizes_constants_and_is_never_executed(check, tmp_path):
    def function(x, w):
        return (x.reshape(-1, 1) * x.shape[0]).sum() + w[1:], x + torch.tensor([[1.5, 2, -3]])

    module = make_fx(function, tracing_mode="symbolic")(torch.randn(2, 3), torch.ones(5, dtype=torch.int32))
    text = as_repro(module, [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")])
    text = f"open({str(tmp_path / 'executed')!r}, 'w')\n{text}"
    check(text, module, [torch.randn(7, 3), torch.arange(4, dtype=torch.int32)])
    assert not (tmp_path / "executed").exists()


def test_a_repro_with_branches_prints():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    text = harness.ingot("print", "-", input=as_repro(make_fx(function)(x := torch.ones(2)), [x])).stdout
    assert re.search(r"class true_graph_0.*aten\.sin", text, re.DOTALL)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda module, inputs: str(module.graph).replace("kwargs = {})", "kw", 1), "line 4: .*cut short"),
        (
            lambda *traced: re.sub(r" *reader.tensor\(buf1.*", "", as_repro(*traced)),
            "takes 2 inputs.* gives 1",
        ),
    ],
)
def test_a_damaged_dump_is_refused(traced, damage, cause):
    assert re.search(cause, harness.ingot("print", "-", input=damage(*traced), status=1).stderr)


def test_prims_run(check):
    def function(x):
        pooled = F.max_pool2d(x, (5, 6), (2, 1), (1, 2), return_indices=True)
        return x.double().flip(2, 3) + torch.arange(3, 30, 3), *pooled

    module = make_fx(function, decomposition_table=select_decomp_table())(x := torch.randn(1, 2, 8, 9))
    assert "prims.iota" in readable(module)
    check(readable(module), module, [x])


def test_inductors_pooling_offsets_match(check):
    def function(x):
        window = [3, 2], [2, 1], [1, 0], [1, 2]
        values, offsets = torch.ops.prims._low_memory_max_pool_with_offsets(x, *window, False)
        indices = torch.ops.prims._low_memory_max_pool_offsets_to_indices(
            offsets, window[0], [8, 9], *window[1:]
        )
        return values, offsets, indices

    module = make_fx(function)(x := torch.randn(1, 2, 8, 9))
    check(readable(module), module, [x])


LOSSES = {
    "activations": (
        lambda x: (
            sum(
                f(x * 3)
                for f in (
                    F.relu,
                    F.silu,
                    F.gelu,
                    F.hardswish,
                    F.hardsigmoid,
                    F.relu6,
                    F.leaky_relu,
                    F.tanh,
                    F.sigmoid,
                )
            )
            + F.gelu(x, approximate="tanh")
        ),
        [(3, 5)],
    ),
    "softmax": (lambda x: x.softmax(0)[1:, 2] * x.log_softmax(1)[::2, 0], [(3, 5)]),
    "losses": (
        lambda x, y: (
            F.cross_entropy(x, torch.arange(3), torch.arange(5.0) + 1, ignore_index=1) + F.mse_loss(x, y)
        ),
        [(3, 5), (3, 5)],
    ),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (4,), w, b), [(2, 3, 4), (4,), (4,)]),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), [(2, 6, 4), (6,), (6,)]),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [(2, 3, 4), (3,), (3,)]),
    "convolution": (
        lambda x, w, b: F.max_pool2d(F.conv2d(x, w, b, (2, 3), (1, 2), (2, 1), 2), 2),
        [(2, 4, 10, 9), (6, 2, 3, 2), (6,)],
    ),
    "transposed": (lambda x, w: F.conv_transpose1d(x, w, None, 3, 1, 2, 2), [(2, 4, 5), (4, 3, 3)]),
    "embedding": (lambda w: F.embedding(torch.arange(8).view(2, 4) % 3, w, padding_idx=1), [(5, 3)]),
    "attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        [(1, 4, 5, 8), (1, 2, 5, 8), (1, 2, 5, 8)],
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_backward_graph_runs(check, name):
    seen = []

    def record(module, _):
        return make_boxed_func(lambda *inputs: seen.append((module, inputs)) or module(*inputs))

    torch.manual_seed(0)
    function, shapes = LOSSES[name]
    result = aot_function(function, nop, record)(
        *(torch.randn(shape, requires_grad=True) for shape in shapes)
    )
    result.backward(torch.randn_like(result))
    check(readable(seen[0][0]), *seen[0])
