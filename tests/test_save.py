"""What is saved comes back, to us, to plain xarray and to CDO."""

import json
import pickle
import re
import shutil
import subprocess
import time

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from storage_cubes import BLOCKS, calls, make_cube

import xaihydro_grid as xg
from xaihydro_grid.grid.provenance import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("error", "ignore:numpy.ndarray size changed")


@pytest.fixture(params=["cube.zarr", "cube.nc"])
def path(request, tmp_path):
    return tmp_path / request.param


def assert_round_trip(data, path):
    xg.save(data, path)
    expected = (data.to_dataset() if isinstance(data, xr.DataArray) else data).compute()
    with xg.open_cube(path) as found:
        xr.testing.assert_identical(found.compute(), expected)
        assert list(found.data_vars) == list(expected.data_vars)
        for name, variable in expected.variables.items():
            assert found[name].dtype == variable.dtype, name


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap"])
def test_a_cube_comes_back_identical(path, calendar):
    assert_round_trip(make_cube(calendar=calendar), path)
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]


def test_opening_is_lazy_and_keeps_the_blocks(path, no_compute):
    cube = make_cube()
    xg.save(cube, path)
    with no_compute(), xg.open_cube(path) as found:
        assert found.chunks == cube.chunks
        assert found.status.flag_values.dtype == "int8"


def test_each_block_is_computed_once(path, tmp_path):
    cube = make_cube(tmp_path)
    xg.save(cube.assign(mean=cube.shap.mean(), by_time=cube.prediction.mean(["lat", "lon"])), path)
    assert calls(tmp_path) == BLOCKS


DERIVED = {
    "in memory": lambda cube: cube.compute(),
    "ragged": lambda cube: cube.isel(lat=slice(1, None), lon=[6, 1, 2, 3]),
    "one cell": lambda cube: cube.isel(lat=3, lon=3),
    "one feature": lambda cube: cube.shap.sel(feature="température"),
    "one step": lambda cube: cube.isel(time=0),
    "no steps": lambda cube: cube.isel(time=[]),
    "scalar": lambda cube: cube.shap.max(),
    "boolean": lambda cube: cube.shap > 0,
    "half precision": lambda cube: cube.shap.astype("float16"),
    "mixed chunks": lambda cube: cube.assign(
        shap=cube.shap.chunk(time=3, lat=5), status=cube.status.compute()
    ),
    "transposed": lambda cube: cube.transpose("feature", "lon", "time", "lat"),
    "seasons": lambda cube: cube.shap.compute().groupby("time.season").mean(),
    "dates": lambda cube: cube.prediction.compute().idxmax("time"),
    "names": lambda cube: cube.shap.isel(time=0).compute().idxmax("feature").rename("leader"),
    "stacked": lambda cube: cube.stack(cell=["lat", "lon"]),
    "awkward names": lambda cube: cube.shap.to_dataset("feature").assign(P_PET=1, Rain=2),
    "lazy labels": lambda cube: cube.assign_coords(area=(("lat", "lon"), da.ones((6, 7), chunks=3))),
    "durations": lambda cube: cube.assign_coords(lead=pd.Timedelta("6h")).assign(
        spell=cube.prediction.assign_attrs(units="days")
    ),
    "months since": lambda cube: cube.assign_coords(
        time=("time", range(10), {"units": "months since 1895-01"})
    ),
    "standard cftime": lambda cube: cube.convert_calendar("standard", use_cftime=True),
    "seconds": lambda cube: cube.assign_coords(time=cube.time.values.astype("M8[s]") + np.arange(10)),
}


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_derived_results_come_back_identical(path, derive):
    assert_round_trip(derive(make_cube()), path)
    xr.open_dataset(path).close()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=25)
@given(
    attrs=st.dictionaries(st.text(max_size=6), VALUES, max_size=4), suffix=st.sampled_from([".nc", ".zarr"])
)
def test_any_attributes_come_back(tmp_path_factory, attrs, suffix):
    data = xr.Dataset({"a": ("x", [1.0], attrs)}, attrs=attrs)
    assert_round_trip(data, tmp_path_factory.mktemp("attrs") / f"cube{suffix}")


def test_an_opened_cube_can_be_sent_to_a_worker(path):
    xg.save(make_cube(), path)
    with xg.open_cube(path) as cube:
        sent = pickle.dumps(cube)
    with pickle.loads(sent) as received:
        xr.testing.assert_identical(received, make_cube())


