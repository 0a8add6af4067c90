"""Files of format version 2 keep opening, with the same values. Never write these fixtures again."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xaihydro_grid as xg

FOLDER = Path(__file__).parent / "fixtures" / "format-2"


def predictors():
    """The fixtures' data: four years of months without leap days, in three land cells and one of ocean."""
    months = np.arange(48.0)
    values = np.stack([months % 2, months % 3, months % 4], axis=-1)[:, None, None] * np.ones((2, 2, 1))
    values[:, 0, 0] = np.nan
    time = xr.date_range("2001-01-01", periods=48, freq="MS", calendar="noleap")
    return xr.DataArray(
        values, {"time": time, "lat": [10.0, 20.0], "lon": [0.0, 5.0], "feature": ["rain", "snow", "P/PET"]}
    )


@pytest.mark.parametrize("name", ["cube.nc", "cube.zarr"])
def test_the_cube_holds_the_shap_values_of_features_and_of_groups(name):
    X = predictors()
    expected = (X - X.mean("time")) * [2, 3, -1]
    with xg.open_cube(FOLDER / name) as cube:
        xr.testing.assert_allclose(cube.shap.reset_coords(drop=True), expected)
        np.testing.assert_allclose(cube.grouped.sel(driver="water"), expected[..., 0] + expected[..., 1])
        assert cube.status.values.tolist() == [[1, 0], [0, 0]]
        assert (cube.grouped.role, cube.grouped.units) == ("attribution", "mm")
        assert cube.xaihydro_grid_format == 2


def test_each_region_has_its_linear_model():
    """The regions were the two longitudes."""
    X, model = predictors(), xg.open_model(FOLDER / "regions.zarr")
    np.testing.assert_allclose(model.predict(X), X[..., 0] * (1 + X.lon) - X[..., 2], atol=1e-6)


def test_a_place_is_answered_by_the_model_that_did_not_see_it():
    """The target was lat * rain, and the two latitudes were held out in turn."""
    X, model = predictors(), xg.open_model(FOLDER / "places.zarr")
    np.testing.assert_allclose(model.predict(X), X[..., 0] * (30 - X.lat), atol=1e-6)


def test_the_forests_of_each_window_and_replicate_answer_for_their_years():
    """The target was rain, and twice that in the second window of two years."""
    X, model = predictors(), xg.open_model(FOLDER / "windows.zarr")
    found, expected = model.predict(X), X[..., 0] * (1 + (X.time.dt.year > 2002))
    assert found.sizes["replicate"] == 2
    for replicate in range(2):
        np.testing.assert_allclose(found.isel(replicate=replicate), expected, atol=1e-5)


def test_dealt_folds_of_boosted_trees_answer_out_of_fold():
    """The target was rain, and 100 more in the two middle years, which were one of two folds."""
    X, model = predictors(), xg.open_model(FOLDER / "boosted.zarr")
    np.testing.assert_allclose(
        model.predict(X), X[..., 0] + 100 * X.time.dt.year.isin([2001, 2004]), atol=1e-4
    )
