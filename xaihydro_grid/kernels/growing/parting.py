"""Parting a list in two without a branch, a vector at a time."""

from typing import Any

import numpy as np

from ..intrinsics import count_bits
from ..jit import inner_kernel
from ..pointers import Pointer, pointer
from ..vectors import WIDTH, load, permute, store

_ALL = 2**WIDTH - 1
#: For each set of lanes, those lanes and then the others.
_TO_FRONT = np.argsort(~np.arange(_ALL + 1)[:, None] >> np.arange(WIDTH) & 1, kind="stable").astype(np.int32)


@inner_kernel
def part(vector: Any, lanes: int, left: Pointer, right: Pointer) -> int:
    """Write a set of lanes to one side and the rest to the other, in order, and count the first.

    A whole vector is written to both.
    """
    store(left, 0, permute(vector, load(pointer(_TO_FRONT), lanes * WIDTH)))
    store(right, 0, permute(vector, load(pointer(_TO_FRONT), (_ALL - lanes) * WIDTH)))
    return count_bits(lanes)
