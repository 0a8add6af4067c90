"""SHAP values and SHAP interaction values."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..kernels.jit import Array
from ..kernels.shapley.coalitions import MAX_FEATURES, check_enumerable
from ..kernels.shapley.walks import sampled_shapley
from ..models.base import Background, Predictor
from .background import BackgroundMethod, link_units, model_traits
from .base import Output, Result, check_choice, check_count
from .cell import Cell, Setup

DEFAULT_PAIRS = 100
#: Unless nsim is given, enumeration may spend this many predictions on a row to be exact.
DEFAULT_BUDGET = 8192
MAX_INTERACTION_FEATURES = 100


@dataclass(frozen=True)
class SHAP(BackgroundMethod):
    """Interventional Shapley values: each feature's part in the prediction's distance from the background's.

    Gives ``shap``, ``shap_base`` and ``prediction``, with ``shap_base + shap.sum("feature") == prediction``,
    and ``shap_se`` where values may be sampled. Trees and linear models are exact.

    Parameters
    ----------
    background : {"cell", "season", "global", "tree_path"} or DataArray
        The question: why now, why for the time of year, why here, against the trees' training counts,
        or why different from these reference rows.
    nsim : int or "exact", optional
        For other models, the antithetic pairs of walks per row; they are enumerated exactly where that is
        cheaper. By default 100 pairs, or enumeration if it takes at most 8,192 predictions a row.
    scale : {"link", "response"}
        Explain a model with a link on the link scale, or in the target's units by sampling.
    background_size : int
        The rows that ``"global"`` draws.

    References
    ----------
    Lundberg and Lee (2017); Štrumbelj and Kononenko (2014).
    """

    nsim: int | Literal["exact"] | None = None
    scale: Literal["link", "response"] = "link"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, "scale", ("link", "response"))
        if self.nsim not in (None, "exact"):
            check_count(self, "nsim", minimum=2)

    def outputs(self, setup: Setup) -> list[Output]:
        link = model_traits(setup).link if self.scale == "link" else "identity"
        sampled = self._may_sample(setup)
        if self.nsim == "exact" and not self._closed_form(setup):
            check_enumerable(len(setup.features))
        units, attrs = link_units(setup.target_units, link), self.background_attrs(setup, link)
        estimate: dict[str, str | float] = (
            {"estimate": "sampled", "nsim": self._pairs} if sampled else {"estimate": "exact"}
        )
        outputs = [
            Output(
                "shap", ("time", "feature"), "SHAP value", units, attrs=attrs | estimate, role="attribution"
            ),
            Output("shap_base", ("time",), "mean prediction over the background", units, attrs=attrs),
            Output("prediction", ("time",), "prediction", units, attrs={"link": link}),
        ]
        if sampled:
            outputs.append(
                Output(
                    "shap_se",
                    ("time", "feature"),
                    "standard error of the SHAP value",
                    units,
                    attrs=attrs,
                    role="error",
                )
            )
        return outputs

    def __call__(self, cell: Cell) -> Result:
        n_features, may_sample = cell.X.shape[-1], self._may_sample(cell.setup)

        def compute(model: Predictor, rows: Array, background: Background) -> tuple[Array, ...]:
            model = model.margin if self.scale == "link" else model
            prediction = model.predict(rows)
            base = np.empty(len(rows))
            base.fill(prediction.sum() / len(rows) if rows is background.rows else model.expected(background))
            closed_form = model.traits.exact and model.margin is model
            if closed_form or not may_sample or self._enumerates(n_features, len(background.required_rows())):
                values = model.shapley(rows, background)
                return (
                    (values, base, prediction, np.zeros_like(values))
                    if may_sample
                    else (values, base, prediction)
                )
            # A new stream each time, so that a row's values do not depend on which others were chosen.
            rng = np.random.default_rng(cell.key)
            values, errors = sampled_shapley(
                model.predict, rows, background.required_rows(), self._pairs, rng
            )
            return values, base, prediction, errors

        return dict(
            zip(
                ("shap", "shap_base", "prediction", "shap_se"),
                self.against_background(cell, compute),
                strict=False,
            )
        )

    def joins_cells(self, setup: Setup) -> bool:
        return super().joins_cells(setup) and not self._may_sample(setup)

    def predictions_per_row(self, setup: Setup) -> float:
        if not self._closed_form(setup):
            return 2 * self._pairs * len(setup.features)
        return self.table_cost

    @property
    def _pairs(self) -> int:
        return int(self.nsim) if self.nsim not in (None, "exact") else DEFAULT_PAIRS  # type: ignore[arg-type]

    def _closed_form(self, setup: Setup) -> bool:
        traits = model_traits(setup)
        return traits.exact and (self.scale == "link" or traits.link == "identity")

    def _may_sample(self, setup: Setup) -> bool:
        return not self._closed_form(setup) and not self._enumerates(
            len(setup.features), self.most_background_rows(setup)
        )

    def _enumerates(self, n_features: int, n_background: int) -> bool:
        budget = max(2 * self._pairs * n_features, DEFAULT_BUDGET if self.nsim is None else 0)
        return self.nsim == "exact" or (n_features <= MAX_FEATURES and 2**n_features * n_background <= budget)


@dataclass(frozen=True)
class SHAPInteractions(BackgroundMethod):
    """Exact SHAP interaction values, on the link scale.

    Gives ``shap_interaction``. Each pair's interaction is split evenly between its two entries and the
    diagonal holds the rest, so each row sums to the SHAP value. Models other than trees and linear ones
    are enumerated, for at most 16 features.

    Parameters
    ----------
    background, background_size
        As for `SHAP`.

    References
    ----------
    Lundberg et al. (2020).
    """

    def outputs(self, setup: Setup) -> list[Output]:
        n_features, traits = len(setup.features), model_traits(setup)
        if n_features > MAX_INTERACTION_FEATURES:
            raise ValueError(
                f"SHAPInteractions would hold {n_features**2:,} values a row for {n_features} features; "
                f"the limit is {MAX_INTERACTION_FEATURES} features."
            )
        if not traits.exact:
            check_enumerable(n_features)
        return [
            Output(
                "shap_interaction",
                ("time", "feature", "feature_2"),
                "SHAP interaction value",
                link_units(setup.target_units, traits.link),
                attrs=self.background_attrs(setup, traits.link) | {"estimate": "exact"},
            )
        ]

    def __call__(self, cell: Cell) -> Result:
        def compute(model: Predictor, rows: Array, background: Background) -> tuple[Array]:
            values = model.margin.interactions(rows, background)
            features = range(rows.shape[1])
            values[:, features, features] = model.margin.shapley(rows, background) - values.sum(axis=2)
            return (values,)

        return {"shap_interaction": self.against_background(cell, compute)[0]}

    def predictions_per_row(self, setup: Setup) -> float:
        if model_traits(setup).exact:
            return 6 * self.table_cost
        return 2 ** len(setup.features) * self.most_background_rows(setup)
