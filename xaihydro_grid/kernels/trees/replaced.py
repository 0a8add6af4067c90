"""Predictions of trees when one group of features at a time is replaced, leaf by leaf.

A row can move to another leaf only if it fails the leaf's conditions in that one group alone. Rows go down
each tree as sets, which finds those pairs of a row and a leaf. The leaf then takes the place of the row's own
for each of the row's alternatives that meets the conditions.
"""

from typing import Any, NamedTuple

import numpy as np

from ..batches import slices
from ..intrinsics import FLAGS, count_bits, range_flags, trailing_zeros
from ..jit import Array, inner_kernel, int64, kernel
from ..pointers import Pointer, after, aligned_zeros, pointer, pointers
from .structure import Paths, Trees

#: The rows that go down together, in 64-bit words.
_WORDS = 4
BLOCK_ROWS = 64 * _WORDS

#: What it takes to reach a node, of the group that its parent splits.
_CONDITION = np.dtype(
    [
        ("feature", "i4"),
        ("low", "i4"),  # the codes other than 0 that meet it
        ("high", "i4"),
        ("missing", "i4"),  # -1 if code 0 meets it, and else 0
        ("link", "i4"),  # a node above whose condition is also needed, or -1
        ("group", "i4"),
        ("earlier", "i4"),  # the depth of the group's last condition before this one, or 0
        ("stop", "i4"),  # where the node's run in the list of all leaves' conditions ends
    ]
)


class _Block(NamedTuple):
    n_features: int
    n_groups: int
    #: The alternatives, rounded up to whole vectors.
    line: int
    all_alternatives: int
    leader: Array
    #: As (feature, row), the rows' codes; as (row, feature, alternative), their alternatives'.
    codes: Array
    changed: Array
    #: As (row, feature): the alternatives whose code is 0.
    missing: Array
    #: Sets of rows, as (depth, word): those that go left; that fail one group at least, and two; and
    #: that fail the group of the node's own condition.
    left: Array
    once: Array
    twice: Array
    failing: Array
    #: Three numbers for each word of rows that move, or stay: the word, its first row, and leaf << 32 | node.
    moving: Array
    staying: Array
    #: The rows' leaves in the present tree, their predictions, and the (row, group, alternative) changes.
    own: Array
    totals: Array
    rises: Array
    places: Array


@kernel
def _list_conditions(nodes: Array, paths: Paths, group_of: Array, conditions: Array, listed: Array, seen: Array) -> None:
    """Fill ``conditions``, and list for each leaf the last node of each group on its path."""
    count = 0
    for i in range(len(nodes)):
        own, parent = conditions[i], paths.parent[i]
        if parent >= 0:
            split, is_left, above = nodes[parent], i == parent + 1, parent
            own.feature, own.group = split.feature, group_of[split.feature]
            own.low, own.high = (1, split.high) if is_left else (split.high + 1, 2**31 - 1)
            own.missing = -int64(is_left == (split.low == 0))
            while paths.parent[above] >= 0 and conditions[above].group != own.group:
                above = paths.parent[above]
            own.earlier, own.link, other = paths.depth[above], above if paths.depth[above] else -1, conditions[above]
            if own.earlier and other.feature == own.feature:
                own.low, own.high = max(own.low, other.low), min(own.high, other.high)
                own.missing, own.link = own.missing & other.missing, other.link
        node = i if nodes[i].right == i else 0
        while paths.parent[node] >= 0:
            listed[count], group = node, conditions[node].group
            count += (seen[group + 1] != i) & (group >= 0)
            seen[group + 1], node = i, paths.parent[node]
        own.stop = count


