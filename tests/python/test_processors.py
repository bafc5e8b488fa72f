"""One artifact for several processors, run under qemu-user as each of them."""

import subprocess

import numpy as np
import pytest
import torch

import harness
import precision_cases
from bench import zoo
from bench.results import TOLERANCE, flatten, relative_error

NATIVE_RUNNER = harness.INGOT.with_name("ingot_run_raw")


class Together(torch.nn.Module):
    """Convolutions, attention, half types and the C library's functions."""

    def __init__(self):
        super().__init__()
        self.vision, self.text = (zoo.build(name, "narrow") for name in ("resnet18", "minilm"))
        self.parts = torch.nn.ModuleList([self.vision.module, self.text.module])

    def forward(self, image, *tokens):
        scores = self.parts[0](image)
        return scores, self.parts[1](*tokens).last_hidden_state, image.half().float().atan().cumsum(2)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    module = Together()
    inputs = [*module.vision.inputs.values(), *module.text.inputs.values()]
    model = harness.save(harness.export(module, *inputs), tmp_path_factory.mktemp("processors") / "model.pt2")
    artifact = harness.compile_file(model, "--cpu", "x86-64-v2,x86-64-v3,x86-64-v4,aarch64")
    return artifact, b"".join(each.numpy().tobytes() for each in inputs), [*flatten(module(*inputs)).values()]


@pytest.fixture(scope="module")
def arm_runner(tmp_path_factory):
    runner, root = tmp_path_factory.mktemp("arm") / "run_raw", harness.ROOT
    sources = [*sorted((root / "runtime").rglob("*.cpp")), root / "tests/runtime/run_raw.cpp"]
    flags = [
        "-std=c++20",
        "-O1",
        "--target=aarch64-linux-gnu",
        '-DINGOT_VERSION="0"',
        f"-I{root}",
        f"-I{root}/runtime/include",
    ]
    objects = [runner.with_name(f"{source.stem}.o") for source in sources]
    for source, target in zip(sources, objects, strict=True):
        subprocess.run(["ccache", "clang++-22", *flags, "-c", source, "-o", target], check=True)
    subprocess.run(["aarch64-linux-gnu-g++", *objects, "-pthread", "-o", runner], check=True)
    return runner


def check(command, case, chosen):
    artifact, inputs, expected = case
    process = subprocess.run([*command, artifact], input=inputs, capture_output=True, check=True)
    assert process.stderr.decode().endswith(chosen)
    results = np.split(
        np.frombuffer(process.stdout, np.float32), np.cumsum([each.numel() for each in expected])[:-1]
    )
    for actual, wanted in zip(results, expected, strict=True):
        assert relative_error(actual, wanted.flatten()) <= TOLERANCE


@pytest.mark.parametrize(
    ("processor", "chosen"),
    [("Nehalem", "x86-64-v2"), ("SandyBridge", "x86-64-v2"), ("Haswell", "x86-64-v3")],
)
def test_best_code_that_the_processor_can_run_is_chosen(processor, chosen, case):
    check(["qemu-x86_64", "-cpu", processor, NATIVE_RUNNER], case, chosen)


def test_code_for_aarch64_matches_eager(arm_runner, case):
    check(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", arm_runner], case, "generic")


@pytest.mark.parametrize(
    ("processor", "options", "instruction"),
    [
        ("neoverse-v1", ["--precision", "bf16"], "bfdot"),
        ("neoverse-n1", ["--quantize", "int8"], "sdot"),
        ("neoverse-n1", ["--quantize", "int4"], "sdot"),
        ("neoverse-v1,cascadelake", ["--quantize", "int8"], "sdot"),
        ("aarch64", ["--quantize", "int8"], "mul"),
    ],
)
def test_arm_dot_products(processor, options, instruction, arm_runner, tmp_path):
    module, x, _ = precision_cases.build(precision_cases.Tokens)
    model = harness.save(harness.export(module, x), tmp_path / "model.pt2")
    assert (
        instruction in harness.ingot("compile", model, "--cpu", processor, *options, "--emit", "asm").stdout
    )
    artifact = harness.compile_file(model, "--cpu", processor, *options)
    command = ["qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu", arm_runner, artifact]
    process = subprocess.run(command, input=x.numpy().tobytes(), capture_output=True, check=True)
    actual = np.frombuffer(process.stdout, np.float32).reshape(x.shape).copy()
    expected = harness.run_file(model, {"x": x}, *options)["out"]
    assert precision_cases.error(actual, expected) < (0.01 if instruction == "bfdot" else 0.002)


def test_processor_that_lacks_a_feature_gets_a_message(tmp_path):
    model = harness.save(harness.export(torch.relu, torch.ones(3)), tmp_path / "model.pt2")
    command = [
        "qemu-x86_64",
        "-cpu",
        "Nehalem",
        NATIVE_RUNNER,
        harness.compile_file(model, "--cpu", "x86-64-v3"),
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert "the code for x86-64-v3 needs avx, avx2" in process.stderr


@pytest.mark.parametrize("processor", ["aarch64", "neoverse-n1", "x86-64-v2", "native"])
def test_any_processor_can_be_the_first_that_a_process_compiles_for(processor, tmp_path):
    model = harness.save(harness.export(torch.relu, torch.ones(3)), tmp_path / "model.pt2")
    assert harness.ingot("compile", model, "--cpu", processor, "--emit", "llvm", timeout=60).stdout
