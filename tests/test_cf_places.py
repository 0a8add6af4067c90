"""Every analysis and figure takes the same positions and areas, whichever way a file states them."""

from itertools import permutations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from sklearn.linear_model import Ridge
from support import grid

import xaihydro_grid as xg
from xaihydro_grid.cli.job import Region
from xaihydro_grid.cli.selection import in_region
from xaihydro_grid.labels.area import known_weights
from xaihydro_grid.plot.placement import place

TIME = pd.date_range("2001", periods=30)
LAT, LON = np.meshgrid([50.0, 62, 70], [-20.0, -10, 0, 10], indexing="ij")
VALUES = np.random.default_rng(0).normal(size=(30, 3, 4))
GEOD = pyproj.Geod(a=6371007.2, f=0)


def field(**coords):
    return xr.DataArray(VALUES, {"time": TIME, **coords}, ["time", "y", "x"], "rain")


def mapped(crs, x, y, **attrs):
    return field(x=("x", x, attrs), y=("y", y, attrs), crs=((), 0, pyproj.CRS(crs).to_cf()))


def mercator():
    x, y = pyproj.Transformer.from_crs(4326, 3395, always_xy=True).transform(LON, LAT)
    return mapped(3395, x[0] / 1000, y[:, 0] / 1000, units="km")


def explained(array):
    return xg.explain(lambda rows: rows[:, 0], xg.predictors(array), methods=[xg.SHAP()])


FORMS = {
    "radians": lambda: field(
        clat=(("y", "x"), np.radians(LAT), {"standard_name": "latitude", "units": "radian"}),
        lonCell=(("y", "x"), np.radians(LON), {"units": "rad"}),
    ),
    "repeated along time": lambda: field(
        XLAT=(("time", "y", "x"), np.where(VALUES > 1, np.nan, LAT), {"units": "degree_north"}),
        XLONG=(("time", "y", "x"), np.broadcast_to(LON, VALUES.shape), {"units": "degree_east"}),
    ),
    "raster": lambda: mapped(4326, LON[0], LAT[:, 0]),
    "projected": mercator,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [lambda a: a, lambda a: explained(a).prediction], ids=["input", "cube"])
def test_all_agree_on_where_cells_lie(form, make):
    data = make(FORMS[form]())
    np.testing.assert_array_equal(xg.nearest(data, lat=61, lon=351), VALUES[:, 1, 1])
    assert np.argwhere(xg.point(data, lat=69, lon=9).values).tolist() == [[2, 3]]
    assert np.argwhere(
        in_region(data, Region(lat=[55, 65], lon=[-1, 1])).transpose("y", "x").values
    ).tolist() == [[1, 2]]
    cells = place(data)
    np.testing.assert_allclose([cells.x, cells.y], [LON, LAT], atol=1e-6)
    mesh = xg.plot.hovmoller(data, area=xr.DataArray(np.ones((3, 4)), dims=["y", "x"]))
    plt.close()
    np.testing.assert_allclose(mesh.get_array()[0], VALUES[:, 0].mean(axis=1))
    assert 43 < mesh.get_coordinates()[0, 0, 1] < 51


def test_a_moving_grid_has_no_positions():
    drift = np.arange(30)[:, None, None]
    ship = field(lat=(("time", "y", "x"), LAT + drift / 10), lon=(("time", "y", "x"), LON + drift))
    with pytest.raises(ValueError, match="Found no latitude"):
        xg.nearest(ship, lat=60, lon=0)


def test_land_points_gathered_from_a_grid(tmp_path):
    points = xr.DataArray([1, 6, 11], dims="land", attrs={"compress": "lat lon"})
    data = xr.Dataset({"soil": ("land", [1.0, 2, 3])}, {"land": points, "lat": LAT[:, 0], "lon": LON[0]})
    data.to_netcdf(tmp_path / "a.nc")
    assert xg.nearest(xg.open_dataset(tmp_path / "a.nc").soil, lat=60, lon=0) == 2


