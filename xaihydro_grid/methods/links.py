"""Does a feature help a model beyond season and trend?

Its values from the same time of nearby years keep both. So the prediction, less the mean prediction with
those values, is what the feature's weather adds. If that is of any use, it goes with the part of the target
that the model misses without the feature. The test is that of their correlation.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from ..kernels.jit import Array
from ..kernels.measures.departures import MIN_FREEDOM, VALUES_A_TERM, Record
from ..kernels.measures.ranks import standardise
from ..kernels.measures.shifts import correlation_t, to_length_one
from .cell import JACKKNIFE_GROUPS, Cell
from .swaps import Swaps

#: A conditional test allows for curves in so many other features, which bend at these normal scores.
_CLOSEST, _KNOTS = 3, (-0.8, 0.0, 0.8, 1.6)
_VALUES_A_BLOCK, _FEWEST_BLOCKS = 3, 3


def varies_in_time(swaps: Swaps) -> Array:
    """For each group, whether any of its features changes within a cell."""
    cell, rows = swaps.cell, swaps.cell.X
    changes = (rows[1:] != rows[:-1]) & ~(np.isnan(rows[1:]) & np.isnan(rows[:-1]))
    varies = (changes[np.diff(cell.pooled.cells) == 0] if cell.pooled else changes).any(axis=0)
    return np.array([varies[list(columns)].any() for columns in swaps.groups])


def early_donors(swaps: Swaps) -> Array | None:
    """The test's donors, if they can go through the model together with the shuffles, which is quicker."""
    cell = swaps.cell
    if swaps.copula or cell.history or cell.setup.in_sample is not None:
        return None
    return swaps.nearby_years(_records(cell))


def link_p(swaps: Swaps, without: Array, added: Array | None = None) -> Array:
    """One-sided p-values, given the mean prediction with each group shuffled, as (row, group).

    ``added`` is the prediction less its mean with the `early_donors`, if that is known.
    """
    cell, records = swaps.cell, _records(swaps.cell)
    if (freedom := sum(record.freedom for record in records.values())) < MIN_FREEDOM:
        return np.full(len(swaps.groups), np.nan)
    if copula := swaps.copula:
        # Seasons may tie two features together more, or less, than their weather does.
        weather = (_departures(values, records) for values in (copula.scores, copula.latent))
        swaps = replace(swaps, residuals=copula.residuals(swaps.groups, *weather))
    if added is None:
        nearby = swaps.nearby_years(records)
        predictions = swaps.predict(np.column_stack([np.arange(len(nearby)), nearby]))
        added = (predictions[:, :1] - predictions[:, 1:]).mean(axis=1)
    added, missed = np.ascontiguousarray(added.T), np.ascontiguousarray(cell.target - without.T)
    added, missed = (_departures(standardise(values), records) for values in (added, missed))
    if copula:
        freedom -= _remove_the_others(swaps, records, without, added, missed, freedom)
    added, missed = to_length_one(added), to_length_one(missed)
    t, effective = (
        _pooled_t(cell, records, added, missed) if cell.pooled else correlation_t(added, missed, freedom)
    )
    assert cell.fitted is not None
    return np.where(added.any(axis=1), stdtr(effective, -t / np.sqrt(cell.fitted.variance_inflation)), 1.0)


def _remove_the_others(
    swaps: Swaps, records: dict[int, Record], without: Array, added: Array, missed: Array, freedom: int
) -> int:
    """Take from both series what the other features tell of them, and count the terms that this spends.

    No copula is exact, so the draws leave a trace of the others. It would pass for a link only if these
    curves missed it too (Shah and Peters 2020).
    """
    assert swaps.copula is not None
    scores, closeness = swaps.copula.scores, np.abs(swaps.copula.correlation)
    values = np.nan_to_num(swaps.cell.X.T.astype(float), posinf=0, neginf=0)
    bent = np.stack([values, scores, *(np.maximum(scores - knot, 0) for knot in _KNOTS)], axis=1)
    bent = standardise(bent.reshape(-1, len(without))).reshape(bent.shape)
    curves, spent = [_departures(each, records) for each in bent], 0
    for g, (columns, predicted) in enumerate(
        zip(map(list, swaps.groups), standardise(without.T), strict=True)
    ):
        order = np.argsort(-closeness[columns].max(axis=0), kind="stable")
        closest = [column for column in order if column not in columns][:_CLOSEST]
        # The model knows how the others act together, so its prediction stands in for their interactions.
        joint = np.vstack([predicted, *bent[closest[:1]] * predicted, predicted**2])
        joint = _departures(standardise(joint), records)
        terms = np.vstack([joint[0], *(curves[column] for column in closest), joint[1:]])
        terms = terms[: freedom // VALUES_A_TERM]
        inverse = np.linalg.pinv(terms @ terms.T, 1e-9, hermitian=True)
        for series in (added[g], missed[g]):
            series -= terms @ series @ inverse @ terms
        spent = max(spent, len(terms))
    return spent


def _records(cell: Cell) -> dict[int, Record]:
    """The record of each cell that gave rows, by the position of its first."""
    firsts = np.unique(cell.pooled.cells, return_index=True)[1].tolist() if cell.pooled else [0]
    return dict(zip(firsts, map(cell.setup.timing.record, np.split(cell.times, firsts[1:])), strict=True))


def _departures(series: Array, records: dict[int, Record]) -> Array:
    return np.hstack(
        [
            record.departures(series[:, first : first + len(record.phases)])
            for first, record in records.items()
        ]
    )


def _pooled_t(cell: Cell, records: dict[int, Record], added: Array, missed: Array) -> tuple[Array, Array]:
    """The sum of the departures' products, over its error among blocks of time and groups of places."""
    repeated = cell.only(np.concatenate([record.repeats for record in records.values()]) > 0)
    # Blocks that are short beside the memory of the products would not be independent. Even long ones
    # share a little with their neighbours, for which the variance is widened.
    memory = np.prod(
        [np.einsum("ij,ij->i", s[:, 1:], s[:, :-1]).clip(0, 0.999) for s in (added, missed)], axis=0
    )
    independent = len(np.unique(repeated.times)) * (1 - memory) / (1 + memory)
    t, freedom = np.full((2, len(added)), np.nan)
    for g, count in enumerate(np.clip(independent // _VALUES_A_BLOCK, _FEWEST_BLOCKS, JACKKNIFE_GROUPS)):
        products, partitions = added[g] * missed[g], repeated.jackknife_groups(int(count))
        sums = [np.bincount(groups, products - products.mean()) for groups in partitions]
        if variance := sum(len(each) * each.var(ddof=1) for each in sums):
            t[g], freedom[g] = products.sum() / np.sqrt(variance * (1 + memory[g])), min(map(len, sums)) - 1
    return t, freedom
