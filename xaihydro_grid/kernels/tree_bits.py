"""Predictions of trees with at most 64 leaves, for thousands of rows at once.

Rows go down a tree as sets, and each binary digit of the number of a row's leaf is gathered as a set too.
"""

import numpy as np

from .intrinsics import FLAGS, trailing_zeros, unpack_digits
from .jit import Array, inner_kernel, int64, kernel
from .row_sets import SET_ROWS, going_left, sort_rows
from .tree_masks import BUNDLE, MAX_LEAVES
from .trees import Trees
from .words import load, store, word_rows, zeros

_DIGITS = 6


@inner_kernel
def _number_leaves(
    trees: Trees,
    tree: int,
    first: Array,
    below: Array,
    waiting: Array,
    numbers: Array,
    digits: Array,
    value: Array,
) -> None:
    """Fill ``digits`` for one tree, and each leaf's ``value``. Rows that went right are kept ``waiting``."""
    for digit in range(_DIGITS):
        store(digits, digit, zeros())
    rows, n_waiting, n_leaves = ~zeros(), 0, 0
    for i in range(np.uint64(trees.starts[tree]), np.uint64(trees.starts[tree + 1])):
        node = trees.nodes[i]
        if node.right != i:
            left = going_left(node, trees.sets, first, below)
            store(waiting, n_waiting, rows & ~left)
            numbers[n_waiting] = n_leaves
            rows, n_waiting = rows & left, n_waiting + 1
            continue
        value[n_leaves] = trees.value[i]
        n_leaves += 1
        if n_waiting:  # these rows bear the number of their split's first leaf, and now get the next one
            n_waiting -= 1
            rows, changes = load(waiting, n_waiting), numbers[n_waiting] ^ n_leaves
            while changes:
                digit = trailing_zeros(changes)
                store(digits, digit, load(digits, digit) ^ rows)
                changes &= changes - 1


@inner_kernel
def _add_leaves(leaves: Array, value: Array, totals: Array) -> None:
    """Add the values of (tree, row) ``leaves``, for four rows at a time so that no sum waits for itself."""
    for r in range(0, 64, 4):
        a = b = c = d = 0.0
        for tree in range(BUNDLE):
            a += value[tree, leaves[tree, r]]
            b += value[tree, leaves[tree, r + 1]]
            c += value[tree, leaves[tree, r + 2]]
            d += value[tree, leaves[tree, r + 3]]
        for k, total in enumerate((a, b, c, d)):
            totals[r + k] += total


@kernel
def predict(trees: Trees, first: Array, codes: Array) -> Array:
    """The sum of the leaves that each row of (feature, row) ``codes`` reaches.

    ``first`` and the order of additions are as in ``tree_masks``, so a replacement that changes no leaf
    changes no bit.
    """
    n_trees, n_rows = len(trees.starts) - 1, codes.shape[1]
    totals = np.zeros(n_rows + 64)
    first = first + np.arange(len(first))
    below, digits = word_rows(first[-1]), word_rows(int64(_DIGITS))
    waiting, numbers = word_rows(int64(MAX_LEAVES)), np.empty(MAX_LEAVES, np.int64)
    leaves, value = np.empty((FLAGS, BUNDLE, 64), np.uint8), np.empty((BUNDLE, MAX_LEAVES))
    for start in range(0, n_rows, SET_ROWS):
        count = min(SET_ROWS, n_rows - start)
        sort_rows(codes, start, count, first, below)
        for bundle in range(0, n_trees, BUNDLE):
            for tree in range(BUNDLE):
                if bundle + tree < n_trees:
                    _number_leaves(trees, bundle + tree, first, below, waiting, numbers, digits, value[tree])
                else:
                    value[tree] = 0
                for w in range((count + 63) // 64):
                    column = digits[:, w]
                    words = column[0], column[1], column[2], column[3], column[4], column[5]
                    unpack_digits(leaves, w * BUNDLE + tree, words)
            for w in range((count + 63) // 64):
                _add_leaves(leaves[w], value, totals[start + 64 * w :])
    return totals[:n_rows]
