"""Where cells lie: latitude and longitude in degrees, from coordinates or from a reference system."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .axes import Data

DEGREES = {"latitude": "degrees_north", "longitude": "degrees_east"}

_AXIS_NAMES = {
    "Y": {"y", "rlat", "northing", "projection_y_coordinate", "grid_latitude"},
    "X": {"x", "rlon", "easting", "projection_x_coordinate", "grid_longitude"},
}
_POLE = 90.001
_STILL = 1e-3  # degrees: a position that varies less than this over time does not move


def with_places(data: Data) -> Data:
    """With its positions in degrees, once for all times, and NaN where they are unknown."""
    data = _ungathered(data) if isinstance(data, xr.Dataset) else data
    changed: dict[Hashable, xr.Variable] = {}
    for name, coordinate in data.coords.items():
        if coordinate.dtype.kind not in "iuf" or not (role := axes.position_role(coordinate)):
            continue
        for each in filter(None, [name, axes.bounds_of(data, coordinate)]):
            stated = variable = data[each].variable
            if axes.in_radians(coordinate):
                degrees = np.degrees(variable.to_base_variable().astype(float))
                attrs = {key: value for key, value in variable.attrs.items() if not key.startswith("valid_")}
                variable = xr.Variable(variable.dims, degrees.data, attrs | {"units": DEGREES[role]})
                variable.encoding = {k: v for k, v in stated.encoding.items() if k == "bounds"}
            if each not in data.indexes:
                variable = _known(variable, data, _POLE if role == "latitude" else 720)
            if variable is not stated:
                changed[each] = variable
    data = data.assign_coords(changed) if changed else data
    return _with_geographic_axes(data)


def _known(position: xr.Variable, data: axes.Labelled, largest: float) -> xr.Variable:
    """Without fill values, and without a time axis along which it only repeats."""

    def valid(values: xr.Variable) -> xr.Variable:
        is_fill = values.chunks is None and (abs(values) > largest).any() and (abs(values) <= largest).any()
        return values.where(abs(values) <= largest) if is_fill else values

    times = [dim for dim in position.dims if axes.is_time(data[dim])]
    if not times or not position.size:
        return valid(position)
    time = times[0]
    if position.chunks is not None:
        return position.isel({time: 0})
    probe = valid(position.isel({time: [0, position.sizes[time] // 2, -1]}))
    probe = valid(position) if probe.isnull().any() else probe
    lowest, highest = (probe.reduce(ufunc.reduce, [time], keep_attrs=True) for ufunc in (np.fmin, np.fmax))
    return position if (highest - lowest > _STILL).any() else lowest


def _ungathered(data: xr.Dataset) -> xr.Dataset:
    """Land models list their cells by index into a grid, which CF calls compression by gathering."""
    for name, index in list(data.coords.items()):
        grid = str(index.attrs.get("compress", "")).split()
        if grid and all(dim in data.indexes for dim in grid) and index.dtype.kind in "iu":
            places = np.unravel_index(index.values, [data.sizes[dim] for dim in grid])
            chosen = {dim: xr.Variable(index.dims, place) for dim, place in zip(grid, places, strict=True)}
            data = data.isel(chosen).assign_coords({name: (index.dims, index.values)})
    return data


def _with_geographic_axes(data: Data) -> Data:
    """A raster in degrees calls its axes x and y, and only its reference system says what they are."""
    if axes.position(data, "latitude") is not None or not (names := grid_axes(data)):
        return data
    crs = usable_crs(data)
    if crs is None or not crs.is_geographic or crs.is_derived or not set(names) <= set(data.coords):
        return data
    marked = {
        name: data[name].assign_attrs(standard_name=role, units=units).variable
        for name, (role, units) in zip(names, DEGREES.items(), strict=True)
    }
    return data.assign_coords(marked) if abs(data[names[0]]).max() <= _POLE else data


def positions(data: axes.Labelled) -> tuple[xr.DataArray, xr.DataArray] | None:
    """Latitude and longitude in degrees, as stated or else through the grid mapping. None if neither."""
    data = with_places(data)  # type: ignore[type-var]
    lat, lon = stated_positions(data)
    if lat is not None and lon is not None:
        return lat, lon
    names = grid_axes(data)
    if not names or not set(names) <= set(data.coords) or (crs := crs_of(data)) is None:
        return None
    return unprojected(data, names, crs)


def unprojected(
    data: axes.Labelled, names: tuple[Hashable, Hashable], crs: pyproj.CRS
) -> tuple[xr.DataArray, xr.DataArray]:
    """The latitude and longitude of a grid's own y and x."""
    y, x = xr.broadcast(*(data[name].reset_coords(drop=True) * unit_of(data, name, crs) for name in names))
    # With no datum named, PROJ never looks for a grid of datum shifts, on disk or on the network.
    to_degrees = pyproj.Transformer.from_crs(crs, "+proj=longlat +ellps=WGS84", always_xy=True)
    east, north = to_degrees.transform(x.values.astype(float), y.values.astype(float))
    lat, lon = (
        xr.DataArray(np.where(np.isfinite(values), values, np.nan), y.coords, y.dims, role, {"units": units})
        for values, (role, units) in zip((north, east), DEGREES.items(), strict=True)
    )
    return lat, lon


