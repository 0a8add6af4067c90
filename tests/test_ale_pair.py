"""The second-order ALE, and ALE by direction, against closed forms and a row-by-row oracle."""

import itertools
import json

import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import RegularGridInterpolator
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from support import grid, series, table

import xaihydro_grid as xg


def product(rows):
    return 2 * rows[:, 0] * rows[:, 1] + np.sin(rows[:, 0]) + rows[:, 1] ** 2 * rows[:, 2]


def surface(model, rows, missing="skip", **options):
    method = xg.ALE(**{"pair": ("x0", "x1")} | options)
    cube = xg.explain(model, series(rows), methods=[method], missing=missing)
    a, b = (cube.ale_x.sel(feature=name).dropna("ale_edge").values for name in method.pair)
    assert cube.ale_pair.count() == len(a) * len(b)
    return a, b, cube.ale_pair.values[: len(a), : len(b)], cube.ale_pair_count.values[: len(a), : len(b)]


def naive(predict, rows, a, b):
    """Apley and Zhu's estimator, a bin at a time. Every bin must hold a row."""
    i, j = (np.maximum(np.searchsorted(edges, rows[:, k]), 1) for k, edges in enumerate((a, b)))
    raw = np.zeros((len(a), len(b)))
    for p, q in itertools.product(range(1, len(a)), range(1, len(b))):
        inside = rows[(i == p) & (j == q)]
        for down, left in itertools.product((0, 1), repeat=2):
            inside[:, :2] = a[p - down], b[q - left]
            raw[p:, q:] += (-1) ** (down + left) * predict(inside).mean()
    first = [np.interp(rows[i == p, 1], b, raw[p] - raw[p - 1]).mean() for p in range(1, len(a))]
    second = [np.interp(rows[j == q, 0], a, raw[:, q] - raw[:, q - 1]).mean() for q in range(1, len(b))]
    pure = raw - np.cumsum([0, *first])[:, None] - np.cumsum([0, *second])
    return pure - RegularGridInterpolator((a, b), pure)(rows[:, :2]).mean()


@pytest.mark.parametrize("kind", ["function", "trees"])
def test_the_surface_is_that_of_the_definition(kind):
    rows, target = table(600)
    forest = RandomForestRegressor(4, max_depth=6, random_state=0).fit(rows, target)
    model, predict = (product, product) if kind == "function" else (forest, forest.predict)
    a, b, found, counts = surface(model, rows, bins=4)
    assert counts[1:, 1:].min() > 0
    assert counts.sum() == len(rows)
    np.testing.assert_allclose(found, naive(predict, rows, a, b), atol=1e-5)
    np.testing.assert_allclose(surface(model, rows, bins=4, pair=("x1", "x0"))[2], found.T, atol=1e-5)


@pytest.mark.parametrize("classes", [(), ("x1",), ("x0", "x1")])
def test_a_product_of_independent_features_is_the_product_of_their_departures(classes):
    rows = np.array(list(itertools.product([0, 1, 3, 7, 8.0], [-2, 0, 1, 5.0], [0.0])))
    a, b, found, _ = surface(product, rows, categorical=classes)
    np.testing.assert_allclose(found, 2 * np.outer(a - 3.8, b - 1), atol=1e-5)


def test_empty_bins_of_correlated_features_keep_the_closed_form():
    """For standard normals with correlation r, the effect of ab is ab - r (a² + b²) / 2."""
    r = 0.8
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, r], [r, 1]], 5000)
    a, b, found, counts = surface(lambda x: x[:, 0] * x[:, 1], rows)
    assert (counts[1:, 1:] == 0).sum() > 30
    expected = np.outer(a, b) - r * np.add.outer(a**2, b**2) / 2
    error = (found - expected)[1:-1, 1:-1]
    assert error.std() < 0.04
    assert abs(error.mean()) < 0.1


def test_empty_bins_take_the_local_effect_of_their_neighbours():
    rows = np.column_stack([np.arange(41.0)] * 3)
    *_, found, counts = surface(lambda x: 3 * x[:, 0] * x[:, 1], rows, bins=8)
    assert np.count_nonzero(counts) == 8
    np.testing.assert_allclose(np.diff(np.diff(found, axis=0), axis=1), 3 * 5 * 5, rtol=1e-5)


