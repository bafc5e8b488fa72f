"""tools/layers.py finds what points the wrong way, in both languages."""

import pytest

import layers

PY = "tools/python/ingot/"
SOUND = {
    "ir/support/error.h": "",
    "ir/sym/sym.h": '#include "ir/support/error.h"\n',
    PY + "__init__.py": "from ._fx.graph import Graph\n",
    PY + "_compiler.pyi": "",
    PY + "_serve/model.py": "import os, numpy\nfrom . import ports\n",
    PY + "_serve/ports.py": "",
    PY + "_fx/graph.py": "import torch\nfrom .. import _compiler\nfrom .._serve.model import Model\n",
}


def faults(root, changes):
    for name, text in (SOUND | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return "\n".join(layers.faults(root))


def test_a_sound_tree_passes(tmp_path):
    assert faults(tmp_path, {}) == ""


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("ir/support/other.cpp", '#include "ir/sym/sym.h"', "ir/sym comes after ir/support"),
        ("ir/support/error.h", '#include "ir/support/error.h"', "cycle"),
        ("ir/loose.h", "", "ir/loose.h is in no room"),
        (PY + "_serve/other.py", "def f():\n    from .._fx import graph", "_fx comes after"),
        (PY + "_serve/other.py", "import ingot._fx.graph", "_fx comes after"),
        (PY + "_serve/other.py", "from .. import _compiler", "_compiler.pyi comes after"),
        (PY + "_fx/other.py", "from ingot import Graph", "ingot comes after"),
        (PY + "_serve/other.py", "def f():\n    import torch.fx", "serving needs only NumPy"),
        (PY + "_serve/ports.py", "def f():\n    from .model import Model", "cycle"),
        (PY + "_new/other.py", "", "is in no room"),
    ],
)
def test_a_fault_is_named(file, text, cause, tmp_path):
    assert cause in faults(tmp_path, {file: text})