@inner_kernel
def _find_pairs(
    nodes: Array, paths: Paths, conditions: Array, listed: Pointer, start: int, stop: int, codes: Array, block: _Block
) -> tuple[int, int]:
    """Fill ``moving`` and ``staying`` for the tree with these nodes, and count the words in each."""
    n_moving = n_staying = 0
    for i in range(start, stop):
        node, own, at = nodes[np.uint64(i)], conditions[np.uint64(i)], paths.depth[i] * _WORDS
        if at:
            above, earlier = at - _WORDS, own.earlier * _WORDS
            flip, is_fixed = -int64(paths.parent[i] == i - 1), -int64(own.group < 0)
            for w in range(_WORDS):
                strays, once, failed = block.left[above + w] ^ flip, block.once[above + w], block.failing[earlier + w]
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
            failing, label = after(block.failing, paths.depth[listed[k]] * _WORDS), i << 32 | listed[k] * _WORDS
            for w in range(_WORDS):
                n_moving = _note(block.moving, n_moving, failing[w] & ~block.twice[at + w], label | w)
    return n_moving, n_staying


@inner_kernel
def _note(words: Pointer, count: int, rows: int, label: int) -> int:
    """Add a word of rows to a list, unless it is empty."""
    words[2 * count], words[2 * count + 1] = rows, label
    return count + (rows != 0)


@inner_kernel
def _take_row(words: Pointer, k: int, n_kept: int) -> tuple[int, int, int, int]:
    """The first row of word k, its leaf and its node. The other rows are kept for the next round, and counted."""
    rows, label = words[2 * k], words[2 * k + 1]
    row = (label & _WORDS - 1) << 6 | trailing_zeros(rows)
    return row, label >> 32, (label & 2**32 - 1) // _WORDS, _note(words, n_kept, rows & rows - 1, label)


@inner_kernel
def _meeting(own: Any, row: int, changed: Array, block: _Block) -> int:
    """The row's alternatives that meet a condition."""
    line = own.feature * BLOCK_ROWS + row
    return range_flags(changed, line, own.low, own.high) | block.missing[line] & own.missing


@inner_kernel
def _move_rows(n_moving: int, n_staying: int, value: Pointer, conditions: Array, changed: Array, block: _Block) -> None:
    while n_staying:
        count, n_staying = n_staying, 0
        for k in range(count):
            row, leaf, _, n_staying = _take_row(block.staying, k, n_staying)
            block.own[row] = value[leaf]
            block.totals[row] += value[leaf]
    while n_moving:
        count, n_moving, n_moves, moves = n_moving, 0, 0, block.staying
        for k in range(count):
            row, leaf, node, n_moving = _take_row(block.moving, k, n_moving)
            own = conditions[np.uint64(node)]
            meeting, group = _meeting(own, row, changed, block), own.group
            while own.link >= 0:
                own = conditions[np.uint64(own.link)]
                meeting &= _meeting(own, row, changed, block)
            moves[2 * k], moves[2 * k + 1] = meeting & block.all_alternatives, leaf << 32 | group * BLOCK_ROWS + row
        for k in range(count):
            meeting, label = moves[2 * k], moves[2 * k + 1]
            change, rises = value[label >> 32] - block.own[label & BLOCK_ROWS - 1], after(block.rises, (label & 2**32 - 1) * block.line)
            while True:  # once for each run of alternatives, and nearly always just once
                past = meeting + (meeting & -meeting)
                rises[trailing_zeros(meeting | block.all_alternatives + 1)] += change
                rises[trailing_zeros(past | block.all_alternatives + 1)] -= change
                meeting &= past
                if not meeting:
                    break


@inner_kernel
def _set_alternatives(row: int, pool: Array, donors: Array, group_of: Pointer, changed: Array, block: _Block) -> None:
    """Fill a row's ``changed``, from its (alternative, group) donors, in the order of each group's first feature."""
    count, spare = len(donors), block.n_features * BLOCK_ROWS
    for feature in range(block.n_features):
        group, line = group_of[feature], feature * BLOCK_ROWS + row
        if group < 0:
            continue
        column, places = min(group, donors.shape[1] - 1), after(block.places, (group * BLOCK_ROWS + row) * block.line)
        for a in range(count):
            block.changed[spare * FLAGS + a] = pool[np.uint64(feature), np.uint32(donors[np.uint64(a), np.uint64(column)])]
        for a in range(count):
            code = block.changed[spare * FLAGS + a]
            if block.leader[group] == feature:
                up_to, same = range_flags(changed, spare, 0, code), range_flags(changed, spare, code, code)
                places[a] = count_bits(up_to & ~(same >> a << a) & block.all_alternatives)
            block.changed[line * FLAGS + places[a]] = code
        block.missing[line] = range_flags(changed, line, 0, 0)


