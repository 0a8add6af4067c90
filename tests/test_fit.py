"""Fitting per cell and pooled: folds, scale, seeds and cells that cannot be fitted."""

import lightgbm as lgb
import numpy as np
import pytest
import xarray as xr
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import enumerated_shap, grid, series, table

import xaihydro_grid as xg


class Spy(RegressorMixin, BaseEstimator):
    seen = []  # noqa: RUF012  shared on purpose: fit works on copies

    def fit(self, X, y):
        self.seen.append((X, y))
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        assert np.isfinite(X).all()
        return self.mean_ + X[:, 0]


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


def test_each_time_is_answered_by_the_fold_that_did_not_see_it():
    X, y = table(120)
    estimator = DecisionTreeRegressor(random_state=0)
    model = xg.fit(estimator, series(X[:100]), series(y[:100]), cv=xg.Folds(4, contiguous=True), gap=3)
    cube = xg.explain(model, series(X), methods=[xg.SHAP()])
    folds = []
    for start in range(0, 100, 25):
        train = np.r_[: max(0, start - 3), start + 28 : 100]
        folds.append(clone(estimator).fit(X[train], y[train]))
        np.testing.assert_allclose(
            cube.prediction[start : start + 25], folds[-1].predict(X[start : start + 25])
        )
        np.testing.assert_allclose(
            cube.shap[[start]], enumerated_shap(folds[-1].predict, X[[start]], X), atol=1e-5
        )

    def mean(rows):
        return np.mean([fold.predict(rows) for fold in folds], axis=0)

    np.testing.assert_allclose(model.predict(series(X))[100:], mean(X[100:]))
    np.testing.assert_allclose(cube.shap[[110]], enumerated_shap(mean, X[[110]], X), atol=1e-5)


def test_the_gap_is_the_longest_lag(seen):
    day = series(np.arange(107.0))
    xg.fit(Spy(), xg.predictors({"day": day}, lags={"day": [2]}, rolling={"day": {8: "max"}}), day, cv=2)
    assert [target.tolist() for _, target in seen] == [list(range(39, 75)), [*range(7, 25), *range(89, 107)]]


def test_folds_follow_each_cells_own_record(seen):
    X, y = grid(n_times=200, n_lat=1, n_lon=2)
    y[:] = np.arange(200.0)[:, None, None]
    y[40:, 0, 0] = np.nan
    xg.fit(Spy(), X, y, gap=0)
    held_out = [sorted({*range(40)} - {*target}) for _, target in seen[:5]]
    assert held_out == [[*range(4 * k, 4 * k + 4), *range(36 - 4 * k, 40 - 4 * k)] for k in range(5)]


def test_a_pooled_fit_is_one_model_of_all_rows():
    X, y = grid()
    y[:, 0, 0] = np.nan
    known = y.notnull().values
    expected = (
        make_pipeline(StandardScaler(), Ridge(30))
        .fit(X.values[known], y.values[known])
        .predict(X.values.reshape(-1, 3))
    )
    np.testing.assert_allclose(
        xg.fit(Ridge(30), X, y, per="grid", cv=None).predict(X).values.ravel(), expected
    )


@given(
    seed=st.integers(0, 10**6),
    penalty=st.sampled_from([0, 0.1, 50]),
    extra=st.sampled_from(["none", "static", "collinear"]),
    standardize=st.booleans(),
)
def test_the_direct_solve_is_scikit_learns(seed, penalty, extra, standardize):
    X, y = table(50, 4, seed)
    X = X + [0, 280, 1e5, 0]  # noqa: RUF005
    if extra != "none":
        X[:, 3] = 0.3 if extra == "static" else X[:, 0] + X[:, 1]
    estimator = Ridge(penalty) if penalty else LinearRegression()
    cube = xg.explain(
        xg.fit(estimator, series(X), series(y), cv=None, standardize=standardize),
        series(X),
        methods=[xg.SHAP()],
    )
    given = StandardScaler(with_std=standardize).fit_transform(X)
    np.testing.assert_allclose(cube.shap, estimator.fit(given, y).coef_ * given, atol=1e-7)


