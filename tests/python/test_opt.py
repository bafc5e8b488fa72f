"""`ingot opt`: PyTorch loads what it writes, and gets the same results in the same way."""

import collections
import copy
import dataclasses
import json
import math
import sys

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F
from torch.utils import _pytree as pytree

import harness
from bench.results import flatten

INF, NAN = math.inf, math.nan


@pytest.fixture
def optimize(tmp_path):
    """Exports and optimizes, and gives the program that PyTorch loads."""

    def run(model, *args, flags=(), through_text=False, **options):
        path = harness.save(harness.export(model, *args, **options), tmp_path / "model.pt2")
        if through_text:
            harness.ingot("opt", path, "--passes", "none", "-o", path := tmp_path / "model.fx")
        harness.ingot("opt", path, "-o", tmp_path / "optimized.pt2", *flags)
        return torch.export.load(tmp_path / "optimized.pt2")

    return run


def spelled_calls(program):
    return [
        str(node.target).split(".")[1] for node in program.graph.nodes if str(node.target).startswith("aten.")
    ]


def calls(program):
    """Counts a call and its in-place form as one."""
    return collections.Counter(name.removesuffix("_") for name in spelled_calls(program))


def sharing(tensors):
    addresses = [
        tensor.untyped_storage().data_ptr() for tensor in tensors if isinstance(tensor, torch.Tensor)
    ]
    return [addresses.index(address) for address in addresses]


def assert_same(program, model, *args, repeats=1):
    """Compares results, changed inputs, strides, and what shares memory with what."""
    ours, theirs = program.module(), copy.deepcopy(model)
    seen = [[], []]
    for _ in range(repeats):
        for function, values in zip((ours, theirs), seen, strict=True):
            inputs = copy.deepcopy(args)
            with torch.no_grad():
                values += pytree.tree_leaves((function(*inputs), inputs))
    torch.testing.assert_close(*seen, equal_nan=True, check_stride=True, rtol=1e-4, atol=1e-4)
    assert sharing(seen[0]) == sharing(seen[1])


def with_special_values(x):
    yield x
    for value in (INF, -INF, NAN):
        for position in (0, x.numel() // 2, -1):
            changed = x.clone()
            changed.view(-1)[position] = value
            yield changed


def centered(x):
    return x - x.mean(-1, keepdim=True)


def with_table(x):
    table = torch.zeros(5, 8)
    table[:, 0::2] = torch.arange(5.0)[:, None].sin()
    table[:, 1::2] += 2
    return x + table.masked_fill_(x.new_ones(5, 8).triu(1) > 0, -1)


WEIGHT, BIAS = torch.linspace(-1, 2, 8), torch.linspace(3, 1, 8)
ROOT = math.sqrt(2 / math.pi)
PATTERNS = {
    "erf": ("gelu gt where", lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))),
    "erf_after_add": ("add gelu gt where", lambda x: (1 + torch.erf((y := x + 1) * 0.70710678)) * y / 2),
    "tanh": ("gelu", lambda x: 0.5 * x * (1 + torch.tanh(ROOT * (x + 0.044715 * x**3)))),
    "tanh_factored": ("gelu", lambda x: 0.5 * x * (1 + torch.tanh(x * ROOT * (1 + 0.044715 * x * x)))),
    "rms": ("rms_norm", lambda x: WEIGHT * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))),
    "layer": (
        "mean sub pow mean rsqrt mul clamp_max mul layer_norm",
        lambda x: centered(x) / torch.sqrt(centered(x).pow(2).mean(-1, keepdim=True) + 1e-5) * WEIGHT + BIAS,
    ),
    "layer_var": (
        "mean sub var rsqrt mul clamp_max mul layer_norm",
        lambda x: WEIGHT * centered(x) / (x.var(-1, keepdim=True, unbiased=False) + 1e-5).sqrt() + BIAS,
    ),
    "no_ops": (
        "sin",
        lambda x: F.dropout((x.t().t() * 1).float().clone().view(5, 8)[:] / 1, training=False).sin(),
    ),
    "silu": ("silu", lambda x: torch.sigmoid(x) * x),
    "silu_divided": ("silu", lambda x: x / (1 + torch.exp(-x))),
    "mish": ("mish", lambda x: x * F.softplus(x).tanh()),
    "hard_swish": ("hardswish", lambda x: x * F.relu6(x + 3) / 6),
    "table": ("add", with_table),
    "views": ("reshape sin t", lambda x: x.t().contiguous().view(40).view(2, 20).sin()),
    "duplicates": ("add sin", lambda x: x.sin() + x.sin()),
    "constants": ("add", lambda x: x + (torch.arange(8) * WEIGHT).cos()),
    "in_place": ("add relu sin", lambda x: x.sin().add_(2).relu_()),
}
NEAR_MISSES = {
    "other_slope": lambda x: x * 0.5 * (1 + torch.erf(x / 1.5)),
    "unbiased": lambda x: centered(x) / (x.var(-1, keepdim=True) + 1e-5).sqrt(),
    "first_dimension": lambda x: x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + 1e-6),
    "other_gate": lambda x: x * torch.sigmoid(x * 2),
    "times_zero": lambda x: (x * 0).sin() + (x - x),
}


