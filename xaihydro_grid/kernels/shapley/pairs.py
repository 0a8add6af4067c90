"""Exact Shapley values of leaves too wide for a table, from pairs of rows.

An explained row and a background row can reach a leaf together only if no condition fails for both.
If the background row fails a conditions and the explained row b, each of the a gains
(a-1)! b! / (a+b)! of the leaf's value and each of the b loses a! (b-1)! / (a+b)!. Rows are carried
down the tree and dropped once they have no partner, and explained rows that fail alike count once.

A *list* holds one line per row: its number, then a bit per failed condition, in as many words as it takes.
"""

import numpy as np

from ..jit import Array, inner_kernel, int64, kernel
from ..pointers import pointers
from ..trees.structure import Paths, Trees, describe_leaf, goes_left
from .partners import Partners, against_background, fails, sort_background

#: Looking for each row's partner costs the product of two lists, so it waits until one is short.
_SHORT_LIST = 256


@inner_kernel
def _descend(trees: Trees, paths: Paths, child: int, codes: Array, above: Array, below: Array) -> None:
    """Copy a node's list to its child, marking the rows that go the other way."""
    parent = paths.parent[child]
    node, is_left = trees.nodes[parent], child == parent + 1
    word, shift = 1 + paths.slot[parent] // 64, paths.slot[parent] % 64
    for w in range(above.shape[1]):
        for k in range(len(above)):
            below[k, w] = above[k, w]
    for k in range(len(above)):
        strays = goes_left(node, trees.sets, codes[node.feature, above[k, 0]]) != is_left
        below[k, word] |= np.int64(strays) << shift


@inner_kernel
def _overlap(rows: Array, k: int, others: Array, m: int) -> bool:
    both = rows[k, 1] & others[m, 1]
    for w in range(2, rows.shape[1]):
        both |= rows[k, w] & others[m, w]
    return both != 0


@inner_kernel
def _keep_partnered(rows: Array, others: Array) -> int:
    """Move the rows that have a partner to the front, and count them."""
    kept = 0
    for k in range(len(rows)):
        m = 0
        while m < len(others) and _overlap(rows, k, others, m):
            m += 1
        for w in range(rows.shape[1]):
            rows[kept, w] = rows[k, w]
        kept += m < len(others)
    return kept


@inner_kernel
def _group(rows: Array, distinct: Array, group_of: Array, buckets: Array) -> int:
    """List each distinct set of failures once, and count them."""
    n_bits = 1
    while 1 << n_bits < 2 * len(rows):
        n_bits += 1
    buckets[: 1 << n_bits] = -1
    count = 0
    for k in range(len(rows)):
        scrambled = 0
        for w in range(1, rows.shape[1]):
            scrambled = (scrambled ^ rows[k, w]) * 0x2545F4914F6CDD1D
        bucket = scrambled >> (64 - n_bits)
        while True:
            bucket &= (1 << n_bits) - 1
            group = buckets[bucket]
            if group < 0:
                group = buckets[bucket] = count
                count += 1
                for w in range(rows.shape[1]):
                    distinct[group, w] = rows[k, w]
            differs = 0
            for w in range(1, rows.shape[1]):
                differs |= distinct[group, w] ^ rows[k, w]
            if not differs:
                break
            bucket += 1
        group_of[k] = group
    return count


@inner_kernel
def _against_training(
    rows: Array, k: int, cover_share: Array, focus: int, quadrature: Array, shares: Array
) -> None:
    """The same against training counts: a polynomial's integral, which Gauss's rule gives exactly."""
    for q in range(len(quadrature)):
        t, product = quadrature[q, 0], quadrature[q, 1]
        for slot in range(len(shares)):
            meets, share = 1 - fails(rows, k, slot), cover_share[slot]
            product *= 0.5 * (meets - share) if slot == focus else t * meets + (1 - t) * share
        if product:
            for slot in range(len(shares)):
                meets, share = 1 - fails(rows, k, slot), cover_share[slot]
                if slot != focus:
                    shares[slot] += product * (meets - share) / (t * meets + (1 - t) * share)


@kernel
def add_shapley(
    trees: Trees,
    paths: Paths,
    min_width: int,
    codes: Array,
    background: Array,
    focus: int,
    partners: Partners,
    quadrature: Array,
    out: Array,
) -> None:
    """Add the Shapley values of leaves with at least ``min_width`` conditions to (row, player) ``out``.

    ``codes`` and ``background`` are (feature, row). An empty background stands for the training counts.
    """
    nodes, n_rows, n_background = trees.nodes, codes.shape[1], background.shape[1]
    widest, max_depth, max_width = paths.width.copy(), paths.depth.max(), paths.width.max()
    for i in range(len(nodes) - 1, -1, -1):
        if paths.parent[i] >= 0:
            widest[paths.parent[i]] = max(widest[paths.parent[i]], widest[i])

    line, longest = 2 + max_width // 64, max(n_rows, n_background)
    # One list of explained rows and one of background rows for each level of the present path.
    lists = np.empty((max_depth + 1, 2, longest, line), np.int64)
    lengths = np.empty((max_depth + 1, 2), np.int64)
    lists[0] = 0
    for r in range(longest):
        lists[0, 0, r, 0] = lists[0, 1, r, 0] = r
    lengths[0, 0], lengths[0, 1] = n_rows, n_background
    distinct, sets = np.empty((n_rows, line), np.int64), pointers(partners)
    group_of, buckets = np.empty(n_rows, np.int64), np.empty(4 * n_rows + 2, np.int64)
    players, cover_share = np.empty(max_width, np.int64), np.empty(max_width)
    shares = np.empty((n_rows, max_width))

    following = 0
    for i in range(len(nodes)):
        if i < following:
            continue
        if widest[i] < max(1, min_width):
            following = paths.end[i]
            continue
        level = paths.depth[i]
        rows, others = lists[level, 0], lists[level, 1]
        if level:
            n, m = lengths[level - 1, 0], lengths[level - 1, 1]
            _descend(trees, paths, i, codes, lists[level - 1, 0, :n], rows)
            _descend(trees, paths, i, background, lists[level - 1, 1, :m], others)
            if n_background and min(n, m) <= _SHORT_LIST:
                m = _keep_partnered(others[:m], rows[:n])
                n = _keep_partnered(rows[:n], others[:m])
            lengths[level, 0], lengths[level, 1] = n, m
            if not n:
                following = paths.end[i]
        if nodes[i].right != i or i < following:
            continue

        width, focus_slot = paths.width[i], -1
        describe_leaf(trees, paths, i, players, cover_share)
        for slot in range(width):
            if players[slot] == focus:
                focus_slot = slot
        if focus >= 0 and focus_slot < 0:
            continue
        sort_background(others[: lengths[level, 1]], int64(width), sets)
        for k in range(_group(rows[: lengths[level, 0]], distinct, group_of, buckets)):
            if n_background:
                against_background(distinct, k, focus_slot, sets, shares[k, :width])
            else:
                shares[k, :width] = 0
                _against_training(distinct, k, cover_share, focus_slot, quadrature, shares[k, :width])
        scale = trees.value[i] / max(1, n_background)
        for k in range(lengths[level, 0]):
            for slot in range(width):
                out[rows[k, 0], players[slot]] += scale * shares[group_of[k], slot]
