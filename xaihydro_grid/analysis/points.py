"""Pick a cell by its latitude and longitude, on any grid."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.axes import Data
from ..labels.cf import labelled_as_meant
from ..labels.places import positions

_KM_PER_DEGREE = 111.2
_LONE_CELL = 1.0  # degrees: the reach of a cell that has no neighbour to measure it by


def _arc(lat: Array, lon: Array, to_lat: float, to_lon: float) -> Array:
    """Great-circle distance in degrees; infinite where a position is missing."""
    rise, run = np.sin(np.radians(lat - to_lat) / 2), np.sin(np.radians(lon - to_lon) / 2)
    haversine = rise**2 + np.cos(np.radians(lat)) * np.cos(np.radians(to_lat)) * run**2
    return np.nan_to_num(np.degrees(2 * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))), nan=np.inf)


def _on_axis(centres: Array, value: float) -> tuple[int, float, float]:
    """The nearest centre round a circle, its distance, and the distance from it to the next."""

    def apart(origin: float) -> Array:
        return np.abs((centres.astype(float) - origin + 180) % 360 - 180)

    index = int(np.nanargmin(apart(value)))
    others = apart(centres[index])
    return index, apart(value)[index], np.where(others > 0, others, np.inf).min()


def _among_points(lat: Array, lon: Array, to_lat: float, to_lon: float) -> tuple[tuple[Any, ...], bool]:
    distance = _arc(lat, lon, to_lat, to_lon)
    index = np.unravel_index(distance.argmin(), distance.shape)
    others = _arc(lat, lon, lat[index], lon[index])
    others = others[np.isfinite(others) & (others > 0)]
    # Stations lie unevenly, so the network's mean spacing counts as well as this one's.
    reach = max(others.min(), 2 * others.max() / np.sqrt(others.size + 1)) if others.size else _LONE_CELL
    return index, distance[index] <= reach


def _locate(data: axes.Labelled, lat: float, lon: float) -> dict[Hashable, int]:
    if not (-90 <= lat <= 90 and np.isfinite(lon)):
        raise ValueError(f"lat={lat}, lon={lon} is not a place. Give degrees, with lat from -90 to 90.")
    if (found := positions(data)) is None:
        raise ValueError(
            f"Found no latitude and longitude among {', '.join(map(str, data.coords))}. "
            "Add them with assign_coords, or pick the cell with sel."
        )
    lats, lons = found
    if lats.isnull().all() or lons.isnull().all():
        raise ValueError(f"{lats.name!r} and {lons.name!r} hold no position. Pick the cell with sel.")
    if lats.ndim == lons.ndim == 1 and lats.dims != lons.dims:
        index, offsets, spacings = zip(_on_axis(lats.values, lat), _on_axis(lons.values, lon), strict=True)
        fallback = min(spacings) if np.isfinite(spacings).any() else _LONE_CELL
        inside = bool(np.all(offsets <= np.nan_to_num(spacings, posinf=fallback)))
        dims = (*lats.dims, *lons.dims)
    else:
        north, east = xr.broadcast(lats.reset_coords(drop=True), lons.reset_coords(drop=True))
        index, inside = _among_points(north.values.astype("f8"), east.values.astype("f8"), lat, lon)
        dims = north.dims
    cell = dict(zip(dims, map(int, index), strict=True))
    if not inside:
        y, x = (position.isel(cell, missing_dims="ignore").values for position in (lats, lons))
        raise ValueError(
            f"lat={lat:g}, lon={lon:g} is outside the grid: the nearest cell is "
            f"{_arc(y, x, lat, lon) * _KM_PER_DEGREE:,.0f} km away, at lat={y:g}, lon={x:g}. "
            "Check the order and signs."
        )
    return cell


def nearest(data: Data, *, lat: float, lon: float) -> Data:
    """The cell nearest to a place, on a regular or curvilinear grid or among stations.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        Anything with latitude and longitude, or with a grid mapping.
    lat, lon : float
        In degrees. Longitude wraps, so -10 and 350 are the same. A place well outside the grid is refused.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        ``data`` at that cell.
    """
    data = labelled_as_meant(data)
    return data.isel(_locate(data, lat, lon))


def _times(axis: xr.DataArray, wanted: Any) -> xr.DataArray:
    positions = xr.DataArray(np.arange(axis.size), coords={axis.name: axis.variable})
    mask = positions.copy(data=np.zeros(axis.size, bool))
    for label in [wanted] if np.ndim(wanted) == 0 else wanted:
        try:
            found = positions.sel({axis.name: label}).values
        except (KeyError, TypeError, ValueError):
            found = np.array([])
        if not found.size:
            first, last = axis.to_index()[[0, -1]]
            raise ValueError(f"time={label} matches nothing in {axis.name!r}. Pick from {first} to {last}.")
        mask.values[found] = True
    return mask


def point(
    X: axes.Labelled, *, lat: float, lon: float, time: Any = None, dim: Hashable | None = None
) -> xr.DataArray | tuple[xr.DataArray, xr.DataArray]:
    """The ``where=`` that makes :func:`explain` compute one cell, or only some of its times.

    Parameters
    ----------
    X : xarray.DataArray or xarray.Dataset
        The predictors.
    lat, lon : float
        As for :func:`nearest`.
    time : label, slice or list of these, optional
        As for ``sel``: ``"2002-03-14"`` is that day, and ``"2002-03"`` that month.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    xarray.DataArray, or a pair of them
        A boolean mask over the cells; with ``time``, that and a mask over time, which must both hold.
    """
    X = labelled_as_meant(X, "X", dim)  # type: ignore[type-var]
    cell = _locate(X, lat, lon)
    coords = {name: c.variable for name, c in X.coords.items() if c.dims and set(c.dims) <= cell.keys()}
    mask = xr.DataArray(np.zeros([X.sizes[name] for name in cell], bool), dims=list(cell), coords=coords)
    mask[cell] = True
    return mask if time is None else (mask, _times(X[axes.time_dim(X, dim)], time))
