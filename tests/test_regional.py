"""Statistics over the rows of a region or of the grid."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from support import grid

import xaihydro_grid as xg
from xaihydro_grid.grid import regional


def soils(seed=0, n_times=40, side=6):
    """Runoff falls with clay. A smooth decoy, and noise that is shared in space and lasts in time."""
    rng = np.random.default_rng(seed)
    like = grid(n_times, side, side)[1]

    def field(*shape):
        return like.copy(data=np.broadcast_to(rng.normal(size=shape), like.shape).copy())

    rain, clay, decoy = field(*like.shape), field(side, side)[0], field(side, 1)[0] + field(1, side)[0]
    X = xg.predictors({"rain": rain, "clay": clay.drop_vars("time"), "decoy": decoy.drop_vars("time")})
    return X, rain - 2 * X[..., 1].drop_attrs().reset_coords(drop=True) + 0.5 * (
        field(n_times, 1, 1) + field(side, 1) + field(1, side)
    )


X, y = soils()
HALVES = xr.where(X.lon < 10, "west", "east")
METHODS = [
    xg.SHAP(),
    xg.ALE(bins=4),
    xg.PDP(4),
    xg.PermutationImportance("mse", 5),
    xg.Residuals(),
    xg.Importance(["pearson", "shapley"]),
]


def test_a_static_feature_gets_a_curve_and_importance():
    cube = xg.explain(lambda rows: rows @ [1, -2, 0], X, y, methods=METHODS, per="grid", rng=0)
    clay = cube.sel(feature="clay")
    np.testing.assert_allclose(np.diff(clay.ale) / np.diff(clay.ale_x), -2)
    np.testing.assert_allclose(clay.pdp, X[..., 0].mean() - 2 * clay.pdp_x)
    assert clay.permutation_importance == pytest.approx(8 * float(X[..., 1].var()), rel=0.15)
    assert clay.permutation_importance_p < 0.05
    assert not clay.ale_direction_share.any()
    assert clay.importance.sel(measure="pearson") == pytest.approx(float(xr.corr(X[..., 1], y)))
    assert cube.skill.sel(metric="nse") == pytest.approx(
        r2_score(y.values.ravel(), cube.prediction.values.ravel())
    )
    assert cube.residual.dims == y.dims
    assert cube.rows_used == cube.rows_available == y.size
    assert {"ale_se", "pdp_se", "skill_se", "importance_se"} <= set(cube.data_vars)


@pytest.mark.parametrize(
    "options",
    [{}, {"per": HALVES}, {"per": "grid", "cv": xg.Folds(2, space=3), "bootstrap": 2}],
    ids=["cell", "region", "grid"],
)
def test_each_region_is_a_grid_of_its_own_for_any_chunks(options, no_compute, tmp_path):
    model = xg.fit(LinearRegression(), X, y, rng=0, **options)
    cube = xg.explain(model, X, y, methods=METHODS, per=HALVES, rng=0)
    west = xg.explain(model, X[:, :, :3], y, methods=METHODS, per="grid", rng=0)
    for name in ("ale", "ale_se", "skill", "permutation_importance_se"):
        np.testing.assert_allclose(cube[name].sel(region="west"), west[name], atol=1e-12)
    with no_compute():
        lazy = X.chunk(lat=4, lon=2)
        lazy = xg.explain(
            xg.fit(LinearRegression(), lazy, y, rng=0, **options), lazy, y, methods=METHODS, per=HALVES, rng=0
        )
    xg.save(lazy, tmp_path / "cube.nc")
    with xg.open_cube(tmp_path / "cube.nc") as saved:
        xr.testing.assert_identical(saved.load(), cube)


def test_errors_allow_for_dependence_in_space_and_time():
    """Rows taken as independent would give errors some five times too small."""
    scores = []
    for seed in range(40):
        X, y = soils(seed, 20, 10)
        cube = xg.explain(lambda rows: rows @ [1, -2, 0], X, y + 10, methods=[xg.Residuals()], per="grid")
        scores.append([cube[name].sel(metric="mae") for name in ("skill", "skill_se")])
    values, errors = np.array(scores).T
    assert 0.6 < errors.mean() / values.std() < 1.6


def test_a_smooth_static_decoy_is_seldom_significant_under_space_folds():
    p, rng, like = [], np.random.default_rng(0), grid(20, 12, 12)[1]
    like = like.assign_coords(lat=np.arange(12.0), lon=np.arange(12.0))

    def smooth():
        return like[0].drop_vars("time").copy(data=ndimage.gaussian_filter(rng.normal(size=(12, 12)), 1))

    for _ in range(50):
        rain, clay = like.copy(data=rng.normal(size=like.shape)), smooth()
        X, y = xg.predictors({"rain": rain, "clay": clay, "decoy": smooth()}), rain + 4 * clay + smooth()
        model = xg.fit(LinearRegression(), X, y, per="grid", cv=xg.Folds(None, space=5))
        cube = xg.explain(model, X, y, methods=[xg.PermutationImportance(repeats=2)], per="grid", rng=0)
        p.append(cube.permutation_importance_p)
    assert (np.array(p) < 0.05).mean(axis=0).tolist() == pytest.approx([1, 1, 0], abs=0.08)


@pytest.mark.parametrize("per", ["cell", "grid"])
def test_sampling_is_said_and_within_the_error(per, monkeypatch, tmp_path):
    model = xg.fit(LinearRegression(), X, y, per=per)
    whole = xg.explain(model, X, y, methods=[xg.Residuals()], per="grid", rng=0)
    monkeypatch.setattr(regional, "MAX_ROWS", 600)
    cube, lazy = (
        xg.explain(model, each, y, methods=[xg.Residuals()], per="grid", rng=0)
        for each in (X, X.chunk(lat=1, lon=3))
    )
    xr.testing.assert_identical(lazy.compute(), cube)
    assert (cube.rows_used, cube.rows_available) == (600, y.size)
    assert (abs(cube.skill - whole.skill) < 2 * cube.skill_se).sel(metric=["nse", "rmse"]).all()
    assert "a sample of 600 of the 1,440 rows" in xg.report(cube, tmp_path / "report.html").read_text()


def test_the_report_and_figures_show_regions_and_stability(tmp_path):
    model = xg.fit(
        LinearRegression(),
        X,
        y,
        per=HALVES,
        cv=xg.Folds(2, space=2),
        bootstrap=3,
        weights=1 + 0 * X.lat,
        rng=0,
    )
    cube = xg.explain(
        model,
        X,
        y,
        methods=[xg.SHAP(), xg.ALE(4), xg.PermutationImportance(repeats=2), xg.Residuals()],
        per=HALVES,
    )
    page = xg.report(cube, tmp_path / "report.html").read_text()
    for words in [
        "in each region",
        "2 groups in space",
        "3 resamples",
        "of 3 bootstrap replicates",
        "ALE of clay",
        "in 36 cells",
    ]:
        assert words in page
    one = cube.isel(replicate=0)
    np.testing.assert_array_equal(
        xg.plot.ale(one, "clay").get_ydata(), one.ale.sel(region="east", feature="clay")
    )
    assert len(xg.plot.importance(one.sel(region="west"))) == 3


def test_a_static_features_kappa_has_an_error_though_the_jackknife_empties_its_bins():
    model = xg.fit(LinearRegression(), X, y, per="grid", cv=None)
    cube = xg.explain(model, X[:, :4, :4], y, methods=[xg.Importance("kappa_ale")], per="grid")
    assert np.isfinite(cube.importance_se).all()
