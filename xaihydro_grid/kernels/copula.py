"""A Gaussian copula of some rows, from which features can be drawn given the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from .jit import Array, kernel
from .margins import Margins, mean_scores, value_at

#: A value that this share of the rows have is too wide for its mean to stand for it.
_WIDE = 0.02
_SWEEPS = 12
#: The least spread of a row's residual, relative to that of all rows.
_NARROWEST = 0.3


class Residuals(NamedTuple):
    """A latent value is its centre plus its spread times its deviate. All are (row, feature)."""

    centres: Array
    spreads: Array
    deviates: Array


@dataclass(frozen=True, eq=False)
class Copula:
    """Arrays over the rows are (feature, row)."""

    margins: Margins
    #: All that each value alone tells.
    scores: Array
    #: A point in each stretch, drawn given the row's other features if the stretch is wide.
    latent: Array
    #: The first feature that orders the rows as this one does, or just the other way. -1 for a constant.
    source: Array
    #: The share of the rows that each stretch spans.
    widths: Array

    @classmethod
    def of(cls, rows: Array, rng: np.random.Generator) -> "Copula":
        margins = Margins(np.sort(rows.T, axis=1))
        low, high = margins.stretches(rows)
        scores = mean_scores(low, high)
        alike = _correlation(scores)
        source = np.where(scores.any(axis=1), (np.abs(alike) > 1 - 1e-10).argmax(axis=1), -1)
        distinct = np.flatnonzero(source == np.arange(len(source)))
        latent = np.zeros_like(scores)
        latent[distinct] = _filled(scores[distinct], low[distinct], high[distinct], rng)
        signs = np.sign(alike[np.arange(len(source)), source]) * (source >= 0)
        smoothed = margins.scores(rows, scores)
        return cls(margins, smoothed, latent[source] * signs[:, None] + smoothed - scores, source, high - low)

    @cached_property
    def correlation(self) -> Array:
        """Of the latent values. It is singular for copies or too few rows, and zero for a constant."""
        return _correlation(self.latent)

    def products(self) -> tuple[Array, Array]:
        """For regressions on the scores: their products with each other, and with the latent values."""
        return _products(self.scores, self.latent)

    def residuals(self, groups: Sequence[Sequence[int]], scores: Array, latent: Array) -> Residuals:
        """The part of each grouped feature's latent value that the features outside its group do not tell.

        The regressions are fitted to ``latent`` and ``scores``: the copula's own, or any linear filter of
        them. Constants, and features with a copy outside their group, have no such part.
        """
        products, crossed = _products(scores, latent)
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
        _redraw(rows, positions, residuals, donors, self.margins.table, result)
        return result


def _products(scores: Array, latent: Array) -> tuple[Array, Array]:
    return _shrunk(scores @ scores.T, scores.shape[1]), scores @ latent.T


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
    table: Array,
    out: Array,
) -> None:
    centres, spreads, deviates = residuals
    for k, r in enumerate(positions):
        for d in range(donors.shape[1]):
            for column in range(rows.shape[1]):
                own, deviate = rows[r, column], deviates[donors[k, d], column]
                latent = centres[r, column] + spreads[r, column] * deviate
                drawn = value_at(latent, table, column)
                out[k, d, column] = own if np.isnan(own) or deviate == 0 else drawn
