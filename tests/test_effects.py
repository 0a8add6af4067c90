"""ALE, PDP, permutation importance and residuals, against known answers and scikit-learn."""

import itertools

import numpy as np
import pytest
import xarray as xr
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression
from support import series, table

import xaihydro_grid as xg
from xaihydro_grid.kernels.effects import quantile_edges
from xaihydro_grid.models.readers import read_model

X, y = table(500)


KINDS = st.sampled_from(["shallow", "deep", "classes", "linear", "link"])


def fitted_with_gaps(kind, seed):
    rng = np.random.default_rng(seed)
    data = X if kind == "linear" else np.where(rng.random(X.shape) < 0.1, np.nan, X)
    if kind == "classes":
        data[:, 1] = np.abs(data[:, 1] * 5).round()
    estimator = {
        "shallow": xgb.XGBRegressor(n_estimators=70, max_depth=4),
        "deep": RandomForestRegressor(3, random_state=seed),
        "classes": HistGradientBoostingRegressor(
            max_iter=2, max_leaf_nodes=99, min_samples_leaf=1, categorical_features=[1]
        ),
        "linear": LinearRegression(),
        "link": xgb.XGBRegressor(n_estimators=5, objective="count:poisson"),
    }[kind].fit(data, y)
    return estimator, data, rng


@given(
    seed=st.integers(0, 10**6),
    kind=KINDS,
    groups=st.sampled_from([[[0], [1], [2], [3]], [[2]], [[3, 0], [1]], [[0, 1, 2, 3]]]),
    one_donor=st.booleans(),
)
def test_fast_replacement_equals_predicting(seed, kind, groups, one_donor):
    estimator, data, rng = fitted_with_gaps(kind, seed)
    rows, pool = data[:30], data[30:50]
    donors = rng.integers(len(pool), size=(30, 35, 1 if one_donor else len(groups)))
    model = read_model(estimator).predictor
    found, means = model.predict_replaced(rows, pool, donors, groups), model.mean_replaced(rows, pool, groups)
    for a, g in itertools.product([0, 31, 34], range(len(groups))):
        changed = rows.copy()
        changed[:, groups[g]] = pool[donors[:, a, 0 if one_donor else g]][:, groups[g]]
        np.testing.assert_allclose(found[:, a, g], estimator.predict(changed), atol=1e-5)
        changed[:, groups[g]] = pool[a % 20, groups[g]]
        assert means[a % 20, g] == pytest.approx(estimator.predict(changed).mean(), abs=1e-5)


@given(seed=st.integers(0, 10**6), kind=KINDS, n_rows=st.sampled_from([700, 2048, 4200]))
def test_many_rows_are_predicted_to_the_bits_of_one(seed, kind, n_rows):
    estimator, data, rng = fitted_with_gaps(kind, seed)
    rows, model = rng.choice(data[: rng.integers(1, 500)], n_rows), read_model(estimator).predictor
    found = model.predict(rows)
    np.testing.assert_allclose(found, estimator.predict(rows), atol=1e-5)
    assert found[-20:].tolist() == [model.predict(row[None])[0] for row in rows[-20:]]


@given(
    seed=st.integers(0, 10**6),
    kind=KINDS,
    n_rows=st.sampled_from([5, 500, 2048, 4200]),
    n_values=st.sampled_from([1, 2, 21, 63, 64]),
    columns=st.sampled_from([[0, 1, 2, 3], [3, 1]]),
)
def test_summed_steps_equal_predicting(seed, kind, n_rows, n_values, columns):
    estimator, data, rng = fitted_with_gaps(kind, seed)
    rows, pool = rng.choice(data, n_rows), rng.choice(data, n_values)
    upper = rng.integers(n_values, size=(n_rows, len(columns)))
    found = read_model(estimator).predictor.sum_steps(rows, pool, upper, columns)
    for column, ends, sums in zip(columns, upper.T, found, strict=True):
        before, after = rows.copy(), rows.copy()
        before[:, column], after[:, column] = pool[np.maximum(ends - 1, 0), column], pool[ends, column]
        changes = estimator.predict(after).astype(float) - estimator.predict(before)
        np.testing.assert_allclose(sums, np.bincount(ends, changes, n_values), atol=1e-6 * n_rows)


@given(
    st.lists(st.sampled_from([0.0, 0.0, 0.0, 5.0, np.nan]) | st.floats(-9, 9), min_size=1, max_size=200),
    st.integers(2, 12),
)
def test_edges_are_distinct_data_values_that_span_the_data(values, count):
    edges = quantile_edges(np.sort([values]), count)[0]
    edges, known = edges[~np.isnan(edges)], np.array([v for v in values if v == v])
    assert (np.diff(edges) > 0).all()
    assert set(edges) <= set(known)
    assert not len(known) or (edges[0], edges[-1]) == (known.min(), known.max())


