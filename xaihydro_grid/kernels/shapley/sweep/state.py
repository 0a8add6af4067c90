"""What a sweep keeps about the path to the present node."""

from typing import NamedTuple

import numpy as np

from ...jit import Array, inner_kernel, kernel
from ...pointers import Pointer, after, aligned
from ...trees.structure import Paths
from ...vectors import WIDTH

#: Up to this many sets, the background is counted in four tables.
FEW_SETS = 256
#: What each depth has room for: its node's counts, those of its small side, and its two children's tables.
COUNTS, SMALL_COUNTS, CHILDREN, _PARTS = 0, 1, 2, 4

#: A split on the present path.
VISIT = np.dtype(
    [
        ("slot", "i8"),  # where its condition stood before it was put last, or -1 if it is new
        ("last", "i8"),
        ("small", "i8"),  # 0 if the small side is the left one, and else 1
        ("low", "i8"),  # the codes of the small side, and whether missing values are there too
        ("high", "i8"),
        ("missing", "i8"),
        ("has_strays", "i8"),  # whether other features of its group were tested above
        ("value", "f8", (2,)),  # of each side
        ("n_tables", "i8", (2,)),  # of each side: none for a leaf, or gain, loss and the later players'
    ]
)


class Scratch(NamedTuple):
    n_players: int
    #: All tables. It starts with zeros, which stand in for any table that is absent.
    memory: Array
    #: Where each (depth + 1, part) starts in it. And a step's tables, the differences, and spare tables.
    parts: Array
    step: int
    difference: int
    spare: int
    histogram: Array
    #: As in `leaves`.
    outsider_weight: Array
    joint_weight: Array
    #: The path's players by slot, and each player's slot, or -1.
    players: Array
    slot_of: Array
    #: As (depth + 1, side, table): the later players. And each player's table on one side, or -1.
    later: Array
    table_of: Array

    @classmethod
    def of(cls, paths: Paths, max_width: int, n_players: int, n_background: int, weights: Array) -> "Scratch":
        rooms, most = np.zeros((paths.depth.max() + 2, _PARTS), np.int64), max(1 << max_width, 2 * WIDTH)
        _find_rooms(paths, n_players, max_width, rooms)
        # The gaps keep tables from falling on the same lines of the cache.
        starts = np.cumsum(np.append([most, 2 * most, 2 * rooms.max(), 2 * most], rooms) + 2 * WIDTH)
        (step, difference, spare), parts = starts[:3].tolist(), starts[3:]
        memory = aligned(starts[-1], np.float32)
        memory[parts[_PARTS + COUNTS]] = n_background
        outsider_weight, joint_weight = weights.astype(np.float32)
        return cls(
            n_players,
            memory,
            parts,
            step,
            difference,
            spare,
            aligned(most + 4 * FEW_SETS, np.int32),
            outsider_weight,
            joint_weight,
            players=np.empty(n_players, np.int64),
            slot_of=np.full(n_players, -1),
            later=np.empty(2 * len(rooms) * (n_players + 3), np.int64),
            table_of=np.full(n_players, -1),
        )


@inner_kernel
def room_for(n_sets: int) -> int:
    """The entries that a table takes up. Its upper half is read as a whole vector too."""
    return max(n_sets, 2 * WIDTH)


@kernel
def _find_rooms(paths: Paths, n_players: int, max_width: int, rooms: Array) -> None:
    """Raise ``rooms`` to what each node needs as a child of the depth above."""
    for i in range(len(paths.end)):
        if paths.width[i] <= max_width:
            room, depth = room_for(1 << paths.width[i]), paths.depth[i]
            n_tables = 3 + min(n_players - paths.width[i], (paths.end[i] - i) // 2)
            rooms[depth, COUNTS] = rooms[depth, SMALL_COUNTS] = max(rooms[depth, COUNTS], room)
            rooms[depth, CHILDREN] = rooms[depth, CHILDREN + 1] = max(rooms[depth, CHILDREN], n_tables * room)


@inner_kernel
def start_of(scratch: Scratch, depth: int, part: int) -> int:
    return scratch.parts[(depth + 1) * _PARTS + part]


@inner_kernel
def later_of(scratch: Scratch, depth: int, side: int) -> Pointer:
    """The players of one child's tables. Those of its gain and loss mean nothing."""
    return after(scratch.later, (2 * depth + 2 + side) * (scratch.n_players + 3))
