"""Exact Shapley values of trees against a cell's own background, in one sweep down and up each tree.

The rows that meet a node's condition on the feature that it splits fall into a *small* and a *large* side.
The small side is a short range in that feature's order, and only its rows are touched at the node.

Going down, the background's counts on the small side give both children's counts. Going up, the node joins its
children's tables as if each row took the large side, and pays the small side's rows the difference. A tree is
the sum, over its splits, of the small side's conditions times the step from the large side's value to its own,
where a side's value is that of the leaf which large sides lead to.

A node's tables are over the sets M of its conditions that a row meets. A condition i on the way to the node
gets ``gain[M] - loss[M] - gain[M - i]``, as in `leaves`, and each feature that is only tested further down
has a table of its own. A node keeps the condition that it splits last, so that it halves the tables.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import LANES
from ..jit import Array, inner_kernel, int64, kernel
from ..pointers import Pointer, after, aligned_zeros, pointers
from ..trees.structure import Paths, Trees
from ..vectors import WIDTH, as_type, load, spread, store
from .payments import Ledger, pay
from .ranges import Ranked, count_failures, descend, places_of
from .subsets import sum_lane_subsets, sum_vector_subsets, swap_conditions

#: Up to this many sets, the background is counted in four tables.
_FEW_SETS = 256
#: The splits after which the rows' float32 sums are moved to float64.
_BATCH = 256
#: What each depth has room for: its node's counts, its small side's, and the tables of its two children.
_COUNTS, _SMALL_COUNTS, _CHILDREN, _PARTS = 0, 1, 2, 4

#: A split on the present path.
_VISIT = np.dtype(
    [
        ("slot", "i8"),  # where its condition stood before it was put last, or -1 if it is new
        ("last", "i8"),
        ("small", "i8"),  # 0 for the left side
        ("low", "i8"),  # the codes of the small side, and whether missing values are there too
        ("high", "i8"),
        ("missing", "i8"),
        ("value", "f8", (2,)),  # of each side
        ("n_later", "i8", (2,)),  # the features with tables of their own on each side, or -1 for a leaf
    ]
)


class _Scratch(NamedTuple):
    #: All tables. It starts with zeros, which stand in for any table that is absent.
    memory: Array
    #: Where each part of each depth starts, from the depth above the root on.
    parts: Array
    term: int
    difference: int
    unused: int
    histogram: Array
    #: At 2**n + S, for coalition S of n players, as in `leaves`.
    outsider_weight: Array
    joint_weight: Array
    #: The present path's features by slot, and their slots, or -1.
    features: Array
    slot_of: Array
    #: As (depth, side, table): the features with tables of their own. And each feature's place in one such list.
    later: Array
    place_of: Array
    #: What all rows get.
    common: Array


@inner_kernel
def _room(n_sets: int) -> int:
    """The entries that a table takes up. Its upper half is read as a whole vector too."""
    return max(n_sets, 2 * WIDTH)


@inner_kernel
def _part(scratch: _Scratch, depth: int, part: int) -> Pointer:
    return after(scratch.memory, scratch.parts[(depth + 1) * _PARTS + part])


@inner_kernel
def _is_split(nodes: Array, paths: Paths, i: int, max_width: int) -> bool:
    """Splits into leaves that are too wide count as leaves, worth nothing."""
    return nodes[i].right != i and paths.width[i + 1] <= max_width


@inner_kernel
def _choose_side(nodes: Array, paths: Paths, i: int, visit: Any, background: Ranked) -> None:
    node, child = nodes[i], i
    feature, low, missing = int64(node.feature), int64(1), True
    high = background.first[feature + 1] - background.first[feature] - 2
    while paths.parent[child] >= 0:
        above, is_left, child = nodes[paths.parent[child]], child == paths.parent[child] + 1, int64(paths.parent[child])
        is_same = above.feature == feature
        high = min(high, above.high if is_same & is_left else high)
        low = max(low, above.high + 1 if is_same & ~is_left else low)
        missing &= ~is_same | (is_left == (above.low == 0))
    left_start, left_stop = places_of(background, feature, low, min(high, node.high))
    right_start, right_stop = places_of(background, feature, max(low, node.high + 1), high)
    n_missing = missing * places_of(background, feature, int64(0), int64(0))[1]
    visit.small = left_stop - left_start + n_missing * (1 - 2 * node.low) > right_stop - right_start
    visit.low, visit.high = (max(low, node.high + 1), high) if visit.small else (low, min(high, node.high))
    visit.missing = missing & (node.low == visit.small)


@inner_kernel
def _put_last(feature: int, width: int, visit: Any, scratch: _Scratch) -> None:
    visit.slot = scratch.slot_of[feature]
    visit.last = last = width - (visit.slot >= 0)
    if visit.slot >= 0:
        scratch.features[visit.slot], scratch.slot_of[scratch.features[last]] = scratch.features[last], visit.slot
    scratch.features[last], scratch.slot_of[feature] = feature, last


@inner_kernel
def _put_back(feature: int, visit: Any, scratch: _Scratch) -> None:
    if visit.slot >= 0:
        other = scratch.features[visit.slot]
        scratch.features[visit.last], scratch.slot_of[other], scratch.features[visit.slot] = other, visit.last, feature
    scratch.slot_of[feature] = visit.slot


@inner_kernel
def _inherit_counts(depth: int, above: Any, is_small: bool, visit: Any, scratch: _Scratch) -> None:
    """Entry S of a node's counts is the number of background rows that fail none of its conditions outside S."""
    counts, half = _part(scratch, depth, _COUNTS), 1 << above.last
    both, small = _part(scratch, depth - 1, _COUNTS), _part(scratch, depth - 1, _SMALL_COUNTS)
    for at in range(0, half, WIDTH):
        store(counts, at, load(small, at) if is_small else load(both, at) - load(small, at))
    for at in range(half, 2 * half, WIDTH):
        store(counts, at, load(small, at))
    if 0 <= visit.slot < visit.last:
        swap_conditions(counts, 1 << visit.slot, 1 << visit.last)


