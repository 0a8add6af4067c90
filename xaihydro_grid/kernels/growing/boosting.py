"""Gradient boosting for squared error (Friedman 2001), with trees that split their best leaf first.

`histograms` says what items and sums are. The leaves share one list of rows, in which each has a run.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, inner_kernel, int64, kernel
from ..pointers import Pointer, after, aligned, pointers
from ..vectors import WIDTH, flag_bits, gather, halves, largest, load, spread, store, where
from .draws import draw_below, draw_to_front
from .histograms import Binned, Search, best_of_sums, sum_items, sums_up_to
from .parting import part

#: The most memory for the sums of leaves. Those that lose their place are summed again.
_SUMS_BYTES = 2**26
#: A gain below this share of what the node's own mean gains is rounding.
_NOISE = 1e-11
#: A node of the growing tree: its run of rows, its items' sums, the bounds on its value, and its best split.
_BUD = np.dtype(
    [
        (name, "i8")
        for name in ("start", "size", "depth", "slot", "residual", "weight", "feature", "low", "high")
    ]
    + [(name, "f8") for name in ("lower", "upper", "gain")]
)


class Rules(NamedTuple):
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf: int
    l2: float
    drawn_features: int
    drawn_rows: int
    #: Whether ``max_leaves`` can be reached. If not, leaves may be split in any order.
    best_first: bool
    is_monotone: bool


class Scratch(NamedTuple):
    """Working arrays, allocated once a model."""

    #: Over rows. Weights are whole numbers, of which ``unit`` is one row's worth.
    residual: Array
    weight: Array
    unit: int
    items: Array
    rows: Array
    spare: Array
    #: Over features, and the spare lanes after them.
    features: Array
    drawn: Array
    directions: Array
    #: The histogram of two groups.
    counts: Array
    #: Room for the sums of ``n_slots`` leaves, and the leaf that each slot holds.
    sums: Array
    n_slots: int
    owner: Array
    #: The leaves that can be split.
    ripe: Array
    stream: Array

    @classmethod
    def of(cls, binned: Binned, rules: Rules, residual: Array, weight: Array, directions: Array) -> "Scratch":
        """``weight`` has a mean of one."""
        n_rows, n_lanes, unit = (
            binned.n_rows,
            binned.n_features + 2 * WIDTH,
            2**30 >> binned.n_rows.bit_length(),
        )
        size = binned.n_groups * binned.n_codes * WIDTH
        n_slots = max(2, min(rules.max_leaves, _SUMS_BYTES // (4 * size)))
        return cls(
            residual=np.append(residual, np.zeros(WIDTH)),
            weight=np.append(np.maximum(np.rint(weight * unit), 1), np.zeros(WIDTH)),
            unit=unit,
            items=np.empty(n_rows, np.int64),
            rows=np.zeros(n_rows + WIDTH, np.int32),
            spare=np.zeros(n_rows + WIDTH, np.int32),
            features=np.arange(binned.n_features),
            drawn=np.ones(n_lanes, np.int32),
            directions=np.append(directions, np.zeros(n_lanes - len(directions))).astype(np.float32),
            counts=aligned(binned.n_codes * WIDTH, np.int64),
            sums=aligned(n_slots * size, np.int32),
            n_slots=n_slots,
            owner=np.empty(n_slots, np.int64),
            ripe=np.empty(rules.max_leaves, np.int64),
            stream=np.empty(1, np.uint64),
        )


class Grown(NamedTuple):
    """Nodes in the order in which they grew. A split's left child is the node before its right one."""

    #: As (node, field), with the fields of NODE. The ``right`` of a leaf is 0.
    nodes: Array
    value: Array
    cover: Array


def new_buds(rules: Rules) -> Array:
    return np.empty(2 * rules.max_leaves, _BUD)


