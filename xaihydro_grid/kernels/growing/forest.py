"""Exact regression trees (Breiman et al. 1984), from features that are sorted once.

A split shares out a node's sorted lists between its children, which keeps them sorted. A bootstrap is a
weight for each row. `state` says what lists, entries and items are.
"""

from typing import NamedTuple

import numpy as np

from ..jit import Array, inner_kernel, int64, kernel
from ..pointers import Pointer, after, pointers
from ..vectors import WIDTH, halves
from .draws import draw_below, draw_to_front
from .lists import share_out, split_by_lists
from .pairs import split_by_pairs, split_two
from .state import NO_SPLIT, WAITING, Node, Rules, Sample, Scratch, Split

_LARGE = np.float64(1.5 * 2**52)
_LARGE_BITS = int(_LARGE.view(np.int64))


class Grown(NamedTuple):
    """Trees as `Trees` has them, but on ranks: the value of a split is the next rank above its own."""

    #: As (node, field), with the fields of NODE.
    nodes: Array
    value: Array
    cover: Array


@inner_kernel
def nearest(number: float) -> int:
    """The nearest integer, below 2**51. Beside so large a float it is the last bits, which is quickest."""
    return int64(np.float64(number + _LARGE).view(np.int64)) - _LARGE_BITS


@inner_kernel
def _write(grown: Grown, i: int, split: Split, mean: float, weight: float) -> None:
    fields = after(grown.nodes, 4 * i)
    fields[0], fields[1], fields[2], fields[3] = max(split.feature, 0), split.low, split.high, i
    grown.value[i], grown.cover[i] = mean if split.feature < 0 else split.above * (split.high > 0), weight


@inner_kernel
def _plant(sample: Sample, n_draws: int, scratch: Scratch) -> int:
    """Draw a tree's rows, put their lists on the first stack, and count them."""
    weight, size = scratch.weight, 0
    for row in range(sample.n_rows):
        weight[row] = n_draws == 0
    for _ in range(n_draws):
        weight[draw_below(scratch.stream, sample.n_rows)] += 1
    for row in range(sample.n_rows):
        scratch.goes_left[row] = weight[row] > 0
        size += weight[row] > 0
        weight[row] *= sample.weight[row]
    for feature in range(sample.n_features):
        scratch.features[feature] = feature
    undrawn = after(scratch.lists, scratch.capacity)
    share_out(sample.lists, sample.n_rows * sample.n_features, scratch.goes_left, scratch.lists, undrawn)
    return size


@inner_kernel
def _moments(entries: Pointer, size: int, target: Pointer, weights: Pointer) -> tuple[float, float, float]:
    """The rows' weight, their mean, and their sum of squares about the first, which is zero if all agree."""
    first = target[halves(entries[0])[1]]
    weight = total = squares = 0.0
    for k in range(size):
        row = halves(entries[k])[1]
        distance = target[row] - first
        weight += weights[row]
        total += weights[row] * distance
        squares += weights[row] * distance * distance
    return weight, first + total / weight, squares


@inner_kernel
def _best_split(
    entries: Pointer,
    size: int,
    moments: tuple[float, float, float],
    sample: Sample,
    rules: Rules,
    scratch: Scratch,
) -> Split:
    """The best split on the drawn features. If they have none, more are drawn."""
    (weight, mean, squares), is_small, total = moments, size <= rules.few_rows, 0
    per_weight = np.floor(2**30 / weight)  # whole, so that counts stay exact
    per_distance = 2**30 / np.sqrt(weight * squares)
    for k in range(size):
        row = halves(entries[k])[1]
        own = max(nearest(scratch.weight[row] * per_weight), 1)
        distance = nearest(scratch.weight[row] * (sample.target[row] - mean) * per_distance)
        scratch.items[k if is_small else row] = distance << 32 | own
        total += own
    node, split, tried = Node(entries, size, mean, total, rules.min_leaf), NO_SPLIT, 0
    while split.feature < 0 and tried < sample.n_features:
        features, count = after(scratch.features, tried), min(rules.drawn_features, sample.n_features - tried)
        if not (is_small and count == sample.n_features):
            draw_to_front(scratch.stream, features, sample.n_features - tried, count)
        if is_small:
            split = split_by_pairs(node, features, count, sample, scratch)
        else:
            split = split_by_lists(node, features, count, sample, scratch)
        tried += count
    return split


@inner_kernel
def _grow_tree(sample: Sample, rules: Rules, scratch: Scratch, grown: Grown, i: int) -> int:
    """Write a tree from node ``i`` on, left branches first, and return the node after it."""
    # A node's lists lie at ``start``, on top of one stack, and ``free`` is the top of the other.
    start, free, size, depth = 0, scratch.capacity, _plant(sample, rules.drawn_rows, scratch), 0
    n_waiting = 0
    while True:
        entries, split = after(scratch.lists, start), NO_SPLIT
        moments = weight, mean, squares = _moments(entries, size, sample.target, scratch.weight)
        if (size >= rules.min_split) & (depth < rules.max_depth) & (squares * weight > 0):
            if size == 2:  # a third of all splits in a deep tree
                split, first, second = split_two(entries, sample, scratch)
                _write(grown, i + 1, NO_SPLIT, sample.target[first], scratch.weight[first])
                _write(grown, i + 2, NO_SPLIT, sample.target[second], scratch.weight[second])
            else:
                split = _best_split(entries, size, moments, sample, rules, scratch)
        _write(grown, i, split, mean, weight)
        if split.feature >= 0 and size > 2:
            n_right, depth = size - split.n_left, depth + 1
            needs_lists = max(split.n_left, n_right) > rules.few_rows and depth < rules.max_depth
            n_lists = sample.n_features if needs_lists else 1
            left = free + n_lists * n_right + WIDTH
            share_out(
                entries,
                n_lists * size,
                scratch.goes_left,
                after(scratch.lists, left),
                after(scratch.lists, free),
            )
            later = after(scratch.waiting, WAITING * n_waiting)
            later[0], later[1], later[2], later[3], later[4] = free, start, n_right, depth, i
            start, free, size, n_waiting, i = left, start, split.n_left, n_waiting + 1, i + 1
            continue
        if split.feature >= 0:
            grown.nodes[4 * i + 3] = i = i + 2
        if not n_waiting:
            return i + 1
        n_waiting, i = n_waiting - 1, i + 1
        later = after(scratch.waiting, WAITING * n_waiting)
        start, free, size, depth = later[0], later[1], later[2], later[3]
        grown.nodes[4 * later[4] + 3] = i


@kernel
def grow_trees(
    sample: Sample, rules: Rules, scratch: Scratch, seeds: Array, starts: Array, grown: Grown
) -> None:
    """Write a tree for each seed to ``grown``, from node ``starts[0]`` on, and fill the later ``starts``."""
    for tree in range(len(seeds)):
        scratch.stream[0] = seeds[tree]
        starts[tree + 1] = _grow_tree(
            pointers(sample), rules, pointers(scratch), pointers(grown), int64(starts[tree])
        )
