"""A Gaussian copula of some rows, from which features can be drawn given the others.

Each value stands for the stretch of a standard normal variable that its ranks span. A value that many rows
share, such as the zero of rain, spans much of it, and a missing value or a constant all of it. Draws are
always values that the feature has taken, so rain is never negative and a class is always a class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from .jit import Array, kernel

#: A value that this share of the rows have is too wide for its mean to stand for it.
_WIDE = 0.02
_SWEEPS = 12
#: The least spread of a row's residual, relative to that of all rows.
_NARROWEST = 0.3
#: The normal distribution function, as a table from −_REACH to _REACH.
_REACH, _POINTS = 6.0, 4096
_SHARE_BELOW = ndtr(np.linspace(-_REACH, _REACH, _POINTS + 1))


class Residuals(NamedTuple):
    """A latent value is its centre plus its spread times its deviate. All are (row, feature)."""

    centres: Array
    spreads: Array
    deviates: Array


@dataclass(frozen=True, eq=False)
class Copula:
    """Arrays over the rows are (feature, row)."""

    #: Each feature's values in order, with NaN last, and the number before those.
    ascending: Array
    counts: Array
    #: The mean of each value's stretch, which is all that the value alone tells.
    scores: Array
    #: A point in each stretch, drawn given the row's other features if the stretch is wide.
    latent: Array
    #: The first feature that orders the rows as this one does, or just the other way. -1 for a constant.
    source: Array
    #: The share of the rows that each stretch spans.
    widths: Array

    @classmethod
    def of(cls, rows: Array, rng: np.random.Generator) -> "Copula":
        ascending = np.sort(rows.T, axis=1)
        counts = np.count_nonzero(~np.isnan(ascending), axis=1)
        low, high = stretches(ascending, counts, rows)
        scores = mean_scores(low, high)
        alike = _correlation(scores)
        source = np.where(scores.any(axis=1), (np.abs(alike) > 1 - 1e-10).argmax(axis=1), -1)
        distinct = np.flatnonzero(source == np.arange(len(source)))
        latent = np.zeros_like(scores)
        latent[distinct] = _filled(scores[distinct], low[distinct], high[distinct], rng)
        signs = np.sign(alike[np.arange(len(source)), source]) * (source >= 0)
        return cls(ascending, counts, scores, latent[source] * signs[:, None], source, high - low)

    @cached_property
    def correlation(self) -> Array:
        """Of the latent values. It is singular for copies or too few rows, and zero for a constant."""
        return _correlation(self.latent)

    def residuals(self, groups: Sequence[Sequence[int]], scores: Array, latent: Array) -> Residuals:
        """The part of each grouped feature's latent value that the features outside its group do not tell.

        The regressions are fitted to ``latent`` and ``scores``: the copula's own, or any linear filter of
        them. Constants, and features with a copy outside their group, have no such part.
        """
        products, crossed = _shrunk(scores @ scores.T, scores.shape[1]), scores @ latent.T
        weights = np.zeros_like(products)
        is_drawn = np.zeros(len(weights), bool)
        for columns in map(list, groups):
            given = np.setdiff1d(np.delete(self.source, columns), [-1])
            drawn = np.array([column for column in columns if self.source[column] not in (-1, *given)], int)
            is_drawn[drawn] = True
            weights[np.ix_(given, drawn)] = np.linalg.solve(
                products[np.ix_(given, given)], crossed[np.ix_(given, drawn)]
            )
        left = (self.latent - weights.T @ self.scores) * is_drawn[:, None]
        spreads = _spreads(left, np.square(weights.T) @ np.square(self.widths))
        return Residuals(*(values.T.copy() for values in (self.latent - left, spreads, left / spreads)))

    def redrawn(self, rows: Array, residuals: Residuals, positions: Array, donors: Array) -> Array:
        """The rows at ``positions`` with the residuals of each of their donors, as (row, donor, feature).

        A missing value stays missing.
        """
        result = np.empty((*donors.shape, rows.shape[1]), rows.dtype)
        _redraw(rows, positions, residuals, donors, self.ascending, self.counts, result)
        return result


def stretches(ascending: Array, counts: Array, rows: Array) -> tuple[Array, Array]:
    """The shares of a feature's values that are below each value, and not above it."""
    low, high = np.zeros((2, *rows.shape[::-1]))
    for column, count in enumerate(counts):
        known, values = ascending[column, :count], rows[:, column]
        low[column] = np.where(np.isnan(values), 0, np.searchsorted(known, values) / max(count, 1))
        high[column] = np.where(np.isnan(values), 1, np.searchsorted(known, values, "right") / max(count, 1))
    return low, high


