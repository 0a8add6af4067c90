"""LIME against known slopes and gradients, and its selection against scikit-learn's LASSO path."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, lars_path

import xaihydro_grid as xg
from xaihydro_grid.kernels.lime import lasso_selection, surrogate


def labelled(values):
    return xr.DataArray(values, {"time": range(len(values)), "feature": list("abcd")[: values.shape[1]]})


def lime(model, X, *args, where=None, missing="skip", **options):
    return xg.explain(model, X, methods=[xg.LIME(*args, **options)], where=where, missing=missing, rng=0)


@pytest.fixture
def X():
    return labelled(np.random.default_rng(0).normal(size=(30, 4)) * [1, 100, 1e-8, 0] + [0, 0, 0, 0.1])


def test_a_linear_model_gives_its_slopes_and_a_constant_feature_zero(X):
    cube = lime(lambda x: x @ [2, -0.03, 1e8, 5], X)
    np.testing.assert_allclose(cube.lime, np.tile([2, -0.03, 1e8, 0], (30, 1)), rtol=1e-6)
    np.testing.assert_allclose(cube.lime_effect, cube.lime * X.std("time"), rtol=1e-6)
    np.testing.assert_allclose(cube.lime_r2, 1, rtol=1e-6)


def test_slopes_approach_the_gradient_as_the_kernel_narrows(X):
    a, b = X.values[:, 0], X.values[:, 1] / 100
    gradient = np.column_stack([b * np.cos(a), np.sin(a) / 100])
    cubes = [lime(lambda x: np.sin(x[:, 0]) * x[:, 1] / 100, X, width) for width in (0.75, 0.1, 0.001)]
    errors = [abs((cube.lime.values[:, :2] - gradient) * [1, 100]).max() for cube in cubes]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.005
    assert cubes[0].lime_r2.min() < 0.5
    assert all(cube.lime_ess.min() > 3000 for cube in cubes)


def test_samples_stay_in_range_and_a_flood_day_keeps_enough_of_them():
    rain = np.maximum(np.random.default_rng(0).normal(size=(200, 2)), 0)
    rain[7, 0] = 50

    def runoff(x):
        assert (x >= 0).all()
        assert (x <= rain.max(axis=0)).all()
        return np.maximum(x[:, 0] - 10, 0)

    X = labelled(rain)
    flood = lime(runoff, X, where=X.time.isin([3, 7])).isel(time=7)
    assert flood.lime.values == pytest.approx([1, 0], abs=1e-6)
    assert 3000 < flood.lime_ess < 5000


def test_selection_keeps_the_largest_effects_whatever_their_units(X):
    cube = lime(lambda x: x @ [0.1, 0.03, 2e8, 0], X, n_features=2)
    assert (cube.lime.sel(feature=["a", "d"]) == 0).all()
    np.testing.assert_allclose(cube.lime.sel(feature=["b", "c"]), np.tile([0.03, 2e8], (30, 1)), rtol=0.02)


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_selection_follows_the_lasso_path(seed, most):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(300, 8))
    target = design @ rng.normal(size=8) + rng.normal(size=300)
    path = lars_path(design, target, method="lasso")[2] != 0
    expected = path[:, np.flatnonzero(path.sum(axis=0) == most)[0]]
    assert lasso_selection(design.T @ design, design.T @ target, most).tolist() == expected.tolist()


def test_the_surrogate_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(200, 3)), rng.random(200)
    target = np.exp(design[:, 0]) + design[:, 1]
    fitted = LinearRegression().fit(design, target, weights)
    coefficients, r2 = surrogate(design.T, target, weights, 1.0, 3)
    assert coefficients == pytest.approx(fitted.coef_)
    assert r2 == pytest.approx(fitted.score(design, target, weights))


def test_a_class_is_compared_with_the_others_and_never_interpolated():
    rng = np.random.default_rng(0)
    X = labelled(np.column_stack([np.tile([2.0, 5, 9], 10), rng.normal(size=30)]))

    def model(x):
        assert np.isin(x[:, 0], [2, 5, 9]).all()
        return 4 * (x[:, 0] == 5) + x[:, 1]

    found = lime(model, X, categorical=["a"]).lime
    np.testing.assert_allclose(found[:, 0], np.tile([-2, 4, -2], 10), atol=0.2)


def test_a_missing_value_stays_missing():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    rows[::3, 0] = np.nan

    def model(x):
        return np.where(np.isnan(x[:, 0]), -5 * x[:, 1], x[:, 0] + 5 * x[:, 1])

    found = lime(model, labelled(rows), missing="model").lime
    np.testing.assert_allclose(found, np.tile([[0, -5], [1, 5], [1, 5]], (10, 1)))


def test_a_row_does_not_depend_on_which_others_are_chosen(X):
    def model(x):
        return np.sin(x[:, 0]) * x[:, 1]

    whole, one = lime(model, X, samples=200), lime(model, X, samples=200, where=X.time == 11)
    xr.testing.assert_equal(one.lime.dropna("time"), whole.lime.sel(time=[11]))


def test_a_flat_model_is_fitted_perfectly(X):
    cube = lime(lambda x: np.full(len(x), 0.1), X, samples=100)
    assert (cube.lime == 0).all()
    assert (cube.lime_r2 == 1).all()


@pytest.mark.parametrize(
    "options", [{"kernel_width": 0}, {"kernel_width": "wide"}, {"n_features": 0}, {"samples": 10}]
)
def test_bad_options_are_named(X, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        lime(lambda x: x[:, 0], X, **options)
