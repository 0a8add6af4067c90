"""The six measures of importance that ask the model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..kernels.batches import batches
from ..kernels.jit import Array
from ..kernels.shapley.walks import predict_each, random_orders, swapped, walk_credits
from ..models.base import Background, Predictor
from .ale import ALE, Bins
from .background import model_traits
from .cell import Cell
from .permutation import PermutationImportance
from .shap import SHAP

#: Losses that are means over rows, so that each pair of rows can take a walk of its own.
POINTWISE_LOSSES = {"mse": np.square, "mae": np.abs}
_PAIRS_PER_REPEAT = 200


@dataclass(eq=False)
class ModelMeasures:
    """One cell's measures, each a method of its name."""

    cell: Cell
    shuffling: PermutationImportance
    attribution: SHAP
    accumulation: ALE

    def measure(self, name: str) -> Array:
        # Refitting and rounding would give a constant feature a little noise.
        return np.where(self._varies, getattr(self, name)(), 0.0)

    def permutation(self) -> Array:
        return self.shuffling.shuffled(self._restarted()).importance

    def relearn(self) -> Array:
        cell = self.cell
        losses = [self._loss(cell.predict(cell.X, fitted) - cell.target).mean() for fitted in cell.relearned]
        return np.array(losses) - self._loss(cell.prediction - cell.target).mean()

    def shapley(self) -> Array:
        return np.abs(self.attribution(self._restarted())["shap"]).mean(axis=0)

    def sfimp(self) -> Array:
        cell, traits = self._restarted(), model_traits(self.cell.setup)
        if (traits.kind, traits.link, self.shuffling.loss) == ("linear", "identity", "mse"):
            return np.sum([self._additive_gain(*part) for part in cell.models()], axis=0) / len(cell.X)
        passes = -(-self.shuffling.repeats * _PAIRS_PER_REPEAT // len(cell.X))
        partners = cell.rng.permuted(np.tile(np.arange(len(cell.X)), (passes, 1)), axis=1)
        gains = [
            self._walked_gain(model, np.tile(index, passes), partners[:, index].ravel(), cell.rng)
            for model, index in cell.models()
        ]
        return np.sum(gains, axis=0) / partners.size

    def kappa_ale(self) -> Array:
        cell, (edges, pool, upper) = self.cell, self._bins
        result = np.zeros(len(edges))
        changes = cell.each_model(
            lambda model, index: model.predict_steps(cell.rows(index), pool, upper[index], range(len(edges)))
        )
        for column in np.flatnonzero(np.isfinite(edges[:, 1])):
            values, ends = cell.X[:, column], upper[:, column]
            counts = np.bincount(ends)
            filled = counts[1:].nonzero()[0]  # part of a region may leave some of the region's bins empty
            squares = np.bincount(ends, changes[:, column] ** 2)[filled + 1] / counts[filled + 1]
            widths = np.diff(edges[column])[filled]
            result[column] = np.mean(squares / widths**2) * values[np.isfinite(values)].var(dtype=float)
        return result / cell.target.var(dtype=float)

    def ale(self) -> Array:
        edges, (curves, _) = self._bins.edges, self.accumulation.curves(self.cell, self._bins)
        result = np.zeros(len(edges))
        for column in np.flatnonzero(np.isfinite(edges[:, 1])):
            values, used = self.cell.X[:, column], np.isfinite(edges[column])
            result[column] = np.interp(
                values[np.isfinite(values)], edges[column, used], curves[column, used]
            ).std()
        return result

    def _additive_gain(self, model: Predictor, index: Array) -> Array:
        """The fall in squared error that each term earns on these rows, over all partners and orders."""
        rows = self.cell.X
        terms = model.shapley(rows, Background(rows))
        total = terms.sum(axis=1)
        error = self.cell.target[index] - model.predict(rows[index])
        return (2 * error + total[index]) @ terms[index] + total @ terms * (len(index) / len(rows))

    def _walked_gain(self, model: Predictor, own: Array, partners: Array, rng: np.random.Generator) -> Array:
        """The same for any model, along a walk from each partner to its row."""
        rows, n_features = self.cell.X, self.cell.X.shape[1]
        gain = np.zeros(n_features)
        for part in batches(len(own), 2 * n_features**2):
            start, end, observed = rows[partners[part]], rows[own[part]], self.cell.target[own[part]]
            orders = random_orders(rng, len(end), n_features)
            between = self._loss(
                predict_each(model.predict, swapped(end, start, orders)) - observed[:, None, None]
            )
            first, last = (
                self._loss(model.predict(start) - observed),
                self._loss(model.predict(end) - observed),
            )
            gain -= walk_credits(first, between, last, orders).sum(axis=0)
        return gain

    def _loss(self, errors: Array) -> Array:
        return POINTWISE_LOSSES[str(self.shuffling.loss)](errors)

    def _restarted(self) -> Cell:
        """The cell with its random stream at the start, so that no measure depends on those before it."""
        return replace(self.cell)

    @cached_property
    def _bins(self) -> Bins:
        return self.accumulation.bins_of(self.cell)

    @cached_property
    def _varies(self) -> Array:
        rows = self.cell.X
        return (rows != rows[0]).any(axis=0) & ~np.isnan(rows).all(axis=0)
