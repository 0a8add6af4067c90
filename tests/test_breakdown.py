"""Break-down against its definition, on each model's own predictions."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xaihydro_grid as xg

RNG = np.random.default_rng(0)
ROWS = np.column_stack([RNG.normal(size=(90, 2)), RNG.integers(0, 4, 90), np.full(90, 0.1)])
TARGET = np.exp(ROWS[:, 0] * (ROWS[:, 2] % 2) + np.sin(2 * ROWS[:, 1]))
X = xr.DataArray(ROWS, {"time": pd.date_range("2000", periods=90), "feature": list("abcd")})

MODELS = {
    "linear": LinearRegression(),
    "forest": RandomForestRegressor(5, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0)),
    "classes": HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=3, categorical_features=[2]),
    "poisson": HistGradientBoostingRegressor(loss="poisson", max_iter=10, min_samples_leaf=3),
    "black box": KNeighborsRegressor(),
}


def breakdown(model, data=X, *, where=None, missing="skip", **options):
    return xg.explain(model, data, methods=[xg.BreakDown(**options)], where=where, missing=missing)


def assert_definition(found, predict, row, background, first=()):
    def mean(fixed):
        return predict(np.where(np.isin(range(len(row)), fixed), row, background)).mean()

    order = np.argsort(found.breakdown_order.values).tolist()
    assert order[: len(first)] == list(first)
    lone = [abs(mean([column]) - mean([])) for column in order[len(first) :]]
    assert (np.diff(lone) <= 1e-7).all()
    means = [mean(order[:count]) for count in range(len(row) + 1)]
    assert found.breakdown.values[order] == pytest.approx(np.diff(means), abs=1e-5)
    assert found.breakdown_base == pytest.approx(means[0], abs=1e-5)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("order", [None, ["c"], ["d", "b", "c", "a"]])
def test_each_step_is_the_change_in_the_background_mean(name, order):
    model = MODELS[name].fit(ROWS, TARGET)
    cube = breakdown(model, order=order)
    assert cube.breakdown.link == ("log" if name == "poisson" else "identity")
    predict = (lambda rows: np.log(model.predict(rows))) if name == "poisson" else model.predict
    for r in (0, 41, 89):
        assert_definition(cube.isel(time=r), predict, ROWS[r], ROWS, ["abcd".index(k) for k in order or ()])


def test_missing_values_and_other_backgrounds():
    rows = np.where(RNG.random(ROWS.shape) < 0.1, np.nan, ROWS)
    model, data = RandomForestRegressor(3, random_state=0).fit(rows, TARGET), X.copy(data=rows)
    reference = xr.DataArray(ROWS[:7], {"feature": X.feature}, ("sample", "feature"))
    for background, others in (("season", rows[31:60]), (reference, ROWS[:7])):
        cube = breakdown(model, data, background=background, missing="model")
        for r in range(31, 41):
            assert_definition(cube.isel(time=r), model.predict, rows[r], others)


def test_trees_too_wide_for_tables():
    rows = np.vstack([np.eye(20), np.zeros(20)])
    model = RandomForestRegressor(1, bootstrap=False).fit(rows, 1.3 ** np.arange(21) % 200)
    assert model.estimators_[0].get_depth() == 20
    data = xr.DataArray(rows, {"feature": [f"x{k}" for k in range(20)]}, ("time", "feature"))
    assert_definition(breakdown(model, data).isel(time=4), model.predict, rows[4], rows)


def test_the_mean_over_all_orders_is_shap_also_across_folds():
    target = xr.DataArray(TARGET * 1e-8, {"time": X.time})
    model = xg.fit(RandomForestRegressor(3), X[:70], target[:70], cv=2, rng=0)
    mean = sum(breakdown(model, order=order).breakdown for order in permutations("abcd", 3)) / 24
    np.testing.assert_allclose(mean, xg.explain(model, X, methods=[xg.SHAP()]).shap, atol=1e-13)


@pytest.mark.parametrize("name", ["forest", "black box"])
def test_a_row_does_not_depend_on_which_others_are_chosen(name):
    model = MODELS[name].fit(ROWS, TARGET)
    whole, one = breakdown(model), breakdown(model, where=X.time.isin(X.time[17]))
    xr.testing.assert_equal(one.breakdown.dropna("time"), whole.breakdown[[17]])
    assert (whole.breakdown.sel(feature="d") == 0).all()


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="no feature 'rain'"):
        breakdown(lambda x: x[:, 0], order=["rain"])
    with pytest.raises(ValueError, match="tree_path"):
        xg.BreakDown(background="tree_path")
