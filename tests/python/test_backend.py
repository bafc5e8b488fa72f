"""torch.compile(backend="ingot")."""

import copy
import ctypes
import gc
import os
import tomllib
import warnings
from importlib.metadata import entry_points

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import harness
from ingot._dynamo import packing

pytestmark = pytest.mark.filterwarnings("error:.*in PyTorch")


@pytest.fixture(autouse=True)
def without_gradients():
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def compiles(monkeypatch):
    """The input names of each model that the backend makes."""
    made = []

    def build(*args, original=packing.build):
        model = original(*args)
        made.append([port.name for port in model.inputs])
        return model

    monkeypatch.setattr(packing, "build", build)
    return made


def compiled(model, **options):
    return torch.compile(model, backend="ingot", fullgraph=True, **options)


def test_the_build_folder_has_the_wheels_entry_point():
    declared = tomllib.loads((harness.ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    assert (
        entry_points(group="torch_dynamo_backends")["ingot"].value
        == declared["torch_dynamo_backends"]["ingot"]
    )


def test_a_network_is_one_model_with_packed_weights(compiles):
    module = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 2)
    ).eval()
    for _ in range(2):
        x = torch.randn(2, 3, 8, 8)
        assert_close(compiled(module)(x), module(x))
    assert [len(inputs) for inputs in compiles] == [3], "the image and the two buffers"


def test_nested_arguments_and_dynamic_sizes_compile_once(compiles):
    def function(batch, *, bias):
        x = batch["x"].view(batch["x"].shape[0], -1)
        return {"y": x.softmax(-1) + torch.arange(x.shape[1]) + bias[0], "rows": x.shape[0] * 2}

    model = compiled(function, dynamic=True)
    for sizes in [(2, 3, 4), (5, 7, 6)]:
        batch, bias = {"x": torch.randn(sizes)}, [torch.randn(1)]
        assert_close(model(batch, bias=bias), function(batch, bias=bias))
    assert len(compiles) == 1


def test_integer_arguments_may_vary():
    def function(x, count, shift):
        return x.repeat(count).cos() + shift

    model, x = compiled(function, dynamic=True), torch.randn(3)
    # Only an integer that cannot be negative reaches Ingot.
    with pytest.warns(match=r"run in PyTorch: aten\.add\.Tensor$"):
        for count, shift in [(2, 5), (4, -7), (6, 0)]:
            assert_close(model(x, count, shift), function(x, count, shift))


def test_lacking_operators_run_in_pytorch_with_one_warning(compiles):
    linear = nn.Linear(3, 3)

    def function(x):
        return linear(torch.linalg.ldl_factor_ex(linear(x))[0] + torch.rand(3)) * 2

    model, x = compiled(function), torch.randn(3, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(2):
            torch.manual_seed(seed)
            actual = model(x)
            torch.manual_seed(seed)
            assert_close(actual, function(x))
    (message,) = [str(each.message) for each in caught if "Ingot" in str(each.message)]
    assert message.endswith(": aten.linalg_ldl_factor_ex.default")
    assert [len(inputs) for inputs in compiles] == [1, 2]


def test_new_sizes_do_not_repeat_the_warning():
    model = compiled(lambda x: torch.linalg.ldl_factor_ex(x * 2)[0], dynamic=False)
    with pytest.warns(match="Ingot lacks") as caught:
        for size in (2, 3, 4):
            assert_close(model(torch.eye(size)), 2 * torch.eye(size))
    assert sum("Ingot" in str(each.message) for each in caught) == 1


def test_a_float_argument_may_vary(compiles):
    model, x = compiled(lambda x, factor: x * factor, dynamic=True), torch.randn(3)
    for factor in (1.5, -2.5, 3.5):
        assert_close(model(x, factor), x * factor)
    assert len(compiles) == 1


def test_a_size_that_depends_on_data_passes_between_pytorch_and_ingot(compiles):
    def function(x):
        return (x * 2).nonzero().float().sum(1) + 1

    with (
        torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        pytest.warns(match="aten.nonzero"),
    ):
        model = compiled(function)
        for x in (torch.eye(3), torch.zeros(3, 3), torch.ones(3, 3)):
            assert_close(model(x), function(x))
    assert len(compiles) == 2


def test_results_have_eagers_strides_and_aliases_and_inputs_are_written():
    def function(x, y):
        y.add_(1)
        z = x.permute(2, 0, 1) * 2
        return z, z[1], x[0]

    x, y = torch.randn(2, 3, 4), torch.zeros(4)
    actual, expected = compiled(function)(x, y[::2]), function(x, torch.zeros(2))
    assert_close(actual, expected, check_stride=True)
    assert (actual[1].data_ptr(), actual[2].data_ptr()) == (actual[0][1].data_ptr(), x.data_ptr())
    assert y.tolist() == [1, 0, 1, 0]


def test_a_call_that_needs_gradients_gets_them(compiles):
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    twin, model = copy.deepcopy(module), compiled(module)
    assert not model(x).requires_grad
    with torch.enable_grad():
        model(x).square().sum().backward()
        twin(x).square().sum().backward()
    assert_close(module.weight.grad, twin.weight.grad)
    assert len(compiles) == 3


def small_transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(10, 16), layer, nn.Linear(16, 10), nn.Flatten(0, 1)), torch.randint(
        10, (2, 6)
    )


