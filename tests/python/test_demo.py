"""The bundled digit classifier."""

import re
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

import harness

DIGITS = harness.ROOT / "examples/digits"


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.ingot"
    harness.ingot("compile", DIGITS / "digits.pt2", "-o", path)
    return path


@pytest.fixture(scope="module")
def eager():
    return torch.export.load(DIGITS / "digits.pt2").module()


def predict(artifact, images):
    command = [harness.INGOT.with_name("ingot_digits"), artifact, images]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_drawn_digits_get_eagers_predictions(artifact, eager):
    printed = re.findall(r"(\d) \( *([\d.]+)%\)", predict(artifact, DIGITS / "samples.txt").stdout)
    assert [int(digit) for digit, _ in printed] == list(range(10))
    images = torch.from_numpy(np.loadtxt(DIGITS / "samples.txt", np.float32)).view(10, 1, 1, 8, 8)
    expected = [100 * eager(image).max().item() for image in images]
    assert [float(percent) for _, percent in printed] == pytest.approx(expected, abs=0.06)


def test_sample_tensor_file_runs(artifact, eager):
    inputs = safetensors.torch.load_file(DIGITS / "seven.safetensors")
    harness.assert_model_matches(harness.run_file(artifact, inputs), {"out": eager(inputs["image"]).detach()})


@pytest.mark.parametrize("text", ["", "1 2 3", "seven"])
def test_incomplete_images_are_refused(artifact, tmp_path, text):
    (tmp_path / "images.txt").write_text(text)
    result = predict(artifact, tmp_path / "images.txt")
    assert result.returncode == 1
    assert "cannot read images" in result.stderr
