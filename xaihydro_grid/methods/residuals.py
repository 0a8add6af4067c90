"""Residuals and skill."""

from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array
from ..kernels.losses import LOSSES, Sums, block_sums, relative_bias
from .base import Method, Output, Result
from .cell import Cell, Setup

METRICS = ("nse", "kge", "pbias", "rmse", "mae", "climatology_skill", "residual_autocorrelation")


@dataclass(frozen=True)
class Residuals(Method):
    """What the model misses, and its skill in each cell. Out of fold, for a model from `fit`.

    Gives ``residual`` (observed less predicted) and ``skill``, whose ``metric`` is ``nse``, ``kge``,
    ``pbias`` (per cent; positive when the model is too high), ``rmse``, ``mae``, ``climatology_skill``
    (1 - MSE / the MSE of the calendar months' means) and ``residual_autocorrelation`` (at lag one).
    """

    @property
    def needs_target(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        comment = (
            f"rmse and mae are in {setup.target_units or 'the units of the target'}, pbias is in per cent."
        )
        return [
            Output("residual", ("time",), "observed minus predicted", setup.target_units),
            Output("skill", ("metric",), "skill", axes={"metric": METRICS}, attrs={"comment": comment}),
        ]

    def __call__(self, cell: Cell) -> Result:
        observed, residual = cell.target, cell.target - cell.prediction
        centre = float(observed.mean())
        sums = Sums(
            *block_sums(cell.prediction[:, None], observed, centre, np.array([0, len(observed)]))[:, 0, 0],
            centre,
        )  # type: ignore[call-arg]
        skill = [
            1 - LOSSES["nse"](sums),
            1 - LOSSES["kge"](sums),
            100 * relative_bias(sums),
            LOSSES["rmse"](sums),
            LOSSES["mae"](sums),
            np.nan
            if cell.setup.months is None
            else _climatology_skill(observed, residual, cell.setup.months[cell.times]),
            _autocorrelation(residual, cell.setup.steps[cell.times]),
        ]
        return {"residual": residual, "skill": np.array(skill)}

    def predictions_per_row(self, setup: Setup) -> float:
        return 1


def _climatology_skill(observed: Array, residual: Array, months: Array) -> float:
    climatology = np.bincount(months, observed) / np.maximum(np.bincount(months), 1)
    reference = np.square(observed - climatology[months]).sum()
    return (
        1 - np.square(residual).sum() / reference if reference > 1e-20 * np.square(observed).sum() else np.nan
    )


def _autocorrelation(residual: Array, steps: Array) -> float:
    """Pearson's r between residuals one time step apart, never across a gap."""
    earlier = np.flatnonzero(np.diff(steps) == 1)
    if len(earlier) < 3:
        return np.nan
    before, after = (part - part.mean() for part in (residual[earlier], residual[earlier + 1]))
    scale = np.sqrt(np.square(before).sum() * np.square(after).sum())
    return (before * after).sum() / scale if scale else np.nan
