"""The sweep for Shapley values, and replacing features leaf by leaf, against the definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import enumerated_shap, table

import xaihydro_grid as xg
from xaihydro_grid.models import trees
from xaihydro_grid.models.base import Background, Predictor


def rows_and_forest(seed, n_rows, n_features, depth=None):
    X, y = table(n_rows, n_features, seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.1 * (seed % 3)] = np.nan
    forest = xg.RandomForest(3, max_depth=depth, min_samples_leaf=1, max_features=0.5, random_state=seed)
    return X, forest.fit(X, y).trees_


@given(
    seed=st.integers(0, 999),
    n_features=st.integers(2, 7),
    depth=st.sampled_from([1, 3, None]),
    max_width=st.sampled_from([1, 3, 15]),
    n_background=st.sampled_from([1, 9, 50]),
)
def test_a_sweep_matches_enumeration(seed, n_features, depth, max_width, n_background):
    X, model = rows_and_forest(seed, 300, n_features, depth)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trees, "_sweep_pays", lambda *_: True)
        patch.setattr(trees.TreeSum, "_table_limits", lambda *_: (0, max_width))
        many, few = (model.shapley(rows, Background(X[-n_background:])) for rows in (X, X[:3]))
    expected = enumerated_shap(model.predict, X[:3], X[-n_background:])
    np.testing.assert_allclose([many[:3], few], [expected] * 2, atol=1e-5)


@pytest.mark.parametrize("n_features", [12, 17, 40])
def test_a_sweep_over_many_features_matches_the_tables(n_features, monkeypatch):
    X, model = rows_and_forest(1, 1500, n_features)
    X[:, 2] = 0.3
    found = []
    for sweeps in (True, False):
        monkeypatch.setattr(trees, "_sweep_pays", lambda *_, sweeps=sweeps: sweeps)
        found.append(model.shapley(X, Background(X, holds_explained=True)))
    np.testing.assert_allclose(*found, atol=2e-5)
    assert not found[0][:, 2].any()


@pytest.mark.parametrize("n_background", [1, 64, 1500])
def test_pairs_match_the_tables_on_many_words_of_background(n_background, monkeypatch):
    X, model = rows_and_forest(1, 1500, 6, depth=7)
    work = X[-40:], Background(X[:n_background])
    expected = model.shapley(*work), model.interactions(*work)
    monkeypatch.setattr(trees.TreeSum, "_table_limits", lambda *_: (0, 0))
    np.testing.assert_allclose(model.shapley(*work), expected[0], atol=1e-5)
    np.testing.assert_allclose(model.interactions(*work), expected[1], atol=1e-5)


def test_a_leaf_of_seventy_conditions_is_shared_among_those_that_fail():
    rows = 1 - np.eye(71, 70)
    tree = xg.RandomForest(1, min_samples_leaf=1, max_features=None, bootstrap=False).fit(rows, rows.all(1))
    fails = np.random.default_rng(0).random((300, 70)) < 0.05
    expected = (fails / np.maximum(fails.sum(axis=1, keepdims=True), 1)).mean(axis=0)
    np.testing.assert_allclose(tree.trees_.shapley(rows[-1:], Background(1.0 - fails)), [expected], atol=1e-7)


@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([1, 64, 300]),
    n_alternatives=st.sampled_from([1, 21, 32, 33]),
    groups=st.sampled_from([[[0], [1], [2], [3]], [[3, 0, 1], [2]], [[1]], [[2, 3], [0]]]),
    own_donors=st.booleans(),
)
def test_replacing_leaf_by_leaf_predicts_the_changed_rows(seed, n_rows, n_alternatives, groups, own_donors):
    X, model = rows_and_forest(seed, 300, 4)
    donors = np.random.default_rng(seed).integers(
        300, size=(n_rows, n_alternatives, len(groups) ** own_donors)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trees.TreeSum, "_leaves_pay", lambda *_: True)
        found = model.predict_replaced(X[:n_rows], X, donors, groups)
    np.testing.assert_allclose(
        found, Predictor.predict_replaced(model, X[:n_rows], X, donors, groups), atol=1e-12
    )
