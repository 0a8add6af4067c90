"""Exact Shapley values of tree leaves, from tables.

A leaf is a value times d conditions, one per feature, and a row's Shapley values for it depend only
on which conditions the row fails. Three subset sums turn the background's failures into those values
for all 2**d cases. The leaves of a fragment share one table, from its outcome to a vector over
features, so a row costs one vector addition a fragment. Tables are built, used and dropped in
batches, so memory is bounded.

Woodelf (Nadel and Wettenstein) also tabulates leaves by the conditions that rows meet.
"""

from typing import Any, NamedTuple

import numpy as np

from .conditions import MAX_BITS, sum_subsets
from .fragments import Fragments, count_tests, find_outcomes
from .intrinsics import LANES, add_rows, count_bits, lane_rows
from .jit import Array, inner_kernel, int64, kernel
from .trees import Paths, Trees, describe_leaf

_TABLE_ROWS = 2**MAX_BITS
#: Also bounds the float32 additions between two transfers to float64.
_BATCH_FRAGMENTS = 256
_BLOCK_ROWS = 8192


class _Scratch(NamedTuple):
    """Working arrays, allocated once a call."""

    #: The outcomes that are tabulated, and the number of background rows with each.
    outcome: Array
    n_rows: Array
    #: For each of these, the conditions of the present leaf that it fails.
    failed: Array
    #: Over sets of conditions.
    gain: Array
    loss: Array
    by_failure: Array
    #: Over conditions: the outcome's bits that decide it, their values when it is met, and so on.
    mask: Array
    met: Array
    feature: Array
    cover_share: Array


@inner_kernel
def _add_shares(
    gain: Array, loss: Array, meets: Any, width: int, lanes: Array, table: Array, entry: int
) -> None:
    """Add the Shapley values of a row that meets these conditions to one entry of a table."""
    common = gain[meets] - loss[meets]
    for slot in range(width):
        share = common - gain[meets & ~np.uint64(1 << slot)]
        table[np.uint64(entry), np.uint64(lanes[slot])] += np.float32(share)


@inner_kernel
def _add_leaf(
    trees: Trees,
    paths: Paths,
    bits: Array,
    root: int,
    leaf: int,
    n_outcomes: int,
    n_background: int,
    focus: int,
    weights: Array,
    lane_of: Array,
    table: Array,
    scratch: _Scratch,
) -> None:
    """Add one leaf's Shapley values to its fragment's table."""
    outcome, count, failed, gain, loss, by_failure, mask, met, feature, cover_share = scratch
    width = paths.width[leaf]
    describe_leaf(trees, paths, leaf, feature, cover_share)
    focus_bit, has_later = 0, False
    for slot in range(width):
        mask[slot] = met[slot] = 0
        focus_bit |= (feature[slot] == focus) << slot
        has_later |= feature[slot] > focus
    if not has_later or (focus >= 0 and not focus_bit):
        return
    child, node = leaf, paths.parent[leaf]
    while node >= 0:
        mask[paths.slot[node]] |= bits[node]
        if node >= root and child != node + 1:
            met[paths.slot[node]] |= bits[node]
        child, node = node, paths.parent[node]
    for k in range(n_outcomes):
        failed[k] = 0
    for slot in range(width):
        deciding, wanted, bit = mask[slot], met[slot], np.uint16(1 << slot)
        for k in range(n_outcomes):
            failed[k] |= bit if np.uint16(outcome[k] & deciding) != wanted else np.uint16(0)

    # First gain[S] is the worth of coalition S to a row that meets S: the leaf's value times the
    # share of the background that fails nothing outside S.
    if n_background:
        for s in range(1 << width):
            gain[s] = 0
        for k in range(n_outcomes):
            gain[failed[k]] += count[k]
        sum_subsets(gain, width)
        scale = trees.value[leaf] / n_background
    else:
        gain[0] = 1
        for slot in range(width):
            for s in range(1 << slot):
                gain[s + (1 << slot)] = gain[s]
                gain[s] *= cover_share[slot]
        scale = trees.value[leaf]
    # A coalition's members gain and the others lose. With a focus, the game is that feature's effect.
    players = width - (focus_bit != 0)
    for s in range(1 << width):
        worth = gain[s] * scale * (1.0 if not focus_bit else 0.5 if s & focus_bit else -0.5)
        size = count_bits(s & ~focus_bit)
        loss[s] = worth * weights[np.uint64(size + 1), np.uint64(players - size)]
        gain[s] = worth * weights[np.uint64(size), np.uint64(players - size + 1)] + loss[s]
    sum_subsets(gain, width)
    sum_subsets(loss, width)

    everything = np.uint64((1 << width) - 1)
    for slot in range(width):
        feature[slot] = lane_of[feature[slot]]
    if n_outcomes < 1 << width:
        for k in range(n_outcomes):
            _add_shares(gain, loss, everything ^ failed[k], width, feature, table, int64(outcome[k]))
        return
    # Many outcomes fail the same conditions, so tabulate those cases and add them as whole vectors.
    for s in range(1 << width):
        for lane in range(LANES):
            by_failure[s, lane] = 0
        _add_shares(gain, loss, everything ^ np.uint64(s), width, feature, by_failure, s)
    for k in range(n_outcomes):
        add_rows(table, outcome[k], by_failure, (int64(failed[k]),))


