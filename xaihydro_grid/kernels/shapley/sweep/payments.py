"""Adding tables of Shapley values to the rows of a range.

A row that meets the set M of conditions gets ``plus[M] - minus[M & ~bit]`` for each player.
"""

from typing import NamedTuple

import numpy as np

from ...intrinsics import LANES
from ...jit import Array, inner_kernel
from ...pointers import Pointer, after, aligned, pointer
from ...vectors import WIDTH, lane_numbers, load, permute, store, transpose
from .ranges import Ranked, places_of


class Ledger(NamedTuple):
    n_players: int
    #: For each player: where its two tables start, or 0 for a table of zeros, and its bit.
    plus: Array
    minus: Array
    bit: Array
    #: The players that have tables.
    listed: Array
    #: The values of LANES players, as (vector, set, lane).
    by_set: Array
    #: The rows' sums, as (group of LANES players, row, lane).
    totals: Array
    #: What all rows get besides.
    common: Array

    @classmethod
    def of(cls, n_players: int, n_rows: int, most_sets: int) -> "Ledger":
        n_lanes = n_players + -n_players % LANES
        by_set, totals = (
            aligned(count, np.float32) for count in (max(most_sets, WIDTH) * LANES, n_lanes * n_rows)
        )
        plus, minus, bit, listed = np.zeros((4, n_lanes), np.int64)
        return cls(n_players, plus, minus, bit, listed, by_set, totals, np.zeros(n_players))


@inner_kernel
def _tabulate(ledger: Ledger, first: int, n_sets: int, memory: Pointer, by_set: Pointer) -> None:
    """Fill ``by_set`` for WIDTH players from ``first`` on."""
    for lane in range(WIDTH):
        plus, minus = after(memory, ledger.plus[first + lane]), after(memory, ledger.minus[first + lane])
        others = ~ledger.bit[first + lane]
        for at in range(0, n_sets, WIDTH):
            values = load(plus, at) - permute(load(minus, at & others), lane_numbers() & others)
            store(by_set, (at + lane) * WIDTH, values)
    for at in range(0, n_sets, WIDTH):
        transpose(by_set, at * WIDTH)


@inner_kernel
def pay(
    ledger: Ledger,
    n_listed: int,
    n_sets: int,
    memory: Pointer,
    rows: Ranked,
    depth: int,
    feature: int,
    low: int,
    high: int,
) -> None:
    """Add the listed players' values to the rows whose codes of one feature lie from ``low`` to ``high``.

    Strays, which fail a condition beyond these sets, get nothing.
    """
    order, failed = after(rows.order, feature * rows.line), after(rows.failed, depth * rows.line)
    (start, stop), everything = places_of(rows, feature, low, high), n_sets - 1
    # Both ways give the same bits. The first costs by the row and listed player, the second by the vector.
    n_vectors = (ledger.n_players + WIDTH - 1) // WIDTH
    if (stop - start) * n_listed < (2 * n_sets + stop - start + 40) * n_vectors:
        for n in range(n_listed):
            own = ledger.listed[n]
            plus, minus, others = (
                after(memory, ledger.plus[own]),
                after(memory, ledger.minus[own]),
                ~ledger.bit[own],
            )
            totals = after(ledger.totals, (own & -LANES) * rows.n_rows + (own & LANES - 1))
            for k in range(start, stop):
                meets = failed[order[k]] ^ everything
                if meets <= everything:
                    totals[order[k] * LANES] += plus[meets] - minus[meets & others]
        return
    lower, upper = ledger.by_set, after(ledger.by_set, max(n_sets, WIDTH) * WIDTH)
    for first in range(0, ledger.n_players, LANES):
        totals, has_upper = after(ledger.totals, first * rows.n_rows), first + WIDTH < ledger.n_players
        for k in range(1 + has_upper):
            _tabulate(ledger, first + k * WIDTH, n_sets, memory, upper if k else lower)
        for k in range(start, stop):
            at, entry = order[k] * LANES, (failed[order[k]] ^ everything) * WIDTH
            if entry > everything * WIDTH:
                continue
            store(totals, at, load(totals, at) + load(lower, entry))
            if has_upper:
                store(totals, at + WIDTH, load(totals, at + WIDTH) + load(upper, entry))


@inner_kernel
def settle(ledger: Ledger, unit: float, out: Array) -> None:
    """Move the sums, which are in this unit, to (row, player) ``out``."""
    (n_rows, n_players), values = out.shape, pointer(out)
    for first in range(0, n_players, LANES):
        totals = after(ledger.totals, first * n_rows)
        for row in range(n_rows):
            for lane in range(min(LANES, n_players - first)):
                total = totals[row * LANES + lane] + ledger.common[first + lane]
                values[row * n_players + first + lane] += total * unit
                totals[row * LANES + lane] = 0
    for player in range(n_players):
        ledger.common[player] = 0
