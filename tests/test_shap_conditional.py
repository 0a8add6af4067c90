"""Conditional and asymmetric Shapley values, against the closed form for linear Gaussian data."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from support import series

import xaihydro_grid as xg

COVARIANCE = np.array([[1, 0.9, 0.3, 0], [0.9, 1, 0.4, 0], [0.3, 0.4, 1, -0.6], [0, 0, -0.6, 1]])
SLOPES = np.array([1.0, -0.5, 2.0, 1.0])
ROWS = np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, 1500)


def closed_form(rows, groups, orders):
    centred, covariance = rows - rows.mean(axis=0), np.cov(rows.T)

    def worth(players):
        given = [column for player in players for column in groups[player]]
        return centred[:, given] @ np.linalg.solve(
            covariance[np.ix_(given, given)], covariance[given] @ SLOPES
        )

    values = np.zeros((len(rows), len(groups)))
    for order in orders:
        for k, player in enumerate(order):
            values[:, player] += (worth(order[: k + 1]) - worth(order[:k])) / len(orders)
    return values


def shap(model, rows, where=None, missing="skip", **options):
    method = xg.SHAP(conditional=True, **options)
    cube = xg.explain(model, series(rows), methods=[method], where=where, missing=missing, rng=0)
    explained = cube.dropna("time", subset=["prediction"])
    total = explained.shap.sum(cube.shap.dims[-1]) + explained.shap_base
    np.testing.assert_allclose(total, explained.prediction, rtol=1e-4, atol=1e-4)
    assert np.isfinite(explained.shap).all()
    assert np.isfinite(explained.shap_se).all()
    return explained


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("options", "groups", "allowed"),
    [
        ({}, [[0], [1], [2], [3]], lambda order: True),
        ({"groups": {"a": ["x0", "x2"]}}, [[0, 2], [1], [3]], lambda order: True),
        ({"order": [["x1"], ["x3", "x0"]]}, [[0], [1], [2], [3]], lambda order: order[::3] == (1, 2)),
        ({"groups": {"a": ["x0", "x2"]}, "order": [["a"]]}, [[0, 2], [1], [3]], lambda order: order[0] == 0),
    ],
)
def test_linear_gaussian_data_match_the_closed_form(options, groups, allowed):
    cube = shap(LinearRegression().fit(ROWS, ROWS @ SLOPES), ROWS, **options)
    expected = closed_form(ROWS, groups, list(filter(allowed, permutations(range(len(groups))))))
    assert relative_error(cube.shap.values, expected) < 0.05


def test_skewed_features_depend_on_each_other_by_their_ranks():
    skewed = shap(lambda rows: np.log(rows) @ SLOPES, np.exp(ROWS)).shap.values
    expected = closed_form(ROWS, [[0], [1], [2], [3]], list(permutations(range(4))))
    assert relative_error(skewed, expected) < 0.06  # ranks are noisier than normal values


def test_warming_that_acts_through_the_soil_is_credited_to_warming():
    warmth, own = np.random.default_rng(1).normal(size=(2, 800))
    rows = np.column_stack([own * 0.3 - warmth, warmth])
    cube = shap(lambda rows: 2 * rows[:, 0], rows, order=[["x1"], ["x0"]])
    assert relative_error(cube.shap.values, np.column_stack([0.6 * own, -2 * warmth])) < 0.07


@pytest.mark.parametrize("n_explained", [3, 300])
def test_standard_errors_are_borne_out(n_explained):
    def model(rows):
        return np.tanh(rows[:, 0] * rows[:, 2]) + np.maximum(rows[:, 1], 0) * rows[:, 3] + rows[:, 2]

    X, method = series(ROWS[:300]), xg.SHAP(conditional=True, nsim=30)
    where = X.time <= X.time[n_explained - 1]
    runs = [xg.explain(model, X, methods=[method], where=where, rng=seed) for seed in range(20)]
    values, errors = (np.array([run[name][:n_explained] for run in runs]) for name in ("shap", "shap_se"))
    assert 0.75 < np.sqrt(values.var(axis=0, ddof=1).mean() / np.square(errors).mean()) < 1.25


def test_zero_rain_constants_and_copies():
    rain = np.maximum(ROWS[:600, 0] - 0.8, 0) ** 2
    rows = np.column_stack([rain, ROWS[:600, 1], np.full(600, 7.0), 86400 * rain])

    def model(rows):
        assert (rows[:, 0] >= 0).all()
        assert (rows[:, 2] == 7).all()
        np.testing.assert_allclose(rows[:, 3], 86400 * rows[:, 0], rtol=1e-5)
        return rows[:, 0]

    values = shap(model, rows).shap.values
    assert not values[:, 2].any()
    assert relative_error(values[:, 3], values[:, 0]) < 0.2
    assert np.corrcoef(values[:, 1], rows[:, 1])[0, 1] > 0.3


@pytest.mark.parametrize("n_rows", [12, 40])
def test_more_features_than_rows_and_missing_values(n_rows):
    rows = np.random.default_rng(2).normal(size=(n_rows, 20))
    rows[::5, 1] = np.nan
    sizes = abs(shap(lambda rows: rows[:, 0], rows, missing="model", nsim=20).shap).mean("time")
    assert sizes[0] > 3 * sizes[1:].max()


def test_rows_beyond_a_reference_are_explained():
    cube = shap(lambda rows: rows @ SLOPES, ROWS[:20] + 9 * np.eye(4)[0], background=series(ROWS))
    assert (cube.shap.sel(feature="x0") > 6).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": [["x0"]]}, "needs conditional=True"),
        ({"conditional": True, "order": "x0"}, "takes lists"),
        ({"conditional": True, "nsim": "exact"}, "are sampled"),
        ({"conditional": True, "order": [["snow"]]}, "'snow'.*drivers are x0, x1"),
        ({"conditional": True, "order": [["x0"], ["x0"]]}, "two places"),
        ({"conditional": True, "order": [["x0"]], "groups": {"a": ["x0", "x1"]}}, "parts the group 'a'"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        xg.explain(lambda rows: rows[:, 0], series(ROWS[:30]).chunk(), methods=[xg.SHAP(**options)])
