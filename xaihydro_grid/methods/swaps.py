"""Predictions with a group of features taken from other rows: whole, or only what the rest does not tell."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..kernels.copula import Copula, Residuals
from ..kernels.jit import Array
from ..kernels.measures.departures import Record
from ..models.base import Groups, Predictor
from ..models.histories import History
from .cell import Cell


@dataclass(frozen=True, eq=False)
class Swaps:
    cell: Cell
    groups: Groups
    #: For conditional swaps: the rows' copula, and the part of each feature that moves.
    copula: Copula | None = None
    residuals: Residuals | None = None

    @classmethod
    def of(cls, cell: Cell, groups: Groups, conditional: bool) -> "Swaps":
        if cell.history:
            return HistorySwaps(cell, groups)
        if not conditional:
            return cls(cell, groups)
        copula = Copula.of(cell.X, cell.rng)
        return cls(cell, groups, copula, copula.residuals(groups, copula.scores, copula.latent))

    @property
    def width(self) -> int:
        """The values that are held for each row and donor."""
        return self.cell.X.shape[1] if self.copula else len(self.groups)

    def shuffles(self, count: int) -> Array:
        """Donors for `predict`: each row itself, and then so many random ones."""
        donors = np.tile(np.arange(len(self.cell.X), dtype=np.int32), (1 + count, 1))
        self.cell.rng.permuted(donors[1:], axis=1, out=donors[1:])
        return donors.T

    def nearby_years(self, records: Mapping[int, Record]) -> Array:
        """Donors from the same time of other years, given the record that starts at each first row."""
        return np.vstack([first + record.nearby_years for first, record in records.items()])

    def predict(self, donors: Array) -> Array:
        """As (row, donor, group), for the positions of each row's donors."""
        cell, copula, residuals = self.cell, self.copula, self.residuals
        if copula is None or residuals is None:
            return cell.predict_replaced(cell.X, donors[..., None], self.groups)

        def redrawn(model: Predictor, index: Array) -> Array:
            pool = copula.redrawn(cell.X, residuals, index, donors[index].astype(np.int32))
            own = np.arange(len(index) * donors.shape[1], dtype=np.int32).reshape(len(index), -1, 1)
            return model.predict_replaced(cell.rows(index), pool.reshape(own.size, -1), own, self.groups)

        return cell.each_model(redrawn)


class HistorySwaps(Swaps):
    """For a model with memory. Donors are given for all the history's rows, and keep their order in time."""

    @property
    def history(self) -> History:
        assert self.cell.history is not None
        return self.cell.history

    def shuffles(self, count: int) -> Array:
        """Shifts round the record. All rows share a shift's season, so they are spread over the year."""
        size, rng = len(self.history.rows), self.cell.rng
        year = min(size, self.cell.setup.steps_per_year or size)
        years = rng.integers(int(size / year), size=count) + (np.arange(count) + rng.random(count)) / count
        return (np.arange(size)[:, None] + [0, *np.maximum(years * year, 1).astype(int)]) % size

    def nearby_years(self, records: Mapping[int, Record]) -> Array:
        return self.cell.setup.timing.record(self.history.times).nearby_years

    def predict(self, donors: Array) -> Array:
        history, kept = self.history, np.ones((donors.shape[1], len(self.groups), self.cell.X.shape[1]), bool)
        for g, columns in enumerate(self.groups):
            kept[:, g, columns] = False
        own = np.broadcast_to(self.cell.prediction[:, None, None], (len(self.cell.X), *kept.shape[:2])).copy()
        # Static attributes and the rows themselves need no run.
        moves = ~kept[0][:, (history.rows != history.rows[0]).any(axis=0)].all(axis=1)
        wanted = history.at(self.cell.times)
        own[:, 1:, moves] = history.predict_mixed(wanted, history.rows, donors.T[1:], kept[1:, moves])
        return own
