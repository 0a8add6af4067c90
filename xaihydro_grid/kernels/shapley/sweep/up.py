"""The way up: a node's tables from its children's, and what its small side gets more."""

from typing import Any

from ...jit import inner_kernel, int64
from ...pointers import Pointer, after
from ...vectors import WIDTH, load, store
from .payments import Ledger
from .state import CHILDREN, SMALL_COUNTS, Scratch, later_of, room_for, start_of
from .subsets import sum_lane_subsets, sum_vector_subsets, swap_conditions


@inner_kernel
def tabulate_step(depth: int, n_sets: int, worth: float, scratch: Scratch) -> None:
    """The gain and loss of a leaf that has the small side's conditions, and this worth for each row."""
    counts = after(scratch.memory, start_of(scratch, depth, int64(SMALL_COUNTS)))
    gain, room = after(scratch.memory, scratch.step), room_for(n_sets)
    for at in range(0, n_sets, WIDTH):
        worths = load(counts, at) * worth
        store(gain, at, sum_lane_subsets(worths * load(scratch.joint_weight, n_sets + at)))
        store(gain, room + at, sum_lane_subsets(worths * load(scratch.outsider_weight, n_sets + at)))
    sum_vector_subsets(gain, n_sets, 2 * room)


@inner_kernel
def _join(
    memory: Pointer, half: int, large: int, small: int, step: int, failed: int, met: int, more: int
) -> None:
    """Join a table of each side and of the step.

    Writes the tables of the rows that fail the node's condition and of those on the large side, and what
    those on the small side get more.
    """
    for at in range(0, half, WIDTH):
        large_failed, large_met = load(memory, large + at), load(memory, large + half + at)
        small_failed = load(memory, small + at) + load(memory, step + at)
        small_met = load(memory, small + half + at) + load(memory, step + half + at)
        store(memory, failed + at, small_failed + large_failed)
        store(memory, met + at, small_failed + large_met)
        store(memory, more + at, (small_met - small_failed) - (large_met - large_failed))


@inner_kernel
def _list_later(depth: int, visit: Any, later: Pointer, scratch: Scratch) -> int:
    """List the large side's later players, and then those of the small side alone. Count all the tables.

    Notes each one's table on the small side in ``table_of``, with 0 for none.
    """
    small, large = later_of(scratch, depth, visit.small), later_of(scratch, depth, 1 - visit.small)
    count = max(visit.n_tables[1 - visit.small], 2)
    for k in range(2, count):
        later[k], scratch.table_of[large[k]] = large[k], 0
    for k in range(2, visit.n_tables[visit.small]):
        later[count] = small[k]
        count += scratch.table_of[small[k]] < 0
        scratch.table_of[small[k]] = k
    return count


@inner_kernel
def join_sides(
    depth: int, side: int, player: int, visit: Any, scratch: Scratch, ledger: Ledger
) -> tuple[int, int]:
    """Write the node's tables as this ``side`` of its parent, and list the small side's dues in the ledger.

    Count the tables, and the players that are listed.
    """
    memory, half, is_new = scratch.memory, 1 << visit.last, visit.slot < 0
    own, later = start_of(scratch, depth - 1, CHILDREN + side), later_of(scratch, depth - 1, side)
    room, own_room, count = (
        room_for(2 * half),
        room_for(2 * half >> is_new),
        _list_later(depth, visit, later, scratch),
    )
    for k in range(count):
        table, more = own + k * own_room, scratch.difference + k * room
        on_small, has_small = k, visit.n_tables[visit.small] > 0
        if k >= 2:
            on_small, has_small = scratch.table_of[later[k]], scratch.table_of[later[k]] > 0
            ledger.listed[k - 2], ledger.plus[later[k]], scratch.table_of[later[k]] = later[k], more, -1
        large = (start_of(scratch, depth, CHILDREN + 1 - visit.small) + k * room) * (
            k < visit.n_tables[1 - visit.small]
        )
        small = (start_of(scratch, depth, CHILDREN + visit.small) + on_small * room) * has_small
        # Above a new condition no row fails it, so only the gain is wanted of that half.
        failed, met = (scratch.spare + room * (k > 0), table) if is_new else (table, table + half)
        _join(memory, half, large, small, (scratch.step + k * room) * (k < 2), failed, met, more)
        if 0 <= visit.slot < visit.last:
            swap_conditions(after(memory, table), 1 << visit.slot, half)
    gain, common = scratch.difference, scratch.difference + room
    for at in range(0, half, WIDTH):
        store(memory, common + at, load(memory, gain + at) - load(memory, common + at))
        if is_new:  # its player is a later one to the parent
            share = (
                load(memory, own + at) - load(memory, own + own_room + at) - load(memory, scratch.spare + at)
            )
            store(memory, own + count * own_room + at, share)
    later[count] = player
    for slot in range(visit.last + 1):
        tested = ledger.listed[count - 2 + slot] = scratch.players[slot]
        ledger.plus[tested], ledger.minus[tested], ledger.bit[tested] = (
            common,
            gain * (slot < visit.last),
            1 << slot,
        )
    return count + is_new, count + visit.last - 1