@inner_kernel
def _plant(n_rows: int, n_drawn: int, scratch: Scratch) -> tuple[float, int, int]:
    """Fill the items, with zero for rows that are not drawn. Return the residuals' scale and the sums."""
    residual, weight, items = scratch.residual, scratch.weight, scratch.items
    sizes = spread(0.0)
    for row in range(0, n_rows, WIDTH):
        own = load(residual, row) * load(weight, row)
        sizes += where(own < 0, 0 - own, own)
    scale = 2**27 / max(largest(sizes), 1e-200)
    for row in range(n_rows):
        items[row] = int64(np.int32(np.rint(residual[row] * weight[row] * scale))) << 32 | np.int32(
            weight[row]
        )
        scratch.rows[row] = row
    for row in range(n_rows * (n_drawn < n_rows)):
        is_drawn = draw_below(scratch.stream, n_rows - row) < n_drawn
        items[row], n_drawn = items[row] * is_drawn, n_drawn - is_drawn
    total = 0
    for row in range(n_rows):
        total += items[row]
    return scale, total >> 32, halves(total)[1]


@inner_kernel
def _part_rows(rows: Pointer, size: int, codes: Pointer, low: int, high: int, spare: Pointer) -> int:
    """Move the rows with codes from ``low`` to ``high`` to the front, in order, and count them."""
    following, n_left = load(rows, size), 0
    for at in range(0, size, WIDTH):
        lanes = flag_bits(gather(codes, rows, at) - low <= high - low) & (1 << min(WIDTH, size - at)) - 1
        n_left += part(load(rows, at), lanes, after(rows, n_left), after(spare, at - n_left))
    for at in range(0, size - n_left, WIDTH):
        store(rows, n_left + at, load(spare, at))
    store(rows, size, following)
    return n_left


@inner_kernel
def _sums_of(slot: int, binned: Binned, scratch: Scratch) -> Pointer:
    return after(scratch.sums, slot * binned.n_groups * binned.n_codes * WIDTH)


@inner_kernel
def _value_of(bud: Any, l2: float) -> float:
    return min(max(bud.residual / (bud.weight + l2), bud.lower), bud.upper)


@inner_kernel
def _search(bud: Any, binned: Binned, rules: Rules, scratch: Scratch) -> bool:
    """Note a leaf's best split, and say whether it gains."""
    if rules.drawn_features < binned.n_features:
        draw_to_front(scratch.stream, scratch.features, binned.n_features, rules.drawn_features)
        for k in range(binned.n_features):
            scratch.drawn[scratch.features[k]] = k < rules.drawn_features
    l2 = rules.l2 * scratch.unit
    search = Search(
        bud.residual,
        bud.weight,
        _least(rules, scratch),
        l2,
        rules.is_monotone,
        _value_of(bud, l2),
        bud.lower,
        bud.upper,
    )
    bud.gain, bud.feature, bud.low, bud.high = best_of_sums(
        binned, _sums_of(bud.slot, binned, scratch), scratch.drawn, scratch.directions, search
    )
    return bud.gain > _NOISE * bud.residual * bud.residual / bud.weight


@inner_kernel
def _least(rules: Rules, scratch: Scratch) -> int:
    return rules.min_leaf * scratch.unit - scratch.unit // 2


@inner_kernel
def _split(bud: Any, left: Any, right: Any, binned: Binned, rules: Rules, scratch: Scratch) -> None:
    """Share out a leaf's rows, sums and bounds between its children."""
    sums, feature = _sums_of(bud.slot, binned, scratch), bud.feature
    residual, weight = sums_up_to(binned, sums, feature, bud.high)
    missing_residual, missing_weight = sums_up_to(binned, sums, feature, int64(0))
    left.residual, left.weight = residual - bud.low * missing_residual, weight - bud.low * missing_weight
    right.residual, right.weight = bud.residual - left.residual, bud.weight - left.weight
    last = bud.high  # of the codes that split alike, take the middle one
    while bud.high and sums_up_to(binned, sums, feature, last + 1)[1] == weight:
        last += 1
    bud.high = (bud.high + last + 1) // 2
    if not missing_weight:
        bud.low = left.weight <= right.weight
    codes = after(binned.codes, bud.feature * binned.n_rows)
    left.size = _part_rows(after(scratch.rows, bud.start), bud.size, codes, bud.low, bud.high, scratch.spare)
    left.start, right.start, right.size = bud.start, bud.start + left.size, bud.size - left.size
    left.depth = right.depth = bud.depth + 1
    left.lower, left.upper = right.lower, right.upper = bud.lower, bud.upper
    middle = (_value_of(left, rules.l2 * scratch.unit) + _value_of(right, rules.l2 * scratch.unit)) / 2
    if scratch.directions[bud.feature] > 0:
        left.upper = right.lower = middle
    elif scratch.directions[bud.feature] < 0:
        left.lower = right.upper = middle


