"""What every fitted model can do. Trees and linear models override these with faster, exact forms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..kernels.batches import HELD_VALUES, batches
from ..kernels.jit import Array
from ..kernels.shapley import coalitions

Groups = Sequence[Sequence[int]]

#: Up to this many rows are cheaper to follow through a huge tree than its leaves are to visit.
FEW_ROWS = 64
NO_MISSING = 'This model does not accept missing values. Leave out missing="model" to skip such rows.'


@dataclass(frozen=True)
class Traits:
    """What is known of a model before any cell is computed."""

    kind: Literal["trees", "linear", "black box"] = "black box"
    link: str = "identity"
    classifier: bool = False
    #: The columns that the model reads as classes rather than amounts.
    categorical: tuple[int, ...] = ()
    #: The parameters that a search chooses, each with the names of its values unless those are numbers.
    searched: tuple[tuple[str, tuple[str, ...]], ...] = ()
    #: The time steps of history that a prediction needs; 0 if rows are independent.
    memory: int = 0
    has_gradients: bool = False

    @property
    def exact(self) -> bool:
        """Whether Shapley values come in closed form."""
        return self.kind != "black box"


def every_donor(n_rows: int, n_donors: int) -> Array:
    """The ``donors`` that give every row each row of the pool in turn."""
    return np.broadcast_to(np.arange(n_donors)[:, None], (n_rows, n_donors, 1))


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

    def predict_steps(self, rows: Array, pool: Array, upper: Array, columns: Sequence[int]) -> Array:
        """The change in each prediction as one column at a time steps to row ``upper`` of the pool.

        It steps from the row before, and not at all to the first. ``upper`` and the result are (row, column).
        """
        donors = np.stack([np.maximum(upper - 1, 0), upper], axis=1)
        ends = self.predict_replaced(rows, pool, donors, [[column] for column in columns])
        return ends[:, 1] - ends[:, 0]

    def sum_steps(self, rows: Array, pool: Array, upper: Array, columns: Sequence[int]) -> Array:
        """``predict_steps``, summed over the rows that take each step, as (column, pool row)."""
        changes = self.predict_steps(rows, pool, upper, columns)
        return np.array([np.bincount(*column, len(pool)) for column in zip(upper.T, changes.T, strict=True)])

    def mean_replaced(self, rows: Array, pool: Array, groups: Groups) -> Array:
        """The mean over ``rows`` with each group set to each row of ``pool``, as (donor, group)."""
        result = np.empty((len(pool), len(groups)))
        for part in batches(len(pool), len(rows) * len(groups), HELD_VALUES):
            replaced = self.predict_replaced(
                rows, pool[part], every_donor(len(rows), len(pool[part])), groups
            )
            result[part] = replaced.mean(axis=0)
        return result

    def stepwise(self, rows: Array, background: "Background", steps: Array) -> Array:
        """The change in the background's mean as each feature is fixed at its step, as (row, feature)."""
        others, n_features = background.required_rows(), rows.shape[1]
        means = np.empty(rows.shape)
        for part in batches(len(rows), others.size):
            for step in range(n_features):
                mixed = np.where(steps[part, None] <= step, rows[part, None], others)
                means[part, step] = (
                    self.predict(mixed.reshape(-1, n_features)).reshape(-1, len(others)).mean(axis=1)
                )
        return np.take_along_axis(np.diff(means, prepend=self.expected(background)), steps, axis=1)

    def shapley(self, rows: Array, background: "Background", players: Array | None = None) -> Array:
        """Exact Shapley values, as (row, feature), or as (row, player) given the player of each feature."""
        players = np.arange(rows.shape[1]) if players is None else players
        return coalitions.shapley(self.predict, rows, background.required_rows(), players)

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
    #: Each cell has at most FEW_ROWS to explain.
    few_explained: bool = False

    def required_rows(self) -> Array:
        if self.rows is None:
            raise ValueError('background="tree_path" needs a tree model; use "cell" or "global" instead.')
        return self.rows