@pytest.mark.parametrize("unknown", [np.nan, -9999])
def test_stations_of_which_one_has_a_position(unknown, tmp_path):
    coords = {"lat": ("x", [unknown, 48, unknown, unknown]), "lon": ("x", [unknown, -66, unknown, unknown])}
    stations = field(**coords, cell_area=("x", np.ones(4))).isel(y=0)
    np.testing.assert_array_equal(xg.nearest(stations, lat=48, lon=-66), VALUES[:, 0, 1])
    np.testing.assert_allclose(xg.plot.hovmoller(stations).get_array()[0], VALUES[:, 0, 1])
    plt.close()
    np.testing.assert_allclose(xg.regional_mean(stations), VALUES[:, 0].mean(axis=1))


def test_a_figure_that_fails_does_not_cost_the_report(tmp_path, monkeypatch):
    def fail(*args, **options):
        plt.figure()
        raise RuntimeError("no ink")

    cube = explained(mercator()[:9])
    monkeypatch.setattr(xg.plot, "map", fail)
    monkeypatch.setattr("xaihydro_grid.reporting.timing.draw_section", fail)
    page = xg.report(cube, tmp_path / "a.html").read_text()
    assert all(
        text in page
        for text in ["Dominant driver: no ink", "Through the record”: no ink", 'alt="SHAP summary"']
    )
    assert not plt.get_fignums()

    cube.crs.attrs = {"grid_mapping_name": "flat"}
    assert "is not valid CF" in xg.report(cube, tmp_path / "a.html").read_text()


def polygon_areas(crs, x, y, half):
    """Each cell's outline on the ellipsoid, measured by geodesics."""
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    dx, dy = half * np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])
    area = pyproj.Geod(ellps="WGS84").polygon_area_perimeter
    return np.array([[abs(area(*to_degrees.transform(a + dx, b + dy))[0]) for a in x] for b in y])


@pytest.mark.parametrize(("crs", "north"), [(3395, 9e6), (3413, -3e6), (3035, 3e6)])
def test_areas_follow_the_true_scale_of_the_projection(crs, north):
    x, y = 2e5 * np.arange(4), north + 2e5 * np.arange(3)
    data, expected = mapped(crs, x / 1000, y / 1000, units="km"), polygon_areas(crs, x, y, 1e5)
    np.testing.assert_allclose(known_weights(explained(data)), expected, rtol=1e-3)

    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(x, y))
    unstated = data.drop_vars("crs").assign_coords(lat=(("y", "x"), lat), lon=(("y", "x"), lon))
    np.testing.assert_allclose(known_weights(unstated), expected, rtol=0.04)


def with_measure(data):
    data.rain.attrs["cell_measures"] = "area: tarea"
    area = xr.DataArray(1 + np.arange(12.0).reshape(3, 4), dims=["y", "x"], attrs={"units": "km2"})
    return [data.assign(tarea=area)], area


def with_measure_elsewhere(data):
    (data,), area = with_measure(data)
    return [data[["rain"]], data[["tarea"]].expand_dims(time=TIME[:1])], area


def with_edges(data):
    data = data.drop_vars(["lat", "lon"]).assign_coords(
        y=("y", LAT[:, 0], {"units": "degrees_north", "bounds": "yb"})
    )
    data = data.assign_coords(x=("x", LON[0] % 360, {"units": "degrees_east", "bounds": "xb"}))
    data["yb"], data["xb"] = (
        (("y", "n"), [[20, 52], [52, 68], [68, 90]]),
        (("x", "n"), [[330, 345], [345, 359], [359, 1], [1, 11]]),
    )
    return [data], np.outer(np.diff(np.sin(np.radians([20, 52, 68, 90]))), [15, 14, 2, 10])