@inner_kernel
def _count_small_side(depth: int, feature: int, visit: Any, background: Ranked, scratch: _Scratch) -> None:
    half, histogram, small = 1 << visit.last, scratch.histogram, _part(scratch, depth, _SMALL_COUNTS)
    apart = _FEW_SETS * (half <= _FEW_SETS)
    for k in range(1 + visit.missing):
        count_failures(background, depth, feature, visit.low * (1 - k), visit.high * (1 - k), histogram, apart)
    for at in range(0, half, WIDTH):
        total = spread(np.int32(0))
        for table in range(4 if apart else 1):
            total += load(histogram, at + table * apart)
            store(histogram, at + table * apart, spread(np.int32(0)))
        store(small, at, sum_lane_subsets(as_type(total, np.float32)))
    sum_vector_subsets(small, half, half)
    everyone = after(_part(scratch, depth, _COUNTS), half * (visit.slot >= 0))
    for at in range(0, half, WIDTH):
        store(small, half + at, load(everyone, at))


@inner_kernel
def _tabulate_step(small: Pointer, n_sets: int, worth: float, scratch: _Scratch) -> None:
    """Fill ``term`` with the gain and loss of a leaf that has the small side's counts."""
    gain, room = after(scratch.memory, scratch.term), _room(n_sets)
    for at in range(0, n_sets, WIDTH):
        worths = load(small, at) * worth
        store(gain, at, sum_lane_subsets(worths * load(scratch.joint_weight, n_sets + at)))
        store(gain, room + at, sum_lane_subsets(worths * load(scratch.outsider_weight, n_sets + at)))
    sum_vector_subsets(gain, n_sets, 2 * room)


@inner_kernel
def _join(memory: Pointer, half: int, sources: tuple[int, int, int], targets: tuple[int, int, int]) -> None:
    """From a table of the large side and two of the small side, write those of the rows that fail the
    node's condition and of those on the large side, and what those on the small side get more."""
    large, small, term = sources
    for at in range(0, half, WIDTH):
        large_failed, large_met = load(memory, large + at), load(memory, large + half + at)
        small_failed = load(memory, small + at) + load(memory, term + at)
        small_met = load(memory, small + half + at) + load(memory, term + half + at)
        store(memory, targets[0] + at, small_failed + large_failed)
        store(memory, targets[1] + at, small_failed + large_met)
        store(memory, targets[2] + at, (small_met - small_failed) - (large_met - large_failed))


