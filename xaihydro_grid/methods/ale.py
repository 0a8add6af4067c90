"""Accumulated local effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.effects import accumulate, max_correlation, upper_edges
from ..kernels.jit import Array
from .base import Method, Output, Result, check_count, freeze_names
from .cell import Cell, Setup
from .curves import MAX_CORRELATION, MAX_POINTS, as_pool, categorical_attrs, class_columns, probe_values


class Effects(NamedTuple):
    #: (feature, edge), padded with NaN.
    edges: Array
    curves: Array
    counts: Array
    #: (row, feature): the edge that ends the row's bin, and the change in its prediction across the bin.
    #: For a class: its own edge, and the change from the class before.
    upper: Array
    differences: Array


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
            Output("ale", dims, "accumulated local effect", setup.target_units, axes, attrs),
            Output("ale_x", dims, "feature value at the bin edge", axes=axes),
            Output("ale_count", dims, "rows in the bin that ends at the edge, or in the class", "1", axes),
            MAX_CORRELATION,
        ]

    def __call__(self, cell: Cell) -> Result:
        effects = self.effects(cell)
        return {
            "ale": effects.curves,
            "ale_x": effects.edges,
            "ale_count": effects.counts,
            "max_correlation": max_correlation(cell.X),
        }

    def effects(self, cell: Cell) -> Effects:
        classes = class_columns(self, self.categorical, cell.setup)
        edges = probe_values(cell, self.bins + 1, classes, "bins")
        last = np.maximum(np.count_nonzero(edges == edges, axis=1) - 1, 0).astype(np.int32)
        own = upper_edges(cell.X, edges)
        upper = np.minimum(np.maximum(own, 1), last)  # the lowest value belongs to the first bin
        donors = np.stack([np.maximum(upper - 1, 0), upper], axis=1)
        for column in classes:
            donors[:, 1, column] = np.minimum(own[:, column] + 1, last[column])
        ends = cell.predict_replaced(as_pool(edges, cell.X.dtype), donors, cell.setup.each_feature)
        differences = ends[:, 1] - ends[:, 0]
        curves, counts = accumulate(cell.X, edges, upper, differences)
        for column in classes:
            if size := last[column] and last[column] + 1:
                upper[:, column], differences[:, column] = (
                    own[:, column],
                    cell.prediction - ends[:, 0, column],
                )
                known = ~np.isnan(cell.X[:, column])
                curves[column, :size], counts[column, :size] = _class_curve(
                    own[known, column],
                    differences[known, column],
                    (ends[:, 1, column] - cell.prediction)[known],
                )
        return Effects(edges, curves, counts, upper, differences)

    def predictions_per_row(self, setup: Setup) -> float:
        return 2 * len(setup.features) * setup.replacement_cost


def _class_curve(class_of: Array, from_previous: Array, to_next: Array) -> tuple[Array, Array]:
    """The step between two neighbouring classes is the mean change over the rows of both."""
    counts = np.bincount(class_of)
    steps = (np.bincount(class_of, to_next)[:-1] + np.bincount(class_of, from_previous)[1:]) / (
        counts[:-1] + counts[1:]
    )
    curve = np.append(0, np.cumsum(steps))
    return curve - np.average(curve, weights=counts), counts
