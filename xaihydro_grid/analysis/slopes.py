"""The Theil–Sen slope, in memory that grows as n and time that grows as n log n.

Two points swap their order under ``y - t * x`` just as ``t`` passes their slope. So a merge sort counts the
slopes below ``t``, a few counts close in on the median, and only the slopes near it are ever listed.
"""

import numpy as np

from ..kernels.batches import batches
from ..kernels.jit import Array, kernel

#: Up to here, listing all slopes is quickest.
FEW_POINTS = 100
_LISTED = 12  # slopes for each point: listing these costs about as much as one more count
_PRECISION = 1e-8  # relative: slopes this close count as tied


@kernel
def _count_inversions(keys: Array, spare: Array) -> int:
    """The number of pairs out of order. Overwrites both arrays."""
    n, count, width = keys.size, 0, 1
    while width < n:
        for start in range(0, n, 2 * width):
            middle, end = min(start + width, n), min(start + 2 * width, n)
            left, right, out = start, middle, start
            while left < middle and right < end:
                swapped = keys[right] < keys[left]  # as arithmetic, since a branch could not be predicted
                spare[out] = min(keys[left], keys[right])
                count += swapped * (middle - left)
                left, right, out = left + 1 - swapped, right + swapped, out + 1
            rest = left if left < middle else right
            for offset in range(end - out):
                spare[out + offset] = keys[rest + offset]
        keys, spare, width = spare, keys, 2 * width
    return count


@kernel
def _list_swaps(x: Array, y: Array, keys: Array, order: Array, slopes: Array) -> int:
    """Insertion-sort ``order`` by ``keys``, noting the slope of each pair that swaps."""
    count = 0
    for position in range(1, order.size):
        moving = order[position]
        while position > 0 and keys[moving] < keys[order[position - 1]]:
            passed = order[position - 1]
            if passed < moving and count < slopes.size:  # rounding can swap a pair back
                slopes[count] = (y[moving] - y[passed]) / (x[moving] - x[passed])
                count += 1
            order[position] = passed
            position -= 1
        order[position] = moving
    return count


def short_slopes(x: Array, y: Array) -> Array:
    """`theil_sen` of each of many short (series, point) series, by listing every slope."""
    (i, j), result = np.triu_indices(x.shape[1], 1), np.full(len(x), np.nan)
    for part in batches(len(x), len(i)) if len(i) else ():
        with np.errstate(divide="ignore", invalid="ignore"):
            run = x[part, i] - x[part, j]
            slopes = (y[part, i] - y[part, j]) / run
        slopes = np.sort(np.where(np.isfinite(slopes) & np.isfinite(run), slopes, np.nan))  # NaN goes last
        count = np.count_nonzero(~np.isnan(slopes), axis=1, keepdims=True)
        result[part] = np.take_along_axis(slopes, np.hstack([count - 1, count]) // 2, axis=1).mean(axis=1)
    return result


def _first_guesses(x: Array, y: Array) -> list[float]:
    """Two slopes that almost surely enclose the median, from a sample. They affect only the speed."""
    i, j = np.random.default_rng(0).integers(x.size, size=(2, x.size))
    apart = x[i] != x[j]
    sample = np.sort((y[i] - y[j])[apart] / (x[i] - x[j])[apart])
    middle, spread = sample.size // 2, int(1.5 * np.sqrt(sample.size))
    return list(sample[max(middle - spread, 0) : middle + spread + 1][[0, -1]]) if sample.size else []


def _ranked_slopes(x: Array, y: Array, pairs: int, first: int, last: int) -> float:
    """The mean of the slopes of ranks ``first`` and ``last``, which are equal or adjacent."""
    steps, rise, room = np.diff(x), np.ptp(y), _LISTED * x.size
    high = 2 * rise / steps[steps > 0].min()
    low, below_low, below_high = -high, 0, pairs

    def tolerance(slope: float) -> float:
        return _PRECISION * (abs(slope) + 0.01 * rise / (x[-1] - x[0]))

    guesses = _first_guesses(x, y) if pairs > room else []
    probes = [guess + side * tolerance(guess) / 3 for guess, side in zip(guesses, (-1, 1), strict=False)]
    stalled = False
    while (between := below_high - below_low) > room:
        if high - low <= tolerance(high):
            return 0.0 if low <= 0 <= high else (low + high) / 2
        # Interpolate to just short of the median from the farther end; halve if that gained little.
        aim = first + (-room if first - below_low > below_high - first else room) / 3
        probe = (
            probes.pop() if probes else low + (high - low) * (0.5 if stalled else (aim - below_low) / between)
        )
        below = _count_inversions(y - probe * x, np.empty_like(x))
        if below <= first:
            low, below_low = probe, below
        elif below > last:
            high, below_high = probe, below
        else:
            return sum(_ranked_slopes(x, y, pairs, rank, rank) for rank in (first, last)) / 2
        stalled = below_high - below_low > between / 2 and not stalled

    slopes = np.empty(between)
    count = _list_swaps(x, y, y - high * x, np.argsort(y - low * x, kind="stable"), slopes)
    ranks = [min(rank - below_low, count - 1) for rank in (first, last)]
    return float(np.partition(slopes[:count], ranks)[ranks].mean())


def theil_sen(x: Array, y: Array) -> float:
    """The median slope between all points with different ``x``, or NaN if there are none."""
    valid = np.isfinite(x) & np.isfinite(y)
    x, y = x[valid].astype("f8"), y[valid].astype("f8")
    if not x.size or not np.ptp(x):
        return np.nan
    if not np.ptp(y):
        return 0.0
    order = np.lexsort((y, x))  # points with equal x are then in order under every slope
    x, y = x[order], y[order]
    pairs = int(np.searchsorted(x, x).sum())
    return _ranked_slopes(x - x[x.size // 2], y - y[y.size // 2], pairs, (pairs - 1) // 2, pairs // 2)
