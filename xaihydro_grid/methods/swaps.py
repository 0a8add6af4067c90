"""Predictions with a group of features taken from other rows: whole, or only what the rest does not tell."""

from dataclasses import dataclass

import numpy as np

from ..kernels.copula import Copula
from ..kernels.jit import Array
from ..models.base import Groups, Predictor
from .cell import Cell


@dataclass(frozen=True, eq=False)
class Swaps:
    cell: Cell
    groups: Groups
    #: For conditional swaps: the rows' copula, and the part of each feature that moves, as (feature, row).
    copula: Copula | None = None
    residuals: Array | None = None

    @classmethod
    def of(cls, cell: Cell, groups: Groups, conditional: bool) -> "Swaps":
        if not conditional:
            return cls(cell, groups)
        copula = Copula.of(cell.X, cell.rng)
        return cls(cell, groups, copula, copula.residuals(groups, copula.scores, copula.latent))

    @property
    def width(self) -> int:
        """The values that are held for each row and donor."""
        return self.cell.X.shape[1] if self.copula else len(self.groups)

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
