"""The best split of a node of a boosted tree, from histograms over binned features.

Features go in *groups* of WIDTH, one to a lane. A row's *item* has its weighted residual in the high half and
its weight in the low half, scaled so that the sums over all rows fill 30 bits. A node's *sums* are those of
its items up to each code, as (group, code, residual or weight, lane). They are exact, so the larger child's
are its parent's less its sibling's.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import trailing_zeros
from ..jit import Array, inner_kernel, int64
from ..pointers import Pointer, after
from ..vectors import WIDTH, as_type, flag_bits, halves, lane_numbers, largest, load, spread, store, where

#: The numbers that the sums hold for one code of a group.
LINE = 2 * WIDTH


class Binned(NamedTuple):
    """The rows that one model learns from. Code 0 is a missing value."""

    n_rows: int
    n_features: int
    n_groups: int
    n_codes: int
    #: As (feature, row).
    codes: Array
    #: As (group, row, lane): ``code * WIDTH + lane``.
    places: Array

    @classmethod
    def of(cls, codes: Array) -> "Binned":
        (n_features, n_rows), n_groups = codes.shape, -(-len(codes) // WIDTH)
        places = np.ones((n_groups, n_rows, WIDTH), np.uint16)
        for feature, column in enumerate(codes):
            places[feature // WIDTH, :, feature % WIDTH] = column
        places *= WIDTH
        places += np.arange(WIDTH, dtype=np.uint16)
        return cls(n_rows, n_features, n_groups, max(int(codes.max()), 1) + 1, codes.astype(np.uint8), places)


class Search(NamedTuple):
    """What a node asks of its split, in the units of the items."""

    residual: int
    weight: int
    min_weight: int
    l2: float
    #: Whether any feature has a direction, and then the bounds on the children's values.
    is_monotone: bool
    lower: float
    upper: float


@inner_kernel
def sum_items(
    binned: Binned, rows: Pointer, size: int, items: Pointer, counts: Pointer, sums: Pointer, parent: Pointer
) -> None:
    """Fill the ``sums`` of these rows, and take them off the ``parent``'s. ``counts`` is zero, and stays so."""
    for group in range(binned.n_groups):
        places, is_full = after(binned.places, group * binned.n_rows * WIDTH), binned.n_features - group * WIDTH > 4
        for k in range(size):
            own, item = after(places, rows[k] * WIDTH), items[rows[k]]
            for lane in range(4):
                counts[own[lane]] += item
            if is_full:
                for lane in range(4, WIDTH):
                    counts[own[lane]] += item
        residual = weight = spread(np.int32(0))
        for code in range(binned.n_codes):
            residuals, weights = halves(load(counts, code * WIDTH))
            store(counts, code * WIDTH, spread(int64(0)))
            residual, weight, at = residual + residuals, weight + weights, (group * binned.n_codes + code) * LINE
            store(parent, at, load(parent, at) - residual)
            store(parent, at + WIDTH, load(parent, at + WIDTH) - weight)
            store(sums, at, residual)
            store(sums, at + WIDTH, weight)


@inner_kernel
def _bounded(values: Any, search: Search) -> Any:
    return where(values < search.lower, search.lower, where(values > search.upper, search.upper, values))


@inner_kernel
def _scan(sums: Pointer, n_codes: int, missing_right: bool, directions: Any, search: Search) -> tuple[Any, Any]:
    """Each lane's best score, and the highest code that it sends left."""
    best, best_code, code = spread(np.float32(0)), spread(np.int32(0)), spread(np.int32(0))
    no_residual, no_weight = load(sums, 0) * missing_right, load(sums, WIDTH) * missing_right
    least_rest = where(no_weight < search.min_weight, search.min_weight, no_weight + 1)  # not the missing alone
    mean = search.residual / (search.weight + 2 * search.l2)
    for at in range(0, (n_codes - 1) * LINE, LINE):
        weight = load(sums, at + WIDTH) - no_weight
        rest, residual = search.weight - weight, as_type(load(sums, at) - no_residual, np.float32)
        a, b = as_type(weight, np.float32) + search.l2, as_type(rest, np.float32) + search.l2
        if search.is_monotone:
            others = search.residual - residual
            left, right = _bounded(residual / a, search), _bounded(others / b, search)
            own = min(max(search.residual / (search.weight + search.l2), search.lower), search.upper)
            score = (left - own) * (2 * residual - a * (left + own)) + (right - own) * (2 * others - b * (right + own))
            score = where((right - left) * directions >= 0, score, 0)
        else:
            excess = residual - mean * a
            score = excess * excess / (a * b)
        score = where((weight - search.min_weight | rest - least_rest) >= 0, score, 0)
        best_code, best = where(score > best, code, best_code), where(score > best, score, best)
        code += 1
    return best, best_code


@inner_kernel
def best_of_sums(
    binned: Binned, sums: Pointer, drawn: Pointer, directions: Pointer, search: Search
) -> tuple[float, int, int, int]:
    """The fall in the loss, the feature, and the lowest and highest code that go left.

    ``drawn`` is 1 for the features that may be split, and 0 for the others. The first wins a tie.
    """
    best, feature, low, high = 0.0, 0, 0, 0
    for group in range(binned.n_groups):
        own, first = after(sums, group * binned.n_codes * LINE), group * WIDTH
        for missing_right in range(1 + (flag_bits(load(own, WIDTH) > 0) != 0)):
            scores, codes = _scan(own, binned.n_codes, missing_right == 1, load(directions, first), search)
            scores *= load(drawn, first)
            if largest(scores) > best:
                best, lane = largest(scores), trailing_zeros(flag_bits(scores == largest(scores)))
                feature, low = first + lane, missing_right
                high = int64(largest(where(lane_numbers() == lane, codes, 0)))
    whole = search.residual / (search.weight + search.l2)
    if search.is_monotone:
        gain = best - search.l2 * min(max(whole, search.lower), search.upper) ** 2
    else:
        gain = best * (search.weight + 2 * search.l2) - search.l2 * whole * search.residual / (search.weight + 2 * search.l2)
    return gain, feature, low, high
