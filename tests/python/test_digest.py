"""`ingot.digest` of arrays, tensors and graphs."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

import harness
import ingot
from ingot import digest


def in_new_process(code):
    environment = os.environ | {"PYTHONPATH": str(harness.ROOT / "build/python"), "PYTHONHASHSEED": "random"}
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).split()


def test_it_is_the_same_in_cpp_and_in_a_process_without_torch_or_llvm():
    printed = in_new_process(
        "import sys, ingot, numpy\n"
        "print(ingot.digest(numpy.arange(6, dtype='f4').reshape(2, 3)))\n"
        "print('torch' in sys.modules, 'LLVM' in open('/proc/self/maps').read())"
    )
    assert printed == ["4a3e5d9c1dbafc42d82a7cd0dc92435d", "False", "False"]


def test_it_keeps_the_values_that_caches_hold():
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    tensor = torch.from_numpy(array)
    assert digest(array[::-1, :, ::2]) == "8f8fd8d9ef44cd2bc158ce20b43d64d7"
    assert digest(np.arange(700).astype(np.uint8).view(bool)) == "8fcf2acbd061ec9b18900b291006a882"
    assert digest(np.ma.masked_less(array, 4)) == "037398df1fb6ab070ce8e7ac81c56464"
    assert digest(TwoTensor(tensor, tensor + 1)) == "9ad511ad31fc6c7d043eaa2965de7c6b"


def test_it_ignores_how_values_are_stored():
    x = torch.arange(300 * 400, dtype=torch.float32).view(300, 400)
    array = x.clone().numpy()
    same = [
        x.t().contiguous().t(),
        torch.cat([x, x], 1)[:, 400:],
        torch.nn.Parameter(x.clone()),
        torch._neg_view(-x),
        array,
        array.astype(">f4"),
        array[::-1].copy()[::-1],
        list(array),
    ]
    assert {digest(value) for value in same} == {digest(x)}
    assert digest(torch.ones(1).expand(3, 2)) == digest(torch.ones(3, 2)) == digest(np.ones((3, 2), "f4"))
    assert digest(torch.eye(3).to_sparse()) == digest(torch.eye(3))
    assert digest(torch.tensor([1j]).conj()) == digest(np.array([1j], "c8").conj())
    assert digest(torch.tensor([0, 7], dtype=torch.uint8).view(torch.bool)) == digest(np.array([False, True]))
    assert digest(torch.tensor(2.0)) == digest(np.float32(2))


class Tagged(torch.Tensor):
    pass


class Pair(TwoTensor):
    pass


def jagged(*lengths):
    return torch.nested.nested_tensor([torch.zeros(n) for n in lengths], layout=torch.jagged)


def test_it_covers_subclass_dtype_shape_and_values():
    z = torch.zeros(4)
    values = [
        *(z, -z, z.view(2, 2), z.int(), z.half(), z.bfloat16(), z.to(torch.uint16), z[:0], z[:0].view(0, 2)),
        *(
            z.as_subclass(Tagged),
            TwoTensor(z, z),
            TwoTensor(z, z + 1),
            Pair(z, z),
            TwoTensor(Pair(z, z), Pair(z, z)),
        ),
        *(jagged(1, 3), jagged(2, 2), np.ma.array(np.zeros(4)), np.ma.array(np.zeros(4), mask=[0, 1, 0, 0])),
    ]
    assert len({digest(value) for value in values}) == len(values)
    assert digest(jagged(1, 3)) == digest(jagged(1, 3))
    x = torch.randn(3, 3)
    strided = x.t().contiguous().t()
    assert digest(TwoTensor(x, x)) == digest(TwoTensor(strided, strided))


def test_a_wrappers_attributes_count_but_not_their_addresses():
    class Settings:
        def __init__(self, group):
            self.group = group

    class Grouped(TwoTensor):
        def __tensor_flatten__(self):
            return ["a", "b"], {"settings": self.settings}

    def grouped(settings):
        tensor = Grouped(torch.zeros(2), torch.zeros(2))
        tensor.settings = settings
        return tensor

    first, second, third = (grouped(Settings(group)) for group in (32, 32, 64))
    assert digest(first) == digest(second) != digest(third)
    with pytest.raises(ingot.Error, match="only an address identifies"):
        digest(grouped(lambda: None))


def test_what_has_no_values_is_refused():
    with pytest.raises(ingot.Error, match="meta device"):
        digest(torch.empty(2, device="meta"))
    with pytest.raises(ingot.Error, match="not made of numbers"):
        digest({"a": 1})


def test_a_graphs_is_the_same_in_another_process_and_covers_its_weights(tmp_path):
    layer = torch.nn.Linear(4, 3)
    graph = ingot.capture(layer, torch.zeros(2, 4))
    graph.save(path := tmp_path / "graph.json")
    before = digest(graph)
    assert in_new_process(f"import ingot; print(ingot.digest(ingot.capture({str(path)!r})))") == [before]
    assert digest(ingot.capture(layer, torch.ones(2, 4))) == before
    assert digest(ingot.capture(layer, torch.zeros(3, 4))) != before
    layer.weight.data[1, 2] += 1
    assert digest(graph) != before


def test_a_graphs_covers_weights_that_the_compiler_cannot_read(tmp_path):
    def pickled(value):
        layer = torch.nn.Linear(2, 2, bias=False)
        layer.weight = torch.nn.Parameter(TwoTensor(torch.ones(2, 2), torch.full((2, 2), value)), False)
        return ingot.capture(harness.save(harness.export(layer, torch.ones(2)), tmp_path / "model.pt2"))

    def sparse(value):
        module = torch.nn.Module()
        module.register_buffer("table", (torch.eye(2) * value).to_sparse())
        return ingot.capture(lambda x: module.table.to_dense() + x, torch.ones(2))

    for graph in (pickled, sparse):
        first, same, other = (digest(graph(value)) for value in (1.0, 1.0, 2.0))
        assert first == same != other
