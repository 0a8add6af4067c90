"""The analyses, on cubes built by hand, against numpy, pandas and scipy."""

import json
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xaihydro_grid as xg

FEATURES = ["rain", "air temp", "rain_lag1"]
SEA = {"latitude": 0, "longitude": 0}


def make_cube(calendar="standard", periods=120):
    rng = np.random.default_rng(0)
    dims = ("valid_time", "latitude", "longitude", "feature")
    value = rng.normal(size=(periods, 3, 4, 3)).astype("f4")
    shap = (value * rng.uniform(0.2, 2, (3, 4, 3)) + 0.1 * rng.normal(size=value.shape)).astype("f4")
    shap[:, 0, 0] = shap[0] = np.nan
    units = {"units": "mm d-1"}
    return xr.Dataset(
        {
            "shap": (dims, shap, units | {"background": "cell", "valid_range": [0, 1]}),
            "feature_value": (dims, value),
            "prediction": (dims[:3], shap.sum(axis=-1), units),
            "observed": (dims[:3], value.sum(axis=-1), units),
            "ale": (dims[1:], value[0]),
            "permutation_importance_p": (dims[1:], shap[1] * 0 + rng.uniform(size=(3, 4, 3)) ** 4),
            "status": (dims[1:3], np.isnan(shap[1, ..., 0]).astype("i1"), {"flag_values": [0, 1]}),
        },
        coords={
            "valid_time": xr.date_range("2001-01-01", periods=periods, freq="MS", calendar=calendar),
            "latitude": [75.0, 45.0, 15.0],
            "longitude": [0.0, 10.0, 20.0, 30.0],
            "feature": np.array(FEATURES, object),
            "driver": ("feature", np.array(["rain", "air temp", "rain"], object)),
            "feature_units": ("feature", np.array(["mm d-1", "K", "mm d-1"], object)),
        },
    )


@pytest.fixture(scope="module")
def cube():
    return make_cube()


def band_areas(cube):
    bands = np.sin(np.radians(cube.latitude + 15)) - np.sin(np.radians(cube.latitude - 15))
    return bands * xr.ones_like(cube.longitude)


MAPS = [
    xg.by_driver,
    xg.driver_share,
    xg.dominant_driver,
    xg.composite,
    xg.sensitivity,
    xg.trend,
    xg.significant,
]


@pytest.mark.parametrize("analysis", [*MAPS, xg.regional_mean, xg.driver_area, xg.events])
def test_lazy_and_the_same_for_any_chunks_and_order(analysis, cube, no_compute):
    lazy = cube.transpose("feature", "longitude", ...).chunk(valid_time=50, longitude=3, feature=1)
    lazy = lazy.assign_coords(cube.coords)  # labels stay in memory, as in a real cube
    with no_compute():
        result = analysis(lazy)
    assert result.chunksizes
    expected = analysis(cube)
    xr.testing.assert_allclose(
        result.compute().transpose(*expected.dims), expected, atol=1e-6, check_dim_order=False
    )


@pytest.mark.parametrize("analysis", MAPS)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_only_empty_cells_are_empty_and_results_can_be_saved(analysis, calendar, tmp_path):
    result = analysis(make_cube(calendar))
    result.to_netcdf(tmp_path / "result.nc")
    values = result.shap if isinstance(result, xr.Dataset) else result
    filled = values.notnull().any(set(values.dims) - set(SEA))
    assert not filled[SEA]
    assert filled.sum() == 11
    assert "valid_range" not in values.attrs


@pytest.mark.parametrize("analysis", [*MAPS, xg.events])
def test_one_cell_alone(analysis, cube):
    cell = {"latitude": 1, "longitude": 2}
    expected = analysis(cube.isel({dim: [index] for dim, index in cell.items()})).squeeze(list(cell))
    xr.testing.assert_allclose(analysis(cube.isel(cell)), expected)


