"""Annual maxima, the table of events, and the figures of lags."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg

RAIN = xr.DataArray(
    np.random.default_rng(0).gamma(0.5, size=(1550, 2, 2)),
    {"time": xr.date_range("2000-07-01", periods=1550), "lat": [40.0, 41.0], "lon": [5.0, 6.0]},
)
WEIGHTS = 0.8 ** np.arange(60)
X = xg.predictors(
    {"rain": RAIN, "melt": RAIN[::-1].assign_coords(time=RAIN.time)},
    lags=dict.fromkeys(["rain", "melt"], range(60)),
)


def runoff(rows):
    return rows[:, :60] @ WEIGHTS + 0.5 * rows[:, 60]


@pytest.fixture(scope="module")
def floods():
    y = xg.wrap(runoff).predict(X).rename("runoff")
    peaks = xg.events(y, block="YS-OCT")
    return (
        xg.explain(xg.fit(LinearRegression(), X, y, cv=None), X, y + 1, methods=[xg.SHAP()], where=peaks),
        peaks,
        y,
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_each_whole_water_year_has_its_maximum(lazy):
    rain = RAIN.where(RAIN.lon < 6, 0)  # one river never runs
    peaks = xg.events(rain.chunk(time=200) if lazy else rain, block="YS-OCT").compute()
    expected = rain[:, 0, 0].to_series()["2000-10":"2004-09"].groupby(pd.Grouper(freq="YS-OCT")).idxmax()
    assert rain.time[peaks[:, 0, 0]].values.tolist() == expected.values.tolist()
    assert not peaks[..., 1].any()
    lows = xg.events(RAIN, block="YS", below=np.inf)
    np.testing.assert_array_equal(RAIN[:, 0, 0][lows[:, 0, 0]], RAIN[:, 0, 0].resample(time="YS").min()[1:-1])


@pytest.mark.parametrize("lazy", [False, True])
def test_the_table_has_a_row_for_each_event(floods, lazy):
    cube, peaks, y = floods
    table = xg.event_table(*((cube.chunk(lat=1, time=500), peaks.chunk()) if lazy else (cube, peaks)))
    assert list(table) == ["lat", "lon", "time", "size", "prediction", "residual", "base", "rain", "melt"]
    assert len(table) == 16
    for event in table.itertuples():
        at = {"time": event.time, "lat": event.lat, "lon": event.lon}
        assert peaks.sel(at)
        assert (event.size, event.residual) == pytest.approx((float(y.sel(at)) + 1, 1))
        melt = X.sel(feature="melt", lat=event.lat, lon=event.lon)[59:]
        assert event.melt == pytest.approx(0.5 * float(melt.sel(time=event.time) - melt.mean()))
    assert xg.event_table(cube, peaks & False).empty


def test_figures_show_lags_and_drivers(floods):
    cube, peaks, _ = floods
    flood = cube.isel(lat=0, lon=0, time=int(peaks[:, 0, 0].argmax("time")))
    rain, melt = xg.plot.lags(flood)
    np.testing.assert_allclose(rain.get_xydata().T, [np.arange(60), flood.shap[:60]])
    assert (xg.plot.lags(cube)[0].get_ydata() > 0).all()
    assert melt.get_label() == "melt"
    bars = xg.plot.waterfall(flood)
    assert [label.get_text() for label in bars[0].axes.get_yticklabels()][:2] == [
        "rain (60 features)",
        "melt (60 features)",
    ]
    assert bars[0].get_width() == pytest.approx(float(flood.shap[:60].sum()))
