"""Data as users really save it gives the clean result, or a message that names the cause."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from support import grid

import xaihydro_grid as xg
from xaihydro_grid.labels.area import cell_weights

X, y = grid()
METHODS = [xg.SHAP(), xg.PermutationImportance(repeats=2), xg.Residuals()]


def run(features, target):
    model = xg.fit(RandomForestRegressor(2), features, target, cv=2, rng=0)
    return xg.explain(model, features, target, methods=METHODS, rng=0)


@pytest.fixture(scope="module")
def clean():
    return run(X, y)


FORMS = {
    "long names": lambda a: a.rename(lat="latitude", lon="longitude", time="valid_time"),
    "capitals": lambda a: a.rename(lat="Lat", lon="LON", time="Time"),
    "CF attributes": lambda a: a.assign_coords(lat=a.lat.assign_attrs(units="degrees_north")).rename(
        lat="row"
    ),
    "float32": lambda a: a.assign_coords(lat=a.lat.astype("f4"), lon=a.lon.astype("f4")),
    "flipped": lambda a: a.isel(lat=slice(None, None, -1)),
    "0 to 360": lambda a: a.assign_coords(lon=a.lon % 360).sortby("lon"),
    "transposed": lambda a: a.transpose(*a.dims[::-1]),
    "height": lambda a: a.expand_dims(height=[2.0], axis=1),
    "mid-month": lambda a: a.assign_coords(time=a.time + pd.Timedelta("14.5D")),
    "month end": lambda a: a.assign_coords(time=a.indexes["time"] + pd.offsets.MonthEnd()),
    "cftime": lambda a: a.convert_calendar("proleptic_gregorian", use_cftime=True),
    "backwards": lambda a: a.isel(time=slice(None, None, -1)),
    "chunked": lambda a: a.chunk(time=7, lon=3),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_target_in_another_form(clean, form):
    xr.testing.assert_identical(run(X, FORMS[form](y)).compute(), clean)


@pytest.mark.parametrize("form", FORMS)
def test_predictors_in_another_form(clean, form):
    cube = run(FORMS[form](X), y)
    for name in ("shap", "permutation_importance"):
        np.testing.assert_array_equal(np.sort(cube[name], axis=None), np.sort(clean[name], axis=None))


@pytest.mark.parametrize("form", FORMS)
def test_one_variable_in_another_form(form):
    features = xg.predictors({"a": y, "b": FORMS[form](y)})
    assert features.dims == X.dims
    np.testing.assert_array_equal(features[..., 1], y)


def test_days_stamped_at_noon_and_partly_overlapping_periods():
    days = pd.date_range("2000-01-01", periods=60)
    features, target = X.assign_coords(time=days), y.assign_coords(time=days + pd.Timedelta("12h"))
    cube = run(features[:50], target[10:])
    xr.testing.assert_identical(cube, run(features[10:50], y.assign_coords(time=days)[10:50]))
    assert json.loads(cube.attrs["provenance"])["period"] == ["2000-01-11", "2000-02-19"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (y.assign_coords(lon=y.lon + 5), "'runoff' and 'X' are on different grids.*Regrid"),
        (y.isel(lon=[0, 1]), "different grids"),
        (y.interp(lon=np.linspace(-20.1, 40.3, 7)), "different grids"),
        (y.rename(lat="y", lon="x"), "'runoff' has the dimension 'y', which 'X' lacks"),
        (
            y.resample(time="D").ffill(),
            r"'X' and 'runoff' have different time steps \(1 month and 1 day\). Resample",
        ),
        (y.convert_calendar("noleap"), r"different calendars \(standard and noleap\).*convert_calendar"),
        (y.assign_coords(time=y.indexes["time"].shift(600)), "do not overlap.*'runoff' runs from 2050-01-01"),
        (y.isel(time=[0, 1, 1, 2]), "'runoff' has duplicate times, first 2000-02-01.*drop_duplicates"),
        (
            y.where(y.lat < 50, 9.97e36),
            "'runoff' holds 9.97e.36 in the cell at lat=60.0.*undeclared fill value",
        ),
        (y.where(y < 3, -9999), "'runoff' holds -9999"),
        (y.isel(time=0, drop=True), "must vary over time"),
        (y.sel(lat=slice(60, 0)), "'runoff' is empty along 'lat'"),
    ],
)
def test_a_target_that_does_not_fit(target, message):
    with pytest.raises(ValueError, match=message):
        run(X, target)


def test_fill_values_in_predictors_are_found_before_they_are_averaged_away():
    with pytest.raises(ValueError, match=r"'x1' holds 1e\+20"):
        run(X.where((X.feature != "x1") | (X.lat < 0), 1e20), y)
    with pytest.raises(ValueError, match=r"'rain' holds -999.9"):
        xg.predictors({"rain": y.where(y.lat < 0, -999.9)}, anomalies=True)
    depths = xr.DataArray([-999.0, -990, -700, 0], dims="time")
    np.testing.assert_array_equal(xg.predictors({"flux": depths})[:, 0], depths)


def test_stations_are_matched_by_label_or_else_by_position():
    stations = y.stack(station=["lat", "lon"]).reset_index("station")
    named = stations.assign_coords(station=list("abcdefghijkl"))
    np.testing.assert_array_equal(xg.predictors({"a": named, "b": named[:, ::-1]})[..., 1], stations)
    with pytest.raises(ValueError, match="latitudes differ"):
        xg.predictors({"a": stations, "b": stations[:, ::-1]})


def test_members_of_the_target_share_the_predictors(clean):
    cube = run(X, y.expand_dims(member=["r1", "r2"]))
    assert cube.shap.sizes == {"member": 2, **clean.shap.sizes}


def test_time_can_be_named():
    features = X.drop_vars("time").rename(time="sample")
    with pytest.raises(ValueError, match="Name it with dim="):
        xg.explain(lambda rows: rows[:, 0], features, methods=[xg.SHAP()])
    cube = xg.explain(lambda rows: rows[:, 0], features, methods=[xg.SHAP()], dim="sample")
    np.testing.assert_allclose(cube.shap[..., 0], features[..., 0] - features[..., 0].mean("sample"))


def test_areas_come_from_the_grid_or_not_at_all():
    globe = xr.DataArray(np.ones((19, 4)), {"lat": np.linspace(90, -90, 19), "lon": [0, 10, 340, 350]})
    weights = cell_weights(globe)
    edges = np.sin(np.deg2rad(np.r_[90, 85:-90:-10, -90]))
    np.testing.assert_allclose(weights / weights.sum(), np.outer(-np.diff(edges) / 2, [0.25] * 4))
    with pytest.raises(ValueError, match="Give area="):
        cell_weights(globe.stack(cell=["lat", "lon"]).reset_index("cell"))


@pytest.mark.parametrize(
    "relabel",
    [
        lambda t: t.to_period("M"),
        lambda t: t.date,
        lambda t: t.strftime("%Y-%m-%d"),
        lambda t: t.tz_localize("Europe/Berlin"),
    ],
)
def test_pandas_kinds_of_date_are_matched_as_dates(relabel):
    features, target = (a.assign_coords(time=relabel(a.indexes["time"])) for a in (X, y))
    found, expected = run(features, target[7:]), run(X, y[7:])
    # To pandas 2, the same dates differ if one index counts seconds and the other nanoseconds.
    xr.testing.assert_equal(found.assign_coords(time=found.time.astype(expected.time.dtype)), expected)
    cube = xg.explain(lambda rows: rows[:, 0], features, methods=[xg.SHAP()], where=target[7:] > 1)
    np.testing.assert_array_equal(cube.prediction[7:], X[7:, ..., 0].where(y > 1))


def test_time_labels_without_an_order_are_refused():
    with pytest.raises(ValueError, match="'event 0', which tell no order"):
        run(X.assign_coords(time=[f"event {k}" for k in range(60)]), y)


def test_stacked_cells_are_matched_by_their_levels():
    features, target = (a.stack(cell=["lat", "lon"]) for a in (X, y))
    model = xg.fit(Ridge(), features, target[:, ::-1])
    expected = xg.fit(Ridge(), X, y).predict(X)
    xr.testing.assert_equal(model.predict(features).set_index(cell=["lat", "lon"]).unstack(), expected)
    np.testing.assert_array_equal(model.predict(features.isel(cell=[5, 2]))[:, 0], expected[:, 1, 1])
    np.testing.assert_array_equal(model.predict(features.isel(cell=5)), expected[:, 1, 1])


@pytest.mark.parametrize("name", ["gauge", "number"])
def test_gauge_numbers_must_be_the_same_whether_or_not_they_are_the_index(name):
    numbers = 14_000_000 + 1000 * np.arange(4)
    features, target = (a.isel(lat=0).drop_vars(["lat", "lon"]).rename(lon="gauge") for a in (X, y))
    with pytest.raises(ValueError, match=name):
        run(
            features.assign_coords({name: ("gauge", numbers)}),
            target.assign_coords({name: ("gauge", numbers + 3)}),
        )


def test_curvilinear_grids_with_the_same_row_numbers_can_differ():
    def curvilinear(array, north):
        lat = (array.lat + 0 * array.lon + north).values
        return array.rename(lat="j", lon="i").assign_coords(j=range(3), i=range(4), lat=(("j", "i"), lat))

    with pytest.raises(ValueError, match="latitudes differ"):
        run(curvilinear(X, 0), curvilinear(y, 5))


def test_feature_names_read_as_bytes(clean):
    xr.testing.assert_equal(run(X.assign_coords(feature=X.feature.astype("S")), y), clean)
