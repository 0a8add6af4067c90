"""Units must not move the map, and an estimator must mean what its library says."""

import lightgbm as lgb
import numpy as np
import pytest
import xarray as xr
import xgboost as xgb
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from support import grid, series, table

import xaihydro_grid as xg

ROWS, TARGET = table(200, 3)
TREES = [
    RandomForestRegressor(5, min_samples_leaf=5),
    GradientBoostingRegressor(n_estimators=10),
    HistGradientBoostingRegressor(max_iter=10),
    xgb.XGBRegressor(n_estimators=10, max_depth=3),
    lgb.LGBMRegressor(n_estimators=10),
    make_pipeline(FunctionTransformer(np.negative), DecisionTreeRegressor(max_depth=4)),
    make_pipeline(
        make_column_transformer(("passthrough", ["x0", "x1"])).set_output(transform="pandas"),
        DecisionTreeRegressor(max_depth=4),
    ),
    GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2, 4]}, cv=2),
    GridSearchCV(Pipeline([("model", Ridge())]), {"model": [DecisionTreeRegressor(max_depth=3)]}, cv=2),
    BaggingRegressor(DecisionTreeRegressor(max_depth=3), 3),
    AdaBoostRegressor(n_estimators=2),
]
SCALED = [
    Ridge(20),
    Lasso(0.05),
    LinearRegression(),
    KNeighborsRegressor(),
    SVR(),
    GridSearchCV(Ridge(), {"alpha": [1, 50]}),
]


def named(estimator):
    return type(estimator).__name__


def predicted(estimator, rows, target, **options):
    return (
        xg.fit(estimator, series(rows), series(target), cv=None, rng=0, **options)
        .predict(series(rows))
        .values
    )


@pytest.mark.parametrize(
    "estimator", [*TREES, *SCALED, xgb.XGBRegressor(booster="gblinear", n_estimators=9)], ids=named
)
def test_the_units_of_rain_change_nothing(estimator):
    expected = predicted(estimator, ROWS, TARGET)
    for units in (1e-3, 1 / 86400, 1e-3 / 86400, 1e6):
        np.testing.assert_allclose(predicted(estimator, ROWS * [units, 1, 1], TARGET), expected, atol=2e-3)


@pytest.mark.parametrize("estimator", [*TREES, Ridge(20), KNeighborsRegressor()], ids=named)
def test_nor_do_those_of_the_target(estimator):
    expected = predicted(estimator, ROWS, TARGET)
    for units in (2.0**-30, 2.0**50):
        np.testing.assert_allclose(predicted(estimator, ROWS, TARGET * units) / units, expected, atol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [*SCALED[:5], MLPRegressor(hidden_layer_sizes=4, solver="lbfgs", random_state=0, max_iter=5)],
    ids=named,
)
@pytest.mark.filterwarnings("ignore:.*converge")
def test_a_bare_estimator_gets_standardised_features_unless_told_not_to(estimator):
    rows = ROWS * [1e-2, 1, 30]
    standard = make_pipeline(StandardScaler(), clone(estimator)).fit(rows, TARGET).predict(rows)
    np.testing.assert_allclose(predicted(estimator, rows, TARGET), standard, atol=1e-6)
    as_given = clone(estimator).fit(rows, TARGET).predict(rows)
    np.testing.assert_allclose(predicted(estimator, rows, TARGET, standardize=False), as_given, atol=1e-6)


AS_OUTSIDE = [
    make_pipeline(FunctionTransformer(lambda rows: np.log1p(abs(rows) * 86400)), Ridge()),
    make_pipeline(
        FunctionTransformer(lambda rows: np.log1p(abs(rows) * 86400)), DecisionTreeRegressor(max_depth=3)
    ),
    xgb.XGBRegressor(n_estimators=5, gamma=1e-3),
    xgb.XGBRegressor(n_estimators=5, reg_alpha=0.1),
    xgb.XGBRegressor(n_estimators=5, objective="reg:tweedie"),
    lgb.LGBMRegressor(n_estimators=5, min_gain_to_split=1e-3, verbose=-1),
    lgb.LGBMRegressor(n_estimators=5, objective="huber", alpha=0.005, verbose=-1),
    DecisionTreeRegressor(ccp_alpha=1e-5, random_state=0),
]


@pytest.mark.parametrize("estimator", AS_OUTSIDE, ids=named)
def test_pipelines_and_parameters_in_the_targets_units_keep_their_meaning(estimator):
    rows, target = ROWS / 1000, TARGET / 100
    expected = clone(estimator).fit(rows, target).predict(rows)
    assert expected.std() > 0
    np.testing.assert_allclose(predicted(estimator, rows, target), expected, rtol=1e-5)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        Lasso(0.01),
        SVR(),
        xgb.XGBRegressor(n_estimators=3, gamma=0.01),
        MLPRegressor(hidden_layer_sizes=4, max_iter=5),
    ],
    ids=named,
)
@pytest.mark.filterwarnings("ignore:.*converge")
def test_a_fit_that_learns_nothing_gets_a_status(estimator, lazy, tmp_path):
    X, y = grid(n_lat=1, n_lon=2)
    y[:, 0, 0] *= 1e-8
    model = xg.fit(estimator, X.chunk() if lazy else X, y, cv=2, rng=0)
    xg.save_model(model, tmp_path / "model.zarr")
    for each in (model, xg.open_model(tmp_path / "model.zarr")):
        cube = xg.explain(each, X, methods=[xg.SHAP(nsim=2)]).compute()
        assert [cube.status.flag_meanings.split()[code] for code in cube.status[0].values] == [
            "failed_fit",
            "explained",
        ]
        assert cube.shap[:, 0, 0].isnull().all()
        xr.testing.assert_equal(each.predict(X).notnull().all(), xr.DataArray(True))


def test_a_run_whose_fits_are_all_constant_says_so():
    X, y = grid()
    with pytest.raises(ValueError, match="12 with a fit that came out constant"):
        xg.explain(xg.fit(DummyRegressor(), X, y, per="grid"), X, methods=[xg.SHAP()])