def test_lags_are_summed_before_sizes_are_taken():
    swing = np.array([[1.0], [-1.0]])
    shap = xr.DataArray(
        swing * [10, 4, -9],
        dims=("time", "feature"),
        coords={"feature": FEATURES, "driver": ("feature", ["rain", "air temp", "rain"])},
        attrs={"background": "season", "units": "mm"},
    )
    np.testing.assert_array_equal(xg.by_driver(shap), swing * [1, 4])
    assert xg.by_driver(shap).attrs == shap.attrs
    assert xg.driver_share(shap).to_series().to_dict() == pytest.approx({"rain": 0.2, "air temp": 0.8})
    leading = xg.dominant_driver(shap)
    assert json.loads(leading.attrs["categories"])[int(leading)] == "air temp"
    assert (leading.share, leading.margin) == (pytest.approx(0.8), 0.75)
    assert leading.attrs["flag_meanings"] == "rain air_temp"
    assert leading.attrs["background"] == "season"
    assert "units" not in leading.attrs
    assert xg.dominant_driver(0 * shap).isnull()


def test_permutation_importance_leads_only_when_positive_and_grouped(cube):
    grouped = xr.DataArray([-3.0, 1.0], coords={"driver": ["a", "b"]}, attrs={"loss": "rmse"})
    assert xg.dominant_driver(grouped.to_dataset(name="permutation_importance")) == 1
    with pytest.raises(ValueError, match="groups="):
        xg.dominant_driver(cube.ale.assign_attrs(loss="rmse"))


def test_driver_area(cube):
    leading, area = xg.dominant_driver(cube), band_areas(cube)
    expected = [area.where(leading == code).sum() / area.where(leading.notnull()).sum() for code in (0, 1)]
    for source in (cube, leading):
        np.testing.assert_allclose(
            xg.driver_area(source).sel(driver=["rain", "air temp"]), expected, rtol=1e-6
        )


def test_regional_mean_weighs_by_area_and_land_fraction(cube):
    land = 100 * xr.DataArray(np.random.default_rng(1).uniform(size=(3, 4)), coords=cube.status.coords)
    weights = band_areas(cube) * land
    mean = xg.regional_mean(cube.shap, land_fraction=land.rename(latitude="lat").sortby("lat"))
    np.testing.assert_allclose(mean, cube.shap.weighted(weights).mean(list(SEA)), atol=1e-6)
    assert mean[0].isnull().all()
    assert (mean.coverage[0] == 0).all()
    np.testing.assert_allclose(mean.coverage[1:], float(1 - weights[SEA] / weights.sum()))
    assert (mean.name, mean.attrs["units"], mean.attrs["background"]) == ("shap", "mm d-1", "cell")


def test_regional_mean_of_a_cube_keeps_only_amounts_on_the_same_rows(cube):
    mean = xg.regional_mean(cube)
    assert set(mean) == {"shap", "feature_value", "prediction", "observed"}
    np.testing.assert_allclose(mean.shap.sum("feature", skipna=False), mean.prediction, atol=1e-6)
    expected = cube.observed.where(cube.prediction.notnull()).weighted(band_areas(cube)).mean(list(SEA))
    np.testing.assert_allclose(mean.observed, expected, atol=1e-6)


@pytest.mark.parametrize("form", ["names", "numbers", "flags", "stack"])
def test_labelled_regions(form, cube, no_compute):
    codes = xr.DataArray([[0, 1, 1, 2], [1, 1, 2, 2], [np.nan, 2, 1, np.nan]], coords=cube.status.coords)
    names = ["a", "b", "c"]
    regions = {
        "names": codes.copy(data=np.array([*names, ""])[codes.fillna(3).astype(int)]),
        "numbers": codes,
        "flags": codes.chunk().assign_attrs(flag_values=[0, 1, 2], flag_meanings="a b c"),
        "stack": codes == xr.DataArray([0, 1, 2], coords={"region": names}),
    }[form]
    with no_compute():
        mean = xg.regional_mean(cube.prediction.chunk(longitude=2), regions)
    assert mean.region.values.tolist() == ([0, 1, 2] if form == "numbers" else names)
    for code in range(3):
        expected = cube.prediction.weighted(band_areas(cube) * (codes == code)).mean(list(SEA))
        np.testing.assert_allclose(mean.isel(region=code), expected, atol=1e-6)
        np.testing.assert_allclose(xg.regional_mean(cube.prediction, codes == code), expected, atol=1e-6)
    assert mean.coverage.isel(valid_time=1).values.tolist() == [0, 1, 1]


