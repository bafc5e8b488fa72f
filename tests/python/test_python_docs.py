"""The examples in the Python pages run as written."""

import re

import pytest
import torch

import harness
from ingot import _details


@pytest.mark.filterwarnings("ignore:Ingot .* in PyTorch")
@pytest.mark.parametrize("page", ["python.md", "capture.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_details, "_registered", {})
    torch.compiler.reset()
    examples = re.findall(r"```python\n(.*?)```", (harness.ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {"__name__": "example"})
