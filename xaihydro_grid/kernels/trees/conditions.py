"""Which of a leaf's conditions each row fails, as the bits of a 16-bit word, for many rows at once."""

import numpy as np

from ..jit import Array, inner_kernel
from .structure import IN_SET, Trees

MAX_BITS = 16


@inner_kernel
def mark_strays(
    trees: Trees, split: int, go_left: bool, bit: int, codes: Array, start: int, words: Array
) -> None:
    """Set ``bit`` for the rows that go the other way. ``words`` are those from ``start`` on."""
    node, first = trees.nodes[split], np.uint64(start)
    feature = np.uint64(node.feature)
    if_left = np.uint16(0 if go_left else bit)
    if_right = np.uint16(bit ^ if_left)
    if node.low == IN_SET:
        for r in range(np.uint64(len(words))):
            in_set = trees.sets[np.uint64(node.high) + codes[feature, first + r]]
            words[r] |= np.uint16(if_right ^ (bit * in_set))
    else:
        narrow = codes.dtype.type  # so that many rows fit in one vector
        low, span = narrow(node.low), narrow(node.high - node.low)
        for r in range(np.uint64(len(words))):
            words[r] |= if_left if narrow(codes[feature, first + r] - low) <= span else if_right


@inner_kernel
def sum_subsets(values: Array, width: int) -> None:
    """Replace each of the first 2**width entries by the sum over its subsets."""
    size, stride = np.uint64(1 << width), np.uint64(1)
    if width >= 3:  # the three short strides at once, as such short loops cost more than their sums
        for s in range(0, 1 << width, 8):
            v = values[s : s + 8]
            v1, v3, v5, v7 = v[1] + v[0], v[3] + v[2], v[5] + v[4], v[7] + v[6]
            v2, v3, v6, v7 = v[2] + v[0], v3 + v1, v[6] + v[4], v7 + v5
            v[1], v[2], v[3] = v1, v2, v3
            v[4], v[5], v[6], v[7] = v[4] + v[0], v5 + v1, v6 + v2, v7 + v3
        stride = np.uint64(8)
    while stride < size:
        for s in range(np.uint64(0), size, stride + stride):
            for k in range(stride):
                values[s + stride + k] += values[s + k]
        stride += stride
