"""Shapley values against a whole background, from pairs of a row and the donor that stood in for it.

Most of a pair's credit φ(t, s) is the row's own effect less the donor's, g(t) − h(s). Each donor serves
many rows, so h is fitted to all the pairs, and the donors that a row happened to get no longer matter. For
an additive model, no error is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..jit import Array

#: The donors' effects are fitted only if each served at least so many rows.
_FEWEST_SERVED = 4
#: Each round shrinks the fit's error about tenfold.
_ROUNDS = 12


class Pairs(NamedTuple):
    """No row and no donor occurs twice."""

    rows: Array
    donors: Array
    #: As (pair, player).
    credits: Array
    #: The number of pairs that each stands for.
    weight: float

    def reversed(self) -> "Pairs":
        """A walk from a donor to its row, taken backwards, explains the donor."""
        return Pairs(self.donors, self.rows, -self.credits, self.weight)


#: Independent draws from one part of all possible pairs. If there is only one draw, it is exact.
Stratum = Sequence[Sequence[Pairs]]


def mean_credits(
    strata: Sequence[Stratum], n_rows: int, outcomes: Array, sampled: bool
) -> tuple[Array, Array]:
    """Each row's mean credit over all its donors, and the standard error, as (row, player) arrays.

    ``outcomes`` are the donors' predictions.
    """
    every = [pairs for stratum in strata for draw in stratum for pairs in draw]
    n_donors, n_players = len(outcomes), every[0].credits.shape[1]
    by_row, by_donor = np.zeros((n_rows, n_players)), np.zeros((n_donors, n_players))
    for rows, donors, credits, weight in every:
        by_row[rows] += weight * credits
        np.add.at(by_donor, donors, weight * credits)
    weights = pair_weights(every, n_rows, n_donors)
    of_row, of_donor = weights.sum(axis=1)[:, None], weights.sum(axis=0)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        g, h, spent = by_row / of_row, np.zeros_like(by_donor), 0.0
        served = np.bincount(weights.indices, minlength=n_donors)
        if sampled and served.min() >= _FEWEST_SERVED:
            spent = float(np.mean(1 / served))
            for _ in range(_ROUNDS):
                h = (weights.T @ g - by_donor) / of_donor
                g = (by_row + weights @ h) / of_row
        elif sampled:  # each player's effect is taken as a fixed share of the donor's prediction
            centred = (outcomes - outcomes.mean())[:, None]
            met = weights @ centred / of_row
            spread = (of_donor * centred**2).sum() - np.nansum(of_row * met**2)
            h = centred * np.nan_to_num(
                (np.nansum(by_row * met, axis=0) - (by_donor * centred).sum(axis=0)) / spread,
                posinf=0,
                neginf=0,
            )
            g = (by_row + weights @ h) / of_row
        variance = np.zeros_like(g)
        for stratum in (each for each in strata if len(each) > 1):
            left = np.zeros((len(stratum), *g.shape))
            for own, draw in zip(left, stratum, strict=True):
                for rows, donors, credits, weight in draw:
                    own[rows] += weight * (credits + h[donors] - g[rows])
            variance += len(stratum) * left.var(axis=0, ddof=1)
        return g - h.mean(axis=0), np.sqrt(variance) / (of_row * (1 - spent))


def pair_weights(every: Sequence[Pairs], n_rows: int, n_donors: int) -> sparse.csr_array:
    weights = np.repeat([pairs.weight for pairs in every], [len(pairs.rows) for pairs in every])
    rows, donors = (np.concatenate([pairs[side] for pairs in every]) for side in (0, 1))
    return sparse.csr_array((weights, (rows, donors)), shape=(n_rows, n_donors))