@pytest.mark.parametrize("per", ["cell", "grid"])
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(10, random_state=0),
        HistGradientBoostingRegressor(max_iter=20),
        xgb.XGBRegressor(n_estimators=20),
        xgb.XGBRegressor(n_estimators=20, objective="reg:gamma"),
        lgb.LGBMRegressor(n_estimators=20, objective="tweedie"),
        lgb.LGBMRegressor(n_estimators=20, verbose=-1),
        Ridge(),
        KNeighborsRegressor(),
    ],
    ids=lambda item: type(item).__name__,
)
def test_si_units_fit_as_well_as_ordinary_ones(estimator, per):
    X, y = grid(n_times=300, n_lat=1, n_lon=2)
    skills = []
    for features, target in [(X, y), ((X * [1e-8, 1, 1 / 86400]).astype("f4"), (y * 1e-8).astype("f4"))]:
        model = xg.fit(estimator, features, target, per=per, cv=3)
        cube = xg.explain(model, features, target, methods=[xg.Residuals()])
        skills.append(cube.skill.sel(metric="nse"))
    assert skills[0].min() > 0.5
    np.testing.assert_allclose(*skills, atol=0.05)
    shap = xg.explain(model, features[:20], methods=[xg.SHAP(scale="response")])
    np.testing.assert_allclose(
        shap.shap.sum("feature") + shap.shap_base, model.predict(features[:20]), atol=1e-13
    )


def test_ordinary_data_reach_the_estimator_untouched(seen):
    X, y = table(50, 3)
    X = (X * [1, 0.02, 500] + [0, 0.3, 1e5]).astype("f4")
    xg.fit(Spy(), series(X), series(y), cv=None)
    np.testing.assert_array_equal(seen[0][0], X, strict=True)
    np.testing.assert_array_equal(seen[0][1], y, strict=True)


def test_ocean_short_and_constant_cells_never_reach_the_estimator(seen):
    X, y = grid(n_lat=1, n_lon=5)
    X[:, 0, 0], y[:, 0, 1], y[5:, 0, 2], y[:, 0, 3] = np.nan, np.nan, np.nan, 2.0
    X[3, 0, 4, 1], y[4, 0, 4] = np.inf, -np.inf
    cube = xg.explain(xg.fit(Spy(), X, y, cv=None), X, y, methods=[xg.SHAP()])
    np.testing.assert_array_equal(cube.status[0], [1, 1, 2, 3, 0])
    assert [len(target) for _, target in seen] == [58]
    assert cube.shap[:, 0, :4].isnull().all()
    assert cube.shap[:, 0, 4, 0].isnull().values.nonzero()[0].tolist() == [3]


def test_a_run_with_nothing_to_explain_says_why():
    X, y = grid()
    with pytest.raises(ValueError, match="No cell can be explained: 12 with a constant target"):
        xg.fit(Ridge(), X, y * 0)
    with pytest.raises(ValueError, match="12 with no time with every predictor"):
        xg.explain(lambda rows: rows[:, 0], X.where(X.feature != "x1"), methods=[xg.SHAP()])


def test_a_failure_names_the_cell():
    X, y = grid()
    y[7, 1, 2] = -1
    with pytest.raises(
        ValueError,
        match=r"Fitting or reading the model failed in the cell at lat=15.0, lon=20.1\d*: .*are negative",
    ):
        xg.fit(RandomForestRegressor(2, criterion="poisson"), X.chunk(), y).predict(X).compute()
    X[3, 2, 0, 0] = 99
    with pytest.raises(ValueError, match=r"ALE failed in the cell at lat=60.0, lon=-20.1: .*predicted nan"):
        xg.explain(lambda rows: np.where(rows[:, 0] > 98, np.nan, 1), X, methods=[xg.ALE()])


def test_rows_with_gaps_can_go_to_a_model_that_routes_them():
    X, y = table(100)
    X[::3, 1] = np.nan
    estimator = HistGradientBoostingRegressor(max_iter=5)
    model = xg.fit(estimator, series(X), series(y), cv=None, missing="model")
    np.testing.assert_allclose(model.predict(series(X), missing="model"), estimator.fit(X, y).predict(X))
    assert model.predict(series(X))[::3].isnull().all()


