"""The Gaussian copula, and permutation importance given the other features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from support import red_noise, season_of, series

import xaihydro_grid as xg
from xaihydro_grid.kernels.copula import Copula

COVARIANCE = np.array([[1, 0.9, 0.3, 0], [0.9, 1, 0.4, 0], [0.3, 0.4, 1, -0.6], [0, 0, -0.6, 1]])
SLOPES = np.array([1.0, -0.5, 2.0, 1.0])
MONTHS = pd.date_range("1991", periods=300, freq="MS")


def normal_rows(count):
    return np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, count)


def rain(values):
    return np.maximum(values - 0.7, 0) ** 2


def importance(model, X, y, **options):
    method = xg.PermutationImportance("mse", 4, conditional=True, **options)
    return xg.explain(model, X, y, methods=[method], missing="model", rng=0)


@pytest.mark.parametrize("groups", [[[0], [1], [2], [3]], [[0, 1], [2], [3]], [[1, 2]]])
def test_a_linear_model_loses_twice_the_variance_that_the_rest_cannot_tell(groups):
    rows, expected = normal_rows(20_000), []
    for own in groups:
        left = np.linalg.inv(np.linalg.inv(COVARIANCE)[np.ix_(own, own)])
        expected.append(2 * SLOPES[own] @ left @ SLOPES[own])
    named = {str(own): [f"x{k}" for k in own] for own in groups}
    cube = importance(lambda r: r @ SLOPES, series(rows), series(rows @ SLOPES), groups=named)
    np.testing.assert_allclose(cube.permutation_importance, expected, rtol=0.04)
    assert (cube.permutation_importance_p < 1e-6).all()


def test_rain_that_is_mostly_zero_keeps_its_correlations_and_its_values():
    rows = normal_rows(6000)
    rows[:, :2], rows[:, 2] = rain(rows[:, :2]), np.exp(rows[:, 2])
    copula, rng = Copula.of(rows, np.random.default_rng(0)), np.random.default_rng(1)
    np.testing.assert_allclose(copula.correlation, COVARIANCE, atol=0.04)
    residuals = copula.residuals([[0]], copula.scores, copula.latent)
    drawn = copula.redrawn(rows, residuals, np.arange(6000), rng.permutation(6000)[:, None])[:, 0]
    np.testing.assert_array_equal(drawn[:, 1:], rows[:, 1:])
    assert np.isin(drawn[:, 0], rows[:, 0]).all()
    for gauge in (rows[:, 1] == 0, rows[:, 1] > 0):  # as often wet as it was, given the other gauge
        assert (drawn[gauge, 0] > 0).mean() == pytest.approx((rows[gauge, 0] > 0).mean(), abs=0.05)


@pytest.mark.parametrize("n_rows", [24, 900])
def test_copies_constants_gaps_and_more_features_than_rows(n_rows):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n_rows, 30))
    rows[:, 0] = rain(rows[:, 0])
    rows[:, 1], rows[:, 2], rows[:, 3], rows[::3, 4] = -2 * rows[:, 0], 7, np.nan, np.nan
    X, y = series(rows, freq="MS", start="1950"), series(np.nansum(rows, axis=1), freq="MS", start="1950")
    cube = importance(lambda r: np.nansum(r, axis=1), X, y)
    assert (cube.permutation_importance[:4] == 0).all()
    assert (cube.permutation_importance[4:] > 0.1).all()
    np.testing.assert_array_equal(cube.permutation_importance_p[:4], [1, 1, np.nan, np.nan])
    both = importance(lambda r: np.nansum(r, axis=1), X, y, groups={"rain": ["x0", "x1"]})
    assert both.permutation_importance > 0


DECOYS = {
    "normal": lambda real, noise, season: (real, 0.9 * real + 0.436 * noise),
    "seasonal": lambda real, noise, season: (real + 3 * season, 0.9 * real + 0.436 * noise + season),
    "gauges": lambda real, noise, season: (3 * rain(real), 3 * rain(0.9 * real + 0.436 * noise)),
    "rain and noise": lambda real, noise, season: (3 * rain(real), 3 * rain(real) + noise),
}


@pytest.mark.parametrize("kind", DECOYS)
@pytest.mark.parametrize(
    ("estimator", "n_cells"),
    [(LinearRegression(), 100), (RandomForestRegressor(4, max_features=1, min_samples_leaf=4), 25)],
)
def test_a_decoy_that_follows_a_real_driver_adds_nothing(estimator, n_cells, kind):
    rng = np.random.default_rng(0)
    weather, noise, rest = (red_noise(rng, MONTHS, n_cells, 0.3) for _ in range(3))
    real, decoy = DECOYS[kind](weather, noise, season_of(MONTHS))
    X, y = xg.predictors({"real": real, "decoy": decoy}), real + 0.3 * rest
    methods = [xg.PermutationImportance(repeats=4, conditional=True), xg.PermutationImportance(name="plain")]
    cube = xg.explain(xg.fit(estimator, X, y, cv=2, rng=0), X, y, methods=methods, rng=0)
    found = (cube.permutation_importance_p < 0.05).mean("cell")
    assert found.sel(feature="decoy") <= 0.08
    assert found.sel(feature="real") >= 0.8
    if isinstance(estimator, RandomForestRegressor):  # which leans on the decoy
        assert (cube.plain_p.sel(feature="decoy") < 0.05).mean() > 0.5