def test_a_step_among_tiny_amounts_is_not_multiplied_into_empty_bins():
    rng = np.random.default_rng(0)
    rows = 10 ** (3 * rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 300))
    *_, found, counts = surface(lambda x: 1.0 * (x[:, 0] > 1e-3) * (x[:, 1] > 1), rows)
    assert abs(found[counts > 0]).max() < 2


def test_an_additive_model_a_constant_and_gaps():
    rows, target = table(200)
    assert abs(surface(LinearRegression().fit(rows, target), rows)[2]).max() < 1e-6
    assert abs(surface(lambda x: np.exp(x[:, 0]) * x[:, 2] + x[:, 1] ** 3, rows)[2]).max() < 1e-5
    assert not surface(product, rows * [1, 0, 1, 1])[2].any()
    rows[::4, 1] = np.nan
    a, b, found, counts = surface(lambda x: product(np.nan_to_num(x)), rows, "model", bins=2)
    assert counts.sum() == 150
    np.testing.assert_allclose(found, naive(product, rows[~np.isnan(rows[:, 1])], a, b), atol=1e-5)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_a_grids_surface_is_that_of_its_rows_and_is_saved(tmp_path, suffix):
    X, _ = grid(30, 2, 2)
    methods = [xg.ALE(bins=4, pair=("x0", "x1"), name="joint")]
    cube = xg.explain(product, X, methods=methods, per="grid")
    np.testing.assert_allclose(
        cube.joint_pair, surface(product, X.values.reshape(-1, 3), bins=4)[2], atol=1e-5
    )
    xg.save(cube, tmp_path / f"cube.{suffix}")
    saved = xg.open_cube(tmp_path / f"cube.{suffix}")
    for name in ("joint_pair", "joint_pair_count", "joint_by_direction"):
        xr.testing.assert_identical(saved[name].compute(), cube[name])
    assert '"pair": ["x0", "x1"]' in json.dumps(json.loads(saved.attrs["provenance"])["methods"])


def test_opposite_cells_keep_their_slopes_beside_the_flat_curve_of_the_grid():
    X, _ = grid(50, 2, 4)
    X[..., 2] = np.array([2, 2, -4, 0.0])
    cube = xg.explain(lambda x: x[:, 1] * x[:, 2], X, methods=[xg.ALE(bins=4)], per="grid").sel(feature="x1")
    slopes = cube.ale_by_direction.diff("ale_edge") / cube.ale_x.diff("ale_edge")
    np.testing.assert_allclose(slopes, [[2] * 4, [-4] * 4], rtol=1e-4)
    np.testing.assert_allclose(cube.ale_direction_share, [0.5, 0.25])


def test_partial_dependence_is_split_and_drawn_by_direction_too():
    X, _ = grid(50, 2, 4)
    X[..., 2] = np.array([2, 2, -4, 0.0])
    cube = xg.explain(lambda x: x[:, 1] * x[:, 2], X, methods=[xg.PDP(4)], per="grid").sel(feature="x1")
    np.testing.assert_allclose(cube.pdp, 0, atol=1e-5)
    np.testing.assert_allclose(cube.pdp_by_direction, np.outer([2, -4], cube.pdp_x), rtol=1e-4)
    keys = xg.plot.pdp(cube).axes.get_legend().get_texts()
    assert [key.get_text() for key in keys[1:]] == ["rising: 50% of rows", "falling: 25% of rows"]


@pytest.mark.parametrize(
    ("pair", "message"), [(["x0", "x0"], "two different"), (["x0", "snow"], "no feature 'snow'")]
)
def test_a_bad_pair_is_refused(pair, message):
    with pytest.raises(ValueError, match=message):
        surface(product, table(50)[0], pair=pair)


def test_a_renamed_method_is_found_beside_another_that_shares_an_output():
    X, _ = grid(30, 1, 1)
    cube = xg.explain(product, X, methods=[xg.PDP(4, name="p"), xg.ALE(4), xg.SHAP(name="s"), xg.BreakDown()])
    np.testing.assert_allclose(xg.plot.pdp(cube, "x1").get_ydata(), cube.p.sel(feature="x1").squeeze())
    np.testing.assert_array_equal(xg.by_driver(cube), cube.s)
