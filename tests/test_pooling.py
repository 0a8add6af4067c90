"""A pooled fit holds its rows once, and refuses what would not fit."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

import xaihydro_grid as xg
from xaihydro_grid.grid import memory, rechunk


def lazy_grid(n_cells):
    values = da.random.default_rng(0).random((1000, n_cells, 3), chunks=(-1, 50, -1)).astype("f4")
    X = xr.DataArray(
        values, {"time": xr.date_range("2001", periods=1000), "cell": range(n_cells), "feature": list("abc")}
    )
    return X, X.sum("feature")


def test_a_pooled_fit_takes_under_16_bytes_a_value():
    X, y = lazy_grid(1000)
    with dask.config.set(scheduler="synchronous"):
        xg.fit(Ridge(), X[:, :2], y[:, :2], per="grid").compute()  # which compiles
        tracemalloc.start()
        model = xg.fit(Ridge(), X, y, per="grid").compute()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 16 * X.size
    np.testing.assert_allclose(model.predict(X[:, :2]), y[:, :2], atol=1e-4)


def test_rows_that_would_not_fit_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr(memory, "_worker", lambda: (10**6, 2))
    monkeypatch.setattr(rechunk, "IN_MEMORY_BYTES", 0)
    X, y = lazy_grid(200)
    unread = X.copy(data=X.data.map_blocks(lambda block: pytest.fail("X was read"), meta=X.data._meta))
    for target in (y, y.compute()):
        with pytest.raises(ValueError, match=r"200,000 rows needs about 3.\d+ MiB"):
            xg.fit(Ridge(), unread, target, per="grid").compute()
    basin = y.where(y.cell < 20)  # only rows with a target are gathered
    np.testing.assert_allclose(xg.fit(Ridge(), X, basin, per="grid").predict(X[:, :2]), y[:, :2], atol=1e-2)


@pytest.mark.parametrize(
    "change", [lambda X: X[:, 3:], lambda X: X.chunk(time=300, cell=7), lambda X: X.persist()]
)
def test_large_input_is_read_again_after_the_fit_rather_than_held(change, monkeypatch):
    monkeypatch.setattr(rechunk, "IN_MEMORY_BYTES", 0)
    (X, y), reads = lazy_grid(100), []
    X = change(X.copy(data=X.data.map_blocks(lambda block: reads.append(1) or block, meta=X.data._meta)))
    is_stored, y = bool(reads), y.compute()
    np.testing.assert_allclose(xg.fit(Ridge(), X, y, per="grid").predict(X), y.sel(cell=X.cell), atol=1e-3)
    assert len(reads) == (2 if is_stored else 4)
