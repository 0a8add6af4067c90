"""Shapley values of groups of features, against enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from support import grid, series, shapley_of, subsets, table

import xaihydro_grid as xg
from xaihydro_grid.models import trees
from xaihydro_grid.models.base import Background


def enumerated(predict, rows, background, players):
    count = players.max() + 1

    def worths(row):
        present = {s: np.isin(players, list(s)) for s in subsets(range(count))}
        return {s: predict(np.where(mask, row, background)).mean() for s, mask in present.items()}

    return np.array([shapley_of(worths(row), count) for row in rows])


@given(
    seed=st.integers(0, 999),
    n_features=st.sampled_from([3, 8, 20]),
    n_players=st.integers(1, 6),
    sweeps=st.booleans(),
    limits=st.sampled_from([(0, 0), (0, 2), (0, 15), (7, 15)]),
)
def test_every_tree_kernel_matches_enumeration(seed, n_features, n_players, sweeps, limits):
    X, y = table(400, n_features, seed)
    rng = np.random.default_rng(seed)
    X[rng.random(X.shape) < 0.1 * (seed % 2)] = np.nan
    players = rng.permutation(np.arange(n_features) % n_players)
    model = xg.RandomForest(3, min_samples_leaf=1, max_features=0.5, random_state=seed).fit(X, y).trees_
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trees, "_sweep_pays", lambda *_: sweeps)
        patch.setattr(trees.TreeSum, "_table_limits", lambda *_: limits)
        many, few = (model.shapley(rows, Background(X[-60:]), players) for rows in (X, X[:2]))
    expected = enumerated(model.predict, X[:2], X[-60:], players)
    np.testing.assert_allclose([many[:2], few], [expected] * 2, atol=1e-5)


def test_a_sweep_over_many_groups_matches_the_tables(monkeypatch):
    X, y = table(1500, 44)
    model = xg.RandomForest(2, min_samples_leaf=1, random_state=0).fit(X, y).trees_
    found = []
    for sweeps in (True, False):
        monkeypatch.setattr(trees, "_sweep_pays", lambda *_, sweeps=sweeps: sweeps)
        found.append(model.shapley(X, Background(X), np.arange(44) % 20))
    np.testing.assert_allclose(*found, atol=2e-5)


@pytest.mark.parametrize("kind", ["forest", "linear", "function"])
def test_a_named_group_is_one_player_beside_the_other_features(kind):
    X, y = table(80, 4)
    fitted = (Ridge() if kind == "linear" else RandomForestRegressor(3, random_state=0)).fit(X, y)
    model = (lambda rows: fitted.predict(rows)) if kind == "function" else fitted
    cube = xg.explain(model, series(X), methods=[xg.SHAP(groups={"pair": ["x3", "x1"]})])
    assert list(cube.driver.values) == ["pair", "x0", "x2"]
    assert cube.shap.estimate == "exact"
    expected = enumerated(fitted.predict, X[:5], X, np.array([1, 0, 2, 0]))
    np.testing.assert_allclose(cube.shap[:5], expected, atol=1e-5)


def test_training_counts_serve_groups_too():
    X, y = table(200, 4)
    forest = RandomForestRegressor(3, max_depth=5, random_state=0).fit(X, y)

    def worth(tree, row, present, node=0):
        sides, feature = [tree.children_left[node], tree.children_right[node]], tree.feature[node]
        if feature < 0:
            return tree.value[node].item()
        if feature // 2 in present:
            return worth(tree, row, present, sides[int(np.float32(row[feature]) > tree.threshold[node])])
        values = [worth(tree, row, present, side) for side in sides]
        return np.average(values, weights=tree.weighted_n_node_samples[sides])

    method = xg.SHAP("tree_path", groups={"a": ["x0", "x1"], "b": ["x2", "x3"]})
    found = xg.explain(forest, series(X), methods=[method]).shap[7]
    worths = {s: np.mean([worth(each.tree_, X[7], s) for each in forest]) for s in subsets(range(2))}
    np.testing.assert_allclose(found, shapley_of(worths, 2), atol=1e-5)


def test_a_black_box_with_many_lags_costs_what_two_players_do():
    X, _ = grid(n_times=400, n_lat=1, n_lon=1, n_features=2)
    X = xg.predictors(X.to_dataset("feature"), lags=dict.fromkeys(["x0", "x1"], range(60)))
    costs = []

    class Counted:
        def predict(self, rows, note=costs.append):
            note(len(rows))
            return np.tanh(rows[:, :60].mean(axis=1)) * rows[:, 60:].mean(axis=1)

        def __deepcopy__(self, memo):
            return self

    cube = xg.explain(Counted(), X, methods=[xg.SHAP(groups="driver")], rng=0).compute()
    assert cube.shap.estimate == "exact"
    assert 341**2 < sum(costs) < 5 * 341**2


def test_the_analyses_take_values_by_driver(tmp_path):
    X, y = grid(n_times=72, n_lat=2, n_lon=2, n_features=2)
    X = xg.predictors(X.to_dataset("feature"), lags=dict.fromkeys(["x0", "x1"], range(3)))
    model = xg.fit(Ridge(), X, y, rng=0)
    apart, joined = (
        xg.explain(model, X, y, methods=[xg.SHAP(groups=groups), xg.Residuals()], rng=0)
        for groups in (None, "driver")
    )
    xg.save(joined, tmp_path / "cube.nc")
    joined = xg.open_cube(tmp_path / "cube.nc")
    for analysis in (xg.by_driver, xg.driver_share, lambda cube: xg.driver_share(cube, by="skill")):
        np.testing.assert_allclose(analysis(joined), analysis(apart), atol=1e-5)
    peaks = xg.events(y, block="YS")
    np.testing.assert_allclose(
        *(xg.event_table(cube, peaks).select_dtypes("number") for cube in (apart, joined)), atol=1e-5
    )
    with pytest.raises(ValueError, match="groups="):
        xg.sensitivity(joined)
    xg.report(joined, tmp_path / "report.html")
    assert "one player" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("mean", [xg.regional_mean, lambda cube: xg.composite(cube, "month")])
@pytest.mark.parametrize("others", [[], [xg.Residuals()]])
def test_means_of_a_renamed_method_serve_like_those_of_the_usual_one(mean, others):
    X, y = grid(40, 2, 2)

    def means(name):
        methods = [xg.SHAP(groups={"both": ["x0", "x1"]}, name=name), *others]
        return mean(xg.explain(lambda x: x[:, 0] * x[:, 2], X, y, methods=methods, where=y > y.mean()))

    usual, renamed = means(None), means("mine")
    assert ("residual" in renamed) == ("residual" in usual)
    np.testing.assert_array_equal(renamed.observed, usual.observed)
    np.testing.assert_array_equal(xg.driver_share(renamed), xg.driver_share(usual))
