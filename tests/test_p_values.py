"""Every p-value asks for a link beyond season and trend: decoys that share only those, and real drivers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from support import red_noise, season_of

import xaihydro_grid as xg
from xaihydro_grid.grid import regional
from xaihydro_grid.labels.phases import timing_of

YEARS = range(2001, 2013)
AXES = {
    "8 days": [day for year in YEARS for day in pd.date_range(str(year), periods=46, freq="8D")],
    "16 days": [day for year in YEARS for day in pd.date_range(str(year), periods=23, freq="16D")],
    "dekads": [pd.Timestamp(y, m, day) for y in YEARS for m in range(1, 13) for day in (1, 11, 21)],
    "weeks": pd.date_range("2001", "2012-12-31", freq="7D"),
    "months": pd.date_range("1981", periods=360, freq="MS"),
}
MEASURES = xg.Importance(["pearson", "spearman", "src", "eta2", "delta", "beta_ks"], shifts=12)
SHUFFLES = xg.PermutationImportance(repeats=3)


def decoys(time, shared, n_cells, memory=0.0, n_decoys=8):
    """A real driver, and decoys that have only ``shared`` in common with the target."""
    rng = np.random.default_rng(0)
    real, rest, *others = (red_noise(rng, time, n_cells, memory) for _ in range(2 + n_decoys))
    X = xg.predictors({"real": real + shared} | {f"decoy{k}": x + shared for k, x in enumerate(others)})
    return X, 0.8 * real + 0.6 * rest + shared


def assert_level_and_power(p):
    rejected = (p < 0.05).mean("cell")
    assert p.notnull().all()
    assert (rejected.drop_sel(feature="real").mean("feature") <= 0.08).all(), rejected
    assert (rejected.sel(feature="real") >= 0.9).all(), rejected


@pytest.mark.parametrize("axis", AXES)
def test_a_shared_season_and_trend_are_no_link(axis):
    time = pd.DatetimeIndex(AXES[axis])
    X, y = decoys(time, 5 * season_of(time) + 4 * np.linspace(0, 1, len(time))[:, None] ** 2, 50)
    cube = xg.explain(xg.fit(LinearRegression(), X, y), X, y, methods=[MEASURES, SHUFFLES], rng=0)
    assert_level_and_power(cube.importance_p)
    assert_level_and_power(cube.permutation_importance_p)


def test_a_tree_that_uses_a_decoy_as_its_calendar_has_found_no_link():
    time = AXES["months"]
    X, y = decoys(time, 3 * season_of(time), 40, 0.5, n_decoys=3)
    y = y.where(np.random.default_rng(1).random(y.shape) > 0.2)
    model = xg.fit(DecisionTreeRegressor(min_samples_leaf=5), X, y, rng=0)
    cube = xg.explain(model, X, y, methods=[SHUFFLES], rng=0)
    assert (cube.permutation_importance.mean("cell") > 0).all()
    assert_level_and_power(cube.permutation_importance_p)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize(
    ("freq", "count"), [("QS-DEC", 4), ("MS", 12), ("7D", None), ("D", None), ("6h", None)]
)
def test_a_phase_is_the_same_time_of_every_year(freq, count, calendar):
    time = xr.DataArray(dates := xr.date_range("2003", "2009", freq=freq, calendar=calendar), {"time": dates})
    days = 360 if calendar == "360_day" else 365
    phases = timing_of(time).phases
    assert phases.max() + 1 == (count or {"7D": days // 7, "D": days, "6h": 4 * days}[freq])
    spans = pd.DataFrame({"day": time.dt.dayofyear, "hour": time.dt.hour}).groupby(phases).agg(np.ptp)
    assert spans.hour.max() == 0
    assert spans.day.max() <= (9 if freq == "7D" else 1)


def test_what_a_record_cannot_tell_has_no_p_value():
    time = pd.date_range("2001", periods=500)
    X, y = decoys(time, season_of(time), 2, n_decoys=1)
    X[..., 1] = X.cell + 0.5  # static

    def tested(X, fitted_on=None, **options):
        model = xg.fit(LinearRegression(), X if fitted_on is None else fitted_on, y, **options)
        cube = xg.explain(model, X, y, methods=[xg.Importance("spearman"), SHUFFLES])
        return [
            cube[f"{name}_p"].notnull().any("cell").values.ravel().tolist()
            for name in cube
            if f"{name}_p" in cube
        ]

    assert tested(X) == [[True, False], [True, False]]
    assert tested(X[:365]) == [[False, False], [False, False]]  # each time of year is seen once
    assert tested(X, cv=None) == [[True, False], [False, False]]  # in sample
    assert tested(X, X[:60], cv=None) == [[True, False], [True, False]]  # on the other times


@pytest.mark.parametrize("most_rows", [10**6, 700])
def test_a_region_tests_what_varies_in_time_beyond_each_cells_own_season(most_rows, monkeypatch):
    monkeypatch.setattr(regional, "MAX_ROWS", most_rows)
    time = AXES["months"][:120]
    X, y = decoys(time, season_of(time) * np.linspace(-5, 5, 20), 20, 0.5, n_decoys=40)
    cube = xg.explain(
        lambda rows: rows[:, 0] / 2 + rows.mean(axis=1), X, y, methods=SHUFFLES, per="grid", rng=0
    )
    assert_level_and_power(cube.permutation_importance_p.expand_dims("cell"))
