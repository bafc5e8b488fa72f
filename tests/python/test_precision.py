"""--precision, --quantize, --calibrate and --tune."""

import functools
import json
import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao.quantization.fx import _decomposed  # noqa: F401 (defines the quantized_decomposed operators)
from torch.export import Dim
from torchao.quantization import Int8WeightOnlyConfig, PerGroup, PerRow, quantize_

import harness
import ingot
from precision_cases import Images, Tokens, build, error

pytestmark = pytest.mark.usefixtures("_no_gradients")

ARM = "neoverse-v1"
"""No test machine with x86 runs it, so beside it the other processor's code uses the portable expansions."""
EXPANDED = ["x86-64-v2", ARM]
SETTINGS = {
    "bf16": ({"precision": "bf16"}, 0.01),
    "int8": ({"quantize": "int8"}, 0.03),
    "calibrated": ({"quantize": "int8", "precision": "bf16", "calibrate": True}, 0.05),
    "int4": ({"quantize": "int4"}, 0.15),
}


@pytest.fixture
def _no_gradients():
    with torch.no_grad():
        yield


@functools.cache
def captured(kind, dynamic=False):
    module, x, samples = build(kind)
    sizes = ({0: Dim.DYNAMIC, 1 if kind is Tokens else 2: Dim.DYNAMIC},) if dynamic else None
    return ingot.capture(module, x, dynamic_shapes=sizes), module, x, [(each,) for each in samples]


def compiled(kind, setting, dynamic=False, **more):
    graph, _, _, samples = captured(kind, dynamic)
    options = SETTINGS[setting][0]
    return ingot.compile(
        graph, **options | ({"calibrate": samples} if "calibrate" in options else {}), **more
    )


def described(model, tmp_path):
    model.save(tmp_path / "model.ingot")
    return json.loads(harness.ingot("inspect", tmp_path / "model.ingot", "--json").stdout)


def encodings(model, tmp_path):
    return {weight["name"]: weight["encoding"] for weight in described(model, tmp_path)["weights"]}


