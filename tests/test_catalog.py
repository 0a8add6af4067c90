import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import xaihydro_grid as xg
from xaihydro_grid.storage import sources

ROOT = Path(__file__).parents[1]


@pytest.fixture
def data():
    coords = {
        "time": pd.date_range("2000", periods=36, freq="MS"),
        "lat": [10.1, 20.1],
        "lon": [-10.0, 0, 10],
    }
    values = np.random.default_rng(0).uniform(1, 2, (2, 36, 2, 3))
    attrs = [{"units": "kg m-2 s-1", "valid_range": [0.0, 2.0]}, {"units": "K"}]
    return xr.Dataset(
        {name: (list(coords), values[k], attrs[k]) for k, name in enumerate(["pr", "tas"])}, coords
    )


@pytest.fixture
def opened(tmp_path):
    def open_entry(entry, **options):
        (tmp_path / "catalog.yaml").write_text(f"source: {{{entry}}}")
        return xg.Catalog(tmp_path / "catalog.yaml").open("source", **options)

    return open_entry


def test_renames_then_multiplies_then_adds(data, opened, tmp_path, no_compute):
    data.to_netcdf(tmp_path / "a.nc")
    with no_compute():
        result = opened(
            "uri: a.nc, data_type: RasterDataset, driver: {name: raster_xarray},"
            "data_adapter: {rename: {pr: rain, lat: latitude},"
            "unit_mult: {rain: 1e3, tas: 2}, unit_add: {rain: 1}},"
            "metadata: {category: meteo, attrs: {rain: {units: mm}}}"
        )
    np.testing.assert_allclose(result.rain, data.pr * 1000 + 1)
    assert result.rain.attrs == {"units": "mm"}
    assert "units" not in result.tas.attrs  # they are no longer kelvin
    assert result.rain.dims == ("time", "latitude", "lon")


@pytest.mark.parametrize("uri", ["'*_*.nc'", "'{variable}_{year}.nc'", "[pr_*.nc, tas_*.nc, pr_0.nc]"])
def test_joins_variables_and_years_whatever_their_names_and_grids(uri, data, opened, tmp_path):
    for name in data:
        for k, year in enumerate(["2002", "2000", "2001"]):
            part = data[[name]].sel(time=year)
            if (name, k) in [("pr", 2), ("tas", 0)]:
                part = part.assign_coords(lat=part.lat.astype("f4"), lon=part.lon % 360).sortby(["lon"])
                part = part.isel(lat=[1, 0]).transpose("lon", ...)
            part.to_netcdf(tmp_path / f"{name}_{k}.nc")
    xr.testing.assert_equal(opened(f"uri: {uri}").transpose(*data.pr.dims), data)


def test_undeclared_labels_do_not_stop_a_join(data, opened, tmp_path):
    labels = {
        "crs": ((), "", {"grid_mapping_name": "latitude_longitude"}),
        "lat_bnds": (("lat", "two"), np.ones((2, 2))),
    }
    data[["pr"]].assign(labels).to_netcdf(tmp_path / "pr.nc")
    data[["tas"]].to_netcdf(tmp_path / "tas.nc")
    xr.testing.assert_equal(opened("uri: '*.nc'").drop_vars("crs"), data)


def test_joins_a_file_for_each_step(data, opened, tmp_path):
    for k in range(3):
        data.isel(time=k).to_netcdf(tmp_path / f"{k}.nc")
    xr.testing.assert_equal(opened("uri: '?.nc'"), data.isel(time=slice(3)))


def test_joins_years_on_both_sides_of_2262(data, opened, tmp_path):
    time = xr.date_range("2260", periods=36, freq="MS", use_cftime=True)
    for year in ["2260", "2261", "2262"]:
        data.assign_coords(time=time).sel(time=year).to_netcdf(tmp_path / f"{year}.nc")
    assert opened("uri: 22*.nc").indexes["time"].equals(time)


