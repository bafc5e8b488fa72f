"""The nesting that artifacts without stored trees get from their names."""

import pytest

from ingot._serve.results import make_builder, tree_from_names


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([], ()),
        (["out"], 0),
        (["out.0"], (0,)),
        (["out.1", "out.0"], (1, 0)),
        (["out.logits", "out.states.0", "out.states.1"], {"logits": 0, "states": (1, 2)}),
        (["out.0", "out.2"], {"0": 0, "2": 1}),
        (["out", "out.a"], {"out": 0, "out.a": 1}),
    ],
)
def test_results_nest_by_their_names(names, expected):
    build = make_builder(tree_from_names(names), {name: index for index, name in enumerate(names)}, {})
    assert build(range(len(names))) == expected