@functools.cache
def runnable():
    """One processor for each set of dot products that this machine has."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "x86-64-v3": "avx2",
        "alderlake": "avx_vnni",
        "x86-64-v4": "avx512vl",
        "cascadelake": "avx512_vnni",
    }
    return [name for name, flag in needs.items() if flag in flags]


@pytest.mark.parametrize("cpus", [["native"], EXPANDED], ids=["native", "expanded"])
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("kind", [Images, Tokens])
def test_results_are_near_eager(kind, setting, cpus):
    _, module, x, _ = captured(kind)
    measured = error(compiled(kind, setting, cpus=cpus)(x), module(x))
    assert measured < SETTINGS[setting][1]
    assert measured > 1e-4 or (setting, cpus) == ("bf16", ["native"])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("kind", [Images, Tokens])
def test_dynamic_sizes(kind, setting):
    module, model = captured(kind)[1], compiled(kind, setting, dynamic=True)
    for shape in {Images: [(1, 3, 9, 38), (3, 3, 21, 38)], Tokens: [(1, 2, 64), (3, 97, 64)]}[kind]:
        x = torch.randn(shape)
        assert error(model(x), module(x)) < SETTINGS[setting][1]


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("kind", [Images, Tokens])
def test_what_is_not_finite_stays_so_and_in_its_sample(kind, setting, value):
    _, module, clean, _ = captured(kind)
    model, x = compiled(kind, setting), clean.clone()
    x[1, 2, 5] = value
    actual, expected = model(x), module(x)
    assert not actual[~expected.isfinite()].isfinite().any()
    assert torch.equal(actual[0], model(clean)[0])
    assert model(clean).isfinite().all()


def extreme_layer(depth):
    """Every level is at an end of its range, where a saturating instruction would show."""
    layer = nn.Linear(depth, 48, bias=False).requires_grad_(False)
    layer.weight.copy_(torch.randint(2, layer.weight.shape) * 2 - 1)
    layer.weight[:8], layer.weight[8:16] = 1, -1
    x = torch.randint(2, (9, depth)) * 2.0 - 1
    x[0, 1:], x[1, 1:] = 1, -1
    return layer, x


@pytest.mark.parametrize(("depth", "quantize"), [(256, "int8"), (250, "int8"), (256, "int4")])
def test_integer_results_are_the_same_with_every_instruction(depth, quantize):
    torch.manual_seed(0)
    layer, x = extreme_layer(depth)
    graph = ingot.capture(layer, x)
    choices = [[name] for name in runnable()] + [[name, ARM] for name in runnable()[:1]]
    results = [ingot.compile(graph, quantize=quantize, cpus=cpus)(x) for cpus in [["native"], *choices]]
    assert error(results[0], layer(x)) < (0.01 if quantize == "int8" else 0.15)
    assert all(torch.equal(result, results[0]) for result in results)


def test_bf16_changes_nothing_without_the_instruction():
    graph, _, x, _ = captured(Tokens)
    plain, rounded = (ingot.compile(graph, precision=name, cpus=["x86-64-v2"]) for name in ("f32", "bf16"))
    assert torch.equal(plain(x), rounded(x))


@pytest.mark.parametrize("kind", [Images, Tokens])
def test_bf16_model_keeps_its_weights_and_uses_the_dot_product(kind, tmp_path):
    module, x, _ = build(kind)
    expected = module(x)
    model = ingot.compile(module.bfloat16(), x.bfloat16(), cpus=EXPANDED)
    assert error(model(x.bfloat16()), expected) < 1.5 * error(module(x.bfloat16()), expected)
    assert {each["arithmetic"] for each in described(model, tmp_path)["arithmetic"]} == {
        "bf16 by bf16 in f32"
    }


def test_artifact_needs_only_the_instructions_that_it_uses(tmp_path):
    def features(**options):
        model = ingot.compile(captured(Tokens)[0], cpus=["x86-64-v2", "znver4"], **options)
        return {"avx512vnni", "avx512bf16"} & set(described(model, tmp_path)["variants"][0]["features"])

    assert (features(), features(precision="bf16"), features(quantize="int8")) == (
        set(),
        {"avx512bf16"},
        {"avx512vnni"},
    )


def test_outlier_channels_cost_little():
    torch.manual_seed(0)
    layer, gains = nn.Linear(256, 64), torch.ones(256)
    gains[[3, 77]] = 60
    layer.weight /= gains
    x, *samples = (torch.randn(64, 256) * gains for _ in range(5))
    model = ingot.compile(layer, x, quantize="int8", calibrate=[(each,) for each in samples])
    assert error(model(x), layer(x)) < 0.03


def test_layer_that_rounding_would_ruin_stays_wide(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(8, 16, 1), nn.Conv2d(16, 16, 1))
    module[0].bias += 500
    x, *samples = (torch.randn(1, 8, 12, 12) for _ in range(5))
    found = encodings(
        ingot.compile(module, x, quantize="int8", calibrate=[(each,) for each in samples]), tmp_path
    )
    assert sorted(found[name] for name in ("0.weight", "1.weight")) == ["f32", "int8 using 7 bits"]


def test_calibration_makes_up_for_rounding_to_four_bits():
    torch.manual_seed(0)
    layer, mixing = nn.Linear(128, 64), torch.randn(24, 128)
    x, *samples = (torch.randn(256, 24) @ mixing + 0.1 * torch.randn(256, 128) for _ in range(4))
    graph = ingot.capture(layer, x)
    plain = ingot.compile(graph, quantize="int4")
    calibrated = ingot.compile(graph, quantize="int4", calibrate=[{"input": each} for each in samples])
    assert error(calibrated(x), layer(x)) < 0.5 * error(plain(x), layer(x))


@pytest.mark.parametrize("granularity", [PerRow(), PerGroup(32)], ids=["rows", "groups"])
def test_torchao_weights_keep_their_integers(granularity, tmp_path):
    torch.manual_seed(0)
    module, x = nn.Sequential(nn.Linear(128, 48)).requires_grad_(False), torch.randn(5, 128)
    quantize_(module, Int8WeightOnlyConfig(granularity=granularity))
    model = ingot.compile(module, x)
    torch.testing.assert_close(model(x), module(x))
    assert any(name.startswith("int8") for name in encodings(model, tmp_path).values())


class Pt2eConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("levels", torch.randint(-127, 128, (32, 16, 3, 3), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(32) / 100)

    def forward(self, x):
        operators, how = torch.ops.quantized_decomposed, (0.03, 100, 0, 255, torch.uint8)
        x = operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *how), *how)
        weight = operators.dequantize_per_channel(self.levels, self.scales, None, 0, -127, 127, torch.int8)
        return F.conv2d(x, weight, padding=1)


def test_pt2e_model_multiplies_integers(tmp_path):
    torch.manual_seed(0)
    module, x = Pt2eConvolution(), torch.randn(1, 16, 9, 9)
    model = ingot.compile(module, x)
    assert error(model(x), module(x)) < 1e-6
    assert [each["arithmetic"][-3:] for each in described(model, tmp_path)["arithmetic"]] == ["i32"]


def test_tuning_keeps_the_results_and_is_cached(tmp_path):
    torch.manual_seed(0)
    layer, x = nn.Linear(96, 128), torch.randn(40, 96)
    path = harness.save(harness.export(layer, x), tmp_path / "model.pt2")
    artifact = harness.compile_file(path, "--tune")
    torch.testing.assert_close(harness.run_file(artifact, {"input": x})["out"], layer(x))
    assert "from the cache" in harness.ingot("compile", path, "--tune").stderr


@pytest.mark.parametrize(
    ("sample", "options", "cause"),
    [
        ({"input": torch.ones(2, 64)}, [], "neither int8 nor int4"),
        (
            {"other": torch.ones(2, 64)},
            ["--quantize", "int8"],
            "calibration sample 1: it lacks the input input",
        ),
        ({"input": torch.ones(2, 63)}, ["--quantize", "int8"], "calibration sample 1: "),
        ({"input": torch.full((2, 64), math.nan)}, ["--quantize", "int8"], "an infinity or NaN"),
    ],
)
def test_bad_samples_are_refused(sample, options, cause, tmp_path):
    path = harness.save(harness.export(nn.Linear(64, 16), torch.ones(2, 64)), tmp_path / "model.pt2")
    given = harness.save_tensors(sample, tmp_path / "sample.safetensors")
    assert cause in harness.ingot("compile", path, "--calibrate", given, *options, status=1).stderr


@pytest.mark.parametrize(
    ("calls", "cause"),
    [([], "no samples"), ([(torch.ones(2, 64),), ()], "calibration sample 2: ")],
    ids=["none", "short"],
)
def test_bad_calls_are_refused(calls, cause):
    with pytest.raises(ingot.Error, match=cause):
        ingot.compile(nn.Linear(64, 16), torch.ones(2, 64), quantize="int8", calibrate=calls)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.inner, self.last = nn.Conv2d(3, 64, 1), nn.Conv2d(64, 64, 1), nn.Conv2d(64, 8, 1)

    def forward(self, x):
        x = self.stem(x).relu()
        return self.last((x + self.inner(x)).relu())


@pytest.mark.parametrize("setting", ["bf16", "calibrated"])
def test_large_shortcut_reads_the_narrow_copy(setting):
    torch.manual_seed(0)
    module, (x, *samples) = Residual(), (torch.randn(2, 3, 48, 48) for _ in range(4))
    options, tolerance = SETTINGS[setting]
    options = options | ({"calibrate": samples} if "calibrate" in options else {})
    model = ingot.compile(module, x, cpus=EXPANDED, **options)
    assert error(model(x), module(x)) < tolerance
    x[1, 0, 7, 7] = math.nan
    assert model(x)[1, :, 7, 7].isnan().all()
    assert model(x)[0].isfinite().all()


def test_a_norms_large_gains_move_into_the_weights():
    torch.manual_seed(0)
    x, weight, gains = torch.randn(16, 256), torch.randn(256, 64), torch.ones(256)
    gains[::32], weight[::32] = 40, weight[::32] / 40

    def function(x, gains):
        return torch.nn.functional.rms_norm(x, [256], gains) @ weight

    known = ingot.compile(lambda x: function(x, gains), x, quantize="int8")(x)
    unknown = ingot.compile(function, x, gains, quantize="int8")(x, gains)
    assert (known - function(x, gains)).norm() < (unknown - function(x, gains)).norm() / 3


def test_the_rounding_errors_of_a_window_cancel_on_a_flat_image():
    torch.manual_seed(0)
    layer, x = nn.Conv2d(16, 32, 7, bias=False).requires_grad_(False), torch.ones(1, 16, 7, 7)
    x[:, 1:] = 0
    steps = layer.weight.abs().amax((1, 2, 3)) / 127
    errors = (ingot.compile(layer, x, quantize="int8")(x) - layer(x)).flatten()
    assert (errors.abs() <= 0.51 * steps).all()


def test_a_channel_that_the_samples_leave_quiet_is_not_clamped():
    torch.manual_seed(0)
    layer, x = nn.Conv2d(32, 32, 1).requires_grad_(False), torch.rand(1, 32, 8, 8) / 3
    loudness = torch.tensor([1] + [0.02] * 31)[:, None, None]
    samples = [torch.rand(1, 32, 8, 8) * loudness for _ in range(4)]
    assert error(ingot.compile(layer, x, quantize="int8", calibrate=samples)(x), layer(x)) < 0.02
