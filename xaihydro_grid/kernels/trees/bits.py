"""Predictions of trees, for thousands of rows at once.

Rows go down a tree as sets, and each binary digit of the number of a row's leaf is gathered as a set too.
"""

import numpy as np

from ..intrinsics import FLAGS, trailing_zeros, unpack_digits
from ..jit import Array, inner_kernel, int64, kernel
from ..words import load, store, word_rows, zeros
from .row_sets import SET_ROWS, going_left, is_empty, sort_rows
from .structure import Trees

#: The trees whose leaves are looked up in one pass over the rows.
_BUNDLE = 32
#: In trees of up to this many leaves, looking for branches that no row takes costs more than it saves.
_FEW_LEAVES = 64


@inner_kernel
def _number_leaves(
    trees: Trees,
    tree: int,
    first: Array,
    below: Array,
    waiting: Array,
    resume: Array,
    digits: Array,
    value: Array,
) -> None:
    """Fill ``digits`` for one tree, and the ``value`` of each leaf that rows reach.

    Rows that went right are kept ``waiting``, and ``resume`` has their node and their number so far.
    """
    for digit in range(len(digits)):
        store(digits, digit, zeros())
    rows, i, n_waiting, number = ~zeros(), int64(trees.starts[tree]), 0, 0
    prunes = len(value) > _FEW_LEAVES
    while True:
        node = trees.nodes[np.uint64(i)]
        if node.right != i:
            left = going_left(node, trees.sets, first, below)
            left, right = rows & left, rows & ~left
            if prunes and is_empty(left):
                i = int64(node.right)
                continue
            store(waiting, n_waiting, right)
            resume[np.uint64(n_waiting), 0], resume[np.uint64(n_waiting), 1] = node.right, number
            rows, i, n_waiting = left, i + 1, n_waiting + (not (prunes and is_empty(right)))
            continue
        value[np.uint64(number)] = trees.value[np.uint64(i)]
        if not n_waiting:
            break
        n_waiting, number = n_waiting - 1, number + 1
        rows, i = load(waiting, n_waiting), resume[np.uint64(n_waiting), 0]
        changes = resume[np.uint64(n_waiting), 1] ^ number
        while changes:
            digit = trailing_zeros(changes)
            store(digits, digit, load(digits, digit) ^ rows)
            changes &= changes - 1


@inner_kernel
def _add_leaves(leaves: Array, value: Array, totals: Array) -> None:
    """Add the values of (tree, row) ``leaves``, for four rows at a time so that no sum waits for itself."""
    for r in range(0, 64, 4):
        a, b, c, d = totals[r], totals[r + 1], totals[r + 2], totals[r + 3]
        for tree in range(_BUNDLE):
            a += value[tree, leaves[tree, r]]
            b += value[tree, leaves[tree, r + 1]]
            c += value[tree, leaves[tree, r + 2]]
            d += value[tree, leaves[tree, r + 3]]
        totals[r], totals[r + 1], totals[r + 2], totals[r + 3] = a, b, c, d


def predict(trees: Trees, first: Array, codes: Array, most_leaves: int) -> Array:
    """The sum of the leaves that each row of (feature, row) ``codes`` reaches.

    ``first`` is where each feature's codes start, and no tree has more than ``most_leaves``. The order of
    additions is that of `walk`, so that both give the same bits.
    """
    first, totals = first + np.arange(len(first)), np.zeros(codes.shape[1] + 64)
    leaves = np.empty((FLAGS, _BUNDLE, 64), np.min_scalar_type(most_leaves - 1))
    n_digits, value = 8 * leaves.itemsize, np.empty((_BUNDLE, most_leaves))
    sets, resume = word_rows(n_digits + most_leaves + first[-1]), np.empty((most_leaves, 2), np.int64)
    digits, waiting, below = sets[:n_digits], sets[n_digits : -first[-1]], sets[-first[-1] :]
    _add_trees(trees, first, codes, below, waiting, resume, digits, leaves, value, totals)
    return totals[:-64]


@kernel
def _add_trees(
    trees: Trees,
    first: Array,
    codes: Array,
    below: Array,
    waiting: Array,
    resume: Array,
    digits: Array,
    leaves: Array,
    value: Array,
    totals: Array,
) -> None:
    n_trees, n_rows = len(trees.starts) - 1, codes.shape[1]
    for start in range(0, n_rows, SET_ROWS):
        count = min(SET_ROWS, n_rows - start)
        sort_rows(codes, start, count, first, below)
        for bundle in range(0, n_trees, _BUNDLE):
            for tree in range(_BUNDLE):
                if bundle + tree < n_trees:
                    _number_leaves(trees, bundle + tree, first, below, waiting, resume, digits, value[tree])
                else:
                    value[tree] = 0
                for w in range((count + 63) // 64):
                    unpack_digits(leaves, w * _BUNDLE + tree, digits, w)
            for w in range((count + 63) // 64):
                _add_leaves(leaves[w], value, totals[start + 64 * w :])
