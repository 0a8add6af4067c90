"""Trees as flat arrays over integer codes, and the structure that the other tree kernels rely on.

A value's *code* is 0 if it is missing, and otherwise one more than the number of its feature's
thresholds below it. A class's code is one more than its place among the feature's classes, and the
code after the last class stands for any other value.

Nodes are in preorder, one tree after another: a split's left child is the next node, and every
subtree is one run of nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import FLAGS, LANES, count_lower, range_flags
from ..jit import Array, inner_kernel, kernel

#: A split sends the codes from ``low`` to ``high`` left. Where ``low`` is IN_SET, it sends left the codes
#: with ``sets[high + code]``. A leaf sends nothing left and is its own ``right``, so a walk rests there.
NODE = np.dtype([("feature", "i4"), ("low", "i4"), ("high", "i4"), ("right", "i4")])
IN_SET = -1


class Trees(NamedTuple):
    nodes: Array
    sets: Array
    #: Each tree's first node, and then the number of nodes.
    starts: Array
    #: What each leaf adds to the prediction; zero at splits.
    value: Array
    #: The training weight that reached each node.
    cover: Array


class Coding(NamedTuple):
    """How values become codes."""

    #: Each feature's sorted thresholds or classes, from ``starts[feature]`` to ``starts[feature + 1]``.
    edges: Array
    starts: Array
    categorical: Array
    #: The value that counts as missing besides NaN, per feature.
    missing: Array
    #: Values are rounded to float32 before they are compared.
    single_precision: bool
    #: Values up to this size count as zero.
    zero_band: float
    #: A fraction counts as the class that it truncates to.
    truncate_classes: bool


class Paths(NamedTuple):
    """Where each node stands. The splits above a node give one *condition* per distinct player."""

    parent: Array
    depth: Array
    #: The node after this one's subtree.
    end: Array
    #: The number of conditions above the node.
    width: Array
    #: The condition that a split belongs to, for all nodes below it.
    slot: Array
    #: What a split tests: its feature, or for Shapley values of groups, that feature's group.
    player: Array


@inner_kernel
def _search(edges: Array, values: Array, pivots: Array, below: Array) -> None:
    """Count the sorted edges below each value.

    One vector of pivots narrows the search and one of edges ends it. In between all values bisect in step:
    no branch to mispredict, and no load waits for another.
    """
    remaining, by_vectors = len(edges), len(edges) >= LANES
    if by_vectors:
        remaining = -(-len(edges) // LANES)
        for k in range(LANES):
            pivots[k] = edges[min((k + 1) * remaining, len(edges)) - 1]
        for r in range(len(values)):
            below[r] = min(count_lower(pivots, 0, values[r]) * remaining, len(edges) - remaining)
    else:
        below[:] = 0
    while remaining > (LANES if by_vectors else 0):
        half = (remaining + 1) // 2
        for r in range(len(values)):
            below[r] += half * (edges[np.uint32(below[r] + half - 1)] < values[r])
        remaining -= half
    if by_vectors:
        for r in range(len(values)):
            start = min(np.int64(below[r]), len(edges) - LANES)
            below[r] = start + count_lower(edges, start, values[r])


@kernel
def encode(rows: Array, coding: Coding, codes: Array) -> None:
    """Fill (feature, row) ``codes`` from (row, feature) values."""
    chunk = 256
    values = np.empty(chunk)
    below, pivots = np.empty(chunk, np.uint32), np.empty(LANES)
    for start in range(0, len(rows), chunk):
        count = min(chunk, len(rows) - start)
        for feature in range(rows.shape[1]):
            edges = coding.edges[coding.starts[feature] : coding.starts[feature + 1]]
            is_class = coding.categorical[feature]
            for r in range(count):
                value = np.float64(rows[start + r, feature])
                if coding.single_precision:
                    value = np.float64(np.float32(value))
                if abs(value) <= coding.zero_band:
                    value = np.float64(0)
                if value == coding.missing[feature]:
                    value = np.float64(np.nan)
                values[r] = np.trunc(value) if is_class and coding.truncate_classes else value
            _search(edges, values[:count], pivots, below)
            for r in range(count):
                place = np.int64(below[r])
                if is_class and place < len(edges) and edges[place] != values[r]:
                    place = np.int64(len(edges))
                codes[feature, start + r] = 0 if np.isnan(values[r]) else place + 1


@inner_kernel
def goes_left(node: Any, sets: Array, code: int) -> bool:
    if node.low == IN_SET:
        return sets[node.high + code]
    return (node.low <= code) & (code <= node.high)


@inner_kernel
def flags_going_left(node: Any, sets: Array, codes: Array, line: int) -> int:
    """Bit k says whether ``codes[line, k]`` goes left, on lines of FLAGS."""
    if node.low != IN_SET:
        return range_flags(codes, line, node.low, node.high)
    flags = 0
    for k in range(FLAGS):
        flags |= sets[node.high + np.int64(codes[line, k])] << k
    return flags


@kernel
def preorder(left: Array, right: Array, roots: Array) -> tuple[Array, Array, Array]:
    """List the nodes that the roots reach; return them, their new right children and the trees' starts.

    A leaf has ``left < 0``. A split whose two children are the same node is passed over.
    """
    order = np.empty(len(left), np.int32)
    new_right = np.empty(len(left), np.int32)
    starts = np.empty(len(roots) + 1, np.int32)
    waiting = np.empty(len(left), np.int32)  # listed splits whose right child is still to come
    count = 0
    for tree in range(len(roots)):
        starts[tree] = count
        node, n_waiting = roots[tree], 0
        while True:
            while left[node] >= 0 and left[node] == right[node]:
                node = left[node]
            order[count], new_right[count] = node, count
            count += 1
            if left[node] >= 0:
                waiting[n_waiting] = count - 1
                n_waiting += 1
                node = left[node]
            elif n_waiting:
                n_waiting -= 1
                new_right[waiting[n_waiting]] = count
                node = right[order[waiting[n_waiting]]]
            else:
                break
    starts[-1] = count
    return order[:count], new_right[:count], starts


@kernel
def children_in_reach(trees: Trees, lowest: Array, highest: Array) -> tuple[Array, Array]:
    """Children for ``preorder`` that skip each split on which all codes in these ranges agree."""
    left = np.empty(len(trees.nodes), np.int32)
    right = np.empty(len(trees.nodes), np.int32)
    for i in range(len(trees.nodes)):
        node = trees.nodes[i]
        low, high = lowest[node.feature], highest[node.feature]
        left[i], right[i] = i + 1, node.right
        if node.right == i:
            left[i] = -1
        elif low == high or (
            node.low != IN_SET and low >= node.low and (high <= node.high or low > node.high)
        ):
            left[i] = right[i] = i + 1 if goes_left(node, trees.sets, low) else node.right
    return left, right


def trace_paths(nodes: Array, players: Array | None = None) -> Paths:
    """``players`` numbers the player of each feature. Without it, each feature is one."""
    player = nodes["feature"] if players is None else players[nodes["feature"]]
    return _trace_paths(nodes, player.astype(np.int32))


@kernel
def _trace_paths(nodes: Array, player: Array) -> Paths:
    parent = np.full(len(nodes), -1, np.int32)
    depth = np.zeros(len(nodes), np.int32)
    end = np.empty(len(nodes), np.int32)
    width = np.zeros(len(nodes), np.int32)
    slot = np.zeros(len(nodes), np.int32)
    for i in range(len(nodes)):
        right = nodes[i].right
        if right != i:
            above = parent[i]
            while above >= 0 and player[above] != player[i]:
                above = parent[above]
            slot[i] = slot[above] if above >= 0 else width[i]
            parent[i + 1] = parent[right] = i
            depth[i + 1] = depth[right] = depth[i] + 1
            width[i + 1] = width[right] = width[i] + (above < 0)
    for i in range(len(nodes) - 1, -1, -1):
        end[i] = i + 1 if nodes[i].right == i else end[nodes[i].right]
    return Paths(parent, depth, end, width, slot, player)


@inner_kernel
def describe_leaf(trees: Trees, paths: Paths, leaf: int, players: Array, cover_share: Array) -> None:
    """Fill, for each of a leaf's conditions, its player and the share of training weight that met it."""
    for slot in range(paths.width[leaf]):
        cover_share[slot] = 1.0
    child, node = leaf, paths.parent[leaf]
    while node >= 0:
        players[paths.slot[node]] = paths.player[node]
        both = np.float64(trees.cover[node + 1]) + trees.cover[trees.nodes[node].right]
        cover_share[paths.slot[node]] *= trees.cover[child] / both if both > 0 else 0.5
        child, node = node, paths.parent[node]


@kernel
def training_mean(trees: Trees) -> float:
    """The sum over trees of the mean leaf value, weighted as in ``describe_leaf``."""
    mean = trees.value.copy()
    for i in range(len(mean) - 1, -1, -1):
        right = trees.nodes[i].right
        if right != i:
            both = np.float64(trees.cover[i + 1]) + trees.cover[right]
            share = trees.cover[i + 1] / both if both > 0 else 0.5
            mean[i] = share * mean[i + 1] + (1 - share) * mean[right]
    total = 0.0
    for root in trees.starts[:-1]:
        total += mean[root]
    return total