def test_keeps_the_shared_period_of_the_variables_asked_for(data, opened, tmp_path):
    data[["pr"]].to_netcdf(tmp_path / "pr.nc")
    data[["tas"]].sel(time="2001").to_netcdf(tmp_path / "tas.nc")
    xr.testing.assert_equal(opened("uri: '*.nc'"), data.sel(time="2001"))
    xr.testing.assert_equal(opened("uri: '*.nc'", variables=["pr"]), data[["pr"]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.assign_coords(time=part.time - np.timedelta64(40, "D")), "given twice"),
        (lambda part: part.assign_coords(lat=part.lat + 3), "different grids"),
        (lambda part: part.convert_calendar("noleap"), "different calendars"),
        (lambda part: part.assign(pr=part.pr.assign_attrs(units="mm/day")), "mm/day"),
    ],
)
def test_refuses_files_that_do_not_continue_each_other(change, message, data, opened, tmp_path):
    data.sel(time="2000").to_netcdf(tmp_path / "a.nc")
    change(data.sel(time="2001")).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(ValueError, match=message) as caught:
        opened("uri: '*.nc'")
    assert all(word in str(caught.value) for word in ["pr", "a.nc", "b.nc"])


@pytest.mark.parametrize("version", [2, 3])
def test_opens_zarr_zipped_or_not(version, data, opened, tmp_path):
    data.to_zarr(tmp_path / "a.zarr", zarr_format=version, consolidated=False)
    shutil.make_archive(tmp_path / "inside", "zip", tmp_path / "a.zarr")
    shutil.make_archive(tmp_path / "around", "zip", tmp_path, "a.zarr")
    for uri in ["a.zarr", "inside.zip", "around.zip"]:
        xr.testing.assert_equal(opened(f"uri: {uri}"), data)


def test_paths_follow_the_catalog_its_root_and_the_home_folder(data, tmp_path, monkeypatch):
    folder = tmp_path / "mes données [1]"
    (folder / "é").mkdir(parents=True)
    data.to_netcdf(folder / "é" / "a b.nc")
    text = "meta: {roots: [absent, é]}\r\nnear: {uri: a *.nc}\r\nhome: {uri: ~/é/a b.nc}\r\n"
    (folder / "catalog.yaml").write_bytes(text.encode("utf-8-sig"))
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    catalog = xg.Catalog(Path(folder.name, "catalog.yaml"))
    monkeypatch.chdir(folder / "é")
    assert list(catalog) == ["near", "home"]
    for name in catalog:
        xr.testing.assert_equal(catalog.open(name), data)


def test_masks_nodata_before_converting_and_adds_a_stated_projection(data, opened, tmp_path):
    data.pr[0], data.tas[1] = -9999, 9.96921e36
    data.astype("f4").to_netcdf(tmp_path / "a.nc")
    result = opened(
        "uri: a.nc, data_adapter: {unit_mult: {pr: 2}},"
        "metadata: {nodata: {pr: -9999, tas: 9.97e36}, crs: 3035}"
    )
    assert np.flatnonzero(result.pr.isnull().any(["lat", "lon"])).tolist() == [0]
    assert np.flatnonzero(result.tas.isnull().any(["lat", "lon"])).tolist() == [1]
    assert result.pr.crs.attrs["grid_mapping_name"] == "lambert_azimuthal_equal_area"


@given(
    st.integers(1, 2100),
    st.integers(1, 12),
    st.sampled_from(["noleap", "360_day"]),
    st.sampled_from([0, 0.5]),
)
def test_months_since_counts_calendar_months(year, month, calendar, offset):
    attrs = {"units": f"months since {year}-{month}-1 00:00:00", "calendar": calendar}
    time = xr.decode_cf(
        sources._count_in_days(xr.Dataset(coords={"time": ("time", np.arange(30) + offset, attrs)}))
    ).time
    np.testing.assert_array_equal(12 * time.dt.year + time.dt.month, 12 * year + month + np.arange(30))
    assert set(time.dt.day.values) <= ({15, 16} if offset else {1})


@pytest.mark.parametrize(
    ("stored", "whole_time"), [(None, True), ((100, 2, 2), True), ((10, 2, 2), True), ((1, 40, 40), False)]
)
def test_chunks_hold_all_of_time_unless_that_means_reading_everything(
    stored, whole_time, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 2**16)
    array = xr.DataArray(np.ones((100, 40, 40)), {"time": np.arange(100)}, ["time", "y", "x"], "v")
    array.to_netcdf(tmp_path / "a.nc", encoding={"v": {"chunksizes": stored}})
    chunks = opened("uri: a.nc").v.data.chunksize
    assert (chunks[0] == 100) == whole_time
    assert 8 * np.prod(chunks) <= 2**17
    assert not np.mod(chunks, stored or 1).any()


