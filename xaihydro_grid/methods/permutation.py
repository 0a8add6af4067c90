"""Permutation importance, with an error that allows for autocorrelation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from ..kernels.batches import HELD_VALUES, batches
from ..kernels.jit import Array
from ..kernels.losses import LOSSES, Sums, block_sums
from .base import Method, Output, Result, check_choice, check_count, feature_columns
from .cell import Cell, Setup


@dataclass(frozen=True)
class PermutationImportance(Method):
    """How much the loss grows when a feature is shuffled in time. Out of fold, for a model from `fit`.

    Gives ``permutation_importance``, its standard error ``_se`` over ten blocks of time, and the one-sided
    p-value ``_p`` of the feature being useless.

    Parameters
    ----------
    loss : {"rmse", "mse", "mae", "nse", "kge"} or function
        ``"nse"`` is 1 - NSE and ``"kge"`` is 1 - KGE. A function is called as ``loss(observed, predicted)``.
    repeats : int
        The shuffles to average.
    groups : "driver" or mapping of str to feature names, optional
        Shuffle each variable's lags, or each named group, together. Results are then on a ``driver`` axis.

    References
    ----------
    Breiman (2001); Nadeau and Bengio (2003).
    """

    loss: str | Callable[[Array, Array], float] = "rmse"
    repeats: int = 20
    groups: Literal["driver"] | Mapping[str, Sequence[str]] | None = None

    def __post_init__(self) -> None:
        if not callable(self.loss):
            check_choice(self, "loss", LOSSES)
        check_count(self, "repeats", maximum=10_000)
        if not (isinstance(self.groups, Mapping) and self.groups):
            check_choice(self, "groups", (None, "driver"))

    @property
    def needs_target(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        dims, axes = (
            (("driver",), {"driver": list(self._groups(setup))}) if self.groups else (("feature",), {})
        )
        loss = self.loss if isinstance(self.loss, str) else getattr(self.loss, "__name__", "custom")
        units = loss_units(self.loss, setup.target_units) if isinstance(self.loss, str) else ""
        attrs: dict[str, str | float] = {"loss": loss, "repeats": self.repeats}
        name = "permutation_importance"
        return [
            Output(name, dims, "permutation importance", units, axes, attrs),
            Output(
                f"{name}_se", dims, "standard error of permutation importance", units, axes, attrs, "error"
            ),
            Output(f"{name}_p", dims, "p-value of permutation importance", "1", axes, attrs, "p-value"),
        ]

    def __call__(self, cell: Cell) -> Result:
        groups, n_rows = list(self._groups(cell.setup).values()), len(cell.X)
        partitions = cell.jackknife_groups()
        sizes = [partition.max() + 1 for partition in partitions]
        rise = np.zeros((1 + sum(sizes), len(groups)))
        for part in batches(self.repeats, n_rows * len(groups), HELD_VALUES):
            # The first alternative is the row itself, so an unused feature scores exactly zero.
            donors = np.tile(np.arange(n_rows, dtype=np.int32), (1 + part.stop - part.start, 1))
            cell.rng.permuted(donors[1:], axis=1, out=donors[1:])
            predictions = cell.predict_replaced(cell.X, donors.T[..., None], groups)
            losses = self._losses(predictions.reshape(n_rows, -1), cell.target, partitions).reshape(
                len(rise), -1, len(groups)
            )
            rise += (losses[:, 1:] - losses[:, :1]).sum(axis=1) / self.repeats

        assert cell.fitted is not None
        importance = rise[0]
        # The jackknife. Over time and space its variances add, which errs on the safe side.
        without = np.split(rise[1:], np.cumsum(sizes))[:-1]
        error = np.sqrt(
            sum((len(each) - 1) * each.var(axis=0) for each in without) * cell.fitted.variance_inflation
        )
        error = error + np.full_like(importance, 0 if sizes else np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = np.where(
                importance == 0, 1, special.stdtr(min(sizes, default=2) - 1, -importance / error)
            )
        return {
            "permutation_importance": importance,
            "permutation_importance_se": error,
            "permutation_importance_p": p_value,
        }

    def predictions_per_row(self, setup: Setup) -> float:
        return self.repeats * len(setup.features) * setup.replacement_cost

    def _losses(self, predictions: Array, target: Array, partitions: list[Array]) -> Array:
        """The loss of each (row, series) prediction over all rows, and then without each group of rows."""
        if callable(self.loss):
            kept = [slice(None), *(groups != k for groups in partitions for k in range(groups.max() + 1))]
            return np.array(
                [[self.loss(target[rows], series) for series in predictions[rows].T] for rows in kept]
            )
        centre, parts = float(target.mean()), []
        for groups in partitions or [np.zeros(len(target), int)]:
            order = slice(None) if (np.diff(groups) >= 0).all() else np.argsort(groups, kind="stable")
            parts.append(
                block_sums(predictions[order], target[order], centre, np.cumsum([0, *np.bincount(groups)]))
            )
        total = parts[0].sum(axis=1, keepdims=True)
        sums = np.concatenate([total, *(total - part for part in parts[: len(partitions)])], axis=1)
        return LOSSES[self.loss](Sums(*sums, centre))  # type: ignore[call-arg]

    def _groups(self, setup: Setup) -> dict[str, list[int]]:
        if isinstance(self.groups, Mapping):
            groups = {
                name: feature_columns(self, [members] if isinstance(members, str) else members, setup)
                for name, members in self.groups.items()
            }
            columns = [column for members in groups.values() for column in members]
            if not all(groups.values()) or len(set(columns)) < len(columns):
                raise ValueError(
                    "PermutationImportance: each group needs features, and no feature can be in two."
                )
            return groups
        groups = {}
        for column, name in enumerate(setup.drivers if self.groups else setup.features):
            groups.setdefault(name, []).append(column)
        return groups


def loss_units(loss: str, units: str) -> str:
    return (
        "1"
        if loss in ("nse", "kge")
        else f"({units})^2"
        if loss == "mse" and units not in ("", "1")
        else units
    )
