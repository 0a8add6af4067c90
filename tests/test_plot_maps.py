"""Maps and Hovmöller plots: where things land, and what the numbers are."""

import json
import warnings

import cartopy.crs as ccrs
import cartopy.io
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from xarray.plot import FacetGrid

import xaihydro_grid as xg
from xaihydro_grid.plot import basemap, labels, tiles
from xaihydro_grid.plot.placement import place

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("cartopy looked for data of its own")

    monkeypatch.setattr(cartopy.io.Downloader, "path", refuse)
    settings = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == settings


def field(attrs=None, **coords):
    values = np.random.default_rng(0).normal(size=[len(values) for values in coords.values()])
    return xr.DataArray(values, coords, list(coords), "shap", attrs)


def opened(path):
    with warnings.catch_warnings(action="ignore"):  # the files name bounds that they do not hold
        data = xr.load_dataset(path, decode_coords="all")
    return max(data.data_vars.values(), key=lambda variable: variable.size)


def assert_painted(mesh, points):
    """Render the map, and compare the pixel at each (lon, lat) with the colour of its value."""
    ax = mesh.axes
    for artist in [*ax.patches, *ax.artists]:  # land, coastlines and the graticule
        artist.remove()
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    for lon, lat, value in points:
        x, y = ax.transData.transform(ax.projection.transform_point(lon, lat, ccrs.PlateCarree()))
        expected = (255,) * 4 if value is None else mesh.to_rgba(value, bytes=True)
        np.testing.assert_allclose(pixels[int(y), int(x)], expected, atol=12, err_msg=f"at {lon}, {lat}")


def texts(figure):
    figure.canvas.draw()
    return " ".join(text.get_text() for text in figure.findobj(plt.Text) if text.get_visible())


@pytest.mark.parametrize(
    "lon",
    [
        np.r_[5:20:10, 345:360:10],
        np.r_[-175:-160:10, 165:180:10],
        np.r_[165:200:10],
        np.r_[0:360:40],
        np.r_[-100, -90, -80, 20, 30, 40],
    ],
    ids=["Greenwich in 0-360", "dateline in ±180", "dateline in 0-360", "global", "two regions"],
)
def test_every_cell_is_painted_at_its_position(lon):
    data = field(lon=lon, latitude=[50.0, 10.0, -30.0])
    cells = [(x + 1, y + 3, data.sel(lon=x, latitude=y).item()) for x in lon for y in data.latitude.values]
    mesh = xg.plot.map(data)
    assert_painted(mesh, cells + [(-30, 10, None)] * (len(lon) == 6))
    if len(lon) == 4:
        assert np.ptp(mesh.axes.get_xlim()) == pytest.approx(40)


@given(st.integers(-360, 360), st.integers(2, 50), st.sampled_from([0, -180]))
def test_a_region_keeps_its_width_in_either_convention(west, count, start):
    lon = np.sort((west + 5.0 * np.arange(count) - start) % 360 + start)
    edges = place(field(lat=[0, 5], lon=lon)).corners[0]
    np.testing.assert_allclose(np.diff(edges), 5)
    assert (edges[0] + 2.5 - west) % 360 == 0


@pytest.mark.parametrize("north", [50, 85], ids=["across the dateline", "round the pole"])
def test_curvilinear_cells_do_not_smear(north):
    x, y = np.meshgrid(*[np.linspace(-15e5, 15e5, 6)] * 2)
    points = ccrs.PlateCarree().transform_points(ccrs.Stereographic(north, 180), x, y)
    data = field(j=range(6), i=range(6))
    data = data.assign_coords(nav_lon=(data.dims, points[..., 0]), nav_lat=(data.dims, points[..., 1]))
    assert_painted(xg.plot.map(data), zip(*points.reshape(-1, 3).T[:2], data.values.flat, strict=True))


