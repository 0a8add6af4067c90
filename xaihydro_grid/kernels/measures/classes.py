"""η², δ and β: how far the target's distribution within classes of a feature is from its overall one."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from ..jit import Array, kernel, summing_kernel

#: The points on which densities are compared.
_GRID = 100
#: How many random classes set the null levels, which are then good to about 5%.
_NULL_CLASSES = 160
#: The powers of (1/class size − 1/rows) by which δ and β grow by chance. δ's is the lower because smaller
#: classes are smoothed more.
_NULL_POWERS = np.array([0.42, 0.5])


def class_count(n_rows: int) -> int:
    """The rule of Plischke et al. (2013)."""
    return min(math.ceil(n_rows ** (2 / (7 + math.tanh((1500 - n_rows) / 500)))), 48)


def classes(ranks: Array) -> Array:
    """Classes of equal size from average ranks, so that ties stay together."""
    n = ranks.shape[-1]
    return (ranks * (class_count(n) / n * (1 - 1e-12))).astype(np.uint8)  # classes are closed above


class Target:
    """A target, prepared once for all the ways of putting its rows into classes.

    δ does not change under a monotone transformation, so its densities are estimated on normal scores,
    where one bandwidth suits the bulk and the tails. A tied value is spread over the ranks that it spans.
    """

    def __init__(self, values: Array, order: Array) -> None:
        self.order = order
        n = len(order)
        ascending = values[order]
        self._values = ascending - ascending.mean()
        bounds = np.r_[0, np.flatnonzero(np.diff(ascending)) + 1, n]  # of the runs of equal values
        lengths = np.diff(bounds)
        self._below, self._up_to = np.repeat(bounds[:-1] / n, lengths), np.repeat(bounds[1:] / n, lengths)

        # Rows are counted in segments, which lie inside one bin or are one run. Pieces join the two.
        scores = ndtri(0.5 / n) * np.linspace(1, -1, 2 * _GRID - 1)[1::2]
        edges = np.r_[0, n * ndtr(scores), n]
        after = np.searchsorted(bounds, edges[1:-1])
        stops = np.unique(np.r_[0, bounds[after - 1], bounds[after], n])
        cuts = np.union1d(stops, edges)
        self._segments = np.repeat(np.arange(len(stops) - 1, dtype=np.uint8), np.diff(stops))
        segments = np.searchsorted(stops, cuts[:-1], "right") - 1
        bins = np.searchsorted(edges, cuts[:-1], "right") - 1
        self._pieces = segments, bins, np.diff(cuts) / np.diff(stops)[segments]
        self._density = np.zeros(_GRID)
        _smooth(np.diff(edges), self._density)

    def measures(self, labels: Array) -> Array:
        """η², δ and β, as (3, labelling), for class labels given as (labelling, row)."""
        labels = labels.take(self.order, axis=1)
        sizes = _class_sizes(labels)
        eta2, beta, counts = _scan(labels, sizes, self._values, self._below, self._up_to, self._segments)
        delta = _delta(counts, sizes, *self._pieces, self._density)
        varies = (np.count_nonzero(sizes, axis=1) > 1) & (self._up_to[0] < 1)
        return np.where(varies, [eta2, delta, beta], 0.0)

    def null_levels(self, labels: Array) -> Array:
        """What ``measures`` gives on average for classes of the same sizes whose rows are drawn at random.

        It is exact for η². δ and β are simulated on this target for equal classes, and scaled to each size.
        """
        n = len(self.order)
        sizes = _class_sizes(labels)
        eta2 = (np.count_nonzero(sizes, axis=1) - 1) / (n - 1)
        simulated = self.measures(_random_classes(n))[1:].mean(axis=1)
        relative_variance = (n / np.maximum(sizes, 1) - 1) / (class_count(n) - 1)
        scale = (sizes / n * relative_variance ** _NULL_POWERS[:, None, None]).sum(axis=2)
        return np.vstack([eta2, simulated[:, None] * scale])


@lru_cache(maxsize=8)
def _random_classes(n: int) -> Array:
    equal = np.tile(classes(np.arange(1.0, n + 1)), (math.ceil(_NULL_CLASSES / class_count(n)), 1))
    return np.random.default_rng(0).permuted(equal, axis=1)


@kernel
def _class_sizes(labels: Array) -> Array:
    sizes = np.zeros((len(labels), labels.max() + 1), np.int64)
    for s in range(len(labels)):
        for label in labels[s]:
            sizes[s, label] += 1
    return sizes


@kernel
def _scan(
    labels: Array, sizes: Array, values: Array, below: Array, up_to: Array, segments: Array
) -> tuple[Array, Array, Array]:
    """One pass up the sorted target gives η², β and each class's count in each segment."""
    n_labellings, n_classes = sizes.shape
    eta2, beta = np.zeros(n_labellings), np.zeros(n_labellings)
    counts = np.zeros((n_labellings, n_classes, segments[-1] + 1), np.int32)
    squares = 0.0
    for value in values:
        squares += value * value
    for s in range(n_labellings):
        seen, total, widest = np.zeros(n_classes), np.zeros(n_classes), np.zeros(n_classes)
        for row in range(len(values)):
            c = labels[s, row]
            size, before = sizes[s, c], seen[c]
            widest[c] = max(widest[c], max(size * below[row] - before, before + 1 - size * up_to[row]))
            seen[c] = before + 1
            total[c] += values[row]
            counts[s, c, segments[row]] += 1
        for c in range(n_classes):
            eta2[s] += total[c] * total[c] / max(sizes[s, c], 1) / squares
            beta[s] += widest[c] / len(values)
    return eta2, beta, counts


