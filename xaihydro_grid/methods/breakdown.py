"""Break-down: a prediction built up one feature at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..models.base import Background, Predictor
from .background import BackgroundMethod, link_units, model_traits
from .base import Output, Result, feature_columns, freeze_names
from .cell import Cell, Setup

_NAMES = ("breakdown", "breakdown_base", "breakdown_order")
#: Lone effects that agree to this many digits of the largest are ties, which keep the features' order.
_DIGITS = 9


@dataclass(frozen=True)
class BreakDown(BackgroundMethod):
    """Fix the features one at a time, and give each the change in the background's mean prediction.

    Gives ``breakdown`` and ``breakdown_base``, which add up to the prediction on the model's link scale,
    and ``breakdown_order``, in which 0 was fixed first. The mean over all orders is the SHAP value.

    Parameters
    ----------
    order : sequence of str, optional
        The features to fix first. The rest are sorted, for each row, by their individual effects.
    background, background_size
        As for `SHAP`, except ``"tree_path"``.

    References
    ----------
    Staniak and Biecek (2018).
    """

    background: Any = field(default="cell", kw_only=True)
    order: Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze_names(self, "order")
        if self.background_name == "tree_path":
            raise ValueError(
                'BreakDown needs background rows, which "tree_path" lacks. Use "cell" or "global".'
            )

    def outputs(self, setup: Setup) -> list[Output]:
        feature_columns(self, self.order or (), setup)
        link = model_traits(setup).link
        units, attrs = link_units(setup.target_units, link), self.background_attrs(setup, link)
        return [
            Output(
                "breakdown",
                ("time", "feature"),
                "break-down contribution",
                units,
                attrs=attrs,
                role="attribution",
            ),
            Output("breakdown_base", ("time",), "mean prediction over the background", units, attrs=attrs),
            Output(
                "breakdown_order",
                ("time", "feature"),
                "step at which the feature was fixed",
                "1",
                role="order",
            ),
        ]

    def __call__(self, cell: Cell) -> Result:
        first = feature_columns(self, self.order or (), cell.setup)

        def compute(model: Predictor, rows: Array, background: Background) -> tuple[Array, ...]:
            model, priority = model.margin, np.zeros(rows.shape)
            base = model.expected(background)
            if len(first) < rows.shape[1] - 1:
                sizes = np.abs(
                    model.mean_replaced(background.required_rows(), rows, cell.setup.each_feature) - base
                )
                largest = sizes.max(axis=1, keepdims=True)
                priority = np.round(sizes / np.where(largest > 0, largest, 1), _DIGITS)
            priority[:, first] = np.arange(len(first), 0, -1) + 1
            steps = np.argsort(-priority, axis=1, kind="stable").argsort(axis=1)
            return model.stepwise(rows, background, steps), np.full(len(rows), base), steps

        return dict(zip(_NAMES, self.against_background(cell, compute), strict=True))

    def predictions_per_row(self, setup: Setup) -> float:
        if model_traits(setup).exact:
            return 300
        return 2 * len(setup.features) * self.most_background_rows(setup)
