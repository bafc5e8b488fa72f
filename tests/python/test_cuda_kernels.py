"""Generated CUDA C++, run in emulation, against eager PyTorch. `--exhaustive` runs every operator case."""

import copy
import re
import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import emulation
import harness
import operator_cases
import test_fault_kinds
from bench import zoo
from bench.names import MODELS
from bench.results import flatten, relative_error
from emulation import ORDERS, emulated_gpu  # noqa: F401
from gpu_bundle import models
from operator_cases import floats, integers

# With the tests below, these reach every primitive.
OPERATOR_SLICE = ("unary", "binary", "integers_wrap", "writing_by_index", "reductions_with_nan_and_ties")


def pytest_generate_tests(metafunc):
    if "operator_case" in metafunc.fixturenames:
        everything = metafunc.config.getoption("--exhaustive")
        metafunc.parametrize("operator_case", operator_cases.CASES if everything else OPERATOR_SLICE)


def test_operators_match_eager(operator_case, tmp_path):
    case = operator_cases.CASES[operator_case]
    emulation.check(case.model, *case.inputs, folder=tmp_path)


@pytest.mark.parametrize("function", test_fault_kinds.CASES, ids=lambda function: function.__name__)
def test_known_kinds_of_fault_are_absent(function, tmp_path):
    emulation.check(function, *test_fault_kinds.CASES[function], folder=tmp_path)


def rows(short, long, tall, whole):
    return (
        [short.softmax(1), long.log_softmax(1), F.layer_norm(long, long.shape[1:]), (short * 2).amax(1)],
        [
            whole.mean(),
            whole[1:].amin(),
            tall.mean(0),
            long.argmax(1),
            (long > 3).any(1),
            long[:2] @ long.t(),
        ],
        [
            short.cumsum(1),
            long.cumsum(1),
            tall[:300].cumsum(0),
            long.sort(descending=True),
            short.round().sort(stable=True),
        ],
    )


def products(x, w, bias, a, b):
    return (
        [F.conv2d(x, w, bias, padding=1).relu(), F.conv2d(x, w[:, :32, :2], stride=2, groups=4)],
        [(a @ b).tanh(), a.mT[0] @ a[1]],
    )


def attention(q, k, v, mask, cache):
    return (
        F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True),
        F.scaled_dot_product_attention(q, q, q, is_causal=True),
        F.scaled_dot_product_attention(
            q[:, :, :1], cache, cache, (torch.arange(300) < 70)[None], enable_gqa=True
        ),
    )


def attention_inputs(dtype=torch.float32):
    mask = (floats(70, 45) > 0).index_fill(0, torch.tensor([3]), False)
    q, k, v, cache = (
        floats(1, *sizes, dtype=dtype) for sizes in ((4, 70, 20), (2, 45, 20), (2, 45, 12), (2, 300, 20))
    )
    return q, k, v, mask, cache


def product_inputs(dtype=torch.float32):
    sizes = (1, 128, 5, 6), (40, 128, 3, 3), (40,), (2, 37, 19), (2, 19, 45)
    return [0.25 * floats(*each, dtype=dtype) for each in sizes]


@pytest.mark.parametrize(
    ("function", "inputs", "marks"),
    [
        (
            rows,
            (floats(37, 21), floats(3, 1500), floats(3000, 40), floats(200_000)),
            ["loadPack<4>(&b", "reduceTeam<512", "scanTeam<256", "_finish"],
        ),
        (products, product_inputs(), ["multiply(float()", "copyAsync<16>(&", "gatherSums(sums"]),
        (attention, attention_inputs(), ["softmax.update", "copyAsync<16>(&", "!arrivesLast(counters"]),
    ],
    ids=["rows", "products", "attention"],
)
def test_shared_work_is_right_in_every_order_under_sanitizers(function, inputs, marks, tmp_path):
    artifact = emulation.check(function, *inputs, folder=tmp_path, orders=ORDERS, sanitize=True)
    source = emulation.source_of(artifact)
    assert [mark for mark in marks if mark not in source] == []


def test_the_widest_attention_fits_shared_memory(tmp_path):
    def attend(q, k):
        return F.scaled_dot_product_attention(q, k, k)

    emulation.check(attend, floats(8, 8, 64, 128), floats(8, 8, 19, 128), folder=tmp_path)


def on_tensor_cores(x, w, bias, a, b, *rest):
    return (
        F.conv2d(x, w, bias, padding=1),
        F.conv_transpose2d(x[:, :40], w, stride=2),
        F.linear(a, b[0].t(), b[1, 0]),
        attention(*rest),
    )