@pytest.mark.parametrize(
    "name",
    [
        "awkward/rotated_pole_hirham.nc",
        "awkward/lambert_conformal_spartacus.nc",
        "real/inca_hourly_2012-05.nc",
    ],
)
def test_a_grid_mapping_gives_the_positions_that_the_file_states(real_data, name):
    data = opened(real_data / name).isel(time=0)
    np.testing.assert_allclose(place(data).x, data.lon)
    if "hirham" in name:  # the file misstates the EURO-CORDEX pole, which is why stated positions come first
        data.rotated_pole.attrs.update(grid_north_pole_latitude=39.25, grid_north_pole_longitude=-162)
    cells = place(data.drop_vars(["lat", "lon"]))
    np.testing.assert_allclose(cells.x, data.lon, atol=0.01)
    np.testing.assert_allclose(cells.y, data.lat, atol=0.01)


@pytest.mark.parametrize("false_easting", [400, 400_000])
def test_axes_in_kilometres(false_easting):
    mapping = {
        "grid_mapping_name": "lambert_azimuthal_equal_area",
        "longitude_of_projection_origin": 10,
        "latitude_of_projection_origin": 52,
        "false_easting": false_easting,
    }
    data = field(y=[0, 111.28], x=[400, 500]).assign_coords(crs=((), 0, mapping))
    data.x.attrs["units"] = "km"
    cells = place(data)
    np.testing.assert_allclose([cells.x[:, 0], cells.y[:, 0]], [[10, 10], [52, 53]], atol=0.001)


@pytest.mark.parametrize(
    ("name", "lon", "lat"),  # a place near the middle of each file's region
    [
        ("bcsd_obs_netcdf3", -80, 35),
        ("cal360_annual_lon360", -90, 37.5),
        ("cmip5_noleap_bounds_height", 0, 0),
        ("curvilinear_pop_integer_years", -95, -5),
        ("curvilinear_stageiv", -77.8, 35),
        ("daymet_lcc_km", -105.6, 38.6),
        ("era5_packed_level", 6, 51),
        ("oisst_packed_zlev", 0, 0),
        ("rotated_pole_no_latlon_height1", 10.2, 49.7),
    ],
)
def test_real_grids_are_mapped_over_their_regions(real_data, name, lon, lat):
    data = opened(real_data / "awkward" / f"{name}.nc").isel(time=0, level=0, missing_dims="ignore")
    ax = xg.plot.map(data).axes
    middle = ccrs.PlateCarree().transform_point(np.mean(ax.get_xlim()), np.mean(ax.get_ylim()), ax.projection)
    assert middle == pytest.approx((lon, lat), abs=1)


@pytest.mark.parametrize("name", ["station_timeseries", "ugrid_mesh_rain", "member_dim_c3s_atlas"])
def test_stations_meshes_and_far_apart_cells_are_points(real_data, name):
    data = opened(real_data / "awkward" / f"{name}.nc")
    data = data.isel(time=-1, time_counter=-1, member=0, missing_dims="ignore").fillna(0)
    lon = next(c for c in data.coords.values() if c.attrs.get("standard_name") == "longitude")
    points = xg.plot.map(data)
    assert isinstance(points, PathCollection)
    np.testing.assert_allclose(points.get_offsets()[:, 0] % 360, lon.astype(float) % 360)
    np.testing.assert_array_equal(points.get_array(), data.values.ravel())


def test_a_grid_without_a_mapping_gets_plain_axes(real_data):
    ax = xg.plot.map(opened(real_data / "real/lisflood_po/dis.nc").isel(time=0)).axes
    assert not hasattr(ax, "projection")
    assert (ax.get_xlim(), ax.get_xlabel()) == ((4_050_000, 4_450_000), "x (Meter)")


def test_plain_axes_get_coastlines_in_degrees():
    _, ax = plt.subplots()
    assert xg.plot.map(field(lat=[-20, -15], lon=[175, -175]), ax=ax).axes is ax
    assert ax.get_xlim() == (170, 190)
    assert ax.patches[0].get_path().contains_point((178, -17.8))  # Fiji


def test_titles_units_background_and_centring():
    attrs = {"units": "kg m-2 s-1", "long_name": "SHAP value", "background": "season"}
    data = field(attrs, feature=["$P^$"], lat=[0, 1], lon=[0, 1, 2])
    mesh = xg.plot.map(data.copy(data=data + 0.3))
    for words in ("SHAP value", "kg m⁻² s⁻¹", "for the same month", r"\$P^\$"):
        assert words in texts(mesh.figure)
    assert mesh.norm(0) == 0.5
    assert xg.plot.map(abs(data)).norm.vmin >= 0