def test_ale_follows_its_definition():
    forest = RandomForestRegressor(10, random_state=0).fit(X, y)
    cube = xg.explain(forest, series(X), methods=[xg.ALE(bins=10)]).isel(feature=2)
    edges = np.quantile(X[:, 2], np.linspace(0, 1, 11), method="inverted_cdf")
    edges[1:] = np.sort(X[:, 2])[49::50]
    bins = np.maximum(np.searchsorted(edges, X[:, 2]), 1)
    low, high = (forest.predict(np.column_stack([X[:, :2], edges[k], X[:, 3]])) for k in (bins - 1, bins))
    curve = np.cumsum([0] + [(high - low)[bins == k].mean() for k in range(1, 11)])
    np.testing.assert_array_equal(cube.ale_x, edges)
    np.testing.assert_array_equal(cube.ale_count, [0] + [50] * 10)
    np.testing.assert_allclose(cube.ale, curve - np.interp(X[:, 2], edges, curve).mean(), atol=1e-12)
    assert cube.max_correlation == pytest.approx(np.sort(np.abs(np.corrcoef(X.T)[2]))[-2])


def test_ale_of_mostly_dry_days_and_of_a_constant():
    rng = np.random.default_rng(0)
    rain = np.where(rng.random(4000) < 0.85, 0, rng.exponential(10, 4000))
    rows = np.column_stack([rain, np.full(4000, 3.0)])
    cube = xg.explain(lambda r: np.maximum(r[:, 0] - 20, 0) * r[:, 1], series(rows), methods=[xg.ALE()])
    curve, edges = cube.ale[0].values, cube.ale_x[0].values
    assert len(set(edges)) == 21
    np.testing.assert_allclose(curve - curve[0], 3 * np.maximum(edges - 20, 0), atol=1e-9)
    np.testing.assert_array_equal(cube.ale[1], [0] + [np.nan] * 20)
    assert (cube.max_correlation == 0).all()


def test_classes_get_one_value_each():
    rng = np.random.default_rng(0)
    effect = {10: 0.0, 20: 5.0, 70: -2.0}
    rows = np.column_stack([rng.choice(list(effect), 600, p=[0.6, 0.38, 0.02]), rng.normal(size=600)])

    def model(r):
        return np.array([effect[c] for c in r[:, 0]]) + r[:, 1]

    cube = xg.explain(
        model, series(rows), methods=[xg.ALE(categorical="x0"), xg.PDP(categorical=["x0"])]
    ).isel(feature=0)
    values = np.array(list(effect.values()))
    np.testing.assert_array_equal(cube.ale_x[:4], [10, 20, 70, np.nan])
    np.testing.assert_array_equal(cube.ale_count[:3], np.unique(rows[:, 0], return_counts=True)[1])
    np.testing.assert_allclose(cube.ale[:3], values - (model(rows) - rows[:, 1]).mean())
    np.testing.assert_allclose(cube.pdp[:4], [*(values + rows[:, 1].mean()), np.nan])
    with pytest.raises(ValueError, match="'x1' has 600 classes"):
        xg.explain(model, series(rows), methods=[xg.ALE(categorical="x1")])


@pytest.mark.parametrize("estimator", [HistGradientBoostingRegressor(max_iter=20), RandomForestRegressor(5)])
def test_pdp_ice_and_pairs_match_scikit_learn(estimator):
    estimator.fit(X, y)
    cube = xg.explain(estimator, series(X), methods=[xg.PDP(points=6, ice=True, pair=("x3", "x0"))])

    def oracle(*columns):
        grid = {column: cube.pdp_x[column].values for column in columns}
        return partial_dependence(
            estimator,
            X,
            list(columns),
            custom_values=grid,
            method="brute",
            kind="both" if len(columns) == 1 else "average",
        )

    for column in range(4):
        np.testing.assert_allclose(cube.pdp[column], oracle(column)["average"][0])
        np.testing.assert_allclose(cube.ice[:, column], oracle(column)["individual"][0])
    np.testing.assert_allclose(cube.pdp_pair, oracle(3, 0)["average"][0])
    one = xg.explain(estimator, series(X), methods=[xg.PDP(points=6, features="x1")])
    xr.testing.assert_allclose(one.pdp, cube.pdp.where(cube.feature == "x1"))


