"""Lists, object arrays, Arrow columns and DLPack arrays as the inputs of models and operators."""

import warnings

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

import harness
import ingot

X = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
COLUMN = pa.FixedShapeTensorArray.from_numpy_ndarray(X)


def objects(rows):
    array = np.empty(len(rows), object)
    for index, row in enumerate(rows):
        array[index] = row
    return array


def permuted():
    flat = X.transpose(0, 2, 1).reshape(4, 6)
    storage = pa.array(flat.tolist(), pa.list_(pa.float32(), 6))
    return pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.float32(), [3, 2], permutation=[1, 0]), storage
    )


def arrow_lists(rows):
    return pa.array(rows, pa.list_(pa.list_(pa.float32())))


# The value, the array that it stands for, and whether a kernel sees X's own memory.
FORMS = {
    "rows of one array": (list(X), X, True),
    "one row": ([X[2]], X[2:3], True),
    "separate rows": (tuple(row.copy() for row in X), X, False),
    "shuffled rows": ([X[0], X[3], X[1]], X[[0, 3, 1]], False),
    "reversed rows": (list(X)[::-1], X[::-1], False),
    "lists of rows": ([list(row) for row in X], X, False),
    "object array": (objects(list(X)), X, True),
    "tensor column": (COLUMN, X, True),
    "sliced column": (COLUMN[1:3], X[1:3], True),
    "one chunk": (pa.table({"x": COLUMN})["x"], X, True),
    "two chunks": (pa.chunked_array([COLUMN[:1], COLUMN[1:]]), X, False),
    "permuted column": (permuted(), X, False),
    "list column": (arrow_lists(X.tolist())[1:], X[1:], False),
}

SHORT = [X[0], X[1], X[2, :1], X[3, :, :1]]
REFUSED = {
    "list": (SHORT, r"is ragged: row 2 has shape \[1, 3\], but row 0 has shape \[2, 3\]"),
    "objects": (objects(SHORT), "is ragged: row 2 has"),
    "numbers": ([row.tolist() for row in SHORT], "is ragged: row 2 has"),
    "column": (arrow_lists([row.tolist() for row in SHORT]), "is ragged: row 2 has"),
    "inner": ([list(X[0]), [X[1, 0], X[1, 1, :2]]], r"row 1, item 1 has shape \[2\], but row 1, item 0"),
    "dtypes": ([X[0], X[1].astype(np.float64)], "mixes dtypes: row 1 is float64, but row 0 is float32"),
    "null": (COLUMN.take(pa.array([0, None, 2])), "has a null in row 1"),
    "strings": (pa.array(["a"]), "does not hold tensors"),
    "masked": (np.ma.masked_less(X, 1), "has masked elements"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    program = harness.export(
        lambda x: x * 2, torch.tensor(X), dynamic_shapes=({0: torch.export.Dim("rows")},)
    )
    return ingot.load(harness.compile_file(harness.save(program, tmp_path_factory.mktemp("rows") / "m.pt2")))


@pytest.fixture
def seen():
    return []


@pytest.fixture
def spy(seen):
    return ingot.Operator(
        "test::spy(Tensor x) -> Tensor", shape=lambda x: x, kernel=lambda x: seen.append(x) or x
    )


@pytest.mark.parametrize("form", FORMS)
def test_rows_become_one_array(form, model, spy, seen):
    value, expected, shares = FORMS[form]
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(model(value), expected * 2, strict=True)
        np.testing.assert_array_equal(spy(value), expected, strict=True)
    assert type(seen[0]) is np.ndarray and seen[0].flags.c_contiguous
    assert np.shares_memory(seen[0], X) or not shares


def test_rows_of_tensors_give_tensors(model, spy):
    x = torch.tensor(X)
    assert torch.equal(model(list(x)), x * 2)
    assert torch.equal(spy(torch.nested.nested_tensor(list(x), layout=torch.jagged)), x)
    with pytest.raises(ingot.Error, match="is ragged: row 1 has"):
        spy(torch.nested.nested_tensor([x[0], x[1, :1]], layout=torch.jagged))


def test_rows_keep_their_dtype(model):
    with pytest.raises(ingot.Error, match="has dtype f64, but must have dtype f32"):
        model(list(X.astype(np.float64)))


@pytest.mark.parametrize("fault", REFUSED)
def test_an_error_names_the_first_row_that_differs(fault, model, spy, seen):
    value, message = REFUSED[fault]
    with pytest.raises(ingot.Error, match=f"^input .*{message}"):
        model(value)
    with pytest.raises(ingot.Error, match=f"^argument 'x' of test::spy .*{message}"):
        spy(value)
    assert not seen


def test_the_switch_hands_over_arguments_as_they_are(model, spy, seen):
    given = [SHORT, REFUSED["column"][0], COLUMN, TwoTensor(torch.zeros(2), torch.zeros(2))]
    with ingot.automatic_conversion(False):
        assert all(spy(value) is value for value in given)
        np.testing.assert_array_equal(model(X[::-1]), X[::-1] * 2)
        with pytest.raises(ingot.Error, match="automatic conversion is off"):
            model(COLUMN)
    assert type(spy(COLUMN)) is np.ndarray


class Foreign:
    """Another library's array, which offers nothing but DLPack."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32], ids=str)
def test_anything_with_dlpack_is_an_input(dtype):
    x = torch.arange(9).view(3, 3).to(dtype)
    model = ingot.compile(lambda x: x * 2, x)
    for given in (x, x.t()):
        assert model(Foreign(given)).tolist() == (given * 2).tolist()
    with pytest.raises(ingot.Error, match="f64"):
        model(Foreign(x.double()))


def test_a_write_reaches_a_dlpack_input():
    x = torch.ones(3)
    ingot.compile(lambda x: x.add_(1).sum(), torch.ones(3))(Foreign(x))
    assert x.tolist() == [2, 2, 2]