@kernel
def _predict_block(
    trees: Trees, paths: Paths, conditions: Array, listed: Array, block: _Block,
    codes: Array, pool: Array, donors: Array, group_of: Array, start: int, first: int, out: Array
) -> None:
    """Fill ``out`` for the block of rows from ``start`` on, and FLAGS alternatives from ``first`` on."""
    n_rows, count, work = min(BLOCK_ROWS, len(out) - start), block.line - 1, pointers(block)
    for w in range(_WORDS):
        work.once[w] = work.twice[w] = 0 if n_rows >= 64 * (w + 1) else -1 << max(n_rows - 64 * w, 0)
    for r in range(n_rows):
        for feature in range(block.n_features):
            work.codes[feature * BLOCK_ROWS + r] = codes[feature, start + r]
        _set_alternatives(r, pool, donors[start + r, first : first + count], pointer(group_of), block.changed, work)
    for tree in range(len(trees.starts) - 1):
        root, stop = int64(trees.starts[tree]), int64(trees.starts[tree + 1])
        counts = _find_pairs(trees.nodes, pointers(paths), conditions, pointer(listed), root, stop, block.codes, work)
        _move_rows(*counts, pointer(trees.value), conditions, block.changed, work)
    for r in range(n_rows):
        for group in range(block.n_groups):
            line = (group * BLOCK_ROWS + r) * block.line
            rises, total = after(work.rises, line), work.totals[r]
            for place in range(count):
                total = rises[place] = total + rises[place]
            for a in range(count):
                out[start + r, first + a, group] = rises[work.places[line + a]]
            for place in range(count):
                rises[place] = 0
        work.totals[r] = 0


def predict_replaced(
    trees: Trees, paths: Paths, codes: Array, pool: Array, donors: Array, group_of: Array, out: Array
) -> None:
    """Fill (row, alternative, group) ``out``. ``group_of`` gives each feature's group, or -1.

    ``codes`` and ``pool`` are (feature, row). No split may be on classes.
    """
    (n_rows, n_alternatives, n_groups), n_features = out.shape, len(group_of)
    widest, most_leaves = int(paths.width.max()), int(np.diff(trees.starts).max()) // 2 + 1
    conditions, listed = np.zeros(len(trees.nodes), _CONDITION), np.empty((len(trees.nodes) + len(trees.starts)) // 2 * widest + 1, np.int32)
    _list_conditions(trees.nodes, paths, group_of, conditions, listed, np.full(n_groups + 1, -1))
    leader = np.array([group_of.tolist().index(group) for group in range(n_groups)])
    for part in slices(n_alternatives, FLAGS):
        count = part.stop - part.start
        block = _Block(
            n_features,
            n_groups,
            count + 1,
            2**count - 1,
            leader,
            aligned_zeros(n_features * BLOCK_ROWS, codes.dtype).reshape(-1, FLAGS),
            aligned_zeros((n_features * BLOCK_ROWS + 1) * FLAGS, codes.dtype).reshape(-1, FLAGS),
            np.empty(n_features * BLOCK_ROWS, np.uint32),
            *np.zeros((4, (paths.depth.max() + 1) * _WORDS), np.int64),
            *np.empty((2, 2 * (most_leaves * max(widest, 1) * _WORDS + 1)), np.int64),
            *np.zeros((2, BLOCK_ROWS)),
            np.zeros(BLOCK_ROWS * n_groups * (count + 1)),
            np.empty(BLOCK_ROWS * n_groups * (count + 1), np.uint8),
        )
        for start in range(0, n_rows, BLOCK_ROWS):
            _predict_block(trees, paths, conditions, listed, block, codes, pool, donors, group_of, start, part.start, out)
