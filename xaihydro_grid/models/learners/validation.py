"""Searches and early stops validate on blocks of time. Random rows would reward remembering."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight

from ...kernels.jit import Array
from ..adapters import Adapter, Rescaled
from ..parameters import booster_library, lightgbm_values, replace_inside
from ..time_blocks import TimeBlocks
from ..user_code import is_instance, library_of

_FOLDS, _FRACTION = 5, 0.1
#: Above this many rows, scikit-learn's histogram boosting stops early unless it is told not to.
_AUTO_ROWS = 10_000


def validates(estimator: Any, n_rows: int) -> bool:
    """Whether it holds out rows, which should then be in time order, for the user's own splitter too."""
    return hasattr(estimator, "get_params") and (hasattr(estimator, "cv") or _stops_early(estimator, n_rows))


def on_time_blocks(estimator: Any, steps: Array, gap: int, has_classes: bool) -> Any:
    """Our copy of an estimator, for rows at these sorted time steps, with all its validation on blocks."""
    if isinstance(estimator, Rescaled):
        estimator.estimator = on_time_blocks(estimator.estimator, steps, gap, has_classes)
        return estimator
    replace_inside(estimator, lambda inner: on_time_blocks(inner, steps, gap, has_classes))
    if not hasattr(estimator, "get_params"):
        return estimator
    if _splits(estimator):
        estimator.set_params(cv=TimeBlocks(estimator.cv or _FOLDS, steps, gap, has_classes))
    # A search may turn early stopping on, so whatever can stop early is asked again when it is fitted.
    can_stop = booster_library(estimator) or (
        library_of(type(estimator)) == "sklearn" and hasattr(estimator, "n_iter_no_change")
    )
    return StoppedOnBlocks(estimator, steps, gap) if can_stop else estimator


def _splits(estimator: Any) -> bool:
    given = estimator.get_params(deep=False)
    if not any(library_of(base) == "sklearn" and "fit" in vars(base) for base in type(estimator).__mro__):
        return False  # what another class means by cv is its own affair
    needs_leave_one_out = given.get("store_cv_results") or given.get("alpha_per_target")
    return (
        "cv" in given
        and (given["cv"] is None or isinstance(given["cv"], Integral))
        and not needs_leave_one_out
    )


def _stops_early(estimator: Any, n_rows: int) -> bool:
    given = estimator.get_params(deep=False)
    if library := booster_library(estimator):
        rounds = lightgbm_values(given, "early_stopping_round")
        return any(r > 0 for r in rounds) or (
            library == "catboost" and bool(given.get("od_wait") or given.get("od_pval"))
        )
    if library_of(type(estimator)) != "sklearn" or given.get("validation_fraction") is None:
        return False
    if "early_stopping" not in given:
        return given.get("n_iter_no_change") is not None
    is_on = n_rows > _AUTO_ROWS if given["early_stopping"] == "auto" else bool(given["early_stopping"])
    return is_on and given.get("solver") != "lbfgs"


class StoppedOnBlocks(Adapter):
    def __init__(self, estimator: Any, steps: Array, gap: int) -> None:
        super().__init__(estimator)
        self.steps, self.gap = steps, gap

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        estimator, y = self.estimator, np.asarray(y)

        def part(rows: Any) -> tuple[Any, Array, dict[str, Array]]:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight[rows]}
            return X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows], weights

        if not _stops_early(estimator, len(y)):
            estimator.fit(X, y, **part(slice(None))[2])
            return self
        (rows, target, weights), (held_rows, held_target, _) = map(part, self._split(y))
        if library := booster_library(estimator):
            quiet = {"verbose": False} if library == "xgboost" else {}
            estimator.fit(rows, target, eval_set=[(held_rows, held_target)], **weights, **quiet)
        elif is_instance(estimator, "sklearn", "BaseHistGradientBoosting"):
            estimator.set_params(early_stopping=True)
            estimator.fit(rows, target, X_val=held_rows, y_val=held_target, **weights)
        else:
            self.estimator = _best_stage(estimator, (rows, target), weights, (held_rows, held_target))
        return self

    def _split(self, y: Array) -> tuple[Array, Array]:
        """Two blocks, a quarter and three quarters of the way through."""
        fraction: Any = getattr(self.estimator, "validation_fraction", _FRACTION)
        n_folds = max(2, round(len(y) / fraction if fraction >= 1 else 1 / fraction))
        n_folds = min(n_folds, max(2, (1 + int(np.count_nonzero(np.diff(self.steps)))) // 2))
        return TimeBlocks(n_folds, self.steps, self.gap, is_classifier(self.estimator)).fold(
            len(y), y, n_folds // 2
        )


def _best_stage(
    estimator: Any, training: tuple[Any, Array], weights: dict[str, Array], held: tuple[Any, Array]
) -> Any:
    """Early stopping for scikit-learn's estimators that cannot be given the rows to validate on."""
    patience, boosts = estimator.n_iter_no_change, hasattr(estimator, "n_estimators")
    most, stride = (estimator.n_estimators, patience) if boosts else (estimator.max_iter, 1)
    estimator.set_params(
        **{"n_iter_no_change": None, "warm_start": True} if boosts else {"early_stopping": False}
    )
    classes = {"classes": np.unique(training[1])} if is_classifier(estimator) else {}
    if getattr(estimator, "class_weight", None) == "balanced":  # which partial_fit cannot work out
        balanced = compute_class_weight("balanced", y=training[1], **classes)
        estimator.set_params(class_weight=dict(zip(classes["classes"], balanced, strict=True)))
    best, lowest, waited = estimator, np.inf, 0
    for done in range(0, most, stride):
        if boosts:
            estimator.set_params(n_estimators=min(done + stride, most)).fit(*training, **weights)
        else:
            estimator.partial_fit(*training, **classes, **weights)
        loss = _boosting_loss(estimator, *held) if boosts else -estimator.score(*held)
        waited = 0 if loss < lowest - (estimator.tol or 0) else waited + stride
        if loss < lowest:
            best, lowest = estimator if boosts else copy.deepcopy(estimator), loss
        if waited >= patience:
            break
    return best


def _boosting_loss(estimator: Any, rows: Any, target: Array) -> float:
    if is_classifier(estimator):
        return metrics.log_loss(target, estimator.predict_proba(rows), labels=estimator.classes_)
    if estimator.loss == "squared_error":
        return metrics.mean_squared_error(target, estimator.predict(rows))
    quantile = estimator.alpha if estimator.loss == "quantile" else 0.5
    return metrics.mean_pinball_loss(target, estimator.predict(rows), alpha=quantile)
