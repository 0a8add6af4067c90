"""Our SHAP values are those of the shap package, when both are asked the same question."""

import lightgbm as lgb
import numpy as np
import pytest
import shap
import xgboost as xgb
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from support import samples, series, table

import xaihydro_grid as xg

X, Y = table(300, 5)
# shap 0.51 rounds thresholds to float32, which can move a row to the other side of a split. These values
# and their midpoints are exact in float32.
X = (X * 1024).round() / 1024
# shap would subsample a background of more than 100 rows.
ROWS, BACKGROUND = X[:40], X[200:260]

each_tree_model = pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(10, max_depth=7, random_state=0),
        xgb.XGBRegressor(n_estimators=20, max_depth=4, n_jobs=1),
        lgb.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)


def ours(model, method):
    return xg.explain(model, series(ROWS), methods=[method])


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * Y.std())


def assert_same_explanation(cube, explanation):
    assert_same(cube.shap, explanation.values)
    assert_same(cube.shap_base, explanation.base_values)


@each_tree_model
def test_trees_against_a_background(estimator):
    model = estimator.fit(X, Y)
    expected = shap.TreeExplainer(model, BACKGROUND, feature_perturbation="interventional")(ROWS)
    assert_same_explanation(ours(model, xg.SHAP(samples(BACKGROUND))), expected)


@each_tree_model
def test_trees_against_their_training_counts(estimator):
    model = estimator.fit(X, Y)
    explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
    assert_same_explanation(ours(model, xg.SHAP("tree_path")), explainer(ROWS))
    interactions = ours(model, xg.SHAPInteractions("tree_path")).shap_interaction
    assert_same(interactions, explainer.shap_interaction_values(ROWS))


def test_a_linear_model():
    model = Ridge().fit(X, Y)
    expected = shap.LinearExplainer(model, BACKGROUND)(ROWS)
    assert_same_explanation(ours(model, xg.SHAP(samples(BACKGROUND))), expected)
