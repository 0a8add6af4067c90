"""SHAP of a model with memory. An absent player takes its history from the record, shifted round in time.

One run of the model, for one shift and one coalition, then serves every row at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.batches import HELD_VALUES, batches
from ..kernels.jit import Array
from ..kernels.shapley.coalitions import every_coalition, shapley_of
from ..kernels.shapley.donors import Pairs, Stratum, mean_credits, pair_weights
from ..kernels.shapley.walks import adding_up, random_orders, walk_coalitions, walk_credits
from ..models.histories import History
from .cell import Cell, Setup

#: The most credits (times by draws by players) that one cell may hold.
MAX_CREDITS = 2**28
_FEWEST_DRAWS = 2


def check_histories(setup: Setup, background: str, credits_a_row: int) -> None:
    assert setup.model is not None
    if background == "global":
        raise ValueError(
            'The rows of background="global" have no histories, which a model with memory needs. '
            "Give a reference catchment's predictors as the background instead."
        )
    if background == "season" and (
        len(years := setup.anniversaries) < 2 or setup.steps[-1] < years[1] + setup.model.memory
    ):
        raise ValueError(
            'background="season" takes histories from other years, and this record has only one.'
        )
    if credits_a_row * setup.n_times > MAX_CREDITS:
        raise ValueError(
            f"SHAP would hold {credits_a_row * setup.n_times:,} credits for a cell (times × nsim × players); "
            f'the limit is {MAX_CREDITS:,}. Use groups="driver", a lower nsim or a shorter record.'
        )


def history_shapley(cell: Cell, background: str, players: Array, n_pairs: int | None) -> tuple[Array, ...]:
    """Values, base, prediction and standard errors for the cell's rows. Without ``n_pairs``, exact values."""
    assert cell.history is not None
    history, chosen = cell.history, cell.history.at(cell.times)
    record = history.at(cell.record_times)
    wanted, donor = record if history.along else chosen, cell.reference_history or history
    game = _Game(
        history,
        wanted,
        donor,
        record if donor is history else donor.at(cell.reference_times),
        players,
        cell.setup.anniversaries if background == "season" else None,
    )
    prediction = history.predict(wanted)
    values, errors = np.zeros((2, len(wanted), players.max() + 1))
    base = prediction
    if len(game.active):
        values[:, game.active], errors[:, game.active], base = game.play(n_pairs, cell.rng)
    return tuple(each[np.searchsorted(wanted, chosen)] for each in (values, base, prediction, errors))


