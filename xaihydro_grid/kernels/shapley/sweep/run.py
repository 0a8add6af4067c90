"""The sweep over all the trees."""

import numpy as np

from ...jit import Array, inner_kernel, int64, kernel
from ...pointers import pointers
from ...trees.structure import Paths, Trees
from .down import choose_side, count_small_side, inherit_counts, put_back, put_last
from .payments import Ledger, pay, settle
from .ranges import Ranked, descend
from .state import CHILDREN, VISIT, Scratch, later_of, room_for, start_of
from .up import join_sides, tabulate_step

#: The splits after which the rows' float32 sums are moved to float64.
_BATCH = 256


@inner_kernel
def _enter(
    i: int, nodes: Array, paths: Paths, visits: Array, others: Ranked, rows: Ranked, scratch: Scratch
) -> None:
    depth, parent, feature = int64(paths.depth[i]), int64(paths.parent[i]), int64(nodes[i].feature)
    visit = visits[depth]
    put_last(int64(paths.player[i]), int64(paths.width[i]), visit, scratch)
    choose_side(nodes, paths, i, visit, others)
    if depth:
        above, is_left, slot = (
            visits[depth - 1],
            i == parent + 1,
            visit.slot if visit.slot >= 0 else visit.last,
        )
        for k in range(2):
            descend(rows if k else others, depth, nodes[parent], is_left, 1 << above.last, slot, visit.last)
        inherit_counts(depth, above, above.small != is_left, visit, scratch)
    count_small_side(depth, feature, visit, others, scratch)


@inner_kernel
def _leave(
    depth: int,
    side: int,
    feature: int,
    player: int,
    visits: Array,
    n_background: int,
    rows: Ranked,
    scratch: Scratch,
    ledger: Ledger,
) -> int:
    """Finish a split whose two sides are done, and count its tables."""
    visit = visits[depth]
    step = visit.value[visit.small] - visit.value[1 - visit.small]
    tabulate_step(depth, 2 << visit.last, step / n_background, scratch)
    n_tables, n_listed = join_sides(depth, side, player, visit, scratch, ledger)
    for known in range(1 - visit.missing, 2):  # the missing values have code 0
        low, high = visit.low * known, visit.high * known
        pay(ledger, n_listed, 1 << visit.last, scratch.memory, rows, depth, feature, low, high)
    for k in range(n_listed):
        ledger.plus[ledger.listed[k]] = ledger.minus[ledger.listed[k]] = 0
    put_back(player, visit, scratch)
    return n_tables


@kernel
def _sweep(
    nodes: Array,
    value: Array,
    paths: Paths,
    max_width: int,
    unit: float,
    visits: Array,
    background: Ranked,
    explained: Ranked,
    scratch: Scratch,
    ledger: Ledger,
    out: Array,
) -> None:
    path, others, rows = pointers(paths), pointers(background), pointers(explained)
    work, book, above_root = pointers(scratch), pointers(ledger), int64(-1)
    i = n_splits = int64(0)
    while i < len(nodes):
        is_leaf = nodes[i].right == i
        if not is_leaf and path.width[i + 1] <= max_width:
            _enter(i, nodes, path, visits, others, rows, work)
            i, n_splits = i + 1, n_splits + 1
            continue
        # A split into leaves that are too wide counts as a leaf, worth nothing.
        own_value, n_tables, following = value[i] / unit * is_leaf, 0, int64(path.end[i])
        while path.parent[i] >= 0:
            parent = int64(path.parent[i])
            depth, side = int64(path.depth[parent]), int64(i != parent + 1)
            visit = visits[depth]
            visit.value[side], visit.n_tables[side] = own_value, n_tables
            if not side:
                break
            i, own_value = parent, visit.value[1 - visit.small]
            side = int64(depth > 0 and i != path.parent[i] + 1)
            feature, player = int64(nodes[i].feature), int64(path.player[i])
            n_tables = _leave(depth, side, feature, player, visits, others.n_rows, rows, work, book)
        if path.parent[i] < 0:  # the root's tables have one entry, which all rows get
            for k in range(2, n_tables):
                entry = start_of(work, above_root, int64(CHILDREN)) + k * room_for(int64(1))
                book.common[later_of(work, above_root, int64(0))[k]] += work.memory[entry]
            if n_splits >= _BATCH or following == len(nodes):
                settle(book, unit, out)
                n_splits = 0
        i = following


def add_shapley(
    trees: Trees,
    paths: Paths,
    max_width: int,
    first: Array,
    codes: Array,
    background: Array,
    weights: Array,
    out: Array,
) -> None:
    """Add the Shapley values of leaves with up to ``max_width`` conditions to (row, player) ``out``.

    ``codes`` and ``background`` are (feature, row), ``first`` is where each feature's codes start, and
    ``weights`` are as in `leaves`. No split may be on classes.
    """
    (n_rows, n_players), n_depths = out.shape, int(paths.depth.max()) + 1
    _sweep(
        trees.nodes,
        trees.value,
        paths,
        max_width,
        float(np.ldexp(0.5, np.frexp(np.abs(trees.value).max())[1])),
        np.zeros(n_depths, VISIT),
        Ranked.of(background, first, n_depths),
        Ranked.of(codes, first, n_depths),
        Scratch.of(paths, max_width, n_players, background.shape[1], weights),
        Ledger.of(n_players, n_rows, 1 << max_width),
        out,
    )
