"""SHAP values and SHAP interaction values."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..kernels.jit import Array
from ..kernels.shapley.coalitions import MAX_FEATURES, check_enumerable
from ..kernels.shapley.dependent import conditional
from ..kernels.shapley.walks import Game, Predicted, interventional, sampled_shapley
from ..models.base import Background, Predictor
from .background import BackgroundMethod, link_units, model_traits
from .base import Output, Result, check_choice, check_count
from .cell import Cell, Setup
from .groups import Grouping, check_grouping, group_axis, group_columns, group_tiers
from .history_shap import check_histories, history_shapley

DEFAULT_PAIRS = 100
#: Unless nsim is given, enumeration may spend this many predictions on a row to be exact.
DEFAULT_BUDGET = 8192
MAX_INTERACTION_FEATURES = 100
_NAMES = ("shap", "shap_base", "prediction", "shap_se")


@dataclass(frozen=True)
class SHAP(BackgroundMethod):
    """Shapley values: each feature's part in the prediction's distance from the background's.

    Gives ``shap``, ``shap_base`` and ``prediction``, with ``shap_base + shap.sum("feature") == prediction``,
    and ``shap_se`` where values may be sampled. Trees and linear models are exact, unless ``conditional``.

    Parameters
    ----------
    background : {"cell", "season", "global", "tree_path"} or DataArray
        The rows to compare with: the cell's whole record, its rows of the same calendar month, a sample of
        the grid, the trees' training counts, or reference rows of your own.
    nsim : int or "exact", optional
        For other models, the antithetic pairs of walks per row; they are enumerated exactly where that is
        cheaper. By default 100 pairs, or enumeration if it takes at most 8,192 predictions a row.
    scale : {"link", "response"}
        Explain a model with a link on the link scale, or in the target's units by sampling.
    groups : "driver" or mapping of str to feature names, optional
        Make each driver, or each named group, one player. Results are then on a ``driver`` axis. A feature
        that no group lists is a player of its own.
    conditional : bool
        Draw absent features given the present ones, from a Gaussian copula of the background. Correlated
        features then share their credit, whichever the model uses. Values are sampled for every model.
    order : list of lists of str, optional
        With ``conditional``, the drivers (or features, or groups) in causal order. An earlier list is
        credited with what acts through a later one. Those that are not listed come last.
    background_size : int
        The rows that ``"global"`` draws.

    References
    ----------
    Lundberg and Lee (2017); Štrumbelj and Kononenko (2014); Aas et al. (2021); Frye et al. (2020).
    """

    nsim: int | Literal["exact"] | None = None
    scale: Literal["link", "response"] = "link"
    groups: Grouping = field(default=None, kw_only=True)
    conditional: bool = field(default=False, kw_only=True)
    order: Sequence[Sequence[str]] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, "scale", ("link", "response"))
        check_grouping(self, self.groups)
        if self.nsim not in (None, "exact"):
            check_count(self, "nsim", minimum=2)
        check_choice(self, "conditional", (False, True))
        if self.order is not None and (isinstance(self.order, str) or not self.conditional):
            raise ValueError(
                "SHAP: order credits causes with what acts through their effects, so it takes lists and "
                'needs conditional=True, as in SHAP(conditional=True, order=[["warmth"], ["soil"]]).'
            )
        if self.conditional and (self.nsim == "exact" or self.background_name == "tree_path"):
            raise ValueError(
                'SHAP: conditional values are sampled from a background of rows. Leave out nsim="exact" '
                'and background="tree_path".'
            )

    @property
    def handles_memory(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        link = model_traits(setup).link if self.scale == "link" else "identity"
        sampled, names = self._may_sample(setup), list(self._groups(setup))
        if self.nsim == "exact" and not self._closed_form(setup):
            check_enumerable(len(names))
        units, attrs = link_units(setup.target_units, link), self.background_attrs(setup, link)
        if model_traits(setup).memory:
            if self.conditional:
                raise ValueError(
                    "SHAP: a model with memory needs whole histories. Leave out conditional=True."
                )
            check_histories(setup, self.background_name, self._pairs * len(names))
        dim, axes, listed = group_axis(self.groups, names)
        estimate: dict[str, str | float] = (
            {"estimate": "sampled", "nsim": self._pairs} if sampled else {"estimate": "exact"}
        )
        if self.conditional:
            estimate["dependence"] = "conditional"
        if self._tiers(setup) is not None:
            estimate["order"] = json.dumps(self.order)
        error = "standard error of the SHAP value"
        return [
            Output(
                "shap", ("time", dim), "SHAP value", units, axes, attrs | estimate | listed, "attribution"
            ),
            Output("shap_base", ("time",), "mean prediction over the background", units, attrs=attrs),
            Output("prediction", ("time",), "prediction", units, attrs={"link": link}),
            *[Output("shap_se", ("time", dim), error, units, axes, attrs, "error")] * sampled,
        ]

    def __call__(self, cell: Cell) -> Result:
        players, may_sample = self._players(cell.setup), self._may_sample(cell.setup)
        if cell.history:
            pairs = None if self.nsim == "exact" else self._pairs
            return dict(zip(_NAMES, history_shapley(cell, self.background_name, players, pairs), strict=True))

        def compute(model: Predictor, rows: Array, background: Background) -> tuple[Array, ...]:
            model = model.margin if self.scale == "link" else model
            prediction, closed_form = model.predict(rows), model.traits.exact and model.margin is model
            is_whole = rows is background.rows
            if not self.conditional and (
                closed_form or not may_sample or self._enumerates(players, len(background.required_rows()))
            ):
                base = np.empty(len(rows))
                base.fill(np.add.reduce(prediction) / len(rows) if is_whole else model.expected(background))
                values = model.shapley(rows, background, players if self.groups else None)
                return values, base, prediction, *([np.zeros_like(values)] if may_sample else [])
            others = background.required_rows()
            start = Predicted(others, prediction if is_whole else model.predict(others))
            rng = np.random.default_rng(cell.key)
            mixing = conditional(others, rng) if self.conditional else interventional(others)
            game = Game(model.predict, mixing, players, self._tiers(cell.setup))
            values, errors = sampled_shapley(game, Predicted(rows, prediction), start, self._pairs, rng)
            return values, np.full(len(rows), start.predictions.mean()), prediction, errors

        return dict(zip(_NAMES, self.against_background(cell, compute), strict=False))

    def joins_cells(self, setup: Setup) -> bool:
        return super().joins_cells(setup) and not self._may_sample(setup)

    def predictions_per_row(self, setup: Setup) -> float:
        if not self._closed_form(setup):
            return 2 * self._pairs * len(self._groups(setup))
        return self.table_cost

    @property
    def _pairs(self) -> int:
        return int(self.nsim) if self.nsim not in (None, "exact") else DEFAULT_PAIRS  # type: ignore[arg-type]

    def _closed_form(self, setup: Setup) -> bool:
        traits = model_traits(setup)
        return not self.conditional and traits.exact and (self.scale == "link" or traits.link == "identity")

    def _groups(self, setup: Setup) -> dict[str, list[int]]:
        groups = group_columns(self, self.groups, setup)
        listed = {column for columns in groups.values() for column in columns}
        rest = {name: [column] for column, name in enumerate(setup.features) if column not in listed}
        if clash := groups.keys() & rest.keys():
            raise ValueError(
                f"SHAP: the group {min(clash)!r} has the name of a feature outside it. Rename it."
            )
        return groups | rest

    def _players(self, setup: Setup) -> Array:
        """The number of each feature's player."""
        players = np.arange(len(setup.features))
        for player, columns in enumerate(self._groups(setup).values() if self.groups else ()):
            players[columns] = player
        return players

    def _tiers(self, setup: Setup) -> Array | None:
        return group_tiers(self, self.order, self._groups(setup), setup) if self.order else None

    def _may_sample(self, setup: Setup) -> bool:
        if self.conditional or model_traits(setup).memory:
            return self.nsim != "exact"
        return not self._closed_form(setup) and not self._enumerates(
            self._players(setup), self.most_background_rows(setup)
        )

    def _enumerates(self, players: Array, n_background: int) -> bool:
        count = int(players.max()) + 1
        budget = max(2 * self._pairs * count, DEFAULT_BUDGET if self.nsim is None else 0)
        return self.nsim == "exact" or (count <= MAX_FEATURES and 2**count * n_background <= budget)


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