def mean_scores(low: Array, high: Array) -> Array:
    """The mean of a standard normal variable between two of its quantiles."""
    return (np.exp(-(ndtri(low) ** 2) / 2) - np.exp(-(ndtri(high) ** 2) / 2)) / (
        np.sqrt(2 * np.pi) * (high - low)
    )


def _correlation(scores: Array) -> Array:
    products = scores @ scores.T
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    return products / lengths / lengths[:, None]


def _shrunk(products: Array, n_rows: int) -> Array:
    """With a ridge where the rows are too few to pin down so many features, and else just enough to solve."""
    ridge = max(len(products) / max(n_rows, 1) - 0.2, 1e-9)
    return products + np.diag(ridge * products.diagonal() + 1e-12)


def _spreads(residuals: Array, vagueness: Array) -> Array:
    """Each residual's relative spread. It is wider where the rest tell less, as a dry gauge does."""
    squares = np.square(residuals)
    vagueness = vagueness - vagueness.mean(axis=1, keepdims=True)
    slopes = (squares * vagueness).mean(axis=1) / (vagueness.var(axis=1) + _WIDE**2)
    rise = slopes.clip(0) / np.maximum(squares.mean(axis=1), 1e-300)
    return np.sqrt(np.maximum(1 + rise[:, None] * vagueness, _NARROWEST**2))


def _filled(scores: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    """Draw wide values given the rest of their rows, and estimate the correlations again, in turn.

    Scores alone would understate how closely rain is tied to the rest. This is a stochastic EM algorithm.
    """
    latent = scores.copy()
    wide = {
        column: (rows, ndtri(low[column, rows]), ndtri(high[column, rows]))
        for column, widths in enumerate(high - low)
        if len(rows := np.flatnonzero(widths > max(_WIDE, 1.5 / len(widths))))
    }
    for column, (rows, _, _) in wide.items():
        latent[column, rows] = ndtri(rng.uniform(low[column, rows], high[column, rows]))
    for _ in range(_SWEEPS if wide else 0):
        precision = np.linalg.inv(_shrunk(_correlation(latent), latent.shape[1]))
        for column, (rows, lowest, highest) in wide.items():
            spread = precision[column, column] ** -0.5
            mean = (latent[column] - precision[column] @ latent * spread**2)[rows]
            start, stop = ndtr((lowest - mean) / spread), ndtr((highest - mean) / spread)
            shares = np.clip(start + (stop - start) * rng.random(len(rows)), 1e-12, 1 - 1e-12)
            latent[column, rows] = np.clip(mean + spread * ndtri(shares), lowest + 1e-6, highest - 1e-6)
    return latent


@kernel
def _redraw(
    rows: Array,
    positions: Array,
    residuals: Residuals,
    donors: Array,
    ascending: Array,
    counts: Array,
    out: Array,
) -> None:
    centres, spreads, deviates = residuals
    for k, r in enumerate(positions):
        for d in range(donors.shape[1]):
            for column in range(rows.shape[1]):
                own, deviate = rows[r, column], deviates[donors[k, d], column]
                latent = centres[r, column] + spreads[r, column] * deviate
                drawn = value_at(latent, ascending, column, counts[column])
                out[k, d, column] = own if np.isnan(own) or deviate == 0 else drawn


@kernel
def value_at(latent: float, ascending: Array, column: int, count: int) -> float:
    """The value of a feature in whose stretch a latent value lies."""
    place = min(max((latent + _REACH) * (_POINTS / (2 * _REACH)), 0.0), _POINTS - 1e-6)
    point = np.uint64(place)
    share = _SHARE_BELOW[point] + (place - point) * (_SHARE_BELOW[point + np.uint64(1)] - _SHARE_BELOW[point])
    return ascending[column, np.uint64(share * count)]