@pytest.mark.parametrize("name", [*PATTERNS, *NEAR_MISSES])
def test_a_rewrite_keeps_nan_and_infinity(optimize, name):
    wanted, function = PATTERNS.get(name) or (None, NEAR_MISSES[name])
    x = torch.randn(5, 8)
    program = optimize(function, x)
    assert calls(program) == (
        collections.Counter(wanted.split()) if wanted else calls(harness.export(function, x))
    )
    for each in with_special_values(x):
        assert_same(program, function, each)


@pytest.mark.parametrize("name", ["erf", "tanh", "rms", "layer", "layer_var"])
def test_a_fused_operator_overflows_where_the_written_steps_do(optimize, name):
    function, row = PATTERNS[name][1], torch.linspace(-1, 2, 8)
    x = torch.stack(
        [row * 1e15, row * 1e19, row * 1e25, row * 1e38, row * 2.0**62 + 2.0**68, row * 0 + 2.0**70]
    )
    assert_same(optimize(function, x), function, x)


def test_as_strided_reads_the_same_after_an_indexed_write_is_removed(optimize):
    def function(x, index):
        y, z = x.t() + 1, x.t() + 2
        y.index_copy_(0, index, x[:1])
        z.scatter_add_(0, index.expand(1, 4), x[:1])
        return y.as_strided((5,), (3,)) + z.as_strided((5,), (3,))

    x, index = torch.randn(4, 4), torch.tensor([2])
    assert_same(optimize(function, x, index), function, x, index)


@pytest.mark.parametrize("passes", ["cse", "decompose,functionalize,simplify,cse"])
def test_the_compilers_passes_keep_results_apart(optimize, passes):
    def function(x):
        return x + 1, x + 1, x.clone()

    x = torch.randn(4, 4)
    assert_same(optimize(function, x, flags=["--passes", passes]), function, x)


LATER = torch.ones(6, 6).tril() == 0
MASKINGS = {
    "none": lambda scores, mask: scores,
    "added": lambda scores, mask: scores + mask,
    "causal": lambda scores, mask: scores.masked_fill(LATER, -INF),
    "padding": lambda scores, mask: scores.masked_fill(mask[:, :, :1] < 0, -INF),
}


