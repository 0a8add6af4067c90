"""Folds must not know the date, and nothing inside a fold may validate on neighbouring times."""

import json

import lightgbm as lgb
import numpy as np
import pytest
import xarray as xr
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import LassoCV, LinearRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import xaihydro_grid as xg
from xaihydro_grid.models.time_blocks import hold_out


def noise(rng, n_times, n_cells, memory=0.0, freq="D"):
    values = signal.lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(n_times + 50, n_cells)), 0
    )
    coords = {"time": xr.date_range("1981", periods=n_times, freq=freq), "cell": range(n_cells)}
    return xr.DataArray(values[50:], coords)


@pytest.mark.parametrize(
    "slope", [np.linspace(1, 2, 480), 1.0 + (np.arange(480) > 130)], ids=["drift", "step"]
)
def test_a_changing_response_is_not_reversed(slope):
    rng = np.random.default_rng(0)
    rain = noise(rng, 480, 60, freq="MS")
    X, y = xg.predictors({"rain": rain}), rain * slope[:, None] + 0.5 * noise(rng, 480, 60, freq="MS")

    def change(cv):
        cube = xg.explain(xg.fit(LinearRegression(), X, y, cv=cv), X, methods=[xg.SHAP()])
        early, late = (xg.sensitivity(cube.isel(time=part)) for part in (slice(96), slice(-96, None)))
        return float((late - early).mean()), xg.trend(abs(cube.shap))

    difference, drift = change(5)
    assert abs(difference) < 0.01
    assert (drift.p_value < 0.05).mean() <= 0.08
    assert change(xg.Folds(contiguous=True))[0] < -0.15


def test_unrelated_red_noise_gives_no_skill():
    rng = np.random.default_rng(0)
    X, y = xg.predictors({name: noise(rng, 730, 60, 0.95) for name in "abc"}), noise(rng, 730, 60, 0.95)
    for estimator in (LinearRegression(), KNeighborsRegressor(20)):
        skill = xg.explain(xg.fit(estimator, X, y), X, y, methods=[xg.Residuals()]).skill.sel(metric="nse")
        assert skill.mean() < 0
        assert (skill > 0.1).mean() < 0.05


@given(n=st.integers(10, 300), n_folds=st.integers(2, 5), gap=st.integers(0, 30), seed=st.integers(0, 99))
def test_no_fold_trains_near_the_times_that_it_answers_for(n, n_folds, gap, seed):
    steps = np.cumsum(np.random.default_rng(seed).integers(1, 3, n))
    fold_of, trains = hold_out(steps, n_folds, gap)
    for fold in range(n_folds):
        distance = abs(steps[:, None] - steps[fold_of == fold]).min(axis=1)
        assert (distance[trains[fold]] > gap).all()
        assert (
            fold_of[-1] != 0
            or abs(np.flatnonzero(fold_of == fold).mean() - (n - 1) / 2)
            <= n / 2 / max(1, n // n_folds - 1) + 1
        )


def test_long_lags_do_not_bring_the_reversal_back():
    rng = np.random.default_rng(0)
    rain = noise(rng, 240, 40, freq="MS")
    X, y = (
        xg.predictors({"rain": rain}, rolling={"rain": {36: "sum"}}),
        rain * np.linspace(1, 2, 240)[:, None],
    )
    cube = xg.explain(xg.fit(LinearRegression(), X, y), X, methods=[xg.SHAP()]).sel(feature="rain")
    early, late = (xg.sensitivity(cube.isel(time=part)).mean() for part in (slice(35, 76), slice(-41, None)))
    assert abs(late - early) < 0.03
    with pytest.raises(ValueError, match="and gap"):
        xg.fit(LinearRegression(), X, y, gap=60)


def test_rare_and_unbalanced_classes_can_be_validated():
    rng = np.random.default_rng(0)
    X = xg.predictors({"a": noise(rng, 200, 1)})
    X[20:30] += 6
    flood = 1.0 * (X[..., 0] > 3.5).reset_coords(drop=True)
    for estimator in (
        CalibratedClassifierCV(LinearSVC(), cv=3),
        SGDClassifier(early_stopping=True, class_weight="balanced"),
    ):
        chance = xg.fit(estimator, X, flood, cv=None, rng=0).predict(X)
        assert chance[20:30].mean() > 3 * chance[30:].mean()


def test_a_gap_that_would_eat_dealt_folds_leaves_them_contiguous():
    rng = np.random.default_rng(0)
    rain = noise(rng, 731, 1)
    X = xg.predictors({"rain": rain}, rolling={"rain": {120: "sum"}})
    model = xg.fit(LinearRegression(), X, X[..., 1].reset_coords(drop=True) + noise(rng, 731, 1))
    assert model.provenance["folds"] == "contiguous"
    assert xg.fit(LinearRegression(), X, rain, gap=10).provenance["folds"] == "dealt"


@pytest.fixture(scope="module")
def memorised():
    rng = np.random.default_rng(0)
    X, y = xg.predictors({"a": noise(rng, 730, 2)}), noise(rng, 730, 2)
    X, y = (each.assign_coords(time=xr.date_range("2003-06-01", periods=730)) for each in (X, y))
    return xg.fit(DecisionTreeRegressor(), X, y, rng=0), X, y


@pytest.mark.parametrize("calendar", ["noleap", "all_leap", "julian", "360_day"])
def test_training_times_are_recognised_on_any_calendar(memorised, calendar):
    model, X, _ = memorised
    found = model.predict(X.convert_calendar(calendar, align_on="date"))
    np.testing.assert_array_equal(found, model.predict(X).convert_calendar(calendar, align_on="date"))


OTHER_TIMES = {
    "out of fold": lambda a: a[::7],
    "unseen": lambda a: a.assign_coords(time=xr.date_range("2050", periods=730)),
    "unrecognised": lambda a: a.assign_coords(time=range(730)),
}


@pytest.mark.parametrize("validation", OTHER_TIMES)
def test_only_recognised_times_are_called_out_of_fold(memorised, validation, tmp_path):
    model, X, y = memorised
    cube = xg.explain(model, *map(OTHER_TIMES[validation], (X, y)), methods=[xg.Residuals()])
    assert json.loads(cube.provenance)["validation"] == validation
    page = xg.report(cube, tmp_path / "report.html").read_text()
    assert ("Scores are out of fold" in page) == ("had not seen it" in page) == (validation == "out of fold")


def pooled_weather():
    """Persistent and alike in all cells, so random rows would validate on copies of training rows."""
    rng = np.random.default_rng(0)

    def weather():
        return noise(rng, 400, 1, 0.9).squeeze(drop=True) + 0.03 * noise(rng, 400, 8)

    data = {name: weather() for name in "abc"}
    return xg.predictors(data), data["a"] + weather()


def nse(model, X, y):
    return 1 - float(((model.predict(X) - y) ** 2).mean() / y.var())


@pytest.mark.parametrize("piped", [False, True])
def test_a_search_validates_on_blocks_and_is_explained_as_trees(piped):
    X, y = pooled_weather()
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2, None]}, cv=3)
    model = xg.fit(make_pipeline(search) if piped else search, X, y, per="grid", cv=3, rng=0)
    shallow, deep = (
        nse(xg.fit(DecisionTreeRegressor(max_depth=k), X, y, per="grid", cv=3, rng=0), X, y)
        for k in (2, None)
    )
    assert nse(model, X, y) > (shallow + deep) / 2 > deep
    assert model.provenance["kind"] == "trees"
    assert xg.explain(model, X, methods=[xg.SHAP("tree_path")]).shap.estimate == "exact"


