"""`vmap`, `scan`, `map` and recurrent layers, which run as batched primitives or as loops."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, vmap
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.map import map as map_rows
from torch.testing import assert_close

import harness
import ingot
from operator_cases import floats

DYNAMIC = torch.export.Dim.DYNAMIC


def member(x, shared):
    y = x.clone()
    y[1:, 0].copy_(shared[:3, 0])
    order = x.argsort(-1)
    attended = (x @ shared.T).softmax(-1) @ y
    moved = torch.cat([F.pad(x, (1, 0)).T, shared[:1, :4]]), x.gather(1, order), x.scatter(1, order, y)
    return (y @ shared.T).softmax(0), x.cumsum(1).amax(0), moved, attended, shared * 2


def mapped(x, shared):
    nested = vmap(lambda a: vmap(lambda b: (a * b).sum(), out_dims=0)(shared[:, :4].T))(x[..., 0])
    return vmap(member, in_dims=(0, None))(x, shared), nested


def test_vmap(mode):
    harness.check(mapped, floats(3, 4, 5), floats(4, 5) * 2, mode=mode)


def test_vmap_of_convolutions_and_attention(mode, tmp_path):
    """As text, because `torch.export` fails on these."""
    (path := tmp_path / "graph.fx").write_text("""
def forward(self, x: "f32[3, 2, 4, 5, 6]", w: "f32[3, 2, 4, 2, 2]", shared: "f32[2, 4, 5, 6]"):
    a = torch._functorch.predispatch._add_batch_dim(x, 0, 1)
    b = torch._functorch.predispatch._add_batch_dim(w, 0, 1)
    own = torch.ops.aten.conv2d.default(a, b)
    common = torch.ops.aten.conv2d.default(a, shared)
    attended = torch.ops.aten.scaled_dot_product_attention.default(a, shared, a)
    first = torch._functorch.predispatch._remove_batch_dim(own, 1, 3, 0)
    second = torch._functorch.predispatch._remove_batch_dim(common, 1, 3, 0)
    third = torch._functorch.predispatch._remove_batch_dim(attended, 1, 3, 0)
    return (first, second, third)
""")
    x, w, shared = floats(3, 2, 4, 5, 6), floats(3, 2, 4, 2, 2), floats(2, 4, 5, 6)
    members = [
        (F.conv2d(a, b), F.conv2d(a, shared), F.scaled_dot_product_attention(a, shared, a))
        for a, b in zip(x, w, strict=True)
    ]
    expected = {f"out.{i}": torch.stack(parts) for i, parts in enumerate(zip(*members, strict=True))}
    options = ["--interpret"] if mode == "interpreted" else []
    harness.assert_elements_match(
        harness.run_file(path, {"x": x, "w": w, "shared": shared}, *options), expected
    )


def sweeping(x, weight):
    def step(state, row):
        state = (state @ weight + row).tanh()
        return state, state.sum()

    def compose(a, b):
        return a[0] * b[0], a[1] * b[0] + b[1]

    return (
        scan(step, x[0].clone(), x),
        associative_scan(compose, (x.sigmoid(), x), 0, combine_mode="pointwise"),
        map_rows(lambda row, shared: (row * shared).sin(), x, weight[0]),
    )


@pytest.mark.parametrize("length", [3, 9])
def test_scans_and_maps(mode, length):
    harness.check(sweeping, floats(length, 4), floats(4, 4), mode=mode)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(5, 6, 2, bidirectional=True, proj_size=3),
        lambda: nn.GRU(5, 6, batch_first=True, bias=False),
        lambda: nn.RNN(5, 6),
    ],
)
def test_a_long_sequence_is_a_loop(layer, mode):
    torch.manual_seed(0)
    harness.check(layer(), floats(20, 21, 5), mode=mode)


def test_a_recurrent_layer_takes_any_length():
    torch.manual_seed(0)
    module = nn.LSTM(3, 4, bidirectional=True).requires_grad_(False)
    model = ingot.compile(module, floats(5, 2, 3), dynamic_shapes=({0: DYNAMIC},))
    for length in (2, 30):
        assert_close(model(x := floats(length, 2, 3)), module(x), rtol=1e-4, atol=1e-4)


def test_a_long_recurrent_layer_can_be_calibrated():
    torch.manual_seed(0)
    module, x = nn.GRU(32, 32).requires_grad_(False), floats(20, 2, 32)
    model = ingot.compile(module, x, quantize="int8", calibrate=[(x,)])
    assert_close(model(x), module(x), rtol=0, atol=0.05)


def test_a_loop_may_read_the_rows_that_it_replaces():
    def function(x):
        def step(i, rows, total):
            return i + 1, rows.index_copy(0, i[None], rows.flip(0)[:1] + i), total + rows.sum()

        return torch.while_loop(lambda i, *_: i < 6, step, (torch.tensor(0), x, x.new_zeros(()))), x + 1

    harness.check(function, floats(6, 3))


def test_sizes_and_options_that_are_known_only_in_the_call():
    def function(x, number):
        scaled = F.interpolate(x[None], scale_factor=0.7, mode="linear")
        options = F.softplus(x, number.item()), F.elu(x, number.item()), x.add(x, alpha=number.item())
        return scaled, options, torch.arange(0.25, x.shape[1], 0.5), x.logcumsumexp(1)

    number = torch.tensor(1.5)
    model = ingot.compile(function, floats(2, 20), number, dynamic_shapes=({1: DYNAMIC}, None))
    for length in (7, 90):
        assert_close(model(x := floats(2, length), number), function(x, number), rtol=1e-4, atol=1e-4)


def test_squeeze_takes_a_size_of_one_only_where_no_result_could_tell():
    batch = ({0: torch.export.Dim("batch", min=1)},)
    one = floats(1, 1, 5)
    hidden = harness.export(
        lambda x: x.squeeze().softmax(-1).reshape(-1, 5), floats(4, 1, 5), dynamic_shapes=batch
    )
    assert_close(ingot.compile(hidden)(one), one[0].softmax(-1))
    shown = harness.export(
        lambda x: x.squeeze().softmax(0).reshape(-1, 5), floats(4, 1, 5), dynamic_shapes=batch
    )
    with pytest.raises(ingot.Error, match="squeeze"):
        ingot.compile(shown)(one)
