"""Accumulated local effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.batches import as_slice
from ..kernels.effects import accumulate, max_correlation, upper_edges
from ..kernels.jit import Array
from .base import Method, Output, Result, check_count, freeze_names
from .cell import Cell, Setup
from .curves import MAX_CORRELATION, MAX_POINTS, as_pool, categorical_attrs, class_columns, probe_values


class Bins(NamedTuple):
    #: (feature, edge), padded with NaN; and the same as rows that a model can take values from.
    edges: Array
    pool: Array
    #: (row, feature): the edge that ends the row's bin, or that is its class. Missing values get 0.
    upper: Array


@dataclass(frozen=True)
class ALE(Method):
    """Accumulated local effects: how the prediction changes with a feature, among rows that really occur.

    Gives ``ale``, ``ale_x`` and ``ale_count`` at the edges of right-closed quantile bins, in the target's
    units and centred over the data, and ``max_correlation``.

    Parameters
    ----------
    bins : int
        The most bins. Ties merge them, and NaN then pads the curve.
    categorical : sequence of str
        Features that hold classes, besides those that the model reads so. They get one value per class.

    References
    ----------
    Apley and Zhu (2020).
    """

    bins: int = 20
    categorical: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_count(self, "bins", maximum=MAX_POINTS)
        freeze_names(self, "categorical")

    def outputs(self, setup: Setup) -> list[Output]:
        dims, axes = ("feature", "ale_edge"), {"ale_edge": range(self.bins + 1)}
        attrs = categorical_attrs(class_columns(self, self.categorical, setup), setup)
        attrs["comment"] = "Linear between edges, with zero mean over the data."
        return [
            Output("ale", dims, "accumulated local effect", setup.target_units, axes, attrs, "curve"),
            Output("ale_x", dims, "feature value at the bin edge", axes=axes, role="curve"),
            Output(
                "ale_count",
                dims,
                "rows in the bin that ends at the edge, or in the class",
                "1",
                axes,
                role="curve",
            ),
            MAX_CORRELATION,
        ]

    def __call__(self, cell: Cell) -> Result:
        bins = self.bins_of(cell)
        curves, counts = self.curves(cell, bins)
        return {
            "ale": curves,
            "ale_x": bins.edges,
            "ale_count": counts,
            "max_correlation": max_correlation(cell.X),
        }

    def bins_of(self, cell: Cell) -> Bins:
        classes = class_columns(self, self.categorical, cell.setup)
        edges = probe_values(cell, self.bins + 1, classes, "bins")
        upper = upper_edges(cell.X, edges, np.isin(range(len(edges)), classes))
        return Bins(edges, as_pool(edges, cell.X.dtype), upper)

    def curves(self, cell: Cell, bins: Bins) -> tuple[Array, Array]:
        """The curves, and the rows in each bin or class, as (feature, edge)."""

        def summed(upper: Array, columns: list[int]) -> Array:
            parts = [
                model.sum_steps(cell.rows(index), bins.pool, upper[as_slice(index)], columns)
                for model, index in cell.models()
            ]
            return np.sum(parts, axis=0)

        changes = summed(bins.upper, list(range(len(bins.edges))))
        curves, counts = accumulate(cell.X, bins.edges, bins.upper, changes)
        for column in class_columns(self, self.categorical, cell.setup):
            if (size := np.count_nonzero(~np.isnan(bins.edges[column]))) > 1:
                # The step between two neighbouring classes is the mean change over the rows of both.
                # The last class wraps round to 0, which is no step.
                following = np.where(np.isnan(cell.X[:, [column]]), 0, (bins.upper[:, [column]] + 1) % size)
                both, count = changes[column] + summed(following, [column])[0], counts[column, :size]
                curve = np.append(0, np.cumsum(both[1:size] / (count[:-1] + count[1:])))
                curves[column, :size] = curve - np.average(curve, weights=count)
        return curves, counts

    def predictions_per_row(self, setup: Setup) -> float:
        return 2 * len(setup.features) * setup.replacement_cost