@dataclass(eq=False)
class _Game:
    history: History
    wanted: Array
    donor: History
    #: The positions in ``donor`` of the background's rows.
    background: Array
    players: Array
    #: For shifts by whole years: the steps to the same date in each later one, to beyond the record's end.
    anniversaries: Array | None

    @cached_property
    def active(self) -> Array:
        """The players that vary. Static attributes cost no runs."""
        first = self.history.rows[0]
        varies = (self.history.rows != first).any(axis=0) | (self.donor.rows != first).any(axis=0)
        return np.unique(self.players[varies])

    @cached_property
    def is_mutual(self) -> bool:
        """Whether each pair explains its donor too, so that half of the shifts give all the pairs."""
        is_whole = self.donor is self.history and len(self.wanted) == len(self.background)
        return is_whole and self.anniversaries is None

    def play(self, n_pairs: int | None, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        shifts, n_active = self._shifts(), len(self.active)
        takes_all = (
            n_pairs is None or self.anniversaries is not None or len(shifts) * _FEWEST_DRAWS <= n_pairs
        )
        parts = np.array_split(shifts, max(1, len(shifts)) if takes_all else (n_pairs or 0) // _FEWEST_DRAWS)
        n_draws = max(_FEWEST_DRAWS, (n_pairs or 0) // len(parts))
        strata: list[Stratum]
        if n_pairs is None or (takes_all and 2 ** (n_active - 1) <= n_draws * n_active):
            strata = [[draw] for draw in self._draws(shifts, np.ones(len(shifts)), None)]
        else:
            drawn = np.concatenate([rng.choice(part, n_draws) for part in parts])
            weights = np.repeat([len(part) / n_draws for part in parts], n_draws)
            draws = list(self._draws(drawn, weights, random_orders(rng, len(drawn), n_active)))
            strata = [draws[k : k + n_draws] for k in range(0, len(draws), n_draws)]
        if self.donor is self.history:  # each row is one of its own donors, for nothing
            rows = np.arange(len(self.wanted))
            strata.append(
                [[Pairs(rows, self._donor_number[self.wanted], np.zeros((len(rows), n_active)), 1)]]
            )

        sizes, outcomes = (len(self.wanted), len(self.background)), self.donor.predict(self.background)
        base = np.full(len(self.wanted), outcomes.mean())
        if self.anniversaries is not None:
            met = pair_weights([pairs for each in strata for draw in each for pairs in draw], *sizes)
            base = np.where(np.diff(met.indptr) > 1, met @ outcomes / met.sum(axis=1), np.nan)
        values, errors = mean_credits(strata, len(self.wanted), outcomes, sampled=not takes_all)
        return *adding_up(values, errors, self.history.predict(self.wanted) - base), base

    @cached_property
    def _donor_number(self) -> Array:
        """Each position's place in the background, or -1. The last entry serves the position -1."""
        numbers = np.full(len(self.donor.rows) + 1, -1, np.int32)
        numbers[self.background] = np.arange(len(self.background))
        return numbers

    def _shifts(self) -> Array:
        """Those that pair any row with another of the background."""
        if self.anniversaries is not None:
            return self.anniversaries[1:-1]
        size = len(self.donor.rows)
        rows, donors = (
            np.fft.rfft(np.bincount(each % size, minlength=size)) for each in (self.wanted, self.background)
        )
        (shifts,) = (np.fft.irfft(rows.conj() * donors, size) > 0.5).nonzero()
        shifts = shifts[shifts > 0] if self.donor is self.history else shifts
        return shifts[2 * shifts <= size] if self.is_mutual else shifts

    def _shifted(self, shifts: Array) -> Array:
        """The donor of each position, as (shift, position); -1 where that time is missing."""
        if self.anniversaries is None:
            return (np.arange(len(self.history.rows)) + shifts[:, None]) % len(self.donor.rows)
        position = np.full(self.anniversaries[-1], -1)
        position[self.history.steps] = np.arange(len(self.history.steps))
        return position[(self.history.steps + shifts[:, None]) % len(position)]

    def _draws(self, shifts: Array, weights: Array, orders: Array | None) -> Iterator[list[Pairs]]:
        """The pairs of each shift, from a walk and its twin or, without ``orders``, from every coalition."""
        n_active, last = len(self.active), self.history.predict(self.wanted)
        if orders is None:
            present = np.broadcast_to(
                every_coalition(n_active)[:-1], (len(shifts), 2**n_active - 1, n_active)
            )
        else:
            between = walk_coalitions(orders).reshape(len(shifts), -1, n_active)
            present = np.concatenate([np.zeros((len(shifts), 1, n_active), bool), between], axis=1)
        column_of = np.searchsorted(self.active, self.players).clip(max=n_active - 1)
        for part in batches(len(shifts), len(self.history.rows) * present.shape[1], HELD_VALUES // 4):
            donors = self._shifted(shifts[part])
            worths = self.history.predict_mixed(
                self.wanted, self.donor.rows, donors, present[part][..., column_of]
            )
            for k, worth in enumerate(worths.swapaxes(0, 1), part.start):
                # Where the shifted record wraps round or has a gap, donors are still warming up.
                numbers = self._donor_number[donors[k - part.start, self.wanted]]
                rows = np.flatnonzero(numbers >= 0).astype(np.int32)
                if not len(rows):
                    credits = np.empty((0, n_active))
                elif orders is None:
                    credits = shapley_of(np.column_stack([worth, last])[rows])
                else:
                    walked = worth[rows, 1:].reshape(len(rows), 2, n_active - 1)
                    credits = walk_credits(worth[rows, 0], walked, last[rows], orders[k])
                # A shift by half the record is its own reverse.
                pairs = Pairs(rows, numbers[rows], credits, weights[k])
                both = self.is_mutual and 2 * shifts[k] != len(self.donor.rows)
                yield [pairs, pairs.reversed()] if both else [pairs]