@pytest.mark.parametrize("masking", MASKINGS)
def test_attention_is_recognized_and_keeps_its_nans(optimize, masking, decompose):
    def attend(q, k, v, mask):
        return (MASKINGS[masking](q @ k.mT / 2, mask).softmax(-1) @ v).view(2, -1)

    torch.manual_seed(0)
    args = [*(torch.randn(2, 3, 6, 4) for _ in range(3)), torch.zeros(2, 1, 6, 6)]
    args[3][0, :, :, -1] = args[3][1, :, 0] = -INF
    program = optimize(attend, *args, decompose=decompose)
    assert calls(program)["scaled_dot_product_attention"] == 1
    for i in range(3):
        for each in with_special_values(args[i]):
            assert_same(program, attend, *args[:i], each, *args[i + 1 :])


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)
    return old


def write_through_views(x, y):
    z = x * 2
    z.t()[1::2, 1].mul_(3)
    z.diagonal().add_(y[0])
    z.view(-1)[3] = 7
    y[1:, :2] += z[:3, 2:]
    return z


def store_and_return(x, y):
    y.copy_(z := x + 1)
    return z


FUNCTIONAL = {
    "swap": swap,
    "views": write_through_views,
    "store_and_return": store_and_return,
    "returns_written": lambda x, y: x.add_(y),
    "copies": lambda x, y: (
        x.clone(),
        x * 1,
        x + y,
        x + y,
        x.t(),
        torch.zeros(3),
        torch.empty(4, 4).copy_(y),
    ),
    "shared": lambda x, y: ((z := (x + y).relu_()), z[0]),
}


@pytest.mark.parametrize("name", FUNCTIONAL)
def test_writes_go_and_aliasing_stays(optimize, name):
    args = torch.randn(4, 4), torch.randn(4, 4)
    program = optimize(FUNCTIONAL[name], *args, flags=["--passes", "infer,remove-writes"])
    # A swap's first write would show through the other input if the two overlapped.
    assert [call for call in spelled_calls(program) if call.endswith("_")] == ["copy_"] * 2 * (name == "swap")
    assert_same(program, FUNCTIONAL[name], *args, repeats=2)


@pytest.mark.parametrize("passes", ["default", "infer,remove-writes,default"])
@pytest.mark.parametrize("name", FUNCTIONAL)
def test_writes_stay_or_come_back_and_aliasing_stays(optimize, name, passes):
    args = torch.randn(4, 4), torch.randn(4, 4)
    assert_same(
        optimize(FUNCTIONAL[name], *args, flags=["--passes", passes]), FUNCTIONAL[name], *args, repeats=2
    )


def test_written_inputs_may_overlap(optimize):
    def function(x, y):
        return x.add_(1) * 2 + y

    program, x = optimize(function, torch.ones(3), torch.ones(3)), torch.ones(3)
    assert program.module()(x, x).tolist() == [6, 6, 6]


