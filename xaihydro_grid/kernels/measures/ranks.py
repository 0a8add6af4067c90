"""Ranks and correlations of several series with a target. Arrays are (series, row), the target last."""

import numpy as np

from ..jit import Array, kernel

_DIGIT_BITS = 6
_FAN = 1 << _DIGIT_BITS
#: Directions with less variance than this are exact collinearity, up to rounding.
_COLLINEAR = 1e-10


def standardise(series: Array) -> Array:
    """Centre each series and give it length one, so that dot products are correlations. Constants give 0."""
    centred = series - series[:, :1]  # exactly zero for a constant, whose mean may be rounded
    centred -= centred.mean(axis=1, keepdims=True)
    length = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    centred *= 1 / np.where(length > 0, length, np.inf)[:, None]
    return centred


def regression(standardised: Array) -> tuple[Array, Array]:
    """The least-squares coefficients of the target on the others, and their inverse correlation matrix.

    Exact copies share their coefficient.
    """
    products = standardised @ standardised.T
    varies = products.diagonal()[:-1] > 0
    values, vectors = np.linalg.eigh(products[:-1, :-1])
    vectors = vectors * varies[:, None]
    inverse = vectors / np.where(values > _COLLINEAR, values, np.inf) @ vectors.T
    return inverse @ products[:-1, -1], inverse


@kernel
def average_ranks(series: Array, order: Array) -> Array:
    """Ranks from 1, given each series' sorting order. Ties share the mean of their ranks."""
    ranks = np.empty(series.shape)
    n = series.shape[1]
    for s in range(len(series)):
        values, rows, out = series[s], order[s], ranks[s]
        start = 0
        for stop in range(1, n + 1):
            if stop == n or values[rows[stop]] != values[rows[start]]:
                for position in range(start, stop):
                    out[rows[position]] = (start + stop + 1) / 2
                start = stop
    return ranks


@kernel
def kendall_tau(ranks: Array, order: Array) -> Array:
    """Kendall's tau-b of each series with the target.

    Rows are visited in the series' order and counted by the target's rank in a wide tree, whose nodes hold
    running totals: a look-up is one load a level, and an insertion one vector addition a level.
    Indices are unsigned, or the test for negative ones would keep that addition from vectorising.
    """
    n = ranks.shape[1]
    levels = 1
    while n >> (_DIGIT_BITS * levels):
        levels += 1
    tau = np.zeros(len(ranks) - 1)
    target, keys = ranks[-1].astype(np.uint32), np.empty(n, np.uint32)
    for s in range(len(tau)):
        below, equal = np.zeros((levels, n + _FAN), np.int32), np.zeros(n + 1, np.int32)
        rank, rows = ranks[s], order[s]
        for position in range(n):
            keys[position] = target[rows[position]]
        balance = untied = untied_in_target = start = 0
        for stop in range(1, n + 1):
            if stop < n and rank[rows[stop]] == rank[rows[start]]:
                continue
            for position in range(start, stop):  # tied rows are all compared before any is counted
                node = np.uint64(keys[position])
                balance += equal[node] - start
                for level in range(levels):
                    balance += 2 * below[level, node]
                    node >>= np.uint64(_DIGIT_BITS)
            for position in range(start, stop):
                node = np.uint64(keys[position])
                untied_in_target += position - equal[node]
                equal[node] += 1
                for level in range(levels):
                    first = node & ~np.uint64(_FAN - 1)
                    digit = np.int32(node - first)
                    for child in range(_FAN):
                        below[level, first + np.uint64(child)] += np.int32(child) > digit
                    node >>= np.uint64(_DIGIT_BITS)
            untied += start * (stop - start)
            start = stop
        if untied and untied_in_target:
            tau[s] = balance / np.sqrt(float(untied) * untied_in_target)
    return tau
