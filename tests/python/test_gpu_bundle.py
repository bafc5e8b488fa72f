"""The GPU bundle's script, against the stand-ins."""

import json
import os
import subprocess
import sys

import pytest
import torch
from torch._subclasses import FakeTensorMode

import harness
from bench.names import MODELS
from bench.results import flatten
from emulation import emulated_gpu  # noqa: F401
from gpu_bundle import models


def test_the_bundle_builds_checks_and_times_by_itself(tmp_path):
    folder = tmp_path / "bundle"
    options = [
        "-o",
        folder,
        "--size",
        "narrow",
        "--arch",
        "sm_90",
        "--models",
        "mlp",
        "--operators",
        "writing_inputs",
    ]
    subprocess.run(
        [sys.executable, "-m", "gpu_bundle.make", *options], cwd=harness.ROOT / "tools", check=True
    )
    # Nothing of the repository is on its path. The cache spares later runs the runtime's build.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(folder),
        "CCACHE_NOHASHDIR": "1",
    }
    subprocess.run([sys.executable, folder / "run", "--emulated"], env=environment, check=True)
    report = json.loads((folder / "report.json").read_text())
    each = [f"{verb}/mlp/{dtype}" for verb in ("check", "time", "rival") for dtype in ("f32", "bf16")]
    assert {name: part["passed"] for name, part in report["parts"].items()} == dict.fromkeys(
        ["build", "operators", *each], True
    )
    assert report["speedup_over_torch_compile"]["bf16"]["models"] == 1
    again = subprocess.check_output(
        [sys.executable, folder / "run", "--emulated"], env=environment, text=True
    )
    assert "check/" not in again

    (folder / "operators/writing_inputs.expected").write_bytes(b"")
    assert (
        subprocess.run(
            [sys.executable, folder / "run", "--emulated", "operators"], env=environment, check=False
        ).returncode
        == 1
    )
    assert not json.loads((folder / "report.json").read_text())["passed"]


@pytest.mark.parametrize("name", MODELS)
def test_models_make_no_tensor_on_the_host_once_they_are_on_a_gpu(name):
    model, mode = models.build(name, "narrow", "bf16"), FakeTensorMode(allow_non_fake_inputs=True)

    def moved(tensors):
        return {key: torch.empty(each.shape, dtype=each.dtype, device="cuda") for key, each in tensors}

    with mode, torch.no_grad():
        weights = moved([*model.module.named_parameters(), *model.module.named_buffers()])
        results = torch.func.functional_call(model.module, weights, (*moved(model.inputs.items()).values(),))
    assert {each.device.type for each in flatten(results).values()} == {"cuda"}