class Cached(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.update = update
        self.register_buffer("cache", torch.randn(1, 2, 64, 4))

    def forward(self, x, position):
        self.update(self.cache, x.sin(), position)
        keys = self.cache[:, :, None].expand(1, 2, 3, 64, 4).reshape(1, 6, 64, 4)
        return F.scaled_dot_product_attention(x.repeat(1, 3, 1, 1), keys, keys)


UPDATES = {
    "index_copy": lambda cache, x, position: cache.index_copy_(2, position, x),
    "index_put": lambda cache, x, position: cache.__setitem__((slice(None), slice(None), position), x),
    "slice": lambda cache, x, position: cache[:, :, 5:6].copy_(x),
    "nested": lambda cache, x, position: cache[0, 1:, 5:6].add_(x[0, 1:]),
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_cache_is_updated_in_place_and_its_heads_are_not_repeated(optimize, name, decompose):
    model, args = Cached(UPDATES[name]), (torch.randn(1, 2, 1, 4), torch.tensor([5]))
    program = optimize(model, *args, decompose=decompose)
    assert not program.graph_signature.buffers_to_mutate
    assert not [
        call
        for call in spelled_calls(program)
        if call.endswith("scatter") or call in ("index_put", "index_copy", "copy")
    ]
    assert decompose or not calls(program)["expand"]
    assert_same(program, model, *args, repeats=2)


def shift(x, y):
    x[1:] = x[:-1].clone()
    return y + 1


def read_before_filling(x, y):
    table = torch.zeros(4, 4)
    before = x + table
    table[1] = 3
    return before * table


def through_a_reshape(x, y):
    z = x.sin()
    flat = z.reshape(-1)
    return z.relu().flatten() + flat, y.t().contiguous().relu(), y.t().reshape(-1).sigmoid()


@pytest.mark.parametrize("function", [shift, read_before_filling, through_a_reshape, swap])
def test_nothing_is_overwritten_that_is_still_needed(optimize, function, decompose):
    args = torch.randn(4, 4), torch.randn(4, 4)
    program = optimize(function, *args, decompose=decompose)
    assert_same(program, function, *args, repeats=2)
    if not decompose:
        assert_same(program, function, args[0], args[1].t())


class Projections(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.finish = finish
        self.layers = nn.ModuleList(nn.Linear(8, width, bias=width > 4) for width in (8, 4, 8))

    def forward(self, x):
        return self.finish(*(layer(x) for layer in self.layers))


@pytest.mark.parametrize(
    ("finish", "count"),
    [
        (lambda q, k, v: (q.view(2, 3, 2, 4) * k[:, :, None]).view(2, -1).sum(1) + v.sum(), 1),
        (lambda q, k, v: (q * v, k), 2),
        (lambda q, k, v: q.view(-1).sum() + k.view(-1).sum() + v.view(-1).sum(), 3),
    ],
    ids=["all", "one_is_returned", "would_need_copies"],
)
def test_projections_merge_unless_that_needs_a_copy(optimize, finish, count, decompose):
    model, x = Projections(finish), torch.randn(2, 3, 8)
    program = optimize(model, x, decompose=decompose)
    assert decompose or calls(program)["linear"] == count
    assert_same(program, model, x)


@pytest.mark.parametrize(("depth", "pays"), [(1, False), (4, True)])
def test_channels_last_is_chosen_where_it_pays(optimize, depth, pays, decompose):
    class Net(nn.Sequential):
        def forward(self, x):
            y = super().forward(x)
            return y, y.mean(2, keepdim=True).view(2, -1)

    model = Net(
        *(layer for _ in range(depth) for layer in (nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(inplace=True)))
    )
    program = optimize(model, x := torch.randn(2, 4, 6, 6), decompose=decompose)
    assert program.state_dict["0.weight"].is_contiguous() != pays
    assert_same(program, model, x)


def test_onednn_runs_in_pytorch_and_compiles(optimize, tmp_path):
    model, x = nn.Linear(256, 256), torch.randn(2, 3, 256)
    program = optimize(model, x, flags=["--passes", "default,use-onednn"])
    assert "mkldnn._linear_pointwise" in str(program.graph)
    assert_same(program, model, x)
    harness.assert_model_matches(
        harness.run_file(tmp_path / "optimized.pt2", {"input": x}), {"out": model(x).detach()}
    )


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (torch.fft.fft(x * 1).conj() * 2j).abs().sin(), torch.arange(8.0)),
        (
            lambda x: F.interpolate(x, 3, mode="bicubic", antialias=True) * 1.0,
            torch.arange(50).byte().view(1, 2, 5, 5),
        ),
    ],
    ids=["complex", "bytes"],
)
def test_calls_that_ingot_refuses_pass_through(optimize, function, x):
    assert_same(optimize(function, x), function, x)


