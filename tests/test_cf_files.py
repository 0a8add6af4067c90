"""What we write is valid CF that GDAL can place; and GRIB and GeoTIFF can be read."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from compliance_checker.suite import CheckSuite
from sklearn.linear_model import PoissonRegressor, Ridge
from support import grid

import xaihydro_grid as xg

_, TARGET = grid(n_times=40)
X_AXIS, Y_AXIS = 4000 + 5.0 * np.arange(4), 3000 - 5.0 * np.arange(3)
ROTATED = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 39.25,
    "grid_north_pole_longitude": -162.0,
}


def on_axes(x, y, mapping, **attrs):
    data = TARGET.rename(lat="y", lon="x")
    return data.assign_coords(x=("x", x, attrs), y=("y", y, attrs), spatial_ref=((), 0, mapping))


def place_in(crs):
    """The latitude and longitude of the third row's second cell."""
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(4005e3, 2990e3)[::-1]


GRIDS = {
    "bare": lambda: TARGET.transpose("lon", "time", "lat"),
    "projected": lambda: on_axes(1000 * X_AXIS, 1000 * Y_AXIS, {"spatial_ref": pyproj.CRS(3035).to_wkt()}),
    "kilometres": lambda: on_axes(X_AXIS, Y_AXIS, pyproj.CRS(3413).to_cf(), units="km"),
    "raster": lambda: on_axes(
        np.arange(4.0), np.arange(3.0), pyproj.CRS(4326).to_cf() | {"GeoTransform": "9 9 0 9 0 9"}
    ),
    "rotated": lambda: on_axes(np.arange(4.0), np.arange(3.0), ROTATED),
    "Greenwich": lambda: TARGET.assign_coords(lon=np.array([0, 10, 20, 350], "u2")).chunk(lon=3),
    "dateline": lambda: TARGET.assign_coords(lon=np.array([160.1, 170.1, -179.9, -169.9], "f4")),
    "members": lambda: TARGET.convert_calendar("noleap").expand_dims(member=["r1", "r2"], axis=3),
    "gauges": lambda: (
        TARGET.stack(gauge=["lat", "lon"])
        .reset_index("gauge")
        .assign_coords(gauge=np.arange(12) * 5 % 12, cell_area=("gauge", np.ones(12), {"units": "acres"}))
    ),
    "years": lambda: TARGET.assign_coords(time=np.arange(1950, 1990)),
}


def cube_of(target, methods=(), estimator=None):
    target = target.assign_attrs(units="gC m-2 d-1")
    X = xg.predictors({"a": target.assign_attrs(units="C"), "b": target**2}, rolling={"a": {2: "sum"}})
    model = xg.fit(estimator or Ridge(), X, target, cv=None)
    return xg.explain(model, X, target, methods=[xg.SHAP(), *methods], rng=0)


def assert_compliant(result, path):
    """No error or warning from the checker, for the version that the file declares; and nothing lost."""
    xg.save(result, path, overwrite=True)
    suite = CheckSuite()
    suite.load_all_available_checkers()
    with suite.load_dataset(str(path)) as file:
        version = file.Conventions.replace("CF-", "cf:")
        checks, errors = suite.run_all(file, [version], skip_checks=[])[version]
    assert not errors
    assert [check.msgs for check in checks if check.weight > 1 and check.value[0] < check.value[1]] == []
    with xg.open_cube(path) as saved:
        xr.testing.assert_identical(saved, result if isinstance(result, xr.Dataset) else result.to_dataset())


@pytest.mark.parametrize("name", GRIDS)
def test_cubes_and_maps_on_any_grid_are_valid_cf(name, tmp_path):
    cube = cube_of(GRIDS[name]())
    for result in (cube, xg.trend(cube)):
        assert_compliant(result, tmp_path / "a.nc")


def test_every_method_and_analysis_writes_valid_cf(tmp_path):
    methods = [xg.ALE(), xg.PDP(), xg.LIME(), xg.BreakDown(), xg.PermutationImportance(), xg.Residuals()]
    cube = cube_of(TARGET, [*methods, xg.SHAPInteractions(), xg.Importance("pearson")])
    maps = [xg.dominant_driver(cube), xg.sensitivity(cube), xg.significant(cube), xg.driver_share(cube)]
    others = [xg.events(cube), xg.sensitivity(cube.sel(feature="a")), cube.shap.count("time")]
    linked = cube_of(TARGET[:, :1], estimator=PoissonRegressor())
    for result in [cube, linked, xg.composite(cube), xg.regional_mean(cube), *maps, *others]:
        assert_compliant(result, tmp_path / "a.nc")


def test_units_are_written_as_udunits_and_their_spelling_is_kept(tmp_path):
    xg.save(xg.sensitivity(cube_of(TARGET).sel(feature="a")), tmp_path / "a.zarr")
    attrs = xr.open_zarr(tmp_path / "a.zarr").sensitivity.attrs
    assert (attrs["units"], attrs["original_units"]) == ("(g m-2 d-1)/(degC)", "(gC m-2 d-1)/(C)")


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL is not installed")
@pytest.mark.parametrize("name", ["bare", "projected", "kilometres", "raster", "rotated", "Greenwich"])
def test_gdal_finds_each_value_where_we_do(name, tmp_path):
    cube = cube_of(GRIDS[name]())
    lat, lon = {
        "bare": (60, 0),
        "projected": place_in(3035),
        "kilometres": place_in(3413),
        "raster": (2, 1),
        "Greenwich": (60, -10),
        "rotated": (52.74, 19.65),
    }[name]
    for result in (cube.isel(time=[9]), cube.prediction.isel(time=9)):
        xg.save(result, tmp_path / "a.nc", overwrite=True)
        command = ["gdallocationinfo", "-valonly", "-wgs84", "NETCDF:a.nc:prediction", str(lon), str(lat)]
        found = subprocess.check_output(command, cwd=tmp_path, text=True)
        assert float(found) == pytest.approx(float(xg.nearest(cube, lat=lat, lon=lon).prediction[9]))