@inner_kernel
def _join_sides(depth: int, side: int, feature: int, visit: Any, scratch: _Scratch, ledger: Ledger) -> int:
    """Write the node's tables for its parent, and list what its small side gets more. Count its later features."""
    memory, half, is_new = scratch.memory, 1 << visit.last, visit.slot < 0
    room, own_room, n_features = _room(2 * half), _room(half if is_new else 2 * half), ledger.n_features
    own, own_later = scratch.parts[depth * _PARTS + _CHILDREN + side], after(scratch.later, (2 * depth + side) * n_features)
    small_side, large_side = visit.small, 1 - visit.small
    small, large = (scratch.parts[(depth + 1) * _PARTS + _CHILDREN + small_side], scratch.parts[(depth + 1) * _PARTS + _CHILDREN + large_side])
    small_later, large_later = (after(scratch.later, (2 * depth + 2 + small_side) * n_features), after(scratch.later, (2 * depth + 2 + large_side) * n_features))
    n_small, n_large = visit.n_later[small_side], visit.n_later[large_side]
    # The large side's later features come first, and then those of the small side alone.
    count = max(n_large, 0)
    for k in range(count):
        own_later[k] = large_later[k]
        scratch.place_of[large_later[k]] = 0
    for k in range(n_small):
        own_later[count] = small_later[k]
        count += scratch.place_of[small_later[k]] < 0
        scratch.place_of[small_later[k]] = 2 + k
    for k in range(2 + count):
        small_place = k * (n_small >= 0) if k < 2 else scratch.place_of[own_later[k - 2]]
        has_small = n_small >= 0 if k < 2 else small_place > 0
        sources = (
            (large + k * room) * ((n_large >= 0) & (k < 2 + n_large)),
            (small + small_place * room) * has_small,
            (scratch.term + k * room) * (k < 2),
        )
        table, difference = own + k * own_room, scratch.difference + k * room
        _join(memory, half, sources, (scratch.unused + room * (k > 0), table, difference) if is_new else (table, table + half, difference))
        if 0 <= visit.slot < visit.last:
            swap_conditions(after(memory, table), 1 << visit.slot, half)
        if k >= 2:
            later = ledger.listed[k - 2] = own_later[k - 2]
            ledger.plus[later], scratch.place_of[later] = difference, -1
    gain, common = scratch.difference, scratch.difference + room
    for at in range(0, half, WIDTH):
        store(memory, common + at, load(memory, gain + at) - load(memory, common + at))
        if is_new:
            own_share = load(memory, own + at) - load(memory, own + own_room + at) - load(memory, scratch.unused + at)
            store(memory, own + (2 + count) * own_room + at, own_share)
    own_later[count] = feature
    for slot in range(visit.last + 1):
        tested = ledger.listed[count + slot] = scratch.features[slot]
        ledger.plus[tested], ledger.minus[tested], ledger.bit[tested] = common, gain * (slot < visit.last), 1 << slot
    return count


@inner_kernel
def _settle(ledger: Ledger, common: Pointer, scale: float, out: Array) -> None:
    """Move the sums to (row, feature) ``out``."""
    n_rows, n_features = out.shape
    for feature in range(n_features):
        totals = after(ledger.totals, (feature & -LANES) * n_rows + (feature & LANES - 1))
        for row in range(n_rows):
            out[row, feature] += (totals[row * LANES] + common[feature]) * scale
            totals[row * LANES] = 0
        common[feature] = 0