@pytest.mark.parametrize(
    ("units", "pretty"),
    [("m s**-1", "m s⁻¹"), ("m3/s", "m³/s"), ("degC", "°C"), ("1e-3 K", "1e-3 K"), ("kg CO2", "kg CO2")],
)
def test_units_are_typeset(units, pretty):
    assert labels.pretty_units(units) == pretty


def test_hopeless_cells_do_not_wash_out_a_skill_map():
    nse = field(lat=[0, 1], lon=[0, 1]).copy(data=[[-200, 0.1], [0.5, 0.9]]).assign_coords(metric="nse")
    mesh = xg.plot.map(nse)
    assert (mesh.norm.vmin, mesh.norm.vmax, mesh.colorbar.extend) == (-1, 1, "min")


def test_categories_get_a_legend_and_keep_their_colours():
    attrs = {
        "flag_values": [2, 5, 7],
        "flag_meanings": "a b c",
        "categories": json.dumps(["P/PET", "_b", "c"]),
    }
    mesh = xg.plot.map(field(attrs, lat=[0, 1], lon=[0, 1]).copy(data=[[2, 7], [np.nan, 7]]))
    legend = mesh.axes.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["P/PET", "_b", "c"]
    assert tuple(mesh.to_rgba(mesh.get_array())[0, 1]) == legend.get_patches()[2].get_facecolor()


def test_rare_categories_share_a_colour():
    attrs = {"flag_values": np.arange(30), "flag_meanings": " ".join(f"c{k}" for k in range(30))}
    data = field(attrs, lat=[0, 1], lon=range(12)).copy(data=[np.arange(12), np.arange(12) % 9])
    names = [text.get_text() for text in xg.plot.map(data).axes.get_legend().get_texts()]
    assert names == [*(f"c{k}" for k in range(9)), "3 others"]


def test_panels_share_a_scale_and_get_their_own_dots():
    data = field(lat=[0.0, 1.0], feature=["a", "b", "c"], lon=[10.0, 11.0, 12.0])
    dots = (data > 0).sortby(["lat", "feature"], ascending=False)
    grid = xg.plot.map(data.chunk(lat=1), col="feature", col_wrap=2, stipple=dots)
    assert isinstance(grid, FacetGrid)
    for ax, name in zip(grid.axs.flat, "abc", strict=False):
        mesh, marks = ax.collections
        np.testing.assert_array_equal(mesh.get_array(), data.sel(feature=name))
        np.testing.assert_array_equal(
            marks.get_offsets(), np.argwhere(data.sel(feature=name).values > 0)[:, ::-1] + [10, 0]
        )
        assert (ax.get_title(), mesh.norm) == (name, grid.cbar.norm)


def test_dots_are_called_significant_only_if_they_are():
    data = field(lat=[0.0, 10], lon=[0.0, 10])
    assert "significant" in texts(xg.plot.map(data, stipple=xg.significant(data * 0)).figure)
    words = texts(xg.plot.map(data, stipple=(data > 0).rename("wetter")).figure)
    assert "wetter" in words
    assert "significant" not in words


def test_low_skill_differs_from_ocean():
    data = field(lat=[0, 1], lon=[-30, -29]).copy(data=[[1, np.nan], [50, 2]])
    mesh = xg.plot.map(data, low_skill=data.copy(data=[[False, True], [True, False]]))
    assert mesh.norm.vmax == 2
    assert_painted(mesh, [(-30, 0, 1), (-29, 0, None)])
    assert_painted(mesh.axes.collections[1], [(-30, 1, 1)])
    assert "low skill" in texts(mesh.figure)


