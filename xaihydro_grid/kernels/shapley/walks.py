"""Sampled Shapley values of any function, from walks that swap in one feature at a time.

Each walk goes from a background row to the explained row in a random order, and its twin in the
reverse order (Štrumbelj and Kononenko 2014).
"""

from collections.abc import Callable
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

#: From explained rows to the rows between the ends of some walks, as (row, walk, twin, step, feature).
Mixer = Callable[[Array], Array]
#: How absent features are filled. It gives the `Mixer` of the walks that start at some positions in the
#: background, and swap the features in at these (walk, twin, feature) steps.
Mixing = Callable[[Array, Array], Mixer]


def random_orders(rng: np.random.Generator, count: int, n_players: int, tiers: Array | None = None) -> Array:
    """(walk, twin, player): the step at which each player is swapped in. Lower ``tiers`` come first."""
    orders = rng.permuted(np.tile(np.arange(n_players), (count, 1)), axis=1)
    both = np.stack([orders, n_players - 1 - orders], axis=1)
    return both if tiers is None else (both + tiers * n_players).argsort().argsort()


def walk_coalitions(orders: Array) -> Array:
    """Who is present between the ends of walks and their twins, as (..., twin, step, player)."""
    return orders[..., None, :] <= np.arange(orders.max())[:, None]


def swapped(rows: Array, partners: Array, orders: Array) -> Array:
    """The rows between ``partners`` and ``rows``, which broadcast, as (..., twin, step, feature)."""
    return np.where(walk_coalitions(orders), rows[..., None, None, :], partners[..., None, None, :])


def interventional(background: Array) -> Mixing:
    """Absent features keep the background row's values."""
    return lambda partners, steps: lambda rows: swapped(rows[:, None], background[partners], steps)


def predict_each(predict: Predict, rows: Array) -> Array:
    """Predict rows that have any leading axes, even empty ones."""
    flat = rows.reshape(-1, rows.shape[-1])
    return predict(flat).reshape(rows.shape[:-1]) if rows.size else np.empty(rows.shape[:-1])


def walk_credits(first: Array, between: Array, last: Array, orders: Array) -> Array:
    """Each player's change in a value along a walk, averaged with the twin, as (..., player)."""
    ends = [np.broadcast_to(end[..., None, None], (*between.shape[:-1], 1)) for end in (first, last)]
    changes = np.diff(between, prepend=ends[0], append=ends[1])
    credits = np.take_along_axis(changes, np.broadcast_to(orders, changes.shape), axis=-1)
    return (credits[..., 0, :] + credits[..., 1, :]) / 2


class Game(NamedTuple):
    predict: Predict
    mixing: Mixing
    #: The number of each feature's player, and each player's tier if some must come before others.
    players: Array
    tiers: Array | None = None


class Predicted(NamedTuple):
    rows: Array
    predictions: Array


def sampled_shapley(
    game: Game,
    explained: Predicted,
    background: Predicted,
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
    rows, n_players, size = explained.rows, int(game.players.max()) + 1, len(background.rows)
    source = np.tile(np.arange(size), -(-n_pairs // size))
    partners, start = background.rows[source], background.predictions[source]
    orders = random_orders(rng, len(source), n_players, game.tiers)
    n_anchors = min(_ANCHORS, _ANCHOR_BUDGET * len(rows) * n_pairs // len(source))
    outcome = _standardised(start[:, None])[:, : int(not n_anchors)]
    scores = np.hstack([_standardised(partners), outcome * np.sqrt(rows.shape[1])])
    sample = _balanced_sample(scores, n_pairs, rng)
    values_a_walk = 2 * n_players * rows.shape[1]

    def along(walks: Array) -> Callable[[Predicted, Array | slice], Array]:
        mixed = game.mixing(source[walks], orders[walks][..., game.players])

        def credits(ends: Predicted, chosen: Array | slice) -> Array:
            between = predict_each(game.predict, mixed(ends.rows[chosen]))
            return walk_credits(start[walks], between, ends.predictions[chosen, None], orders[walks])

        return credits

    correction = np.zeros((n_pairs, n_players))
    if n_anchors:
        anchors, every = rng.permutation(size)[:n_anchors], np.arange(len(source))
        parts = batches(len(source), n_anchors * values_a_walk)
        control = np.hstack([along(every[part])(background, anchors) for part in parts]).mean(axis=0)
        correction = control.mean(axis=0) - control[sample]
    # A regression on the background rows removes what little imbalance is left, and tells the error.
    affordable = (s for s in (scores, outcome) if n_pairs >= 2 * (s.shape[1] + 1))
    drawn = next(affordable, scores[:, :0])[sample]
    imbalance = drawn.mean(axis=0)
    slopes = np.linalg.pinv(drawn - imbalance, rtol=1e-4)
    weights = 1 / n_pairs - imbalance @ slopes
    noise = np.square(weights).sum() / (n_pairs - 1 - np.trace(slopes @ (drawn - imbalance)))
    values, errors = np.empty((2, len(rows), n_players))
    sampled = [along(sample[part]) for part in batches(n_pairs, values_a_walk)]
    for part in batches(len(rows), n_pairs * values_a_walk):
        estimates = np.hstack([credits(explained, part) for credits in sampled]) + correction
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