def test_geotiffs_are_joined_by_the_dates_in_their_names(tmp_path):
    import rioxarray  # noqa: F401  adds .rio

    raster = on_axes(1000 * X_AXIS, 1000 * Y_AXIS, pyproj.CRS(3035).to_cf()).drop_attrs(deep=False)[:3]
    stored = (100 * raster).astype("i2").where(raster < 2, -1).rename(None)
    for step in stored:
        step = step.assign_attrs(scale_factor=0.01, _FillValue=-1)
        step.rio.to_raster(tmp_path / f"ndvi_{step.time.dt.strftime('%Y%m%d').item()}.tif")
    stored[0].rio.to_raster(tmp_path / "height.tif")
    data = xg.open_dataset(tmp_path / "*.tif")
    assert data.height.dims == ("y", "x")
    assert data.indexes["time"].equals(raster.indexes["time"])
    np.testing.assert_allclose(data.ndvi, raster.where(raster < 2), atol=0.01)
    lat, lon = place_in(3035)
    assert xg.nearest(data, lat=lat, lon=lon).height == stored[0, 2, 1]


def test_grib_is_read_at_the_times_that_it_is_valid_for(tmp_path):
    import eccodes

    values = np.arange(4 * 31 * 16.0).reshape(4, 31, 16)
    with (tmp_path / "forecast").open("wb") as file:
        for k, (day, step) in enumerate([(1, 12), (1, 24), (2, 12), (2, 24)]):
            for name in ("2t", "10u"):
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
                keys = {"dataDate": 20010100 + day, "dataTime": 0, "step": step, "shortName": name}
                eccodes.codes_set_key_vals(message, keys)
                eccodes.codes_set_values(message, values[k].ravel())
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)
    data = xg.open_dataset(tmp_path / "forecast")
    assert data.indexes["valid_time"].equals(pd.date_range("2001-01-01 12:00", periods=4, freq="12h"))
    np.testing.assert_allclose(xg.predictors(data[["t2m", "u10"]]), np.stack([values] * 2, -1), atol=0.1)
    assert [path.name for path in tmp_path.iterdir()] == ["forecast"]


@pytest.mark.parametrize(("name", "library"), [("a.grib2", "cfgrib"), ("a.TIF", "rioxarray")])
def test_a_missing_reader_is_named(name, library, tmp_path, monkeypatch):
    (tmp_path / name).write_bytes(b"something else")
    with pytest.raises(OSError, match="Cannot read"):
        xg.open_dataset(tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}"):
        xg.open_dataset(tmp_path / name)


def test_paths_expand_the_home_folder_and_variables(tmp_path, monkeypatch):
    TARGET.to_netcdf(tmp_path / "a.nc")
    TARGET.rename("other").to_netcdf(tmp_path / "$b.nc")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FOLDER", str(tmp_path))
    (tmp_path / "c.yaml").write_text(
        "meta: {roots: [$ELSEWHERE, $FOLDER]}\ns: {uri: ['${FOLDER}/a.*', $b.nc]}"
    )
    assert list(xg.Catalog("$FOLDER/c.yaml").open("s")) == ["runoff", "other"]
    assert list(xg.open_dataset(["~/a.nc", "$FOLDER/a.nc"])) == ["runoff"]
    with pytest.raises(ValueError, match="needs the environment variable ELSEWHERE"):
        xg.open_dataset("$ELSEWHERE/*.nc")
    (tmp_path / "$real").mkdir()
    xg.save(TARGET, "$FOLDER/saved.nc")
    xg.save(xg.open_cube(tmp_path / "saved.nc"), tmp_path / "$real" / "new" / "copy.nc")
    assert (tmp_path / "$real" / "new" / "copy.nc").exists()


def test_a_job_reads_dates_paths_and_static_masks_as_meant(tmp_path, monkeypatch):
    from click.testing import CliRunner

    from xaihydro_grid.cli import main

    xr.Dataset({"rain": TARGET, "flow": 2 * TARGET}).to_netcdf(tmp_path / "data.nc")
    (TARGET[:1] > 1).astype("i1").assign_coords(time=[pd.Timestamp("1850")]).rename("land").to_netcdf(
        tmp_path / "mask.nc"
    )
    monkeypatch.setenv("SCRATCH", str(tmp_path))

    def run(end):
        job = {
            "data": "$SCRATCH/*.nc",
            "predictors": "rain",
            "target": "flow",
            "model": "Ridge",
            "methods": "SHAP",
        }
        job |= {"period": [2000, end], "where": {"mask": "land"}, "area": "land"}
        job |= {"output": "$SCRATCH/out/a.zarr", "figures": False, "report": False}
        (tmp_path / "job.yaml").write_text(json.dumps(job))
        return CliRunner().invoke(main, ["run", str(tmp_path / "job.yaml")]).output

    assert "2002.1 is no date" in run(2002.10)
    assert "30 time steps" in run(20020630)
    counts = xg.open_cube("$SCRATCH/out/a.zarr").prediction.count("time")
    np.testing.assert_array_equal(counts, 30 * (TARGET[0] > 1))
