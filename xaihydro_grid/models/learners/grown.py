"""Our own forests and boosted trees, which sort or bin a cell's rows once for all its folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from ...kernels.jit import Array
from .. import parameters
from ..base import Traits
from ..growing.boosting import BoostedTrees
from ..growing.forest import RandomForest
from .base import Learned, Learner, Samples, training_rows
from .library import LibraryLearner

#: The depth from which a forest grows with its rows, and the memory that a leaf and its split then need.
_DEEP, _LEAF_BYTES = 18, 120


@dataclass(frozen=True, eq=False)
class TreeGrower(Learner):
    @classmethod
    def of(cls, general: LibraryLearner) -> "TreeGrower | None":
        if type(general.estimator) not in (RandomForest, BoostedTrees):
            return None
        general.estimator.check_parameters(general.problem.features)
        return cls(general.estimator, general.problem)

    @property
    def traits(self) -> Traits:
        return Traits("trees")

    @property
    def copies(self) -> float:
        """Its sorted rows take about eight. Deep forests are far larger than the rows."""
        estimator = self.estimator
        is_deep = isinstance(estimator, RandomForest) and (estimator.max_depth or _DEEP) >= _DEEP
        leaves_a_row = is_deep * 0.65 * estimator.n_estimators / estimator.min_samples_leaf
        return 8 + leaves_a_row * _LEAF_BYTES / (4 * len(self.problem.features) + 12)

    def rough_seconds(self, n_rows: int) -> float:
        return 5e-4 + 1e-8 * self.estimator.n_estimators * n_rows * len(self.problem.features)

    def learn(self, cells: Sequence[Samples], trains: Array, key: tuple[int, ...]) -> list[Learned]:
        estimator = clone(self.estimator)
        parameters.seed(estimator, key)
        rows, target, times, weights = (
            cells[0] if len(cells) == 1 else training_rows(cells, np.ones(trains.shape[1], int))
        )
        grown = estimator.grow(
            rows, target, (counts[times] for counts in trains), weights, self.problem.features
        )
        return list(map(Learned, grown))
