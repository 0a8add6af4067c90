"""Predictions of trees when one group of features at a time is replaced, leaf by leaf.

A row can move to another leaf only if it fails the leaf's conditions in that one group alone. Rows go down
each tree as sets, which finds those pairs of a row and a leaf. The leaf then takes the place of the row's own
for the alternatives that meet its conditions. Those are sorted, so only the ends of their run are noted.
"""

from typing import Any, NamedTuple

import numpy as np

from ..batches import slices
from ..intrinsics import FLAGS, count_bits, range_flags, trailing_zeros
from ..jit import Array, inner_kernel, int64, kernel
from ..pointers import Pointer, after, aligned, pointer, pointers
from .structure import Paths, Trees, trace_paths

#: The rows that go down together, in 64-bit words.
_WORDS = 4
_ROWS = 64 * _WORDS
#: The list of all leaves' conditions is numbered in 31 bits, and two nodes and a word make one label.
MAX_NODES = 2**22

#: What it takes to reach a node, of the group that its parent splits.
_CONDITION = np.dtype(
    [
        ("feature", "i4"),
        ("low", "i4"),  # the codes other than 0 that meet it
        ("high", "i4"),
        ("missing", "i4"),  # -1 if code 0 meets it, and else 0
        ("link", "i4"),  # a node above whose condition must be met too, or -1
        ("group", "i4"),
        ("earlier", "i4"),  # the depth of the group's last condition before this one, or 0
        ("stop", "i4"),  # where the node's run in the list of all leaves' conditions ends
    ]
)


