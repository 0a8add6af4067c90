"""From data through a model to conclusions that are known in advance."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.tree import DecisionTreeRegressor

import xaihydro_grid as xg

DRIVERS = ["precipitation", "temperature", "soil_moisture"]


def recovered(cube, data):
    clear = data.true_margin > 0.2
    assert set(data.true_driver.values[clear]) == {0, 1, 2}
    return float((xg.dominant_driver(cube) == data.true_driver).where(clear).mean())


def test_the_drivers_of_runoff_are_recovered():
    data = xg.datasets.water_balance(n_lat=8, n_lon=8, years=2).compute()
    X = xg.predictors(data[DRIVERS], lags={"precipitation": [1]}, rolling={"precipitation": {3: "sum"}})
    model = xg.fit(RandomForestRegressor(5, min_samples_leaf=3), X, data.runoff, rng=0)
    cube = xg.explain(model, X, data.runoff, methods=[xg.SHAP(), xg.Residuals()], rng=0)
    assert cube.skill.sel(metric="nse").median() > 0.9
    assert recovered(cube, data) >= 0.9


def test_the_drivers_of_drought_are_recovered():
    data = xg.datasets.drought().compute()
    X = xg.predictors(data[DRIVERS], anomalies=True, rolling={"precipitation": {3: "sum"}})
    model = xg.fit(LinearRegression(), X, data.drought_index)
    assert recovered(xg.explain(model, X, methods=[xg.SHAP()]), data) >= 0.9


def decoy_grid(n_cells, n_times=730, seed=0):
    """A real driver, and a decoy with lag-1 correlation 0.95 beside a target with as long a memory."""
    rng = np.random.default_rng(seed)

    def red(memory):
        noise = rng.normal(size=(n_times + 100, n_cells)) * np.sqrt(1 - memory**2)
        values = signal.lfilter([1], [1, -memory], noise, axis=0)[100:]
        return xr.DataArray(
            values, dims=("time", "cell"), coords={"time": pd.date_range("2001", periods=n_times)}
        )

    real = red(0.6)
    return xg.predictors({"real": real, "decoy": red(0.95)}), real + red(0.95)


def assert_only_the_real_driver_is_found(p):
    found = xg.significant(p).mean("cell")
    assert (p.sel(feature="decoy") < 0.05).mean() <= 0.08
    assert found.sel(feature="decoy") <= 0.01
    assert found.sel(feature="real") > 0.9


@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor(max_depth=4)])
def test_permutation_importance_is_not_fooled_by_a_decoy(estimator):
    X, y = decoy_grid(300)
    cube = xg.explain(xg.fit(estimator, X, y, rng=0), X, y, methods=[xg.PermutationImportance()], rng=0)
    assert_only_the_real_driver_is_found(cube.permutation_importance_p)


def test_spearman_is_not_fooled_by_a_decoy():
    X, y = decoy_grid(500)
    cube = xg.explain(None, X, y, methods=[xg.Importance(measures=["spearman"], shifts=199)], rng=0)
    assert_only_the_real_driver_is_found(cube.importance_p.sel(measure="spearman"))


def forcing(n_times, seed, calendar="standard"):
    rng = np.random.default_rng(seed)
    time = xr.date_range("2001-01-01", periods=n_times, calendar=calendar)
    series = {
        name: (("time", "cell"), rng.gamma(2, size=(n_times, 3))) for name in ("rain", "heat", "unused")
    }
    data = xr.Dataset(series | {"slope": ("cell", [1.0, 2.0, 3.0])}, coords={"time": time, "cell": [7, 8, 9]})
    return data.where(data.cell != 7)


def additive(rows):
    rain, heat, _, slope = rows.T
    return rain**2 + 3 * np.tanh(heat - 2) + slope


def as_rows(X):
    return X.dropna("cell").transpose(..., "feature").values.reshape(-1, X.sizes["feature"])


@pytest.mark.parametrize("kind", ["enumerated", "sampled", "stumps", "folds"])
def test_the_one_changed_forcing_of_an_additive_model_gets_the_whole_change(kind):
    data = forcing(200, 0)
    reference, scenario = xg.predictors(data), xg.predictors(data.assign(heat=data.heat + 1))
    rows = as_rows(reference)
    if kind == "stumps":
        model = HistGradientBoostingRegressor(max_depth=1, max_iter=30).fit(rows, additive(rows))
    elif kind == "folds":
        model = xg.fit(LinearRegression(), reference, data.rain**2 + data.heat)
    else:
        model = additive
    result = xg.attribute_change(model, reference, scenario, nsim=4 if kind == "sampled" else None, rng=0)
    land = result.sel(cell=[8, 9])
    assert (land.change > 0.1).all()
    np.testing.assert_allclose(land.contribution.sel(driver="heat"), land.change, rtol=1e-5)
    assert (land.contribution.drop_sel(driver="heat") == 0).all()
    assert result.drop_vars("status").sel(cell=7).to_dataarray().isnull().all()
    assert (xg.dominant_driver(land) == 1).all()


def test_parts_sum_to_the_change_across_calendars_and_lengths(no_compute):
    old, new = forcing(90, 0), 1.3 * forcing(50, 1, "360_day").rename(time="valid_time")
    reference, scenario = (xg.predictors(data[["rain", "heat"]], lags={"rain": [1]}) for data in (old, new))
    rows = as_rows(reference[1:])
    model = xg.wrap(PoissonRegressor().fit(rows, rows[:, 0] * rows[:, 1] + rows[:, 2]), units="mm")
    chunked = [X.chunk(cell=1).assign_coords(X.coords) for X in (reference, scenario)]
    with no_compute():
        lazy = xg.attribute_change(model, *chunked, rng=0)
    result = lazy.compute()
    expected = model.predict(scenario).mean("valid_time") - model.predict(reference).mean("time")
    np.testing.assert_allclose(result.change, expected, rtol=1e-5)
    np.testing.assert_allclose(result.contribution.sum("driver", skipna=False), expected, rtol=1e-5)
    assert result.contribution.attrs["units"] == "mm"
    beyond = (scenario[1:] > reference[1:].max("time")) | (scenario[1:] < reference[1:].min("time"))
    by_driver = beyond.groupby("driver").any().mean("valid_time").sel(driver=result.driver)
    np.testing.assert_allclose(result.outside[1:], by_driver.transpose("cell", ...)[1:], rtol=1e-6)
    np.testing.assert_allclose(
        result.outside_any[1:], beyond.any("feature").mean("valid_time")[1:], rtol=1e-6
    )


@pytest.mark.parametrize("own_reference", [False, True])
def test_members_agreement_comes_with_its_chance(own_reference):
    data = forcing(30, 0)
    warming = xr.DataArray([1, 2, 1, -1, 3], coords={"member": list("abcde")})
    reference = data.assign(rain=data.rain + warming**2) if own_reference else data
    scenario = reference.assign(rain=2 * reference.rain, heat=data.heat + warming)
    result = xg.attribute_change(additive, xg.predictors(reference), xg.predictors(scenario))
    expected = (3 * reference.rain**2).mean("time").broadcast_like(result.change)
    np.testing.assert_allclose(result.contribution.sel(driver="rain"), expected, rtol=1e-5)
    np.testing.assert_allclose(result.agreement.sel(cell=8), [1, 0.8, 0, 0])
    np.testing.assert_allclose(result.agreement_chance.sel(cell=8), [2 / 32, 0.375, 1, 1])
    assert result.agreement.sel(cell=7).isnull().all()


def test_events_and_points_choose_the_rows_to_explain():
    data = xg.datasets.water_balance(n_lat=3, n_lon=3, years=1)
    X, model = xg.predictors(data[DRIVERS]), xg.wrap(lambda rows: rows[:, 0] * rows[:, 2])
    floods = xg.events(data.runoff)
    cube = xg.explain(model, X, data.runoff, methods=[xg.SHAP()], where=floods).compute()
    np.testing.assert_array_equal(cube.prediction.notnull(), floods)
    np.testing.assert_allclose(
        xg.composite(cube, floods).observed, data.runoff.where(floods).mean("time"), rtol=1e-6
    )
    day = xg.explain(model, X, methods=[xg.SHAP()], where=xg.point(X, lat=49, lon=16, time="2001-05-02"))
    assert day.prediction.count() == 1
    assert xg.nearest(day.prediction, lat=49, lon=16).sel(time="2001-05-02").notnull()


def test_a_sampled_change_has_the_error_that_it_states():
    data = forcing(24, 0).sel(cell=8, drop=True).drop_vars("slope")
    reference, scenario = (
        xg.predictors(data),
        xg.predictors(forcing(24, 1).sel(cell=9, drop=True)[list(data)] + 1),
    )

    def model(rows):
        return rows[:, 0] * np.sin(rows[:, 1]) * rows[:, 2]

    exact = xg.attribute_change(model, reference, scenario, nsim="exact")
    assert "contribution_se" not in exact
    sampled = xg.attribute_change(model, reference, scenario.expand_dims(copy=range(30)), nsim=6, rng=0)
    actual = np.sqrt(((sampled.contribution - exact.contribution) ** 2).mean())
    assert np.sqrt((sampled.contribution_se**2).mean()) == pytest.approx(float(actual), rel=0.25)


def test_a_sampled_change_takes_each_window_of_years_with_its_own_model():
    time = xr.date_range("2000", periods=120, freq="MS")
    rain, heat = (
        xr.DataArray(each, {"time": time}) for each in np.random.default_rng(0).normal(size=(2, 120))
    )
    X, y = xg.predictors({"rain": rain, "heat": heat}), np.exp(rain * (time.year >= 2005) / 3 + heat / 5)
    model = xg.fit(PoissonRegressor(alpha=0), X, y, window=5, cv=None)
    exact, sampled = (xg.attribute_change(model, X, X + 1, nsim=nsim, rng=0) for nsim in ("exact", 40))
    assert (sampled.contribution_se > 0).all()
    np.testing.assert_allclose(sampled.change, exact.change)
    np.testing.assert_allclose(sampled.contribution, exact.contribution, rtol=0.05)
