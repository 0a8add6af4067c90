"""The best split of a node of a boosted tree, from histograms over binned features.

A row's *item* has its weighted residual in the high half and its weight in the low half, scaled so that the
sums over all rows fill 30 bits. A node's *sums* are those of its items up to each code. They are exact, so
the larger child's are its parent's less its sibling's.

Features go in *groups* of four, so that a vector holds two codes of each. The sums are laid out as (group,
pair of codes, residual or weight, code, feature).
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, inner_kernel, int64
from ..pointers import Pointer, after
from ..vectors import (
    WIDTH,
    as_type,
    bits_of,
    flag_bits,
    halves,
    lane_numbers,
    largest,
    load,
    permute,
    spread,
    store,
    where,
)

GROUP = WIDTH // 2


class Binned(NamedTuple):
    """The rows that one model learns from. Code 0 is a missing value."""

    n_rows: int
    n_features: int
    n_groups: int
    #: An even number.
    n_codes: int
    #: As (feature, row).
    codes: Array
    #: As (two groups, row, feature): the value's place in a histogram of (group, code, feature).
    places: Array

    @classmethod
    def of(cls, codes: Array) -> "Binned":
        (n_features, n_rows), n_codes, lanes = codes.shape, (int(codes.max()) | 1) + 1, np.arange(WIDTH)
        places = np.ones((-(-n_features // WIDTH), n_rows, WIDTH), np.uint16)
        for feature, column in enumerate(codes):
            places[feature // WIDTH, :, feature % WIDTH] = column
        places *= GROUP
        places += (lanes // GROUP * n_codes * GROUP + lanes % GROUP).astype(np.uint16)
        return cls(n_rows, n_features, -(-n_features // GROUP), n_codes, codes.astype(np.uint8), places)


class Search(NamedTuple):
    """What a node asks of its split, in the units of the items."""

    residual: int
    weight: int
    min_weight: int
    l2: float
    #: Whether any feature has a direction; and then the node's value, and the bounds on its children's.
    is_monotone: bool
    value: float
    lower: float
    upper: float


@inner_kernel
def _add_four(counts: Pointer, places: Pointer, item: int) -> None:
    for place in (places[0], places[1], places[2], places[3]):  # all read before any is written
        counts[place] += item


@inner_kernel
def _accumulate(earlier: Any, pair: Any) -> Any:
    """The sums up to each of two codes, from those up to the two before."""
    lanes = lane_numbers()
    return permute(earlier, lanes | GROUP) + (pair + where(lanes >= GROUP, permute(pair, lanes - GROUP), 0))


@inner_kernel
def sum_items(
    binned: Binned, rows: Pointer, size: int, items: Pointer, counts: Pointer, sums: Pointer, parent: Pointer
) -> None:
    """Fill the ``sums`` of these rows, and take them off the ``parent``'s. ``counts`` stays zero."""
    for group in range(binned.n_groups):
        places, has_next = after(binned.places, group * GROUP * binned.n_rows), group + 1 < binned.n_groups
        for k in range(0 if group & 1 else size):  # two groups are counted in one pass
            own, item = after(places, rows[k] * WIDTH), items[rows[k]]
            _add_four(counts, own, item)
            if has_next:
                _add_four(counts, after(own, GROUP), item)
        histogram = after(counts, (group & 1) * binned.n_codes * GROUP)
        residual = weight = spread(np.int32(0))
        for code in range(0, binned.n_codes, 2):
            residuals, weights = halves(load(histogram, code * GROUP))
            store(histogram, code * GROUP, spread(int64(0)))
            residual, weight = _accumulate(residual, residuals), _accumulate(weight, weights)
            at = (group * binned.n_codes + code) * WIDTH
            store(parent, at, load(parent, at) - residual)
            store(parent, at + WIDTH, load(parent, at + WIDTH) - weight)
            store(sums, at, residual)
            store(sums, at + WIDTH, weight)


