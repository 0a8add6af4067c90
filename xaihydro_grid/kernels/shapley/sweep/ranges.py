"""Rows in the order of each feature, so that those on one side of a split are a range."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, inner_kernel, int64, kernel
from ...pointers import Pointer, after
from ...vectors import loader, store, where

#: Rows are numbered in 16 bits, and conditions are the bits of a signed 16-bit word.
MAX_ROWS, MAX_WIDTH = 2**16 - 1, 15
_AT_ONCE = 32
_load = loader(_AT_ONCE)


class Ranked(NamedTuple):
    n_rows: int
    #: The length of each line of the next three arrays.
    line: int
    #: As (feature, place), the row; and as (feature, row), its place.
    order: Array
    place: Array
    #: As (depth, row): the conditions of the present path's node that the row fails, as bits.
    failed: Array
    #: At ``first[feature] + code``: the rows with a lower code.
    below: Array
    first: Array

    @classmethod
    def of(cls, codes: Array, first: Array, depth: int) -> "Ranked":
        """From (feature, row) codes, and where each feature's codes start."""
        first = first + np.arange(len(first))  # each has one entry more, for all rows
        n_features, n_rows = codes.shape
        line = n_rows + _AT_ONCE - n_rows % _AT_ONCE
        order, place = np.zeros((2, n_features, line), np.uint16)
        below = np.zeros(first[-1], np.uint16)
        _sort(codes, first, order, place, below)
        return cls(n_rows, line, order, place.view(np.int16), np.zeros((depth, line), np.int16), below, first)


@kernel
def _sort(codes: Array, first: Array, order: Array, place: Array, below: Array) -> None:
    for feature in range(len(codes)):
        counts = below[first[feature] : first[feature + 1]]
        for row in range(codes.shape[1]):
            counts[codes[feature, row]] += 1
        total = 0
        for code in range(len(counts)):
            total += counts[code]
            counts[code] = total
        for row in range(codes.shape[1] - 1, -1, -1):
            at = counts[codes[feature, row]] = counts[codes[feature, row]] - 1
            order[feature, at], place[feature, row] = row, at


@inner_kernel
def descend(rows: Ranked, depth: int, split: Any, is_left: bool, bit: int, slot: int, last: int) -> None:
    """Note the failures at this depth, on one side of the split above, whose condition has this ``bit``.

    The conditions in ``slot`` and ``last`` then change places.
    """
    above, failed = after(rows.failed, (depth - 1) * rows.line), after(rows.failed, depth * rows.line)
    place, if_right = after(rows.place, split.feature * rows.line), bit if is_left else 0
    start, stop = places_of(rows, int64(split.feature), int64(split.low), int64(split.high))
    for row in range(0, rows.n_rows, _AT_ONCE):
        places = _load(place, row)
        goes_left = places - (start + 2**15) < stop - start - 2**15  # unsigned, in signed lanes
        own = _load(above, row) | where(goes_left, places * 0 + bit, 0) ^ if_right
        if slot != last:
            own ^= ((own >> last - slot ^ own) & 1 << slot) * ((1 << last - slot) + 1)
        store(failed, row, own)


@inner_kernel
def places_of(rows: Ranked, feature: int, low: int, high: int) -> tuple[int, int]:
    """The start and stop of the places whose codes lie from ``low`` to ``high``."""
    below = after(rows.below, rows.first[feature])
    return int64(below[low]), int64(below[max(low, high + 1)])


@inner_kernel
def count_failures(
    rows: Ranked, depth: int, feature: int, low: int, high: int, counts: Pointer, apart: int
) -> None:
    """Count the rows with codes from ``low`` to ``high`` by the conditions that they fail.

    Rows take turns among four tables so far ``apart``, as neighbours often fail alike and would wait for
    each other.
    """
    order, failed = after(rows.order, feature * rows.line), after(rows.failed, depth * rows.line)
    start, stop = places_of(rows, feature, low, high)
    whole = stop - (stop - start & 3)
    for k in range(start, whole, 4):
        a, b, c, d = failed[order[k]], failed[order[k + 1]], failed[order[k + 2]], failed[order[k + 3]]
        counts[a] += 1
        counts[b + apart] += 1
        counts[c + 2 * apart] += 1
        counts[d + 3 * apart] += 1
    for k in range(whole, stop):
        counts[failed[order[k]]] += 1