def test_areas_are_never_guessed_and_members_are_kept():
    position = np.array([[1.0, 2.0], [3.0, 5.0]])
    data = xr.DataArray(
        np.arange(8.0).reshape(2, 2, 2),
        dims=("member", "y", "x"),
        coords={"lat": (("y", "x"), position), "lon": (("y", "x"), position.T)},
    )
    with pytest.raises(ValueError, match="area"):
        xg.regional_mean(data)
    area = data[0].copy(data=[[1, 0], [0, 3]])
    assert xg.regional_mean(data, area=area).values.tolist() == [2.25, 6.25]


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_composites_by_season_and_month(calendar):
    cube = make_cube(calendar).isel(valid_time=slice(0, 100))
    for by, labels in {"season": ["DJF", "MAM", "JJA", "SON"], "month": list(range(1, 13))}.items():
        means = xg.composite(cube, by)
        assert means[by].values.tolist() == labels
        expected = cube.shap.groupby(f"valid_time.{by}").mean().sel({by: labels})
        np.testing.assert_allclose(means.shap, expected, atol=1e-6)
        assert set(means.dims) == {by, "feature", *SEA}
        np.testing.assert_allclose(means.residual, means.observed - means.prediction, atol=1e-6)
    summer = cube.shap.isel(valid_time=cube.valid_time.dt.month == 7)
    assert xg.composite(summer).season.values.tolist() == ["JJA"]


def test_a_composite_by_hour_is_the_daily_cycle():
    time = xr.date_range("2000-01-01 06:00", periods=12, freq="6h")
    cycle = xg.composite(xr.DataArray(time.hour * 2.0, {"time": time}, name="shap"), "hour")
    assert cycle.to_series().to_dict() == {0: 0, 6: 12, 12: 24, 18: 36}


def test_a_composite_over_events_shows_what_is_unexplained_in_the_targets_units(cube):
    peaks = xg.events(cube, quantile=0.9)
    logged = cube.assign(prediction=cube.prediction.assign_attrs(link="log")).isel(valid_time=slice(5, None))
    means = xg.composite(logged, peaks.rename(valid_time="time", latitude="lat").sortby("lat"))
    np.testing.assert_allclose(means.shap, logged.shap.where(peaks).mean("valid_time"), atol=1e-6)
    rest = (logged.observed - np.exp(logged.prediction)).where(peaks).mean("valid_time")
    np.testing.assert_allclose(means.residual, rest, rtol=1e-5)
    dates = cube.valid_time.dt.year == 2003
    np.testing.assert_allclose(xg.composite(cube.shap, dates), cube.shap[24:36].mean("valid_time"), atol=1e-6)


def daily(values):
    return xr.DataArray(np.array(values, float), coords={"time": pd.date_range("2001", periods=len(values))})


def days(mask):
    return np.flatnonzero(mask).tolist()


def test_events_are_the_peaks_of_spells():
    flow = daily([5, 7, 0, 0, 6, 0, np.nan, 0, 9, 9, 0, 0, 0, 0, 4])
    assert days(xg.events(flow, above=1)) == [1, 8, 14]
    assert days(xg.events(flow, above=1, gap=1)) == [1, 4, 8, 14]
    assert days(xg.events(flow, above=5, gap=0)) == [1, 4, 8, 9]
    assert days(xg.events(-flow, below=-1)) == [1, 8, 14]
    assert days(xg.events(flow.drop_isel(time=[5, 6, 7]), above=1)) == [1, 5, 11]


def test_events_at_tied_thresholds():
    assert days(xg.events(daily([0] * 10))) == []
    assert days(xg.events(daily([0] * 200 + [3]))) == [200]
    assert days(xg.events(daily([0, 0, 0, 1, 2, 3, 4, 0, 0]), quantile=0.05)) == [0, 7]


def test_events_use_each_cells_threshold(cube):
    for quantile, compare, option in [(0.9, np.greater, "above"), (0.1, np.less, "below")]:
        threshold = cube.observed.quantile(quantile, "valid_time")
        expected = compare(cube.observed, threshold)
        np.testing.assert_array_equal(xg.events(cube, quantile=quantile, gap=0), expected)
        np.testing.assert_array_equal(xg.events(cube, gap=0, **{option: threshold}), expected)
    assert not xg.events(cube.prediction)[SEA].any()