class _Block(NamedTuple):
    n_features: int
    n_groups: int
    n_alternatives: int
    #: Each feature's group, or -1, and each group's first feature, by which its alternatives are sorted.
    group_of: Array
    leader: Array
    #: As (feature, row): the rows' codes, their sorted alternatives', and the set of those that are 0.
    codes: Array
    changed: Array
    missing: Array
    #: Sets of rows, as (depth, word): those that go left; that fail one group at least, and two; and
    #: that fail the group of the node's own condition.
    left: Array
    once: Array
    twice: Array
    failing: Array
    #: Words of rows that move to a leaf, or stay in it, each with a label. Then a round of single moves.
    moving: Array
    staying: Array
    #: The rows' leaves in the present tree, and their predictions.
    own: Array
    totals: Array
    #: As (group, row, alternative + 1): the change from the sorted alternative before; each one's place.
    rises: Array
    places: Array

    @classmethod
    def of(cls, trees: Trees, paths: Paths, group_of: Array, n_alternatives: int, code: type) -> "_Block":
        n_features, n_groups, n_places = len(group_of), int(group_of.max()) + 1, n_alternatives + 1
        most_words = _WORDS * (np.diff(trees.starts).max() // 2 + 1) * max(paths.width.max(), 1)
        left, once, twice, failing = np.zeros((4, (paths.depth.max() + 1) * _WORDS), np.int64)
        moving, staying = np.empty((2, 2 * most_words + 2), np.int64)
        return cls(
            n_features,
            n_groups,
            n_alternatives,
            group_of,
            np.array([group_of.tolist().index(group) for group in range(n_groups)]),
            aligned(n_features * _ROWS, code).reshape(-1, FLAGS),
            aligned((n_features * _ROWS + 1) * FLAGS, code).reshape(-1, FLAGS),  # and one line to spare
            np.empty(n_features * _ROWS, np.uint32),
            left,
            once,
            twice,
            failing,
            moving,
            staying,
            own=np.zeros(_ROWS),
            totals=np.zeros(_ROWS),
            rises=np.zeros(n_groups * _ROWS * n_places),
            places=np.empty(n_groups * _ROWS * n_places, np.uint8),
        )


@kernel
def _list_conditions(
    nodes: Array,
    parents: Array,
    depths: Array,
    group_of: Array,
    seen: Array,
    conditions: Array,
    listed: Array,
) -> None:
    """Fill ``conditions``, and list for each leaf the last node of each group on its path."""
    parent_of, last_seen, count = pointer(parents), after(pointer(seen), 1), 0
    for i in range(len(nodes)):
        own, above = conditions[i], int64(parent_of[i])
        if above >= 0:
            split, is_left = nodes[above], i == above + 1
            own.feature, own.group = split.feature, group_of[split.feature]
            own.low, own.high = (1, split.high) if is_left else (split.high + 1, 2**31 - 1)
            own.missing = -int64(is_left == (split.low == 0))
            while parent_of[above] >= 0 and conditions[np.uint64(above)].group != own.group:
                above = int64(parent_of[above])
            other, own.earlier, own.link = conditions[above], depths[above], above if depths[above] else -1
            if own.earlier and other.feature == own.feature:
                own.low, own.high = max(own.low, other.low), min(own.high, other.high)
                own.missing, own.link = own.missing & other.missing, other.link
        node = i if nodes[i].right == i else 0
        while parent_of[node] >= 0:
            pointer(listed)[count], group = node, conditions[np.uint64(node)].group
            count += (last_seen[group] != i) & (group >= 0)
            last_seen[group], node = i, int64(parent_of[node])
        own.stop = count


@inner_kernel
def _note(words: Pointer, count: int, rows: int, label: int) -> int:
    """Add a word of rows to a list, unless it is empty."""
    words[2 * count], words[2 * count + 1] = rows, label
    return count + (rows != 0)


@inner_kernel
def _take_row(words: Pointer, k: int, n_kept: int) -> tuple[int, int, int, int]:
    """The first row of word k, its leaf and its node. The rest is kept for the next round, and counted."""
    rows, label = words[2 * k], words[2 * k + 1]
    row = (label & _WORDS - 1) << 6 | trailing_zeros(rows)
    return row, label >> 32, (label & 2**32 - 1) // _WORDS, _note(words, n_kept, rows & rows - 1, label)


@inner_kernel
def _find_pairs(
    nodes: Array, paths: Paths, conditions: Array, listed: Pointer, root: int, codes: Array, block: _Block
) -> tuple[int, int]:
    """Fill ``moving`` and ``staying`` for one tree, and count the words in each."""
    n_moving = n_staying = int64(0)
    for i in range(root, paths.end[root]):
        node, own, at = nodes[np.uint64(i)], conditions[np.uint64(i)], paths.depth[i] * _WORDS
        above, earlier = at - _WORDS, own.earlier * _WORDS
        flip, is_fixed = -int64(paths.parent[i] == i - 1), -int64(own.group < 0)
        for w in range(_WORDS if at else 0):
            strays, once, failed = (
                block.left[above + w] ^ flip,
                block.once[above + w],
                block.failing[earlier + w],
            )
            block.twice[at + w] = block.twice[above + w] | strays & (once & ~failed | is_fixed)
            block.once[at + w], block.failing[at + w] = once | strays, failed | strays
        if node.right != i:
            for w in range(_WORDS):
                line = (node.feature * _WORDS + w) * 2
                lower = range_flags(codes, line, node.low, node.high)
                block.left[at + w] = range_flags(codes, line + 1, node.low, node.high) << FLAGS | lower
            continue
        for w in range(_WORDS):
            n_staying = _note(block.staying, n_staying, ~block.once[at + w], i << 32 | w)
        for k in range(conditions[np.uint64(i - 1)].stop if at else own.stop, own.stop):
            failing, label = (
                after(block.failing, paths.depth[listed[k]] * _WORDS),
                i << 32 | listed[k] * _WORDS,
            )
            for w in range(_WORDS):
                n_moving = _note(block.moving, n_moving, failing[w] & ~block.twice[at + w], label | w)
    return n_moving, n_staying


@inner_kernel
def _meeting(own: Any, row: int, changed: Array, block: _Block) -> int:
    """The set of the row's alternatives that meet a condition."""
    line = own.feature * _ROWS + row
    return range_flags(changed, line, own.low, own.high) | block.missing[line] & own.missing


@inner_kernel
def _move_rows(
    n_moving: int, n_staying: int, value: Pointer, conditions: Array, changed: Array, block: _Block
) -> None:
    """Take one row of each word in a round, as a loop over one word's rows would be mispredicted."""
    while n_staying:
        count, n_staying = n_staying, int64(0)
        for k in range(count):
            row, leaf, _, n_staying = _take_row(block.staying, k, n_staying)
            block.own[row] = value[leaf]
            block.totals[row] += value[leaf]
    moves, past_all = block.staying, 1 << block.n_alternatives
    while n_moving:
        count, n_moving = n_moving, int64(0)
        for k in range(count):
            row, leaf, node, n_moving = _take_row(block.moving, k, n_moving)
            own = conditions[np.uint64(node)]
            meeting = _meeting(own, row, changed, block) & past_all - 1
            while own.link >= 0:
                own = conditions[np.uint64(own.link)]
                meeting &= _meeting(own, row, changed, block)
            moves[2 * k], moves[2 * k + 1] = meeting, leaf << 32 | own.group * _ROWS + row
        for k in range(count):  # apart, or each of the loads above would wait for the last of these stores
            meeting, leaf, line = moves[2 * k], moves[2 * k + 1] >> 32, moves[2 * k + 1] & 2**32 - 1
            change, rises = (
                value[leaf] - block.own[line % _ROWS],
                after(block.rises, line * (block.n_alternatives + 1)),
            )
            while True:  # missing values and groups can give several runs
                past = meeting + (meeting & -meeting)
                rises[trailing_zeros(meeting | past_all)] += change
                rises[trailing_zeros(past | past_all)] -= change
                meeting &= past
                if not meeting:
                    break


@inner_kernel
def _sort_alternatives(
    row: int, pool: Array, donors: Pointer, n_columns: int, changed: Array, block: _Block
) -> None:
    """Fill a row's ``changed``, ``missing`` and ``places``, from its (alternative, column) donors."""
    count, spare = block.n_alternatives, block.n_features * _ROWS
    for feature in range(block.n_features):
        group, line = block.group_of[feature], feature * _ROWS + row
        if group < 0:
            continue
        codes, places = (
            after(block.changed, spare * FLAGS),
            after(block.places, (group * _ROWS + row) * (count + 1)),
        )
        for a in range(count):
            codes[a] = pointer(pool)[
                feature * pool.shape[1] + donors[a * n_columns + min(group, n_columns - 1)]
            ]
        for a in range(count if block.leader[group] == feature else 0):
            later_ties = range_flags(changed, spare, codes[a], codes[a]) >> a << a
            places[a] = count_bits(range_flags(changed, spare, 0, codes[a]) & ~later_ties & (1 << count) - 1)
        for a in range(count):
            block.changed[line * FLAGS + places[a]] = codes[a]
        block.missing[line] = range_flags(changed, line, 0, 0)


@kernel
def _predict_block(
    trees: Trees,
    paths: Paths,
    conditions: Array,
    listed: Array,
    block: _Block,
    codes: Array,
    pool: Array,
    donors: Array,
    start: int,
    first: int,
    out: Array,
) -> None:
    """Fill ``out`` for the block of rows from ``start`` on, and its alternatives from ``first`` on."""
    n_rows, count, work = min(_ROWS, len(out) - start), block.n_alternatives, pointers(block)
    for w in range(_WORDS):  # rows past the end fail everything
        work.once[w] = work.twice[w] = 0 if n_rows >= 64 * (w + 1) else -1 << max(n_rows - 64 * w, 0)
    for r in range(n_rows):
        for feature in range(block.n_features):
            work.codes[feature * _ROWS + r] = codes[feature, start + r]
        own_donors = after(pointer(donors), ((start + r) * donors.shape[1] + first) * donors.shape[2])
        _sort_alternatives(r, pool, own_donors, donors.shape[2], block.changed, work)
    for tree in range(len(trees.starts) - 1):
        root = int64(trees.starts[tree])
        n_moving, n_staying = _find_pairs(
            trees.nodes, pointers(paths), conditions, pointer(listed), root, block.codes, work
        )
        _move_rows(n_moving, n_staying, pointer(trees.value), conditions, block.changed, work)
    for r in range(n_rows):
        for group in range(block.n_groups):
            line, total = (group * _ROWS + r) * (count + 1), work.totals[r]
            for place in range(line, line + count):
                total = work.rises[place] = total + work.rises[place]
            for a in range(count):
                place = line + work.places[line + a]
                out[start + r, first + a, group], work.rises[place] = work.rises[place], 0
        work.totals[r] = 0


def predict_replaced(
    trees: Trees, codes: Array, pool: Array, donors: Array, group_of: Array, out: Array
) -> None:
    """Fill (row, alternative, group) ``out``. ``group_of`` gives each feature's group, or -1.

    ``codes`` and ``pool`` are (feature, row). No split may be on classes.
    """
    paths, (n_rows, n_alternatives, n_groups) = trace_paths(trees.nodes), out.shape
    conditions = np.zeros(len(trees.nodes), _CONDITION)
    listed = np.empty((len(trees.nodes) + len(trees.starts)) // 2 * int(paths.width.max()) + 1, np.int32)
    _list_conditions(
        trees.nodes, paths.parent, paths.depth, group_of, np.full(n_groups + 1, -1), conditions, listed
    )
    for part in slices(n_alternatives, FLAGS):
        block = _Block.of(trees, paths, group_of, part.stop - part.start, codes.dtype.type)
        for start in range(0, n_rows, _ROWS):
            _predict_block(
                trees, paths, conditions, listed, block, codes, pool, donors, start, part.start, out
            )
