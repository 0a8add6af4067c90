"""Splitting a small node of a forest, by trying each row as the threshold of many features at once.

Each *lane* holds a feature. Where values can be missing each has a second lane, in which they rank last.
"""

import numpy as np

from ..jit import inner_kernel, int64
from ..pointers import Pointer, after
from ..vectors import WIDTH, halves, load, spread, store, where
from .draws import draw_bits, draw_to_front
from .state import LAST, NO_GAIN, NO_SPLIT, Node, Sample, Scratch, Split, gain_of


@inner_kernel
def _try_thresholds(node: Node, n_lanes: int, scratch: Scratch) -> None:
    ranks, items = scratch.ranks, scratch.items
    for lane in range(0, n_lanes, WIDTH):
        best, best_threshold = spread(NO_GAIN), spread(np.int32(0))
        for row in range(node.size):
            threshold = load(ranks, row * n_lanes + lane)
            distance = weight = n_right = spread(np.int32(0))
            for other in range(node.size):
                is_right = where(load(ranks, other * n_lanes + lane) > threshold, spread(np.int32(-1)), 0)
                own_distance, own_weight = halves(items[other])
                distance += is_right & own_distance
                weight += is_right & own_weight
                n_right -= is_right
            allowed = (n_right - node.min_leaf | node.size - node.min_leaf - n_right) >= 0
            gain = where(allowed, gain_of(distance, weight, node.weight), NO_GAIN)
            best_threshold, best = (
                where(gain > best, threshold, best_threshold),
                where(gain > best, gain, best),
            )
        store(scratch.gains, lane, best)
        store(scratch.thresholds, lane, best_threshold)


@inner_kernel
def _best_lane(gains: Pointer, count: int, has_missing: bool, luck: int) -> int:
    """The lane that gains most, or -1. Ties are common here, so luck breaks them."""
    best, best_lane = -1, -1
    for first in range(count):
        luck = luck * 1664525 + 1013904223 & 2**32 - 1
        lane = first + count * (has_missing and gains[first + count] > gains[first])
        score = (
            int64(np.float32(gains[lane]).view(np.int32)) << 32 | luck
        )  # positive floats order as integers
        best, best_lane = max(score, best), lane if score > best else best_lane
    return best_lane


@inner_kernel
def split_by_pairs(node: Node, features: Pointer, count: int, sample: Sample, scratch: Scratch) -> Split:
    """The best split on the first ``count`` of the features, with ``items`` in the node's own order.

    Fills ``goes_left``.
    """
    takes_all = count == sample.n_features
    n_lanes = (count * (1 + sample.has_missing) + WIDTH - 1) & -WIDTH
    for k in range(node.size):
        own = after(sample.ranks, halves(node.lists[k])[1] * sample.n_features)
        lanes = after(scratch.ranks, k * n_lanes)
        if takes_all:
            for lane in range(0, count, WIDTH):
                store(lanes, lane, load(own, lane))
        else:
            for lane in range(count):
                lanes[lane] = own[features[lane]]
        for lane in range(count * sample.has_missing):
            lanes[count + lane] = lanes[lane] or LAST
    _try_thresholds(node, n_lanes, scratch)
    lane = _best_lane(scratch.gains, count, sample.has_missing, draw_bits(scratch.stream))
    if lane < 0:
        return NO_SPLIT
    high, above, n_left, has_missing = int64(scratch.thresholds[lane]), LAST, 0, False
    for k in range(node.size):
        rank = int64(scratch.ranks[k * n_lanes + lane])
        scratch.goes_left[halves(node.lists[k])[1]] = rank <= high
        n_left += rank <= high
        above = min(above, rank if rank > high else LAST)
        has_missing |= (rank == 0) | (rank == LAST)
    feature = lane - count * (lane >= count)
    feature = feature if takes_all else features[feature]
    if above == LAST:  # only missing values went right, which is written as only they going left
        for k in range(node.size):
            scratch.goes_left[halves(node.lists[k])[1]] ^= 1
        return Split(feature, 0, 0, 0, node.size - n_left)
    missing_right = lane >= count if has_missing else 2 * n_left <= node.size
    return Split(feature, int64(missing_right), high, above, n_left)


@inner_kernel
def split_two(entries: Pointer, sample: Sample, scratch: Scratch) -> tuple[Split, int, int]:
    """Part two rows by any feature in which they differ, as all gain alike. Gives the left and right row."""
    first, second = halves(entries[0])[1], halves(entries[1])[1]
    for k in range(sample.n_features):
        draw_to_front(scratch.stream, after(scratch.features, k), sample.n_features - k, 1)
        feature = scratch.features[k]
        a = int64(sample.ranks[first * sample.n_features + feature])
        b = int64(sample.ranks[second * sample.n_features + feature])
        if a != b:
            left = first + (a > b) * (second - first)
            return Split(feature, min(a, b, 1), min(a, b), max(a, b), 1), left, first + second - left
    return NO_SPLIT, first, second
