"""The way down: choosing a split's small side, and counting the background.

Entry S of a node's *counts* is the number of background rows that fail none of its conditions outside S.
"""

from typing import Any

import numpy as np

from ...jit import Array, inner_kernel, int64
from ...pointers import after
from ...trees.structure import Paths
from ...vectors import WIDTH, as_type, load, spread, store
from .ranges import Ranked, count_failures, places_of
from .state import COUNTS, FEW_SETS, SMALL_COUNTS, Scratch, start_of
from .subsets import sum_lane_subsets, sum_vector_subsets, swap_conditions


@inner_kernel
def put_last(player: int, width: int, visit: Any, scratch: Scratch) -> None:
    """Give the player the last slot, at a node with so many conditions."""
    visit.slot = scratch.slot_of[player]
    visit.last = last = width - (visit.slot >= 0)
    if visit.slot >= 0:
        other = scratch.players[last]
        scratch.players[visit.slot], scratch.slot_of[other] = other, visit.slot
    scratch.players[last], scratch.slot_of[player] = player, last


@inner_kernel
def put_back(player: int, visit: Any, scratch: Scratch) -> None:
    if visit.slot >= 0:
        other = scratch.players[visit.slot]
        scratch.players[visit.last], scratch.slot_of[other] = other, visit.last
        scratch.players[visit.slot] = player
    scratch.slot_of[player] = visit.slot


@inner_kernel
def choose_side(nodes: Array, paths: Paths, i: int, visit: Any, background: Ranked) -> None:
    node, child, parent = nodes[i], i, int64(paths.parent[i])
    feature, low, missing = int64(node.feature), int64(1), True
    high = background.first[feature + 1] - background.first[feature] - 2
    visit.has_strays = False
    while parent >= 0:
        above, is_left = nodes[np.uint64(parent)], child == parent + 1
        is_same = above.feature == feature
        visit.has_strays |= ~is_same & (paths.player[parent] == paths.player[i])
        high = min(high, above.high if is_same & is_left else high)
        low = max(low, above.high + 1 if is_same & ~is_left else low)
        missing &= ~is_same | (is_left == (above.low == 0))
        child, parent = parent, int64(paths.parent[parent])
    left_high, right_low = min(high, node.high), max(low, node.high + 1)
    left_start, left_stop = places_of(background, feature, low, left_high)
    right_start, right_stop = places_of(background, feature, right_low, high)
    n_missing = missing * places_of(background, feature, int64(0), int64(0))[1]
    visit.small = left_stop - left_start + n_missing * (1 - 2 * node.low) > right_stop - right_start
    visit.low, visit.high = (right_low, high) if visit.small else (low, left_high)
    visit.missing = missing & (node.low == visit.small)


@inner_kernel
def inherit_counts(depth: int, above: Any, is_small: bool, visit: Any, scratch: Scratch) -> None:
    counts, half = after(scratch.memory, start_of(scratch, depth, int64(COUNTS))), 1 << above.last
    both = after(scratch.memory, start_of(scratch, depth - 1, int64(COUNTS)))
    small = after(scratch.memory, start_of(scratch, depth - 1, int64(SMALL_COUNTS)))
    for at in range(0, half, WIDTH):
        store(counts, at, load(small, at) if is_small else load(both, at) - load(small, at))
    for at in range(half, 2 * half, WIDTH):
        store(counts, at, load(small, at))
    if 0 <= visit.slot < visit.last:
        swap_conditions(counts, 1 << visit.slot, 1 << visit.last)


@inner_kernel
def count_small_side(depth: int, feature: int, visit: Any, background: Ranked, scratch: Scratch) -> None:
    small, half = after(scratch.memory, start_of(scratch, depth, int64(SMALL_COUNTS))), 1 << visit.last
    histogram, apart = scratch.histogram, FEW_SETS * (half << visit.has_strays <= FEW_SETS)
    for known in range(1 - visit.missing, 2):  # the missing values have code 0
        count_failures(background, depth, feature, visit.low * known, visit.high * known, histogram, apart)
    for at in range(0, half, WIDTH):
        total = spread(np.int32(0))
        for table in range(4 if apart else 1):
            total += load(histogram, at + table * apart)
            store(histogram, at + table * apart, spread(np.int32(0)))
        store(small, at, sum_lane_subsets(as_type(total, np.float32)))
    # A row in the range may have failed its group's condition at another feature. It is on neither side.
    for at in range(max(half, WIDTH), 2 * half * visit.has_strays, WIDTH):
        for table in range(4 if apart else 1):
            store(histogram, at + table * apart, spread(np.int32(0)))
    sum_vector_subsets(small, half, half)
    on_any_side = after(scratch.memory, start_of(scratch, depth, int64(COUNTS)) + half * (visit.slot >= 0))
    for at in range(0, half, WIDTH):
        store(small, half + at, load(on_any_side, at))
