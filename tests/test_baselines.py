"""Anomalies refer to a baseline, and never meet raw values or anomalies of another."""

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg

TIME = xr.date_range("1991", periods=480, freq="MS")
NOISE = xr.DataArray(np.random.default_rng(0).normal(size=(480, 2)), {"time": TIME, "cell": [0, 1]})
KELVIN = (280 + NOISE + 10 * np.cos(NOISE.time.dt.month) + 3 * (NOISE.time.dt.year > 2010)).rename("t")
PAST, FUTURE = slice("1991", "2010"), slice("2011", None)


def test_anomalies_refer_to_their_baseline():
    expected = KELVIN.groupby("time.month") - KELVIN.sel(time=PAST).groupby("time.month").mean()
    np.testing.assert_allclose(xg.anomalies(KELVIN.chunk(cell=1), baseline=PAST), expected, atol=1e-10)
    np.testing.assert_allclose(
        xg.predictors(KELVIN, anomalies=True, baseline=slice(1991, 2010))[..., 0], expected, atol=1e-10
    )
    detrended = xg.anomalies(KELVIN, detrend=True, baseline=PAST)
    np.testing.assert_allclose(detrended.sel(time=PAST).groupby("time.month").mean(), 0, atol=1e-10)
    assert xg.anomalies(KELVIN.where(KELVIN.time.dt.year > 2010), baseline=PAST).isnull().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": PAST}, "anomalies=True"),
        ({"anomalies": True, "baseline": slice("1961", "1990")}, "holds no time"),
        ({"anomalies": True, "baseline": (1991, 2010)}, "slice"),
    ],
)
def test_bad_baselines(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xg.predictors(KELVIN, **options)


PREPARED = {
    "anomalies": lambda data: xg.predictors(data, anomalies=True),
    "detrended": lambda data: xg.predictors(data, detrend=True),
    "beforehand": lambda data: xg.predictors({"t": xg.anomalies(data)}),
}


@pytest.mark.parametrize("prepare", PREPARED.values(), ids=PREPARED)
def test_raw_values_and_separate_baselines_are_refused(prepare, tmp_path):
    X = prepare(KELVIN)
    xg.save_model(
        xg.fit(LinearRegression(), X, 2 * X[..., 0].reset_coords(drop=True)), tmp_path / "model.zarr"
    )
    model = xg.open_model(tmp_path / "model.zarr")
    with pytest.raises(ValueError, match="'t' holds raw values in X"):
        model.predict(xg.predictors(KELVIN))
    with pytest.raises(ValueError, match="but raw values in the model"):
        xg.fit(LinearRegression(), xg.predictors(KELVIN), KELVIN).predict(X)
    for reference, scenario in [
        (X, prepare(KELVIN + 3)),
        (prepare(KELVIN.sel(time=PAST)), prepare(KELVIN.sel(time=FUTURE))),
    ]:
        with pytest.raises(ValueError, match="separate baselines"):
            xg.attribute_change(model, reference, scenario)
    np.testing.assert_allclose(xg.attribute_change(model, X, X + 3).change, 6)


def test_baselines_are_checked_on_targets_and_after_a_file(tmp_path):
    X = xg.predictors(KELVIN, anomalies=True)
    model = xg.fit(LinearRegression(), X, xg.anomalies(KELVIN))
    with pytest.raises(ValueError, match="the target holds raw values"):
        xg.explain(model, X, KELVIN, methods=[xg.Residuals()])
    for name, data in {"control": KELVIN, "warm": 1.01 * KELVIN}.items():
        xg.predictors(data, anomalies=True).to_netcdf(tmp_path / name)
    control, warm = (xr.load_dataarray(tmp_path / name) for name in ("control", "warm"))
    with pytest.raises(ValueError, match="separate baselines"):
        xg.attribute_change(model, control, warm)
    assert xg.attribute_change(model, control.sel(time=PAST), control.sel(time=FUTURE)).change.min() > 2


def test_periods_of_one_baseline_show_their_change():
    whole, past = (
        xg.predictors(data, anomalies=True, baseline=PAST) for data in (KELVIN, KELVIN.sel(time=PAST))
    )
    model = xg.fit(LinearRegression(), past, 2 * xg.anomalies(KELVIN, baseline=PAST))
    for reference in (past, whole.sel(time=PAST)):
        np.testing.assert_allclose(
            xg.attribute_change(model, reference, whole.sel(time=FUTURE)).change, 6, atol=0.5
        )