@inner_kernel
def sums_up_to(binned: Binned, sums: Pointer, feature: int, code: int) -> tuple[int, int]:
    """The residual and the weight."""
    at = (feature // GROUP * binned.n_codes + (code & -2)) * WIDTH + (code & 1) * GROUP + feature % GROUP
    return int64(sums[at]), int64(sums[at + WIDTH])


@inner_kernel
def _twice(values: Pointer, index: int) -> Any:
    """A group's values, for both codes."""
    return permute(load(values, index), lane_numbers() & GROUP - 1)


@inner_kernel
def _bounded_gain(residual: Any, weight: Any, search: Search) -> tuple[Any, Any]:
    """A child's value, and what it gains over its parent's."""
    value = residual / weight
    value = where(value < search.lower, search.lower, where(value > search.upper, search.upper, value))
    return value, (value - search.value) * (2 * residual - weight * (value + search.value))


@inner_kernel
def _scan(
    sums: Pointer, n_codes: int, missing_right: int, directions: Any, search: Search
) -> tuple[Any, Any]:
    """Each lane's best score, and the highest code that it sends left."""
    best = best_code = spread(np.int32(0))
    code = lane_numbers() >> 2
    no_residual, no_weight = (
        _twice(sums, int64(0)) * missing_right,
        _twice(sums, int64(WIDTH)) * missing_right,
    )
    least_right = where(
        no_weight < search.min_weight, search.min_weight, no_weight + 1
    )  # not the missing alone
    least, most = no_weight + search.min_weight, no_weight + search.weight - least_right
    left_base, right_base = search.min_weight + search.l2, as_type(least_right, np.float32) + search.l2
    mean = search.residual / (search.weight + 2 * search.l2)
    for at in range(0, n_codes * WIDTH, 2 * WIDTH):
        residual = as_type(load(sums, at) - no_residual, np.float32)
        left_spare, right_spare = load(sums, at + WIDTH) - least, most - load(sums, at + WIDTH)
        a, b = as_type(left_spare, np.float32) + left_base, as_type(right_spare, np.float32) + right_base
        if search.is_monotone:
            left, left_gain = _bounded_gain(residual, a, search)
            right, right_gain = _bounded_gain(search.residual - residual, b, search)
            score = where((right - left) * directions >= 0, left_gain + right_gain, 0)
        else:
            excess = residual - mean * a
            score = excess * excess / (a * b)
        # Positive floats order as integers do, which compare sooner. A side that is too small sets the sign.
        score = bits_of(score) | (left_spare | right_spare) & -(2**31)
        best_code, best = where(score > best, code, best_code), where(score > best, score, best)
        code += 2
    return best, best_code


@inner_kernel
def best_of_sums(
    binned: Binned, sums: Pointer, drawn: Pointer, directions: Pointer, search: Search
) -> tuple[float, int, int, int]:
    """The fall in the loss, the feature, and the lowest and highest code that go left.

    ``drawn`` is 1 for the features that may be split, and 0 for the others. The first wins a tie.
    """
    best = feature = low = high = 0
    for group in range(binned.n_groups):
        own, first = after(sums, group * binned.n_codes * WIDTH), group * GROUP
        for missing_right in range(1 + (flag_bits(_twice(own, int64(WIDTH)) > 0) != 0)):
            scores, codes = _scan(own, binned.n_codes, missing_right, _twice(directions, first), search)
            scores *= _twice(drawn, first)
            if largest(scores) > best:
                best, low = int64(largest(scores)), missing_right
                lowest = ~int64(
                    largest(~where(scores == best, (lane_numbers() & GROUP - 1) * 256 + codes, 2**30))
                )
                feature, high = first + lowest // 256, lowest % 256
    score, both = np.float64(np.int32(best).view(np.float32)), search.weight + 2 * search.l2
    if search.is_monotone:
        return score - search.l2 * search.value**2, feature, low, high
    return score * both - search.l2 * search.value * search.residual / both, feature, low, high
