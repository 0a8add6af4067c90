"""Neighbours, windows, regions, unseen places, weights and the bootstrap: against loops and known answers."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import grid, red_noise

import xaihydro_grid as xg


def least_squares(X, y, weights=None):
    """One model of all the rows that are whole."""
    rows, target = X.transpose(*y.dims, "feature").values.reshape(y.size, -1), y.values.ravel()
    weights = np.ones(y.size) if weights is None else weights.broadcast_like(y).values.ravel()
    known = np.isfinite(target + rows.sum(axis=1))
    return LinearRegression().fit(rows[known], target[known], weights[known])


def on_globe(lon):
    X, y = grid(n_times=40, n_lat=4, n_lon=len(lon))
    X[:, 1, 1] = np.nan  # ocean
    return X.assign_coords(lon=lon), y.assign_coords(lon=lon)


@pytest.mark.parametrize(
    "lon",
    [
        np.arange(0, 360, 60.0),
        np.arange(10, 70, 10.0),
        [0.0, 10, 20, 330, 340, 350],
        [-175.0, -165, -155, 155, 165, 175],
        [0.0, 10, 20, 100, 110, 120],
    ],
    ids=["globe", "region", "Greenwich", "dateline", "hole"],
)
@pytest.mark.parametrize("steps", [1, 2])
def test_neighbours_are_the_cells_that_touch(lon, steps):
    X, y = on_globe(lon)
    found = (
        xg.fit(LinearRegression(), X.chunk(lat=1, lon=4), y, neighbours=steps, cv=None).predict(X).compute()
    )
    apart = abs((X.lon.values[:, None] - X.lon.values + 180) % 360 - 180)
    for i, j in np.ndindex(4, 6):
        near = {
            "lat": slice(max(0, i - steps), i + steps + 1),
            "lon": apart[j] <= steps * apart[apart > 0].min(),
        }
        expected = (
            np.nan
            if (i, j) == (1, 1)
            else least_squares(X.isel(near), y.isel(near)).predict(X.values[:, i, j])
        )
        np.testing.assert_allclose(found[:, i, j], expected, atol=1e-9)


def test_neighbours_never_cross_members_and_work_on_projected_grids():
    X, y = on_globe(np.arange(6.0))
    X, y = (each.rename(lat="y", lon="x") for each in (X, y))
    both = xr.concat([y, -y], "member").assign_coords(member=[0, 1])
    found = xg.fit(LinearRegression(), X, both, neighbours=1).predict(X.expand_dims(member=[0, 1]))
    xr.testing.assert_allclose(
        found.sel(member=1, drop=True), -xg.fit(LinearRegression(), X, y, neighbours=1).predict(X)
    )


def test_neighbours_share_their_folds():
    """Each cell's weather is its neighbours' too, and unrelated to the target."""
    X, y = grid(n_times=200, n_lat=3, n_lon=3)
    X, y = X[:, 0, 0].drop_vars(["lat", "lon"]) + 0.01 * X, y[::-1, 0, 0].values[:, None, None] + 0.01 * y
    y[:70, 1, 1] = np.nan  # whose own blocks would differ
    cube = xg.explain(xg.fit(KNeighborsRegressor(3), X, y, neighbours=1), X, y, methods=[xg.Residuals()])
    assert cube.skill.sel(metric="nse").max() < 0


def red(rng, n_times, n_cells, memory=0.0):
    return red_noise(rng, xr.date_range("1982", periods=n_times, freq="MS"), n_cells, memory)


def windowed_trend(estimator, slope, n_cells, cv=5):
    rng = np.random.default_rng(0)
    rain, other, noise = (red(rng, 432, n_cells, 0.3) for _ in range(3))
    X, y = xg.predictors({"rain": rain, "other": other}), rain * slope[:, None] + 0.5 * other + 0.5 * noise
    cube = xg.explain(xg.fit(estimator, X, y, window=3, cv=cv, rng=0), X, methods=[xg.SHAP()])
    slopes = xg.sensitivity(cube, freq="3YS").sel(feature="rain")
    assert slopes.time.dt.year.values.tolist() == list(range(1982, 2018, 3))
    return xg.trend(slopes)


def test_a_stub_of_a_last_window_does_not_look_like_a_weaker_response():
    rain = red(np.random.default_rng(0), 13 * 12, 3)
    X = xg.predictors({"rain": rain})
    model = xg.fit(Ridge(alpha=10), X, 2 * rain, window=6, min_samples=10, rng=0)
    slopes = xg.sensitivity(xg.explain(model, X, methods=[xg.SHAP()]), freq="6YS")
    assert (slopes[:2] > 1.5).all()
    assert slopes[2].isnull().all()


def test_windows_measure_a_changing_response():
    doubling = np.linspace(1, 2, 432)
    assert windowed_trend(LinearRegression(), doubling, 100).median() == pytest.approx(1 / 36, rel=0.15)
    assert (windowed_trend(RandomForestRegressor(5), doubling, 10, cv=2) > 0).mean() >= 0.9
    assert (windowed_trend(LinearRegression(), np.ones(432), 300).p_value < 0.05).mean() <= 0.08


def test_each_window_answers_for_its_own_years_alone():
    X, y = grid(n_times=90, n_lat=1, n_lon=2)
    found = xg.fit(LinearRegression(), X[:78], y, window=3).predict(X)
    for years in (slice(36), slice(36, 72)):
        xr.testing.assert_allclose(found[years], xg.fit(LinearRegression(), X[years], y).predict(X[years]))
    assert found[72:].isnull().all()  # six months are too few for a model
    with pytest.raises(ValueError, match="from 2000 to 2005, and X has none"):
        xg.fit(LinearRegression(), X[:72], y, window=3).predict(X[72:])


def test_slopes_by_period_are_theil_and_sens():
    X, y = grid(n_times=300, n_lat=1, n_lon=1)
    cube = xg.explain(xg.fit(DecisionTreeRegressor(), X, y), X, methods=[xg.SHAP()]).squeeze(["lat", "lon"])
    for freq, size in [("2YS", 24), ("10YS", 120)]:
        part = cube.isel(time=slice(size, 2 * size), feature=1)
        assert xg.sensitivity(cube, freq)[1, 1] == pytest.approx(
            stats.theilslopes(part.shap, part.feature_value)[0]
        )


X, y = grid(n_times=72, n_lat=4, n_lon=6)
X[:, 0, 0] = np.nan
ZONES = xr.where(X.lon < 0, "west", xr.where(X.lat < 50, "east", "")).transpose("lat", "lon")
NUMBERED = xr.where(ZONES == "", np.nan, 7 + (ZONES == "west"))
AREA = np.cos(np.deg2rad(X.lat)) * 1e9


@pytest.mark.parametrize(
    "labels",
    [
        ZONES,
        NUMBERED.chunk(),
        NUMBERED.assign_attrs(flag_values=[7, 8], flag_meanings="east west"),
        xr.concat([ZONES == "east", ZONES == "west"], "region"),
    ],
    ids=["names", "numbers", "flags", "masks"],
)
def test_each_region_has_its_own_weighted_model(labels):
    found = (
        xg.fit(LinearRegression(), X.chunk(lon=4), y, per=labels, weights=AREA, cv=None).predict(X).compute()
    )
    for name in ("east", "west"):
        model = least_squares(X, y.where(name == ZONES), AREA)
        xr.testing.assert_allclose(
            found.where(name == ZONES),
            (X @ xr.DataArray(model.coef_, dims="feature") + model.intercept_).where(
                (name == ZONES) & X[..., 0].notnull().drop_vars("feature")
            ),
        )
    assert found.where(ZONES == "").isnull().all()


@pytest.mark.parametrize(
    "estimator",
    [Ridge(9), Lasso(0.02, tol=1e-9), make_pipeline(DecisionTreeRegressor(max_depth=3))],
    ids=["ridge", "lasso", "trees"],
)
def test_weights_are_the_librarys_sample_weights(estimator):
    rows, target = X[:, 1, 1], y[:, 1, 1]
    weights = abs(y[:, 2, 2]).reset_coords(drop=True)
    weights[:5] = 0
    kept, own = slice(5, None), (weights[5:] / weights[5:].mean()).values
    given = StandardScaler().fit(rows[kept].values, sample_weight=own).transform(rows.values)
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    expected = last.fit(given[kept], target[kept].values, sample_weight=own).predict(given)
    np.testing.assert_allclose(
        xg.fit(estimator, rows, target, weights=1e6 * weights, cv=None).predict(rows), expected, atol=1e-6
    )


def nse(model, X, y):
    return float(xg.explain(model, X, y, methods=[xg.Residuals()], per="grid").skill.sel(metric="nse"))


@pytest.mark.parametrize("time", [3, None])
def test_recognising_a_place_is_no_skill_under_space_folds(time):
    rng = np.random.default_rng(0)
    X, y = grid(n_times=30, n_lat=8, n_lon=8)
    marker, level = (xr.DataArray(rng.normal(size=(8, 8)), {"lat": X.lat, "lon": X.lon}) for _ in "ab")
    X, y = xg.predictors({"weather": X[..., 0].drop_vars("feature"), "marker": marker}), level + 0.01 * y
    assert nse(xg.fit(DecisionTreeRegressor(), X, y, per="grid", cv=3, rng=0), X, y) > 0.95
    assert nse(xg.fit(DecisionTreeRegressor(), X, y, per="grid", cv=xg.Folds(time, space=4), rng=0), X, y) < 0


def test_a_row_is_answered_without_its_time_or_its_place():
    model = xg.fit(
        LinearRegression(),
        X[:, :, :5],
        y,
        per="grid",
        cv=xg.Folds(2, space=X.lat > 10, contiguous=True),
        gap=0,
    )
    found, expected = model.predict(X), []
    for own, other in [(slice(2), slice(2, 4)), (slice(2, 4), slice(2))]:
        expected.append(least_squares(X[36:, other, :5], y[36:, other, :5]))
        np.testing.assert_allclose(
            found[:36, own, 3].T,
            [expected[-1].predict(rows) for rows in X[:36, own, 3].transpose("lat", ...).values],
        )


def test_places_that_the_model_never_had_get_the_mean_of_its_space_folds():
    model = xg.fit(LinearRegression(), X[:, :, :4], y, per="grid", cv=xg.Folds(None, space=X.lon > 0))
    halves = [least_squares(X[:, :, part], y[:, :, part]) for part in (slice(2), slice(2, 4))]
    found = model.predict(X)
    np.testing.assert_allclose(
        found[:, 1, 5], np.mean([half.predict(X.values[:, 1, 5]) for half in halves], axis=0)
    )
    np.testing.assert_allclose(found[:, 1, 3], halves[0].predict(X.values[:, 1, 3]))
    respelled = X.assign_coords(lon=X.lon % 360).rename(lat="latitude")
    np.testing.assert_allclose(model.predict(respelled), found)
    np.testing.assert_allclose(model.predict(X[:, 1, 5]), found[:, 1, 5])

    labels = (X.lon > 0).where(X.lon < X.lon[4])  # cells without a label are as unseen as new ones
    unlabelled = xg.fit(LinearRegression(), X, y, per="grid", cv=xg.Folds(None, space=labels))
    np.testing.assert_allclose(unlabelled.predict(X), found)


def test_compact_groups_share_out_the_land():
    X, y = grid(n_times=30, n_lat=6, n_lon=12)
    places = xg.fit(
        Ridge(), X, y.where(y.lon < 10).chunk(), per="grid", cv=xg.Folds(space=4)
    ).places.compute()
    assert np.bincount(places.values.ravel() + 1).tolist() == [36, 9, 9, 9, 9]
    assert max(np.ptp(np.nonzero(places.values == k)[0]) for k in range(4)) <= 2


@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_bootstrap_intervals_cover_a_known_sensitivity(memory):
    rng = np.random.default_rng(0)
    rain = red(rng, 360, 100, memory)
    X, y = xg.predictors({"rain": rain}), 2 * rain + red(rng, 360, 100, memory)
    slopes = xg.sensitivity(
        xg.explain(xg.fit(LinearRegression(), X, y, bootstrap=40, rng=0), X, methods=[xg.SHAP()])
    )
    low, high = slopes.quantile([0.05, 0.95], "replicate")
    assert 0.8 <= ((low < 2) & (high > 2)).mean() <= 0.97


@pytest.mark.parametrize("cv", [5, None])
@pytest.mark.parametrize("per", ["cell", "grid"])
def test_replicates_never_train_on_the_rows_that_they_explain(cv, per):
    found = xg.fit(KNeighborsRegressor(1), X[:, 1, :2], y[:, 1], per=per, cv=cv, bootstrap=4, rng=0).predict(
        X[:, 1, :2]
    )
    assert (abs(found - y[:, 1]).min("time") > 1e-9).all()
    assert (found.count("time") >= (72 if cv else 10)).all()


def test_consensus_is_the_commonest_leader():
    shares = xr.DataArray(
        [[[3, 1], [1, 2], [0, 0]]] * 3 + [[[1, 3], [1, 2], [0, 0]]],
        {"driver": ["a", "b"]},
        ["model", "cell", "driver"],
    )
    for given in (shares, xg.dominant_driver(shares).chunk(model=1)):
        found = xg.consensus(given, "model")
        np.testing.assert_array_equal([found, found.agreement], [[0, 1, np.nan], [0.75, 1, np.nan]])
        assert found.flag_meanings == "a b"


DESIGNS = {
    "per cell": {"neighbours": 1, "window": 3, "bootstrap": 2, "weights": AREA, "cv": 2},
    "regions": {"per": ZONES, "window": 3, "bootstrap": 2, "weights": abs(y), "cv": xg.Folds(2, space=2)},
    "grid": {"per": "grid", "cv": xg.Folds(None, space=3), "bootstrap": 2},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_designs_combine_for_any_chunks_and_can_be_saved(design, tmp_path, no_compute):
    methods = [xg.SHAP(), xg.ALE(bins=3), xg.Residuals(), xg.Importance("relearn")]

    def fit(X):
        return xg.fit(DecisionTreeRegressor(max_depth=2, max_features=2), X, y, rng=0, **DESIGNS[design])

    expected = xg.explain(fit(X), X, y, methods=methods[:3], rng=0)
    assert expected.shap.dims == ("time", "lat", "lon", "replicate", "feature")
    assert expected.ale[1:3].notnull().any("ale_edge").all()
    other = X.transpose("lon", "feature", "time", "lat").chunk(lon=4, lat=3, time=30)
    with no_compute():
        model = fit(other)
        lazy = xg.explain(model, other, y, methods=methods[:3], rng=0)
    xr.testing.assert_identical(lazy.compute().transpose(*expected.dims), expected.transpose(*expected.dims))
    for _ in range(2):
        xg.save_model(model, tmp_path / "model.zarr", resume=True)
        xg.save(lazy[["skill"]], tmp_path / "cube.zarr", resume=True)
    saved = xg.explain(xg.open_model(tmp_path / "model.zarr"), X, y, methods=methods[:3], rng=0)
    xr.testing.assert_identical(saved.compute(), expected)
    refitted = xg.explain(fit(X), X[:, 1, 1:3], y[:, 1], methods=methods[3:], rng=0)
    assert refitted.importance.notnull().all()


STATIONS = X.stack(station=["lat", "lon"]).reset_index("station").transpose(..., "feature")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 1}, "windows are too short"),
        ({"window": 2, "gap": 12}, "windows are too short"),
        (
            {"window": 2, "X": X.assign_coords(time=range(72)), "y": y.assign_coords(time=range(72))},
            "calendar years",
        ),
        ({"per": ZONES.assign_coords(lon=ZONES.lon + 3)}, "different grids"),
        ({"per": AREA}, "not fractions"),
        ({"per": "basin"}, "per must be"),
        ({"cv": xg.Folds(space=3)}, "one model for many cells"),
        ({"per": ZONES, "cv": xg.Folds(space=ZONES)}, "two groups or more"),
        ({"per": "grid", "cv": xg.Folds(space=30)}, "X has 24"),
        ({"per": "grid", "neighbours": 1}, 'for per="cell"'),
        ({"neighbours": 1, "X": STATIONS, "y": STATIONS[..., 0].drop_vars("feature")}, "stations"),
        ({"weights": AREA, "estimator": KNeighborsRegressor()}, "no sample_weight"),
        ({"bootstrap": 1}, "bootstrap must be"),
    ],
)
def test_bad_combinations_are_refused_before_any_work(options, message, no_compute):
    options = {"estimator": Ridge(), "X": X, "y": y} | options
    with no_compute(), pytest.raises(ValueError, match=message):
        xg.fit(**options | {"X": options["X"].copy(data=options["X"].variable.chunk().data)})


def test_a_searchs_choice_can_be_mapped(tmp_path):
    X, y = grid(n_times=200, n_lat=1, n_lon=2)
    y[:, 0, 0] = (X[:, 0, 0, 2] > 0) + 0.3 * np.random.default_rng(0).normal(size=200)
    y[:, 0, 1] = X[:, 0, 1, 2]
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [1, None], "min_samples_leaf": [2]}, cv=2)
    xg.save_model(xg.fit(search, X, y, cv=2, rng=0), tmp_path / "model.zarr")
    cube = xg.explain(xg.open_model(tmp_path / "model.zarr"), X, methods=[xg.BestParameters()]).compute()
    assert [cube.best_max_depth.flag_meanings.split()[int(code)] for code in cube.best_max_depth[0]] == [
        "1",
        "None",
    ]
    assert (cube.best_min_samples_leaf == 2).all()
    assert "None" in [
        text.get_text()
        for text in xg.plot.map(cube.best_max_depth).figure.findobj(lambda a: hasattr(a, "get_text"))
    ]
    drawn = xg.fit(RandomizedSearchCV(Ridge(), {"alpha": stats.uniform(1, 1)}, n_iter=2, cv=2), X, y, cv=2)
    assert (abs(xg.explain(drawn, X, methods=[xg.BestParameters()]).best_alpha - 1.5) < 0.5).all()


def test_stations_are_grouped_by_their_projected_positions():
    stations = STATIONS.rename(lat="y", lon="x")
    model = xg.fit(Ridge(), stations, stations[..., 0].drop_vars("feature"), per="grid", cv=xg.Folds(2, 2))
    south, *_, north = model.places.values.reshape(4, 6)
    assert (south.tolist(), north.tolist()) == ([-1, 0, 0, 0, 0, 0], [1] * 6)