@summing_kernel
def _delta(counts: Array, sizes: Array, segments: Array, bins: Array, shares: Array, overall: Array) -> Array:
    delta = np.zeros(len(sizes))
    histogram, density = np.empty(_GRID), np.empty(_GRID)
    for s in range(len(sizes)):
        n = sizes[s].sum()
        for c in range(sizes.shape[1]):
            if sizes[s, c] == 0:
                continue
            histogram[:] = 0
            for piece in range(len(bins)):
                histogram[np.uint64(bins[piece])] += counts[s, c, np.uint64(segments[piece])] * shares[piece]
            _smooth(histogram, density)
            area = -(abs(density[0] - overall[0]) + abs(density[-1] - overall[-1])) / 2  # the trapezoid rule
            for point in range(_GRID):
                area += abs(density[point] - overall[point])
            delta[s] += area * sizes[s, c] / (2 * n)
    return delta


@summing_kernel
def _smooth(histogram: Array, density: Array) -> None:
    """A Gaussian kernel density with Silverman's bandwidth, in units of one bin."""
    size = mean = square = 0.0
    for point in range(_GRID):
        size += histogram[point]
        mean += histogram[point] * point
        square += histogram[point] * point * point
    variance = max(square - mean * mean / size, 0.0) / max(size - 1, 1.0)
    width = max(np.sqrt(variance) * (0.75 * size) ** -0.2, 0.1)
    reach = min(int(4 * width) + 1, _GRID)
    padded = np.zeros(3 * _GRID)
    for point in range(_GRID):
        padded[_GRID + point] = density[point] = histogram[point]
    decay = np.exp(-0.5 / width**2)
    weight, ratio, total = 1.0, decay, 1.0
    for offset in range(1, reach + 1):
        weight *= ratio  # exp(−offset² / 2 width²), without an exponential each
        ratio *= decay * decay
        total += 2 * weight
        left, right = padded[_GRID - offset :], padded[_GRID + offset :]
        for point in range(_GRID):
            density[point] += weight * (left[point] + right[point])
    for point in range(_GRID):
        density[point] *= 1 / (total * size)