def stated_positions(data: axes.Labelled) -> list[xr.DataArray | None]:
    """Positions that move with time place no cell."""
    found = (axes.position(data, role) for role in DEGREES)
    return [None if p is None or any(axes.is_time(data[dim]) for dim in p.dims) else p for p in found]


def map_dims(data: axes.Labelled) -> tuple[Hashable, ...] | None:
    """The dimensions that a map of ``data`` spans, or None if it has neither positions nor x and y."""
    data = with_places(data)  # type: ignore[type-var]
    stated = [position for position in stated_positions(data) if position is not None]
    found = stated if len(stated) == 2 else [data[name] for name in grid_axes(data) or ()]
    return tuple(dict.fromkeys(dim for each in found for dim in each.dims)) if found else None


def placed_dims(data: axes.Labelled) -> tuple[Hashable, ...]:
    """The dimensions along which position varies, even if only latitude is known."""
    lone = (dim for position in stated_positions(data) if position is not None for dim in position.dims)
    return map_dims(data) or tuple(dict.fromkeys(lone))


def axis_letter(coordinate: xr.DataArray) -> str | None:
    """``"Y"`` or ``"X"`` for a horizontal coordinate of any kind."""
    if role := axes.position_role(coordinate):
        return "Y" if role == "latitude" else "X"
    marks = {str(coordinate.name).lower(), str(coordinate.attrs.get("standard_name"))}
    stated = str(coordinate.attrs.get("axis"))
    return next((axis for axis, names in _AXIS_NAMES.items() if stated == axis or marks & names), None)


def grid_axes(data: axes.Labelled) -> tuple[Hashable, Hashable] | None:
    """The names of a rotated or projected grid's own y and x."""
    own = [data[name] for name in dict.fromkeys([*data.dims, *data.coords])]
    letters = {axis_letter(c): c.name for c in reversed(own) if not axes.position_role(c)}
    return (letters["Y"], letters["X"]) if {"Y", "X"} <= letters.keys() else None


def mapping_of(data: axes.Labelled) -> xr.DataArray | None:
    """The grid mapping: of several, the one that the variables name."""
    held = data.variables if isinstance(data, xr.Dataset) else data.coords
    found = [name for name in held if not held[name].ndim and axes.is_grid_mapping(held[name])]  # type: ignore[arg-type]
    if len(found) > 1:
        named = {
            (axes.named_by(each, "grid_mapping") or "").split(":")[0] for each in axes.variables_of(data)
        }
        found.sort(key=lambda name: (name not in named, str(name)))
    return data[found[0]] if found else None


def crs_of(data: axes.Labelled) -> pyproj.CRS | None:
    if (mapping := mapping_of(data)) is None:
        return None
    attrs, names = dict(mapping.attrs), grid_axes(data)
    unit = (names and _metres(data, names[1])) or 1
    for name in ("false_easting", "false_northing"):
        # CF gives these in the units of the axes, but one beyond the Earth's size was left in metres.
        if unit > 1 and isinstance(attrs.get(name), int | float | np.number) and abs(attrs[name]) <= 40_000:
            attrs[name] = attrs[name] * unit
    try:
        return _from_cf(tuple((key, _hashable(value)) for key, value in attrs.items()))
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The grid mapping {mapping.name!r} is not valid CF ({error}). "
            "Correct it, or drop it to work on plain axes."
        ) from error


def usable_crs(data: axes.Labelled) -> pyproj.CRS | None:
    """For work that can do without one."""
    try:
        return crs_of(data)
    except ValueError:
        return None


def _hashable(value: Any) -> Any:
    plain = np.asarray(value).tolist()
    return tuple(plain) if isinstance(plain, list) else plain


@lru_cache(maxsize=16)
def _from_cf(attrs: tuple[tuple[Any, Any], ...]) -> pyproj.CRS:
    """pyproj searches its database for the datum, which is slow."""
    return pyproj.CRS.from_cf(dict(attrs))


def _metres(data: axes.Labelled, axis: Hashable) -> float | None:
    """An axis that states no units has those of the other."""
    stated = [name for name in (axis, *(grid_axes(data) or ())) if axes.units(data[name])]
    return axes.metres_in(data[stated[0]]) if stated else None


def unit_of(data: axes.Labelled, axis: Hashable, crs: pyproj.CRS) -> float:
    """The factor from an axis's units to those of its reference system."""
    if crs.is_geographic:
        return np.degrees(1) if axes.in_radians(data[axis]) else 1
    metres = _metres(data, axis)
    if axes.in_radians(data[axis]):  # the scan angles of a geostationary satellite
        metres = crs.to_cf().get("perspective_point_height")
    return metres / crs.axis_info[0].unit_conversion_factor if metres else 1


def on_sphere(lat: Array, lon: Array) -> Array:
    """Positions in degrees as points on the unit sphere, along a new last axis."""
    north, east = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
