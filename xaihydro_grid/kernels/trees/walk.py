"""Predictions of trees of any size, by walking them."""

import numpy as np

from ..intrinsics import FLAGS, trailing_zeros
from ..jit import Array, int64, kernel
from .structure import Trees, flags_going_left, goes_left

#: Rows that walk together: enough to hide the wait for each node, few enough to stay in the cache.
_WALKS = 4096
_CHANGED_VALUES = 2**15


@kernel
def predict(trees: Trees, codes: Array) -> Array:
    """The sum of the leaves that each row of (row, feature) ``codes`` reaches."""
    nodes, sets, value = trees.nodes, trees.sets, trees.value
    totals = np.zeros(len(codes))
    row, at = np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint32)
    for root in trees.starts[:-1]:
        for start in range(0, len(codes), _WALKS):
            count = min(_WALKS, len(codes) - start)
            for k in range(count):
                row[k], at[k] = start + k, root
            while count:
                kept = np.uint32(0)
                for k in range(count):
                    r, i = row[k], at[k]
                    node = nodes[i]
                    is_left = goes_left(node, sets, codes[r, np.uint32(node.feature)])
                    following = np.uint32(node.right + is_left * (int64(i) + 1 - node.right))
                    totals[r] += value[following]  # zero until the leaf, and cheaper than a branch
                    row[kept], at[kept] = r, following
                    kept = np.uint32(kept + (nodes[following].right != following))
                count = int64(kept)
    return totals


@kernel
def predict_replaced(
    trees: Trees, codes: Array, pool: Array, donors: Array, group_of: Array, out: Array
) -> None:
    """Fill (row, alternative, group) ``out``. ``group_of`` gives each feature's group, or -1.

    A row's alternatives walk with it, as the bits of a word, and part from it and from each other only
    at splits on their group. Most never part, and the rest end in a few leaves.
    """
    nodes, sets, value = trees.nodes, trees.sets, trees.value
    (n_rows, n_alternatives, n_groups), n_features = out.shape, len(group_of)
    chunk = max(1, _CHANGED_VALUES // (n_features * FLAGS))
    changed = np.zeros((chunk * n_features, FLAGS), codes.dtype)
    change, own = np.empty((chunk, n_groups, FLAGS)), np.empty(chunk)
    following = np.empty(n_groups, np.int64)  # each group's alternatives that are still with the row
    parted = np.empty((n_groups * FLAGS + 1, 3), np.int64)  # node, group and alternatives
    for first in range(0, n_alternatives, FLAGS):
        count = min(FLAGS, n_alternatives - first)
        for start in range(0, n_rows, chunk):
            size = min(chunk, n_rows - start)
            change[:size] = 0
            own[:] = 0
            for r in range(size):
                for feature in range(n_features):
                    for a in range(count):
                        donor = donors[start + r, first + a, min(group_of[feature], donors.shape[2] - 1)]
                        changed[r * n_features + feature, a] = pool[donor, feature]
            for root in trees.starts[:-1]:
                for r in range(size):
                    for g in range(n_groups):
                        following[g] = (1 << count) - 1
                    i, group, walking, n_parted, own_value = int64(root), -1, 0, 0, 0.0
                    while True:
                        node = nodes[np.uint64(i)]
                        if node.right == i:
                            if group < 0:
                                own_value = value[i]
                                own[r] += own_value
                            while walking:
                                change[r, group, trailing_zeros(walking)] += value[i] - own_value
                                walking &= walking - 1
                            if not n_parted:
                                break
                            n_parted -= 1
                            i, group, walking = parted[n_parted, 0], parted[n_parted, 1], parted[n_parted, 2]
                            continue
                        tested = np.uint64(node.feature)
                        g, is_left = group_of[tested], goes_left(node, sets, codes[start + r, tested])
                        if g >= 0 and (group < 0 or group == g):
                            left = flags_going_left(node, sets, changed, r * n_features + node.feature)
                            if group < 0:
                                leaving = following[g] & (left ^ -int64(is_left))
                                following[g] ^= leaving
                            else:
                                is_left = walking & left != 0
                                leaving = walking & (left ^ -int64(is_left))
                                walking ^= leaving
                            parted[n_parted, 0] = i + 1 + is_left * (node.right - i - 1)
                            parted[n_parted, 1], parted[n_parted, 2] = g, leaving
                            n_parted += leaving != 0
                        i = node.right + is_left * (i + 1 - node.right)
            for r in range(size):
                for a in range(count):
                    for g in range(n_groups):
                        out[start + r, first + a, g] = own[r] + change[r, g, a]
