"""Sampled Shapley values of any function, from walks that swap in one feature at a time.

Each walk goes from a background row to the explained row in a random order, and its twin in the
reverse order (Štrumbelj and Kononenko 2014).
"""

import numpy as np

from ..batches import batches
from ..jit import Array
from .coalitions import Predict

#: Background rows that are explained against the whole background, to correct the sample.
_ANCHORS = 4
#: Bounds on the search for a balanced sample.
_SWAPS, _SPARE_ROWS = 150, 1000


def random_orders(rng: np.random.Generator, count: int, n_features: int) -> Array:
    """(walk, feature): the step at which each feature is swapped in."""
    return rng.permuted(np.tile(np.arange(n_features), (count, 1)), axis=1)


def walk_predictions(predict: Predict, rows: Array, partners: Array, orders: Array) -> Array:
    """Predictions between the ends of walks and their twins, as (..., twin, step).

    The three arrays broadcast to (..., feature). The ends, ``partners`` and ``rows``, are left out.
    """
    n_features = rows.shape[-1]
    both = np.stack([orders, n_features - 1 - orders], axis=-2)
    present = both[..., None, :] < np.arange(1, n_features)[:, None]
    mixed = np.where(present, rows[..., None, None, :], partners[..., None, None, :])
    if not mixed.size:
        return np.empty(mixed.shape[:-1])
    return predict(mixed.reshape(-1, n_features)).reshape(mixed.shape[:-1])


def walk_credits(first: Array, between: Array, last: Array, orders: Array) -> Array:
    """Each feature's change in a value along a walk, averaged with the twin, as (..., feature)."""
    ends = [np.broadcast_to(end[..., None, None], (*between.shape[:-1], 1)) for end in (first, last)]
    changes = np.diff(between, prepend=ends[0], append=ends[1])
    by_step = (changes[..., 0, :] + changes[..., 1, ::-1]) / 2
    return np.take_along_axis(by_step, np.broadcast_to(orders, by_step.shape), axis=-1)


def sampled_shapley(
    predict: Predict, rows: Array, background: Array, n_pairs: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Shapley values against the whole background, and their standard errors, as (row, feature) arrays.

    Each row walks from ``n_pairs`` background rows. Most of the error lies in which rows those are, and
    is the same for every explained row. So a few anchors walk from all background rows, and the error
    that the sample makes for them is taken off. That also makes the values sum to the true total.
    Choosing the sample to have the background's mean halves what is left.
    """
    n_features = rows.shape[1]
    source = np.tile(np.arange(len(background)), -(-n_pairs // len(background)))
    partners, start = background[source], predict(background)[source]
    orders = random_orders(rng, len(source), n_features)
    scores = _standardised(partners)
    sample = _balanced_sample(scores, n_pairs, rng)
    anchors = background[rng.permutation(len(background))[:_ANCHORS]]

    def credits(ends: Array, last: Array, walks: Array) -> Array:
        result = np.empty((len(ends), len(walks), n_features))
        for part in batches(len(walks), len(ends) * 2 * n_features**2):
            some = walks[part]
            between = walk_predictions(predict, ends[:, None], partners[some], orders[some])
            result[:, part] = walk_credits(start[some], between, last[:, None], orders[some])
        return result

    control = credits(anchors, predict(anchors), np.arange(len(source))).mean(axis=0)
    correction = control.mean(axis=0) - control[sample]
    # A regression on the background rows removes what little imbalance is left, and tells the error.
    drawn = scores[sample] if n_pairs >= 2 * (n_features + 1) else np.empty((n_pairs, 0))
    imbalance = drawn.mean(axis=0)
    slopes = np.linalg.pinv(drawn - imbalance, rtol=1e-4)
    weights = 1 / n_pairs - imbalance @ slopes
    noise = np.square(weights).sum() / (n_pairs - 1 - np.trace(slopes @ (drawn - imbalance)))
    values, errors, predictions = np.empty(rows.shape), np.empty(rows.shape), predict(rows)
    for part in batches(len(rows), n_pairs * 2 * n_features**2):
        estimates = credits(rows[part], predictions[part], sample) + correction
        values[part] = weights @ estimates
        unexplained = (
            estimates - estimates.mean(axis=1, keepdims=True) - (drawn - imbalance) @ (slopes @ estimates)
        )
        errors[part] = np.sqrt(noise * np.square(unexplained).sum(axis=1))
    return values, errors


def _standardised(rows: Array) -> Array:
    centred = np.nan_to_num(np.subtract(rows, np.fmin.reduce(rows), dtype=float))
    centred -= centred.mean(axis=0)
    spread = centred.std(axis=0)
    return centred[:, spread > 0] / spread[spread > 0]


def _balanced_sample(scores: Array, size: int, rng: np.random.Generator) -> Array:
    """A random sample, in which rows are then swapped until its mean is the whole's: zero."""
    order = rng.permutation(len(scores))
    sample, spare = order[:size], order[size : size + _SPARE_ROWS]
    total = scores[sample].sum(axis=0)
    for k in np.arange(_SWAPS if len(spare) else 0) % size:
        candidates = total - scores[sample[k]] + scores[spare]
        distances = np.square(candidates).sum(axis=1)
        if distances[best := distances.argmin()] < total @ total:
            total, sample[k], spare[best] = candidates[best], spare[best], sample[k]
    return sample
