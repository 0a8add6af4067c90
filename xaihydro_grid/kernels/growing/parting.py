"""Parting a list in two without a branch, a vector at a time."""

from typing import Any

import numpy as np

from ..intrinsics import count_bits
from ..jit import inner_kernel
from ..pointers import Pointer, after, pointer
from ..vectors import WIDTH, lane_numbers, permute, spread, store

_LANES = np.arange(WIDTH)
_IN_SET = np.arange(2**WIDTH)[:, None] >> _LANES & 1
#: For each set of lanes, their numbers as the digits of one integer in base WIDTH; and then the others'.
_ORDERS = (np.argsort(np.stack([-_IN_SET, _IN_SET], axis=1), kind="stable") @ WIDTH**_LANES).astype(np.int32)


@inner_kernel
def part(vector: Any, lanes: int, left: Pointer, right: Pointer) -> int:
    """Write a set of lanes to one side and the rest to the other, in order, and count the first.

    A whole vector is written to both.
    """
    orders, shifts = after(pointer(_ORDERS), 2 * lanes), lane_numbers() * 3
    store(left, 0, permute(vector, spread(orders[0]) >> shifts))
    store(right, 0, permute(vector, spread(orders[1]) >> shifts))
    return count_bits(lanes)
