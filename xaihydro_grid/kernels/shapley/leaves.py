"""One leaf's exact Shapley values, as a table.

A leaf is a value times d conditions, one per player, and a row's Shapley values for it depend only
on which conditions the row fails. Three subset sums turn the background's failures into those values
for all 2**d cases.

Woodelf (Nadel and Wettenstein) also tabulates leaves by the conditions that rows meet.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import add_rows, clear_row, lane_rows
from ..jit import Array, inner_kernel, int64, kernel
from ..trees.conditions import MAX_BITS, sum_subsets
from ..trees.structure import Paths, Trees, describe_leaf

MAX_CASES = 2**MAX_BITS
#: Short loops run to a multiple of this, so that they end on a whole vector.
_VECTOR = 16


class Scratch(NamedTuple):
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
    #: At 2**n + S, for coalition S of n players: its weight to an outsider, and that plus a member's.
    outsider_weight: Array
    joint_weight: Array
    #: Over conditions: the outcome's bits that decide it, their values when it is met, and so on.
    mask: Array
    met: Array
    player: Array
    cover_share: Array


@kernel
def new_scratch(weights: Array, max_width: int) -> Scratch:
    return Scratch(
        np.empty(MAX_CASES, np.uint16),
        np.empty(MAX_CASES, np.int32),
        np.empty(MAX_CASES, np.uint16),
        np.empty(1 << max_width),
        np.empty(1 << max_width),
        lane_rows(1 << max_width),
        weights[0],
        weights[1],
        np.empty(MAX_BITS, np.uint16),
        np.empty(MAX_BITS, np.uint16),
        np.empty(MAX_BITS, np.int64),
        np.empty(MAX_BITS),
    )


@inner_kernel
def _swap(values: Array, i: int, j: int) -> None:
    values[i], values[j] = values[j], values[i]


@inner_kernel
def _list_conditions(trees: Trees, paths: Paths, bits: Array, root: int, leaf: int, scratch: Scratch) -> None:
    for slot in range(paths.width[leaf]):
        scratch.mask[slot] = scratch.met[slot] = 0
    child, node = leaf, int64(paths.parent[leaf])
    while node >= 0:
        at = np.uint64(node)
        condition = np.uint64(paths.slot[at])
        scratch.player[condition] = paths.player[at]
        scratch.mask[condition] |= bits[at]
        scratch.met[condition] |= bits[at] * ((node >= root) & (child != node + 1))
        child, node = node, int64(paths.parent[at])


@inner_kernel
def _find_failures(width: int, n_outcomes: int, scratch: Scratch) -> None:
    outcome, failed = scratch.outcome, scratch.failed
    count = np.uint64((n_outcomes + _VECTOR - 1) // _VECTOR * _VECTOR)
    for k in range(count):
        failed[k] = 0
    for slot in range(width):
        deciding, wanted, bit = scratch.mask[slot], scratch.met[slot], np.uint16(1 << slot)
        for k in range(count):
            failed[k] |= bit if np.uint16(outcome[k] & deciding) != wanted else np.uint16(0)


@inner_kernel
def _count_meeting(width: int, n_outcomes: int, scratch: Scratch) -> None:
    """Set ``gain[S]`` to the number of background rows that fail nothing outside S."""
    for s in range(1 << width):
        scratch.gain[s] = 0
    for k in range(n_outcomes):
        scratch.gain[scratch.failed[k]] += scratch.n_rows[k]
    sum_subsets(scratch.gain, width)


@inner_kernel
def _share_meeting(width: int, scratch: Scratch) -> None:
    """The same as a share of the training weight, with the conditions taken as independent."""
    gain = scratch.gain
    gain[0] = 1
    for slot in range(width):
        for s in range(1 << slot):
            gain[s + (1 << slot)] = gain[s]
            gain[s] *= scratch.cover_share[slot]


@inner_kernel
def _weigh(first: int, players: int, scale: float, scratch: Scratch) -> None:
    """Turn the worths from ``gain[first]`` on into what coalitions' members gain, and the others lose."""
    start, count = np.uint64(first), np.uint64(1 << players)
    for s in range(count):
        worth = scratch.gain[start + s] * scale
        scratch.loss[start + s] = worth * scratch.outsider_weight[count + s]
        scratch.gain[start + s] = worth * scratch.joint_weight[count + s]


@inner_kernel
def _add_shares(meets: Any, width: int, scratch: Scratch, table: Array, entry: int) -> None:
    """Add the Shapley values of a row that meets these conditions to one entry of a table."""
    common = scratch.gain[meets] - scratch.loss[meets]
    for slot in range(width):
        share = common - scratch.gain[meets & ~np.uint64(1 << slot)]
        table[np.uint64(entry), np.uint64(scratch.player[slot])] += np.float32(share)


@inner_kernel
def add_leaf(
    trees: Trees,
    paths: Paths,
    bits: Array,
    root: int,
    leaf: int,
    n_outcomes: int,
    n_background: int,
    focus: int,
    lane_of: Array,
    table: Array,
    scratch: Scratch,
) -> None:
    """Add one leaf's Shapley values to its fragment's table."""
    width, player = int64(paths.width[leaf]), scratch.player
    _list_conditions(trees, paths, bits, root, leaf, scratch)
    focus_slot, has_later = -1, False
    for slot in range(width):
        focus_slot = slot if player[slot] == focus else focus_slot
        has_later |= player[slot] > focus
    if not has_later or (focus >= 0 and focus_slot < 0):
        return
    if not n_background:
        describe_leaf(trees, paths, leaf, player, scratch.cover_share)
    if focus >= 0:  # it goes last, so that the sets without it and with it are two halves
        _swap(player, focus_slot, width - 1)
        _swap(scratch.mask, focus_slot, width - 1)
        _swap(scratch.met, focus_slot, width - 1)
        _swap(scratch.cover_share, focus_slot, width - 1)
    _find_failures(width, n_outcomes, scratch)

    # Coalition S is worth the leaf's value times the share of the background that fails nothing outside S.
    if n_background:
        _count_meeting(width, n_outcomes, scratch)
    else:
        _share_meeting(width, scratch)
    scale = trees.value[leaf] / max(n_background, 1)
    if focus >= 0:  # the game is then that feature's effect
        _weigh(0, width - 1, -scale / 2, scratch)
        _weigh(1 << (width - 1), width - 1, scale / 2, scratch)
    else:
        _weigh(0, width, scale, scratch)
    sum_subsets(scratch.gain, width)
    sum_subsets(scratch.loss, width)

    everything = np.uint64((1 << width) - 1)
    for slot in range(width):
        player[slot] = lane_of[player[slot]]
    if n_outcomes < 1 << width:
        for k in range(n_outcomes):
            _add_shares(everything ^ scratch.failed[k], width, scratch, table, int64(scratch.outcome[k]))
        return
    # Many outcomes fail the same conditions, so tabulate those cases and add them as whole vectors.
    for s in range(1 << width):
        clear_row(scratch.by_failure, s)
        _add_shares(everything ^ np.uint64(s), width, scratch, scratch.by_failure, s)
    for k in range(n_outcomes):
        add_rows(table, scratch.outcome[k], scratch.by_failure, (int64(scratch.failed[k]),))
