"""From each feature's values to a standard normal variable, and back.

Each value stands for the stretch of that variable which its ranks span. A value that many rows share, such
as the zero of rain, spans much of it, and a missing value or a constant all of it. Ranks are noisy, so as far
as a feature looks normal already, it is only standardised. The way back always gives a value that the feature
has taken, so rain is never negative and a class is always a class.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .jit import Array, kernel

#: The way back is a table from −_REACH to _REACH.
_REACH, _POINTS = 5.0, 4096
#: In nearly any normal sample, standardised values are within this sum of squares of their scores.
_BY_CHANCE = 4.0


@dataclass(frozen=True, eq=False)
class Margins:
    """Takes (row, feature) rows, and gives (feature, row) arrays."""

    #: Each feature's values in order, with NaN last.
    ascending: Array

    @cached_property
    def _counts(self) -> Array:
        return np.count_nonzero(~np.isnan(self.ascending), axis=1)

    def stretches(self, rows: Array) -> tuple[Array, Array]:
        """The shares of a feature's values that are below each value, and not above it."""
        low, high = np.zeros((2, *rows.shape[::-1]))
        for column, count in enumerate(self._counts):
            known, values = self.ascending[column, :count], rows[:, column]
            below, not_above = (np.searchsorted(known, values, side) for side in ("left", "right"))
            reach, unknown = (below == not_above) / 4, np.isnan(values) | (count == 0)  # a new value's own
            low[column] = np.where(unknown, 0, (below - reach).clip(0) / max(count, 1))
            high[column] = np.where(unknown, 1, (not_above + reach).clip(max=count) / max(count, 1))
        return low, high

    def scores(self, rows: Array, by_rank: Array | None = None) -> Array:
        """All that each value alone tells of the normal variable. ``by_rank`` saves working that out."""
        by_rank = mean_scores(*self.stretches(rows)) if by_rank is None else by_rank
        return by_rank + self._normality * (self._standardised(rows) - by_rank)

    def _standardised(self, rows: Array) -> Array:
        mean, spread = self._moments
        return np.nan_to_num((rows.T - mean) / spread)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        counts = np.maximum(self._counts, 1)[:, None]
        lowest = self.ascending[:, :1].astype(float)
        mean = lowest + np.nansum(self.ascending - lowest, axis=1, keepdims=True) / counts
        squares = np.nansum(np.square(self.ascending - mean), axis=1, keepdims=True)
        return mean, np.where(squares > 0, np.sqrt(squares / counts), np.inf)

    @cached_property
    def _normality(self) -> Array:
        """As (feature, 1): 1 where chance explains how the values differ from normal, and soon 0 beyond."""
        rows = self.ascending.T
        misfit = np.square(self._standardised(rows) - mean_scores(*self.stretches(rows))).sum(axis=1)
        return (_BY_CHANCE / np.maximum(misfit, _BY_CHANCE))[:, None] ** 2

    @cached_property
    def table(self) -> Array:
        """As (feature, point), for `value_at`."""
        points = (np.arange(_POINTS) + 0.5) * (2 * _REACH / _POINTS) - _REACH
        result = self.ascending[:, :1].repeat(_POINTS, axis=1)
        standardised = self._standardised(self.ascending.T)
        for column, count in enumerate(self._counts):
            by_rank, own = ndtri(np.arange(1, count) / count), standardised[column, :count]
            edges = by_rank + self._normality[column] * ((own[1:] + own[:-1]) / 2 - by_rank)
            result[column] = self.ascending[column, np.searchsorted(edges, points)]
        return result


def mean_scores(low: Array, high: Array) -> Array:
    """The mean of a standard normal variable between two of its quantiles."""
    return (np.exp(-(ndtri(low) ** 2) / 2) - np.exp(-(ndtri(high) ** 2) / 2)) / (
        np.sqrt(2 * np.pi) * (high - low)
    )


@kernel
def value_at(latent: float, table: Array, column: int) -> float:
    """The value of a feature in whose stretch a value of the normal variable lies."""
    return table[column, np.uint64(min(max((latent + _REACH) * (_POINTS / (2 * _REACH)), 0.0), _POINTS - 1))]