def test_the_users_splitter_is_kept_and_seeded():
    X, y = pooled_weather()
    shuffled = KFold(3, shuffle=True)
    deep = xg.fit(
        GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2, None]}, cv=shuffled),
        X,
        y,
        per="grid",
        cv=None,
    )
    assert nse(deep, X, y) == 1
    search = RandomizedSearchCV(KNeighborsRegressor(), {"n_neighbors": range(1, 9)}, n_iter=3, cv=shuffled)
    first, again, other = (xg.fit(search, X[:60], y, cv=None, rng=seed).predict(X) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert shuffled.random_state is None


STOPPING = {
    "histogram": HistGradientBoostingRegressor(max_iter=300, learning_rate=0.3, early_stopping=True),
    "gradient": GradientBoostingRegressor(
        n_estimators=300, max_depth=6, learning_rate=0.3, n_iter_no_change=5
    ),
    "xgboost": xgb.XGBRegressor(n_estimators=300, early_stopping_rounds=5),
    "lightgbm": lgb.LGBMRegressor(n_estimators=300, learning_rate=0.3, n_iter_no_change=5),
}


@pytest.mark.parametrize("estimator", STOPPING.values(), ids=STOPPING)
def test_an_early_stop_validates_on_blocks(estimator):
    X, y = pooled_weather()
    model = xg.fit(estimator, X, y, per="grid", cv=None, rng=0)
    assert len(model.cells.item().fitted.folds[0].trees.starts) < 40  # on random rows it runs to hundreds
    assert nse(model, X, y) > 0.4


@pytest.mark.parametrize(
    "estimator",
    [
        MLPRegressor(hidden_layer_sizes=8, early_stopping=True, learning_rate_init=0.03),
        SGDRegressor(early_stopping=True),
        LassoCV(alphas=5),
        StackingRegressor([("lasso", LassoCV(alphas=3, cv=2)), ("ridge", Ridge())], cv=2),
        make_pipeline(PolynomialFeatures(1), HistGradientBoostingRegressor(max_iter=20, early_stopping=True)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_whatever_validates_inside_still_learns_and_can_be_saved(estimator, tmp_path):
    X, y = pooled_weather()
    model = xg.fit(estimator, X, y, per="grid", cv=None, rng=0)
    assert nse(model, X, y) > 0.35
    xg.save_model(model, tmp_path / "model.zarr")
    xr.testing.assert_equal(xg.open_model(tmp_path / "model.zarr").predict(X), model.predict(X))