def small_convolutional_network():
    layers = [
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3),
        nn.ELU(),
    ]
    pools = [nn.AvgPool2d(2, 1, 1), nn.AdaptiveAvgPool2d(2), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, *pools, nn.Flatten(), nn.Linear(8, 10)), torch.randn(12, 3, 20, 20)


@pytest.mark.parametrize("make", [small_transformer, small_convolutional_network])
def test_training_follows_eager(make, compiles):
    def train(module, run):
        torch.manual_seed(1)
        optimizer, losses = torch.optim.SGD(module.parameters(), lr=0.05), []
        for _ in range(20):
            optimizer.zero_grad()
            losses.append(nn.functional.cross_entropy(run(batch), torch.arange(12) % 10))
            losses[-1].backward()
            optimizer.step()
        return losses, module.state_dict()

    torch.manual_seed(0)
    module, batch = make()
    twin = copy.deepcopy(module)
    with torch.enable_grad():
        assert_close(train(module, compiled(module)), train(twin, twin), rtol=1e-3, atol=1e-4)
    assert compiles


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_paths_of_attention_layers(norm_first, compiles):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 5, 16), torch.arange(5) > torch.tensor([[2], [4]])
    causal = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def function(x):
        attended = (
            layer.self_attn(x, x, x, key_padding_mask=padding),
            layer.self_attn(x, x, x, need_weights=False),
        )
        return attended, layer(x, causal, padding), layer(x, causal)

    assert_close(compiled(function)(x), function(x))
    assert compiles


def test_weights_are_packed_again_when_their_values_or_address_change(compiles):
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    model = compiled(module)
    changes = [
        lambda: None,
        lambda: module.weight.mul_(2),
        lambda: setattr(module.weight, "data", torch.randn(2, 3)),
        lambda: module.load_state_dict(nn.Linear(3, 2).state_dict(), assign=True),
    ]
    for count, change in enumerate(changes, 1):
        change()
        for _ in range(2):
            assert_close(model(x), module(x))
        assert len(compiles) == count


def write_in_a_child(weight):
    if (child := os.fork()) == 0:
        weight.detach().numpy()[1, 1] += 1
        os._exit(0)
    os.waitpid(child, 0)


def test_writes_that_pytorch_does_not_count_are_seen():
    module, x = nn.Linear(3, 2).share_memory(), torch.randn(4, 3)
    model, weight = compiled(module), module.weight
    array, address = weight.detach().numpy(), weight.data_ptr()
    for change in (
        lambda: None,
        lambda: weight.data.mul_(2),
        lambda: array.__setitem__((1, 2), 7),
        lambda: ctypes.memset(address, 0, 4),
        lambda: write_in_a_child(weight),
    ):
        change()
        for _ in range(2):
            assert_close(model(x), module(x))


