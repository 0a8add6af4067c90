"""Cutting trees into *fragments*: subtrees that a few yes/no tests decide.

The tests are the conditions above the subtree, and its own splits. A row's answers are its *outcome*.
"""

from typing import NamedTuple

import numpy as np

from ..jit import Array, inner_kernel, int64, kernel
from ..trees.conditions import mark_strays
from ..trees.structure import Paths, Trees

_FOCUS, _LATER = 1, 2


class Fragments(NamedTuple):
    root: Array
    #: The bit that each split sets in an outcome. Above a fragment it says "left the path", and the
    #: splits on one feature share it; within a fragment it says "went right".
    bit: Array
    #: The most conditions that any of their leaves can have.
    widest: int


@inner_kernel
def count_tests(paths: Paths, root: int) -> int:
    return paths.width[root] + (paths.end[root] - root) // 2


@inner_kernel
def _relation(feature: int, focus: int) -> int:
    return _FOCUS * (feature == focus) + _LATER * (feature > focus)


@kernel
def cut_fragments(trees: Trees, paths: Paths, fuse_tests: int, max_width: int, focus: int) -> Fragments:
    """Cover the leaves of up to ``max_width`` conditions with fragments of up to ``fuse_tests`` tests.

    With a ``focus``, only those that test both it and a later feature, as each pair is needed only once.
    """
    nodes = trees.nodes
    roots, bit = np.empty(len(nodes), np.int32), np.zeros(len(nodes), np.uint16)
    above = np.zeros(len(nodes), np.uint8)  # what the splits above each node test, as in _relation
    count = i = 0
    while i < len(nodes):
        if paths.width[i] > max_width:
            i = paths.end[i]
        elif nodes[i].right == i or count_tests(paths, i) <= min(fuse_tests, max_width):
            tested, test = above[i], paths.width[i]
            for inner in range(i, paths.end[i]):
                if nodes[inner].right != inner:
                    tested |= _relation(nodes[inner].feature, focus)
                    bit[inner] = 1 << test
                    test += 1
            roots[count] = i
            count += focus < 0 or tested == _FOCUS | _LATER
            i = paths.end[i]
        else:
            bit[i] = 1 << paths.slot[i]
            above[i + 1] = above[nodes[i].right] = above[i] | _relation(nodes[i].feature, focus)
            i += 1
    return Fragments(roots[:count], bit, min(max_width, paths.width.max()))


@inner_kernel
def find_outcomes(
    trees: Trees, paths: Paths, bits: Array, root: int, codes: Array, start: int, outcomes: Array
) -> None:
    """The fragment's outcomes for the rows of (feature, row) ``codes`` from ``start`` on."""
    outcomes[:] = 0
    i, child = paths.end[root] - 1, -1
    while i >= 0:  # back through the fragment's own splits, then up the path
        if trees.nodes[i].right != i:
            mark_strays(trees, i, i >= root or child == i + 1, int64(bits[i]), codes, start, outcomes)
        i, child = (i - 1 if i > root else int64(paths.parent[i])), i