def test_both_programs_can_be_timed(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_PYTHON", sys.executable)
    path = harness.save(harness.export(torch.sin, torch.ones(3)), tmp_path / "m.pt2")
    times = json.loads(harness.ingot("opt", path, "--time", "--json", "-o", tmp_path / "o.pt2").stdout)[
        "pytorch_ms"
    ]
    assert min(times["before"], times["after"]) > 0


def test_a_write_stays_if_a_result_is_a_view_of_what_it_changes(optimize):
    def function(x):
        return x.mul_(x.sin().relu_())[1]

    program = optimize(function, torch.randn(3, 2), flags=["--passes", "infer,remove-writes"])
    assert sorted(spelled_calls(program)) == ["mul_", "relu", "select", "sin"]
    assert_same(program, function, torch.randn(3, 2))


@pytest.mark.parametrize(
    ("layer", "norm", "sizes", "merges"),
    [
        (lambda: nn.Conv2d(4, 6, 3, groups=2, bias=False), lambda: nn.BatchNorm2d(6), (2, 4, 5, 5), True),
        (
            lambda: nn.ConvTranspose1d(4, 6, 3, groups=2),
            lambda: nn.BatchNorm1d(6, affine=False),
            (2, 4, 5),
            True,
        ),
        (lambda: nn.Linear(4, 6), lambda: nn.BatchNorm1d(6), (3, 4), True),
        (lambda: nn.Linear(4, 6), lambda: nn.BatchNorm1d(6), (3, 6, 4), False),
    ],
)
def test_batch_norm_is_merged_where_its_channels_are_the_layers(optimize, layer, norm, sizes, merges):
    model, x = nn.Sequential(layer(), norm()), torch.randn(sizes)
    model(x * 3 + 1)
    program = optimize(model.eval(), x)
    assert calls(program)["batch_norm"] == (not merges)
    assert_same(program, model, x)


def test_state_advances_from_call_to_call(optimize):
    model, x = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3)), torch.randn(4, 2, 5)
    ours = optimize(model, x).module()
    for _ in range(2):
        torch.testing.assert_close(ours(x), model(x))
    torch.testing.assert_close(ours.state_dict(), model.state_dict())


Pair = collections.namedtuple("Pair", ["first", "second"])
pytree._register_namedtuple(Pair, serialized_type_name="test_opt.Pair")


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="test_opt.Scores")


class Nested(nn.Module):
    def forward(self, pair, factor, *, extra, mode):
        return {"z": Pair(pair.second * factor, None), "a": [Scores(extra["y"] - extra["x"]), 3]}


@pytest.mark.parametrize("through_text", [False, True])
def test_the_calling_convention_stays(optimize, through_text):
    args = Pair(torch.randn(2), torch.randn(3)), 2.5
    kwargs = {"extra": {"y": torch.randn(2), "x": torch.randn(2)}, "mode": "fast"}
    result = optimize(Nested(), *args, kwargs=kwargs, through_text=through_text).module()(*args, **kwargs)
    (ours, nesting), (theirs, wanted) = map(pytree.tree_flatten, (result, Nested()(*args, **kwargs)))
    assert nesting == wanted
    torch.testing.assert_close(ours, theirs)


def count_up(x):
    return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x.sin()))[1]


