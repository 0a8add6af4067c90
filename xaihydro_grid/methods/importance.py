"""Thirteen measures of importance on one axis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..kernels.measures.model_free import CLASS_MEASURES, CORRELATIONS, MODEL_FREE, model_free
from .ale import ALE
from .base import Method, Output, Result, check_choice, check_count, freeze_names
from .cell import Cell, Setup
from .importance_model import POINTWISE_LOSSES, ModelMeasures
from .permutation import PermutationImportance
from .shap import SHAP

MODEL_BASED = ("permutation", "relearn", "shapley", "sfimp", "kappa_ale", "ale")
MEASURES = (*CORRELATIONS, "src", *MODEL_BASED, *CLASS_MEASURES)
_MIN_SHIFTS = 10


@dataclass(frozen=True)
class Importance(Method):
    """Measures of each feature's importance in a cell, side by side.

    Gives ``importance``; ``importance_null``, the level that ``eta2``, ``delta`` and ``beta_ks`` reach by
    chance; and ``importance_p``, which tests for a link beyond season and trend by circular shifts.

    Parameters
    ----------
    measures : "all" or sequence of str
        Of ``pearson``, ``spearman``, ``kendall``, ``src``, ``eta2``, ``delta`` and ``beta_ks``, which need
        no model, and ``permutation``, ``relearn``, ``shapley``, ``sfimp``, ``kappa_ale`` and ``ale``.
        ``"all"`` is the first seven without a model. ``relearn`` needs a model from `fit`, so for any
        other model ``"all"`` leaves it NaN.
    shifts : int
        The three correlations always have p-values, from all shifts at once. With 10 or more shifts here
        (50 is plenty), the other four model-free measures have them too.
    loss : {"mse", "mae"}
        For ``permutation``, ``relearn`` and ``sfimp``.
    repeats : int
        The shuffles that ``permutation`` averages. ``sfimp`` samples 200 pairs of rows for each.
    bins, categorical
        As for `ALE`.
    nsim
        As for `SHAP`.

    References
    ----------
    Cappelli and Grimaldi (2023); Casalicchio et al. (2018); Plischke et al. (2013); Clifford et al. (1989).
    """

    measures: Literal["all"] | Sequence[str] = "all"
    shifts: int = 0
    loss: Literal["mse", "mae"] = field(default="mse", kw_only=True)
    repeats: int = field(default=20, kw_only=True)
    bins: int = field(default=20, kw_only=True)
    categorical: Sequence[str] = field(default=(), kw_only=True)
    nsim: int | Literal["exact"] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        freeze_names(self, "categorical")
        if not (isinstance(self.measures, str) and self.measures == "all"):
            freeze_names(self, "measures")
            if not self.measures or set(self.measures) - set(MEASURES):
                raise ValueError(
                    f"Importance: measures must be 'all' or some of {', '.join(MEASURES)}, "
                    f"not {[name for name in self.measures or () if name not in MEASURES]}."
                )
        if self.shifts != 0:
            check_count(self, "shifts", minimum=_MIN_SHIFTS, maximum=10_000)
        check_choice(self, "loss", POINTWISE_LOSSES)
        check_count(self, "repeats", maximum=10_000)
        self._parts()  # which check the other options

    @property
    def needs_model(self) -> bool:
        return self.measures != "all" and not set(self.measures).isdisjoint(MODEL_BASED)

    @property
    def needs_target(self) -> bool:
        return True

    @property
    def handles_memory(self) -> bool:
        return self.measures != "all" and not self.needs_model

    @property
    def needs_relearned(self) -> bool:
        return self.measures == "all" or "relearn" in self.measures

    def outputs(self, setup: Setup) -> list[Output]:
        names = self._names(setup)
        dims, axes = ("measure", "feature"), {"measure": names}
        attrs: dict[str, str | float] = {}
        if "relearn" in names and not setup.can_relearn:
            if self.measures != "all":
                raise ValueError(
                    "Importance: 'relearn' refits the model, so it needs one from fit(), not wrap()."
                )
            attrs["comment"] = "relearn is empty, as it needs a model from fit()."
        for part, users in zip(
            self._parts(), (["permutation"], ["shapley"], ["kappa_ale", "ale"]), strict=True
        ):
            if not set(names).isdisjoint(users):
                part.outputs(setup)  # to refuse what does not suit
        outputs = [Output("importance", dims, "importance", axes=axes, attrs=attrs)]
        if not set(names).isdisjoint(CLASS_MEASURES):
            outputs.append(Output("importance_null", dims, "importance expected by chance", "1", axes))
        # Shifts in time say nothing of rows from many places.
        if not setup.pools_cells and not set(names).isdisjoint(MODEL_FREE if self.shifts else CORRELATIONS):
            outputs.append(
                Output("importance_p", dims, "p-value of the importance", "1", axes, role="p-value")
            )
        return outputs

    def __call__(self, cell: Cell) -> Result:
        setup, names = cell.setup, self._names(cell.setup)
        results = model_free(
            cell.X,
            cell.target,
            [name for name in names if name in MODEL_FREE],
            timing=None if cell.pooled else setup.timing,
            times=cell.times,
            shifts=self.shifts,
        )
        table = np.full((3, len(names), len(setup.features)), np.nan)
        with_model = ModelMeasures(cell, *self._parts()) if len(results) < len(names) else None
        for row, name in enumerate(names):
            if name in results:
                table[:, row] = results[name]
            elif with_model and (name != "relearn" or setup.can_relearn):
                table[0, row] = with_model.measure(name)
        return dict(zip(("importance", "importance_null", "importance_p"), table, strict=True))

    def predictions_per_row(self, setup: Setup) -> float:
        with_model = not set(self._names(setup)).isdisjoint(MODEL_BASED)
        return (
            2 + self.shifts / 4 + with_model * sum(part.predictions_per_row(setup) for part in self._parts())
        )

    def _names(self, setup: Setup) -> Sequence[str]:
        if self.measures != "all":
            return self.measures
        return MEASURES if setup.model else MODEL_FREE

    def _parts(self) -> tuple[PermutationImportance, SHAP, ALE]:
        return (
            PermutationImportance(self.loss, self.repeats),
            SHAP(nsim=self.nsim),
            ALE(self.bins, self.categorical),
        )