@pytest.mark.parametrize("how", ["renamed over", "copied over", "Zarr, chunks rewritten"])
def test_a_source_that_was_replaced_gives_its_new_values(how, data, opened, tmp_path):
    path, new = tmp_path / ("a.zarr" if "Zarr" in how else "a.nc"), (data[["pr"]] - 1).drop_attrs()
    data[["pr"]].to_zarr(path, consolidated=False) if "Zarr" in how else data[["pr"]].to_netcdf(path)
    earlier = opened(f"uri: {path.name}")  # which stays open
    np.testing.assert_array_equal(earlier.pr, data.pr)
    if "Zarr" in how:
        zarr.open_array(path / "pr", mode="r+")[...] = new.pr.values
    else:
        new.to_netcdf(tmp_path / "new.nc")
        (os.replace if how == "renamed over" else shutil.copyfile)(tmp_path / "new.nc", path)
    later = opened(f"uri: {path.name}")
    np.testing.assert_array_equal(later.pr, new.pr)
    assert later.pr.data.name != earlier.pr.data.name  # by which a cluster knows what it holds


def test_dask_names_change_only_with_the_file(data, opened, tmp_path):
    data.to_netcdf(tmp_path / "a.nc")
    first = opened("uri: a.nc").pr.data.name
    assert opened("uri: a.nc").pr.data.name == first
    os.utime(tmp_path / "a.nc", (0, 0))
    assert opened("uri: a.nc").pr.data.name != first


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("url: a.nc", "Unknown key 'url'. Did you mean 'uri'"),
        (
            "uri: a.nc, data_adapter: {unit_mul: {}}",
            "source.data_adapter: Unknown key 'unit_mul'.*'unit_mult'",
        ),
        ("uri: a.nc, placeholders: {}", "Unknown key 'placeholders'"),
        ("uri: a.nc, metadata: {no_data: 0}", "Did you mean 'nodata'"),
        ("uri: a.nc, metadata: {crs: flat}", "EPSG"),
        ("uri: a.nc, driver: rasterio", "Unknown driver 'rasterio'"),
        ("uri: a.nc, driver: {options: {preprocess: x}}", "Unknown option 'preprocess'"),
        ("driver: {name: drought, options: {nlat: 3}}", "Did you mean 'n_lat'"),
        ("driver: netcdf", "'uri' is missing"),
        ("uri: a.nc, uri: b.nc", "line 1: the key 'uri' is given twice"),
        ("uri: *.nc", "in quotes"),
        ("uri: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("uri: &a [*a]", "aliases"),
        ("uri: a.nc, data_adapter: {rename: {tass: t}}", "Did you mean 'tas'"),
        ("uri: a.nc, data_adapter: {rename: {tas: pr}}", "Two variables"),
        (
            "uri: a.nc, data_adapter: {rename: {pr: rain}, unit_mult: {pr: 2}}",
            "Unknown variable to convert 'pr'",
        ),
        ("uri: a.nc, data_adapter: {unit_mult: {pr: 1/24}}", "unit_mult.pr: It should be a valid number"),
        ("uri: b*.nc", "No file matches"),
        ("uri: catalog.yaml", "Cannot read .* as a NetCDF file"),
        ("uri: .", "folder"),
    ],
)
def test_mistakes_get_one_line(entry, message, data, opened, tmp_path):
    data.to_netcdf(tmp_path / "a.nc")
    with pytest.raises((ValueError, OSError), match=message) as caught:
        opened(entry)
    assert "\n" not in str(caught.value)


def test_the_top_level_catalog(data, tmp_path):
    catalog = xg.Catalog(shutil.copy(ROOT / "data_catalog.yaml", tmp_path))
    demo = xg.Catalog(ROOT / "xaihydro_grid" / "cli" / "demo" / "data_catalog.yaml")
    assert catalog.sources["water_balance"] == demo.sources["water_balance"]
    expected = xg.datasets.water_balance(**demo.sources["water_balance"].driver.options)
    xr.testing.assert_identical(catalog.open("water_balance"), expected)
    assert set(catalog.open("drought")) == set(xg.datasets.drought())

    (tmp_path / "data" / "cmip6").mkdir(parents=True)
    for name in data:
        data[[name]].to_netcdf(
            tmp_path / f"data/cmip6/{name}_Amon_ACCESS-ESM1-5_historical_r1i1p1f1_gn_2000.nc"
        )
    cmip6 = catalog.open("cmip6_historical")
    np.testing.assert_allclose(cmip6.temperature, data.tas - 273.15)
    assert cmip6.precipitation.units == "mm d-1"
    with pytest.raises(ValueError, match="Did you mean 'drought'"):
        catalog.open("draught")
