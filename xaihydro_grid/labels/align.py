"""Put arrays from different files on the same cells and times, or say why they do not fit."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .cf import as_meant, labelled_as_meant
from .matching import REGRID, find_labels, labels_for, partner_of, require_same_places, skips_cells
from .pairing import pair
from .periods import known_periods
from .time import label


def align_variables(
    arrays: Mapping[str, xr.DataArray], dim: Hashable | None = None
) -> dict[str, xr.DataArray]:
    """`align`, for variables of equal standing: their order means nothing, and one time step is static.

    They are cut to the cells that all have. The result lists first the one whose labels it takes.
    """
    tidied = {name: _tidy(array, name, dim) for name, array in arrays.items()}
    times = {name: array[d] for name, array in tidied.items() if (d := axes.time_of(array, dim)) is not None}
    if any(time.size > 1 for time in times.values()):
        tidied = {name: static_if_lone(array, dim) for name, array in tidied.items()}
        times = {name: time for name, time in times.items() if time.size > 1}

    def precedence(name: str) -> tuple[int, bool, bool, str]:
        has_bounds = name in times and known_periods(times[name]) is not None
        return -_rank(tidied[name], dim), name not in times, not has_bounds, name

    leader, *others = sorted(tidied, key=precedence)
    for name in others:
        tidied[leader] = _cut_to(tidied[leader], tidied[name], dim)
    return align({name: tidied[name] for name in (leader, *others)}, dim)


def static_if_lone(array: xr.DataArray, dim: Hashable | None = None) -> xr.DataArray:
    """Files of static fields, such as orography and land masks, often have a time axis of one step."""
    time = axes.time_of(array, dim)
    return array.isel({time: 0}, drop=True) if time is not None and array.sizes[time] == 1 else array


def _cut_to(like: xr.DataArray, other: xr.DataArray, dim: Hashable | None) -> xr.DataArray:
    """``like`` without the cells that ``other`` lacks, if both are parts of one grid."""
    cells = axes.cell_dims(like, dim)
    for d in axes.cell_dims(other, dim):
        partner = partner_of(other, d, like, cells)
        labels = labels_for(other, d, partner)
        if partner not in cells or partner not in like.coords or labels not in other.coords:
            continue
        found = find_labels(like[partner], other[labels])
        shared = np.flatnonzero(found >= 0)
        # Different grids may have a label in common too, but not two neighbours.
        is_part = min(2, other.sizes[d]) <= len(shared) < len(found)
        if is_part and not (skips_cells(shared, like[partner]) or skips_cells(found[shared], other[labels])):
            like = like.isel({partner: _as_slice(shared)})
    return like


def align(arrays: Mapping[str, xr.DataArray], dim: Hashable | None = None) -> dict[str, xr.DataArray]:
    """Give all arrays the same dimension names, cells and shared times: those of the first of the fullest.

    An array may lack dimensions, as a static field lacks time.
    """
    tidied = {name: _tidy(array, name, dim) for name, array in arrays.items()}
    leader = max(tidied, key=lambda name: _rank(tidied[name], dim))
    like = tidied[leader]
    result = {
        name: array
        if name == leader
        else align_cells(array, like, what=repr(name), of=repr(leader), dim=dim, subset=False)
        for name, array in tidied.items()
    }
    # A length-one level that only some of the arrays have is no cell dimension.
    lone = [d for d in axes.cell_dims(like, dim) if like.sizes[d] == 1 and axes.is_vertical(like[d])]
    result = {name: array.squeeze([d for d in lone if d in array.dims]) for name, array in result.items()}
    return _share_times(result, dim)


def align_cells(
    other: xr.DataArray,
    like: axes.Labelled,
    *,
    what: str,
    of: str = "the data",
    dim: Hashable | None = None,
    subset: bool = True,
    keep: tuple[Hashable, ...] = (),
    absent: float | None = None,
) -> xr.DataArray:
    """``other`` on the cells of ``like``, with its names and labels. Time, features and ``keep`` stay.

    With ``subset``, ``other`` may hold any more cells than ``like`` does; otherwise it may not be finer.
    Cells that it lacks are refused, unless they are to get the value ``absent``.
    """
    other = labelled_as_meant(other, what, dim)
    own_cells = axes.cell_dims(like, dim)
    for d in [d for d in axes.cell_dims(other, dim) if d not in keep]:
        partner = partner_of(other, d, like, own_cells)
        if partner is None:
            if other.sizes[d] > 1:
                raise ValueError(
                    f"{what} has the dimension {d!r}, which {of} lacks (it has "
                    f"{', '.join(map(str, like.dims))}). "
                    "Rename it if they are the same, or select one value of it."
                )
            other = other.squeeze(d, drop=True)
            continue
        labels = labels_for(other, d, partner)
        if labels in other.coords and partner in like.coords:
            index = find_labels(like[partner], other[labels])
            if ((index < 0).any() and absent is None) or (not subset and skips_cells(index, other[labels])):
                remedy = (
                    REGRID if (index < 0).any() else f"{REGRID} If one was thinned, thin the other alike."
                )
                raise ValueError(
                    f"{what} and {of} are on different grids: "
                    f"{_extent(other[labels])}, against {_extent(like[partner])}. {remedy}"
                )
            other = other.drop_vars([labels]).isel({d: _as_slice(np.maximum(index, 0))})
            if (index < 0).any():  # the positions that came along are those of other cells
                is_held = xr.Variable([d] * index.ndim, index >= 0)
                other = other.reset_coords(drop=True).where(is_held, absent)
        elif other.sizes[d] != like.sizes.get(partner, 1):
            raise ValueError(
                f"{what} and {of} are on different grids: "
                f"{other.sizes[d]} against {like.sizes.get(partner, 1)} along {d!r}. {REGRID}"
            )
        if d in other.dims:
            other = other.drop_vars([d, partner], errors="ignore")
            other = other if d == partner else other.rename({d: partner})
            if partner in like.coords:
                other = other.assign_coords({partner: like[partner].variable})
    require_same_places(other, like, own_cells, what, of)
    return other


def _rank(array: xr.DataArray, dim: Hashable | None) -> int:
    """The number of cell dimensions, not counting a lone level."""
    return sum(array.sizes[d] > 1 or not axes.is_vertical(array[d]) for d in axes.cell_dims(array, dim))


def _tidy(array: xr.DataArray, name: str, dim: Hashable | None) -> xr.DataArray:
    if not isinstance(array, xr.DataArray):
        raise TypeError(f"{name!r} must be an xarray DataArray, not a {type(array).__name__}.")
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name!r} holds {array.dtype} values. It must hold numbers; give classes as numeric codes."
        )
    return checked(array, repr(name), dim)


def checked(array: xr.DataArray, what: str, dim: Hashable | None) -> xr.DataArray:
    """One array as it was meant, with its times in order."""
    if empty := [d for d in array.dims if not array.sizes[d]]:
        raise ValueError(
            f"{what} is empty along {empty[0]!r}. Check the selection: "
            "a slice must run the way the coordinate does."
        )
    array = as_meant(array, what, dim)
    time = axes.time_of(array, dim)
    if time not in array.indexes:
        return array
    index = array.indexes[time]
    if index.hasnans:
        raise ValueError(f"{what} has missing labels on its time axis. Drop those time steps.")
    if not index.is_unique:
        repeated = label(array[time], int(np.argmax(index.duplicated())))
        raise ValueError(
            f"{what} has duplicate times, first {repeated}. Remove them with drop_duplicates({time!r})."
        )
    return array if index.is_monotonic_increasing else array.sortby(time)


def _share_times(arrays: dict[str, xr.DataArray], dim: Hashable | None) -> dict[str, xr.DataArray]:
    timed = {name: array[d] for name, array in arrays.items() if (d := axes.time_of(array, dim)) is not None}
    if not timed:
        return arrays
    (first, time), *others = timed.items()
    positions = {first: np.arange(time.size)}
    positions |= {name: pair(time, other, repr(first), repr(name)) for name, other in others}
    shared = np.all([found >= 0 for found in positions.values()], axis=0)
    if not shared.any():
        periods = ", ".join(
            f"{name!r} runs from {label(t, 0)} to {label(t, -1)}" for name, t in timed.items()
        )
        raise ValueError(
            f"The times do not overlap: {periods}. Give data for a common period, with the same stamps."
        )
    result = dict(arrays)
    for name, own in timed.items():
        array = arrays[name].isel({own.name: _as_slice(positions[name][shared])})
        if name != first:
            array = array.drop_vars([own.name, time.name], errors="ignore")
            array = array if own.name == time.name else array.rename({own.name: time.name})
            if time.name in time.coords:
                array = array.assign_coords({time.name: time.variable[shared]})
        result[name] = array
    return result


def _as_slice(index: Array) -> Array | slice:
    """A slice where one does the same, as it is free on a lazy array."""
    if index.ndim and (np.diff(index) == 1).all():
        return slice(index[0], index[-1] + 1)
    if index.ndim and (np.diff(index) == -1).all():
        return slice(index[0], index[-1] - 1 if index[-1] else None, -1)
    return index


def _extent(coordinate: xr.DataArray) -> str:
    values = np.atleast_1d(coordinate.values)
    return f"{coordinate.name} has {len(values)} values from {values[0]!s} to {values[-1]!s}"