@inner_kernel
def _take_lanes(trees: Trees, paths: Paths, root: int, lane_of: Array, columns: Array, n_lanes: int) -> int:
    """Give the fragment's features lanes. Return the lanes now in use, or -1 if they do not fit."""
    i = paths.end[root] - 1
    while i >= 0:
        feature = trees.nodes[i].feature
        if trees.nodes[i].right != i and lane_of[feature] < 0:
            if n_lanes == LANES:
                return -1
            lane_of[feature], columns[n_lanes] = n_lanes, feature
            n_lanes += 1
        i = i - 1 if i > root else int64(paths.parent[i])
    return n_lanes


@kernel
def _look_up(
    trees: Trees,
    paths: Paths,
    bits: Array,
    roots: Array,
    tables: Array,
    first: Array,
    columns: Array,
    codes: Array,
    totals: Array,
    out: Array,
) -> None:
    """Add a batch of tables to all rows, four tables at a time. Entry 0 of ``tables`` is zero."""
    block = len(totals)
    outcomes = np.empty((4, block), np.uint16)
    for start in range(0, len(out), block):
        count = min(block, len(out) - start)
        totals[:] = 0
        for f in range(0, len(roots), 4):
            for k in range(4):
                if f + k < len(roots):
                    find_outcomes(trees, paths, bits, int64(roots[f + k]), codes, start, outcomes[k, :count])
                else:
                    outcomes[k] = 0
            a, b, c, d = first[f], first[f + 1], first[f + 2], first[f + 3]
            for r in range(count):
                add_rows(
                    totals,
                    r,
                    tables,
                    (a + outcomes[0, r], b + outcomes[1, r], c + outcomes[2, r], d + outcomes[3, r]),
                )
        for r in range(count):
            for lane in range(len(columns)):
                out[np.uint64(start + r), np.uint64(columns[lane])] += totals[r, lane]


@kernel
def add_shapley(
    trees: Trees,
    paths: Paths,
    fragments: Fragments,
    codes: Array,
    background: Array,
    holds_explained: bool,
    focus: int,
    weights: Array,
    out: Array,
) -> None:
    """Add the fragments' Shapley values to (row, feature) ``out``.

    ``codes`` and ``background`` are (feature, row). An empty background stands for the training counts.
    With a ``focus`` other than -1, the values of the later features are their interactions with it.
    """
    n_rows, n_background = codes.shape[1], background.shape[1]
    scratch = _Scratch(
        np.empty(_TABLE_ROWS, np.uint16),
        np.empty(_TABLE_ROWS),
        np.empty(_TABLE_ROWS, np.uint16),
        np.empty(_TABLE_ROWS),
        np.empty(_TABLE_ROWS),
        lane_rows(int64(_TABLE_ROWS)),
        np.empty(MAX_BITS, np.uint16),
        np.empty(MAX_BITS, np.uint16),
        np.empty(MAX_BITS, np.int64),
        np.empty(MAX_BITS),
    )
    histogram, needed = np.empty(_TABLE_ROWS, np.int32), np.empty(_TABLE_ROWS, np.bool_)
    outcomes = np.empty(max(n_rows, n_background), np.uint16)
    tables, first = lane_rows(1 + _TABLE_ROWS), np.empty(_BATCH_FRAGMENTS + 3, np.int64)
    tables[0], totals = 0, lane_rows(min(_BLOCK_ROWS, n_rows))
    lane_of, columns = np.empty(len(codes), np.int64), np.empty(LANES, np.int64)
    done = 0
    while done < len(fragments.root):
        lane_of[:] = -1
        first[:] = 0
        n_lanes, n_entries, n_fragments = 0, 1, 0
        for root in fragments.root[done : done + _BATCH_FRAGMENTS]:
            root = int64(root)
            size = 1 << count_tests(paths, root)
            lanes = _take_lanes(trees, paths, root, lane_of, columns, n_lanes)
            if lanes < 0 or n_entries + size > len(tables):
                break
            table = tables[n_entries : n_entries + size]
            first[n_fragments] = n_entries
            n_lanes, n_entries, n_fragments = lanes, n_entries + size, n_fragments + 1

            histogram[:size] = 0
            find_outcomes(trees, paths, fragments.bit, root, background, int64(0), outcomes[:n_background])
            for r in range(n_background):
                histogram[outcomes[r]] += 1
            # Tabulate only the outcomes that occur, unless finding them costs more than the rest.
            many_rows = n_rows > 4 * size
            needed[:size] = many_rows and not holds_explained
            if not many_rows and not holds_explained:
                find_outcomes(trees, paths, fragments.bit, root, codes, int64(0), outcomes[:n_rows])
                for r in range(n_rows):
                    needed[outcomes[r]] = True
            n_outcomes = 0
            for outcome in range(size):
                scratch.outcome[n_outcomes], scratch.n_rows[n_outcomes] = outcome, histogram[outcome]
                n_outcomes += (histogram[outcome] > 0) | needed[outcome]
            for k in range(n_outcomes):
                for lane in range(LANES):
                    table[scratch.outcome[k], lane] = 0
            for leaf in range(root, paths.end[root]):
                if trees.nodes[leaf].right == leaf:
                    _add_leaf(
                        trees,
                        paths,
                        fragments.bit,
                        root,
                        leaf,
                        n_outcomes,
                        n_background,
                        focus,
                        weights,
                        lane_of,
                        table,
                        scratch,
                    )
        roots = fragments.root[done : done + n_fragments]
        _look_up(trees, paths, fragments.bit, roots, tables, first, columns[:n_lanes], codes, totals, out)
        done += n_fragments
