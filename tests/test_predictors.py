"""Lags, windows and anomalies against pandas and xarray, on any calendar."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support import grid, series

import xaihydro_grid as xg


@given(
    freq=st.sampled_from(["6h", "D", "MS", "ME", "QS", "YS"]),
    calendar=st.sampled_from(["standard", "noleap", "360_day"]),
    missing=st.sets(st.integers(3, 39), max_size=8),
    lag=st.integers(1, 13),
    window=st.integers(1, 13),
    statistic=st.sampled_from(["sum", "mean", "min", "max"]),
)
def test_lags_and_windows_follow_the_labels(freq, calendar, missing, lag, window, statistic):
    values = pd.Series(np.random.default_rng(lag).normal(size=40))
    values[list(missing)] = np.nan
    time = xr.date_range("2000-01-01", periods=40, freq=freq, calendar=calendar)
    rain = xr.DataArray(values.to_numpy(), {"time": time}, name="rain").dropna("time")
    X = xg.predictors([rain], lags={"rain": [lag]}, rolling={"rain": {window: statistic}})
    assert list(X.feature.values) == ["rain", f"rain_lag{lag}", f"rain_{statistic}{window}"]
    expected = np.column_stack([values, values.shift(lag), values.rolling(window).agg(statistic)])
    np.testing.assert_allclose(X, expected[values.notna()], atol=1e-12)


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_a_record_of_summers_has_no_lag_across_winter(freq):
    rain = series(np.arange(1100.0), freq=freq)
    rain = rain[rain.time.dt.season == "JJA"]
    lagged = xg.predictors({"rain": rain}, lags={"rain": 1}).sel(feature="rain_lag1", drop=True)
    first = (rain.time.dt.month == 6) & (rain.time.dt.day == 1)
    xr.testing.assert_equal(lagged, (rain - 1).where(~first))


def test_static_fields_units_and_drivers(no_compute):
    _, y = grid()
    data = xr.Dataset(
        {
            "rain": y.transpose("lon", "time", "lat").chunk(time=7),
            "height": y[0].drop_vars("time").assign_attrs(units="m"),
            "enso": y[:, 0, 0].drop_vars(["lat", "lon"]).assign_attrs(units="K"),
            "time_bnds": (("time", "bnds"), np.zeros((60, 2))),
        }
    )
    with no_compute():
        X = xg.predictors(data, lags={"rain": [1]})
    assert X.dims == ("time", "lon", "lat", "feature")
    assert list(X.driver.values) == ["rain", "rain", "height", "enso"]
    assert list(X.feature_units.values) == ["mm d-1", "mm d-1", "m", "K"]
    for name in ("rain", "height", "enso"):
        assert (X.sel(feature=name) == data[name]).all()
    xr.testing.assert_identical(X.compute(), xg.predictors(data.compute(), lags={"rain": [1]}))


def test_monthly_anomalies_match_groupby():
    _, y = grid()
    y[5, 0, 0] = np.nan
    expected = y.groupby("time.month") - y.groupby("time.month").mean()
    np.testing.assert_allclose(xg.anomalies(y), expected, atol=1e-12)
    assert xg.anomalies(y).attrs["units"] == "mm d-1"


@pytest.mark.parametrize(
    ("freq", "calendar", "tolerance"),
    [("MS", "standard", 1e-9), ("D", "360_day", 0.15), ("6h", "noleap", 0.15)],
)
def test_season_and_trend_are_removed_together(freq, calendar, tolerance):
    time = xr.DataArray(
        xr.date_range("2000", "2004", freq=freq, calendar=calendar, inclusive="left"), dims="time"
    )
    phase = time.dt.month / 12 if freq == "MS" else time.dt.dayofyear / time.dt.days_in_year
    values = 280 + 10 * np.sin(2 * np.pi * phase) + time.dt.hour + np.linspace(0, 0.5, time.size)
    assert abs(xg.anomalies(values.assign_coords(time=time), detrend=True)).max() < tolerance + 0.07 * (
        freq != "MS"
    )


def test_detrending_matches_least_squares_across_a_gap():
    steps = np.r_[:30, 70:100]
    values = np.random.default_rng(0).normal(size=100) + 0.1 * np.arange(100)
    X = xg.predictors({"a": series(values)[steps], "b": series(values)[steps]}, detrend=["a"])
    np.testing.assert_allclose(
        X[:, 0], values[steps] - np.polyval(np.polyfit(steps, values[steps], 1), steps)
    )
    np.testing.assert_array_equal(X[:, 1], values[steps])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": {"rian": [1]}}, "'rian', but the variables that vary in time are rain"),
        ({"lags": {"rain": [-1]}}, "whole number"),
        ({"lags": {"rain": [1.5]}}, "whole number"),
        ({"rolling": {"rain": {99: "sum"}}}, "within the record"),
        ({"rolling": {"rain": {3: "total"}}}, "choose from sum"),
        ({"rolling": {"rain": [3]}}, "must map windows"),
        ({"lags": 3}, "lags must be a dict by variable"),
        ({"rolling": [7]}, "rolling must be a dict by variable"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        xg.predictors({"rain": series(np.arange(30.0))}, **options)


@pytest.mark.parametrize("selection", [{"time": 0}, {"time": [0]}, {"lat": 0, "lon": 0}])
def test_a_variable_of_one_time_or_place_is_broadcast(selection):
    _, field = grid()
    X = xg.predictors({"part": field.isel(selection), "whole": field})
    xr.testing.assert_equal(X.sel(feature="whole").reset_coords(drop=True), field)
    part = field.isel(selection).squeeze().reset_coords(drop=True)
    np.testing.assert_array_equal(X.sel(feature="part"), part.broadcast_like(field))


def test_the_cube_records_whole_names_of_prepared_variables():
    _, field = grid()
    X = xg.predictors({"soil moisture": field, "rain": field}, anomalies=True)
    cube = xg.explain(None, X, field, methods=[xg.Importance("pearson")])
    assert '"anomalies": ["soil moisture", "rain"]' in cube.provenance


@pytest.mark.parametrize("freq", ["D", "8D"])
@pytest.mark.parametrize("absent", [False, True])
def test_anomalies_of_springs_keep_no_more_of_the_cycle_than_those_of_whole_years(freq, absent):
    time = xr.date_range("2001", "2020-12-31", freq=freq)
    cycle = xr.DataArray(-12 * np.cos(2 * np.pi * (time.day_of_year - 15) / 365.25), {"time": time})
    springs = cycle.where(cycle.time.dt.season == "MAM", drop=absent)
    assert abs(xg.anomalies(springs)).max() < abs(xg.anomalies(cycle)).max() < 0.2


def test_a_model_of_many_features_prints_them_briefly():
    def printed(names):
        return repr(xg.wrap(lambda rows: rows[:, 0], features=names))

    lagged = ["rain", *(f"rain_lag{k}" for k in range(1, 119)), "heat_lag30"]
    assert "rain, rain (lags 1-118), heat (lag 30 only); 120 in all" in printed(lagged)
    text = printed([f"band{k}" for k in range(120)])
    assert len(text) < 450
    assert f"and {120 - text.count('band')} more" in text


def test_anomalies_of_a_dataset_name_the_remedy():
    with pytest.raises(TypeError, match="one DataArray, not a Dataset"):
        xg.anomalies(series(np.arange(30.0)).to_dataset(name="rain"))
