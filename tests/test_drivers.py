"""Drivers of several variables, relabelled cubes, joined runs, and ranking by skill."""

import json

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from support import grid, lagged_decoy

import xaihydro_grid as xg

pytestmark = pytest.mark.filterwarnings("ignore:In a future version of xarray")
ROWS = grid(n_times=120, n_lat=2, n_lon=2)[0].reset_coords(drop=True)
DATA = xr.Dataset({name: ROWS.isel(feature=k, drop=True) for k, name in enumerate(["rain", "rsds", "rlds"])})
DATA["rain"] = DATA.rain / DATA.rain.std()
# Rain leads in every cell, even where rsds also stands in for rlds.
TARGET = (6 * DATA.rain + DATA.rsds + 1.5 * DATA.rlds).rename("flow")
RADIATION = {"radiation": ["rsds", "rlds"]}


def explained(X, *methods, y=TARGET):
    return xg.explain(xg.fit(LinearRegression(), X, y), X, y, methods=[xg.SHAP(), *methods], rng=0)


def names_of(leading):
    return set(np.array(json.loads(leading.categories))[leading.values.astype(int)].flat)


def test_variables_count_as_one_driver_everywhere():
    X = xg.predictors(DATA, lags={"rsds": [1]}, drivers=RADIATION)
    assert X.driver.values.tolist() == ["rain", "radiation", "radiation", "radiation"]
    cube = explained(X, xg.PermutationImportance(repeats=2, groups="driver"))
    np.testing.assert_allclose(
        xg.by_driver(cube).sel(driver="radiation"), cube.shap[..., 1:].sum("feature", skipna=False)
    )
    for result in (cube, xg.driver_area(cube), xg.attribute_change(lambda rows: rows[:, 1], X[:9], X[9:18])):
        assert result.driver.values.tolist() == ["rain", "radiation"]
    assert "radiation" in xg.event_table(cube, xg.events(TARGET))


@pytest.mark.parametrize(
    ("drivers", "message"),
    [
        ({"a": ["sun"]}, "lists 'sun'"),
        ({"a": "rsds", "b": ["rsds"]}, "Keep it in one"),
        ({"a": []}, "lists no variables"),
        ({"rain": ["rsds"]}, "name of a variable"),
    ],
)
def test_bad_drivers_are_named(drivers, message):
    with pytest.raises(ValueError, match=message):
        xg.predictors(DATA, drivers=drivers)


@pytest.mark.parametrize("groups", [None, "driver", {"light": ["rsds"], "rest": ["rain", "rlds"]}])
def test_a_relabelled_cube_is_one_of_those_drivers(groups, tmp_path):
    cube = explained(xg.predictors(DATA), xg.PermutationImportance(repeats=2, groups=groups))
    relabelled = cube.assign_coords(driver=("feature", ["rain", "radiation", "radiation"]))
    expected = xg.driver_share(explained(xg.predictors(DATA, drivers=RADIATION)))
    xg.save(relabelled, tmp_path / "cube.nc")
    with xg.open_cube(tmp_path / "cube.nc") as saved:
        for given in (relabelled, relabelled.shap, saved):
            xr.testing.assert_allclose(xg.driver_share(given), expected)
        for given in (relabelled, saved):  # what was shuffled apart keeps its own names
            drawn = {label.get_text() for label in xg.plot.importance(given)[0].axes.get_yticklabels()}
            assert drawn == set(groups if isinstance(groups, dict) else DATA)
    if not isinstance(groups, dict):
        with pytest.raises(ValueError, match="does not add up"):
            xg.driver_share(relabelled.drop_vars("shap"))


def test_relabelled_groups_keep_their_names_through_means():
    X = xg.predictors(DATA)
    cube = xg.explain(xg.fit(LinearRegression(), X, TARGET), X, TARGET, methods=xg.SHAP(groups="driver"))
    relabelled = cube.assign_coords(driver=("feature", ["rain", "radiation", "radiation"]))
    expected = explained(xg.predictors(DATA, drivers=RADIATION))
    for mean in (xg.regional_mean, xg.composite):
        found, wanted = (xg.by_driver(mean(given)) for given in (relabelled, expected))
        assert found.driver.values.tolist() == ["rain", "radiation"]
        np.testing.assert_allclose(found.transpose(*wanted.dims), wanted, atol=1e-5)


