"""How the predictions of trees change as one feature steps from one of a few values to the next.

Where a step enters or leaves a leaf's condition, the leaf's value is gained or lost by the rows that take
that step and meet the leaf's other conditions. Those are counted for thousands of rows at once, as sets.
"""

from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import FLAGS, trailing_zeros
from ..jit import Array, inner_kernel, int64, kernel
from ..words import count_all_bits, load, store, word_rows, zeros
from .row_sets import SET_ROWS, going_left, sort_rows, with_codes
from .structure import Paths, Trees, flags_going_left

#: A set of the values between which a feature steps is one word.
MAX_VALUES = 63


class _Path(NamedTuple):
    """The way to the present node. Entry d of each array holds from depth d on."""

    #: The rows that fail at least one condition, and at least two.
    once: Array
    twice: Array
    #: The feature of the split that led here, and the rows and values that fail its condition so far.
    feature: Array
    failing: Array
    failing_values: Array
    #: As (depth, slot): the depth from which each condition holds.
    since: Array


@inner_kernel
def _values_going_left(node: Any, sets: Array, values: Array) -> int:
    """The set of the feature's values that go left. ``values`` has two lines of FLAGS for each feature."""
    lower = flags_going_left(node, sets, values, 2 * int64(node.feature))
    return flags_going_left(node, sets, values, 2 * int64(node.feature) + 1) << FLAGS | lower


@inner_kernel
def _descend(paths: Paths, split: int, feature: int, strays: Any, stray_values: int, path: _Path) -> None:
    depth, slot = int64(paths.depth[split]), paths.slot[split]
    failed, failed_values = zeros(), 0
    if slot < paths.width[split]:
        earlier = path.since[depth, slot]
        failed, failed_values = load(path.failing, earlier), path.failing_values[earlier]
    once = load(path.once, depth)
    store(path.twice, depth + 1, load(path.twice, depth) | (once & strays & ~failed))
    store(path.once, depth + 1, once | strays)
    store(path.failing, depth + 1, failed | strays)
    path.feature[depth + 1], path.failing_values[depth + 1] = feature, failed_values | stray_values
    for other in range(path.since.shape[1]):
        path.since[depth + 1, other] = path.since[depth, other]
    path.since[depth + 1, slot] = depth + 1


def sum_steps(trees: Trees, paths: Paths, first: Array, codes: Array, values: Array, upper: Array) -> Array:
    """The change from value k - 1 to value k, summed over the rows whose ``upper`` is k, as (feature, k).

    ``codes`` and ``upper`` are (feature, row). ``first`` is where each feature's codes start.
    """
    (n_features, n_values), n_depths = values.shape, int(paths.depth.max()) + 1
    first, first_step = first + np.arange(len(first)), np.arange(n_features + 1) * (n_values + 1)
    padded, result = np.zeros((n_features, 2 * FLAGS), values.dtype), np.zeros(values.shape)
    padded[:, :n_values] = values
    once, twice, failing = word_rows(3 * n_depths).reshape(3, n_depths, FLAGS)
    feature, failing_values = np.empty((2, n_depths), np.int64)
    path = _Path(
        once, twice, feature, failing, failing_values, np.zeros((n_depths, paths.width.max()), np.int64)
    )
    once[0] = twice[0] = 0
    sets = word_rows(first[-1]), word_rows(first_step[-1])
    _add_steps(trees, paths, first, first_step, codes, padded.reshape(-1, FLAGS), upper, *sets, path, result)
    return result


@kernel
def _add_steps(
    trees: Trees,
    paths: Paths,
    first: Array,
    first_step: Array,
    codes: Array,
    values: Array,
    upper: Array,
    below: Array,
    stepping: Array,
    path: _Path,
    result: Array,
) -> None:
    n_rows, every_step = codes.shape[1], (1 << result.shape[1]) - 2
    for start in range(0, n_rows, SET_ROWS):
        count = min(SET_ROWS, n_rows - start)
        sort_rows(codes, start, count, first, below)
        sort_rows(upper, start, count, first_step, stepping)
        for step in range(len(stepping) - 1):
            store(stepping, step, with_codes(stepping, step, step))
        for i in range(len(trees.nodes)):
            split = int64(paths.parent[i])
            if split >= 0:
                node = trees.nodes[split]
                left = going_left(node, trees.sets, first, below)
                strays, stray_values = left, _values_going_left(node, trees.sets, values)
                if i == split + 1:
                    strays, stray_values = ~strays, ~stray_values
                _descend(paths, split, int64(node.feature), strays, stray_values, path)
            if trees.nodes[i].right != i:
                continue
            depth = int64(paths.depth[i])
            once, twice = load(path.once, depth), load(path.twice, depth)
            for slot in range(paths.width[i]):
                since = path.since[depth, slot]
                feature, failing = path.feature[since], path.failing_values[since]
                meet_others = ~twice & (~once | load(path.failing, since))
                crossing = (failing ^ (failing << 1)) & every_step
                while crossing:
                    k = trailing_zeros(crossing)
                    step, crossing = first_step[feature] + k, crossing & (crossing - 1)
                    n_stepping = count_all_bits(meet_others & load(stepping, step))
                    result[feature, k] += trees.value[i] * (n_stepping * (1 - 2 * (failing >> k & 1)))
