"""Exact Shapley values of any function, by enumerating every coalition of features."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from scipy import special

from ..batches import batches
from ..jit import Array

Predict = Callable[[Array], Array]

MAX_FEATURES = 16


def check_enumerable(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"Exact values for this model would enumerate all 2^{n_features} coalitions of {n_features} "
            f"features; the limit is {MAX_FEATURES} features. Use sampled SHAP, or a tree or linear model."
        )


def every_coalition(n_players: int) -> Array:
    """Who is present, as (coalition, player)."""
    check_enumerable(n_players)
    return np.indices((2,) * n_players, dtype=bool).reshape(n_players, -1).T


def shapley_of(worth: Array) -> Array:
    """(row, player), from each row's worth of `every_coalition`."""
    n_players = worth[0].size.bit_length() - 1
    worth = worth.reshape(-1, *(2,) * n_players)
    return np.stack([_weighted_sum(np.diff(worth, axis=1 + j)) for j in range(n_players)], axis=1)


def shapley(predict: Predict, rows: Array, background: Array, players: Array) -> Array:
    """(row, player), where ``players`` numbers the player of each feature."""
    return np.vstack([shapley_of(worth) for _, worth in _worths(predict, rows, background, players)])


def interactions(predict: Predict, rows: Array, background: Array) -> Array:
    """(row, feature, feature), with each pair's interaction split evenly and nothing on the diagonal."""
    n_features = rows.shape[1]
    result = np.zeros((len(rows), n_features, n_features))
    for part, worth in _worths(predict, rows, background, np.arange(n_features)):
        for i, j in combinations(range(n_features), 2):
            joint = _weighted_sum(np.diff(np.diff(worth, axis=1 + i), axis=1 + j))
            result[part, i, j] = result[part, j, i] = joint / 2
    return result


def _weighted_sum(effects: Array) -> Array:
    """Average effects over the coalitions of the other features, as a random order would meet them."""
    effects = effects.reshape(len(effects), -1)
    n_others = effects.shape[1].bit_length() - 1
    size = np.bitwise_count(np.arange(effects.shape[1])).astype(int)
    return (effects * special.beta(size + 1, n_others - size + 1)).sum(axis=1)


def _worths(
    predict: Predict, rows: Array, background: Array, players: Array
) -> Iterator[tuple[slice, Array]]:
    """For batches of rows, each coalition's mean prediction, with one absent/present axis a player."""
    n_features, n_players = rows.shape[1], int(players.max()) + 1
    present = every_coalition(n_players)[:, players]
    for part in batches(len(rows), len(present) * background.size):
        some = rows[part, None, None]
        worth = np.empty((len(some), len(present)))
        for chosen in batches(len(present), len(some) * background.size):
            mixed = np.where(present[chosen, None], some, background)
            worth[:, chosen] = predict(mixed.reshape(-1, n_features)).reshape(mixed.shape[:3]).mean(axis=2)
        yield part, worth.reshape(-1, *(2,) * n_players)
