"""Fitting any estimator through its own ``fit``, and reading the result."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from threadpoolctl import ThreadpoolController

from ...kernels.jit import Array
from .. import parameters
from ..base import Predictor, Traits
from ..black_box import BlackBox, as_input, with_whole_classes
from ..freezing import freeze
from ..links import LINKS, Linked
from ..readers import expected_traits, read_model, searches
from ..tree_builder import build_trees
from . import units, validation
from .base import LEAST_SPREAD, Learned, Learner, Problem, Samples, record_spread, training_rows

#: A fit that swings this many times wider than its target never reached the target's units.
_ASTRAY = 10


@dataclass(frozen=True, eq=False)
class LibraryLearner(Learner):
    @classmethod
    def of(cls, estimator: Any, problem: Problem) -> "LibraryLearner":
        return cls(parameters.quieten(freeze(_unfitted(estimator))), problem)

    @cached_property
    def traits(self) -> Traits:
        traits = expected_traits(self.estimator, self.problem.features)
        return replace(traits, searched=searches.searched(self.estimator))

    @property
    def takes_weights(self) -> bool:
        return _weights_keyword(self.estimator) is not None

    def rough_seconds(self, n_rows: int) -> float:
        n_trees = 0 if self.traits.kind == "linear" else getattr(self.estimator, "n_estimators", None) or 100
        return 0.005 + 3e-6 * n_trees * n_rows

    def learn(self, cells: Sequence[Samples], trains: Array, key: tuple[int, ...]) -> list[Learned]:
        least_spread = LEAST_SPREAD * record_spread(cells) if self.standardizes else None
        return [self._fit_fold(cells, times, least_spread, key) for times in trains]

    def has_learned(self, predictor: Predictor, cells: Sequence[Samples]) -> bool:
        if self.standardizes and not self.traits.classifier:  # a network cannot reach a target of 1e-8
            rows, target, *_ = max(cells, key=lambda cell: np.ptp(cell.target))
            sample = slice(None, None, max(1, len(rows) // 64))
            if np.ptp(predictor.predict(rows[sample])) > _ASTRAY * np.ptp(target):
                return False
        return super().has_learned(predictor, cells)

    def _fit_fold(
        self, cells: Sequence[Samples], trains: Array, least_spread: Array | None, key: tuple[int, ...]
    ) -> Learned:
        estimator, chosen = _unfitted(self.estimator), None
        rows, target, times, weights = training_rows(cells, trains)
        if validates := any(
            validation.validates(part, len(rows)) for part in parameters.components(estimator)
        ):
            order = np.argsort(times, kind="stable")
            rows, target, times, weights = Samples(rows, target, times, weights).part(order)
            del order
        if self.traits.classifier:
            classes, codes = np.unique(target, return_inverse=True)
            chosen = 1 if self.problem.target_class is None else self.problem.target_class
            if self.problem.target_class is None and not np.isin(classes, (0, 1)).all():
                raise ValueError(
                    f"The target has the classes {classes[:8].tolist()}. Choose one with target_class=."
                )
            if len(classes) == 1 or chosen not in classes:
                return Learned(self._constant((np.count_nonzero(target == chosen) + 0.5) / (len(target) + 1)))
            if self._has_xgboost:  # it insists on 0, 1, 2, ...
                target, chosen = codes, classes.tolist().index(chosen)
        elif self.traits.link == "log" and not target.any():  # the libraries refuse a fold that is all dry
            return Learned(self._constant(float(np.finfo(np.float32).tiny)))

        parameters.seed(estimator, key)
        estimator = units.in_safe_units(estimator, least_spread)
        if validates:
            steps = self.problem.steps.astype(np.int32)[times]
            estimator = validation.on_time_blocks(estimator, steps, self.problem.gap, self.traits.classifier)
        with _thread_pools().limit(limits=1):
            weighing = {} if weights is None else {_weights_keyword(self.estimator): weights / weights.mean()}
            given = as_input(rows, self._names)
            if parameters.booster_library(estimator) == "catboost":
                given = with_whole_classes(given, estimator.get_params().get("cat_features") or ())
            estimator.fit(given, target, **weighing)
            model = read_model(estimator, target_class=chosen, is_ours=True).predictor
        return Learned(self._on_declared_link(model), searches.choice_of(estimator))

    def _on_declared_link(self, model: Predictor) -> Predictor:
        """The cube's units were declared from the estimator's parameters, so every cell must keep to them."""
        link = self.traits.link
        if model.traits.link == link:
            return model
        if isinstance(model, BlackBox):
            return Linked((replace(model, link=link),), link)
        raise ValueError(
            f"The fitted model has a {model.traits.link} link, but its parameters say {link}. "
            "Fit it yourself and use wrap."
        )

    def _constant(self, value: float) -> Predictor:
        """A tree of one leaf, which suits every background."""
        link = self.traits.link
        margin = float(LINKS[link].forward(np.array(value)))
        leaf = build_trees([], len(self.problem.features), margin, single_precision=False)
        return leaf if link == "identity" else Linked((leaf,), link)

    @cached_property
    def standardizes(self) -> bool:
        return self.problem.standardize and units.depends_on_scale(self.estimator)

    @cached_property
    def _has_xgboost(self) -> bool:
        return "xgboost" in map(parameters.booster_library, parameters.components(self.estimator))

    @cached_property
    def _names(self) -> tuple[str, ...] | None:
        """The feature names, if the estimator's parameters pick columns by name."""
        parts = (part for part in parameters.components(self.estimator) if hasattr(part, "get_params"))
        text = repr([list(part.get_params(deep=False).values()) for part in parts])
        return self.problem.features if any(repr(name) in text for name in self.problem.features) else None


def _weights_keyword(estimator: Any) -> Any:
    """The keyword of its ``fit`` for the rows' weights, or None."""
    if searches.is_search(estimator):
        return _weights_keyword(estimator.estimator)
    if isinstance(estimator, Pipeline):
        inner = _weights_keyword(estimator[-1])
        return inner and f"{estimator.steps[-1][0]}__{inner}"
    given = inspect.signature(estimator.fit).parameters.values()
    return (
        "sample_weight" if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in given) else None
    )


def _unfitted(estimator: Any) -> Any:
    with suppress(RuntimeError):  # CatBoost copies its parameters, which clone forbids
        if hasattr(estimator, "get_params"):
            return clone(estimator)
    if parameters.booster_library(estimator) == "catboost":
        return type(estimator)(**estimator.get_params())
    return copy.deepcopy(estimator)


@cache
def _thread_pools() -> ThreadpoolController:
    """OpenMP's limit belongs to the calling thread, so dask's threads can each set their own."""
    return ThreadpoolController().select(user_api="openmp")