@pytest.mark.parametrize("others", [[], [xg.BreakDown()]])
def test_figures_of_groups_name_the_groups(others):
    X = xg.predictors(DATA, lags={"rain": [1]}, drivers=RADIATION)
    model = xg.fit(LinearRegression(), X, TARGET)
    cube = xg.explain(model, X, methods=[xg.SHAP(groups="driver"), *others])
    row = cube.isel(time=5, lat=0, lon=0)
    bars = xg.plot.waterfall(row)
    names = [label.get_text() for label in bars[0].axes.get_yticklabels()]
    np.testing.assert_allclose([bar.get_width() for bar in bars], row.shap.sel(driver=names), rtol=1e-5)
    assert [label.get_text() for label in xg.plot.beeswarm(cube).axes.get_yticklabels()] == [
        "rain",
        "radiation",
    ]
    for needs_values in (xg.sensitivity, lambda cube: xg.plot.dependence(cube, "rain")):
        with pytest.raises(ValueError, match="without groups="):
            needs_values(cube)
    with pytest.raises(ValueError, match="same groups, or give one of them a name="):
        xg.explain(
            model, X, TARGET, methods=[xg.SHAP(groups="driver"), xg.PermutationImportance(groups=RADIATION)]
        )


def test_renaming_a_driver_renames_its_group():
    cube = explained(xg.predictors(DATA), xg.PermutationImportance(repeats=2, groups="driver"))
    renamed = cube.assign_coords(driver=("feature", ["P", "SW", "LW"])).drop_vars("shap")
    assert names_of(xg.dominant_driver(renamed)) == {"P"}


RUNS = [["rain", "rsds"], ["rsds", "rain"], ["rlds"], ["rsds", "rlds", "rain"]]


@pytest.mark.parametrize("lazy", [False, True])
def test_joined_maps_keep_their_meaning(lazy, tmp_path):
    cubes = [explained(xg.predictors(DATA[names])) for names in RUNS]
    joined = xr.concat([xg.dominant_driver(cube.chunk() if lazy else cube) for cube in cubes], "model")
    xg.save(joined, tmp_path / "maps.nc")
    with xg.open_cube(tmp_path / "maps.nc") as saved:
        for maps in (joined, saved.dominant_driver, xr.concat(cubes, "model", join="outer")):
            area = xg.driver_area(maps).sel(driver=["rain", "rlds"]).transpose("model", ...)
            np.testing.assert_allclose(area, [[1, 0], [1, 0], [0, 1], [1, 0]])
            agreed = xg.consensus(maps, "model")
            assert names_of(agreed) == {"rain"}
            assert (agreed.agreement == 0.75).all()
    assert xg.regional_mean(TARGET, joined[2]).dropna("region").region.values.tolist() == ["rlds"]
    panels = xg.plot.map(joined, col="model")
    legend = [text.get_text() for text in panels.figlegend.get_texts()]
    shown = [legend[int(ax.collections[0].get_array().max())] for ax in panels.axs.flat]
    assert shown == ["rain", "rain", "rlds", "rain"]


def test_skill_is_the_variance_that_a_driver_explains(no_compute):
    y = TARGET.where(TARGET.time.dt.year != 2003)
    cube = explained(xg.predictors(DATA, lags={"rain": [1]}), y=y)
    observed = y.where(cube.prediction.notnull())
    expected = (xr.cov(xg.by_driver(cube), observed, "time") / observed.var("time", ddof=1)).clip(min=0)
    with no_compute():
        share = xg.driver_share(cube.chunk(time=50, lat=1).assign_coords(cube.coords), by="skill")
    np.testing.assert_allclose(share, expected / expected.sum("driver"), atol=1e-6)
    with pytest.raises(ValueError, match="explain\\(model, X, y\\)"):
        xg.dominant_driver(cube.shap, by="skill")
    with pytest.raises(ValueError, match="by must be"):
        xg.driver_share(cube, by="area")


def test_many_useless_lags_lead_by_size_but_not_by_skill():
    X, y = lagged_decoy(100)
    cube = explained(X, y=y)
    assert (xg.dominant_driver(cube) == 1).mean() > 0.8
    assert (xg.dominant_driver(cube, by="skill") == 0).mean() > 0.85
