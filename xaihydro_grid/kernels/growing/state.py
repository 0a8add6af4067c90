"""What the kernels that grow a forest work on.

Values are known by their *ranks*, from 1 up, and 0 is a missing value. A node has a *list* for each feature:
its rows in that feature's order, as *entries* with the rank in the high half and the row in the low half.

Each row of a node has an *item*: its weighted distance from the node's mean in the high half, and its weight
in the low half, scaled so that the node's sums fill 30 bits. Such sums are exact in any order, and the same
in any units, so two features that part the rows alike really tie.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, inner_kernel
from ..pointers import Pointer
from ..vectors import WIDTH, as_type

NO_GAIN = np.float32(-1)
#: Beyond every rank and every count.
LAST = 2**31 - 1
#: The numbers that describe a node which waits for its turn.
WAITING = 5


class Sample(NamedTuple):
    """The rows that one forest learns from."""

    n_rows: int
    n_features: int
    #: Every feature's list of all rows, and their (row, feature) ranks. Spare zeros follow both.
    lists: Array
    ranks: Array
    has_missing: bool
    target: Array
    weight: Array

    @classmethod
    def of(cls, ranks: Array, target: Array, weight: Array) -> "Sample":
        """From (feature, row) ranks."""
        n_features, n_rows = ranks.shape
        half = 2 if ranks.itemsize == 2 and n_rows <= 2**16 else 4
        lists, by_row = (np.zeros(ranks.size + 2 * WIDTH, dtype) for dtype in (f"u{2 * half}", np.int32))
        entries = lists[: ranks.size].reshape(ranks.shape)
        entries[:], by_row[: ranks.size].reshape(n_rows, n_features)[:] = ranks, ranks.T
        entries <<= 8 * half
        entries |= np.arange(n_rows, dtype=entries.dtype)
        entries.sort()
        return cls(n_rows, n_features, lists.view(f"i{2 * half}"), by_row, not ranks.all(), target, weight)


class Rules(NamedTuple):
    max_depth: int
    min_split: int
    min_leaf: int
    drawn_features: int
    #: The size of a bootstrap, or zero for none.
    drawn_rows: int
    #: Nodes of up to so many rows compare pairs of rows, and need only one list.
    few_rows: int


class Scratch(NamedTuple):
    """Working arrays, allocated once a forest."""

    #: Two stacks of lists, of ``capacity`` entries each. A node's children go on the other one.
    lists: Array
    capacity: int
    waiting: Array
    features: Array
    stream: Array
    #: Over rows: the weight in the present tree, the item and the side of the present split.
    weight: Array
    items: Array
    goes_left: Array
    #: The cumulative sums of the items along one list.
    sums: Array
    #: A small node's (row, lane) ranks, and each lane's best gain and threshold.
    ranks: Array
    gains: Array
    thresholds: Array

    @classmethod
    def of(cls, sample: Sample, rules: Rules) -> "Scratch":
        n_rows, n_lanes = sample.n_rows, 2 * sample.n_features + WIDTH
        n_waiting = min(n_rows, rules.max_depth) + 2
        capacity = n_rows * sample.n_features + (n_waiting + 2) * WIDTH
        return cls(
            lists=np.zeros(2 * capacity, sample.lists.dtype),
            capacity=capacity,
            waiting=np.empty(WAITING * n_waiting, np.int64),
            features=np.empty(sample.n_features, np.int64),
            stream=np.empty(1, np.uint64),
            weight=np.empty(n_rows),
            items=np.zeros(n_rows, np.int64),
            goes_left=np.zeros(n_rows, np.uint8),
            sums=np.zeros(n_rows + WIDTH, np.int64),
            ranks=np.zeros(rules.few_rows * n_lanes, np.int32),
            gains=np.empty(n_lanes, np.float32),
            thresholds=np.empty(n_lanes, np.int32),
        )


class Node(NamedTuple):
    lists: Pointer
    size: int
    mean: float
    #: The sum of its items' weights.
    weight: int
    min_leaf: int


class Split(NamedTuple):
    """The ranks from ``low`` to ``high`` go left, and ``above`` is the node's next rank."""

    feature: int
    low: int
    high: int
    above: int
    n_left: int


NO_SPLIT = Split(-1, 1, 0, 0, 0)


@inner_kernel
def gain_of(distance: Any, weight: Any, total_weight: int) -> Any:
    """What splits take off the squared error, up to a factor, from the sums of one side's items."""
    excess = as_type(distance, np.float32)
    return excess * excess / (as_type(weight, np.float32) * as_type(total_weight - weight, np.float32))
