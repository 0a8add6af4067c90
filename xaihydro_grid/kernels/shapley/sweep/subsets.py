"""Tables of float32 over the subsets of a few conditions, worked through a vector at a time.

Entry k is for the set of k's bits. A table may be shorter than a vector: what lies past its end then means
nothing, and never flows back into it.
"""

from typing import Any

from ...jit import inner_kernel
from ...pointers import Pointer
from ...vectors import WIDTH, lane_numbers, load, permute, store, where


@inner_kernel
def sum_lane_subsets(vector: Any) -> Any:
    """Give each lane the sum over the subsets of its three bits."""
    lanes = lane_numbers()
    vector += where(lanes & 1 != 0, permute(vector, lanes & ~1), 0)
    vector += where(lanes & 2 != 0, permute(vector, lanes & ~2), 0)
    return vector + where(lanes & 4 != 0, permute(vector, lanes & ~4), 0)


@inner_kernel
def sum_vector_subsets(tables: Pointer, size: int, length: int) -> None:
    """Finish the sums over subsets, for the tables of one ``size`` that fill this length."""
    bit = WIDTH
    while 2 * bit < size:  # two conditions at a time
        at = 0
        while at < length:
            neither, second = load(tables, at), load(tables, at + 2 * bit)
            first, both = load(tables, at + bit) + neither, load(tables, at + 3 * bit) + second
            store(tables, at + bit, first)
            store(tables, at + 2 * bit, second + neither)
            store(tables, at + 3 * bit, both + first)
            at = at + 3 * bit + WIDTH & ~(3 * bit)
        bit *= 4
    for start in range(0, length * (bit < size), 2 * bit):
        for at in range(start, start + bit, WIDTH):
            store(tables, at + bit, load(tables, at + bit) + load(tables, at))


@inner_kernel
def swap_conditions(table: Pointer, bit: int, last_bit: int) -> None:
    """Let the last condition change places with an earlier one."""
    if bit < WIDTH:
        has_bit, partner = lane_numbers() & bit != 0, lane_numbers() ^ bit
        for at in range(0, last_bit, WIDTH):
            lower, upper = load(table, at), load(table, last_bit + at)
            store(table, at, where(has_bit, permute(upper, partner), lower))
            store(table, last_bit + at, where(has_bit, upper, permute(lower, partner)))
        return
    at = 0
    while at < last_bit:
        lower, upper = load(table, at + bit), load(table, last_bit + at)
        store(table, at + bit, upper)
        store(table, last_bit + at, lower)
        at = at + bit + WIDTH & ~bit
