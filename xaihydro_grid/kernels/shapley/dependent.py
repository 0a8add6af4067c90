"""Walks on which the absent features follow the present ones, as a Gaussian copula says they would.

A walk starts at a background row. As each feature takes the explained row's value, those that are still
absent move by their regression on what is new in it, and keep the background row's own residuals. One
elimination, in the walk's order, gives these regressions for all its steps and all rows.
"""

import numpy as np

from ..copula import Copula
from ..jit import Array, kernel
from ..margins import value_at
from .walks import Mixer, Mixing


def conditional(background: Array, rng: np.random.Generator) -> Mixing:
    """Fill absent features given the present ones, from a copula of the background's rows."""
    copula = Copula.of(background, rng)
    products, crossed = copula.products()
    copies = [np.flatnonzero(copula.source == k) for k in np.unique(copula.source[copula.source >= 0])]

    def along(partners: Array, steps: Array) -> Mixer:
        n_steps, steps = int(steps.max()), steps.copy()
        for columns in (columns for columns in copies if len(columns) > 1):
            steps[..., columns] = steps[..., columns].min(axis=-1, keepdims=True)  # one tells the rest
        distinct, route = np.unique(steps.reshape(-1, steps.shape[-1]), axis=0, return_inverse=True)
        orders = np.argsort(distinct, kind="stable")
        routes = route.reshape(steps.shape[:2]), orders, np.sort(distinct), _slopes(products, crossed, orders)
        starts = background[partners], copula.scores.T[partners], copula.latent.T[partners]

        def mixed(rows: Array) -> Array:
            result = np.empty(
                (len(rows), *steps.shape[:2], n_steps, rows.shape[1]), np.result_type(rows, background)
            )
            ends = rows.astype(result.dtype, order="C"), copula.margins.scores(rows).T.copy()
            _walk(*ends, *starts, *routes, copula.margins.table, result)
            return result

        return mixed

    return along


@kernel
def _slopes(products: Array, crossed: Array, orders: Array) -> Array:
    """As (order, j, k, 2), for the features at places j < k of each order: the slopes of k's score and
    of its latent value on the part of j's score that the features before j do not tell."""
    n_features = len(products)
    result = np.empty((len(orders), n_features, n_features, 2))
    for n in range(len(orders)):
        order, left = orders[n], result[n]
        for j in range(n_features):
            for k in range(n_features):
                left[j, k, 0], left[j, k, 1] = products[order[j], order[k]], crossed[order[j], order[k]]
        for j in range(n_features):
            variance = left[j, j, 0]
            for later in range(j + 1, n_features):
                slope = left[j, later, 0] / variance
                for k in range(later, n_features):
                    left[later, k, 0] -= slope * left[j, k, 0]
                    left[later, k, 1] -= slope * left[j, k, 1]
            for k in range(j, n_features):
                left[j, k, 0] /= variance
                left[j, k, 1] /= variance
    return result


@kernel
def _walk(
    rows: Array,
    scores: Array,
    partners: Array,
    partner_scores: Array,
    partner_latent: Array,
    route: Array,
    orders: Array,
    steps: Array,
    slopes: Array,
    table: Array,
    out: Array,
) -> None:
    """Fill (row, walk, twin, step, feature) ``out``. Each walk's ``route`` is its line of the next three."""
    n_features = rows.shape[1]
    news, shift = np.empty(n_features), np.empty(n_features)
    for walk in range(len(partners)):
        for twin in range(2):
            n = route[walk, twin]
            order = orders[n]
            for r in range(len(rows)):
                for k in range(n_features):
                    news[k], shift[k] = scores[r, order[k]] - partner_scores[walk, order[k]], 0.0
                n_present = 0
                for step in range(out.shape[3]):
                    while n_present < n_features and steps[n, n_present] <= step:
                        for k in range(n_present + 1, n_features):
                            news[k] -= slopes[n, n_present, k, 0] * news[n_present]
                            shift[k] += slopes[n, n_present, k, 1] * news[n_present]
                        n_present += 1
                    for k in range(n_present):
                        out[r, walk, twin, step, order[k]] = rows[r, order[k]]
                    for k in range(n_present, n_features):
                        column = order[k]
                        value = partners[walk, column]
                        if shift[k] != 0 and not np.isnan(value):
                            latent = partner_latent[walk, column] + shift[k]
                            value = value_at(latent, table, column)
                        out[r, walk, twin, step, column] = value