@pytest.mark.parametrize(
    "estimator",
    [RandomForestClassifier(5, random_state=0), LogisticRegression(), xgb.XGBClassifier(n_estimators=5)],
)
def test_classifiers_even_where_a_fold_lacks_the_class(estimator):
    X, y = grid(n_times=100, n_lat=1, n_lon=2)
    classes = xr.where(y > 1, 7, 3)
    classes[20:, 0, 1] = 3
    cube = xg.explain(
        xg.fit(estimator, X, classes, cv=xg.Folds(contiguous=True), target_class=7),
        X,
        classes,
        methods=[xg.SHAP(), xg.Residuals()],
    )
    np.testing.assert_array_equal(cube.observed, classes == 7)
    assert cube.skill.sel(metric="nse")[0, 0] > 0.3
    assert (cube.shap[:20, 0, 1] == 0).all()
    with pytest.raises(ValueError, match="target_class="):
        xg.fit(estimator, X, classes)


def test_a_pipeline_can_pick_columns_by_name():
    X, y = table(60)
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["x2"])), LinearRegression())
    predicted = xg.fit(pipeline, series(X), series(y), cv=None).predict(series(X))
    np.testing.assert_allclose(predicted, np.polyval(np.polyfit(X[:, 2], y, 1), X[:, 2]))


def test_seeds_are_recorded_and_repeat():
    X, y = grid(n_lat=1, n_lon=2)
    first = xg.fit(RandomForestRegressor(2), X, y, cv=None)
    again, other = (xg.fit(RandomForestRegressor(2), X, y, cv=None, rng=first.seed + k) for k in (0, 1))
    xr.testing.assert_identical(first.predict(X), again.predict(X))
    assert not first.predict(X).equals(other.predict(X))


def test_a_computed_model_is_not_fitted_again(seen, no_compute):
    X, y = grid(n_lat=1, n_lon=2)
    with no_compute():
        lazy = xg.fit(Spy(), X.chunk(), y, cv=2)
    assert not seen
    assert "lazy" in repr(lazy)
    model = lazy.compute()
    model.predict(X)
    assert len(seen) == 4
    assert "2, of dealt blocks of time" in repr(model)


def test_units_that_differ_from_training_are_refused():
    X, y = grid()

    def with_units(*units):
        return X.assign_coords(feature_units=("feature", list(units)))

    model = xg.fit(Ridge(), with_units("mm/day", "K", "kg/m2/s"), y)
    model.predict(with_units("mm d-1", "kelvin", "kg m**-2 s**-1"))
    with pytest.raises(ValueError, match="'x1' is in degC, but the model has it in K"):
        model.predict(with_units("mm/day", "degC", ""))
    with pytest.raises(ValueError, match="'runoff' is in m s-1"):
        xg.explain(model, X, y.assign_attrs(units="m s-1"), methods=[xg.Residuals()])


def test_members_share_their_cells_fit(seen):
    X, y = grid(n_lat=1, n_lon=2)
    members = X.expand_dims(member=3).chunk(member=1)
    xg.fit(Spy(), X.chunk(), y, cv=None).predict(members).compute()
    assert len(seen) == 2


@pytest.mark.parametrize("estimator", [Ridge(), Ridge(solver="svd", alpha=np.ones(1))])
def test_a_trace_of_snow_does_not_become_a_folds_unit(estimator):
    X, y = table(100, 2)
    X[:, 0] = np.where(np.arange(100) < 80, 1e-5 * X[:, 0], 5.0)
    predicted = xg.fit(estimator, series(X), series(y), cv=xg.Folds(contiguous=True), gap=0).predict(
        series(X)
    )
    without = make_pipeline(StandardScaler(), estimator).fit(X[:80, 1:], y[:80]).predict(X[80:, 1:])
    np.testing.assert_allclose(predicted[80:], without, atol=0.03)


def test_xgboost_in_a_pipeline_takes_any_class_numbers():
    X, y = table(100, 2)
    codes, pipeline = np.digitize(y, [0.5, 1.5]), make_pipeline(xgb.XGBClassifier(n_estimators=3))
    model = xg.fit(pipeline, series(X), series(10 * codes + 10), cv=None, target_class=20)
    expected = pipeline.fit(X, codes).predict_proba(X)[:, 1]
    np.testing.assert_allclose(model.predict(series(X)), expected, rtol=1e-5)
