"""A linear model, for which everything has a closed form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels import linear
from ..kernels.jit import Array
from .base import NO_MISSING, Background, Groups, Predictor, Traits

_TRAITS = Traits("linear")


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    coefficients: Array
    intercept: float

    @classmethod
    def of(cls, terms: Array) -> "Linear":
        return cls(terms[:-1], float(terms[-1]))

    @property
    def terms(self) -> Array:
        """The coefficients, and then the intercept."""
        return np.concatenate([self.coefficients, [self.intercept]])

    @property
    def traits(self) -> Traits:
        return _TRAITS

    def predict(self, rows: Array) -> Array:
        return LinearStack(self.terms[None]).predict(rows[:, None])[:, 0]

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

    def shapley(self, rows: Array, background: Background) -> Array:
        others = Background(background.required_rows()[:, None])
        return LinearStack(self.terms[None]).shapley(rows[:, None].astype(float), others)[:, 0]

    def interactions(self, rows: Array, background: Background) -> Array:
        return np.zeros((*rows.shape, rows.shape[1]))


@dataclass(frozen=True, eq=False)
class LinearStack(Predictor):
    """The models of a stack of cells. Its rows are (row, cell, feature), and results have that axis too."""

    #: As (cell, term).
    terms: Array

    @property
    def traits(self) -> Traits:
        return _TRAITS

    def predict(self, rows: Array) -> Array:
        result, whole = linear.predict(by_cell(rows), self.terms)
        if not whole:
            raise ValueError(NO_MISSING)
        return result.T

    def shapley(self, rows: Array, background: Background) -> Array:
        """In the rows' own precision, which is the cube's, so they are not for further sums."""
        others = by_cell(background.required_rows())
        return linear.shapley(by_cell(rows), others, self.terms).swapaxes(0, 1)

    def expected(self, background: Background) -> Any:
        return self.predict(background.required_rows()).mean(axis=0)


def solve(rows: Array, target: Array, chosen: Array, penalty: float) -> Array:
    """The terms of each cell of a stack. The intercept is NaN where collinear features left it unsolved."""
    return linear.solve(by_cell(rows), by_cell(target), chosen, penalty)


def by_cell(values: Array) -> Array:
    """A stack's (row, cell, ...) values as kernels take them: cell by cell, and contiguous."""
    return np.ascontiguousarray(values.swapaxes(0, 1))