def test_labels_of_bytes_are_saved_as_text(path):
    names = np.array(["Zürich".encode(), b"Bern"])
    xg.save(xr.DataArray([1.0, 2], {"station": names, "crs": np.bytes_(b"")}, ["station"], "flow"), path)
    with xg.open_cube(path) as saved:
        assert (saved.station.values.tolist(), saved.crs.item()) == (["Zürich", "Bern"], "")


def test_packing_and_valid_range_are_not_inherited(path):
    cube = make_cube()
    cube.shap.attrs["valid_range"] = [200.0, 350.0]
    cube.shap.encoding = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 295.0, "chunks": (1, 1, 1, 1)}
    xg.save(cube, path)
    with xg.open_cube(path) as found:
        np.testing.assert_array_equal(found.shap, cube.shap)
        assert "valid_range" not in found.shap.attrs
    assert "valid_range" in cube.shap.attrs
    if path.suffix == ".nc":
        with netCDF4.Dataset(path) as file:
            assert file["shap"][:].count() == cube.shap.count()


def test_plain_xarray_selects_features_by_name(path):
    cube = make_cube()
    xg.save(cube, path)
    with xr.open_dataset(path) as plain:
        xr.testing.assert_equal(plain.shap.sel(feature="P/PET"), cube.shap.sel(feature="P/PET"))
        assert json.loads(plain.provenance)["seed"] == 0


@pytest.mark.skipif(not shutil.which("cdo"), reason="cdo is not installed")
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_cdo_computes_on_the_shap_cube(tmp_path, calendar):
    cube = make_cube(calendar=calendar)
    xg.save(cube, tmp_path / "cube.nc")
    subprocess.run(["cdo", "-s", "timmean", "-selname,shap", "cube.nc", "mean.nc"], cwd=tmp_path, check=True)
    with xr.open_dataset(tmp_path / "mean.nc") as result:
        expected = cube.shap.compute().mean("time").transpose("feature", ...)
        np.testing.assert_allclose(result.shap.squeeze(), expected, atol=1e-6)
        np.testing.assert_array_equal(result.lat, cube.lat)


def test_a_run_that_explains_nothing_is_an_error(path):
    with pytest.raises(ValueError, match=r"(?i)no cell"):
        xg.save(make_cube().isel(lat=slice(2), lon=slice(2)), path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (xr.DataArray([1]), "a.nc", "needs a name"),
        (xr.Dataset(), "a.csv", r"\.zarr or \.nc"),
        (xr.Dataset(), "s3://bucket/a.zarr", "not a local path"),
        (xr.Dataset({"a": ("x", np.array([{}, {}]))}), "a.zarr", "'a' holds dict"),
        ([1], "a.nc", "not list"),
    ],
)
def test_what_cannot_be_saved_is_refused(tmp_path, monkeypatch, data, name, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        xg.save(data, name)
    assert not list(tmp_path.iterdir())


def test_only_whole_cubes_open(path):
    with pytest.raises(FileNotFoundError, match="no cube"):
        xg.open_cube(path)
    xg.save(make_cube(), path)
    file = path / "zarr.json" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(ValueError, match="damaged"):
        xg.open_cube(path)


def test_a_newer_format_is_refused(tmp_path):
    xg.save(make_cube(), tmp_path / "cube.nc")
    with netCDF4.Dataset(tmp_path / "cube.nc", "a") as file:
        file.xaihydro_grid_format = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="Upgrade"):
        xg.open_cube(tmp_path / "cube.nc")


def test_a_lost_chunk_does_not_pass_for_ocean(tmp_path):
    xg.save(make_cube(), tmp_path / "cube.zarr")
    (tmp_path / "cube.zarr" / "shap" / "c.0.1.1.0").unlink()
    with pytest.raises(OSError, match=r"shap/c\.0\.1\.1\.0 is missing"):
        xg.open_cube(tmp_path / "cube.zarr").compute()


def test_the_progress_bar_goes_to_standard_error(path, capsys):
    xg.save(make_cube(), path, progress=True)
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


def test_a_log_gets_one_line_for_each_percent(path, capsys):
    cube = make_cube()
    slow = cube.prediction.data.map_blocks(
        lambda block: time.sleep(0.3) or block, meta=cube.prediction.data._meta
    )
    xg.save(cube.prediction.copy(data=slow)[:, :2, :4], path, progress=True)
    log = capsys.readouterr().err
    percents = re.findall(r"\d+%", log)
    assert len(set(percents)) == len(percents) == log.count("\n")
    assert "\r" not in log
