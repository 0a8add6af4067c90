"""The mean Shapley values of some rows against others, without each row's own values."""

import numpy as np

from ..batches import batches
from ..jit import Array
from .coalitions import Predict
from .walks import Predicted, predict_each, random_orders, swapped, walk_credits

#: A standard error needs about so many draws, however few rows are explained.
_FEWEST_DRAWS = 8


def mean_shapley_draws(
    predict: Predict, explained: Predicted, background: Predicted, n_pairs: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Independent, unbiased estimates as (draw, feature), for about ``n_pairs`` walks and twins a row.

    A draw lays each set of rows along the same line, in random order, and walks between those that overlap,
    weighted by their overlap. Every row of both then has its due weight, so each draw adds up to the change
    in the mean prediction, and an additive model is left with no error. Also gives the mean size of
    each feature's credits.
    """
    (n, n_features), m = explained.rows.shape, len(background.rows)
    cuts = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    weights = np.diff(cuts) / (n * m)
    draws = np.zeros((max(min(n_pairs, _FEWEST_DRAWS), n_pairs * n // len(weights)), n_features))
    sizes = np.zeros(n_features)
    for some in batches(len(draws), len(weights) * 2 * n_features**2):
        ends, starts = (
            rng.permuted(np.tile(np.arange(size), (len(draws[some]), 1)), axis=1)[:, cuts[:-1] // other]
            for size, other in ((n, m), (m, n))
        )
        for part in batches(len(weights), len(ends) * 2 * n_features**2):
            end, start = ends[:, part], starts[:, part]
            orders = random_orders(rng, end.size, n_features)
            orders = orders.reshape(*end.shape, *orders.shape[1:])
            between = predict_each(predict, swapped(explained.rows[end], background.rows[start], orders))
            credits = walk_credits(background.predictions[start], between, explained.predictions[end], orders)
            draws[some] += weights[part] @ credits
            sizes += weights[part] @ abs(credits).sum(axis=0)
    return draws, sizes / len(draws)
