"""Files of format version 1 keep opening, with the same values. Never write these fixtures again."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xaihydro_grid as xg
from xaihydro_grid.labels.cf import as_meant
from xaihydro_grid.storage.model import _training_times

FOLDER = Path(__file__).parent / "fixtures" / "format-1"


def predictors():
    """The fixtures' data: 24 days of a 360-day calendar, in three land cells and one of ocean."""
    days = np.arange(24.0)
    values = np.stack([days % 4, days % 3], axis=-1)[:, None, None] * np.ones((2, 2, 1))
    values[:, 0, 0] = np.nan
    time = xr.date_range("2000-02-20", periods=24, calendar="360_day")
    return xr.DataArray(
        values, {"time": time, "lat": [10.0, 20.0], "lon": [0.0, 5.0], "feature": ["rain", "P/PET"]}
    )


@pytest.mark.parametrize("name", ["cube.nc", "cube.zarr"])
def test_the_cube_holds_the_shap_values_of_a_linear_model(name):
    X = predictors()
    with xg.open_cube(FOLDER / name) as cube:
        xr.testing.assert_allclose(cube.shap.reset_coords(drop=True), (X - X.mean("time")) * [2, -1])
        assert cube.status.values.tolist() == [[1, 0], [0, 0]]
        assert cube.shap.units == "mm"
        assert cube.xaihydro_grid_format == 1


def test_the_linear_model():
    X, model = predictors(), xg.open_model(FOLDER / "linear.zarr")
    np.testing.assert_allclose(model.predict(X[..., ::-1]), 2 * X[..., 0] - X[..., 1] + 5)
    assert (model.features, model.units, model.traits.kind) == (("rain", "P/PET"), "mm", "linear")


def test_the_trees_of_each_cell_answer_out_of_fold():
    """The target was lat * (rain > 1.5), and 100 more in the second half. Each fold saw the other half."""
    X, model = predictors(), xg.open_model(FOLDER / "trees.zarr")
    rain, first_half = X.sel(feature="rain", drop=True), X.time < X.time[12]
    expected = ((rain > 1.5) * X.lat + 100 * first_half).where(rain.notnull())
    xr.testing.assert_allclose(model.predict(X), expected)
    assert model.provenance["cv"] == 2


def test_training_times_are_still_the_stamps_of_the_file():
    """Had those been the ends of their days, X would now be read as the days before."""
    X, model = predictors(), xg.open_model(FOLDER / "trees.zarr")
    ends = X.indexes["time"]
    bounded = X.to_dataset(name="X").assign(time_bnds=(("time", "nv"), np.c_[ends.shift(-1, "D"), ends]))
    moved = as_meant(bounded).X
    assert moved.time.dt.day[0] == 19
    np.testing.assert_array_equal(model.predict(moved), model.predict(X))


def test_training_times_that_were_numbers_are_read_as_dates():
    stored = xr.Dataset(coords={"time": [20010227, 20010228, 20010301]})
    assert _training_times(stored, "time", 1).dt.month.values.tolist() == [2, 2, 3]
