"""A target that covers one season gives that season's map, whether or not X is masked too."""

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg


def world(freq, n_times, calendar="standard"):
    rng, time = np.random.default_rng(0), xr.date_range("2001", periods=n_times, freq=freq, calendar=calendar)

    def noise():
        return xr.DataArray(rng.normal(size=(n_times, 2)), {"time": time, "lat": [-40.0, 40.0]})

    moisture = noise()
    warmth = noise() - 10 * np.cos(moisture.time.dt.dayofyear / 58) - 5 * np.cos(moisture.time.dt.hour / 3.8)
    return xg.predictors({"moisture": moisture, "warmth": warmth}), 2 * moisture + warmth + 0.1 * noise()


SEASONS = {
    "two summers": ("MS", 24, lambda t: t.dt.month.isin([5, 6, 7, 8])),
    "winters": ("MS", 120, lambda t: t.dt.month.isin([12, 1, 2])),
    "all but one month": ("MS", 48, lambda t: t.dt.month != 1),
    "two rainy seasons": ("MS", 120, lambda t: t.dt.month.isin([3, 4, 5, 10, 11])),
    "mid-month": ("D", 1095, lambda t: (t.dt.dayofyear > 105) & (t.dt.dayofyear < 290)),
    "composites": ("8D", 460, lambda t: t.dt.month.isin([6, 7, 8])),
    "daylight": ("3h", 240, lambda t: t.dt.hour.isin([9, 12, 15])),
    "hemispheres": (
        "MS",
        120,
        lambda t: t.dt.month.isin([4, 5, 6, 7, 8, 9]) == xr.DataArray([False, True], {"lat": [-40.0, 40.0]}),
    ),
}


@pytest.mark.parametrize("background", ["cell", "global"])
@pytest.mark.parametrize("season", SEASONS)
def test_masking_the_target_is_masking_the_predictors(season, background):
    freq, n_times, months = SEASONS[season]
    X, y = world(freq, n_times)
    mask = months(X.time)
    y, options = y.where(mask), {"methods": [xg.SHAP(background)], "min_samples": 5, "rng": 0}
    model = xg.fit(LinearRegression(), X, y, cv=None, min_samples=5)
    expected = xg.explain(model, X.where(mask), y, **options).shap
    xr.testing.assert_equal(xg.explain(model, X, y, **options).shap, expected)
    if background == "cell":
        xr.testing.assert_equal(xg.explain(model, X, **options).shap, expected)
    assert model.predict(X).notnull().all()


def test_the_season_is_saved_and_holds_for_references_and_wrapped_models(tmp_path):
    X, y = world("MS", 120, "360_day")
    summer = X.time.dt.month.isin([6, 7, 8])
    xg.save_model(xg.fit(LinearRegression(), X, y.where(summer), per="grid"), tmp_path / "model.zarr")
    model = xg.open_model(tmp_path / "model.zarr")
    np.testing.assert_allclose(xg.attribute_change(model, X, X + np.array([0, 1])).change, 1, atol=0.05)
    for given, target in [(model, None), (lambda rows: rows @ [2, 1], y.where(summer))]:
        found, expected = (
            xg.explain(given, each, target, methods=[xg.SHAP("global")], rng=0)
            for each in (X, X.where(summer))
        )
        xr.testing.assert_equal(found.shap, expected.shap)
    assert xg.explain(model, X[~summer], methods=[xg.SHAP()]).shap.notnull().all()  # asked for on purpose


def test_a_pooled_model_knows_each_cells_season(tmp_path):
    X, y = world("MS", 120)
    mask = SEASONS["hemispheres"][2](X.time)
    xg.save_model(xg.fit(LinearRegression(), X, y.where(mask), per="grid"), tmp_path / "model.zarr")
    model, methods = xg.open_model(tmp_path / "model.zarr"), [xg.SHAP(), xg.SHAP("global", name="here")]
    xr.testing.assert_equal(*(xg.explain(model, each, methods=methods, rng=0) for each in (X, X.where(mask))))


GAPS = {
    "scattered months": ("MS", 48, lambda n, rng: rng.random(n) < 0.25),
    "scattered days": ("D", 730, lambda n, rng: rng.random(n) < 0.6),
    "rare samples": ("D", 1500, lambda n, rng: rng.random(n) < 0.95),
    "every third month": ("MS", 120, lambda n, rng: np.arange(n) % 3 == 0),
    "every sixteenth day": ("D", 1095, lambda n, rng: np.arange(n) % 365 % 16 > 0),
    "an outage": ("D", 540, lambda n, rng: abs(np.arange(n) - 240) < 40),
    "a short training period": ("D", 1095, lambda n, rng: abs(np.arange(n) - 200) > 45),
}


@pytest.mark.parametrize("gaps", GAPS)
def test_other_gaps_in_the_target_are_still_explained(gaps):
    freq, n_times, missing = GAPS[gaps]
    X, y = world(freq, n_times)
    for seed in range(10):
        target = y.where(~missing(n_times, np.random.default_rng(seed))[:, None])
        assert (
            xg.explain(xg.fit(LinearRegression(), X, target), X, target, methods=[xg.SHAP()])
            .shap.notnull()
            .all()
        )
