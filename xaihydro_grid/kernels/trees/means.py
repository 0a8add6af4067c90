"""A tree model's mean over a background with some features fixed, leaf by leaf and with no predictions.

With the features in S fixed to a row's values, a leaf counts if the row meets its conditions in S, and
then by the share of the background that fails none outside S. ``codes`` is always (feature, row), with
the rows that give the values first and the background after them.
"""

import numpy as np

from ..jit import Array, inner_kernel, int64, kernel
from .conditions import MAX_BITS, mark_strays, sum_subsets
from .structure import Paths, Trees, describe_leaf

#: For this many rows, counting the few sets that they need is quicker than a table of all sets.
_FEW_ROWS = 4


@inner_kernel
def _descend(trees: Trees, paths: Paths, node: int, codes: Array, failures: Array) -> None:
    """Note the conditions above a node that each row fails. ``failures`` keeps the path's, by depth."""
    parent, failed = int64(paths.parent[node]), failures[paths.depth[node]]
    if parent >= 0:
        above = failures[paths.depth[parent]]
        for r in range(len(failed)):
            failed[r] = above[r]
        mark_strays(trees, parent, node == parent + 1, 1 << paths.slot[parent], codes, int64(0), failed)


@inner_kernel
def _count_meeting(failed: Array, conditions: int) -> int:
    count, mask = np.int32(0), np.uint16(conditions)
    for r in range(len(failed)):
        count = np.int32(count + (np.uint16(failed[r] & mask) == 0))
    return int64(count)


@kernel
def add_group_means(trees: Trees, paths: Paths, codes: Array, group_of: Array, out: Array) -> None:
    """Add the mean with each group of features fixed to each row's values, to (group, row) ``out``."""
    n_rows = out.shape[1]
    failures = np.zeros((paths.depth.max() + 1, codes.shape[1]), np.uint16)
    features, unused = np.empty(MAX_BITS, np.int64), np.empty(MAX_BITS)
    shift, mean = np.zeros(len(out)), 0.0
    for node in range(len(trees.nodes)):
        _descend(trees, paths, node, codes, failures)
        if trees.nodes[node].right != node:
            continue
        failed = failures[paths.depth[node]]
        describe_leaf(trees, paths, node, features, unused)
        each = trees.value[node] / (len(failed) - n_rows)
        unchanged = each * _count_meeting(failed[n_rows:], int64(-1))
        mean += unchanged
        for slot in range(paths.width[node]):
            group, fixed = group_of[features[slot]], 0
            for other in range(paths.width[node]):
                fixed |= (group_of[features[other]] == group) << other
            if group >= 0 and fixed & ((1 << slot) - 1) == 0:  # once a group, at its first condition
                worth, total = each * _count_meeting(failed[n_rows:], ~fixed), out[group]
                shift[group] -= unchanged
                for r in range(n_rows):
                    total[r] += 0.0 if failed[r] & fixed else worth
    for group in range(len(out)):
        for r in range(n_rows):
            out[group, r] += mean + shift[group]


@kernel
def add_stepwise(trees: Trees, paths: Paths, codes: Array, steps: Array, out: Array) -> None:
    """Add the change that fixing each feature makes, once those of an earlier step are fixed.

    ``steps`` and ``out`` are (feature, row).
    """
    n_rows = out.shape[1]
    failures = np.zeros((paths.depth.max() + 1, codes.shape[1]), np.uint16)
    features, unused = np.empty(MAX_BITS, np.int64), np.empty(MAX_BITS)
    counts, fixed = np.empty(1 << paths.width.max()), np.empty(n_rows, np.uint16)
    for node in range(len(trees.nodes)):
        _descend(trees, paths, node, codes, failures)
        if trees.nodes[node].right != node:
            continue
        failed = failures[paths.depth[node]]
        width, each = paths.width[node], trees.value[node] / (len(failed) - n_rows)
        describe_leaf(trees, paths, node, features, unused)
        if n_rows > _FEW_ROWS:
            counts[: 1 << width] = 0
            for pattern in failed[n_rows:]:
                counts[pattern] += 1
            sum_subsets(counts, width)
        for slot in range(width):
            own_step, total = steps[features[slot]], out[features[slot]]
            fixed[:] = 0
            for other in range(width):
                other_step, other_bit = steps[features[other]], np.uint16(1 << other)
                for r in range(n_rows):
                    fixed[r] |= other_bit * (other_step[r] < own_step[r])
            for r in range(n_rows):
                before, after = fixed[r], np.uint16(fixed[r] | 1 << slot)
                if n_rows <= _FEW_ROWS:
                    for known in (before, after):
                        counts[known] = _count_meeting(failed[n_rows:], ~int64(known))
                gained = counts[after] * (failed[r] & after == 0)
                total[r] += each * (gained - counts[before] * (failed[r] & before == 0))
