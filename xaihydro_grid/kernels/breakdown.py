"""Break-down values of trees, leaf by leaf, in one pass over the background.

With the features in S fixed, a leaf counts if the row meets its conditions in S, and then by the share of
the background that fails none outside S. That share is tabulated for every S.
"""

import numpy as np

from .jit import Array, kernel
from .trees import IN_SET, Paths, Trees, describe_leaf

#: The most conditions on a leaf: they are the bits of a 16-bit word.
MAX_WIDTH = 16


@kernel
def add_changes(trees: Trees, paths: Paths, codes: Array, steps: Array, out: Array) -> None:
    """Add the change that fixing each feature makes, once those of an earlier step are fixed.

    ``steps`` and ``out`` are (feature, row). ``codes`` holds those rows and then the background's.
    """
    n_rows, n_all = out.shape[1], codes.shape[1]
    depth = np.zeros(len(trees.nodes), np.int32)
    for node in range(len(depth)):
        depth[node] = 0 if paths.parent[node] < 0 else depth[paths.parent[node]] + 1
    failures = np.zeros((depth.max() + 1, n_all), np.uint16)  # by depth, the conditions that each row fails
    features, unused = np.empty(MAX_WIDTH, np.int64), np.empty(MAX_WIDTH)
    worth, fixed = np.empty(1 << paths.width.max()), np.empty(n_rows, np.uint16)
    for node in range(len(depth)):
        parent = paths.parent[node]
        if parent < 0:
            continue
        split, bit, is_left = trees.nodes[parent], np.uint16(1 << paths.slot[parent]), node == parent + 1
        above, failed, code = failures[depth[parent]], failures[depth[node]], codes[split.feature]
        low, high = split.low, split.high
        if low == IN_SET:
            for r in range(n_all):
                failed[r] = above[r] | bit * (trees.sets[high + code[r]] != is_left)
        else:
            for r in range(n_all):
                failed[r] = above[r] | bit * (((low <= code[r]) & (code[r] <= high)) != is_left)
        if trees.nodes[node].right != node:
            continue

        width = paths.width[node]
        describe_leaf(trees, paths, node, features, unused)
        _tabulate(failed[n_rows:], trees.value[node], worth[: 1 << width])
        for slot in range(width):
            own_step, own_bit, total = steps[features[slot]], np.uint16(1 << slot), out[features[slot]]
            fixed[:] = 0
            for other in range(width):
                other_step, other_bit = steps[features[other]], np.uint16(1 << other)
                for r in range(n_rows):
                    fixed[r] |= other_bit * (other_step[r] < own_step[r])
            for r in range(n_rows):
                before, after = fixed[r], np.uint16(fixed[r] | own_bit)
                total[r] += worth[after] * (failed[r] & after == 0) - worth[before] * (
                    failed[r] & before == 0
                )


@kernel
def _tabulate(failed: Array, value: float, worth: Array) -> None:
    """For each set of conditions, the leaf's value times the share of rows that fail no others."""
    worth[:] = 0
    for pattern in failed:
        worth[pattern] += 1
    bit = 1
    while bit < len(worth):
        for start in range(0, len(worth), 2 * bit):
            for pattern in range(start, start + bit):
                worth[pattern + bit] += worth[pattern]
        bit *= 2
    for pattern in range(len(worth)):
        worth[pattern] *= value / len(failed)
