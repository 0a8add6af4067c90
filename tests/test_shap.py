"""SHAP's kernels, backgrounds, sampling and interactions."""

import lightgbm as lgb
import numpy as np
import pytest
import xarray as xr
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from support import enumerated_shap, grid, interactions_of, samples, series, shapley_of, table, worths

import xaihydro_grid as xg
from xaihydro_grid.models.trees import TreeSum


@given(
    seed=st.integers(0, 10**6),
    n_features=st.integers(2, 6),
    depth=st.sampled_from([1, 3, 6, None]),
    limits=st.sampled_from([(0, 0), (0, 16), (3, 3), (6, 16), (12, 16)]),
    own_background=st.booleans(),
)
def test_tables_and_pairs_match_enumeration(seed, n_features, depth, limits, own_background):
    X, y = table(80, n_features, seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    X[:, 0] = np.nan_to_num(X[:, 0])
    forest = RandomForestRegressor(3, max_depth=depth, random_state=seed).fit(X, y)
    rows = X[:15]
    background = rows if own_background else X[40:60]
    choice = "cell" if own_background else samples(background)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TreeSum, "_table_limits", lambda *_: limits)
        cube = xg.explain(
            forest, series(rows), methods=[xg.SHAP(choice), xg.SHAPInteractions(choice)], missing="model"
        )
    for r in range(3):
        worth = worths(forest.predict, rows[r], background)
        np.testing.assert_allclose(cube.shap[r], shapley_of(worth, n_features), atol=1e-5 * y.std())
        np.testing.assert_allclose(
            cube.shap_interaction[r], interactions_of(worth, n_features), atol=1e-5 * y.std()
        )


def test_a_large_offset_costs_no_precision():
    X, y = table(400, 5)
    forest = RandomForestRegressor(20, random_state=0).fit(X, 1e5 + y)
    cube = xg.explain(forest, series(X[:30]), methods=[xg.SHAP()])
    np.testing.assert_allclose(
        cube.shap[:4], enumerated_shap(forest.predict, X[:4], X[:30]), atol=1e-5 * y.std()
    )


def test_a_tree_of_over_65000_nodes_and_thresholds():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.permutation(70_000), rng.integers(2, size=70_000)]).astype(float)
    model = ExtraTreesRegressor(1, random_state=0).fit(X, rng.normal(size=len(X)))
    assert model.estimators_[0].tree_.node_count > 2 * 65_536
    for rows in (X[:10], X[:80]):  # few rows take another route than many
        cube = xg.explain(model, series(rows), methods=[xg.SHAP()])
        np.testing.assert_allclose(cube.shap[:10], enumerated_shap(model.predict, rows[:10], rows), atol=1e-5)


def chain(n_features):
    """A tree that predicts 1 only if every feature is 1, by testing them one after another."""
    rows = 1 - np.eye(n_features + 1, n_features)
    return DecisionTreeRegressor(random_state=0).fit(rows, rows.all(axis=1).astype(float)), rows


@pytest.mark.parametrize("n_features", [20, 80, 140])
def test_paths_over_many_features(n_features):
    model, rows = chain(n_features)
    background = np.ones((2, n_features))
    background[0], background[1, -3:] = 0, 0
    cube = xg.explain(model, series(rows[-1:]), methods=[xg.SHAP(samples(background))])
    expected = np.full(n_features, 0.5 / n_features)
    expected[-3:] += 0.5 / 3
    np.testing.assert_allclose(cube.shap[0], expected, atol=1e-9)
    counts = xg.explain(model, series(rows), methods=[xg.SHAP("tree_path")])
    np.testing.assert_allclose(counts.shap_base, 1 / len(rows))
    np.testing.assert_allclose(counts.shap.sum("feature") + counts.shap_base, model.predict(rows), atol=1e-7)


