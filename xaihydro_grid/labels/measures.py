"""The area of cells, as a file states it or as its bounds, axes and projection imply."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pyproj
import xarray as xr

from ..kernels.jit import Array
from . import axes, places
from .axes import Data

AREA = "cell_area"

_AREA_NAMES = (AREA, "areacella", "areacello")
_RADIUS = 6_371_007.2  # metres: of the sphere with the Earth's area
#: The areas of more cells than this are made a chunk at a time.
_CELLS_IN_MEMORY = 2**22
_ATTRS = {"standard_name": AREA, "long_name": "area of the cell", "units": "m2"}


def is_area(coordinate: xr.DataArray) -> bool:
    return str(coordinate.name).lower() in _AREA_NAMES or coordinate.attrs.get("standard_name") == AREA


def measure_name(variable: xr.DataArray | xr.Variable) -> str | None:
    """The variable that ``cell_measures`` gives as the area."""
    found = re.search(r"\barea\s*:\s*(\S+)", axes.named_by(variable, "cell_measures") or "")
    return found[1] if found else None


def stated_area(data: axes.Labelled) -> xr.DataArray | None:
    """The coordinate that holds the areas."""
    named = {measure_name(each) for each in axes.variables_of(data)}
    found = [coordinate for coordinate in data.coords.values() if is_area(coordinate)]
    return min(found, key=lambda c: (c.name != AREA, c.name not in named, str(c.name)), default=None)


def as_area(area: xr.DataArray) -> xr.Variable:
    """A variable as the coordinate of areas. Files that were joined repeat it along time."""
    once = area.isel({dim: 0 for dim in area.dims if axes.is_time(area[dim])})
    attrs = {key: area.attrs[key] for key in ("long_name", "units") if key in area.attrs}
    return xr.Variable(once.dims, once.data, attrs | {"standard_name": AREA})


def with_area(data: Data) -> Data:
    """With the areas as a coordinate, if they lie in variables that one array would leave behind."""
    held = data.variables if isinstance(data, xr.Dataset) else data.coords
    for name in sorted({measure_name(each) or "" for each in axes.variables_of(data)} & set(held)):
        is_own = name in data.coords or name == AREA or AREA in held
        if name not in data.coords or not is_area(data[name]):
            return data.assign_coords({name if is_own else AREA: as_area(data[name])})
    if (area := stated_area(data)) is not None:
        is_repeated = any(axes.is_time(data[dim]) for dim in area.dims)
        return data.assign_coords({area.name: as_area(area)}) if is_repeated else data
    if isinstance(data, xr.Dataset) and AREA not in held and (bounded := _from_bounds(data)) is not None:
        return data.assign_coords({AREA: xr.Variable(bounded.dims, bounded.data, _ATTRS)})
    return data


def _from_bounds(data: xr.Dataset) -> xr.Variable | None:
    """None if there are no bounds, or they say no more than the axes do."""
    roles = _axis_roles(data)
    if len(roles) == 2:
        implied = {dim: _widths(_halfway(data[dim].values), role) for dim, role in roles.items()}
        widths = {dim: xr.Variable(dim, implied[dim]) for dim in roles}
        for dim, role in roles.items():
            if (bounds := _bounds(data, data[dim])) is not None and bounds.shape[1:] == (2,):
                widths[dim] = xr.Variable(dim, _widths(bounds.data, role))
        is_lazy = any(width.chunks is not None for width in widths.values())
        if is_lazy or any(not np.allclose(widths[dim], implied[dim], 1e-3, 0) for dim in roles):
            return (
                _from_widths(data, roles, widths)
                if is_lazy or all((w > 0).all() for w in widths.values())
                else None
            )
        if not places.grid_axes(data) or places.usable_crs(data):
            return None
    centres = [axes.position(data, role) for role in places.DEGREES]
    lat, lon = (None if centre is None else _bounds(data, centre) for centre in centres)
    if lat is None or lon is None or lat.dims != lon.dims or lat.shape[-1] < 3:
        return None
    return _whole(_polygon_areas, [lat, lon], [lat.dims[-1]], [])


def _bounds(data: xr.Dataset, coordinate: xr.DataArray) -> xr.Variable | None:
    """With the vertices last, and without the time axis that joining files may have given them."""
    if not (name := axes.bounds_of(data, coordinate)):
        return None
    return as_area(data[name]).transpose(*coordinate.dims, ...).astype(float)


def from_axes(data: axes.Labelled) -> xr.Variable | None:
    """The areas on a grid with two axes, each cell reaching halfway to its neighbours."""
    roles = _axis_roles(data)
    lone = [p for role in places.DEGREES if (p := axes.position(data, role)) is not None and not p.ndim]
    if len(roles) + len(lone) < 2:
        return None
    widths = {dim: xr.Variable(dim, _widths(_halfway(data[dim].values), role)) for dim, role in roles.items()}
    return _from_widths(data, roles, widths, lazy=False)


def _axis_roles(data: axes.Labelled) -> dict[Hashable, str]:
    """The horizontal dimensions, each as "latitude", "longitude" or "projected"."""
    roles = {
        dim: role for dim in data.indexes if dim in data.dims and (role := axes.position_role(data[dim]))
    }
    names = places.grid_axes(data)
    if roles or not names or not all(name in data.indexes and name in data.dims for name in names):
        return roles
    crs, marks = places.usable_crs(data), f"{names[0]} {data[names[0]].attrs.get('standard_name')}"
    if crs.is_geographic if crs else "rlat" in marks.lower() or "grid_latitude" in marks:
        return dict(zip(names, places.DEGREES, strict=True))  # a rotated sphere is still a sphere
    is_projected = crs or "projection_" in marks or axes.metres_in(data[names[0]])
    return dict.fromkeys(names, "projected") if is_projected else {}


def _halfway(centres: Array) -> Array:
    """(cell, 2) bounds."""
    centres = centres.astype(float)
    if len(centres) == 1:
        return centres[:, None] + [-0.5, 0.5]
    order = np.argsort(centres)
    gaps = np.diff(centres[order])
    before, after = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
    # Across a seam or a hole in the selection, a cell is as wide as on its other side.
    before, after = (
        np.where(before > 1.9 * after, after, before),
        np.where(after > 1.9 * before, before, after),
    )
    return np.column_stack([centres[order] - before / 2, centres[order] + after / 2])[np.argsort(order)]


def _widths(bounds: Array, role: str) -> Array:
    """On a unit sphere, or in a projected axis's own units."""
    if role == "latitude":
        bounds = np.sin(np.radians(bounds.clip(-90, 90)))
    widths = abs(bounds[:, 1] - bounds[:, 0])
    if role != "longitude":
        return widths
    return np.radians(np.where((widths > 180) & (widths < 360), 360 - widths, widths))


