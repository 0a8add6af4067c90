"""Sorting a block's rows into those that can be used and those that cannot."""

import math
from functools import cache
from typing import Any, cast

import numba
import numpy as np

from .intrinsics import copy_row, prefetch
from .jit import Array, inner_kernel, kernel

#: The fill values of CMIP (1e20) and NetCDF (9.97e36) are this large, but so is an ocean's heat content.
HUGE = 1e19
#: No quantity on Earth is this large.
_ABSURD = 1e30
_CUSTOMARY_FILLS = (-999.0, -999.9, -9999.0, -9999.9, -32767.0, -32768.0, -99999.0)
_HUGE_FILLS = (1e20, -1e20, 9.999e20)
FILLS = _CUSTOMARY_FILLS + _HUGE_FILLS
#: Files hold one time's cells side by side, so rows are copied out in tiles of this many cells and times.
_TILE_CELLS, _TILE_TIMES = 32, 16


@inner_kernel
def _is_fill(series: Array, lowest: float) -> bool:
    """Whether a series' lowest value is a customary fill value that stands apart from its data."""
    for fill in _CUSTOMARY_FILLS:
        if np.float32(lowest) == np.float32(fill):
            for value in series:  # noqa: SIM110  numba has no generator expressions
                if lowest < value < lowest / 2:
                    return False
            return True
    return False


@inner_kernel
def _is_huge_fill(series: Array, extreme: float) -> bool:
    """Whether a series' extreme is absurd, or huge and far beyond its data."""
    if abs(extreme) < HUGE or abs(extreme) >= _ABSURD:
        return abs(extreme) >= _ABSURD
    others = 0.0
    for value in series:
        if value != extreme and np.isfinite(value):
            others = max(others, abs(value))
    for fill in _HUGE_FILLS:
        if np.float32(extreme) == np.float32(fill):
            return others < abs(extreme) / 1e3
    return 0 < others < abs(extreme) / 1e9


@kernel
def find_fill_value(values: Array) -> tuple[int, float]:
    """The first cell of (cell, time) ``values`` with an undeclared fill value, and that value; or -1."""
    for cell in range(len(values)):
        if _is_plain(values[cell]):
            continue
        lowest = highest = 0.0
        for value in values[cell]:
            if np.isfinite(value):
                lowest, highest = min(lowest, value), max(highest, value)
        if _is_huge_fill(values[cell], highest):
            return cell, highest
        if _is_huge_fill(values[cell], lowest) or _is_fill(values[cell], lowest):
            return cell, lowest
    return -1, 0.0


@inner_kernel
def _is_plain(values: Array) -> bool:
    """Whether all are numbers that no fill value could be."""
    low, high, count = values.dtype.type(max(_CUSTOMARY_FILLS)), values.dtype.type(HUGE), np.uint32(0)
    for k in range(len(values)):
        count += np.uint32((low < values[k]) & (values[k] < high))
    return count == len(values)


@inner_kernel
def _pack(rows: Array, keep_partial: bool, usable: Array) -> bool:
    """Move one cell's usable rows to the front, and tell whether any value could be a fill value."""
    count, suspect = 0, False
    for time in range(len(rows)):
        if not keep_partial and np.isnan(rows[time, 0]):
            continue
        known = 0
        for feature in range(rows.shape[1]):
            value = rows[time, feature]
            is_known = np.isfinite(value)
            rows[count, feature] = value if is_known else np.nan
            known += is_known
            suspect |= is_known & ((value <= max(_CUSTOMARY_FILLS)) | (value >= HUGE))
        usable[time] = known == rows.shape[1] or (keep_partial and known > 0)
        count += usable[time]
    return suspect


@inner_kernel
def _copy_cells(values: Array, cells: Array, rows: Array) -> None:
    """``rows[cells] = values[cells]``, from any layout to a contiguous one."""
    _, n_times, n_features = values.shape
    whole_rows = values.strides[2] == values.itemsize
    for first in range(0, n_times, _TILE_TIMES):
        for cell in cells:
            for time in range(first, min(first + _TILE_TIMES, n_times)):
                if whole_rows:
                    prefetch(values, (cell, time + _TILE_TIMES, 0))
                    copy_row(rows, values, cell, time)
                else:
                    for feature in range(n_features):
                        place = np.uint64(cell), np.uint64(time), feature
                        rows[place] = values[place]


def usable_rows(values: Array, wanted: Array, keep_partial: bool, rows: Array) -> tuple[Array, bool]:
    """Find the (cell, time, feature) rows that have every feature, or with ``keep_partial`` any.

    They are copied to the front of each cell's ``rows``. Returns which times they are, and whether any value
    could be a fill value. Infinite values become NaN. Cells that are not ``wanted`` get no rows.
    """
    usable, flat = np.zeros(values.shape[:2], bool), rows.reshape(len(rows), math.prod(rows.shape[1:]))
    gather = _gatherer(values.dtype)
    return usable, gather(values, np.flatnonzero(wanted), keep_partial, rows, flat, usable)


@cache
def _gatherer(dtype: np.dtype) -> Any:
    """One compilation for values of any layout, writable or not, where numba would make six."""
    kind, flag, dispatcher = numba.from_dtype(dtype), numba.boolean, cast(Any, _gather)
    values = numba.types.Array(kind, 3, "A", readonly=True)
    return dispatcher.compile((values, numba.intp[::1], flag, kind[:, :, ::1], kind[:, ::1], flag[:, ::1]))


@kernel
def _gather(values: Array, cells: Array, keep_partial: bool, rows: Array, flat: Array, usable: Array) -> bool:
    """``flat`` is a view of ``rows``, as (cell, value)."""
    suspect = False
    for start in range(0, len(cells), _TILE_CELLS):
        neighbours = cells[start : start + _TILE_CELLS]
        _copy_cells(values, neighbours, rows)
        for cell in neighbours:
            if _is_plain(flat[cell]):
                for time in range(usable.shape[1]):
                    usable[cell, time] = True
            else:
                suspect |= _pack(rows[cell], keep_partial, usable[cell])
    return suspect


@kernel
def varies(values: Array) -> bool:
    """Whether a series takes more than one value."""
    for value in values:  # noqa: SIM110  numba has no generator expressions
        if value != values[0]:
            return True
    return False


@kernel
def add_column_sums(rows: Array, origin: Array, sums: Array) -> None:
    """Add to ``sums`` the count of known values, their distances from ``origin``, and their squares."""
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            distance = rows[row, feature] - origin[feature]
            if not np.isnan(distance):
                sums[0, feature] += 1
                sums[1, feature] += distance
                sums[2, feature] += distance**2