def test_a_change_anywhere_in_a_large_weight_is_seen():
    module, x = nn.Linear(300, 500), torch.ones(64, 300)
    model = compiled(module)
    for place in (0, 75_000, -1):
        for _ in range(2):
            assert_close(model(x), module(x), rtol=1e-4, atol=1e-4)
        module.weight.data.view(-1)[place] += 1
    assert_close(model(x), module(x), rtol=1e-4, atol=1e-4)


def test_weights_are_not_written_to_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))
    compiled(nn.Linear(3, 2))(torch.ones(4, 3))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_freed_weight_is_not_mistaken_for_the_next_at_its_address():
    memory, x = torch.zeros(2, 3).numpy(), torch.ones(1, 3)
    model = compiled(lambda module, x: module(x))
    for fill in (1, 2):
        memory[:] = fill
        module = nn.Linear(3, 2, bias=False)
        module.weight = nn.Parameter(torch.from_numpy(memory))
        assert_close(model(module, x), module(x))
        del module
        gc.collect()


def test_instances_that_share_a_graph_are_each_packed_once(compiles):
    modules, x = [nn.Linear(3, 2) for _ in range(2)], torch.randn(4, 3)
    model = compiled(lambda module, x: module(x))
    for module in modules * 3:
        assert_close(model(module, x), module(x))
    assert len(compiles) == 2


def test_a_weight_that_changes_on_every_call_stops_being_packed(compiles):
    module, x = nn.Linear(3, 2), torch.randn(4, 3)
    model = compiled(module)
    for _ in range(8):
        module.bias.add_(1)
        assert_close(model(x), module(x))
    assert [len(inputs) for inputs in compiles] == [1, 1, 1, 2]


def test_a_buffer_that_the_call_writes_is_never_packed(compiles):
    module, x = nn.BatchNorm1d(3), torch.randn(4, 3)
    twin, model = copy.deepcopy(module), compiled(module)
    for _ in range(3):
        assert_close(model(x), twin(x))
    assert_close(module.state_dict(), twin.state_dict())
    assert len(compiles) == 1


def test_statistics_that_pytorch_updates_in_between_are_seen():
    module, x = nn.BatchNorm1d(3), torch.randn(4, 3)
    model = compiled(module)
    for _ in range(2):
        module.train()(x + 5)
        module.eval()
        assert_close(model(x), module(x))


def test_weights_without_a_version_are_followed_too():
    with torch.inference_mode():
        module, x = nn.Linear(3, 2), torch.randn(4, 3)
        model = compiled(module)
        for _ in range(2):
            module.weight.mul_(2)
            assert_close(model(x), module(x))


@pytest.mark.parametrize("wrap", [lambda step: step, torch.compile(backend="eager")], ids=["plain", "traced"])
def test_a_fused_optimizers_step_is_seen(compiles, wrap):
    module, other, x = nn.Linear(3, 2), nn.Linear(1, 1), torch.randn(4, 3)
    model = compiled(module)
    model(x)
    for stepped in (other, module):
        for parameter in stepped.parameters():
            parameter.grad = torch.ones_like(parameter)
        wrap(torch.optim.AdamW(stepped.parameters(), lr=0.5, fused=True).step)()
        assert_close(model(x), module(x))
    assert len(compiles) == 2


@pytest.mark.parametrize("starts", [(4, 2, 4), (2, 1, 4)])
@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_changed_input_may_overlap_another(starts, context):
    def function(a, b):
        a.add_(1)
        return a + b

    model = compiled(function)
    with context(), pytest.warns(match="may overlap another"):
        for start in starts:
            x, y = torch.arange(8.0), torch.arange(8.0)
            assert_close(model(x[:4], x[start : start + 4]), function(y[:4], y[start : start + 4]))
            assert_close(x, y)
