"""The area of cells, for means over space."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .align import align_cells

_AREA_NAMES = ("cell_area", "areacella", "areacello")


def is_area(coordinate: xr.DataArray) -> bool:
    return str(coordinate.name).lower() in _AREA_NAMES or coordinate.attrs.get("standard_name") == "cell_area"


def cell_weights(data: axes.Labelled, area: xr.DataArray | None = None) -> xr.DataArray:
    """Weights in proportion to each cell's area: as given, from bounds, or from a grid's two axes."""
    weights = known_weights(data) if area is None else align_cells(area, data, what="The area")
    if weights is None:
        raise ValueError(
            "The cells' areas cannot be told from the coordinates of a curvilinear grid, a mesh or "
            "stations. Give area=."
        )
    return weights


def known_weights(data: axes.Labelled) -> xr.DataArray | None:
    """The weights, if the data's own coordinates tell them."""
    for coordinate in data.coords.values():
        if is_area(coordinate):
            return coordinate.reset_coords(drop=True)
    roles = {role: dim for dim in data.dims if dim in data.coords and (role := _axis_role(data[dim]))}
    lone = [
        p for role in ("latitude", "longitude") if (p := axes.position(data, role)) is not None and not p.ndim
    ]
    if len(roles) + len(lone) < 2:
        return None
    weights = xr.DataArray(1.0)
    for role, dim in roles.items():
        bounds = _bounds(data, dim, wraps=role == "longitude")
        if role == "latitude":
            bounds = np.sin(np.deg2rad(bounds.clip(-90, 90)))
        weights = weights * xr.DataArray(
            np.abs(bounds[:, 1] - bounds[:, 0]), {dim: data[dim].variable}, [dim]
        )
    return weights.drop_attrs(deep=False)


def _axis_role(coordinate: xr.DataArray) -> str | None:
    standard_name, name = str(coordinate.attrs.get("standard_name", "")), str(coordinate.name).lower()
    if role := axes.position_role(coordinate):
        return role
    if standard_name.startswith("grid_") or name in ("rlat", "rlon"):  # a rotated sphere is still a sphere
        return "latitude" if "lat" in standard_name + name else "longitude"
    in_metres = str(coordinate.attrs.get("units", "")).lower() in (
        "m",
        "km",
        "meter",
        "meters",
        "metre",
        "metres",
    )
    return (
        standard_name or name
        if standard_name.startswith("projection_") or (name in ("x", "y") and in_metres)
        else None
    )


def _bounds(data: axes.Labelled, dim: Hashable, wraps: bool) -> Array:
    """(cell, 2): the file's bounds, or halfway to the neighbours."""
    name = data[dim].attrs.get("bounds", data[dim].encoding.get("bounds"))
    if isinstance(data, xr.Dataset) and name in data.variables and data[name].ndim == 2:
        bounds = data[name].transpose(dim, ...).values.astype(float)
        return np.unwrap(bounds, period=360) if wraps and len(bounds) > 1 else bounds
    centres = data[dim].values.astype(float)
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
