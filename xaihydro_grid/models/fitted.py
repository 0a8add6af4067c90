"""A cell's fitted predictors, and which of them answers for each time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.jit import Array
from .base import Predictor
from .composed import mean_of
from .seasons import Season


@dataclass(frozen=True, eq=False)
class Fitted:
    """The model of one cell, or of all: one predictor, or one for each fold."""

    folds: tuple[Predictor, ...]
    #: For each training time, the fold that never saw it, or -1. None without folds.
    held_out: Array | None = None
    season: Season = ()

    @cached_property
    def _mean(self) -> Predictor:
        return mean_of(self.folds)

    def split(self, training_positions: Array) -> list[tuple[Predictor, Array]]:
        """Share out rows: a training time goes to the fold that did not see it, any other to their mean."""
        if self.held_out is None:
            return [(self.folds[0], np.arange(len(training_positions)))]
        is_known = (training_positions >= 0) & (training_positions < len(self.held_out))
        fold_of = np.where(is_known, self.held_out.take(training_positions, mode="clip"), -1)
        present = np.bincount(fold_of + 1).nonzero()[0] - 1
        return [
            (self.folds[k] if k >= 0 else self._mean, (fold_of == k).nonzero()[0]) for k in present.tolist()
        ]

    @property
    def variance_inflation(self) -> float:
        """How much scores vary beyond what their blocks show, as folds share training rows.

        This is the correction of Nadeau and Bengio (2003).
        """
        return 1.0 if self.held_out is None else 1 + len(self.folds) / (len(self.folds) - 1)