def with_vertices(data):
    size = 1 + np.arange(12).reshape(3, 4, 1) / 4
    lat, lon = LAT[..., None] + size * [-1, -1, 1, np.nan], LON[..., None] + size * [-1, 1, 0, np.nan]
    for name, vertices in {"lat": lat, "lon": lon}.items():
        data[f"{name}_vertices"] = (("y", "x", "n"), np.radians(vertices))
        data.coords[name] = np.radians(data[name]).assign_attrs(units="radian", bounds=f"{name}_vertices")
    areas = [GEOD.polygon_area_perimeter(lon[cell][:3], lat[cell][:3])[0] for cell in np.ndindex(3, 4)]
    return [data], np.reshape(areas, (3, 4))


@pytest.mark.parametrize("state", [with_measure, with_measure_elsewhere, with_edges, with_vertices])
def test_stated_areas_reach_the_saved_cube(state, tmp_path, no_compute):
    files, area = state(field(lat=(("y", "x"), LAT), lon=(("y", "x"), LON)).to_dataset())
    for k, data in enumerate(files):
        data.to_netcdf(tmp_path / f"in{k}.nc")
    expected = np.average(VALUES.reshape(30, -1), axis=1, weights=np.ravel(area))
    with no_compute():
        cube = explained(xg.open_dataset(tmp_path / "in*.nc").rain)
    xg.save(cube, tmp_path / "cube.nc")
    np.testing.assert_allclose(xg.regional_mean(xg.open_cube(tmp_path / "cube.nc").prediction), expected)
    if len(files) == 1:
        np.testing.assert_allclose(xg.regional_mean(xr.open_mfdataset([tmp_path / "in0.nc"])).rain, expected)


def test_the_targets_areas_reach_the_cube():
    X, y = grid()
    y = y.assign_coords(cell_area=(("lat", "lon"), 1 + VALUES[0] ** 2))
    cube = xg.explain(xg.fit(Ridge(), X, y), X, y, methods=[xg.Residuals()])
    np.testing.assert_allclose(xg.regional_mean(cube).observed, y.weighted(y.cell_area).mean(["lat", "lon"]))


def test_the_order_of_variables_changes_nothing():
    _, y = grid(n_lat=5)
    variables = {
        "wide": y.assign_coords(time=y.time + pd.Timedelta("14D")).rename(lat="latitude"),
        "north": y[:, :0:-1].transpose(),
        "east": y[3:, :, 1:].assign_coords(lon=y.lon[1:] % 360),
        "static": y[:1, :4],
    }
    first, *others = (
        xg.predictors(dict(order)).sortby("feature") for order in permutations(variables.items())
    )
    np.testing.assert_array_equal(
        first, np.stack([*[y[3:, 1:4, 1:]] * 2, y[[0] * 57, 1:4, 1:], y[3:, 1:4, 1:]], -1)
    )
    for other in others:
        xr.testing.assert_identical(other, first)


USES = {
    "where": lambda y, field: (
        xg.explain(lambda rows: rows[:, 0], xg.predictors(y), methods=[xg.SHAP()], where=field > 1).prediction
    ),
    "area": lambda y, field: xg.regional_mean(y, area=field),
    "land_fraction": lambda y, field: xg.regional_mean(y, land_fraction=field),
    "regions": lambda y, field: xg.regional_mean(y, field > 1),
    "events": lambda y, field: xg.composite(y, field > 1),
    "threshold": lambda y, field: xg.events(y, above=field),
    "predictor": lambda y, field: xg.predictors({"a": y, "b": field}),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_one_time_step_is_static_and_a_finer_grid_is_refused(use):
    _, y = grid(n_lat=5, n_lon=7)
    lone = y[:1].assign_coords(time=[pd.Timestamp("1850")])
    xr.testing.assert_equal(use(y, lone), use(y, y[0].drop_vars("time")))
    xr.testing.assert_equal(use(y[:, 1:4], lone), use(y[:, 1:4], lone[:, 1:4]))
    with pytest.raises(ValueError, match="different grids"):
        use(y[:, ::2, ::3], lone)
