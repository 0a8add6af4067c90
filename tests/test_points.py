import dask.array as da
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xaihydro_grid as xg


def grid(lat, lon):
    return xr.DataArray(np.zeros((len(lat), len(lon))), coords={"latitude": lat, "longitude": lon})


def tilted():
    y, x = np.mgrid[:15, :20]
    lat, lon = 50 + y + 0.3 * x, (170 + x - 0.4 * y + 180) % 360 - 180
    return xr.DataArray(
        20 * y + x, dims=("y", "x"), coords={"nav_lat": (("y", "x"), lat), "nav_lon": (("y", "x"), lon)}
    )


@pytest.mark.parametrize(("lon", "expected"), [(-10, 350), (358, 0), (-1, 0), (372, 10)])
def test_longitude_wraps(lon, expected):
    cell = xg.nearest(grid([60, 50, 40], np.arange(0, 360, 10)), lat=47, lon=lon)
    assert (cell.latitude, cell.longitude) == (50, expected)


@given(lat=st.floats(56, 63), lon=st.floats(171, 184), stations=st.booleans())
def test_the_nearest_cell_is_that_of_the_great_circle(lat, lon, stations):
    data = tilted().stack(station=["y", "x"], create_index=False) if stations else tilted()
    ones = np.ones(data.size)
    metres = pyproj.Geod(ellps="sphere").inv(
        lon * ones, lat * ones, data.nav_lon.values.ravel(), data.nav_lat.values.ravel()
    )[2]
    assert metres[int(xg.nearest(data, lat=lat, lon=lon))] == pytest.approx(metres.min(), abs=1e-3)


@pytest.mark.parametrize(
    "data",
    [
        grid([50, 52], [178, -180, -178]),
        grid([52], [178, 180]),
        grid([52], [180])[0, 0],
        tilted(),
        tilted()[2],
    ],
)
def test_a_place_well_outside_is_refused(data):
    assert xg.nearest(data, lat=52.4, lon=179.6).ndim == 0
    for lat, lon in [(-52, 180), (52, 120), (40, 179)]:
        with pytest.raises(ValueError, match=r"outside the grid.* km"):
            xg.nearest(data, lat=lat, lon=lon)


def test_bad_places_and_grids_without_positions():
    with pytest.raises(ValueError, match="not a place"):
        xg.nearest(tilted(), lat=179, lon=52)
    with pytest.raises(ValueError, match="no latitude"):
        xg.nearest(tilted().reset_coords(drop=True), lat=52, lon=179)


def test_point_is_small_on_a_large_grid(no_compute):
    X = xr.DataArray(
        da.zeros((14_600, 720, 1440, 2), chunks=(-1, 90, 90, -1)),
        coords={
            "time": pd.date_range("1981-01-01 12:00", periods=14_600),
            "lat": np.arange(-89.875, 90, 0.25),
            "lon": np.arange(0.125, 360, 0.25),
            "feature": ["a", "b"],
        },
    )
    with no_compute():
        cells, times = xg.point(X, lat=40.1, lon=-3.6, time="2002-03-14")
        xr.testing.assert_identical(xg.point(X, lat=40.1, lon=-3.6), cells)
    assert (cells.dims, cells.dtype, cells.sum()) == (("lat", "lon"), bool, 1)
    assert cells.sel(lat=40.125, lon=356.375)
    assert times.time[times].values == [np.datetime64("2002-03-14T12")]


@pytest.mark.parametrize(
    ("time", "count"),
    [("2001-02-30", 1), ("2001-02", 30), (["2001-01-05", "2001-03"], 31), (slice("2001-02", None), 60)],
)
def test_times_of_any_calendar(time, count):
    X = tilted().expand_dims(valid_time=xr.date_range("2001-01-01", periods=90, calendar="360_day"))
    assert xg.point(X, lat=55, lon=175, time=time)[1].sum() == count
    with pytest.raises(ValueError, match="matches nothing"):
        xg.point(X, lat=55, lon=175, time="1999-01-01")