@inner_kernel
def _sum_leaf(buds: Array, i: int, slot: int, parent: int, binned: Binned, scratch: Scratch) -> None:
    bud = buds[i]
    bud.slot, scratch.owner[slot] = slot, i
    sums, rows = _sums_of(slot, binned, scratch), after(scratch.rows, bud.start)
    sum_items(binned, rows, bud.size, scratch.items, scratch.counts, sums, _sums_of(parent, binned, scratch))


@inner_kernel
def _can_split(bud: Any, rules: Rules, scratch: Scratch) -> bool:
    return bud.depth < rules.max_depth and bud.weight >= 2 * _least(rules, scratch)


@inner_kernel
def _grow_tree(binned: Binned, rules: Rules, scratch: Scratch, buds: Array, grown: Grown, root: int) -> int:
    """Write a tree from node ``root`` on, take it off the residuals, and return the node after it."""
    bud, ripe = buds[0], scratch.ripe
    scale, bud.residual, bud.weight = _plant(binned.n_rows, rules.drawn_rows, scratch)
    bud.start, bud.size, bud.depth, bud.lower, bud.upper = 0, binned.n_rows, 0, -np.inf, np.inf
    _sum_leaf(buds, int64(0), int64(0), int64(0), binned, scratch)
    n_nodes, n_fresh, n_ripe = 1, 1, 0
    while True:
        for i in range(n_nodes - n_fresh, n_nodes):
            if _can_split(buds[i], rules, scratch) and _search(buds[i], binned, rules, scratch):
                ripe[n_ripe] = i
                n_ripe += 1
        if not n_ripe:
            break
        n_ripe -= 1
        for k in range(n_ripe * rules.best_first):
            if buds[ripe[k]].gain >= buds[ripe[n_ripe]].gain:
                ripe[k], ripe[n_ripe] = ripe[n_ripe], ripe[k]
        i = ripe[n_ripe]
        bud, left, right = buds[i], buds[n_nodes], buds[n_nodes + 1]
        if scratch.owner[bud.slot] != i:
            _sum_leaf(buds, i, bud.slot, bud.slot, binned, scratch)
        _split(bud, left, right, binned, rules, scratch)
        n_nodes, n_fresh = n_nodes + 2, 2
        fields = after(grown.nodes, 4 * (root + i))
        fields[0], fields[1], fields[2], fields[3] = bud.feature, bud.low, bud.high, root + n_nodes - 1
        if n_nodes > 2 * rules.max_leaves - 2:
            break
        if _can_split(left, rules, scratch) or _can_split(right, rules, scratch):
            small = n_nodes - 2 + (left.size > right.size)
            large, slot = 2 * n_nodes - 3 - small, n_nodes // 2 % scratch.n_slots
            buds[large].slot, scratch.owner[bud.slot] = bud.slot, large
            _sum_leaf(buds, small, (slot + (slot == bud.slot)) % scratch.n_slots, bud.slot, binned, scratch)
    for i in range(n_nodes):
        bud, fields = buds[i], after(grown.nodes, 4 * (root + i))
        grown.cover[root + i] = bud.weight / scratch.unit
        if not fields[3]:
            fields[1] = 1
            grown.value[root + i] = step = (
                rules.learning_rate * _value_of(bud, rules.l2 * scratch.unit) / scale
            )
            rows = after(scratch.rows, bud.start)
            for k in range(bud.size):
                scratch.residual[rows[k]] -= step
    return root + n_nodes


@kernel
def grow_trees(
    binned: Binned, rules: Rules, scratch: Scratch, buds: Array, seeds: Array, starts: Array, grown: Grown
) -> None:
    """Write a tree for each seed over the zeros of ``grown``, from ``starts[0]`` on; fill ``starts``."""
    for tree in range(len(seeds)):
        scratch.stream[0] = seeds[tree]
        starts[tree + 1] = _grow_tree(
            pointers(binned), rules, pointers(scratch), buds, pointers(grown), int64(starts[tree])
        )
