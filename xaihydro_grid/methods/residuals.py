"""Residuals and skill."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.jit import Array
from ..kernels.losses import LOSSES, Sums, block_sums, relative_bias
from .base import Method, Output, Result
from .cell import Cell, Setup

METRICS = ("nse", "kge", "pbias", "rmse", "mae", "climatology_skill", "residual_autocorrelation")


@dataclass(frozen=True)
class Residuals(Method):
    """What the model misses, and its skill in each cell. Out of fold, for a model from `fit`.

    Gives ``residual`` (observed minus predicted) and ``skill``, whose ``metric`` is ``nse``, ``kge``,
    ``pbias`` (per cent; positive when the model is too high), ``rmse``, ``mae``, ``climatology_skill``
    (1 - MSE / the MSE of the calendar months' means) and ``residual_autocorrelation`` (at lag one).
    ``kge`` and ``pbias`` divide by the target's mean, so they are NaN for a target from `anomalies`.
    If ``where`` selects some of the times, ``skill`` refers to those, and ``record_skill`` to all of them.
    """

    @property
    def needs_target(self) -> bool:
        return True

    @property
    def handles_memory(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        comment = (
            f"rmse and mae are in {setup.target_units or 'the units of the target'}, pbias is in per cent, "
            "and positive where the model is too high."
        )
        skill = Output("skill", ("metric",), "skill", axes={"metric": METRICS}, attrs={"comment": comment})
        whole = replace(skill, name="record_skill", long_name="skill on the whole record", of_record=True)
        residual = Output("residual", ("time",), "observed minus predicted", setup.target_units)
        return [residual, skill, *[whole] * setup.selects_times]

    def __call__(self, cell: Cell) -> Result:
        results = {"residual": cell.target - cell.prediction, "skill": _skill(cell)}
        if cell.setup.selects_times and cell.record_y is not None and cell.fitted:
            whole = replace(cell, X=cell.record, y=cell.record_y, times=cell.record_times)
            scored = np.isfinite(cell.record_y) & cell.fitted.answers(cell.setup.when(whole.times))  # type: ignore[union-attr]
            results["record_skill"] = _skill(whole.only(scored))
        return results

    def predictions_per_row(self, setup: Setup) -> float:
        return 1


def _skill(cell: Cell) -> Array:
    observed, residual, setup = cell.target, cell.target - cell.prediction, cell.setup
    centre = float(observed.mean())
    totals = block_sums(cell.prediction[:, None], observed, centre, np.array([0, len(observed)]))
    sums = Sums(*totals[:, 0, 0], centre)  # type: ignore[call-arg]
    return np.array(
        [
            1 - LOSSES["nse"](sums),
            np.nan if setup.target_is_anomaly else 1 - LOSSES["kge"](sums),
            np.nan if setup.target_is_anomaly else 100 * relative_bias(sums),
            LOSSES["rmse"](sums),
            LOSSES["mae"](sums),
            np.nan
            if setup.months is None
            else _climatology_skill(observed, residual, setup.months[cell.times]),
            _autocorrelation(residual, setup.steps[cell.times]),
        ]
    )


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
