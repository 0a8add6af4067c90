"""Partial dependence, and the individual curves that it averages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.batches import HELD_VALUES, batches
from ..kernels.effects import max_correlation
from ..kernels.jit import Array
from ..models.base import Groups, every_donor
from .base import Method, Output, Result, check_choice, check_count, feature_columns, freeze_names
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
from .directions import direction_outputs, directions


@dataclass(frozen=True)
class PDP(Method):
    """Partial dependence: the mean prediction with a feature set to each value in turn.

    Gives ``pdp`` and ``pdp_x`` at quantiles of the cell's own values, and ``max_correlation``. Over a
    region, ``pdp_by_direction`` and ``pdp_direction_share`` tell apart its rising and falling cells.

    Parameters
    ----------
    points : int
        The maximum number of values for each feature. Tied quantiles are merged, and NaN pads the curve.
    features : sequence of str, optional
        Compute only these curves, and leave the others NaN.
    pair : (str, str), optional
        Also give ``pdp_pair``, with both features set at once, on their ``pdp_x``.
    ice : bool
        Also give ``ice``, every row's own curve.
    categorical : sequence of str
        Features that get one value per class, in addition to those that the model treats as categorical.

    References
    ----------
    Friedman (2001); Goldstein et al. (2015).
    """

    points: int = 20
    features: Sequence[str] | None = None
    pair: Sequence[str] | None = None
    ice: bool = False
    categorical: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_count(self, "points", minimum=2, maximum=MAX_POINTS)
        check_choice(self, "ice", (True, False))
        freeze_names(self, "features", "pair", "categorical")
        check_pair(self, self.pair)

    def outputs(self, setup: Setup) -> list[Output]:
        feature_columns(self, self.features or (), setup)
        if self.ice and setup.pools_cells:
            raise ValueError(
                'PDP(ice=True) draws each row at its own cell\'s points, so it needs per="cell".'
            )
        dims, axes, units = ("feature", "pdp_point"), {"pdp_point": range(self.points)}, setup.target_units
        attrs = categorical_attrs(class_columns(self, self.categorical, setup), setup)
        outputs = [
            Output("pdp", dims, "partial dependence", units, axes, attrs, "curve"),
            Output("pdp_x", dims, "feature value", axes=axes, role="curve"),
            MAX_CORRELATION,
        ]
        if self.ice:
            outputs.append(
                Output(
                    "ice", ("time", *dims), "individual conditional expectation", units, axes, attrs, "curve"
                )
            )
        if self.pair:
            both, names = axes | {"pdp_point_2": range(self.points)}, pair_attrs(self, self.pair, setup)
            outputs.append(
                Output(
                    "pdp_pair",
                    tuple(both),
                    "partial dependence on a pair",
                    units,
                    both,
                    attrs | names,
                    "curve",
                )
            )
        return outputs + direction_outputs("pdp", "partial dependence", axes, setup)

    def __call__(self, cell: Cell) -> Result:
        setup = cell.setup
        values = probe_values(cell, self.points, class_columns(self, self.categorical, setup), "points")
        pool, padding = as_pool(values, cell.X.dtype), np.where(np.isnan(values), np.nan, 0)
        columns = feature_columns(self, self.features or setup.features, setup)
        groups = [[column] for column in columns]
        result = {
            "pdp": np.full(values.shape, np.nan),
            "pdp_x": values,
            "max_correlation": max_correlation(cell.X),
        }
        result["pdp"][columns] = _mean_predictions(cell, pool, groups).T + padding[columns]
        if cell.pooled and len(cell.X) < len(cell.pooled.probed):  # a jackknife needs the curves alone
            return result
        if cell.pooled:
            split, shares = np.full((len(values), 2, self.points), np.nan), np.zeros((len(values), 2))
            for column in set(columns) - set(class_columns(self, self.categorical, setup)):
                count = np.count_nonzero(~np.isnan(values[column]))
                split[column, :, :count], shares[column] = _by_direction(cell, pool[:count], column)
            result["pdp_by_direction"], result["pdp_direction_share"] = split, shares
        if self.ice:
            curves = cell.predict_replaced(pool, every_donor(len(cell.X), len(pool)), groups)
            result["ice"] = np.full((len(cell.X), *values.shape), np.nan)
            result["ice"][:, columns] = curves.swapaxes(1, 2) + padding[columns]
        if self.pair:
            first, second = feature_columns(self, self.pair, setup)
            mesh = np.repeat(pool, self.points, axis=0)
            mesh[:, second] = np.tile(pool[:, second], self.points)
            surface = _mean_predictions(cell, mesh, [[first, second]]).reshape(self.points, self.points)
            result["pdp_pair"] = surface + padding[first, :, None] + padding[second]
        return result

    def predictions_per_row(self, setup: Setup) -> float:
        n_curves = len(self.features or setup.features) + (self.points if self.pair else 0)
        return n_curves * self.points * setup.replacement_cost


def _mean_predictions(cell: Cell, pool: Array, groups: Groups) -> Array:
    """(pool row, group)"""
    parts = [
        len(index) * model.mean_replaced(cell.rows(index), pool, groups) for model, index in cell.models()
    ]
    return np.sum(parts, axis=0) / len(cell.X)


def _by_direction(cell: Cell, pool: Array, column: int) -> tuple[Array, Array]:
    """The partial dependence in a region's rising and falling cells, and their shares of the rows."""
    assert cell.pooled is not None
    _, firsts, sizes = np.unique(cell.pooled.cells, return_index=True, return_counts=True)
    sums = np.empty((len(sizes), len(pool)))
    for part in batches(len(pool), len(cell.X), HELD_VALUES):
        replaced = cell.predict_replaced(pool[part], every_donor(len(cell.X), len(pool[part])), [[column]])
        sums[:, part] = np.add.reduceat(replaced[..., 0], firsts, dtype=float)
    signs = directions((sums - sums[:, :1]) @ np.linspace(-1, 1, len(pool)) / sizes, sizes)
    members = np.array([signs > 0, signs < 0])
    rows = members @ sizes
    return members @ sums / np.where(rows, rows, np.nan)[:, None], rows / len(cell.X)
