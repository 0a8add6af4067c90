"""Where a split lies between two neighbouring values."""

import numpy as np

from ..jit import Array, inner_kernel, int64, kernel
from ..trees.structure import Coding

#: Fine bins cost time and fit noise, so a feature with more than a few needs so many rows in each.
FEW_BINS, ROWS_A_BIN = 32, 3


def rounding_of(rows: Array) -> float:
    """The relative error that a change of units may leave in these values."""
    return 2.0**-22 if rows.dtype == np.float32 else 2.0**-40


@inner_kernel
def between(below: float, above: float, rounding: float) -> float:
    """The midpoint, raised by a rounding error: measured values often lie on it, and go left in any units."""
    half = above / 2 - below / 2
    threshold = below + half + min(rounding * max(abs(below), abs(above)), half / 2)
    return threshold if threshold < above else below


@kernel
def thresholds_of_ranks(nodes: Array, value: Array, ranking: Coding, rounding: float) -> Array:
    """Each split's threshold, from its own rank and the next one, which is taken out of its ``value``."""
    thresholds = np.empty(len(nodes))
    for i in range(len(nodes)):
        node = nodes[i]
        if node.high:
            before = ranking.starts[node.feature] - 1
            below, above = ranking.edges[before + node.high], ranking.edges[before + int64(value[i])]
            thresholds[i], value[i] = between(below, above, rounding), 0
    return thresholds


@kernel
def thresholds_of_bins(ordered: Array, tops: Array, rounding: float) -> tuple[Array, Array]:
    """The threshold after each bin but the last, and where each feature's start.

    ``ordered`` has each feature's sorted values, and ``tops`` the highest in each of its bins, and then NaN.
    Bins with too few rows join the next.
    """
    thresholds, starts = np.empty(tops.size), np.empty(len(tops) + 1, np.int64)
    count = starts[0] = 0
    for feature in range(len(tops)):
        k = start = 0
        has_few = tops.shape[1] <= FEW_BINS or np.isnan(tops[feature, FEW_BINS])
        for row in range(1, ordered.shape[1]):
            if ordered[feature, row] > tops[feature, k]:
                if has_few or row - start >= ROWS_A_BIN:
                    thresholds[count] = between(tops[feature, k], np.float64(ordered[feature, row]), rounding)
                    count, start = count + 1, row
                k += 1
        starts[feature + 1] = count
    return thresholds[:count], starts
