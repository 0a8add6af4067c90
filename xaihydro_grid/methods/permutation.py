"""Permutation importance, plain or given the other features, with an error that allows for memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.batches import HELD_VALUES, batches
from ..kernels.jit import Array
from ..kernels.losses import LOSSES, Sums, block_sums
from ..kernels.measures.departures import NEARBY_YEARS
from .base import Method, Output, Result, check_choice, check_count
from .cell import Cell, Setup
from .groups import Grouping, check_grouping, group_axis, group_columns
from .links import early_donors, link_p, varies_in_time
from .swaps import Swaps


class Shuffled(NamedTuple):
    importance: Array
    error: Array
    #: The error's degrees of freedom.
    freedom: int
    #: The mean prediction with each group shuffled, as (row, group).
    without: Array
    swaps: Swaps
    #: As for `link_p`.
    added: Array | None


@dataclass(frozen=True)
class PermutationImportance(Method):
    """How much the loss grows when a feature is shuffled in time. Out of fold, for a model from `fit`.

    Gives ``permutation_importance`` and its standard error ``_se`` over ten blocks of time. ``_p`` is the
    one-sided p-value of the feature helping the model beyond season and trend, from its values at the same
    time of nearby years. It is NaN where the record cannot tell, as for a static feature.

    Parameters
    ----------
    loss : {"rmse", "mse", "mae", "nse", "kge"} or function
        ``"nse"`` is 1 - NSE and ``"kge"`` is 1 - KGE. A function is called as ``loss(observed, predicted)``.
    repeats : int
        The shuffles to average.
    groups : "driver" or mapping of str to feature names, optional
        Shuffle each driver's features, or each named group, together. Results are then on a ``driver`` axis.
    conditional : bool
        Ask what a feature adds, given the others: shuffle only the part of it that they do not tell, by a
        Gaussian copula.

    References
    ----------
    Breiman (2001); Nadeau and Bengio (2003); Chamma et al. (2023).
    """

    loss: str | Callable[[Array, Array], float] = "rmse"
    repeats: int = 20
    groups: Grouping = None
    conditional: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.loss):
            check_choice(self, "loss", LOSSES)
        check_count(self, "repeats", maximum=10_000)
        check_choice(self, "conditional", (False, True))
        check_grouping(self, self.groups)

    @property
    def needs_target(self) -> bool:
        return True

    @property
    def handles_memory(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        if self.conditional and setup.model and setup.model.memory:
            raise ValueError(
                "PermutationImportance: conditional=True has no meaning for a model with memory."
            )
        if self.loss == "kge" and setup.target_is_anomaly:
            raise ValueError(
                'PermutationImportance: KGE divides by the mean, which anomalies lack. Use loss="nse".'
            )
        dim, axes, attrs = group_axis(self.groups, list(group_columns(self, self.groups, setup)))
        loss = self.loss if isinstance(self.loss, str) else getattr(self.loss, "__name__", "custom")
        units = loss_units(self.loss, setup.target_units) if isinstance(self.loss, str) else ""
        dims, attrs = (dim,), attrs | {"loss": loss, "repeats": self.repeats}
        name, title = "permutation_importance", "conditional " * self.conditional + "permutation importance"
        return [
            Output(name, dims, title, units, axes, attrs),
            Output(f"{name}_se", dims, f"standard error of {title}", units, axes, attrs, "error"),
            Output(f"{name}_p", dims, f"p-value of {title}", "1", axes, attrs, "p-value"),
        ]

    def __call__(self, cell: Cell) -> Result:
        shuffled = self.shuffled(cell, for_test=True)
        return {
            "permutation_importance": shuffled.importance,
            "permutation_importance_se": shuffled.error,
            "permutation_importance_p": _p_values(cell, shuffled),
        }

    def shuffled(self, cell: Cell, for_test: bool = False) -> Shuffled:
        groups, n_rows = list(group_columns(self, self.groups, cell.setup).values()), len(cell.X)
        swaps, partitions = Swaps.of(cell, groups, self.conditional), cell.jackknife_groups()
        sizes = [partition.max() + 1 for partition in partitions]
        rise, without = np.zeros((1 + sum(sizes), len(groups))), np.zeros((n_rows, len(groups)))
        nearby, added = early_donors(swaps) if for_test else None, None
        for part in batches(self.repeats, n_rows * swaps.width, HELD_VALUES):
            # The first alternative is the row itself, so an unused feature scores exactly zero.
            donors = swaps.shuffles(count := part.stop - part.start)
            if nearby is None or part.start:
                predictions = swaps.predict(donors)
            else:
                predictions, later = np.split(swaps.predict(np.hstack([donors, nearby])), [1 + count], axis=1)
                added = (predictions[:, :1] - later).mean(axis=1)
            losses = self._losses(predictions.reshape(n_rows, -1), cell.target, partitions)
            losses = losses.reshape(len(rise), -1, len(groups))
            rise += (losses[:, 1:] - losses[:, :1]).sum(axis=1) / self.repeats
            without += np.full(count, 1 / self.repeats) @ predictions[:, 1:]

        assert cell.fitted is not None
        # The jackknife. Over time and space its variances add, which errs on the safe side.
        left_out = np.split(rise[1:], np.cumsum(sizes))[:-1]
        variance = sum((len(each) - 1) * each.var(axis=0) for each in left_out) if sizes else np.nan * rise[0]
        error = np.sqrt(variance * cell.fitted.variance_inflation)
        return Shuffled(rise[0], error, min(sizes, default=2) - 1, without, swaps, added)

    def predictions_per_row(self, setup: Setup) -> float:
        return (self.repeats + NEARBY_YEARS) * len(setup.features) * setup.replacement_cost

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


def _p_values(cell: Cell, shuffled: Shuffled) -> Array:
    """A model always leans on what it was trained on, so only other rows can test it."""
    swaps, without, in_sample = shuffled.swaps, shuffled.without, cell.setup.in_sample
    p_values = np.full(len(swaps.groups), np.nan)
    if in_sample is not None and (seen := in_sample[cell.times]).any():
        if seen.all():
            return p_values
        swaps, without = Swaps.of(cell.only(~seen), swaps.groups, swaps.copula is not None), without[~seen]
    elif cell.pooled:
        # Among places, a static feature has no season or trend to hide behind, so the plain shuffle tests it.
        with np.errstate(divide="ignore", invalid="ignore"):
            tail = special.stdtr(shuffled.freedom, -shuffled.importance / shuffled.error)
        differs = (cell.X[0] != cell.X).any(axis=0)
        among_places = [differs[list(columns)].any() for columns in swaps.groups]
        p_values[among_places] = np.where(shuffled.importance == 0, 1, tail)[among_places]
    return np.where(varies_in_time(swaps), link_p(swaps, without, shuffled.added), p_values)


def loss_units(loss: str, units: str) -> str:
    if loss in ("nse", "kge"):
        return "1"
    return f"({units})^2" if loss == "mse" and units not in ("", "1") else units
