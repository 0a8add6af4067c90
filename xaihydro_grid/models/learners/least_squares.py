"""Least squares and ridge, solved from sums, with no copy of the rows and no library's cost per call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge

from ...kernels import linear
from ...kernels.jit import Array
from ..base import Predictor, Traits
from ..linear import Linear
from .base import LEAST_SPREAD, Learned, Learner, Samples, record_spread
from .library import LibraryLearner

_NONE = np.zeros(0)


@dataclass(frozen=True, eq=False)
class LeastSquares(Learner):
    penalty: float
    #: For collinear features, which the sums cannot settle, and for missing values, which it refuses.
    general: LibraryLearner

    @classmethod
    def of(cls, general: LibraryLearner) -> "LeastSquares | None":
        estimator = general.estimator
        if (
            type(estimator) not in (LinearRegression, Ridge)
            or estimator.positive
            or not estimator.fit_intercept
        ):
            return None
        penalty = getattr(estimator, "alpha", 0.0)
        if not isinstance(penalty, int | float) or penalty < 0:
            return None
        return cls(estimator, general.problem, float(penalty), general)

    @property
    def traits(self) -> Traits:
        return self.general.traits

    @property
    def standardizes(self) -> bool:
        return bool(self.penalty) and self.problem.standardize

    @property
    def copies(self) -> float:
        return 0

    def rough_seconds(self, n_rows: int) -> float:
        return 2e-5

    def learn(self, cells: Sequence[Samples], trains: Array, key: tuple[int, ...]) -> list[Learned]:
        n_features = cells[0].rows.shape[1]
        moments = np.zeros((len(trains), n_features + 4, n_features + 1))
        for rows, target, times, weights in cells:
            given = (
                np.asarray(target, float),
                np.asarray(times, np.intp),
                _NONE if weights is None else weights,
            )
            linear.add_moments(rows, *given, trains, moments)
        terms = linear.solve(
            moments, self.penalty, LEAST_SPREAD * record_spread(cells) if self.standardizes else _NONE
        )
        return [
            self.general.learn(cells, trains[[k]], key)[0]
            if math.isnan(intercept)
            else Learned(Linear(terms[k, :-1], intercept))
            for k, intercept in enumerate(terms[:, -1].tolist())
        ]

    def has_learned(self, predictor: Predictor, cells: Sequence[Samples]) -> bool:
        if self.penalty and not self.standardizes:
            return super().has_learned(predictor, cells)
        return not isinstance(predictor, Linear) or bool(np.count_nonzero(predictor.coefficients))