DYNAMIC = {
    "sizes": lambda x: (x.reshape(-1, 2)[: x.shape[0] + 1] + torch.arange(2), x.shape[0] * 3),
    "float": lambda x: x.sin().mul_(x.shape[0] ** -0.5) + x.max().item(),
    "data": lambda x: x[x > 0].sin().add_(1) * (x > 0).nonzero().shape[0],
    "cond": lambda x: torch.cond(x.sum() > 0, torch.sin, lambda y: y * y.shape[0], (x.exp().sub_(1),)),
    "while": count_up,
    "random": lambda x: F.dropout(x, 0.5) + torch.rand_like(x) - torch.rand_like(x).mul_(2),
    "lists": lambda x: torch.cat([*x.split(3, 1), x.max(1, keepdim=True).values], 1)[:, torch.tensor([4, 0])],
    "unknown": lambda x: torch.linalg.eigvals(x.sin().add_(1)[:4]).abs(),
    "loop": lambda x: torch.linalg.svdvals(x.sin().add_(1)),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_what_depends_on_sizes_data_or_chance_survives(optimize, name):
    shapes = None if name in ("unknown", "loop") else ({0: Dim("n", min=2, max=50)},)
    ours = optimize(DYNAMIC[name], torch.randn(6, 4), dynamic_shapes=shapes).module()
    for x in (torch.randn(6, 4) + 1, torch.randn(9 if shapes else 6, 4) - 1):
        results = []
        for function in (ours, DYNAMIC[name]):
            torch.manual_seed(1)
            results.append(function(x))
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("through_text", [False, True])
def test_ranges_and_guards_are_still_enforced(optimize, through_text):
    def function(x):
        torch._check(x.shape[0] % 3 == 0)
        return x.view(3, -1)

    ours = optimize(
        function, torch.ones(12), dynamic_shapes=({0: Dim.DYNAMIC(max=30)},), through_text=through_text
    ).module()
    assert ours(torch.ones(9)).shape == (3, 3)
    for size in (10, 33):
        with pytest.raises((AssertionError, RuntimeError), match=r"Guard|Expected|assert|== 0"):
            ours(torch.ones(size))


def test_primitives_are_written_as_aten_calls(optimize):
    def function(x, index):
        y = F.conv1d(x, x[:2, :, :2], padding=1).cumsum(1).flip(2).unfold(2, 2, 1).sort().values
        z = F.scaled_dot_product_attention(y, y, y, is_causal=True).flatten(2)
        return z.gather(2, index).scatter_add(2, index, z), z.argmax(1), z.prod(), index // 2, x.half() * 2

    args = torch.randn(3, 4, 5), torch.randint(4, (3, 2, 4))
    assert_same(optimize(function, *args, flags=["--passes", "decompose,functionalize"]), function, *args)


def test_reports_go_to_standard_error(tmp_path):
    path = harness.save(
        harness.export(lambda x: (x.sin() + x.sin()).relu_(), torch.ones(10)), tmp_path / "m.pt2"
    )
    process = harness.ingot("opt", path, "--diff", "--timings", "--print-after", "infer")
    assert harness.ingot("print", "-", input=process.stdout).stdout == process.stdout
    assert '# remove-duplicates\n- sin_1: "f32[10][1]cpu" = ' in process.stderr
    assert "# fold-weights changed nothing" in process.stderr
    assert "# after infer\nclass" in process.stderr
    report = json.loads(harness.ingot("opt", path, "--json", "-o", tmp_path / "m.fx").stdout)
    assert report["before"] == {"nodes": 4, "flops": 40, "bytes": 360, "peak_bytes": 160, "weight_bytes": 0}
    assert report["after"] == {"nodes": 3, "flops": 30, "bytes": 240, "peak_bytes": 120, "weight_bytes": 0}
    assert next(each["calls"] for each in report["passes"] if each["name"] == "remove-duplicates") == {
        "sin": -1
    }


def test_missing_weights_leave_no_file(tmp_path):
    path = harness.save(harness.export(nn.Linear(2, 2), torch.ones(2)), tmp_path / "m.pt2")
    text = harness.ingot("print", path).stdout
    assert "has no data" in harness.ingot("opt", "-", "-o", tmp_path / "o.pt2", input=text, status=1).stderr
    assert not (tmp_path / "o.pt2").exists()


def test_resnet_compiles_from_a_pipe_and_from_text(tmp_path, request):
    from bench import zoo

    model = zoo.build("resnet18", "full" if request.config.getoption("--full-size") else "narrow")
    path, expected = harness.save(model.export(), tmp_path / "m.pt2"), flatten(model.module(**model.inputs))
    stream = harness.ingot("opt", "-", "--format", "pt2", input=path.read_bytes(), text=False).stdout
    harness.ingot("compile", "-", "-o", tmp_path / "piped.ingot", input=stream, text=False)
    harness.ingot("opt", path, "-o", tmp_path / "text.fx")
    for artifact in (tmp_path / "piped.ingot", harness.compile_file(tmp_path / "text.fx")):
        harness.assert_model_matches(harness.run_file(artifact, model.inputs), expected)
