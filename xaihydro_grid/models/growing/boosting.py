"""Boosted trees."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...kernels.effects import quantile_edges
from ...kernels.growing.boosting import Grown, Rules, Scratch, grow_trees, new_buds
from ...kernels.growing.histograms import Binned
from ...kernels.growing.thresholds import FEW_BINS, ROWS_A_BIN, thresholds_of_bins
from ...kernels.jit import Array
from ...kernels.trees.structure import NODE, Coding, Trees
from ..trees import TreeSum, reordered
from .base import GrownTrees, Names, Run, is_number, is_share
from .rows import Training, coding_of

_MAX_BINS = 255


class BoostedTrees(GrownTrees):
    """Gradient-boosted trees for squared error: a scikit-learn regressor that is quick on small tables.

    Features are cut into bins of equal counts, and each tree splits its best leaf first. Missing values go to
    the side that fits them better. All the trees are grown: nothing stops early.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    learning_rate : float
        The factor that shrinks each tree.
    max_leaf_nodes, max_depth : int or None
    min_samples_leaf : int
        The fewest rows in a leaf. A row counts by its weight over the mean weight.
    l2_regularization : float
        Shrinks each leaf, as so many more rows with no residual would.
    max_features : float, int, "sqrt", "log2" or None
        The share or number of the features that are drawn for each split.
    subsample : float
        The share of the rows that is drawn for each tree, without replacement.
    max_bins : int
        At most 255. A feature that has more than 32 bins has at least three rows in each.
    monotonic_cst : sequence of int or mapping of str to int, optional
        For each feature, or for those named: 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free.
    random_state : int or RandomState, optional

    References
    ----------
    Friedman (2001); Ke et al. (2017).
    """

    _LEAST: ClassVar = {
        "n_estimators": 1,
        "max_leaf_nodes": 2,
        "max_depth": 1,
        "min_samples_leaf": 1,
        "max_bins": 2,
    }
    _rounded = math.ceil

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        learning_rate: float = 0.05,
        max_leaf_nodes: int | None = 8,
        max_depth: int | None = None,
        min_samples_leaf: int = 10,
        l2_regularization: float = 0.0,
        max_features: float | str | None = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        monotonic_cst: Sequence[int] | Mapping[str, int] | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.max_bins = max_bins
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state

    def check_parameters(self, features: Names) -> None:
        super().check_parameters(features)
        self._require("max_bins", self.max_bins <= _MAX_BINS, f"at most {_MAX_BINS}")
        rate, l2 = self.learning_rate, self.l2_regularization
        self._require("learning_rate", is_number(rate) and 0 < rate <= 2, "above 0, and at most 2")
        self._require("l2_regularization", is_number(l2) and 0 <= l2 <= 1e9, "from 0 to 1e9")
        self._require("subsample", is_share(self.subsample), "a share up to 1.0")
        directions, n_features = self._directions(features), len(features)
        holds = directions.shape == (n_features,) and set(directions.tolist()) <= {-1, 0, 1}
        self._require("monotonic_cst", holds, f"-1, 0 or 1 for each of the {n_features} features")

    def _directions(self, features: Names) -> Array:
        if not isinstance(self.monotonic_cst, Mapping):
            return (
                np.zeros(len(features))
                if self.monotonic_cst is None
                else np.asarray(self.monotonic_cst, object)
            )
        names = [name for name in features if name is not None]
        allowed = (
            f"keyed by features ({', '.join(names)})" if names else "a list, as the features have no names"
        )
        self._require("monotonic_cst", set(self.monotonic_cst) <= set(names) and names, allowed)
        return np.array([self.monotonic_cst.get(name, 0) for name in names], object)

    def _coding(self, ordered: Array, rounding: float) -> Coding:
        n_bins = int(min(self.max_bins, max(ordered.shape[1] // ROWS_A_BIN, FEW_BINS)))
        return coding_of(*thresholds_of_bins(ordered, quantile_edges(ordered, n_bins), rounding))

    def _rules(self, n_features: int, n_rows: int, is_monotone: bool) -> Rules:
        min_leaf, max_depth = (
            int(min(self.min_samples_leaf, n_rows)),
            int(min(self.max_depth or n_rows, n_rows)),
        )
        most_leaves = max(2, min(int(n_rows / (min_leaf - 0.5)), n_rows, 2 ** min(max_depth, 31)))
        max_leaves = int(min(self.max_leaf_nodes or most_leaves, most_leaves))
        return Rules(
            learning_rate=float(self.learning_rate),
            max_leaves=max_leaves,
            max_depth=max_depth,
            min_leaf=min_leaf,
            l2=float(self.l2_regularization),
            drawn_features=self._drawn_features(n_features),
            drawn_rows=max(1, int(self.subsample * n_rows)),
            best_first=max_leaves < most_leaves,
            is_monotone=is_monotone,
        )

    def _grow_one(self, training: Training, run: Run) -> TreeSum:
        (n_features, n_rows), target = training.codes.shape, training.target
        directions = self._directions(run.features).astype(float)
        binned, rules = Binned.of(training.codes), self._rules(n_features, n_rows, bool(directions.any()))
        mean = target[0] + np.mean((target - target[0]) * training.weight)  # exact for a constant
        scratch, buds = Scratch.of(binned, rules, target - mean, training.weight, directions), new_buds(rules)
        grown, starts = Grown(*self._node_arrays(rules.max_leaves)), np.zeros(len(run.seeds) + 1, np.int32)
        for call in run.calls(starts, training):
            grow_trees(binned, rules, scratch, buds, *call, grown)
        nodes = grown.nodes.view(NODE)[: starts[-1]]
        trees, right = (
            Trees(nodes, np.zeros(0, bool), starts, grown.value * training.unit, grown.cover),
            nodes["right"],
        )
        return TreeSum(
            reordered(trees, right - 1, right.copy(), starts[:-1]), run.coding, float(mean * training.unit)
        )
