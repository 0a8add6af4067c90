"""The rows that trees grow on: their codes, their order, and what their weights mean."""

from typing import NamedTuple

import numpy as np

from ...kernels.jit import Array
from ...kernels.trees.structure import Coding

#: Whole weights that are larger than this on average are amounts, such as populations, and not counts.
_MOST_COPIES = 10


class Training(NamedTuple):
    """The rows of one model."""

    #: As (feature, row).
    codes: Array
    #: The target in multiples of ``unit``, a power of two, so that its squares neither vanish nor overflow.
    target: Array
    unit: float
    #: With a mean of one.
    weight: Array

    @classmethod
    def of(cls, codes: Array, target: Array, weights: Array | None, rows: Array) -> "Training":
        """From the chosen rows, in their order."""
        target, weight = target[rows].astype(float), np.ones(len(rows)) if weights is None else weights[rows]
        if not np.isfinite(target).all():
            raise ValueError("The target has missing or infinite values. Leave those rows out.")
        unit, weight = np.ldexp(0.5, np.frexp(np.abs(target).max())[1]), weight / weight.max()
        return cls(codes.take(rows, axis=1), target / unit, unit, weight / weight.mean())


def checked_weights(weights: Array, n_rows: int) -> Array:
    weights = np.asarray(weights, float)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one value for each of the {n_rows} rows, not the shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite, and not negative.")
    if not weights.any():
        raise ValueError("All sample weights are zero, so there is no row to learn from.")
    return weights


def are_counts(weights: Array) -> bool:
    """Whether these weights say how often each row occurs: small whole numbers, from one up."""
    given = weights[weights > 0]
    return bool(given.min() == 1 and given.mean() <= _MOST_COPIES and (given == np.rint(given)).all())


def by_content(codes: Array, target: Array) -> Array:
    """An order of the rows by target and then features, so that no random draw depends on how they came.

    Any two rows keep their order whatever the others hold.
    """
    order = target.argsort()
    same = np.flatnonzero(target[order[1:]] == target[order[:-1]])
    is_tied = np.zeros(len(order), bool)
    is_tied[same] = is_tied[same + 1] = True
    tied = np.sort(order[is_tied])
    order[is_tied] = tied[np.lexsort((*codes.take(tied, axis=1), target[tied]))]
    return order


def coding_of(edges: Array, starts: Array) -> Coding:
    """Amounts, compared as they are, with NaN for a missing value."""
    n_features = len(starts) - 1
    return Coding(edges, starts, np.zeros(n_features, bool), np.full(n_features, np.nan), False, 0.0, False)