@pytest.mark.parametrize(
    ("dtype", "options", "name"),
    [(torch.bfloat16, [], "bf16"), (torch.float16, [], "f16"), (torch.float32, ["--tf32"], "tf32")],
)
def test_tensor_cores_err_only_by_rounding(dtype, options, name, tmp_path):
    inputs = [*product_inputs(dtype), *attention_inputs(dtype)]
    program = harness.export(on_tensor_cores, *inputs)
    artifact = emulation.compile_program(program, tmp_path, *options)
    assert set(re.findall(r"multiply\((\w+)\(\)", emulation.source_of(artifact, *options))) == {name}
    actual = emulation.run(artifact, harness.name_inputs(program, *inputs))
    exact = flatten(on_tensor_cores(*(x.double() if x.is_floating_point() else x for x in inputs)))
    limit = torch.finfo(torch.float16 if options else dtype).eps
    assert {
        key: error
        for key, value in exact.items()
        if (error := relative_error(actual[key].double(), value)) > limit
    } == {}


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.wide = nn.Linear(127, 96), nn.Linear(96, 96), nn.Linear(96, 1104)

    def forward(self, x, b):
        y = self.first(x)
        y = F.gelu(self.wide(y + self.second(y)))
        return y, y[..., :80].mT @ b[:, 1:, 8:]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_products_go_to_the_library_where_that_costs_no_launch(dtype, tmp_path):
    model = Layers().to(dtype)
    inputs = [floats(*sizes, dtype=dtype) for sizes in ((2, 90, 127), (2, 91, 88))]
    program = harness.export(model, *inputs)
    artifact = emulation.compile_program(program, tmp_path)
    source = emulation.source_of(artifact)
    # In f32 the product before the GELU is long. In bf16 the first has rows that are not aligned, and the
    # library could not round before it adds the residual.
    launches = (4, 5) if dtype == torch.float32 else (1, 4)
    assert (source.count("is a call of cuBLASLt"), source.count('extern "C"')) == launches
    actual = emulation.run(artifact, harness.name_inputs(program, *inputs))
    for name, value in harness.run_eagerly(model, program, *inputs).items():
        assert relative_error(actual[name].float(), value.float()) <= max(1e-5, torch.finfo(dtype).eps)


def assert_errs_only_by_rounding(function, inputs, folder, **options):
    """Returns the source. The tolerance is one unit of the inputs' type, or f32's usual one."""
    program = harness.export(function, *inputs)
    artifact = emulation.compile_program(program, folder)
    actual = emulation.run(artifact, harness.name_inputs(program, *inputs), **options)
    exact = flatten(function(*(x.double() if x.is_floating_point() else x for x in inputs)))
    errors = {name: relative_error(actual[name].double(), value) for name, value in exact.items()}
    assert max(errors.values()) <= max(1e-5, torch.finfo(inputs[0].dtype).eps), errors
    return emulation.source_of(artifact)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_operands_may_lie_either_way(dtype, tmp_path):
    def products(a, b, tall, wide, row):
        return (
            [(x @ y).relu() for x in (a, a.t()) for y in (b, b.t())],
            (tall @ wide).relu(),
            row @ b.t(),
            row @ b,
        )

    sizes = (72, 72), (72, 72), (1000, 40), (40, 2048), (3, 72)
    source = assert_errs_only_by_rounding(
        products, [floats(*each, dtype=dtype) for each in sizes], tmp_path, sanitize=True
    )
    assert "turned(tiles" in source
    assert ("float sums[1][4][8][4]" in source) == (dtype == torch.bfloat16)


@pytest.mark.parametrize(
    ("dtype", "features"), [(torch.bfloat16, 256), (torch.float16, 80), (torch.float32, 256)]
)
def test_attention_reads_only_the_filled_part_of_a_cache(dtype, features, tmp_path):
    def attend(q, cache, mask):
        # The poison is beyond every tile that has a key to see.
        if cache.dtype != torch.float64:
            cache = torch.where(torch.arange(1000)[:, None] < 640, cache, torch.nan)
        return [
            F.scaled_dot_product_attention(q[:, :, :rows], cache, cache, mask[:rows], enable_gqa=True)
            for rows in (1, 20)
        ]

    keys = torch.arange(1000)
    mask = (keys > 70 + torch.arange(20)[:, None]) & (keys < 500 + 3 * torch.arange(20)[:, None])
    inputs = [0.5 * floats(1, 4, 20, features, dtype=dtype), floats(1, 2, 1000, features, dtype=dtype), mask]
    assert "softmax.update" in assert_errs_only_by_rounding(attend, inputs, tmp_path, sanitize=True)


