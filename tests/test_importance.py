"""Importance through explain: closed forms, brute force, ranks and agreement."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from support import series

import xaihydro_grid as xg

MODEL_FREE = ["pearson", "spearman", "kendall", "src", "eta2", "delta", "beta_ks"]
SLOPES = np.array([[1.0, -0.4, 1.5], [-0.5, 0.6, 2.0]])
SPREAD = np.array([1.0, 2.0, 0.5])
COVARIANCE = np.array([[1, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]]) * SPREAD * SPREAD[:, None]


def grid(n, change=lambda X: X):
    """Two cells of correlated Gaussian features, each with its own slopes and noise of variance one."""
    rng = np.random.default_rng(0)
    values = change(rng.multivariate_normal([0, 5, -1], COVARIANCE, (n, 2)))
    coords = {"time": pd.date_range("1950", periods=n), "cell": [0, 1], "feature": ["a", "b", "c"]}
    X = xr.DataArray(values, coords)
    return X, ((X * SLOPES).sum("feature") + rng.normal(size=(n, 2))).rename("y")


def importance(model, X, y, *args, **options):
    return xg.explain(model, X, y, methods=[xg.Importance(*args, **options)], rng=0)


def distances(r):
    """δ and β of two Gaussians with correlation r, by quadrature."""
    z = np.linspace(-6, 6, 601)
    given, weights = stats.norm(r * z[:, None], np.sqrt(1 - r**2)), stats.norm.pdf(z)
    delta = integrate.trapezoid(abs(given.pdf(z) - weights), z) / 2
    beta = abs(given.cdf(z) - stats.norm.cdf(z)).max(axis=1)
    return integrate.trapezoid(delta * weights, z), integrate.trapezoid(beta * weights, z)


def test_all_thirteen_match_their_closed_forms():
    X, y = grid(100_000)
    cube = importance(xg.fit(LinearRegression(), X, y), X, y)
    assert cube.importance.dims == ("cell", "measure", "feature")
    for found, chance, b in zip(cube.importance, cube.importance_null, SLOPES, strict=True):
        spread = np.sqrt(b @ COVARIANCE @ b + 1)
        r, src = COVARIANCE @ b / SPREAD / spread, b * SPREAD / spread
        delta, beta = np.transpose([distances(value) for value in r])
        expected = {
            "pearson": r,
            "spearman": 6 / np.pi * np.arcsin(r / 2),
            "kendall": 2 / np.pi * np.arcsin(r),
            "src": src,
            "permutation": 2 * (b * SPREAD) ** 2,
            "relearn": b**2 / np.linalg.inv(COVARIANCE).diagonal(),
            "shapley": abs(b) * SPREAD * np.sqrt(2 / np.pi),
            "sfimp": 2 * b * (COVARIANCE @ b),
            "kappa_ale": src**2,
            "ale": abs(b) * SPREAD,
            "eta2": r**2,
            "delta": delta,
            "beta_ks": np.hypot(beta, chance.sel(measure="beta_ks").values),  # chance lifts a weak feature
        }
        assert found.measure.values.tolist() == list(expected)
        for name, values in expected.items():
            assert found.sel(measure=name).values == pytest.approx(values, rel=0.04, abs=0.015), name


@pytest.mark.parametrize("per", ["cell", "grid"])
@pytest.mark.parametrize(
    "estimator", [LinearRegression(), RandomForestRegressor(3, max_depth=4, max_features=2)]
)
def test_a_constant_feature_scores_zero_on_all_thirteen(estimator, per):
    X, y = grid(150, lambda X: np.where([False, True, False], [[0.1], [0.7]], X))
    found = importance(xg.fit(estimator, X, y, per=per, cv=3, rng=0), X, y).importance
    assert found.sizes["measure"] == 13
    assert (found.sel(feature="b") == 0).all()
    assert (abs(found.sel(feature="c")) > 0).all()


def test_an_irrelevant_predictor_that_is_mostly_zero_scores_near_its_null_level():
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=(1000, 60, 1)) * (rng.random((1000, 60, 1)) > 0.7)
    X = xr.DataArray(rain, {"feature": ["rain"]}, ("time", "cell", "feature"))
    trend = xr.DataArray(np.arange(1000.0)[:, None] + rng.normal(size=(1000, 60)), dims=("time", "cell"))
    cube = importance(None, X, trend, ["eta2", "delta", "beta_ks"]).mean(
        "cell"
    )  # split ties would see the trend
    assert cube.importance.values == pytest.approx(cube.importance_null.values, rel=0.2)
    assert cube.importance.sel(measure="eta2") < 0.005


@pytest.mark.parametrize(("loss", "penalty"), [("mse", np.square), ("mae", np.abs)])
@pytest.mark.parametrize("linear", [True, False])
def test_sfimp_matches_enumeration_of_all_pairs_and_orders(linear, loss, penalty):
    X, y = (part.isel(cell=0) for part in grid(60))
    rows, target = X.values, y.values
    model = (
        LinearRegression().fit(rows[:30], target[:30])
        if linear
        else lambda x: x[:, 0] * x[:, 2] - x[:, 1] / 2
    )
    predict = getattr(model, "predict", model)

    def mean_loss(own):
        mixed = np.where(np.isin(range(3), own), rows[:, None], rows)
        return penalty(predict(mixed.reshape(-1, 3)).reshape(60, 60) - target[:, None]).mean()

    expected = np.zeros(3)
    for order in permutations(range(3)):
        expected[list(order)] -= np.diff([mean_loss(order[:k]) for k in range(4)]) / 6
    found = importance(model, X, y, ["sfimp"], loss=loss, repeats=500).importance[0]
    assert found.values == pytest.approx(expected, abs=1e-5 if linear and loss == "mse" else 0.03)


def test_ale_measures_of_a_curved_effect():
    rng = np.random.default_rng(0)
    X = xr.DataArray(rng.uniform(-1, 1, (20_000, 1)), {"feature": ["x"]}, ("time", "feature"))
    found = importance(lambda x: x[:, 0] ** 2, X, X.sum("feature") ** 2, ["ale", "kappa_ale"], bins=50)
    assert found.importance.values[:, 0] == pytest.approx(
        [np.sqrt(4 / 45), (4 / 3) * (1 / 3) / (4 / 45)], rel=0.03
    )


def test_a_measure_does_not_depend_on_the_others():
    X, y = grid(800)
    model = xg.fit(RandomForestRegressor(2, max_depth=3), X, y, cv=2, rng=0)
    together = importance(model, X, y, shifts=10)
    for name in together.measure.values:
        alone = importance(model, X, y, [name], shifts=10)
        for variable in alone.data_vars.keys() - {"status"}:
            xr.testing.assert_equal(alone[variable], together[variable].sel(measure=[name]))


def test_all_means_what_the_model_allows():
    X, y = grid(800)
    free = importance(None, X, y)
    assert free.measure.values.tolist() == MODEL_FREE
    assert free.importance_p.notnull().all(["cell", "feature"]).values.tolist() == [True] * 3 + [False] * 4
    assert free.importance_null.notnull().all(["cell", "feature"]).values.tolist() == [False] * 4 + [True] * 3
    assert importance(None, X, y, shifts=10).importance_p.notnull().all()

    wrapped = importance(lambda x: x[:, 0], X.isel(time=slice(50)), y).importance
    assert wrapped.sel(measure="relearn").isnull().all()
    assert wrapped.drop_sel(measure="relearn").notnull().all()
    assert "relearn" in wrapped.comment
    with pytest.raises(ValueError, match=r"relearn.*fit\(\)"):
        importance(lambda x: x[:, 0], X, y, ["relearn"])
    with pytest.raises(ValueError, match="model"):
        importance(None, X, y, ["shapley"])


def test_missing_values_reach_a_model_that_takes_them():
    X, y = grid(200)
    X[::4, :, 0] = np.nan
    model = xg.fit(RandomForestRegressor(3, max_depth=4), X, y, cv=2, missing="model", rng=0)
    found = xg.explain(model, X, y, methods=[xg.Importance()], missing="model").importance
    assert found.notnull().all()
    expected = xr.corr(X, y, "time")
    assert found.sel(measure="pearson").values == pytest.approx(expected.values, abs=1e-6)


@pytest.mark.parametrize(
    "options", [{"measures": ["gini"]}, {"measures": []}, {"shifts": 3}, {"loss": "kge"}, {"repeats": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"^Importance: {next(iter(options))}"):
        xg.Importance(**options)


def table(values, measures):
    return xr.DataArray(values, {"measure": measures}, ("cell", "measure", "feature"), "importance")


def test_ranks_ignore_a_direction_but_not_a_negative_loss(no_compute):
    values = table([[[-3, 1, 1, 2]] * 2, [[np.nan] * 4] * 2], ["pearson", "permutation"])
    with no_compute():
        lazy = xg.ranks(values.chunk(1).to_dataset())
    np.testing.assert_array_equal(lazy, [[[1, 3.5, 3.5, 2], [4, 2.5, 2.5, 1]], [[np.nan] * 4] * 2])


def test_agreement_is_friedmans_statistic_scaled(no_compute):
    scores = np.random.default_rng(0).integers(1, 5, (4, 6)).astype(float)
    expected = stats.friedmanchisquare(*scores.T).statistic / (4 * 5)
    padded = np.pad(np.pad(scores, ((0, 0), (0, 3))), ((0, 1), (0, 0)), constant_values=np.nan)
    values = table([padded, padded[[0] * 5], padded * np.nan], ["ale", "eta2", "delta", "sfimp", "relearn"])
    with no_compute():
        lazy = xg.agreement(values.chunk(2))
    assert lazy.values == pytest.approx([expected, 1, np.nan], nan_ok=True)
    with pytest.raises(ValueError, match="at least two"):
        xg.agreement(values.isel(measure=[0]))


@pytest.mark.parametrize("scale", [1e-24, 3e17])
def test_single_precision_rows_do_not_bound_the_scale_of_a_linear_models_measures(scale):
    rows = np.random.default_rng(0).normal(size=(2000, 2)).astype("f4")
    X, y, method = series(rows), series(rows @ [3.0, 1.0]), xg.Importance(["sfimp"])
    plain, scaled = (
        xg.explain(xg.fit(LinearRegression(), X, y * k, cv=None), X, y * k, methods=[method]).importance
        / k**2
        for k in (1, scale)
    )
    np.testing.assert_allclose(scaled, plain, rtol=1e-9)