def test_mistakes_are_refused_before_anything_is_computed(no_compute):
    data = field(time=pd.date_range("2000", periods=70), feature=["a", "b"], lat=[0, 1], lon=[0, 1]).chunk()
    with no_compute():
        with pytest.raises(ValueError, match=r"dimension 'feature'.*\.sel\(feature=.*col='feature'"):
            xg.plot.map(data.isel(time=0))
        with pytest.raises(ValueError, match="dimension 'feature'"):
            xg.plot.hovmoller(data)
        with pytest.raises(ValueError, match="limit is 60"):
            xg.plot.map(data.isel(feature=0), col="time")
        with pytest.raises(ValueError, match="no positions"):
            xg.plot.map(field(catchment=[1, 2]))
        with pytest.raises(TypeError, match="one DataArray"):
            xg.plot.map(data.to_dataset())
    with pytest.raises(ValueError, match="true and false"):
        xg.plot.map(data[0, 0], stipple=data[0, 1])
    assert not plt.get_fignums()


def test_hovmoller_weights_by_area_and_skips_empty_cells(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_BYTES", 200)
    data = field(lon=[0.0, 10.0, 20.0], valid_time=pd.date_range("2000", periods=9), lat=[70.0, 40.0, 10.0])
    data[0, :, 0] = data[1] = np.nan
    expected = data.weighted(np.cos(np.radians(data.lat))).mean("lat")
    for version in (data, data.chunk(valid_time=2, lat=2), data.isel(valid_time=slice(None, None, -1))):
        np.testing.assert_allclose(
            xg.plot.hovmoller(version, axis="lon").get_array().filled(np.nan), expected
        )


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_hovmoller_leaves_gaps_blank_and_averages_long_records(calendar):
    time = xr.date_range("2001", "2004-12-30", calendar=calendar)
    data = field(time=time[np.isin(time.month, [6, 7, 8])], lat=[0, 1], lon=[0, 1])
    mesh = xg.plot.hovmoller(data, max_steps=120)
    values, widths = mesh.get_array(), np.diff(mesh.get_coordinates()[0, :, 0])
    blank = values.mask.all(axis=0)
    assert (blank.sum(), widths[~blank].sum()) == (3, data.sizes["time"])
    np.testing.assert_allclose(values[:, 0], data[:10].mean(["time", "lon"]))
    assert "10-step means" in texts(mesh.figure)
    assert "2003" in texts(mesh.figure)


def test_hovmoller_of_a_curvilinear_grid_needs_areas(real_data):
    data = opened(real_data / "awkward/curvilinear_pop_integer_years.nc")
    with pytest.raises(ValueError, match="area"):
        xg.plot.hovmoller(data.drop_vars("TAREA"))
    mesh = xg.plot.hovmoller(data, area=data.TAREA)
    southmost = data.where(data["TLAT"] < mesh.get_coordinates()[1, 0, 1])
    expected = southmost.weighted(data.TAREA.fillna(0)).mean(["nlat", "nlon"])
    np.testing.assert_allclose(mesh.get_array()[0], expected, rtol=1e-6)


OCEAN = [(-150, 0), (-35, 30), (80, -25), (170, 30), (-170, -50), (0, -50), (0, 85), (179, 0)]
INLAND = [(20, 10), (100, 50), (-60, -10), (-100, 45), (135, -25), (-40, 72), (90, -75), (175, 66.5)]


@given(
    st.integers(-12, 11),
    st.integers(2, 24),
    st.sampled_from([(-90, 90), (30, 90), (-90, -30), (-30, 60)]),
    st.sampled_from([None, ccrs.Robinson(180), ccrs.EqualEarth(), ccrs.PlateCarree(100)]),
)
@example(-12, 24, (-90, 90), None)
@example(0, 24, (30, 90), None)
def test_land_is_shaded_and_ocean_is_not(west, width, latitudes, projection):
    lon, lat = np.arange(15 * west, 15 * (west + width), 5) + 2.5, np.arange(*latitudes, 5) + 2.5
    view = basemap.View(place(field(lat=lat, lon=lon)), projection)
    shapes = basemap._outline("land", view.box, view.projection).to_polygons()
    for x, y in OCEAN + INLAND:
        if (x - lon[0]) % 360 <= lon[-1] - lon[0] and lat[0] <= y <= lat[-1]:
            point = view.projection.transform_point(x, y, ccrs.PlateCarree())
            assert sum(Path(shape).contains_point(point) for shape in shapes) % 2 == ((x, y) in INLAND)
