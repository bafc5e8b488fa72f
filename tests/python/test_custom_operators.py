"""`ingot.Operator`: eagerly, captured, compiled, and served without PyTorch."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import harness
import ingot

X = torch.arange(6.0).view(2, 3)


def define_flip(kernel=lambda x: x.ravel()[::-1].reshape(x.shape)):
    return ingot.Operator("test::flip(Tensor x) -> Tensor", shape=lambda x: x, kernel=kernel)


def flipped(x):
    return x.flatten().flip(0).view(x.shape)


@pytest.fixture(scope="module")
def model():
    flip = define_flip()
    return ingot.compile(lambda x: flip(x + 1) * 2, X, dynamic_shapes=({0: torch.export.Dim("rows")},))


def test_a_kernel_sees_the_same_types_on_every_route():
    seen = []

    def kernel(x, mask, count, sizes, *, scale, mode, flag):
        assert x.flags.c_contiguous and not x.flags.writeable
        seen.append(repr((type(x), x, mask, count, sizes, scale, mode, flag)))
        return x * np.float32(scale), np.array(count)

    op = ingot.Operator(
        "test::all(Tensor x, Tensor? mask, SymInt count, int[] sizes=[1, 2], *, float scale=1, "
        'str mode="a,b", bool flag=False) -> (Tensor, Tensor)',
        shape=lambda x, *args, **kwargs: (x, ("i64", ())),
        kernel=kernel,
    )

    def function(x):
        return op(x.T, None, x.shape[0], scale=2)

    compiled = ingot.compile(function, X, dynamic_shapes=({0: torch.export.Dim("rows")},))
    assert not seen
    routes = [function, compiled, torch.compile(function, backend="ingot", fullgraph=True)]
    for route in routes:
        assert_close(route(X), (X.T * 2, torch.tensor(2)))
    function(X.numpy().view(np.matrix))
    compiled(X.numpy())
    assert len(seen) == 5 and len(set(seen)) == 1
    assert_close(compiled(torch.ones(5, 3)), (torch.full((3, 5), 2.0), torch.tensor(5)))


def test_a_kernel_sees_no_layout_of_the_compilers():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.linear = torch.nn.Conv2d(3, 20, 3), torch.nn.Linear(4, 20)

        def forward(self, x, flip):
            return self.linear(flip(self.conv(x).relu())) @ flip(self.linear.weight)

    class Closed(Net):
        def forward(self, x):
            return super().forward(x, flip)

    flip, net = define_flip(), Closed()
    x = torch.randn(2, 3, 6, 6).contiguous(memory_format=torch.channels_last)
    assert_close(ingot.compile(net, x)(x), Net.forward(net, x, flipped).detach(), atol=1e-4, rtol=1e-4)


def test_a_kernel_sees_no_wrapper():
    seen = []
    flip = define_flip(lambda x: seen.append(type(x)) or x[::-1, ::-1])
    pair = TwoTensor(X, -X)
    for result in (flip(pair), ingot.compile(lambda x: flip(x), pair)(pair)):
        assert_close((result.a, result.b), (flipped(X), flipped(-X)))
    assert seen == [np.ndarray] * 4


def test_bfloat16_travels_as_bits():
    flip, x = define_flip(), X.bfloat16()
    assert_close(flip(x), flipped(x))
    assert_close(ingot.compile(lambda x: flip(x), x)(x), flipped(x))


def test_a_kernel_may_keep_its_arguments_and_run_on_many_threads(model):
    kept = []
    define_flip(lambda x: kept.append(x) or x[::-1, ::-1])
    inputs = [torch.full((rows, 3), float(rows)).cumsum(1) for rows in range(1, 41)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(model, inputs)), [flipped(x + 1) * 2 for x in inputs])
    assert all(x[0, 0] == len(x) + 1 for x in kept)


def test_a_kernels_failure_is_the_calls_error(model):
    def raising(error):
        def kernel(x):
            raise error

        return kernel

    define_flip(raising(cause := ValueError("no luck")))
    with pytest.raises(ingot.Error, match="the kernel test::flip failed: ValueError: no luck") as caught:
        model(X)
    assert caught.value.__cause__ is cause
    define_flip(raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        model(X)
    for kernel, found in [(lambda x: x.T, r"f32\[3, 2\]"), (lambda x: x.astype("i4"), r"i32\[2, 3\]")]:
        for route in (define_flip(kernel), model):
            with pytest.raises(ingot.Error, match=rf"gives {found}, but must give f32\[2, 3\]"):
                route(X)
    define_flip(None)
    with pytest.raises(ingot.Error, match="the kernel test::flip, which is not registered"):
        model(X)
    define_flip()
    assert_close(model(X), flipped(X + 1) * 2)


def test_a_saved_model_is_served_without_pytorch(model, tmp_path):
    model.save(path := tmp_path / "m.ingot")
    assert json.loads(harness.ingot("inspect", path, "--json").stdout)["host_kernels"] == ["test::flip"]
    inputs = harness.save_tensors({model.inputs[0].name: X}, tmp_path / "x.safetensors")
    assert (
        "test::flip, which is not registered"
        in harness.ingot("run", path, "--inputs", inputs, status=1).stderr
    )
    code = (
        "import sys, ingot\n"
        "ingot.Operator('test::flip(Tensor x) -> Tensor', kernel=lambda x: x[::-1, ::-1])\n"
        "print(ingot.load(sys.argv[1])([[0, 1, 2]]).tolist(), 'torch' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(harness.ROOT / "build/python")}
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True, env=environment)
    assert printed == "[[6.0, 4.0, 2.0]] False\n"


def test_a_decomposition_is_compiled_and_changing_it_misses_the_cache():
    for power in (2, 3):
        op = ingot.Operator(
            "test::power(Tensor x) -> Tensor", shape=lambda x: x, decomposition=lambda x, n=power: x**n
        )
        assert_close(ingot.compile(op, X)(X), X**power)
    np.testing.assert_array_equal(op(list(X.numpy())), (X**3).numpy(), strict=True)
    wrong = ingot.Operator("test::power(Tensor x) -> Tensor", shape=lambda x: x, decomposition=lambda x: x[0])
    with pytest.raises(
        ingot.Error, match=r"decomposition of test::power gives f32\[3\], but must give f32\[2, 3\]"
    ):
        ingot.compile(wrong, X)


def test_pytorchs_custom_operators_take_a_kernel_or_a_decomposition():
    @torch.library.custom_op("test::shift", mutates_args=())
    def shift(x: torch.Tensor, by: int = 1) -> torch.Tensor:
        return x + by

    shift.register_fake(lambda x, by=1: torch.empty_like(x))

    def function(x):
        # The view is possible only with the strides that the fake implementation promises.
        return shift(x.T).T.view(-1) * shift(x, by=2).view(-1)

    with pytest.raises(ingot.Error, match=r"unsupported operator test\.shift\.default"):
        ingot.compile(function, X)
    calls = []
    ingot.Operator(shift, kernel=lambda x, by: calls.append(by) or x + by)
    assert "torch.ops.test.shift.default" in str(ingot.capture(function, X))
    assert_close(ingot.compile(function, X)(X), function(X))
    assert_close(torch.compile(function, backend="ingot")(X), function(X))
    assert calls == [1, 2, 1, 2]

    torch.compiler.reset()
    ingot.Operator(torch.ops.test.shift, decomposition=lambda x, by: calls.append("traced") or x + by)
    expected, pair = function(X), TwoTensor(X, X)
    assert_close(ingot.compile(function, X)(X), expected)
    assert_close(ingot.compile(function, pair)(pair).b, expected)
    calls.clear()
    assert_close(torch.compile(function, backend="ingot")(X), expected)
    assert set(calls) == {"traced"}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("flip(Tensor x) -> Tensor", "must have the form"),
        ("test::bad(Tensor) -> Tensor", "is not a type and a name"),
        ("test::bad(Tensor(a!) x) -> Tensor", "cannot write its parameter 'x'"),
        ("test::bad(Tensor[] xs) -> Tensor", r"cannot take the Tensor\[\] 'xs'"),
        ("aten::relu(Tensor x, int n) -> Tensor", "PyTorch already has"),
        (print, "expected a schema or a PyTorch operator"),
    ],
)
def test_a_faulty_schema_is_refused(schema, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.Operator(schema, kernel=lambda x: x)


def test_a_list_of_results_and_a_repeated_size():
    op = ingot.Operator(
        "test::copies.sized(Tensor x, int[2] k=1) -> Tensor[]",
        shape=lambda x, k: [x] * len(k),
        kernel=lambda x, k: [x + sum(k), x],
    )
    for results in (op(X), [*map(torch.tensor, op(X.numpy()))], ingot.compile(lambda x: op(x), X)(X)):
        assert_close(results, [X + 2, X])


def test_a_writing_operator_of_pytorchs_takes_no_decomposition():
    torch.library.define("test::bump_", "(Tensor(a!) x) -> ()")
    with pytest.raises(ingot.Error, match="writes to an argument"):
        ingot.Operator(torch.ops.test.bump_, decomposition=lambda x: x.add_(1))


def test_faulty_calls_and_shape_functions_are_refused():
    with pytest.raises(ingot.Error, match="test::flip: missing a required argument: 'x'"):
        define_flip()()
    with pytest.raises(ingot.Error, match="must give a dtype and a shape"):
        ingot.Operator("test::flip(Tensor x) -> Tensor", shape=lambda x: x.shape, kernel=abs)(X.numpy())


def test_the_cpp_example_runs():
    printed = subprocess.check_output([harness.ROOT / "build/bin/custom_operator"], text=True)
    assert printed == "eager 1 3 4\ncompiled 1 3 4\n"
