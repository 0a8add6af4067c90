"""Sets of rows as one bit a row, so that a split shares out all the rows that reach it with two ANDs."""

from typing import Any

import numpy as np

from ..intrinsics import FLAGS
from ..jit import Array, inner_kernel
from ..words import load, store, zero_flags, zeros
from .structure import IN_SET

SET_ROWS = 64 * FLAGS


@inner_kernel
def is_empty(rows: Any) -> bool:
    return zero_flags(rows) == (1 << FLAGS) - 1


@inner_kernel
def sort_rows(codes: Array, start: int, count: int, first: Array, below: Array) -> None:
    """Fill ``below[first[feature] + code]`` with the set of rows whose code is lower.

    Each feature has one entry more than it has codes, which is the set of all rows.
    """
    for k in range(len(below)):
        store(below, k, zeros())
    for feature in range(len(codes)):
        above_zero = np.uint64(first[feature] + 1)
        for r in range(count):
            below[above_zero + codes[feature, np.uint64(start + r)], np.uint64(r >> 6)] |= 1 << (r & 63)
        rows = zeros()
        for k in range(first[feature], first[feature + 1]):
            rows = rows | load(below, k)
            store(below, k, rows)


@inner_kernel
def with_codes(below: Array, low: int, high: int) -> Any:
    """The rows whose codes, numbered as in ``below``, lie from ``low`` to ``high``."""
    return load(below, high + 1) & ~load(below, low)


@inner_kernel
def going_left(node: Any, sets: Array, first: Array, below: Array) -> Any:
    lowest = first[node.feature]
    if node.low != IN_SET:
        return with_codes(below, lowest + node.low, lowest + node.high)
    left = zeros()
    for code in range(first[node.feature + 1] - lowest - 1):
        if sets[node.high + code]:
            left = left | with_codes(below, lowest + code, lowest + code)
    return left
