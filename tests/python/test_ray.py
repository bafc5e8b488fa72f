"""Compiled models in Ray Data, on a real local cluster."""

import os
import pickle
import signal
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch

import ingot

ROWS, BATCH = 22, 8
X = np.random.default_rng(0).normal(size=(ROWS, 2, 3)).astype(np.float32)
RAGGED = [np.arange(2 + row % 3, dtype=np.float32) + row for row in range(ROWS)]
FORMATS = ["numpy", "pandas", "pyarrow"]


@pytest.fixture(scope="module")
def ray():
    """Talks to nothing but 127.0.0.1."""
    with (
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        # Even with its statistics off, Ray asks the metadata services of clouds unless this file names one.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Otherwise Ray swaps 127.0.0.1 for the address that reaches the internet. It reads this on import.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("PYTHONPATH", str(Path(ingot.__file__).parents[1]))
        patch.delenv("OMP_NUM_THREADS", raising=False)
        import ray

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        ray.init(
            address="local",
            _node_ip_address="127.0.0.1",
            _temp_dir=home,
            include_dashboard=False,
            num_cpus=4,
            # Stated, so that Ray detects no accelerator and asks no metadata service about it.
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100 << 20,
        )
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def predictor(ray):
    from ingot.ray import Predictor

    return Predictor


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    return torch.nn.Linear(3, 4).requires_grad_(False)


@pytest.fixture(scope="module")
def model(module):
    return ingot.compile(module, torch.ones(2, 2, 3), dynamic_shapes=({0: torch.export.Dim("rows")},))


@pytest.fixture(scope="module")
def running_sum():
    sizes = {0: torch.export.Dim("rows"), 1: torch.export.Dim("length")}
    return ingot.compile(lambda x: (x.cumsum(1), x.sum(1)), torch.ones(2, 3), dynamic_shapes=(sizes,))


@pytest.fixture(scope="module")
def dataset(ray, tmp_path_factory):
    """With a tensor column of Ray's, one of Arrow's, and a ragged one."""
    from ray.data.extensions import ArrowTensorArray

    columns = {
        "id": range(ROWS),
        "input": ArrowTensorArray.from_numpy(X),
        "fixed": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
        "x": ArrowTensorArray.from_numpy(RAGGED),
    }
    path = tmp_path_factory.mktemp("parquet") / "rows.parquet"
    pyarrow.parquet.write_table(pa.table(columns), path)
    return ray.data.read_parquet(str(path), override_num_blocks=1).materialize()


def column(dataset, name):
    rows = sorted(dataset.take_all(), key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(ROWS))
    return [row[name] for row in rows]


def assert_matches(outputs, module, x=X):
    np.testing.assert_allclose(np.stack(outputs), module(torch.from_numpy(x)), atol=1e-5, strict=True)


@pytest.mark.parametrize("batch_format", FORMATS)
def test_batches_of_each_format_between_functions_that_see_numpy(
    dataset, predictor, model, module, batch_format
):
    def before(batch):
        assert type(batch["input"]) is np.ndarray and batch["input"].shape[1:] == (2, 3)
        return batch | {"input": batch["input"] * 2}

    def after(batch):
        assert type(batch["out"]) is np.ndarray and batch["out"].shape[1:] == (2, 4)
        return batch

    results = dataset.map_batches(before).map_batches(
        predictor(model), batch_size=BATCH, batch_format=batch_format
    )
    results = results.map_batches(after).materialize()
    assert_matches(column(results, "out"), module, X * 2)
    assert [row.tolist() for row in column(results, "x")] == [row.tolist() for row in RAGGED]


@pytest.mark.parametrize("batch_format", FORMATS)
@pytest.mark.parametrize("name", ["input", "fixed"])
def test_a_fixed_batch_size_takes_short_and_long_batches(dataset, predictor, module, batch_format, name):
    fixed = predictor(ingot.compile(module, torch.ones(7, 2, 3)), {"input": name})
    results = dataset.map_batches(fixed, batch_size=BATCH, batch_format=batch_format)
    assert_matches(column(results, "out"), module)


@pytest.mark.parametrize("batch_format", FORMATS)
def test_a_ragged_column(dataset, predictor, running_sum, batch_format):
    results = dataset.map_batches(predictor(running_sum), batch_size=BATCH, batch_format=batch_format)
    results = results.materialize()
    assert [row.tolist() for row in column(results, "out.0")] == [row.cumsum().tolist() for row in RAGGED]
    assert column(results, "out.1") == [row.sum() for row in RAGGED]

    batch = dataset.take_batch(BATCH, batch_format=batch_format)
    with pytest.raises(ingot.Error, match="automatic conversion is off"):
        predictor(running_sum, convert=False)(batch)
    with pytest.raises(ingot.Error, match=r"ragged: row 1 has shape \[3\]"):
        predictor(ingot.compile(lambda x: x + 1, torch.ones(BATCH, 2)))(batch)


def test_rays_own_conversion_may_be_off(dataset, predictor, model, running_sum, module, monkeypatch):
    monkeypatch.setattr(dataset.context, "enable_tensor_extension_casting", False)
    results = dataset.map_batches(predictor(model), batch_size=BATCH, batch_format="pandas")
    results = results.map_batches(
        predictor(running_sum), batch_size=BATCH, batch_format="pandas"
    ).materialize()
    assert_matches(column(results, "out"), module)
    assert column(results, "out.1") == [row.sum() for row in RAGGED]


def test_workers_use_their_cpu_share(ray, dataset, model):
    def count_threads(batch):
        return {"threads": [model.threads]}

    for share, threads in ((0.5, 1), (3, 3)):
        assert dataset.map_batches(count_threads, num_cpus=share).take_all() == [{"threads": threads}]


def test_killing_a_worker_loses_no_row(ray, dataset, predictor, model, module, tmp_path):
    model.save(tmp_path / "model.ingot")
    killed = tmp_path / "killed"

    class Doomed(predictor):
        def __call__(self, batch):
            if BATCH in batch["id"] and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    results = dataset.map_batches(
        Doomed,
        fn_constructor_args=[tmp_path / "model.ingot"],
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=1),
    )
    assert_matches(column(results, "out"), module)
    assert killed.exists()