def ordering(x, few):
    x = (x * 50).round().index_fill(1, torch.tensor([77, 9000]), torch.nan)
    return (
        [x.sort(stable=True), x.nan_to_num().argmax(1), x.argmin(1), x.nan_to_num().argmin(), x.median(1)[0]],
        [few.topk(50), few.double().topk(1500, largest=False)],
    )


def test_long_rows_are_ordered_by_many_blocks(tmp_path):
    artifact = emulation.check(ordering, floats(2, 70_001), floats(1, 5000), folder=tmp_path, sanitize=True)
    source = emulation.source_of(artifact)
    assert min(int(count) for count in re.findall(r"blocks: (\d+)\n.* sort_", source)) > 1
    assert len(re.findall(r"over \(r0 < \d{5,}\)\n.*argm", source)) == 0


def with_any_sizes(x, w):
    heads = x.view(x.shape[0], -1, 2, 8).transpose(1, 2)
    return (
        [
            x.softmax(1),
            x.mean(),
            x.cumsum(1),
            x[..., 0].sort(1),
            x.flip(1)[:, ::2] + torch.arange(16),
            x.mT @ x,
        ],
        [
            x @ w,
            F.conv1d(x.mT, w.view(-1, 16, 2), padding=1),
            F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
        ],
    )


def test_one_artifact_serves_any_sizes(tmp_path):
    w, varying = floats(16, 64), {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    program = harness.export(with_any_sizes, floats(3, 9, 16), w, dynamic_shapes=[varying, None])
    artifact = emulation.compile_program(program, tmp_path)
    for sizes in ((2, 3, 16), (3, 133, 16)):
        x = floats(*sizes)
        actual = emulation.run(artifact, harness.name_inputs(program, x, w))
        harness.assert_elements_match(actual, harness.run_eagerly(with_any_sizes, program, x, w))


def with_checks(x, i, j, k):
    torch._assert_async((k < 9).all(), "k is too large")
    return x[i], j // k


def test_failed_checks_name_their_cause(tmp_path):
    good = floats(3, 4), integers(-3, 3, 5), integers(0, 9, 2), integers(1, 3, 2)
    artifact = emulation.check(with_checks, *good, folder=tmp_path)
    program = harness.export(with_checks, *good)
    for position, value, cause in (
        (1, 7, "index 7 is out of range for dimension 0 of size 3"),
        (3, 0, "by zero"),
        (3, 9, "k is too large"),
    ):
        bad = list(copy.deepcopy(good))
        bad[position][-1] = value
        given = harness.save_tensors(harness.name_inputs(program, *bad), tmp_path / "inputs.safetensors")
        assert cause in harness.ingot("run", artifact, "--inputs", given, status=1).stderr


@pytest.mark.parametrize("name", MODELS)
def test_narrow_model_matches_eager(name, tmp_path):
    model = zoo.build(name, "narrow")
    actual = emulation.run(emulation.compile_program(model.export(), tmp_path), model.inputs)
    harness.assert_model_matches(actual, flatten(model.module(*model.inputs.values())))


@pytest.fixture
def spill_checked(request):
    """All ten at full size with `--full-size`, and otherwise two models' narrow versions."""
    if request.config.getoption("--full-size"):
        return (models.build(name, "full", dtype) for name in MODELS for dtype in models.DTYPES)
    return [models.build("vit", "narrow", "f32"), models.build("smollm2", "narrow", "bf16")]


def test_ptxas_accepts_the_ptx_and_spills_nothing(spill_checked, tmp_path):
    for model in spill_checked:
        path = harness.save(model.export(), tmp_path / "model.pt2")
        for architecture in ("sm_80", "sm_90"):
            ptx = tmp_path / "model.ptx"
            harness.ingot(
                "compile", path, "--target", "cuda", "--arch", architecture, "--emit", "ptx", "-o", ptx
            )
            command = ["ptxas", "--verbose", "--gpu-name", architecture, ptx, "-o", tmp_path / "model.cubin"]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}


def test_long_sum_in_a_tiled_product_stays_accurate(tmp_path):
    x = torch.full((1, 1, 40_009), 0.7)
    program = harness.export(lambda x: F.conv1d(x, x[..., 4:].expand(4, -1, -1)), x)
    actual = emulation.run(emulation.compile_program(program, tmp_path), harness.name_inputs(program, x))
    torch.testing.assert_close(actual["out"], torch.full((1, 4, 5), 40_005 * 0.49), rtol=2e-5, atol=0)
