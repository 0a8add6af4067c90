"""Accumulated local effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.batches import HELD_VALUES, as_slice, batches
from ..kernels.effects import accumulate, max_correlation, upper_edges
from ..kernels.jit import Array
from .ale_pair import Axis, pair_surface
from .base import Method, Output, Result, check_count, feature_columns, freeze_names
from .cell import Cell, Setup
from .curves import (
    MAX_CORRELATION,
    MAX_POINTS,
    as_pool,
    categorical_attrs,
    check_pair,
    class_columns,
    pair_attrs,
    probe_values,
)
from .directions import curves_by_direction, direction_outputs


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
    units and centred over the data, and ``max_correlation``. Over a region, ``ale_by_direction`` and
    ``ale_direction_share`` tell apart the cells where the prediction rises and those where it falls.

    Parameters
    ----------
    bins : int
        The most bins. Ties merge them, and NaN then pads the curve.
    categorical : sequence of str
        Features that hold classes, besides those that the model reads so. They get one value per class.
    pair : (str, str), optional
        Also give ``ale_pair``, the second-order effect of two features, on their ``ale_x``: what they do
        together beyond their own curves. ``ale_pair_count`` has the rows in each of its bins.

    References
    ----------
    Apley and Zhu (2020).
    """

    bins: int = 20
    categorical: Sequence[str] = ()
    pair: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_count(self, "bins", maximum=MAX_POINTS)
        freeze_names(self, "categorical", "pair")
        check_pair(self, self.pair)

    def outputs(self, setup: Setup) -> list[Output]:
        dims, axes = ("feature", "ale_edge"), {"ale_edge": range(self.bins + 1)}
        attrs = categorical_attrs(class_columns(self, self.categorical, setup), setup)
        attrs["comment"] = "Linear between edges, with zero mean over the data."
        outputs = [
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
        units = setup.target_units
        if self.pair:
            both = axes | {"ale_edge_2": range(self.bins + 1)}
            named = attrs | pair_attrs(self, self.pair, setup)
            what, rows = "second-order accumulated local effect", "rows in the bin that ends at the two edges"
            outputs += [
                Output("ale_pair", tuple(both), what, units, both, named, "curve"),
                Output("ale_pair_count", tuple(both), rows, "1", both, role="curve"),
            ]
        return outputs + direction_outputs("ale", "accumulated local effect", axes, setup)

    def __call__(self, cell: Cell) -> Result:
        bins = self.bins_of(cell)
        curves, counts = self.curves(cell, bins)
        result = {
            "ale": curves,
            "ale_x": bins.edges,
            "ale_count": counts,
            "max_correlation": max_correlation(cell.X),
        }
        if cell.pooled and len(cell.X) < len(cell.pooled.probed):  # a jackknife needs the curves alone
            return result
        if self.pair:
            result["ale_pair"], result["ale_pair_count"] = self._surface(cell, bins, self.pair)
        if cell.pooled:
            split = self._by_direction(cell, bins, cell.pooled.cells)
            result["ale_by_direction"], result["ale_direction_share"] = split
        return result

    def _surface(self, cell: Cell, bins: Bins, pair: Sequence[str]) -> Array:
        """The pair's surface and its counts, padded like the curves."""
        columns = feature_columns(self, pair, cell.setup)
        classes = class_columns(self, self.categorical, cell.setup)
        padded = np.full((2, self.bins + 1, self.bins + 1), np.nan)
        if (known := np.isnan(cell.X[:, columns]).sum(axis=1) == 0).any():
            cell = cell if known.all() else cell.only(known)
            first, second = (
                Axis.of(cell.X, k, bins.edges[k], bins.upper[known, k], k in classes) for k in columns
            )
            padded[:, : len(first.edges), : len(second.edges)] = pair_surface(cell, bins.pool, first, second)
        return padded

    def _by_direction(self, cell: Cell, bins: Bins, cells: Array) -> tuple[Array, Array]:
        """Classes have no order, and so no direction."""
        amounts = np.setdiff1d(range(len(bins.edges)), class_columns(self, self.categorical, cell.setup))
        curves, shares = np.full((len(bins.edges), 2, self.bins + 1), np.nan), np.zeros((len(bins.edges), 2))
        models = cell.models()
        cells = np.concatenate([cells[index] for _, index in models])
        for part in batches(len(amounts), len(cell.X), HELD_VALUES):
            columns = amounts[part].tolist()
            uppers = [bins.upper[np.ix_(index, columns)] for _, index in models]
            steps = [
                model.predict_steps(cell.rows(index), bins.pool, upper, columns)
                for (model, index), upper in zip(models, uppers, strict=True)
            ]
            for column, step, upper in zip(columns, np.vstack(steps).T, np.vstack(uppers).T, strict=True):
                curves[column], shares[column] = curves_by_direction(step, upper, cells, self.bins + 1)
        return curves, shares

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
        return 2 * (len(setup.features) + 2 * bool(self.pair)) * setup.replacement_cost
