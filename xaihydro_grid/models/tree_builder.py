"""From a library's own node arrays to a ``TreeSum``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ..kernels.jit import Array
from ..kernels.trees.numbering import group_thresholds, number_thresholds
from ..kernels.trees.structure import IN_SET, NODE, Coding, Trees
from .trees import TreeSum, reordered


@dataclass(frozen=True)
class Tree:
    """One tree, rooted at node 0. A leaf has ``left < 0``; a split sends ``x <= threshold`` left."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    missing_left: Array
    value: Array
    cover: Array
    #: For splits on classes: whether each of the feature's classes goes left, and then any other value.
    class_splits: Mapping[int, Array] = field(default_factory=dict)


def code_thresholds(nodes: Array, threshold: Array, n_features: int) -> tuple[Array, Array]:
    """Set each ``high`` that is not zero to its threshold's code. Return the ``edges`` and ``starts``."""
    splits, thresholds, starts = group_thresholds(nodes, threshold, n_features)
    order = np.concatenate([thresholds[start:stop].argsort() for start, stop in pairwise(starts.tolist())])
    return number_thresholds(nodes, splits, thresholds, order, starts)


def build_trees(
    trees: Sequence[Tree],
    n_features: int,
    intercept: float,
    *,
    single_precision: bool,
    classes: Mapping[int, Array] | None = None,
    truncate_classes: bool = False,
    missing: Array | float = np.nan,
    zero_band: float = 0.0,
) -> TreeSum:
    """Join trees. ``classes`` gives the values of each categorical feature, in the order of its splits."""
    classes, none, one = classes or {}, np.zeros(1), np.ones(1)
    trees = trees or [Tree(-one, -one, none, none, none, none, one)]  # a leaf that adds nothing
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    shift = np.repeat(roots, sizes)

    def joined(name: str, dtype: type) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees], dtype=dtype, casting="unsafe")

    left, feature, threshold = (
        joined("left", np.int32),
        joined("feature", np.int32),
        joined("threshold", float),
    )
    is_split = (left >= 0) & (feature < n_features)  # XGBoost marks pruned nodes with a huge feature
    missing_left = joined("missing_left", bool)
    nodes = np.zeros(len(left), NODE)
    nodes["feature"] = np.where(is_split, feature, 0)
    nodes["low"] = ~(is_split & missing_left)

    categorical = np.array([column in classes for column in range(n_features)])
    nodes["high"] = is_split & ~categorical[nodes["feature"]]
    thresholds, starts = code_thresholds(nodes, threshold, n_features)
    edges = np.split(thresholds, starts[1:-1])
    for column, values in classes.items():
        edges[column] = np.sort(values).astype(float)

    sets, n_codes = [np.zeros(0, bool)], 0
    code_order = {column: np.append(np.argsort(values), -1) for column, values in classes.items()}
    for root, tree in zip(roots, trees, strict=True):
        for node, goes_left in tree.class_splits.items():
            sets.append(np.append(missing_left[root + node], goes_left[code_order[tree.feature[node]]]))
            nodes["low"][root + node], nodes["high"][root + node] = IN_SET, n_codes
            n_codes += len(sets[-1])

    value = np.where(is_split, 0, joined("value", float))
    unordered = Trees(nodes, np.concatenate(sets), roots, value, joined("cover", np.float32))
    coding = Coding(
        edges=np.concatenate(edges),
        starts=np.cumsum([0, *map(len, edges)]),
        categorical=categorical,
        missing=np.full(n_features, missing, float),
        single_precision=single_precision,
        zero_band=zero_band,
        truncate_classes=truncate_classes,
    )
    children = np.where(is_split, left + shift, -1), joined("right", np.int32) + shift
    return TreeSum(reordered(unordered, *children, roots), coding, float(intercept))
