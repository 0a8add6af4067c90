"""What every fitted model can do. Trees and linear models override these with faster, exact forms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..kernels import coalitions
from ..kernels.batches import batches
from ..kernels.jit import Array

Groups = Sequence[Sequence[int]]

NO_MISSING = 'This model does not accept missing values. Leave out missing="model" to skip such rows.'


@dataclass(frozen=True)
class Traits:
    """What is known of a model before any cell is computed."""

    kind: Literal["trees", "linear", "black box"] = "black box"
    link: str = "identity"
    classifier: bool = False
    #: The columns that the model reads as classes rather than amounts.
    categorical: tuple[int, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether Shapley values come in closed form."""
        return self.kind != "black box"


class Predictor(ABC):
    """A fitted function from rows of features to one number each. It never changes once made."""

    @property
    def traits(self) -> Traits:
        return Traits()

    @property
    def margin(self) -> "Predictor":
        """The same model on its link scale, where trees and linear terms add up."""
        return self

    @abstractmethod
    def predict(self, rows: Array) -> Array:
        """One float64 per row, in the target's units or as a probability."""

    def predict_replaced(self, rows: Array, pool: Array, donors: Array, groups: Groups) -> Array:
        """Predict each row with one group of features at a time taken from other rows.

        Parameters
        ----------
        rows : (row, feature) array
        pool : (donor, feature) array
            The rows that give the new values.
        donors : (row, alternative, group) integer array
            Positions in ``pool``. The last axis may have length one, to serve all groups.
        groups : sequence of sequences of int
            The columns that are replaced together. Groups do not overlap.

        Returns
        -------
        (row, alternative, group) float64 array
        """
        n_alternatives, n_features = donors.shape[1], rows.shape[1]
        result = np.empty((len(rows), n_alternatives, len(groups)))
        donors = np.broadcast_to(donors, result.shape)
        for part in batches(len(rows), n_alternatives * n_features):
            for g, columns in enumerate(map(list, groups)):
                changed = np.repeat(rows[part, None], n_alternatives, axis=1)
                changed[..., columns] = pool[:, columns][donors[part, :, g]]
                result[part, :, g] = self.predict(changed.reshape(-1, n_features)).reshape(-1, n_alternatives)
        return result

    def shapley(self, rows: Array, background: "Background") -> Array:
        """Exact Shapley values, as a (row, feature) array."""
        return coalitions.shapley(self.predict, rows, background.required_rows())

    def interactions(self, rows: Array, background: "Background") -> Array:
        """Half of each pair's Shapley interaction, as (row, feature, feature) with an empty diagonal."""
        return coalitions.interactions(self.predict, rows, background.required_rows())

    def expected(self, background: "Background") -> float:
        """The mean prediction over the background: what Shapley values start from."""
        return float(self.predict(background.required_rows()).mean())


@dataclass(frozen=True, eq=False)
class Background:
    """The rows that stand in for absent features."""

    #: None stands for the trees' own training counts.
    rows: Array | None
    #: The same rows serve many cells, so it pays to build large tables for them.
    shared: bool = False
    #: The explained rows are among these rows.
    holds_explained: bool = False
    #: Each cell has only a few rows to explain.
    few_explained: bool = False

    def required_rows(self) -> Array:
        if self.rows is None:
            raise ValueError('background="tree_path" needs a tree model; use "cell" or "global" instead.')
        return self.rows