def kge(observed, predicted):
    parts = (
        np.corrcoef(observed, predicted)[0, 1],
        predicted.std() / observed.std(),
        predicted.mean() / observed.mean(),
    )
    return 1 - np.linalg.norm(np.subtract(parts, 1))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("rmse", metrics.root_mean_squared_error),
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("nse", lambda observed, predicted: 1 - metrics.r2_score(observed, predicted)),
        ("kge", lambda observed, predicted: 1 - kge(observed, predicted)),
    ],
)
def test_each_loss_matches_its_twin(name, function):
    model = LinearRegression().fit(X, y)
    ours, twin = (
        xg.explain(model, series(X), series(y), methods=[xg.PermutationImportance(loss, repeats=2)], rng=0)
        for loss in (name, function)
    )
    xr.testing.assert_allclose(ours, twin)


def test_permutation_importance_of_a_linear_model():
    rng = np.random.default_rng(0)
    rows, slopes = rng.normal(size=(6000, 3)) * [1, 2, 3], np.array([2.0, -0.5, 0])
    target = rows @ slopes + rng.normal(size=6000)
    cube = xg.explain(
        lambda r: r @ slopes, series(rows), series(target), methods=[xg.PermutationImportance("mse")], rng=0
    )
    np.testing.assert_allclose(cube.permutation_importance, 2 * slopes**2 * rows.var(axis=0), rtol=0.04)
    np.testing.assert_array_equal(cube.permutation_importance_p.round(4), [0, 0, 1])


def test_lags_are_permuted_together():
    rain = series(np.random.default_rng(0).normal(size=3000))
    features = xg.predictors({"rain": rain, "copy": rain}, rolling={"rain": {1: "sum"}})
    cube = xg.explain(
        lambda r: r[:, 0] - r[:, 1] + r[:, 2],
        features,
        rain,
        methods=[xg.PermutationImportance("mse", groups="driver"), xg.SHAP()],
        rng=0,
    )
    assert list(cube.driver.values) == ["rain", "copy"]
    assert list(cube.feature_driver.values) == ["rain", "rain", "copy"]
    np.testing.assert_allclose(cube.permutation_importance, [0, 2], atol=0.15)


def test_the_standard_error_is_that_of_a_new_record():
    rng = np.random.default_rng(0)
    slow = lfilter([1], [1, -0.8], rng.normal(size=(200, 1000, 2)), axis=1)
    features = xr.DataArray(slow[..., :1], dims=["site", "time", "feature"])
    target = xr.DataArray(slow.sum(axis=2), dims=["site", "time"])
    cube = xg.explain(
        lambda r: r[:, 0], features, target, methods=[xg.PermutationImportance(repeats=5)], rng=0
    )
    assert 0.7 < cube.permutation_importance_se.mean() / cube.permutation_importance.std() < 1.3


def test_skill_scores():
    model = LinearRegression().fit(X[:50], y[:50])
    kept = np.r_[:200, 260:500]
    features, target = series(X)[kept], series(y)[kept]
    cube = xg.explain(model, features, target, methods=[xg.Residuals()])
    observed, predicted = y[kept], model.predict(X[kept])
    residual = observed - predicted
    climatology = target.groupby("time.month") - target.groupby("time.month").mean()
    pairs = np.delete(np.arange(len(kept) - 1), 199)
    expected = {
        "nse": metrics.r2_score(observed, predicted),
        "kge": kge(observed, predicted),
        "pbias": 100 * (predicted.sum() / observed.sum() - 1),
        "rmse": metrics.root_mean_squared_error(observed, predicted),
        "mae": metrics.mean_absolute_error(observed, predicted),
        "climatology_skill": 1 - np.mean(residual**2) / float((climatology**2).mean()),
        "residual_autocorrelation": np.corrcoef(residual[pairs], residual[pairs + 1])[0, 1],
    }
    np.testing.assert_allclose(cube.residual, residual, atol=1e-12)
    assert cube.skill.to_series().to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xg.ALE(bins=0), "bins must be a whole number"),
        (lambda: xg.SHAP("seasonal"), "'season'"),
        (lambda: xg.SHAP(nsim=1.5), "nsim"),
        (lambda: xg.PDP(pair=["a", "a"]), "two different"),
        (lambda: xg.PermutationImportance(loss="r2"), "'rmse'"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_group_may_be_one_name():
    one, listed = (
        xg.explain(
            LinearRegression().fit(X, y),
            series(X),
            series(y),
            methods=[xg.PermutationImportance(groups={"a": g})],
            rng=0,
        )
        for g in ("x1", ["x1"])
    )
    xr.testing.assert_equal(one, listed)
