"""A stale entry in clang-tidy's cache would hide a finding."""

import json

import pytest

import tidy

FILES = {
    ".clang-tidy": "Checks: -*",
    "ir/a.cpp": '#include "ir/a.h"\n#include <vector>\n',
    "ir/a.h": '#include "b.h"\n',
    "ir/b.h": '#include "a.h"\n',
    "ir/unused.h": "",
}


def fingerprint(root, changes=None, flags="-O2", version=b"22"):
    for name, text in (FILES | (changes or {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    build = root / "build"
    build.mkdir()
    entry = {"file": f"{root}/ir/a.cpp", "command": f"c++ -I{root} {flags} -c {root}/ir/a.cpp"}
    (build / "compile_commands.json").write_text(json.dumps([entry]))
    (unit,) = tidy.read_units(root, build)
    return tidy.fingerprint(unit, root, version)


def test_other_clones_and_unrelated_changes_reuse_a_pass(tmp_path):
    assert fingerprint(tmp_path / "one") == fingerprint(tmp_path / "two", {"ir/unused.h": "int x;"})


@pytest.mark.parametrize(
    "change",
    [
        {"changes": {"ir/a.cpp": FILES["ir/a.cpp"] + "int x;"}},
        {"changes": {"ir/b.h": "int x;"}},
        {"changes": {".clang-tidy": "Checks: '*'"}},
        {"changes": {"ir/.clang-tidy": "Checks: '*'"}},
        {"flags": "-O0"},
        {"version": b"23"},
    ],
)
def test_anything_that_the_result_depends_on_is_checked_again(tmp_path, change):
    assert fingerprint(tmp_path / "one") != fingerprint(tmp_path / "two", **change)
