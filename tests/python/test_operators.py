"""The operator table against eager PyTorch."""

import functools
import json

import pytest
import torch
import torch.nn.functional as F

import harness
from operator_cases import CASES, floats, integers

FORMS = [
    pytest.param(name, decompose, id=f"{name}-{'decomposed' if decompose else 'exported'}")
    for name, case in CASES.items()
    for decompose in ((False, True) if case.decomposes else (False,))
]


@functools.cache
def exported(name, decompose):
    if decompose:
        return exported(name, False).run_decompositions()
    return harness.export(CASES[name].model, *CASES[name].inputs)


def check(model, program, inputs, mode):
    actual = harness.run(program, harness.name_inputs(program, *inputs), mode)
    harness.assert_elements_match(actual, harness.run_eagerly(model, program, *inputs))


@pytest.mark.parametrize(("name", "decomposed"), FORMS)
def test_matches_pytorch(name, decomposed, mode):
    check(CASES[name].model, exported(name, decomposed), CASES[name].inputs, mode)


def test_schemas_are_pytorchs():
    texts = [entry["schema"] for entry in json.loads(harness.ingot("ops", "--json").stdout)["operators"]]
    ours = [
        torch._C.parse_schema(text) for text in texts if text.startswith(("aten::", "quantized_decomposed::"))
    ]
    theirs = {(schema.name, schema.overload_name): str(schema) for schema in torch._C._jit_get_all_schemas()}
    assert ours
    assert [str(s) for s in ours if str(s) != theirs.get((s.name, s.overload_name))] == []


def with_symbolic_sizes(x):
    batch, _, length = x.shape
    positions = torch.arange(length)
    return (
        [
            x.view(batch * 4, -1),
            x[:, :, 1:],
            x[..., -1],
            x[..., ::2],
            x.flip(2),
            x.roll(1, 2),
            x.repeat(2, 1, 2),
        ],
        [
            x.mean(2),
            x.var((0, 2)),
            x.softmax(2),
            x.cumsum(2),
            x * length,
            x + positions,
            x.new_ones(length // 2 + 1),
        ],
        [
            torch.cat([x, x], 2),
            x.mT @ x,
            (positions[:, None] + positions).tril(),
            F.pad(x, (1, 2), "replicate"),
        ],
        [F.max_pool2d(x, 2), F.avg_pool1d(x, 3, 2, 1), F.conv1d(x, torch.ones(2, 4, 3), padding=1)],
        [F.group_norm(x, 2), F.interpolate(x, scale_factor=2.0), x.chunk(2, 1)],
        F.scaled_dot_product_attention(x.mT, x.mT, x.mT, is_causal=True),
    )


def test_symbolic_sizes(mode):
    varying = {0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    program = harness.export(with_symbolic_sizes, floats(3, 4, 8), dynamic_shapes=[varying])
    for sizes in ((2, 4, 7), (5, 4, 18)):
        check(with_symbolic_sizes, program, [floats(*sizes)], mode)


def with_floats_of_sizes(x):
    length = x.shape[1]
    return (
        [x / length**0.5, x * (1 / length), x + -(length / 3), x.double() * (0.1 * length - 1)],
        [torch.arange(length) / (length * 2.0), x.sum() * torch.sym_max(length / 4, 3.0), x > 2 / length],
        [x[:, : torch.sym_int(length / 3)], x[:, : torch.sym_int(length * 0.75)], x.clamp(max=1 / length)],
    )


def test_floats_of_symbolic_sizes(mode, decompose):
    shapes = [{1: torch.export.Dim.DYNAMIC}]
    program = harness.export(with_floats_of_sizes, floats(2, 8), decompose=decompose, dynamic_shapes=shapes)
    for length in (7, 30):
        check(with_floats_of_sizes, program, [floats(2, length)], mode)


def with_assertion(x, i):
    torch._assert_async((i < 3).all(), "an index is too large")
    return x + 1


def test_assertion_that_holds_changes_nothing(mode, decompose):
    harness.check(with_assertion, floats(3), integers(0, 3, 2), mode=mode, decompose=decompose)


@pytest.mark.parametrize("passes", ["dce", "functionalize,simplify,cse,dce", "decompose,fold-constants,dce"])
def test_assertion_survives_passes(passes, tmp_path):
    path = harness.save(harness.export(with_assertion, floats(3), integers(0, 3, 2)), tmp_path / "model.pt2")
    assert "an index is too large" in harness.ingot("opt", path, "--passes", passes).stdout


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x, i: torch.fft.rfft(x).var(), "complex numbers are not supported"),
        (lambda x, i: torch.linalg.eigvals(x), "aten.linalg_eigvals"),
        (lambda x, i: torch.linalg.inv(x * 0), "singular"),
        (lambda x, i: x[i + 3], "out of range"),
        (lambda x, i: x.index_select(0, i - 3), "out of range"),
        (lambda x, i: F.one_hot(i + 3, 3), "out of range"),
        (lambda x, i: i // (i - i), "by zero"),
        (lambda x, i: with_assertion(x, i + 3), "an index is too large"),
        (lambda x, i: with_assertion(x, torch.arange(5)), "an index is too large"),
        (lambda x, i: i.repeat_interleave(i, output_size=9), "add up to output_size"),
    ],
)
def test_refusal_names_its_cause(model, cause, mode, tmp_path):
    inputs = floats(3, 3), integers(0, 3, 2)
    program = harness.export(model, *inputs)
    given = harness.save_tensors(harness.name_inputs(program, *inputs), tmp_path / "inputs.safetensors")
    options = ["--interpret"] if mode == "interpreted" else []
    path = harness.save(program, tmp_path / "model.pt2")
    assert cause in harness.ingot("run", path, "--inputs", given, *options, status=1).stderr