@kernel
def _sweep(
    nodes: Array,
    value: Array,
    paths: Paths,
    max_width: int,
    scale: float,
    visits: Array,
    background: Ranked,
    explained: Ranked,
    scratch: _Scratch,
    ledger: Ledger,
    out: Array,
) -> None:
    path, others, rows = pointers(paths), pointers(background), pointers(explained)
    work, book = pointers(scratch), pointers(ledger)
    i = n_splits = 0
    while i < len(nodes):
        depth, parent = int64(path.depth[i]), int64(path.parent[i])
        if _is_split(nodes, path, i, max_width):
            visit, feature = visits[depth], int64(nodes[i].feature)
            _put_last(feature, int64(path.width[i]), visit, work)
            _choose_side(nodes, path, i, visit, others)
            if depth:
                above, is_left = visits[depth - 1], i == parent + 1
                slot = visit.slot if visit.slot >= 0 else visit.last
                for each in (others, rows):
                    descend(each, depth, nodes[parent], is_left, 1 << above.last, slot, visit.last)
                _inherit_counts(depth, above, above.small != is_left, visit, work)
            _count_small_side(depth, feature, visit, others, work)
            i += 1
            continue
        following, own_value, n_later = int64(path.end[i]), value[i] / scale, -1
        while parent >= 0:
            depth -= 1
            visit, side = visits[depth], int64(i != parent + 1)
            visit.value[side], visit.n_later[side] = own_value, n_later
            if not side:
                break
            i, parent, own_value = parent, int64(path.parent[parent]), visit.value[1 - visit.small]
            feature, worth = int64(nodes[i].feature), (visit.value[visit.small] - own_value) / others.n_rows
            _tabulate_step(_part(work, depth, _SMALL_COUNTS), 2 << visit.last, worth, work)
            n_later = _join_sides(depth, int64(depth > 0 and i != parent + 1), feature, visit, work, book)
            n_listed = n_later + visit.last + 1
            for k in range(1 + visit.missing):
                pay(book, n_listed, 1 << visit.last, work.memory, rows, depth, feature, visit.low * (1 - k), visit.high * (1 - k))
            for k in range(n_listed):
                book.plus[book.listed[k]] = book.minus[book.listed[k]] = 0
            _put_back(feature, visit, work)
            n_later, n_splits = n_later + (visit.slot < 0), n_splits + 1
        if parent < 0:
            for k in range(n_later):
                work.common[work.later[k]] += _part(work, int64(-1), _CHILDREN)[(2 + k) * _room(1)]
            if n_splits >= _BATCH or following == len(nodes):
                _settle(book, work.common, scale, out)
                n_splits = 0
        i = following


@kernel
def _room_by_depth(paths: Paths, n_features: int, max_width: int, rooms: Array) -> None:
    """Raise (depth + 1, part) ``rooms`` to what the nodes need."""
    for i in range(len(paths.end)):
        if paths.width[i] <= max_width:
            room, own = _room(1 << paths.width[i]), rooms[paths.depth[i]]
            n_tables = 3 + min(n_features - paths.width[i], (paths.end[i] - i) // 2)
            own[_COUNTS] = own[_SMALL_COUNTS] = max(own[_COUNTS], room)
            own[_CHILDREN] = own[_CHILDREN + 1] = max(own[_CHILDREN], n_tables * room)


def add_shapley(
    trees: Trees, paths: Paths, max_width: int, first: Array, codes: Array, background: Array, weights: Array, out: Array
) -> None:
    """Add the Shapley values of leaves with up to ``max_width`` conditions to (row, feature) ``out``.

    ``codes`` and ``background`` are (feature, row), and ``first`` is where each feature's codes start.
    No split may be on classes.
    """
    (n_features, n_rows), n_depths = codes.shape, int(paths.depth.max()) + 1
    max_width = min(max_width, int(paths.width.max()))
    rooms, most_sets = np.zeros((n_depths + 1, _PARTS), np.int64), max(1 << max_width, 2 * WIDTH)
    _room_by_depth(paths, n_features, max_width, rooms)
    # Zeros, a term, the differences, and a place for what nothing reads. Gaps keep them apart in the cache.
    sizes = np.append([most_sets, 2 * most_sets, 2 * rooms.max(), 2 * most_sets], rooms) + 2 * WIDTH
    starts = np.cumsum(sizes)
    scratch = _Scratch(
        aligned_zeros(starts[-1], np.float32),
        starts[3:],
        *starts[:3].tolist(),
        aligned_zeros(most_sets + 4 * _FEW_SETS, np.int32),
        *weights,
        *np.full((2, n_features), -1),
        np.zeros((2 * n_depths + 2) * n_features + 1, np.int64),
        np.full(n_features, -1),
        np.zeros(n_features),
    )
    _part_start = scratch.parts[_PARTS + _COUNTS]
    scratch.memory[_part_start] = background.shape[1]
    first = first + np.arange(len(first))
    ranked = [Ranked.of(each, first, n_depths) for each in (background, codes)]
    scale = float(np.ldexp(1.0, np.frexp(np.abs(trees.value).max())[1] - 1))
    ledger, visits = Ledger.of(n_features, n_rows, most_sets), np.zeros(n_depths, _VISIT)
    _sweep(trees.nodes, trees.value, paths, max_width, scale, visits, *ranked, scratch, ledger, out)