def test_more_features_than_one_vector_holds():
    X, y = table(400, 40)
    model = xgb.XGBRegressor(n_estimators=30, max_depth=5).fit(X, y)
    cube = xg.explain(model, series(X), methods=[xg.SHAP("tree_path")])
    expected = model.get_booster().predict(xgb.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(cube.shap, expected[:, :-1], atol=2e-5)


@pytest.mark.parametrize("n_features", [5, 16, 17, 40])
def test_rows_beyond_one_block_get_the_bits_of_a_few(n_features):
    X, y = table(17_000, n_features)
    model = xgb.XGBRegressor(n_estimators=41, max_depth=6).fit(X[:2000], y[:2000])
    methods = [xg.SHAP(samples(X[:10]))]
    many, few = (xg.explain(model, series(rows), methods=methods) for rows in (X, X[-700:]))
    np.testing.assert_array_equal(many.shap[-700:], few.shap)
    np.testing.assert_allclose(many.shap.sum("feature") + many.shap_base, model.predict(X), atol=2e-5)


@pytest.mark.parametrize("limits", [(8, 14), (0, 0)], ids=["tables", "quadrature"])
def test_tree_path_matches_the_libraries(limits, monkeypatch):
    monkeypatch.setattr(TreeSum, "_table_limits", lambda *_: limits)
    X, y = table(300, 6)
    model = xgb.XGBRegressor(n_estimators=10).fit(X, y)
    cube = xg.explain(model, series(X), methods=[xg.SHAP("tree_path"), xg.SHAPInteractions("tree_path")])
    expected = model.get_booster().predict(xgb.DMatrix(X), pred_interactions=True)
    np.testing.assert_allclose(cube.shap_interaction, expected[:, :-1, :-1], atol=1e-5)
    np.testing.assert_allclose(cube.shap_interaction.sum("feature_2"), cube.shap, atol=1e-9)
    np.testing.assert_allclose(cube.shap_base, expected[:, -1, -1], atol=1e-5)
    light = lgb.LGBMRegressor(n_estimators=10, verbose=-1).fit(X, y)
    cube = xg.explain(light, series(X), methods=[xg.SHAP("tree_path")])
    np.testing.assert_allclose(cube.shap, light.predict(X, pred_contrib=True)[:, :-1], atol=1e-6)


@pytest.fixture(scope="module")
def pooled():
    X, y = grid()
    return X, RandomForestRegressor(5, random_state=0).fit(X.values.reshape(-1, 3), y.values.ravel())


def test_cell_season_and_reference_backgrounds(pooled):
    X, forest = pooled
    rows, reference = X.values[:, 1, 2], X.isel(time=slice(30, None), lat=slice(None, None, -1)) + 1
    for background, expected in [("cell", rows), ("season", rows[2::12]), (reference, rows[30:] + 1)]:
        cube = xg.explain(forest, X, methods=[xg.SHAP(background)])
        np.testing.assert_allclose(
            cube.shap[14, 1, 2], enumerated_shap(forest.predict, rows[[14]], expected)[0], atol=1e-5
        )
        np.testing.assert_allclose(cube.shap_base[14, 1, 2], forest.predict(expected).mean())
        assert cube.shap.attrs["background"] == (background if isinstance(background, str) else "reference")


@pytest.mark.parametrize("size", [200, 20_000])
def test_the_global_background_is_weighted_by_area(size):
    X, _ = grid(n_lat=7)
    X = X.assign_coords(lat=np.linspace(2.5, 77.5, 7))
    X[..., 0] = X.lat
    X[:, 0, :2] = np.nan
    cube = xg.explain(
        lambda rows: rows[:, 0], X[:2], methods=[xg.SHAP("global", background_size=size, nsim=2)], rng=0
    )
    latitudes = X[..., 0].weighted(np.cos(np.deg2rad(X.lat)))
    assert abs(cube.shap_base[0, 3, 3] - latitudes.mean()) < 3 * latitudes.std() / np.sqrt(size)
    assert cube.shap.attrs["background_size"] == size


def test_where_limits_the_rows_and_not_the_background(pooled):
    X, forest = pooled
    chosen = X.isel(feature=0, drop=True) > 2
    whole = xg.explain(forest, X, methods=[xg.SHAP()])
    xr.testing.assert_equal(
        xg.explain(forest, X, methods=[xg.SHAP()], where=chosen).shap, whole.shap.where(chosen)
    )


def test_static_features_get_exactly_zero(pooled):
    X, forest = pooled
    X = X.copy()
    X[..., 2] = X[0, ..., 2]
    linear = LinearRegression().fit(*table(50, 3))
    for model in (forest, linear, lambda rows: np.prod(rows, axis=1)):
        assert (xg.explain(model, X, methods=[xg.SHAP()]).shap[..., 2] == 0).all()


def tangled(rows):
    return np.tanh(rows[:, :4].sum(axis=1)) * rows[:, 4] + rows[:, 5] * rows[:, 6] + 2 * rows[:, 7]


def test_sampling_adds_up_and_its_error_is_honest():
    X = np.random.default_rng(0).normal(size=(400, 8))
    exact, scores = enumerated_shap(tangled, X[:10], X), []
    for seed in range(10):
        cube = xg.explain(tangled, series(X[:10]), methods=[xg.SHAP(samples(X), nsim=50)], rng=seed)
        np.testing.assert_allclose(cube.shap.sum("feature") + cube.shap_base, tangled(X[:10]), atol=1e-10)
        np.testing.assert_allclose(cube.shap_base, tangled(X).mean())
        # Terms of up to two features leave nothing to chance.
        np.testing.assert_allclose(cube.shap[:, 5:], exact[:, 5:], atol=1e-10)
        scores.append(((cube.shap - exact) / cube.shap_se)[:, :5])
    assert 0.8 < np.std(scores) < 1.25
    assert cube.shap.attrs["estimate"] == "sampled"


def test_sampled_rows_do_not_depend_on_the_others_once_they_pay_for_the_anchors():
    X = series(np.random.default_rng(0).normal(size=(100, 8)))
    whole = xg.explain(tangled, X, methods=[xg.SHAP(nsim=10)], rng=0)
    some = xg.explain(tangled, X, methods=[xg.SHAP(nsim=10)], rng=0, where=X.time < X.time[20].values)
    xr.testing.assert_equal(some.shap[:20], whole.shap[:20])


def test_interactions_of_a_function():
    X = np.random.default_rng(0).normal(size=(10, 8))
    cube = xg.explain(tangled, series(X), methods=[xg.SHAPInteractions()])
    np.testing.assert_allclose(
        cube.shap_interaction[0], interactions_of(worths(tangled, X[0], X), 8), atol=1e-12
    )


@pytest.mark.parametrize(
    ("n_features", "method", "message"),
    [
        (40, xg.SHAP(nsim="exact"), "limit is 16 features"),
        (40, xg.SHAPInteractions(), "limit is 16 features"),
        (500, xg.SHAPInteractions(), "limit is 100 features"),
        (3, xg.SHAP("tree_path"), "needs a tree model"),
    ],
)
def test_impossible_requests_are_refused_before_any_work(n_features, method, message, no_compute):
    with no_compute(), pytest.raises(ValueError, match=message):
        xg.explain(tangled, series(np.zeros((30, n_features))).chunk(), methods=[method])


@pytest.mark.parametrize(("n_rows", "nsim"), [(1, 100), (30, 100), (30, 5), (400, 2)])
def test_the_cost_of_a_black_box_follows_the_rows_explained(n_rows, nsim):
    rows, counts = np.random.default_rng(0).normal(size=(3000, 10)), []

    def model(rows):
        counts.append(len(rows))
        return np.tanh(rows.sum(axis=1))

    X = series(rows)
    cube = xg.explain(model, X, methods=[xg.SHAP(nsim=nsim)], where=X.time <= X.time[n_rows - 1], rng=0)
    assert sum(counts) <= 3 * 2 * 10 * nsim * n_rows + len(rows)
    np.testing.assert_allclose(
        cube.shap.sum("feature", skipna=False) + cube.shap_base, cube.prediction, atol=1e-9
    )


@pytest.mark.parametrize("nsim", [8, 100])
def test_the_errors_of_a_lone_event_are_borne_out(nsim):
    def model(rows):
        return np.exp(rows[:, 0] / 2) * np.tanh(rows[:, 1] + rows[:, 2]) + np.abs(rows[:, 3:]).sum(axis=1)

    X = series(np.random.default_rng(0).normal(size=(600, 5)))

    def event(k, nsim):
        return xg.explain(model, X, methods=[xg.SHAP(nsim=nsim)], where=X.time == X.time[k], rng=k).isel(
            time=k
        )

    found = [(event(k, nsim), event(k, "exact")) for k in range(25)]
    missed, claimed = np.square([(ours.shap - exact.shap, ours.shap_se) for ours, exact in found]).mean(
        (0, 2)
    )
    assert 0.7 < np.sqrt(missed / claimed) < 1.3
