"""Exact Shapley values of trees, from tables.

The leaves of a fragment share one table, from its outcome to a vector over players, so a row costs one
vector addition a fragment. Tables are built, used and dropped in batches, so memory is bounded.
"""

import numpy as np

from ..intrinsics import LANES, add_rows, clear_row, lane_rows
from ..jit import Array, inner_kernel, int64, kernel
from ..trees.structure import Paths, Trees
from .fragments import Fragments, count_tests, find_outcomes
from .leaves import MAX_CASES, Scratch, add_leaf, new_scratch

#: Also bounds the float32 additions between two transfers to float64.
_BATCH_FRAGMENTS = 256
_BLOCK_ROWS = 8192
#: The tables that are added in one pass over the rows. ``_add_tables`` spells them out.
_AT_ONCE = 4
#: Rows take turns among so many counters, as neighbours often have one outcome and would wait for each other.
_COUNTERS = 4


@inner_kernel
def _take_lanes(trees: Trees, paths: Paths, root: int, lane_of: Array, columns: Array, n_lanes: int) -> int:
    """Give the fragment's players lanes. Return the lanes now in use, or -1 if they do not fit."""
    i = paths.end[root] - 1
    while i >= 0:
        player = paths.player[i]
        if trees.nodes[i].right != i and lane_of[player] < 0:
            if n_lanes == LANES:
                return -1
            lane_of[player], columns[n_lanes] = n_lanes, player
            n_lanes += 1
        i = i - 1 if i > root else int64(paths.parent[i])
    return n_lanes


@inner_kernel
def _next_batch(trees: Trees, paths: Paths, roots: Array, lane_of: Array, columns: Array) -> tuple[int, int]:
    """How many of these fragments fit in the tables and the lanes, and the lanes that they take."""
    all_fit = len(lane_of) <= LANES  # then each player is its own lane, and ``columns`` is not used
    for player in range(len(lane_of)):
        lane_of[player] = player if all_fit else -1
    n_lanes = n_entries = 0
    for count in range(len(roots)):
        root = int64(roots[count])
        n_entries += 1 << count_tests(paths, root)
        lanes = 0 if all_fit else _take_lanes(trees, paths, root, lane_of, columns, n_lanes)
        if lanes < 0 or n_entries > MAX_CASES:
            return count, n_lanes
        n_lanes = lanes
    return len(roots), n_lanes


@inner_kernel
def _list_outcomes(
    background: Array, explained: Array, every: bool, size: int, counts: Array, scratch: Scratch
) -> int:
    """List the outcomes that occur, or ``every`` one, with their background rows. Return their number."""
    for k in range(size):
        for counter in range(_COUNTERS):
            counts[k, counter] = 0
    whole = len(background) // _COUNTERS * _COUNTERS
    for r in range(np.uint64(0), np.uint64(whole), np.uint64(_COUNTERS)):
        for counter in range(np.uint64(_COUNTERS)):
            counts[background[r + counter], counter] += 2
    for r in range(whole, len(background)):
        counts[background[r], 0] += 2
    for r in range(len(explained)):
        counts[explained[r], 0] |= 1  # which is why the background counts in twos
    n_outcomes = np.uint64(0)
    for k in range(size):
        total = 0
        for counter in range(_COUNTERS):
            total += counts[k, counter]
        scratch.outcome[n_outcomes], scratch.n_rows[n_outcomes] = k, total >> 1
        n_outcomes += np.uint64(every | (total > 0))
    return int64(n_outcomes)


@inner_kernel
def _add_tables(tables: Array, first: Array, outcomes: Array, totals: Array) -> None:
    """Add the _AT_ONCE tables that start at ``first`` to rows with these (table, row) outcomes."""
    a, b, c, d = first[0], first[1], first[2], first[3]
    for r in range(len(totals)):
        add_rows(
            totals,
            r,
            tables,
            (a + outcomes[0, r], b + outcomes[1, r], c + outcomes[2, r], d + outcomes[3, r]),
        )


