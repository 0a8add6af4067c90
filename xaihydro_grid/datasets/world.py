"""Turn a simulation of land cells into a lazy Dataset on a latitude-longitude grid."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.drivers import leader
from ..kernels.jit import Array
from ..methods.base import require_count
from .land import is_land

EUROPE = (-10.0, 40.0, 30.0, 70.0)
DRIVERS = ("precipitation", "temperature", "soil_moisture")
FIRST_YEAR = 2001
_MAX_YEARS = 250  # pandas' nanosecond dates end in 2262
_BLOCK_VALUES = 2_000_000

#: (lat, lon, time, seed) to arrays with cells first, "effects" being each driver's (cell, time) part.
Simulation = Callable[[Array, Array, pd.DatetimeIndex, int], Mapping[str, Array]]
#: A variable's name to its units and long name.
Descriptions = Mapping[str, tuple[str, str]]


def record(years: int, step: str, least: int = 1) -> pd.DatetimeIndex:
    require_count("years", years, least, _MAX_YEARS)
    return pd.date_range(f"{FIRST_YEAR}-01-01", f"{FIRST_YEAR + years - 1}-12-31", freq=step, unit="ns")


def _centres(n_lat: int, n_lon: int, extent: Sequence[float]) -> tuple[Array, Array]:
    require_count("n_lat", n_lat, 1)
    require_count("n_lon", n_lon, 1)
    west, east, south, north = extent if np.shape(extent) == (4,) else [np.nan] * 4
    if not (west < east <= west + 360 and -90 <= south < north <= 90):
        raise ValueError(
            f"extent must be (west, east, south, north) in degrees, each pair rising, not {extent!r}. "
            "Across the dateline, let east pass 180."
        )
    return np.linspace(south, north, 2 * n_lat + 1)[1::2], np.linspace(west, east, 2 * n_lon + 1)[1::2]


def _block(
    simulate: Simulation, names: list[str], time: pd.DatetimeIndex, seed: int, lat: Array, lon: Array
) -> tuple[Array, ...]:
    lat, lon = lat[:, 0], lon[0]
    rows, columns = np.nonzero(is_land(lat, lon))
    fields = dict(simulate(lat[rows], lon[columns], time, seed))
    fields["strength"] = np.abs(fields["effects"]).mean(axis=-1).T
    grids = tuple(np.full((lat.size, lon.size, *fields[name].shape[1:]), np.nan, "f4") for name in names)
    for grid, name in zip(grids, names, strict=True):
        grid[rows, columns] = fields[name]
    return grids


def build(
    simulate: Simulation,
    series: Descriptions,
    static: Descriptions,
    *,
    title: str,
    time: pd.DatetimeIndex,
    n_lat: int,
    n_lon: int,
    extent: Sequence[float],
    seed: int,
) -> xr.Dataset:
    require_count("seed", seed, 0)
    lat, lon = _centres(n_lat, n_lon, extent)
    side = round(np.sqrt(_BLOCK_VALUES / time.size))
    mesh = da.meshgrid(da.from_array(lat, side), da.from_array(lon, side), indexing="ij")
    core_dims = {name: ["time"] if name in series else [] for name in (*series, *static)}
    core_dims["strength"] = ["driver"]
    fields = xr.apply_ufunc(
        partial(_block, simulate, list(core_dims), time, int(seed)),
        *(xr.DataArray(positions, dims=("lat", "lon")) for positions in mesh),
        output_core_dims=list(core_dims.values()),
        dask="parallelized",
        output_dtypes=["f4"] * len(core_dims),
        dask_gufunc_kwargs={"output_sizes": {"time": time.size, "driver": len(DRIVERS)}},
    )
    data = xr.Dataset(dict(zip(core_dims, fields, strict=True)), attrs={"Conventions": "CF-1.8"})
    for name, (units, long_name) in {**series, **static}.items():
        data[name].attrs = {"units": units, "long_name": long_name}
    truth = leader(data["strength"].assign_coords(driver=list(DRIVERS)))
    data["true_driver"] = truth.reset_coords(drop=True).assign_attrs(long_name="true dominant driver")
    data["true_margin"] = truth["margin"].reset_coords(drop=True)
    return (
        data.drop_vars("strength")
        .transpose("time", "lat", "lon")
        .assign_coords(
            time=("time", time, {"standard_name": "time", "axis": "T"}),
            lat=("lat", lat, {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"}),
            lon=("lon", lon, {"standard_name": "longitude", "units": "degrees_east", "axis": "X"}),
        )
        .assign_attrs(title=title, source=f"xaihydro_grid.datasets, seed {seed}")
    )
