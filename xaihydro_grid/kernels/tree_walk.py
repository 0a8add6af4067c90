"""Predictions of trees of any size, by walking many rows down a tree in step."""

import numpy as np

from .jit import Array, int64, kernel
from .trees import Trees, goes_left

#: Walks in flight: enough to hide the wait for each node, few enough to stay in the cache.
_WALKS = 4096


@kernel
def _finish_walks(trees: Trees, codes: Array, row: Array, at: Array, count: int, totals: Array) -> None:
    """Walk ``codes[row[k]]`` down from node ``at[k]``, and add the leaf's value to ``totals[row[k]]``."""
    nodes, sets, value = trees.nodes, trees.sets, trees.value
    while count:
        kept = np.uint32(0)
        for k in range(count):
            r, i = row[k], at[k]
            node = nodes[i]
            right = int64(node.right)
            following = np.uint32(
                right + goes_left(node, sets, codes[r, np.uint32(node.feature)]) * (i + 1 - right)
            )
            totals[r] += value[following]  # zero until the leaf, and cheaper than a branch
            row[kept], at[kept] = r, following
            kept = np.uint32(kept + (nodes[following].right != following))
        count = int64(kept)


@kernel
def predict(trees: Trees, codes: Array) -> Array:
    """The sum of the leaves that each row of (row, feature) ``codes`` reaches."""
    totals = np.zeros(len(codes))
    row, at = np.empty(_WALKS, np.uint32), np.empty(_WALKS, np.uint32)
    for root in trees.starts[:-1]:
        for start in range(0, len(codes), _WALKS):
            count = min(_WALKS, len(codes) - start)
            for k in range(count):
                row[k], at[k] = start + k, root
            _finish_walks(trees, codes, row, at, count, totals)
    return totals


@kernel
def predict_replaced(
    trees: Trees, codes: Array, pool: Array, donors: Array, group_of: Array, out: Array
) -> None:
    """Fill (row, alternative, group) ``out``. ``group_of`` gives each feature's group, or -1.

    A changed row follows the original until the first split on its group, so its walk starts there.
    """
    n_rows, n_alternatives, n_groups = out.shape
    per_row = n_alternatives * n_groups
    chunk = max(1, _WALKS // per_row)
    changed = np.empty((chunk * per_row, codes.shape[1]), codes.dtype)
    totals = np.empty(chunk * per_row)
    row, at = np.empty(chunk * per_row, np.uint32), np.empty(chunk * per_row, np.uint32)
    untouched = np.empty((chunk, n_groups))  # the sum of the trees whose path never tests the group
    touched = np.empty(n_groups, np.bool_)
    for start in range(0, n_rows, chunk):
        stop = min(n_rows, start + chunk)
        totals[:] = 0
        untouched[:] = 0
        for k in range((stop - start) * per_row):
            r, g, a = start + k // per_row, k // n_alternatives % n_groups, k % n_alternatives
            donor = donors[r, a, min(g, donors.shape[2] - 1)]
            for feature in range(codes.shape[1]):
                changed[k, feature] = pool[donor, feature] if group_of[feature] == g else codes[r, feature]
        for root in trees.starts[:-1]:
            count = 0
            for r in range(start, stop):
                touched[:] = False
                i = int64(root)
                while trees.nodes[i].right != i:
                    node = trees.nodes[i]
                    g = group_of[node.feature]
                    if g >= 0 and not touched[g]:
                        touched[g] = True
                        for a in range(n_alternatives):
                            row[count + a], at[count + a] = (r - start) * per_row + g * n_alternatives + a, i
                        count += n_alternatives
                    i = i + 1 if goes_left(node, trees.sets, codes[r, node.feature]) else int64(node.right)
                for g in range(n_groups):
                    untouched[r - start, g] += 0.0 if touched[g] else trees.value[i]
            _finish_walks(trees, changed, row, at, count, totals)
        for k in range((stop - start) * per_row):
            r, g, a = k // per_row, k // n_alternatives % n_groups, k % n_alternatives
            out[start + r, a, g] = totals[k] + untouched[r, g]
