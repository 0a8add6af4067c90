"""Sampled Shapley values of any function, from walks that swap in one feature at a time.

Each walk goes from a background row to the explained row in a random order, and its twin in the
reverse order (Štrumbelj and Kononenko 2014).
"""

from typing import NamedTuple

import numpy as np

from ..batches import batches
from ..jit import Array
from .coalitions import Predict

#: Background rows that are explained against the whole background, to correct the sample.
_ANCHORS = 4
#: The anchors may take this many times the walks of the explained rows.
_ANCHOR_BUDGET = 2
#: Bounds on the search for a balanced sample.
_SWAPS, _SPARE_ROWS = 150, 1000


def random_orders(rng: np.random.Generator, count: int, n_features: int) -> Array:
    """(walk, feature): the step at which each feature is swapped in."""
    return rng.permuted(np.tile(np.arange(n_features), (count, 1)), axis=1)


def walk_coalitions(orders: Array) -> Array:
    """Who is present between the ends of walks and their twins, as (..., twin, step, player)."""
    n_players = orders.shape[-1]
    both = np.stack([orders, n_players - 1 - orders], axis=-2)
    return both[..., None, :] < np.arange(1, n_players)[:, None]


def walk_predictions(
    predict: Predict, rows: Array, partners: Array, orders: Array, players: Array | slice = slice(None)
) -> Array:
    """Predictions between the ends of walks and their twins, as (..., twin, step).

    The three arrays broadcast, but for their last axis. The ends, ``partners`` and ``rows``, are left out.
    """
    present = walk_coalitions(orders)[..., players]
    mixed = np.where(present, rows[..., None, None, :], partners[..., None, None, :])
    if not mixed.size:
        return np.empty(mixed.shape[:-1])
    return predict(mixed.reshape(-1, rows.shape[-1])).reshape(mixed.shape[:-1])


def walk_credits(first: Array, between: Array, last: Array, orders: Array) -> Array:
    """Each feature's change in a value along a walk, averaged with the twin, as (..., feature)."""
    ends = [np.broadcast_to(end[..., None, None], (*between.shape[:-1], 1)) for end in (first, last)]
    changes = np.diff(between, prepend=ends[0], append=ends[1])
    by_step = (changes[..., 0, :] + changes[..., 1, ::-1]) / 2
    return np.take_along_axis(by_step, np.broadcast_to(orders, by_step.shape), axis=-1)


class Predicted(NamedTuple):
    rows: Array
    predictions: Array


def sampled_shapley(
    predict: Predict,
    explained: Predicted,
    background: Predicted,
    players: Array,
    n_pairs: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Shapley values against the whole background, and their standard errors, as (row, player) arrays.

    Each row walks from ``n_pairs`` background rows. Most of the error lies in which rows those are, and
    is the same for every explained row. So a few anchors walk from all background rows, and the error
    that the sample makes for them is taken off. Choosing the sample to have the background's mean halves
    what is left. Where too few rows are explained to pay for anchors, the sample is balanced in its
    predictions too.
    """
    rows, n_players, size = explained.rows, int(players.max()) + 1, len(background.rows)
    source = np.tile(np.arange(size), -(-n_pairs // size))
    partners, start = background.rows[source], background.predictions[source]
    orders = random_orders(rng, len(source), n_players)
    n_anchors = min(_ANCHORS, _ANCHOR_BUDGET * len(rows) * n_pairs // len(source))
    outcome = _standardised(start[:, None])[:, : int(not n_anchors)]
    scores = np.hstack([_standardised(partners), outcome * np.sqrt(rows.shape[1])])
    sample = _balanced_sample(scores, n_pairs, rng)
    values_a_walk = 2 * n_players * rows.shape[1]

    def credits(ends: Predicted, chosen: Array | slice, walks: Array) -> Array:
        last = ends.predictions[chosen, None]
        result = np.empty((len(last), len(walks), n_players))
        for part in batches(len(walks), len(last) * values_a_walk):
            some = walks[part]
            between = walk_predictions(
                predict, ends.rows[chosen, None], partners[some], orders[some], players
            )
            result[:, part] = walk_credits(start[some], between, last, orders[some])
        return result

    correction = np.zeros((n_pairs, n_players))
    if n_anchors:
        control = credits(background, rng.permutation(size)[:n_anchors], np.arange(len(source))).mean(axis=0)
        correction = control.mean(axis=0) - control[sample]
    # A regression on the background rows removes what little imbalance is left, and tells the error.
    affordable = (s for s in (scores, outcome) if n_pairs >= 2 * (s.shape[1] + 1))
    drawn = next(affordable, scores[:, :0])[sample]
    imbalance = drawn.mean(axis=0)
    slopes = np.linalg.pinv(drawn - imbalance, rtol=1e-4)
    weights = 1 / n_pairs - imbalance @ slopes
    noise = np.square(weights).sum() / (n_pairs - 1 - np.trace(slopes @ (drawn - imbalance)))
    values, errors = np.empty((2, len(rows), n_players))
    for part in batches(len(rows), n_pairs * values_a_walk):
        estimates = credits(explained, part, sample) + correction
        values[part] = weights @ estimates
        unexplained = (
            estimates - estimates.mean(axis=1, keepdims=True) - (drawn - imbalance) @ (slopes @ estimates)
        )
        errors[part] = np.sqrt(noise * np.square(unexplained).sum(axis=1))
    return adding_up(values, errors, explained.predictions - background.predictions.mean())


def adding_up(values: Array, errors: Array, totals: Array) -> tuple[Array, Array]:
    """Share what each row lacks of its total among its least certain values, and widen their errors."""
    shares = np.square(errors)
    for fallback in (np.abs(values), np.ones_like(values)):
        shares = np.where(shares.sum(axis=1, keepdims=True) > 0, shares, fallback)
    change = shares * ((totals - values.sum(axis=1)) / shares.sum(axis=1))[:, None]
    return values + change, np.hypot(errors, change)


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
