"""Our own forests and boosted trees, against scikit-learn's and known answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator
from support import enumerated_shap, grid, names, series, table

import xaihydro_grid as xg
from xaihydro_grid.kernels.growing import boosting

BOTH = pytest.mark.parametrize(
    "estimator",
    [
        xg.RandomForest(10, random_state=0),
        xg.BoostedTrees(30, subsample=0.7, max_features=0.7, random_state=0),
    ],
    ids=["forest", "boosted"],
)


def one_tree(**parameters):
    return xg.RandomForest(
        1, **{"bootstrap": False, "max_features": None, "min_samples_leaf": 1} | parameters
    )


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


@pytest.mark.parametrize("estimator", [xg.RandomForest(), xg.BoostedTrees()], ids=["forest", "boosted"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks(estimator):
    check_estimator(estimator)


@given(
    seed=st.integers(0, 999),
    n_features=st.sampled_from([2, 5, 8, 11, 30]),
    leaf=st.sampled_from([1, 2, 5]),
    gaps=st.sampled_from([0, 0.2]),
    weights=st.sampled_from(["none", "whole", "fractions"]),
    depth=st.sampled_from([None, 4]),
)
def test_one_tree_parts_its_rows_as_scikit_learns(seed, n_features, leaf, gaps, weights, depth):
    """Features that part a node's rows alike tie, so only the training rows have one right answer."""
    (X, y), rng = table(200, n_features, seed), np.random.default_rng(seed)
    X = with_gaps(X.astype(np.float32), gaps, seed)
    weight = {"none": None, "whole": rng.integers(0, 4, 200), "fractions": rng.random(200) * 1e9}[weights]
    parameters = {"min_samples_leaf": leaf, "max_depth": depth, "min_samples_split": 2 + seed % 7}
    ours, theirs = one_tree(**parameters), DecisionTreeRegressor(**parameters)
    used = X if weight is None else X[weight > 0]
    np.testing.assert_allclose(*(each.fit(X, y, weight).predict(used) for each in (ours, theirs)), rtol=1e-9)


@pytest.mark.parametrize(("n_rows", "gaps"), [(600, 0), (600, 0.2), (70_000, 0)])
def test_one_tree_answers_new_rows_as_scikit_learns(n_rows, gaps):
    (X, y), (new, _) = table(n_rows, 3), table(500, 3, seed=1)
    new[:, 1] += 0.03  # or they lie on thresholds, where scikit-learn's rounding decides
    X, new = with_gaps(X.astype(np.float32), gaps), with_gaps(new.astype(np.float32), 0.1)
    parameters = {"min_samples_leaf": 20, "max_depth": 6}
    ours, theirs = one_tree(**parameters).fit(X, y), DecisionTreeRegressor(**parameters).fit(X, y)
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new), rtol=1e-9)


@pytest.mark.parametrize("parameters", [{"min_samples_leaf": 1, "max_features": 1.0}, {"max_samples": 0.4}])
def test_a_forest_has_the_skill_and_size_of_scikit_learns(parameters):
    X, y = table(1400, 6)
    parameters = {"min_samples_leaf": 5, "max_features": 1 / 3, "random_state": 0} | parameters
    ours, theirs = (
        kind(**parameters).fit(X[:400], y[:400]) for kind in (xg.RandomForest, RandomForestRegressor)
    )
    assert ours.score(X[400:], y[400:]) == pytest.approx(theirs.score(X[400:], y[400:]), abs=0.02)
    assert len(ours.trees_.trees.nodes) == pytest.approx(sum(t.tree_.node_count for t in theirs), rel=0.03)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_leaf_nodes": None, "max_depth": 3}, {"l2_regularization": 5.0}, {"max_leaf_nodes": None}],
    ids=str,
)
def test_boosting_is_scikit_learns_where_each_value_has_a_bin(parameters, gaps):
    X, y = table(500, 11)
    X = with_gaps(X.round().clip(max=9), gaps)
    parameters = {"learning_rate": 0.2, "max_leaf_nodes": 12, "min_samples_leaf": 15} | parameters
    theirs = HistGradientBoostingRegressor(max_iter=8, **parameters).fit(X, y)
    np.testing.assert_allclose(
        xg.BoostedTrees(8, **parameters).fit(X, y).predict(X), theirs.predict(X), atol=1e-5
    )


