"""Cross-validation: which fold answers for each time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.jit import Array
from .base import Predictor
from .composed import mean_of
from .linear import Linear, LinearStack


@dataclass(frozen=True, eq=False)
class Fitted:
    """The model of one cell, or of all: one predictor, or one for each fold."""

    folds: tuple[Predictor, ...]
    #: Fold k never saw the training times from ``edges[k]`` up to ``edges[k + 1]``. Empty without folds.
    edges: tuple[int, ...] = ()

    @cached_property
    def _mean(self) -> Predictor:
        return mean_of(self.folds)

    def split(self, training_positions: Array) -> list[tuple[Predictor, Array]]:
        """Share out rows: a training time goes to the fold that did not see it, any other to their mean."""
        if not self.edges:
            return [(self.folds[0], np.arange(len(training_positions)))]
        fold_of = np.searchsorted(self.edges, training_positions, side="right") - 1
        fold_of[fold_of == len(self.folds)] = -1
        present = np.flatnonzero(np.bincount(fold_of + 1)) - 1
        return [(self.folds[k] if k >= 0 else self._mean, np.flatnonzero(fold_of == k)) for k in present]

    @property
    def variance_inflation(self) -> float:
        """How much scores vary beyond what their blocks show, as folds share training rows.

        This is the correction of Nadeau and Bengio (2003).
        """
        return 1 + len(self.folds) / (len(self.folds) - 1) if self.edges else 1.0


@dataclass(eq=False, slots=True)
class LinearFolds:
    """A cell's linear folds as one array, which is quick to make and to stack. Call it for the `Fitted`."""

    #: As (fold, term): the coefficients, and then the intercept.
    terms: Array
    edges: tuple[int, ...]

    @classmethod
    def of(cls, fitted: Fitted) -> "LinearFolds | None":
        terms = [fold.terms for fold in fitted.folds if isinstance(fold, Linear)]
        return cls(np.array(terms), fitted.edges) if len(terms) == len(fitted.folds) else None

    @staticmethod
    def stacked(cells: Sequence["LinearFolds"]) -> Fitted:
        """One model for a stack of cells that have the same edges."""
        by_fold = np.array([cell.terms for cell in cells]).swapaxes(0, 1).copy()
        return Fitted(tuple(map(LinearStack, by_fold)), cells[0].edges)

    def __call__(self) -> Fitted:
        return Fitted(tuple(map(Linear.of, self.terms)), self.edges)


def fold_edges(positions: Array, n_folds: int) -> tuple[int, ...]:
    """Cut distinct, sorted time positions into contiguous blocks of equal size."""
    return (*(int(block[0]) for block in np.array_split(positions, n_folds)), int(positions[-1]) + 1)
