"""What netCDF4 masks is missing, fill values are caught, and real extremes are data."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import Ridge
from support import grid

import xaihydro_grid as xg
from xaihydro_grid.labels.units import same_units, udunits

MARKS = {
    "range": ("f4", {"valid_range": np.float32([2, 60])}),
    "minimum": ("i4", {"valid_min": np.int32(-5)}),
    "packed": ("u1", {"valid_range": np.uint8([0, 100]), "scale_factor": 0.1, "_FillValue": np.uint8(255)}),
    "packed in float32": (
        "i2",
        {"valid_max": np.int16(77), "scale_factor": np.float32(0.013), "add_offset": np.float32(273.15)},
    ),
    "negative scale": ("i2", {"valid_min": np.int16(3), "scale_factor": -0.5}),
    "unsigned": (
        "i1",
        {"_Unsigned": "true", "valid_range": np.int8([1, -20]), "missing_value": np.int8(-60)},
    ),
    "several": ("i2", {"missing_value": np.int16([7, 8]), "_FillValue": np.int16(9)}),
    "unwritten floats": ("f4", {}),
    "unwritten integers": ("i2", {"scale_factor": 0.5}),
}
READERS = {
    "ours": xg.open_dataset,
    "xarray": xr.open_dataset,
    "loaded": xr.load_dataset,
    "chunked": lambda path: xr.open_mfdataset([path]),
}


def write(path, dtype, attrs):
    """Every value of a byte, and then a time step that was never written."""
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", 3)
        file.createDimension("cell", 128)
        file.createVariable("time", "i4", "time")[:] = range(3)
        variable = file.createVariable("v", dtype, ("time", "cell"), fill_value=attrs.get("_FillValue"))
        variable.set_auto_maskandscale(False)
        variable.setncatts({key: value for key, value in attrs.items() if key != "_FillValue"})
        variable[:2] = np.arange(-128, 128).astype(dtype).reshape(2, -1)
    with netCDF4.Dataset(path) as file:
        return file["v"][:].astype(float).filled(np.nan)


@pytest.mark.filterwarnings("ignore:.*multiple fill values")
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("mark", MARKS)
def test_what_netcdf4_masks_is_masked(mark, reader, tmp_path, no_compute):
    expected = write(tmp_path / "a.nc", *MARKS[mark])
    assert 0.05 < np.isnan(expected).mean() < 0.9
    with no_compute():
        X = xg.predictors(READERS[reader](tmp_path / "a.nc").v[:, 1:])
    np.testing.assert_allclose(X[..., 0], expected[:, 1:], rtol=1e-6)


def test_targets_and_analyses_are_masked_too(tmp_path):
    expected = write(tmp_path / "a.nc", *MARKS["packed"])
    stored = xr.open_dataset(tmp_path / "a.nc").v
    X = xg.predictors({"one": xr.ones_like(stored).drop_encoding()})
    cube = xg.explain(lambda rows: rows[:, 0], X, stored, methods=[xg.SHAP()])
    np.testing.assert_allclose(cube.observed, expected)
    mean = xg.regional_mean(stored[1], area=xr.DataArray(np.ones(128), dims="cell"))
    np.testing.assert_allclose(mean, np.nanmean(expected[1]))


@pytest.mark.parametrize("reader", READERS)
def test_a_range_does_not_outlive_a_change_of_units(reader, tmp_path):
    expected = write(tmp_path / "a.nc", "f4", {"valid_range": np.float32([-128, 127])})[:2] * 1000
    stored = READERS[reader](tmp_path / "a.nc").v[:2]
    np.testing.assert_array_equal(xg.predictors(stored * 1000)[..., 0], expected)
    stored *= 1000
    np.testing.assert_array_equal(xg.predictors(stored)[..., 0], expected)


def test_a_range_that_no_packed_value_can_equal_is_in_the_units_of_the_data(tmp_path):
    with pytest.warns(UserWarning, match="valid_range not used"):
        write(tmp_path / "a.nc", "i2", {"valid_range": [270.5, 280.5], "add_offset": 273.0})
    assert np.unique(xg.open_dataset(tmp_path / "a.nc").v)[:-1].tolist() == list(range(271, 281))


@pytest.mark.parametrize("chunks", [None, {"lat": 1, "lon": 1}])
def test_real_extremes_are_data(chunks):
    _, y = grid()
    depth = xr.full_like(y[0], -999).where(y.lat < 0, -200 * np.arange(1, 5))
    data = xr.Dataset({"heat": (5e20 + 1e20 * y).where(y < 3, 1e20), "depth": depth.drop_vars("time")})
    X = xg.predictors(data.chunk(chunks) if chunks else data)
    cube = xg.explain(xg.fit(Ridge(), X, data.heat), X, data.heat, methods=[xg.SHAP(X[:9])])
    np.testing.assert_array_equal(cube.feature_value, data.to_dataarray().transpose(..., "variable"))
    joined = xr.concat([X, X[..., :1].assign_coords(feature=["mine"])], "feature").where(y > 0.1)
    assert xg.fit(Ridge(), joined, y).predict(joined).notnull().any()


@pytest.mark.parametrize("fill", [-999, -9999, 1e20, 9.999e20, 1e24, -9e33, 9.97e36])
def test_fill_values_are_still_caught(fill):
    _, y = grid()
    with pytest.raises(ValueError, match=r"'rain' holds .* undeclared fill value"):
        xg.predictors({"rain": y.where(y < 3, fill)})
    if fill != 1e24:
        with pytest.raises(ValueError, match="'height' holds"):
            xg.predictors({"rain": y, "height": (y[0] - 2).where(y.lat < 0, fill)})


def test_a_valid_range_vouches_for_what_it_takes_in():
    X, y = grid()
    level = y.where(y < 3, -999)
    with pytest.raises(ValueError, match="valid_min"):
        xg.fit(Ridge(), X, level.assign_attrs(valid_min=0))
    level.attrs["valid_min"] = -1000
    X = xg.predictors({"level": level})
    assert xg.fit(Ridge(), X, level).predict(X).min() < -900


@pytest.mark.parametrize(
    "spellings",
    [
        ["kg m-2 s-1", "kg/(m2*s)", "kg m**-2 s**-1", "kg/m^2/s", "kg.m-2.s-1"],
        ["mm d-1", "mm/day", "millimeters per day"],
        ["degC", "°C", "C", "degrees C", "degree_Celsius"],
        ["K d-1", "degC/day", "Kelvin/day"],
        ["hPa", "mb", "millibars", "100 Pa"],
        ["1", "none", "fraction", "m3 m-3", "(0 - 1)"],
        ["gC m-2", "g C m-2", "gC/m2"],
        ["mm (3 h)-1", "mm/(3 hours)"],
    ],
)
def test_spellings_of_one_unit(spellings):
    assert all(same_units(spellings[0], other) and same_units(other, spellings[0]) for other in spellings)


@pytest.mark.parametrize(
    "pair",
    [
        ("Mg", "mg"),
        ("K", "degC"),
        ("degF", "degC"),
        ("%", "1"),
        ("mm month-1", "mm d-1"),
        ("gC m-2", "gN m-2"),
        ("gC m-2", "gC km-2"),
        ("1e-3 kg", "kg"),
        ("9**9**9**9", "1"),
        ("m)", "m"),
    ],
)
def test_different_units(pair):
    assert not same_units(*pair)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("mm/day", "mm/day"),
        ("(mm d-1)/(Celsius)", "(mm d-1)/(Celsius)"),
        ("C", "degC"),
        ("gC m-2 year-1", "g m-2 year-1"),
        ("m of water equivalent", "m"),
        ("gpm", "m"),
        ("log(mm d-1)", "1"),
        ("elev_units", None),
    ],
)
def test_units_as_udunits_spells_them(given, written):
    assert udunits(given) == written


def test_a_background_from_a_file_loses_its_flags(tmp_path):
    X = grid()[0][..., :1]
    rows = xr.DataArray([[1.0], [3], [254]], dims=["sample", "feature"], attrs={"valid_max": 100.0})
    rows.to_netcdf(tmp_path / "rows.nc")
    cube = xg.explain(lambda rows: rows[:, 0], X, methods=[xg.SHAP(xr.load_dataarray(tmp_path / "rows.nc"))])
    np.testing.assert_allclose(cube.shap_base, 2)
