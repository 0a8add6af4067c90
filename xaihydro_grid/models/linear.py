"""A linear model, for which everything has a closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels import linear
from ..kernels.jit import Array
from .base import NO_MISSING, Background, Groups, Predictor, Traits

_TRAITS = Traits("linear")


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    coefficients: Array
    intercept: float

    @property
    def traits(self) -> Traits:
        return _TRAITS

    def predict(self, rows: Array) -> Array:
        result, whole = linear.predict(np.ascontiguousarray(rows), self.coefficients, self.intercept)
        if not whole:
            raise ValueError(NO_MISSING)
        return result

    def predict_replaced(self, rows: Array, pool: Array, donors: Array, groups: Groups) -> Array:
        members = [column for columns in groups for column in columns]
        starts = np.cumsum([0, *map(len, groups[:-1])])
        own, given = (
            np.add.reduceat((values * self.coefficients)[:, members], starts, axis=1)
            for values in (rows, pool)
        )
        result = given[donors[..., 0]] if donors.shape[2] == 1 else given[donors, np.arange(len(groups))]
        result -= own[:, None]
        result += self.predict(rows)[:, None, None]
        return result

    def sum_steps(self, rows: Array, pool: Array, upper: Array, columns: Sequence[int]) -> Array:
        self.predict(rows)  # which refuses missing values
        counts = np.array([np.bincount(ends, minlength=len(pool)) for ends in upper.T])
        steps = np.diff(pool.astype(float), axis=0, prepend=pool[:1]) * self.coefficients
        return counts * steps[:, columns].T

    def mean_replaced(self, rows: Array, pool: Array, groups: Groups) -> Array:
        return super().mean_replaced(rows.mean(axis=0, dtype=float)[None], pool, groups)

    def stepwise(self, rows: Array, background: Background, steps: Array) -> Array:
        return self.shapley(rows, background)

    def shapley(self, rows: Array, background: Background, players: Array | None = None) -> Array:
        others = np.ascontiguousarray(background.required_rows())
        values = linear.shapley(np.ascontiguousarray(rows), others, self.coefficients)
        return values if players is None else values @ np.eye(players.max() + 1)[players]

    def interactions(self, rows: Array, background: Background) -> Array:
        return np.zeros((*rows.shape, rows.shape[1]))