def test_sensitivity_has_each_features_units(cube):
    slopes = xg.sensitivity(cube)
    assert slopes.slope_units.values.tolist() == ["1", "(mm d-1)/(K)", "1"]
    assert xg.sensitivity(cube.sel(feature="air temp")).attrs["units"] == "(mm d-1)/(K)"
    np.testing.assert_allclose(xg.sensitivity(cube.assign(shap=-2 * cube.feature_value)), -2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cube: xg.dominant_driver(cube[["ale"]]), "no 'shap'"),
        (lambda cube: xg.by_driver(cube.prediction), "no 'feature'"),
        (lambda cube: xg.composite(cube, "year"), "by must be"),
        (lambda cube: xg.composite(cube, cube.observed), "boolean"),
        (lambda cube: xg.composite(cube.assign_coords(valid_time=np.arange(120))), "plain numbers"),
        (lambda cube: xg.regional_mean(cube, cube.status / 3), "land_fraction"),
        (lambda cube: xg.regional_mean(cube[["ale"]]), "amount"),
        (lambda cube: xg.events(cube, quantile=99), "between 0 and 1"),
        (lambda cube: xg.events(cube, quantile=0.9, above=3), "only one"),
        (lambda cube: xg.events(cube, gap=-1), "gap"),
        (lambda cube: xg.events(cube, above=cube.prediction), "varies in time"),
        (lambda cube: xg.trend(cube.isel(valid_time=slice(24))), "3 years"),
        (lambda cube: xg.significant(cube, alpha=5), "alpha"),
        (lambda cube: xg.significant(cube[["shap"]]), "no p-values"),
        (lambda cube: xg.significant(cube.ale), "outside 0 to 1"),
        (lambda cube: xg.significant(cube.ale.rename("importance")), "importance_p"),
    ],
)
def test_mistakes_are_named(call, message, cube):
    with pytest.raises(ValueError, match=message):
        call(cube)


def test_overlapping_and_fractional_masks_are_weights(cube, no_compute):
    masks = xr.DataArray(np.random.default_rng(0).uniform(size=(2, 3, 4)), dims=["region", *SEA])
    masks = masks.assign_coords(cube.status.coords).assign_coords(region=["a", "b"])
    with no_compute():
        lazy = xg.regional_mean(cube.shap, masks.chunk(region=1))
    expected = cube.shap.weighted(band_areas(cube) * masks).mean(list(SEA)).transpose("region", ...)
    for mean in (lazy, xg.regional_mean(cube.shap, masks)):
        np.testing.assert_allclose(mean, expected, atol=1e-6)


def test_many_scattered_regions_take_no_more_tasks_than_few():
    rng = np.random.default_rng(0)
    coords = {"time": range(3), "lat": np.arange(20.0), "lon": np.arange(30.0)}
    values, tasks = xr.DataArray(rng.normal(size=(3, 20, 30)), coords), set()
    for count in (5, 200):
        labels = values[0].drop_vars("time").copy(data=rng.permutation(600).reshape(20, 30) % count)
        mean = xg.regional_mean(values.chunk(lat=5, lon=10), labels, area=1 + 0 * labels)
        np.testing.assert_allclose(mean.T, values.groupby(labels.rename("region")).mean())
        tasks.add(len(mean.__dask_graph__()))
    assert len(tasks) == 1


def test_the_memory_of_a_regional_mean_does_not_grow_with_the_grid():
    """The blocks are large beside dask's bookkeeping, which takes about 80 kB for each."""

    def peak(n_lat):
        coords = {"time": range(2500), "lat": np.linspace(0, 60, n_lat), "lon": np.arange(10.0)}
        rain = xr.DataArray(da.ones((2500, n_lat, 10), chunks=(-1, 5, -1)), coords)
        shap = rain.expand_dims(feature=3, axis=-1).cumsum("feature")
        mean = xg.regional_mean(xr.Dataset({"shap": shap, "prediction": 2 * rain, "observed": rain + 1}))
        tracemalloc.start()
        mean.compute(scheduler="synchronous")
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # imports and compiles
    assert peak(200) < 1.5 * peak(20)