@inner_kernel
def _look_up(
    trees: Trees,
    paths: Paths,
    bits: Array,
    roots: Array,
    tables: Array,
    first: Array,
    codes: Array,
    start: int,
    outcomes: Array,
    totals: Array,
) -> None:
    """Add a batch of tables to the block of rows from ``start`` on."""
    for f in range(0, len(roots), _AT_ONCE):
        for k in range(_AT_ONCE):
            if f + k < len(roots):
                find_outcomes(
                    trees, paths, bits, int64(roots[f + k]), codes, start, outcomes[k, : len(totals)]
                )
            else:
                outcomes[k] = 0
        _add_tables(tables, first[f:], outcomes, totals)


@inner_kernel
def _transfer(totals: Array, columns: Array, out: Array) -> None:
    """Add (row, lane) ``totals`` to (row, player) ``out``, and clear them."""
    for r in range(len(totals)):
        if out.shape[1] <= LANES:
            for lane in range(out.shape[1]):
                out[r, lane] += totals[r, lane]
        else:
            for lane in range(len(columns)):
                out[r, np.uint64(columns[lane])] += totals[r, lane]
        clear_row(totals, r)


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
    """Add the fragments' Shapley values to (row, player) ``out``.

    ``codes`` and ``background`` are (feature, row). An empty background stands for the training counts.
    ``weights`` are the outsider's and joint weights of `Scratch`.
    With a ``focus`` other than -1, the values of the later features are their interactions with it.
    """
    n_rows, n_background, bits = codes.shape[1], background.shape[1], fragments.bit
    scratch, counts = new_scratch(weights, fragments.widest), np.empty((MAX_CASES, _COUNTERS), np.int32)
    tables, first = lane_rows(1 + MAX_CASES), np.zeros(_BATCH_FRAGMENTS + _AT_ONCE, np.int64)
    totals = lane_rows(min(_BLOCK_ROWS, n_rows))
    outcomes, theirs = np.zeros((_AT_ONCE, len(totals)), np.uint16), np.empty(n_background, np.uint16)
    lane_of, columns = np.empty(out.shape[1], np.int64), np.empty(LANES, np.int64)
    tables[0] = 0  # which stands in for the tables that a last pass lacks
    totals[:] = 0
    # One block of rows takes each table while it is in the cache. More wait for the whole batch.
    one_block = n_rows <= _BLOCK_ROWS
    done = 0
    while done < len(fragments.root):
        roots = fragments.root[done : done + _BATCH_FRAGMENTS]
        n_fragments, n_lanes = _next_batch(trees, paths, roots, lane_of, columns)
        first[:], n_entries = 0, 1
        for f in range(n_fragments):
            root, place = int64(roots[f]), f % _AT_ONCE
            size, own = 1 << count_tests(paths, root), outcomes[place, : n_rows if one_block else 0]
            find_outcomes(trees, paths, bits, root, codes, int64(0), own)
            if one_block and holds_explained and n_rows == n_background:
                others = own  # the background holds these rows and no more
            else:
                others = theirs
                find_outcomes(trees, paths, bits, root, background, int64(0), others)
            # Tabulate only the outcomes that occur, unless finding them costs more than the rest.
            every = not holds_explained and (not one_block or n_rows > 4 * size)
            unlisted = own[: 0 if every or holds_explained else n_rows]
            n_outcomes = _list_outcomes(others, unlisted, every, size, counts, scratch)
            table, first[f] = tables[n_entries : n_entries + size], n_entries
            n_entries += size
            for k in range(n_outcomes):
                clear_row(table, scratch.outcome[k])
            for leaf in range(root, paths.end[root]):
                if trees.nodes[leaf].right == leaf:
                    add_leaf(
                        trees,
                        paths,
                        bits,
                        root,
                        leaf,
                        n_outcomes,
                        n_background,
                        focus,
                        lane_of,
                        table,
                        scratch,
                    )
            if one_block and (place == _AT_ONCE - 1 or f == n_fragments - 1):
                outcomes[place + 1 :] = 0
                _add_tables(tables, first[f - place :], outcomes, totals)
                n_entries = 1
        for start in range(0, n_rows, _BLOCK_ROWS):
            block = totals[: n_rows - start]
            if not one_block:
                _look_up(
                    trees, paths, bits, roots[:n_fragments], tables, first, codes, start, outcomes, block
                )
            _transfer(block, columns[:n_lanes], out[start:])
        done += n_fragments
