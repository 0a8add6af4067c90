"""Predictions of trees with at most 64 leaves, from bit masks.

Each code of each feature allows some of a tree's leaves, and a row ends in the one leaf that all its
features allow (after QuickScorer, Lucchese et al. 2015). Trees go in bundles, so that the ANDs vectorise.
"""

from typing import NamedTuple

import numpy as np

from .intrinsics import FLAGS, disjoint_flags, trailing_zeros
from .jit import Array, kernel
from .trees import Trees, goes_left

MAX_LEAVES = 64
BUNDLE = FLAGS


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
    allowed = np.ones((n_bundles, first[-1], BUNDLE), np.int64)  # spare trees have one leaf, worth nothing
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


@kernel
def predict(masks: Masks, codes: Array) -> Array:
    """The sum of the leaves that each row of (row, feature) ``codes`` reaches."""
    totals = np.zeros(len(codes))
    leaves = np.empty(BUNDLE, np.int64)
    for bundle in range(len(masks.value)):
        allowed, value = masks.allowed[bundle], masks.value[bundle]
        for r in range(len(codes)):
            leaves[:] = -1
            for feature in range(codes.shape[1]):
                code = np.uint64(masks.first[feature] + codes[r, feature])
                for tree in range(len(leaves)):
                    leaves[tree] &= allowed[code, tree]
            total = 0.0
            for tree in range(BUNDLE):
                total += value[tree, np.uint64(trailing_zeros(leaves[tree]))]
            totals[r] += total
    return totals


@kernel
def predict_replaced(
    masks: Masks, codes: Array, pool: Array, donors: Array, group_of: Array, out: Array
) -> None:
    """Fill (row, alternative, group) ``out``. ``group_of`` gives each feature's group, or -1."""
    n_rows, n_alternatives, n_groups = out.shape
    members = np.empty(len(group_of), np.uint64)  # the features, group by group
    group_starts = np.zeros(n_groups + 1, np.int64)
    for g in range(n_groups):
        group_starts[g + 1] = group_starts[g]
        for feature in range(len(group_of)):
            if group_of[feature] == g:
                members[group_starts[g + 1]] = feature
                group_starts[g + 1] += 1
    # The leaves that the row's features rule out: one feature at least, or two groups at least.
    ruled_out, twice = np.empty(BUNDLE, np.int64), np.empty(BUNDLE, np.int64)
    by_group = np.empty((n_groups + 1, BUNDLE), np.int64)
    own_leaf, own_value, choices = np.empty(BUNDLE, np.int64), np.empty(BUNDLE), np.empty(BUNDLE, np.int64)
    replaced = np.empty(len(group_of), np.uint64)
    out[:] = 0
    for bundle in range(len(masks.value)):
        allowed, value = masks.allowed[bundle], masks.value[bundle]
        for r in range(n_rows):
            by_group[:] = 0
            for feature in range(len(group_of)):
                g, code = group_of[feature], np.uint64(masks.first[feature] + codes[r, feature])
                for tree in range(len(twice)):
                    by_group[g, tree] |= ~allowed[code, tree]
            for tree in range(len(twice)):
                ruled_out[tree] = twice[tree] = by_group[-1, tree]  # features in no group never change
            for g in range(n_groups):
                for tree in range(len(twice)):
                    twice[tree] |= ruled_out[tree] & by_group[g, tree]
                    ruled_out[tree] |= by_group[g, tree]
            own_total = 0.0
            for tree in range(BUNDLE):
                own_leaf[tree] = ~ruled_out[tree]
                own_value[tree] = value[tree, np.uint64(trailing_zeros(own_leaf[tree]))]
                own_total += own_value[tree]
            for g in range(n_groups):
                for tree in range(len(twice)):  # the leaves that all other groups allow
                    choices[tree] = own_leaf[tree] | (by_group[g, tree] & ~twice[tree])
                start, stop = np.uint64(group_starts[g]), np.uint64(group_starts[g + 1])
                for a in range(n_alternatives):
                    # Only the trees in which a new value rules out the row's own leaf change.
                    donor, moved = np.uint64(donors[r, a, min(g, donors.shape[2] - 1)]), 0
                    for m in range(start, stop):
                        replaced[m] = masks.first[members[m]] + pool[donor, members[m]]
                        moved |= disjoint_flags(allowed, replaced[m], own_leaf)
                    first, total = replaced[start], own_total
                    while moved:
                        t = np.uint64(trailing_zeros(moved))
                        leaf = choices[t] & allowed[first, t]
                        for m in range(start + np.uint64(1), stop):
                            leaf &= allowed[replaced[m], t]
                        total += value[t, np.uint64(trailing_zeros(leaf))] - own_value[t]
                        moved &= moved - 1
                    out[r, a, g] += total