def _from_widths(
    data: axes.Labelled,
    roles: Mapping[Hashable, str],
    widths: Mapping[Hashable, xr.Variable],
    lazy: bool = True,
) -> xr.Variable:
    is_large = lazy and np.prod([width.size for width in widths.values()]) > _CELLS_IN_MEMORY
    area = xr.Variable((), 1.0)
    for width in widths.values():
        area = area * (width.chunk(2048) if is_large else width)
    return area * (_ground_per_unit(data, *roles) if "projected" in roles.values() else _RADIUS**2)


def _ground_per_unit(data: axes.Labelled, y: Hashable, x: Hashable) -> xr.Variable | float:
    """The square metres of ground under one square unit of a projection's axes."""
    if crs := places.usable_crs(data):
        lat, lon = (each.values for each in places.unprojected(data, (y, x), crs))
        metres = [
            places.unit_of(data, axis, crs) * crs.axis_info[0].unit_conversion_factor for axis in (y, x)
        ]
        scale = pyproj.Proj(crs).get_factors(lon, lat).areal_scale
        return xr.Variable((y, x), np.prod(metres) / np.where(np.isfinite(scale), scale, np.nan))
    found = [axes.position(data, role) for role in places.DEGREES]
    stated = [each.variable for each in found if each is not None and set(each.dims) == {y, x}]
    if len(stated) < 2 or min(stated[0].shape) < 2:
        return (axes.metres_in(data[y]) or 1) * (axes.metres_in(data[x]) or 1)

    def stretch(lat: Array, lon: Array) -> Array:
        along = np.gradient(places.on_sphere(lat, lon), data[y].values, data[x].values, axis=(0, 1))
        return _RADIUS**2 * np.linalg.norm(np.cross(*along), axis=-1)

    return _whole(stretch, stated, [y, x], [y, x])  # with no projection stated, the positions show it


def _whole(
    function: Any, arrays: Sequence[xr.Variable], dims: list[Hashable], kept: list[Hashable]
) -> xr.Variable:
    """Apply a function of latitude and longitude along whole dimensions, lazily if they are lazy."""
    return xr.apply_ufunc(
        function,
        *(array.astype(float) for array in arrays),
        input_core_dims=[dims, dims],
        output_core_dims=[kept],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"allow_rechunk": True},
    )


def _polygon_areas(lat: Array, lon: Array) -> Array:
    """The area within vertices joined by great circles, as a fan of triangles. Spare vertices are NaN."""
    vertices = places.on_sphere(lat, lon)
    a, b, c = vertices[..., :1, :], vertices[..., 1:-1, :], vertices[..., 2:, :]
    volume = np.vecdot(a, np.cross(b - a, c - a))
    excess = 2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return _RADIUS**2 * abs(np.nansum(excess, axis=-1))
