"""LIME: a linear stand-in for the model around each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from ..kernels.jit import Array
from ..kernels.lime import neighbours, surrogate
from .base import Method, Output, Result, check_count, freeze_names
from .cell import Cell, Setup
from .curves import categorical_attrs, class_columns

_WIDTHS = (1e-6, 100)
_SAMPLES_PER_FEATURE = 5


@dataclass(frozen=True)
class LIME(Method):
    """The slopes of a weighted linear fit to the model around each row.

    Gives ``lime``, in the target's units per unit of the feature, and ``lime_effect``, the same per standard
    deviation, which can be compared across features. ``lime_r2`` and the effective sample size ``lime_ess``
    describe the fit. Samples stay inside the cell's observed range. For a categorical feature, the value is
    the effect of the row's class relative to the others. A constant or missing feature gets zero.

    Parameters
    ----------
    kernel_width : float
        σ in the weights exp(−d²/σ²), where d is the root mean square of the standardised differences.
        It is also the spread of the samples, in standard deviations.
    n_features : int, optional
        Keep only this many features, selected by LASSO. The others get zero.
    samples : int
        The number of samples around each row, each of which costs one prediction.
    categorical : sequence of str
        Features to treat as categorical, in addition to those that the model treats as such.

    References
    ----------
    Ribeiro et al. (2016).
    """

    kernel_width: float = 0.75
    n_features: int | None = None
    samples: int = 5000
    categorical: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.kernel_width, Real) or not _WIDTHS[0] <= self.kernel_width <= _WIDTHS[1]:
            raise ValueError(
                f"LIME: kernel_width must be a number from {_WIDTHS[0]} to {_WIDTHS[1]}, "
                f"not {self.kernel_width!r}."
            )
        if self.n_features is not None:
            check_count(self, "n_features")
        check_count(self, "samples", maximum=100_000)
        freeze_names(self, "categorical")

    def outputs(self, setup: Setup) -> list[Output]:
        if self.samples < (least := _SAMPLES_PER_FEATURE * (len(setup.features) + 1)):
            raise ValueError(
                f"LIME: samples must be at least {least} for these features, not {self.samples}."
            )
        attrs = categorical_attrs(class_columns(self, self.categorical, setup), setup)
        attrs |= {"background": "cell", "link": "identity", "kernel_width": self.kernel_width}
        dims, units = ("time", "feature"), setup.target_units
        comment = {"comment": f"In {units or 'the units of the target'} per unit of the feature."}
        return [
            Output("lime", dims, "local slope", attrs=attrs | comment),
            Output("lime_effect", dims, "local effect of one standard deviation", units, attrs=attrs),
            Output("lime_r2", ("time",), "weighted R² of the local fit", "1"),
            Output("lime_ess", ("time",), "effective sample size of the local fit", "1"),
        ]

    def __call__(self, cell: Cell) -> Result:
        n_rows, n_features = cell.X.shape
        is_class = np.isin(range(n_features), class_columns(self, self.categorical, cell.setup))
        limits, width = _limits(cell.record), float(self.kernel_width)
        draws = self._draws(cell, is_class)  # one set for all rows, so that none depends on which are chosen
        effects, r2, ess = np.empty(cell.X.shape), np.empty(n_rows), np.empty(n_rows)
        for model, index in cell.models():
            for r in index:
                rows, design, weights = neighbours(cell.X[r].copy(), draws, is_class, limits, width)
                effects[r], r2[r] = surrogate(
                    design, model.predict(rows), weights, width, self.n_features or n_features
                )
                ess[r] = weights.sum() ** 2 / (weights @ weights)
        slopes = effects / np.where(is_class | ~(limits[2] > 0), 1, limits[2])
        return {"lime": slopes, "lime_effect": effects, "lime_r2": r2, "lime_ess": ess}

    def predictions_per_row(self, setup: Setup) -> float:
        return self.samples

    def _draws(self, cell: Cell, is_class: Array) -> Array:
        """Steps in opposite pairs, which cancel curvature. Half the samples draw each class anew."""
        steps = cell.rng.standard_normal((len(is_class), (self.samples + 1) // 2))
        draws = np.hstack([steps, -steps])[:, : self.samples].copy()
        for column in np.flatnonzero(is_class):
            drawn = cell.rng.choice(cell.record[:, column], self.samples)
            draws[column] = np.where(cell.rng.random(self.samples) < 0.5, drawn, np.nan)
        return draws


def _limits(record: Array) -> Array:
    """Each feature's lowest value, highest value and standard deviation, whatever is missing."""
    low, high = np.fmin.reduce(record), np.fmax.reduce(record)
    spread = np.ma.masked_invalid(np.subtract(record, low, dtype=float)).std(axis=0)
    return np.array([low, high, spread.filled(0)], float)
