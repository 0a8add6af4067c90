"""Files in the forms that users bring: each opens through the catalog, and is explained if long enough."""

import zipfile

import cartopy.crs as ccrs
import matplotlib.pyplot as plt
import netCDF4
import numpy as np
import pytest
import xarray as xr
import yaml
from matplotlib.collections import QuadMesh
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg
from xaihydro_grid.labels import axes

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::xarray.SerializationWarning")

# The path, a variable, and its number of time steps.
FILES = {
    "bcsd_obs_netcdf3.nc": ("pr", 12),
    "cal360_annual_lon360.nc": ("air_temperature", 240),
    "cal360_one_var_per_file/*.nc": ("tasmax", 360),
    "cal360_soil_moisture_depth.nc": ("mrsos", 3600),
    "cmip5_noleap_bounds_height.nc": ("tas", 12),
    "cmip6_canesm5_zarr_v2.zip": ("tas", 730),
    "curvilinear_pop_integer_years.nc": ("SST", 68),
    "curvilinear_stageiv.nc": ("Total_precipitation_surface_1_Hour_Accumulation", 23),
    "daymet_lcc_km.nc": ("prcp", 1),
    "era5_new_cds_vietnam/*.nc": ("t2m", 240),
    "era5_packed_level.nc": ("u", 10),
    "lambert_conformal_spartacus.nc": ("tas", 12),
    "member_dim_c3s_atlas.nc": ("pr", 1140),
    "months_since_climdiv.nc": ("PRECT_AL_CD1", 1212),
    "oisst_packed_zlev.nc": ("sst", 1),
    "rotated_pole_hirham.nc": ("pr", 4),
    "rotated_pole_no_latlon_height1.nc": ("tas", 1),
    "station_timeseries.nc": ("pr", 20),
    "ugrid_mesh_rain.nc": ("conv_rain", 72),
}
# The published projections of the files that state no latitude: Daymet's and EURO-CORDEX's.
PROJECTIONS = {
    "daymet_lcc_km.nc": ccrs.Projection("+proj=lcc +lat_1=25 +lat_2=60 +lat_0=42.5 +lon_0=-100 +units=km"),
    "rotated_pole_no_latlon_height1.nc": ccrs.RotatedPole(pole_longitude=-162, pole_latitude=39.25),
}


@pytest.fixture
def source(real_data, tmp_path):
    def open_source(name):
        path = tmp_path / "data_catalog.yaml"
        path.write_text(yaml.safe_dump({"source": {"uri": str(real_data / "awkward" / name)}}))
        return xg.Catalog(path).open("source")

    return open_source


def test_every_file_is_listed(real_data):
    assert {path.name for path in (real_data / "awkward").iterdir()} == {name.split("/")[0] for name in FILES}


