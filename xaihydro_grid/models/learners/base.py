"""What every learner is given, and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...kernels.jit import Array
from ...kernels.rows import add_column_sums
from ..base import Predictor, Traits

#: Predictions that span less of the target's range than this are constant, but for rounding.
_FLAT = 1e-6
_GLIMPSE = 64
#: A fold's spread counts as at least this share of its record's, or a trace of snow would become its unit.
LEAST_SPREAD = 0.25


class Samples(NamedTuple):
    """Rows with a known target."""

    rows: Array
    target: Array
    #: Each row's position on the time axis.
    times: Array
    weights: Array | None = None

    def part(self, index: Array | slice) -> "Samples":
        return Samples(*(None if field is None else field[index] for field in self))  # type: ignore[arg-type]


class Learned(NamedTuple):
    predictor: Predictor
    #: The parameters that a search chose for it.
    choice: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """The facts of one ``fit`` call that all cells share."""

    features: tuple[str, ...]
    #: Each time's count of steps since the first, and the steps that validation leaves out beside a block.
    steps: Array
    gap: int
    standardize: bool = True
    #: For a classifier. None stands for 1, of the classes 0 and 1.
    target_class: Any = None


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    #: Our own unfitted copy.
    estimator: Any
    problem: Problem

    @property
    def standardizes(self) -> bool:
        return False

    @property
    @abstractmethod
    def traits(self) -> Traits:
        """What its predictors will be."""

    @abstractmethod
    def learn(self, cells: Sequence[Samples], trains: Array, key: tuple[int, ...]) -> list[Learned]:
        """A predictor for each fold, from the rows of all ``cells``.

        ``trains`` is (fold, time): how often a time counts. The rows' own weights count relative to their
        mean. ``key`` seeds whatever is random. A fold does not depend on which others are asked for.
        """

    @property
    def takes_weights(self) -> bool:
        return True

    @abstractmethod
    def rough_seconds(self, n_rows: int) -> float:
        """A guess at the time of one fit, which only sizes the blocks of work."""

    @property
    def copies(self) -> float:
        """About how many copies of its training rows one fit holds."""
        return 6  # as scikit-learn's histogram boosting does, in double precision

    def has_learned(self, predictor: Predictor, cells: Sequence[Samples]) -> bool:
        """False for a fit that came out constant, whose attributions would all be zero."""
        low, high, span = np.inf, -np.inf, max(float(np.ptp(cell.target)) for cell in cells)
        glimpse = cells[0].rows[:: max(1, len(cells[0].rows) // _GLIMPSE)]
        for rows in (glimpse, *(cell.rows for cell in cells)):
            predictions = predictor.predict(rows)
            low, high = min(low, predictions.min()), max(high, predictions.max())
            if high - low > _FLAT * (1 if self.traits.classifier else span):
                return True
        return False


def training_rows(cells: Sequence[Samples], trains: Array) -> Samples:
    """A new copy of the rows, each as often as ``trains`` counts its time."""
    counts = np.cumsum([0, *(trains[cell.times].sum(dtype=int) for cell in cells)])
    rows = np.empty((counts[-1], cells[0].rows.shape[1]), cells[0].rows.dtype)
    weights = None if cells[0].weights is None else np.empty(len(rows))
    joined = Samples(rows, np.empty(len(rows)), np.empty(len(rows), np.int32), weights)
    for cell, start, stop in zip(cells, counts, counts[1:], strict=False):
        chosen = np.repeat(np.arange(len(cell.times)), trains[cell.times])
        for whole, part in zip(joined, cell, strict=True):
            if whole is not None and part is not None:
                whole[start:stop] = part.take(chosen, axis=0)
    return joined


def record_spread(cells: Sequence[Samples]) -> Array:
    """The standard deviation of each feature's known values."""
    origin, sums = np.nan_to_num(cells[0].rows[0]).astype(float), np.zeros((3, cells[0].rows.shape[1]))
    for cell in cells:
        add_column_sums(cell.rows, origin, sums)
    mean, square = sums[1:] / np.maximum(sums[0], 1)
    return np.sqrt(np.maximum(square - mean**2, 0))
