"""The random forest."""

import math
from typing import Any, ClassVar

import numpy as np

from ...kernels.growing.forest import Grown, grow_trees
from ...kernels.growing.state import Rules, Sample, Scratch
from ...kernels.growing.thresholds import thresholds_of_ranks
from ...kernels.jit import Array
from ...kernels.trees.structure import NODE, Coding, Trees
from ...kernels.vectors import WIDTH
from ..tree_builder import code_thresholds
from ..trees import TreeSum
from .base import MAX_ROWS, GrownTrees, Names, Run, is_share, is_whole
from .rows import Training, coding_of


class RandomForest(GrownTrees):
    """A random forest for squared error: a scikit-learn regressor that is quick on small tables.

    Every threshold of a drawn feature is tried. Missing values go to the side that fits them better.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_depth : int, optional
    min_samples_split, min_samples_leaf : int
        The fewest distinct rows that a split needs, and that it leaves on each side.
    max_features : float, int, "sqrt", "log2" or None
        The share or number of the features that are drawn for each split.
    bootstrap : bool
        Whether each tree grows on rows that are drawn with replacement. Without it, weights never count as
        repeated rows, as in scikit-learn's single tree.
    max_samples : float or int, optional
        The size of that draw, as a share or a number. By default it is the number of rows.
    random_state : int or RandomState, optional

    References
    ----------
    Breiman (2001).
    """

    _LEAST: ClassVar = {"n_estimators": 1, "max_depth": 1, "min_samples_split": 2, "min_samples_leaf": 1}
    _rounded = math.floor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 5,
        max_features: float | str | None = 0.7,
        bootstrap: bool = True,
        max_samples: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.random_state = random_state

    def check_parameters(self, features: Names) -> None:
        super().check_parameters(features)
        self._require("bootstrap", isinstance(self.bootstrap, bool | np.bool_), "True or False")
        if (size := self.max_samples) is not None:
            self._require("max_samples", self.bootstrap, "None without a bootstrap")
            holds = is_share(size) or (is_whole(size) and 1 <= size <= MAX_ROWS)
            self._require("max_samples", holds, f"a share up to 1.0, a number up to {MAX_ROWS:,} or None")

    @property
    def _repeats_rows(self) -> bool:
        return self.bootstrap

    def _coding(self, ordered: Array, rounding: float) -> Coding:
        """Every distinct value is an edge, so that codes are ranks."""
        is_new = np.hstack([~np.isnan(ordered[:, :1]), ordered[:, 1:] > ordered[:, :-1]])
        return coding_of(ordered[is_new].astype(float), np.append(0, is_new.sum(axis=1).cumsum()))

    def _rules(self, n_features: int, n_rows: int) -> Rules:
        size, n_drawn = self.max_samples or 1.0, self._drawn_features(n_features)
        min_leaf = int(min(self.min_samples_leaf, n_rows))
        return Rules(
            max_depth=int(min(self.max_depth or n_rows, n_rows)),
            min_split=int(max(min(self.min_samples_split, n_rows + 1), 2 * min_leaf)),
            min_leaf=min_leaf,
            drawn_features=n_drawn,
            drawn_rows=int(size if is_whole(size) else max(size * n_rows, 1)) if self.bootstrap else 0,
            # Pairs cost by the vector of drawn features, and lists by the feature, whether drawn or not.
            few_rows=min(6 + n_features // (2 * -(-n_drawn // WIDTH)), 64),
        )

    def _grow_one(self, training: Training, run: Run) -> TreeSum:
        n_features, n_rows = training.codes.shape
        sample, rules = (
            Sample.of(training.codes, training.target, training.weight),
            self._rules(n_features, n_rows),
        )
        most_leaves = min(
            min(rules.drawn_rows or n_rows, n_rows) // rules.min_leaf, 2 ** min(rules.max_depth, 31)
        )
        grown, scratch = Grown(*self._node_arrays(max(most_leaves, 1))), Scratch.of(sample, rules)
        starts = np.zeros(len(run.seeds) + 1, np.int32)
        for call in run.calls(starts, training):
            grow_trees(sample, rules, scratch, *call, grown)
        del sample, scratch
        for array, each in zip(grown, (4, 1, 1), strict=True):
            array.resize(each * int(starts[-1]), refcheck=False)  # gives the spare room back, without a copy
        nodes, value = grown.nodes.view(NODE), grown.value
        edges = code_thresholds(
            nodes, thresholds_of_ranks(nodes, value, run.coding, run.rounding), n_features
        )
        value *= training.unit / len(run.seeds)
        return TreeSum(Trees(nodes, np.zeros(0, bool), starts, value, grown.cover), coding_of(*edges), 0.0)
