"""Random draws from a stream that is one 64-bit word: SplitMix64 (Steele et al. 2014)."""

import numpy as np

from ..jit import inner_kernel, int64
from ..pointers import Pointer


@inner_kernel
def draw_bits(stream: Pointer) -> int:
    """32 random bits."""
    word = stream[0] = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int64(word >> np.uint64(32))


@inner_kernel
def draw_below(stream: Pointer, count: int) -> int:
    return draw_bits(stream) * count >> 32


@inner_kernel
def draw_to_front(stream: Pointer, items: Pointer, n_items: int, n_drawn: int) -> None:
    """Move a random choice of the items to the front, in random order."""
    for k in range(n_drawn):
        other = k + draw_below(stream, n_items - k)
        items[k], items[other] = items[other], items[k]
