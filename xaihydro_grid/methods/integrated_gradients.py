"""Integrated gradients: which forcing, at which lag, made a network's prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..kernels.jit import Array
from ..models.histories import History
from ..models.paths import Paths
from .background import model_traits
from .base import Method, Output, Result, check_choice, feature_columns, require_count
from .cell import Cell, Setup

#: The first lags of the default bins. Later ones double.
_EARLY_LAGS = (0, 1, 2, 3, 4, 5, 6, 7, 10, 15, 20, 30, 45, 60, 90)


@dataclass(frozen=True)
class IntegratedGradients(Method):
    """Each feature's part in a prediction, lag by lag, for a PyTorch module with memory.

    Gives ``integrated_gradients``, ``_base`` (the prediction for the baseline), ``prediction``, and
    ``_error``: what the first two lack of the prediction. Steps are added until that is under 1% of the
    prediction's distance from the base. Each row costs several runs of its window, so choose with ``where=``.

    Parameters
    ----------
    lags : sequence of int, or int, optional
        The first lag of each bin, which labels it. The last bin takes all earlier history. A number n gives
        each lag below n its own bin. By default, bins widen after the first seven lags.
    baseline : "mean", "season" or mapping of feature names to values
        The history to compare with: each feature's mean in the cell, or its mean at that time of year.
        A mapping sets some features to constants, such as no rain, and leaves the others at their means.

    References
    ----------
    Sundararajan et al. (2017); Kratzert et al. (2019).
    """

    lags: int | Sequence[int] | None = None
    baseline: Literal["mean", "season"] | Mapping[str, float] = "mean"

    def __post_init__(self) -> None:
        if self.lags is not None:
            for lag in np.ravel(self.lags).tolist():
                require_count("IntegratedGradients: each of lags", lag, 0)
            if np.ndim(self.lags):
                object.__setattr__(self, "lags", tuple(np.ravel(self.lags).tolist()))
        if not isinstance(self.baseline, Mapping):
            check_choice(self, "baseline", ("mean", "season"))
        elif not np.isfinite(np.array(list(self.baseline.values()), float)).all():
            raise ValueError(f"IntegratedGradients: the baseline must be finite, not {dict(self.baseline)}.")

    @property
    def handles_memory(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        if not model_traits(setup).has_gradients:
            raise ValueError(
                "IntegratedGradients needs a PyTorch module from wrap(module, memory=n). Else use SHAP."
            )
        if self.baseline == "season" and len(setup.anniversaries) < 3:
            raise ValueError('IntegratedGradients: baseline="season" needs a dated record of over a year.')
        given = self.baseline if isinstance(self.baseline, Mapping) else {}
        feature_columns(self, list(given), setup)
        baseline = ", ".join(f"{name} = {value:g}" for name, value in given.items()) or str(
            self.baseline or "mean"
        )
        name, units = "integrated_gradients", setup.target_units
        attrs: dict[str, str | float] = {"baseline": baseline}
        lags = self._first_lags(setup).tolist()
        dims, bins = ("time", "feature", "lag"), {"first_lags": " ".join(map(str, lags))}
        return [
            Output(name, dims, "integrated gradients", units, {"lag": lags}, attrs | bins, "attribution"),
            Output(f"{name}_base", ("time",), "prediction for the baseline", units, attrs=attrs),
            Output(f"{name}_error", ("time",), "completeness error", units, role="error"),
            Output("prediction", ("time",), "prediction", units, attrs={"link": "identity"}),
        ]

    def __call__(self, cell: Cell) -> Result:
        assert cell.history is not None
        history = cell.history
        paths = Paths(history, self._baseline(history, cell.setup), self._first_lags(cell.setup))
        values, base = paths.integrate(history.at(cell.times))
        return {
            "integrated_gradients": values,
            "integrated_gradients_base": base,
            "integrated_gradients_error": cell.prediction - base - values.sum(axis=(1, 2)),
            "prediction": cell.prediction,
        }

    def predictions_per_row(self, setup: Setup) -> float:
        return model_traits(setup).memory

    def _first_lags(self, setup: Setup) -> Array:
        memory, lags = model_traits(setup).memory, self.lags
        if lags is None:
            lags = [*_EARLY_LAGS, *(_EARLY_LAGS[-1] * 2 ** np.arange(1, memory.bit_length()))]
        firsts = np.unique([0, *(lags if isinstance(lags, Sequence) else range(min(lags, memory) + 1))])
        return firsts[firsts < memory]

    def _baseline(self, history: History, setup: Setup) -> Array:
        """A row for each of the history's."""
        rows = history.rows
        if self.baseline == "season":
            phases = np.unique(setup.timing.phases[history.times], return_inverse=True)[1]
            means = (
                np.column_stack([np.bincount(phases, column) for column in rows.T])
                / np.bincount(phases)[:, None]
            )
            return means.astype(rows.dtype)[phases]
        level = rows.mean(axis=0, dtype=float)
        if isinstance(self.baseline, Mapping):
            level[feature_columns(self, list(self.baseline), setup)] = list(self.baseline.values())
        return np.broadcast_to(level.astype(rows.dtype), rows.shape)
