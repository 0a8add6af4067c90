"""Predictions of trees with at most 64 leaves when features are replaced, from bit masks.

Each code of each feature allows some of a tree's leaves, and a row ends in the one leaf that all its
features allow (after QuickScorer, Lucchese et al. 2015). Trees go in bundles, so that the ANDs vectorise.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import FLAGS, trailing_zeros
from ..jit import Array, inner_kernel, kernel
from ..words import load, store, word_rows, zero_flags, zeros
from .structure import Trees, goes_left

MAX_LEAVES = 64
BUNDLE = FLAGS
#: The alternatives that ``_sum_leaves`` spells out.
_AT_ONCE = 4


class Masks(NamedTuple):
    #: (bundle, first[feature] + code, tree): the leaves that the code allows.
    allowed: Array
    first: Array
    #: (bundle, tree, leaf)
    value: Array


@kernel
def build_masks(trees: Trees, first: Array) -> Masks:
    """``first`` is where each feature's codes start, and then the number of all codes."""
    n_trees = len(trees.starts) - 1
    n_bundles = -(-n_trees // BUNDLE)
    allowed = word_rows(n_bundles * first[-1]).reshape(n_bundles, first[-1], BUNDLE)
    allowed[-1] = 1  # spare trees have one leaf, worth nothing
    value = np.zeros((n_bundles, BUNDLE, MAX_LEAVES))
    below = np.empty(2 * MAX_LEAVES, np.int64)  # the leaves under each node
    column = np.empty(first[-1], np.int64)
    for tree in range(n_trees):
        root, n_leaves = trees.starts[tree], 0
        column[:] = -1
        for i in range(trees.starts[tree + 1] - 1, root - 1, -1):
            node = trees.nodes[i]
            if node.right == i:
                value[tree // BUNDLE, tree % BUNDLE, n_leaves] = trees.value[i]
                below[i - root] = 1 << n_leaves
                n_leaves += 1
                continue
            left, right = below[i + 1 - root], below[node.right - root]
            below[i - root] = left | right
            codes = column[first[node.feature] : first[node.feature + 1]]
            for code in range(len(codes)):
                codes[code] &= ~(right if goes_left(node, trees.sets, code) else left)
        for code in range(len(column)):
            allowed[tree // BUNDLE, code, tree % BUNDLE] = column[code] & below[0]
    return Masks(allowed, first, value)


@inner_kernel
def _leaf_value(value: Array, tree: int, leaf_bit: int) -> float:
    return value[np.uint64(tree), np.uint64(trailing_zeros(leaf_bit))]


@inner_kernel
def _sum_leaves(value: Array, reached: Array, first: Any, trees: int) -> tuple[float, float, float, float]:
    """Sum a set of trees for _AT_ONCE alternatives, as the end of this loop is mispredicted."""
    a = b = c = d = 0.0
    while trees:
        tree: Any = np.uint64(trailing_zeros(trees))
        a += _leaf_value(value, tree, reached[first, tree])
        b += _leaf_value(value, tree, reached[first + np.uint64(1), tree])
        c += _leaf_value(value, tree, reached[first + np.uint64(2), tree])
        d += _leaf_value(value, tree, reached[first + np.uint64(3), tree])
        trees &= trees - 1
    return a, b, c, d


@kernel
def _list_members(group_of: Array, n_groups: int) -> tuple[Array, Array]:
    """The features group by group, with those in no group as a last one, and where each group starts."""
    members, starts, count = np.empty(len(group_of), np.uint64), np.zeros(n_groups + 2, np.uint64), 0
    for g in range(n_groups + 1):
        for feature in range(len(group_of)):
            if group_of[feature] == (g if g < n_groups else -1):
                members[count] = feature
                count += 1
        starts[g + 1] = count
    return members, starts


@kernel
def predict_replaced(
    masks: Masks, codes: Array, pool: Array, donors: Array, group_of: Array, out: Array
) -> None:
    """Fill (row, alternative, group) ``out``. ``group_of`` gives each feature's group, or -1."""
    (n_rows, n_alternatives, n_groups), first = out.shape, masks.first
    members, group_starts = _list_members(group_of, n_groups)
    ruled_out_by, reached = word_rows(n_groups + 1), word_rows(n_alternatives + _AT_ONCE)
    own_value, totals = np.empty(BUNDLE), np.empty((n_alternatives + _AT_ONCE) * n_groups)
    reached[:] = 1
    results = out.reshape(n_rows, n_alternatives * n_groups)
    results[:] = 0
    for bundle in range(len(masks.value)):
        allowed, value = masks.allowed[bundle], masks.value[bundle]
        for r in range(n_rows):
            once = twice = zeros()  # the leaves that at least one group rules out, and at least two
            for g in range(n_groups + 1):
                ruled_out = zeros()
                for m in range(group_starts[g], group_starts[g + 1]):
                    ruled_out = ruled_out | ~load(allowed, first[members[m]] + codes[r, members[m]])
                store(ruled_out_by, g, ruled_out)
                once, twice = once | ruled_out, twice | (once & ruled_out)
            own_leaf, own_total = ~once, 0.0
            store(reached, 0, own_leaf)
            for tree in range(BUNDLE):
                own_value[tree] = _leaf_value(value, tree, reached[0, tree])
                own_total += own_value[tree]
            for g in range(n_groups):
                others_allow, always = own_leaf | (load(ruled_out_by, g) & ~twice), own_leaf
                start, stop = group_starts[g], group_starts[g + 1]
                feature, column = members[start], np.uint64(min(g, donors.shape[2] - 1))
                lowest, is_alone = first[feature], stop - start == 1
                for a in range(n_alternatives):
                    donor = np.uint64(donors[r, a, column])
                    leaves = others_allow & load(allowed, lowest + pool[donor, feature])
                    if not is_alone:
                        for m in range(start + np.uint64(1), stop):
                            leaves = leaves & load(allowed, first[members[m]] + pool[donor, members[m]])
                    store(reached, a, leaves)
                    always = always & leaves
                changing = zero_flags(always)  # in most trees no alternative leaves the row's own leaf
                unchanged, left = 0.0, changing
                while left:
                    unchanged += own_value[np.uint64(trailing_zeros(left))]
                    left &= left - 1
                for a in range(0, n_alternatives, _AT_ONCE):
                    sums = _sum_leaves(value, reached, np.uint64(a), changing)
                    for k in range(_AT_ONCE):
                        totals[np.uint64((a + k) * n_groups + g)] = own_total + (sums[k] - unchanged)
            for k in range(results.shape[1]):
                results[r, k] += totals[k]
