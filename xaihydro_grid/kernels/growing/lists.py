"""Splitting a large node of a forest, by running along its sorted lists."""

import numpy as np

from ..intrinsics import count_bits
from ..jit import inner_kernel, int64
from ..pointers import Pointer, after
from ..vectors import WIDTH, flag_bits, half_bits, halves, lane_numbers, largest, load, spread, where
from .parting import part
from .state import LAST, NO_GAIN, NO_SPLIT, Node, Sample, Scratch, Split, gain_of

#: Gains within this ratio of the best are too close for single precision to choose between.
_CLOSE = np.float32(1 - 1e-5)


@inner_kernel
def share_out(entries: Pointer, count: int, goes_left: Pointer, left: Pointer, right: Pointer) -> None:
    """Copy entries to their rows' sides, in order. Up to WIDTH entries past the end of each are spoilt."""
    n_left = 0
    for at in range(0, count, WIDTH):
        lanes = 0
        for lane in range(WIDTH - 1, -1, -1):
            lanes = 2 * lanes + goes_left[halves(entries[at + lane])[1]]
        n_left += part(load(entries, at), lanes, after(left, n_left), after(right, at - n_left))


@inner_kernel
def _left_part(node: Node, feature: int, missing_right: int) -> tuple[int, int]:
    """The entry of the feature's list from which the left side starts, and the most that it can have."""
    entries, start = after(node.lists, feature * node.size), 0
    while missing_right and start < node.size and halves(entries[start])[0] == 0:
        start += 1
    return start, node.size - max(node.min_leaf, start + 1)


@inner_kernel
def _best_of_lists(
    node: Node, features: Pointer, count: int, items: Pointer, sums: Pointer
) -> tuple[int, int, bool]:
    """The best turn, the size of its left side or 0 if there is none, and whether another size comes close.

    Turn 2k tries the k-th of the features with missing values on the left, and turn 2k + 1 on the right.
    The first wins a tie.
    """
    best, best_turn, best_size = spread(NO_GAIN), spread(np.int32(0)), spread(np.int32(0))
    turn = 0
    while turn < 2 * count:
        start, most = _left_part(node, features[turn >> 1], turn & 1)
        entries, total = after(node.lists, features[turn >> 1] * node.size + start), 0
        for at in range(0, most, WIDTH):
            for lane in range(WIDTH):
                total += items[halves(entries[at + lane])[1]]
                sums[at + lane] = total
        earlier, n_left = best, lane_numbers() + 1
        for at in range(0, most, WIDTH):
            distance, weight = halves(load(sums, at))
            rises = (load(entries, at) ^ load(entries, at + 1)) >> half_bits(entries) != 0
            allowed = rises & ((n_left - node.min_leaf | most - n_left) >= 0)
            gain = where(allowed, gain_of(distance, weight, node.weight), NO_GAIN)
            best_size, best = where(gain > best, n_left, best_size), where(gain > best, gain, best)
            n_left += WIDTH
        best_turn = where(best > earlier, turn, best_turn)
        turn += 1 if turn & 1 or halves(entries[0])[0] == 0 else 2
    is_best = best == largest(best)
    turn = ~int64(largest(~where(is_best, best_turn, LAST)))  # the smallest
    close = flag_bits((best_turn == turn) & (best >= largest(best) * _CLOSE))
    return (
        turn,
        ~int64(largest(~where(is_best & (best_turn == turn), best_size, LAST))),
        count_bits(close) > 1,
    )


@inner_kernel
def _refine(node: Node, entries: Pointer, most: int, target: Pointer, weights: Pointer) -> int:
    """The best size of the left side along one list, in double precision."""
    total = distance = weight = 0.0
    for k in range(node.size):
        total += weights[halves(node.lists[k])[1]]
    best, best_size = -1.0, 0
    for k in range(most):
        rank, row = halves(entries[k])
        distance += weights[row] * (target[row] - node.mean)
        weight += weights[row]
        gain = distance * distance / (weight * max(total - weight, 1e-9 * total))
        if gain > best and k + 1 >= node.min_leaf and rank != halves(entries[k + 1])[0]:
            best, best_size = gain * (1 + 1e-12), k + 1  # so that rounding breaks no tie
    return best_size


@inner_kernel
def _mark(entries: Pointer, count: int, is_left: bool, goes_left: Pointer) -> None:
    for k in range(count):
        goes_left[halves(entries[k])[1]] = is_left


@inner_kernel
def split_by_lists(node: Node, features: Pointer, count: int, sample: Sample, scratch: Scratch) -> Split:
    """The best split on the first ``count`` of the features. Fills ``goes_left``."""
    turn, n_left, is_close = _best_of_lists(node, features, count, scratch.items, scratch.sums)
    if not n_left:
        return NO_SPLIT
    feature = features[turn >> 1]
    entries, (start, most) = after(node.lists, feature * node.size), _left_part(node, feature, turn & 1)
    if is_close:
        n_left = _refine(node, after(entries, start), most, sample.target, scratch.weight) or n_left
    stop = start + n_left
    _mark(entries, start, False, scratch.goes_left)
    _mark(after(entries, start), n_left, True, scratch.goes_left)
    _mark(after(entries, stop), node.size - stop, False, scratch.goes_left)
    missing_right = turn & 1 if halves(entries[0])[0] == 0 else int64(2 * n_left <= node.size)
    return Split(feature, missing_right, halves(entries[stop - 1])[0], halves(entries[stop])[0], n_left)