def test_leaves_that_lose_their_sums_are_summed_again(monkeypatch):
    (X, y), estimator = table(), xg.BoostedTrees(5, max_leaf_nodes=20, min_samples_leaf=3)
    expected = estimator.fit(X, y).predict(X)
    monkeypatch.setattr(boosting, "_SUMS_BYTES", 0)
    np.testing.assert_array_equal(estimator.fit(X, y).predict(X), expected)


def test_a_boosted_leaf_is_the_weighted_mean():
    rng = np.random.default_rng(0)
    x, y, weight = rng.integers(2, size=(100, 1)), rng.normal(size=100), rng.random(100)
    found = xg.BoostedTrees(1, learning_rate=1).fit(x, y, weight).predict([[0], [1]])
    np.testing.assert_allclose(
        found, [np.average(y, weights=weight * (x[:, 0] == k)) for k in (0, 1)], atol=1e-6
    )


def test_monotone_constraints_hold_by_position_and_by_name():
    X, y = table(600, 4)
    X, frame = with_gaps(X, 0.05), pd.DataFrame(with_gaps(X, 0.05), columns=names(4))
    parameters = {
        "learning_rate": 0.1,
        "max_leaf_nodes": 20,
        "min_samples_leaf": 5,
        "monotonic_cst": [0, 1, -1, 0],
    }
    ours, theirs = (
        xg.BoostedTrees(**parameters).fit(X, y),
        HistGradientBoostingRegressor(**parameters).fit(X, y),
    )
    for column, sign in [(1, 1), (2, -1)]:
        rows = np.repeat(X[:50, None], 40, axis=1)
        rows[..., column] = np.linspace(-4, 4, 40)
        assert (sign * np.diff(ours.predict(rows.reshape(-1, 4)).reshape(50, 40)) >= -1e-12).all()
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.02)
    named = clone(ours).set_params(monotonic_cst={"x1": 1, "x2": -1})
    np.testing.assert_array_equal(clone(named).fit(frame, y).predict(frame), ours.predict(X))
    cube = xg.explain(
        xg.fit(named, series(X), series(y), cv=None, missing="model"),
        series(X),
        methods=[xg.SHAP()],
        missing="model",
    )
    np.testing.assert_allclose(cube.prediction, ours.predict(X), rtol=1e-6)


@BOTH
@pytest.mark.parametrize(("scale", "shift"), [(1e-9 / 86400, 0), (1.8, 273.15), (1e200, 0), (1e-200, 0)])
def test_units_change_nothing(estimator, scale, shift):
    """The second feature is rounded, so many new values lie just midway between two old ones."""
    X, y = table(500)
    expected = clone(estimator).fit(X[:200], y[:200]).predict(X)
    X, y = X * scale + shift, y * scale + shift
    np.testing.assert_allclose(
        (clone(estimator).fit(X[:200], y[:200]).predict(X) - shift) / scale, expected, atol=1e-8
    )


@BOTH
def test_only_the_ratios_of_weights_matter_and_never_the_order_of_rows(estimator):
    (X, y), rng = table(), np.random.default_rng(0)
    y, weight, order = y.round(), rng.random(300), rng.permutation(300)
    shuffled = clone(estimator).fit(X[order], y[order], 1e12 * weight[order])
    np.testing.assert_allclose(shuffled.predict(X), clone(estimator).fit(X, y, weight).predict(X))


@BOTH
def test_a_held_out_target_has_no_effect(estimator):
    X, y = table()
    y, counts = y.round(), np.random.default_rng(0).poisson(size=(2, 300))
    for k, own in enumerate(counts):
        changed = np.where(own, y, y[::-1] * 1e6 * (np.arange(300) % 2))
        together = estimator.grow(X, y, counts, None, names(4))[k]
        (alone,) = estimator.grow(X, changed, [own], None, names(4))
        np.testing.assert_array_equal(alone.predict(X), together.predict(X))


def test_a_fold_is_the_forest_of_its_own_rows():
    (X, y), estimator = table(), xg.RandomForest(5, random_state=0)
    counts = np.random.default_rng(0).poisson(size=300)
    (fold,) = estimator.grow(X, y, [counts], None, names(4))
    np.testing.assert_array_equal(
        fold.predict(X), estimator.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X)
    )


@pytest.mark.parametrize("max_features", [1.0, 0.5])
def test_a_forest_favours_none_of_equal_features(max_features):
    X, y = table(200, 2)
    forest = xg.RandomForest(min_samples_leaf=1, max_features=max_features, random_state=0).fit(
        X[:, [0] * 10], y
    )
    nodes = forest.trees_.trees.nodes
    splits = np.bincount(nodes["feature"][nodes["high"] > 0])
    np.testing.assert_allclose(splits, splits.mean(), rtol=0.12)


