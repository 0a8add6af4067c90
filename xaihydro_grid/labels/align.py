"""Put arrays from different files on the same cells and times, or say why they do not fit."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .cf import as_meant, labelled_as_meant
from .pairing import pair
from .periods import known_periods
from .places import axis_letter
from .time import label

_REGRID = "Regrid one to the other, or select the same cells of both."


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
    cells = [d for d in like.dims if d not in ("feature", axes.time_of(like, dim))]
    for d in [d for d in other.dims if d not in ("feature", axes.time_of(other, dim))]:
        partner = _partner(other, d, like, cells)
        labels = _labels_for(other, d, partner)
        if partner not in cells or partner not in like.coords or labels not in other.coords:
            continue
        found = _find(like[partner], other[labels])
        shared = np.flatnonzero(found >= 0)
        # Different grids may have a label in common too, but not two neighbours.
        is_part = min(2, other.sizes[d]) <= len(shared) < len(found)
        if is_part and not (_skips(shared, like[partner]) or _skips(found[shared], other[labels])):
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
    lone = [
        d
        for d in like.dims
        if like.sizes[d] == 1
        and d != "feature"
        and d != axes.time_of(like, dim)
        and axes.is_vertical(like[d])
    ]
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
    not_cells = {"feature", axes.time_of(other, dim), *keep}
    own_cells = [d for d in like.dims if d not in ("feature", axes.time_of(like, dim))]
    for d in [d for d in other.dims if d not in not_cells]:
        partner = _partner(other, d, like, own_cells)
        if partner is None:
            if other.sizes[d] > 1:
                raise ValueError(
                    f"{what} has the dimension {d!r}, which {of} lacks (it has "
                    f"{', '.join(map(str, like.dims))}). "
                    "Rename it if they are the same, or select one value of it."
                )
            other = other.squeeze(d, drop=True)
            continue
        labels = _labels_for(other, d, partner)
        if labels in other.coords and partner in like.coords:
            index = _find(like[partner], other[labels])
            if ((index < 0).any() and absent is None) or (not subset and _skips(index, other[labels])):
                remedy = (
                    _REGRID if (index < 0).any() else f"{_REGRID} If one was thinned, thin the other alike."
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
                f"{other.sizes[d]} against {like.sizes.get(partner, 1)} along {d!r}. {_REGRID}"
            )
        if d in other.dims:
            other = other.drop_vars([d, partner], errors="ignore")
            other = other if d == partner else other.rename({d: partner})
            if partner in like.coords:
                other = other.assign_coords({partner: like[partner].variable})
    _require_same_places(other, like, own_cells, what, of)
    return other


def _rank(array: xr.DataArray, dim: Hashable | None) -> int:
    """The number of cell dimensions, not counting a lone level."""
    cells = [d for d in array.dims if d not in ("feature", axes.time_of(array, dim))]
    return sum(array.sizes[d] > 1 or not axes.is_vertical(array[d]) for d in cells)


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


def _partner(
    other: xr.DataArray, dim: Hashable, like: axes.Labelled, cells: list[Hashable]
) -> Hashable | None:
    """The dimension or scalar coordinate of ``like`` that means what ``dim`` does."""
    candidates = cells + [name for name, coordinate in like.coords.items() if not coordinate.ndim]
    role = axes.position_role(other[dim])
    tests = [
        lambda name: str(name).lower() == str(dim).lower(),
        lambda name: role and axes.position_role(like[name]) == role,
        lambda name: name in cells and name in other.coords and other[name].dims == (dim,),
    ]
    found = next((name for test in tests for name in candidates if test(name)), None)
    is_own_level = found not in cells and other.sizes[dim] == 1 and axes.is_vertical(other[dim])
    return None if is_own_level else found


def _find(wanted: xr.DataArray, held: xr.DataArray) -> Array:
    """The position of each wanted label among those held, or -1."""
    ours, theirs = np.atleast_1d(wanted.values), held.values
    if np.array_equal(ours, theirs) or (len(ours) == len(theirs) == 1 and axes.is_vertical(held)):
        return np.arange(len(ours)).reshape(wanted.shape)  # wind at 10 m may go with temperature at 2 m
    tolerance = None
    if {ours.dtype.kind, theirs.dtype.kind} <= set("iuf") and (
        axes.position_role(held) or not (_is_whole(ours) and _is_whole(theirs))
    ):
        ours, theirs = ours.astype(float), theirs.astype(float)
        spacing = np.diff(np.unique(theirs)).min(
            initial=max(1, np.abs(theirs).max()) / 1e4 if len(theirs) == 1 else np.inf
        )
        tolerance = min(
            spacing / 4, max(spacing / 100, 4e-7 * np.abs(theirs).max())
        )  # rounded or float32 labels
        if axes.position_role(held) == "longitude":
            ours, theirs = (ours + tolerance) % 360, (theirs + tolerance) % 360
    distinct, first = np.unique(theirs, return_index=True)
    found = pd.Index(distinct).get_indexer(ours, method="nearest" if tolerance else None, tolerance=tolerance)
    is_ambiguous = len(distinct) < len(theirs) and axes.position_role(held) != "longitude"
    return np.where((found < 0) | is_ambiguous, -1, first[found]).reshape(wanted.shape)


def _is_whole(labels: Array) -> bool:
    """Whether labels are exact whole numbers. A gauge's number is not near any other."""
    return labels.dtype != np.float32 and bool((labels == np.round(labels)).all())


def _skips(index: Array, held: xr.DataArray) -> bool:
    """Whether the labels taken are never neighbours, as when a finer grid is sampled at a coarser one's."""
    is_list = not axis_letter(held) and (held.dtype.kind not in "iuf" or _is_whole(held.values))
    if is_list or index.size < 2:  # of stations or members, any may be chosen
        return False
    gaps = np.diff(np.unique(index))
    wraps = axes.position_role(held) == "longitude" and gaps.tolist() == [held.size - 1]
    return not (wraps or (gaps == 1).any())


def _labels_for(other: xr.DataArray, dim: Hashable, partner: Hashable) -> Hashable:
    """Stations may be matched by a coordinate that is the index only of the other array."""
    return partner if partner in other.coords and other[partner].dims == (dim,) else dim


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


def _require_same_places(
    other: xr.DataArray, like: axes.Labelled, cells: list[Hashable], what: str, of: str
) -> None:
    """Stations and curvilinear grids may have no telling index, so compare their other labels in memory."""
    for role in ("latitude", "longitude"):
        ours, theirs = axes.position(like, role), axes.position(other, role)
        if ours is None or theirs is None or ours.chunks or theirs.chunks:
            continue
        is_indexed = set(ours.dims) <= set(like.indexes)
        if set(ours.dims) != set(theirs.dims) or (is_indexed and ours.ndim < 2):
            continue
        if (abs((ours.variable - theirs.variable + 180) % 360 - 180) > (1e-2 if is_indexed else 1e-3)).any():
            raise ValueError(f"{what} and {of} are on different grids: their {role}s differ. {_REGRID}")
    for name, ours in like.coords.items():
        if ours.ndim != 1 or ours.dims[0] not in set(cells) - set(like.indexes) or name not in other.coords:
            continue
        theirs = other[name]
        are_names = all(c.dtype.kind in "iuOSUT" and c.chunks is None for c in (ours, theirs))
        if (
            are_names
            and ours.dims == theirs.dims
            and axes.as_text(ours.values) != axes.as_text(theirs.values)
        ):
            raise ValueError(
                f"{what} and {of} differ in {name!r}. To match cells by it, use "
                f"swap_dims({{{ours.dims[0]!r}: {name!r}}}) on both."
            )
