"""Which cells lie next to each other, and which make compact groups."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .places import axis_letter, grid_axes, stated_positions

#: Labels this many times further apart than those beside them have a hole or a seam between them.
_HOLE = 1.5


def _plane_dims(data: xr.DataArray) -> list[Hashable]:
    """The horizontal axes of a projected or rotated grid."""
    return sorted((dim for dim in data.dims if axis_letter(data[dim])), key=lambda dim: str(dim).lower())


def _positions(data: xr.DataArray) -> list[xr.DataArray]:
    return [found for found in stated_positions(data) if found is not None]


def points(data: xr.DataArray) -> xr.DataArray | None:
    """Each cell's place along a last dimension ``axis``: on the unit sphere, or else on the grid's plane."""
    if len(positions := _positions(data)) == 2:
        lat, lon = (np.deg2rad(each.variable.to_base_variable().astype(float)) for each in positions)
        parts = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat) + 0 * lon]
    else:
        plane = [data[name] for name in _plane_dims(data) or grid_axes(data) or ()]  # stations list x and y
        parts = [each.variable.to_base_variable().astype(float) for each in positions or plane]
    if not parts:
        return None
    return xr.concat(xr.broadcast(*map(xr.DataArray, parts)), "axis").transpose(..., "axis").drop_attrs()


def compact_groups(places: Array, n_groups: int) -> Array:
    """Cut (place, axis) points into groups of equal size, each time across the direction of widest spread."""
    distinct, owner = np.unique(places.round(6), axis=0, return_inverse=True)  # members share their place
    groups = np.zeros(len(distinct), np.int32)

    def cut(members: Array, first: int, count: int) -> None:
        if count == 1 or len(members) < 2:
            groups[members] = first
            return
        centred = distinct[members] - distinct[members].mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        along = (centred @ direction * np.sign(direction[np.argmax(abs(direction))])).round(9)
        ordered, half = members[np.argsort(along, kind="stable")], count // 2
        middle = max(1, round(len(members) * half / count))
        cut(ordered[:middle], first, half)
        cut(ordered[middle:], first + half, count - half)

    cut(np.arange(len(distinct)), 0, n_groups)
    return groups[owner.ravel()]


def neighbour_tables(data: xr.DataArray, steps: int) -> dict[Hashable, Array]:
    """For each horizontal dimension, the (position, offset) positions up to ``steps`` away, or -1."""
    positions = _positions(data)
    spanned = (dim for each in positions for dim in sorted(each.dims, key=str))
    dims = list(dict.fromkeys(spanned)) or _plane_dims(data)
    is_listed = len(positions) == 2 and all(each.ndim == 1 for each in positions) and len(dims) == 1
    if is_listed or not 0 < len(dims) <= 2:
        raise ValueError(
            "neighbours needs a grid with rows and columns, but these cells are a list, as stations, "
            "catchments and meshes are: the next one along may lie anywhere. "
            "Pool them with per= labels instead."
        )
    return {dim: _table(*_chain(data, dim), steps) for dim in dims}


def _chain(data: xr.DataArray, dim: Hashable) -> tuple[Array, Array, Array]:
    """The positions in their order on the ground, each one's rank, and whether each touches the next."""
    labels = data[dim].values if data[dim].dtype.kind in "iuf" else np.arange(data.sizes[dim])
    is_longitude = axes.position_role(data[dim]) == "longitude"
    labels = (labels.astype(float) + 1e-4).round(5) % 360 if is_longitude else labels.astype(float)
    distinct, order, rank = np.unique(labels, return_index=True, return_inverse=True)
    gaps = np.diff(distinct, append=distinct[0] + 360 if is_longitude else np.inf)
    touches = (gaps < _HOLE * np.minimum(np.roll(gaps, 1), np.roll(gaps, -1))) & (len(gaps) > 1)
    if not is_longitude:
        touches[-1] = _closes_the_globe(data, dim, order)
    return order, rank, touches


def _closes_the_globe(data: xr.DataArray, dim: Hashable, order: Array) -> bool:
    """Whether the last column of a curvilinear grid lies beside the first."""
    places = points(data)
    if (
        len(order) < 4
        or places is None
        or places.sizes["axis"] < 3
        or all(each.ndim < 2 for each in _positions(data))
    ):
        return False
    first, second, last = places.isel({dim: order[[0, 1, -1]]}).transpose(dim, ...).values
    step, seam = (np.nanmedian(np.linalg.norm(first - other, axis=-1)) for other in (second, last))
    return bool(step / _HOLE < seam < step * _HOLE)


def _table(order: Array, rank: Array, touches: Array, steps: int) -> Array:
    size, table = len(order), np.full((len(rank), 2 * steps + 1), -1)
    table[:, steps] = np.arange(len(rank))
    for side in (-1, 1):
        is_linked = np.ones(len(rank), bool)
        # On a ring of few cells, each is taken from one side only.
        for step in range(1, min(steps, (size - (side > 0)) // 2 if touches.all() else size) + 1):
            is_linked &= touches[(rank + side * step - (side > 0)) % size]
            table[:, steps + side * step] = np.where(is_linked, order[(rank + side * step) % size], -1)
    return table