@pytest.mark.parametrize("name", FILES)
def test_opens_lazily_with_the_stored_values(name, source, real_data, tmp_path, no_compute):
    variable, steps = FILES[name]
    with no_compute():
        array = source(name)[variable]
    assert array.chunksizes[axes.time_dim(array)] == (steps,)

    if name.endswith(".zip"):
        zipfile.ZipFile(real_data / "awkward" / name).extractall(tmp_path)
        expected = xr.open_zarr(next(tmp_path.glob("*.zarr")))[variable].values
    else:
        for path in (real_data / "awkward").glob(name):
            with netCDF4.Dataset(path) as file:
                if variable in file.variables:
                    expected = file[variable][...].astype(float).filled(np.nan)
    np.testing.assert_allclose(array, expected.reshape(array.shape), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", [name for name, (_, steps) in FILES.items() if steps >= 10])
def test_is_explained_as_least_squares_would(name, source, tmp_path):
    variable, steps = FILES[name]
    y = source(name)[variable]
    time = axes.time_dim(y)
    y = y.isel({dim: slice(None, None, -(-size // 6)) for dim, size in y.sizes.items() if dim != time})
    X = xg.predictors(y, lags={variable: [1, 2]}).isel(feature=[1, 2])
    model = xg.fit(LinearRegression(), X, y, cv=None, min_samples=8)
    xg.save(xg.explain(model, X, y, methods=[xg.SHAP()], min_samples=8), tmp_path / "cube.nc")

    with xg.open_cube(tmp_path / "cube.nc") as cube:
        assert cube.indexes[time].equals(y.indexes[time])
        assert {key for key in y.coords if y[key].ndim} <= set(cube.coords)
        shap = cube.shap.transpose(..., time, "feature").values.reshape(-1, steps, 2)
    series = y.transpose(..., time).values.reshape(-1, steps).astype(float)
    variety = np.where(np.isfinite(series).all(axis=1), [len(np.unique(each)) for each in series], 0)
    target, found = series[variety.argmax()], shap[variety.argmax()]
    lags = np.column_stack([target[1:-1], target[:-2]])
    lags -= lags.mean(axis=0)
    slopes = np.linalg.lstsq(lags, target[2:] - target[2:].mean())[0]
    assert np.isnan(found[:2]).all()
    np.testing.assert_allclose(found[2:], lags * slopes, atol=1e-3 * target.std())


def stated_position(field, prefix):
    """Each cell's latitude or longitude, told by the coordinate's name alone."""
    names = {
        "lat": "lat latitude tlat y mesh2d_half_levels_face_y",
        "lon": "lon longitude tlong x mesh2d_half_levels_face_x",
    }
    by_name = {str(name).lower(): name for name in field.coords}
    found = next(by_name[name] for name in names[prefix].split() if name in by_name)
    return field[found].broadcast_like(field).transpose(*field.dims).values


@pytest.mark.parametrize("name", [name for name in FILES if name != "months_since_climdiv.nc"])
def test_a_saved_cube_is_mapped_where_its_source_lies(name, source, tmp_path):
    y = source(name)[FILES[name][0]]
    time = axes.time_dim(y)
    y = y.isel({dim: slice(None, None, -(-size // 12)) for dim, size in y.sizes.items() if dim != time})
    y = y.isel({time: slice(-1, None)}).isel(member=0, level=0, missing_dims="ignore").fillna(1)
    doubled = xg.wrap(lambda rows: 2 * rows[:, 0])
    xg.save(xg.explain(doubled, xg.predictors(y), methods=[xg.SHAP()]), tmp_path / "cube.nc")
    with xg.open_cube(tmp_path / "cube.nc") as cube:
        field = cube.prediction.isel({time: 0}).load()
    artist = xg.plot.map(field)
    plt.close()

    given = y.isel({time: 0}).squeeze()
    if name in PROJECTIONS:
        x, y = np.meshgrid(*(given[dim].values.astype(float) for dim in reversed(given.dims)))
        lon, lat, _ = np.moveaxis(ccrs.PlateCarree().transform_points(PROJECTIONS[name], x, y), -1, 0)
    else:
        lon, lat = stated_position(given, "lon"), stated_position(given, "lat")
    if isinstance(artist, QuadMesh):
        corners = artist.get_coordinates()
        around = np.stack([corners[:-1, :-1], corners[1:, :-1], corners[:-1, 1:], corners[1:, 1:]])
        drawn = on_sphere(*np.moveaxis(around, -1, 0)).sum(0)
    else:
        drawn = on_sphere(*artist.get_offsets().T)
    drawn = drawn.reshape(-1, 3) / np.linalg.norm(drawn, axis=-1).reshape(-1, 1)
    closeness = on_sphere(lon, lat).reshape(-1, 3) @ drawn.T
    spacing = np.arccos(np.sort((drawn @ drawn.T).clip(-1, 1))[:, -2]).max()
    assert np.arccos(closeness.max(1).clip(max=1)).max() < spacing / 3
    painted = artist.get_array().ravel()[closeness.argmax(1)]
    np.testing.assert_allclose(painted, 2 * given.values.ravel(), rtol=1e-5)


def on_sphere(lon, lat):
    east, north = np.radians(np.asarray(lon, float)), np.radians(np.asarray(lat, float))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


@pytest.mark.parametrize(
    "name", ["cmip5_noleap_bounds_height.nc", "rotated_pole_hirham.nc", "oisst_packed_zlev.nc"]
)
def test_what_we_open_can_be_written_and_opened_again(name, real_data, tmp_path):
    data = xg.open_dataset(real_data / "awkward" / name)
    data.to_netcdf(tmp_path / "copy.nc")
    xr.testing.assert_allclose(xg.open_dataset(tmp_path / "copy.nc"), data)


def test_months_since_gives_the_months_that_the_file_also_spells_out(source):
    data = source("months_since_climdiv.nc")
    np.testing.assert_array_equal(100 * data.time.dt.year + data.time.dt.month, data.date)


def test_months_stamped_at_different_hours_are_joined(source):
    data = source("era5_new_cds_vietnam/*.nc")
    assert data.sizes["valid_time"] == 240
    assert (data.tp + data.t2m).notnull().all()


def test_the_helper_variable_of_each_file_is_left_out(source):
    assert set(source("cal360_one_var_per_file/*.nc").data_vars) == {"pr", "tasmax", "tasmin"}


def test_a_mesh_gets_the_dates_that_it_keeps_under_another_name(source):
    assert source("ugrid_mesh_rain.nc").time_counter[0] == np.datetime64("2016-01-01T15:05")


def test_bounds_and_grid_mappings_are_coordinates(source):
    assert {"lat_bnds", "lon_bnds", "time_bnds"} <= set(source("cmip5_noleap_bounds_height.nc").coords)
    assert "rotated_pole" in source("rotated_pole_no_latlon_height1.nc").tas.coords
