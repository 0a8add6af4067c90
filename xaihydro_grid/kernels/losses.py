"""Losses and skill scores, from sums that can be added over blocks of time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .jit import Array, kernel


class Sums(NamedTuple):
    """Sums over rows of the error e (predicted - observed) and of y, the target less ``centre``."""

    count: Array  # type: ignore[assignment]
    e: Array
    abs_e: Array
    ee: Array
    ey: Array
    y: Array
    yy: Array
    centre: float


@kernel
def block_sums(predictions: Array, target: Array, centre: float, starts: Array) -> Array:
    """The fields of ``Sums`` as (field, block, series), for (row, series) predictions."""
    sums = np.zeros((7, len(starts) - 1, predictions.shape[1]))
    for b in range(len(starts) - 1):
        total, squares = 0.0, 0.0
        e, abs_e, ee, ey = sums[1, b], sums[2, b], sums[3, b], sums[4, b]
        for r in range(starts[b], starts[b + 1]):
            observed, predicted = target[r], predictions[r]
            total += observed - centre
            squares += (observed - centre) ** 2
            for k in range(len(predicted)):
                error = predicted[k] - observed
                e[k] += error
                abs_e[k] += abs(error)
                ee[k] += error * error
                ey[k] += error * (observed - centre)
        for k in range(len(e)):
            sums[0, b, k], sums[5, b, k], sums[6, b, k] = starts[b + 1] - starts[b], total, squares
    return sums


def _ratio(numerator: Array, denominator: Array) -> Array:
    return numerator / np.where(denominator == 0, np.nan, denominator)


def _spread(s: Sums) -> Array:
    return np.maximum(s.yy - s.y**2 / s.count, 0)


def relative_bias(s: Sums) -> Array:
    return _ratio(s.e, s.y + s.count * s.centre)


def _kge_distance(s: Sums) -> Array:
    observed, shared = _spread(s), s.ey - s.e * s.y / s.count
    predicted = observed + 2 * shared + s.ee - s.e**2 / s.count
    varies = predicted > 1e-12 * observed  # a constant prediction counts as uncorrelated
    predicted = np.where(varies, predicted, 0)
    correlation = np.where(varies, _ratio(observed + shared, np.sqrt(observed * predicted)), 0)
    return np.sqrt(
        (correlation - 1) ** 2 + (np.sqrt(_ratio(predicted, observed)) - 1) ** 2 + relative_bias(s) ** 2
    )


#: Smaller is better for all: "nse" is 1 - NSE, and "kge" is 1 - KGE (Gupta et al. 2009).
LOSSES: dict[str, Callable[[Sums], Array]] = {
    "rmse": lambda s: np.sqrt(s.ee / s.count),
    "mse": lambda s: s.ee / s.count,
    "mae": lambda s: s.abs_e / s.count,
    "nse": lambda s: _ratio(s.ee, _spread(s)),
    "kge": _kge_distance,
}
