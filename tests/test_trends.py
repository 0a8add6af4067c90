"""Theil–Sen slopes, the trend test and false discovery control."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from support import red_noise, season_of

import xaihydro_grid as xg
from xaihydro_grid.analysis.slopes import theil_sen

SHAPES = {
    "noisy": lambda x, noise: (x, x + noise),
    "line": lambda x, noise: (x, 3 * x + 1),
    "line in float32": lambda x, noise: ((x + 280).astype("f4"), (3 * x).astype("f4")),
    "step": lambda x, noise: (x, np.round(x)),
    "rain": lambda x, noise: (x.clip(0.5) - 0.5, x.clip(0) ** 2 + 0.1 * noise),
    "ties": lambda x, noise: (np.round(3 * x), np.round(x + noise)),
    "SI units": lambda x, noise: (1e-8 * x, 1e5 * noise),
    "heavy tails": lambda x, noise: (x / noise, 1 / noise[::-1]),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(n=st.integers(2, 400), seed=st.integers(0, 1000))
def test_theil_sen_is_scipys(shape, n, seed):
    x, y = SHAPES[shape](*np.random.default_rng(seed).normal(size=(2, n)))
    expected = stats.theilslopes(y.astype("f8"), x.astype("f8")).slope if np.ptp(x) else np.nan
    np.testing.assert_allclose(theil_sen(np.append(x, 1), np.append(y, np.nan)), expected, rtol=2e-8)


def test_theil_sen_on_a_long_record_is_the_median_in_little_memory():
    x, y = SHAPES["noisy"](*np.random.default_rng(0).normal(size=(2, 15_001)))
    theil_sen(x[:100], y[:100])  # compiles
    tracemalloc.start()
    slope = theil_sen(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * x.size
    below = sum(np.count_nonzero((y[:i] - y[i]) / (x[:i] - x[i]) < slope) for i in range(x.size))
    assert 2 * below == x.size * (x.size - 1) // 2


def annual(values):
    return xr.DataArray(
        values, dims=("time", "cell"), coords={"time": pd.date_range("1950", periods=len(values), freq="YS")}
    )


def test_trend_is_sens_slope_of_the_complete_years():
    time = pd.date_range("2000-07", "2020-03", freq="D")
    season = 50 * np.cos(2 * np.pi * time.day_of_year / 365.25)
    series = pd.Series(
        season + 0.002 * np.arange(time.size) + np.random.default_rng(0).normal(size=time.size), time
    )
    series["2005-01":"2005-04"] = np.nan
    means = series.groupby(time.year).mean().drop([2000, 2005, 2020])
    found = xg.trend(xr.DataArray(series.values, coords={"time": time}, attrs={"units": "mm"}))
    assert float(found) == pytest.approx(stats.theilslopes(means, means.index).slope)
    assert found.attrs["units"] == "mm year-1"
    assert found.p_value < 0.001


def test_trends_of_constants_lines_and_short_records():
    line = np.arange(20.0)
    found = xg.trend(annual(np.c_[0 * line, 0.1 * line, np.where(line < 5, line, np.nan)]))
    np.testing.assert_allclose(found, [0, 0.1, 1])
    np.testing.assert_allclose(found.p_value, [1, 0, np.nan], atol=1e-6)
    assert xg.trend(xr.DataArray(line, coords={"time": 1990 + 2 * line})) == 0.5


@pytest.mark.parametrize("memory", [0, 0.6])
def test_the_trend_test_keeps_its_level_under_autocorrelation(memory):
    noise = signal.lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(70, 1000)), axis=0)[30:]
    null = xg.trend(annual(noise))
    assert 0.02 < (null.p_value < 0.05).mean() < 0.08
    assert xg.significant(null).mean() < 0.005
    assert xg.significant(xg.trend(annual(noise[:, :200] + 0.2 * np.arange(40)[:, None]))).mean() > 0.9


@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=30))
def test_significant_is_benjamini_hochberg_over_the_tested_cells(values):
    p = np.array(values) ** 3
    ordered = np.sort(p[~np.isnan(p)])
    cut = ordered[ordered <= 0.1 * np.arange(1, ordered.size + 1) / ordered.size].max(initial=-1)
    found = xg.significant(xr.DataArray(p, dims="station"), alpha=0.1)
    np.testing.assert_array_equal(found, np.where(np.isnan(p), np.nan, p <= cut))


def test_each_feature_and_member_is_a_map_of_its_own():
    p = xr.DataArray([[0.001, 0.04], [0.04, 0.9]], dims=("feature", "cell"))
    members = p.rename(feature="member").assign_coords(lat=("cell", [1, 2]))
    for maps in (p, members):
        assert xg.significant(maps).values.tolist() == [[1, 1], [0, 0]]
    assert xg.significant(members, over=["member", "cell"]).values.tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("n_years", [8, 10, 20, 40])
def test_short_and_persistent_records_keep_the_level(n_years):
    noise = red_noise(np.random.default_rng(0), pd.date_range("1980", periods=n_years, freq="YS"), 1200, 0.8)
    assert (xg.trend(noise).p_value < 0.05).mean() <= 0.075


@pytest.mark.parametrize("freq", ["5D", "MS"])
@pytest.mark.parametrize("absent", [False, True])
def test_gaps_in_one_season_are_no_trend_and_hide_none(freq, absent):
    time = pd.date_range("1991", "2020-12-31", freq=freq)
    values = red_noise(np.random.default_rng(0), time, 150) + 10 * season_of(time)
    values[:, 100:] += 0.04 * (time.year.values[:, None] - 2000)
    known = values.time.dt.dayofyear > 75 - 2 * (values.time.dt.year - 1991)
    found = xg.trend(values.where(known, drop=absent))
    assert (found.p_value[:100] < 0.05).mean() <= 0.075
    assert (found.p_value[100:] < 0.05).mean() > 0.9
    assert [found[:100].mean(), found[100:].mean()] == pytest.approx([0, 0.04], abs=0.003)
    cycle = values[:, 0].copy(data=np.sin(time.month.values) if freq == "MS" else np.full(len(time), 0.1))
    assert xg.trend(cycle.where(known)).p_value == 1