def test_what_cannot_be_a_batch_is_named(predictor, model):
    with pytest.raises(ingot.Error, match="no column 'input' for input 'input'; it has: a, b"):
        pickle.loads(pickle.dumps(predictor(model)))(pd.DataFrame({"a": [1], "b": [2]}))
    with pytest.raises(ingot.Error, match="no input named 'x'"):
        predictor(model, {"x": "a"})
    with pytest.raises(ingot.Error, match="'out' has no dimensions"):
        predictor(ingot.compile(lambda x: x.sum(), torch.ones(3)))
    with pytest.raises(ingot.Error, match="output 'out' has 2 rows for a batch of 3"):
        predictor(ingot.compile(lambda x: x.sum(0), torch.ones(3, 2)))({"x": np.ones((3, 2), np.float32)})


@pytest.mark.parametrize(
    "function",
    [lambda x: x - x.float().mean(0), lambda x: x.cumsum(0), lambda x: x.flip(0), lambda x: x / x.sum(0)],
    ids=["mean", "cumsum", "flip", "share"],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_model_that_mixes_rows_is_neither_cut_nor_padded(function, dtype):
    from ingot.ray import Predictor

    x = torch.arange(1, 17, dtype=dtype).view(8, 2)
    predict = Predictor(ingot.compile(function, x[:4]))
    np.testing.assert_allclose(predict({"x": x[:4].numpy()})["out"], function(x[:4]), rtol=1e-6)
    for count in (1, 3, 8):
        with pytest.raises(ingot.Error, match=f"'out' depends on other rows, so a batch of {count} cannot"):
            predict({"x": x[:count].numpy()})


def test_a_model_that_draws_numbers_or_checks_its_rows_is_padded():
    from ingot.ray import Predictor

    def function(x):
        torch._assert_async((x > 0).all())
        return x + torch.rand_like(x)

    x = np.arange(1, 4, dtype=np.float32)
    assert (np.floor(Predictor(ingot.compile(function, torch.ones(4)))({"x": x})["out"]) == x).all()