@BOTH
def test_degenerate_tables_give_their_mean(estimator):
    X, y = table(60, 2)
    np.testing.assert_allclose(clone(estimator).fit(X, np.full(60, 0.1)).predict(X), 0.1, rtol=1e-14)
    np.testing.assert_allclose(clone(estimator).fit(X[:1], y[:1]).predict(X), y[0])
    for useless in (X * 0, X * np.nan):
        np.testing.assert_allclose(clone(estimator).fit(useless, y).predict(X), y.mean(), rtol=0.1)
    is_gap = y > np.median(y)
    gaps_tell = np.where(is_gap, np.nan, 1.0)[:, None]
    predicted = clone(estimator).fit(gaps_tell, is_gap * 1.0).predict(gaps_tell)
    np.testing.assert_array_equal(predicted > 0.5, is_gap)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (xg.RandomForest(0), "RandomForest: n_estimators must be a whole number of at least 1, not 0"),
        (xg.RandomForest(min_samples_leaf=0.1), "min_samples_leaf must be a whole number"),
        (xg.RandomForest(max_features=4), "a number up to 3"),
        (xg.RandomForest(max_features="auto"), "max_features must be"),
        (xg.RandomForest(bootstrap=False, max_samples=0.5), "max_samples must be None without a bootstrap"),
        (xg.RandomForest(random_state=-1), "random_state must be"),
        (xg.BoostedTrees(max_bins=256), "max_bins must be at most 255"),
        (xg.BoostedTrees(learning_rate=np.nan), "learning_rate must be"),
        (xg.BoostedTrees(subsample=0), "subsample must be"),
        (xg.BoostedTrees(monotonic_cst=[1, 0]), "for each of the 3 features"),
        (xg.BoostedTrees(monotonic_cst={"rain": 1}), r"keyed by features \(x0, x1, x2\)"),
    ],
)
def test_bad_parameters_are_refused_before_any_work(estimator, message, no_compute):
    X, y = grid()
    with no_compute(), pytest.raises(ValueError, match=message):
        xg.fit(estimator, X.chunk(lat=1), y)


def test_bad_rows_and_too_many_nodes_are_refused():
    X, y = table(3000)
    for arguments, message in [
        ((np.where(X > 3, np.inf, X), y), "infinite values"),
        ((X, np.where(y > 3, np.nan, y)), "target has missing"),
        ((X, y, -y), "not negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            xg.BoostedTrees().fit(*arguments)
    with pytest.raises(ValueError, match="Raise min_samples_leaf"):
        xg.RandomForest(10**6, min_samples_leaf=1).fit(X, y)


@BOTH
def test_it_is_explained_as_trees_alone_in_a_pipeline_and_in_a_search(estimator):
    X, y = table(60, 3)
    search = GridSearchCV(estimator, {"min_samples_leaf": [3, 10]}, cv=2)
    for model in (estimator, make_pipeline(StandardScaler(), estimator), search):
        fitted = clone(model).fit(X, y)
        cube = xg.explain(fitted, series(X), methods=[xg.SHAP()])
        np.testing.assert_allclose(cube.shap[:3], enumerated_shap(fitted.predict, X[:3], X), atol=1e-5)
        cube = xg.explain(
            xg.fit(model, series(X), series(y), cv=None), series(X), methods=[xg.SHAP("tree_path")]
        )
        if model is not search:  # which validates on other blocks
            np.testing.assert_allclose(cube.prediction, fitted.predict(X), rtol=1e-6)


def test_a_subclass_that_predicts_otherwise_is_a_black_box():
    class Clipped(xg.RandomForest):
        def predict(self, X):
            return super().predict(X).clip(max=1)

    X, y = table(40, 2)
    cube = xg.explain(xg.fit(Clipped(3), series(X), series(y), cv=None), series(X), methods=[xg.SHAP()])
    assert cube.prediction.max() == 1


def test_the_seed_of_fit_is_used_unless_the_estimator_has_one():
    X, y = grid(n_lat=1, n_lon=2)

    def residuals(own, seed):
        model = xg.fit(xg.RandomForest(3, random_state=own), X, y, neighbours=1, rng=seed)
        return xg.explain(model, X, y, methods=[xg.Residuals()]).residual

    assert residuals(None, 0).equals(residuals(None, 0))
    assert not residuals(None, 0).equals(residuals(None, 1))
    assert residuals(5, 0).equals(residuals(5, 1))
