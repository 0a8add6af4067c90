"""Which dimensions and labels of two arrays stand for the same cells."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .places import axis_letter

REGRID = "Regrid one to the other, or select the same cells of both."


def partner_of(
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


def labels_for(other: xr.DataArray, dim: Hashable, partner: Hashable) -> Hashable:
    """Stations may be matched by a coordinate that is the index only of the other array."""
    return partner if partner in other.coords and other[partner].dims == (dim,) else dim


def find_labels(wanted: xr.DataArray, held: xr.DataArray) -> Array:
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
        # Labels may have been rounded, or stored as float32.
        tolerance = min(spacing / 4, max(spacing / 100, 4e-7 * np.abs(theirs).max()))
        if axes.position_role(held) == "longitude":
            ours, theirs = (ours + tolerance) % 360, (theirs + tolerance) % 360
    distinct, first = np.unique(theirs, return_index=True)
    found = pd.Index(distinct).get_indexer(ours, method="nearest" if tolerance else None, tolerance=tolerance)
    is_ambiguous = len(distinct) < len(theirs) and axes.position_role(held) != "longitude"
    return np.where((found < 0) | is_ambiguous, -1, first[found]).reshape(wanted.shape)


def _is_whole(labels: Array) -> bool:
    """Whether labels are exact whole numbers. A gauge's number is not near any other."""
    return labels.dtype != np.float32 and bool((labels == np.round(labels)).all())


def skips_cells(index: Array, held: xr.DataArray) -> bool:
    """Whether the labels taken are never neighbours, as when a finer grid is sampled at a coarser one's."""
    is_list = not axis_letter(held) and (held.dtype.kind not in "iuf" or _is_whole(held.values))
    if is_list or index.size < 2:  # of stations or members, any may be chosen
        return False
    gaps = np.diff(np.unique(index))
    wraps = axes.position_role(held) == "longitude" and gaps.tolist() == [held.size - 1]
    return not (wraps or (gaps == 1).any())


def require_same_places(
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
            raise ValueError(f"{what} and {of} are on different grids: their {role}s differ. {REGRID}")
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
