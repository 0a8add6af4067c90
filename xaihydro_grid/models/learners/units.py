"""Units must not move a map, and an estimator must still mean what its library says.

Trees get powers of two, which change nothing but rounding. A bare estimator that depends on scale gets
standardised features. Anything else gets the user's own numbers.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ...kernels.jit import Array
from ..adapters import Rescaled
from ..parameters import booster_library, lightgbm_values, replace_inside
from ..readers import expected_traits, lightgbm
from ..readers.searches import is_search
from ..user_code import library_of

_DEPEND_ON_SCALE = ("linear_model", "svm", "neighbors", "neural_network", "kernel_ridge", "gaussian_process")
#: For these, features are distances, angles or counts, whose values matter as they are.
_OWN_GEOMETRY = ("precomputed", "haversine", "chi2", "additive_chi2")
_DEFAULT_TREES = {
    "AdaBoostRegressor": DecisionTreeRegressor(max_depth=3),
    "AdaBoostClassifier": DecisionTreeClassifier(max_depth=1),
    "BaggingRegressor": DecisionTreeRegressor(),
    "BaggingClassifier": DecisionTreeClassifier(),
}
#: Tree libraries take differences of 1e-7 for noise, and XGBoost squares sums of the target in float32.
_LARGEST_TARGET = 2.0**24

#: Losses whose trees are the same for any multiple of the target.
_XGBOOST_LOSSES = ("reg:squarederror", "reg:linear", "reg:absoluteerror", "reg:quantileerror", "reg:gamma")
_LIGHTGBM_LOSSES = ("regression", "regression_l1", "quantile", "gamma")
#: Parameters in the target's units, with the values at which they do nothing, or only guard against rounding.
_SKLEARN_IDLE = {"min_impurity_decrease": 0, "ccp_alpha": 0}
_XGBOOST_IDLE = dict.fromkeys(["gamma", "min_split_loss", "reg_alpha", "alpha", "max_delta_step"], 0) | {
    "base_score": None
}
_LIGHTGBM_IDLE = dict.fromkeys(
    ["min_gain_to_split", "lambda_l1", "max_delta_step", "cegb_penalty_split", "early_stopping_min_delta"], 0
)
#: These are in the units of the loss's curvature, which for counts and amounts grows with the target.
_LIGHTGBM_CURVATURE = {"lambda_l2": 0, "min_sum_hessian_in_leaf": 1e-3}


def in_safe_units(estimator: Any, least_spread: Array | None) -> Any:
    """Our copy of an estimator, ready for any units. Without ``least_spread``, nothing is standardised."""
    if not hasattr(estimator, "fit") or library_of(type(estimator)) not in ("sklearn", "xgboost", "lightgbm"):
        return estimator
    if type(estimator) is Pipeline:
        name, last = estimator.steps[-1]
        return estimator.set_params(steps=[*estimator.steps[:-1], (name, in_safe_units(last, None))])
    if not is_search(estimator) and expected_traits(estimator, ()).kind == "trees":
        return InPowersOfTwo(estimator)
    if least_spread is not None and not is_search(estimator):
        return Standardized(estimator, least_spread)
    # A search or an ensemble. Powers of two harm none of the trees inside it, its candidates included.
    if getattr(estimator, "estimator", "") is None and type(estimator).__name__ in _DEFAULT_TREES:
        estimator.set_params(estimator=clone(_DEFAULT_TREES[type(estimator).__name__]))
    replace_inside(estimator, lambda inner: in_safe_units(inner, least_spread))
    return estimator


def depends_on_scale(estimator: Any) -> bool:
    """Whether it is a linear, kernel, neighbour or network model of scikit-learn, or a search over one."""
    if is_search(estimator):
        return depends_on_scale(estimator.estimator)
    if booster_library(estimator) == "xgboost":
        return estimator.booster == "gblinear"
    library, family, *_ = [*type(estimator).__module__.split("."), ""]
    geometry = [getattr(estimator, name, "") for name in ("metric", "kernel")]
    has_own = any(
        g in _OWN_GEOMETRY if isinstance(g, str) else not hasattr(g, "theta") and callable(g)
        for g in geometry
    )
    return (
        library == "sklearn"
        and family in _DEPEND_ON_SCALE
        and not has_own
        and getattr(estimator, "estimator", None) is None
    )


class Standardized(Rescaled):
    def __init__(self, estimator: Any, least_spread: Array) -> None:
        super().__init__(estimator)
        self.least_spread = least_spread

    def _choose_units(self, X: Any, y: Array, weights: Array | None) -> None:
        rows = np.asarray(X)
        mean, spread = np.empty((2, rows.shape[1]))
        for column, values in enumerate(rows.T):
            is_known = ~np.isnan(values)
            known = values[is_known].astype(float) if is_known.any() else np.zeros(1)
            average = partial(
                np.average, weights=weights[is_known] if weights is not None and is_known.any() else None
            )
            offsets = known - known[0]  # so that a static feature is exactly zero
            mean[column] = known[0] + average(offsets)
            spread[column] = np.sqrt(average((offsets - average(offsets)) ** 2))
        spread = np.maximum(spread, self.least_spread)
        # With no intercept, a shift would make it another model.
        self.shift = mean if getattr(self.innermost, "fit_intercept", True) else None
        self.scale = 1 / np.where(
            spread > 0, spread, 1 if self.shift is not None else np.where(mean, abs(mean), 1)
        )


class InPowersOfTwo(Rescaled):
    """Raises each range below 1 to just above it. So classes, being whole numbers, stay as they are."""

    def _choose_units(self, X: Any, y: Array, weights: Array | None) -> None:
        scale = _power_of_two(_ranges(X), np.inf)
        self.scale = scale if (scale != 1).any() and _takes_any_features(self.innermost) else None
        is_free = not is_classifier(self.estimator) and _takes_any_target(self.innermost)
        self.target_scale = float(_power_of_two(np.ptp(y), _LARGEST_TARGET)) if is_free else 1.0


def _ranges(X: Any) -> Array:
    if sparse.issparse(X):
        return (X.max(axis=0) - X.min(axis=0)).toarray().ravel()
    if isinstance(X, pd.DataFrame):
        return np.array(
            [column.max() - column.min() if column.dtype.kind == "f" else 0 for _, column in X.items()]
        )
    X = np.asarray(X)
    return np.fmax.reduce(X) - np.fmin.reduce(X) if X.dtype.kind == "f" else np.zeros(X.shape[1])


def _power_of_two(ranges: Any, largest: float) -> Array:
    """1, or the factor that just brings a range between 1 and ``largest``."""
    ranges = np.asarray(ranges, float)
    exponent = np.frexp(ranges)[1]
    wanted = np.where(ranges < 1, 1, np.minimum(exponent, np.log2(largest) + 1))
    return np.where(ranges > 0, np.ldexp(1.0, (wanted - exponent).astype(int)), 1.0)


def _takes_any_features(trees: Any) -> bool:
    """False if a parameter names a value of a feature."""
    given = trees.get_params()
    forced = given.get("forcedbins_filename") or lightgbm_values(given, "forcedsplits_filename")
    return not forced and not abs(given.get("missing") or 0) > 0


def _takes_any_target(trees: Any) -> bool:
    """Whether a multiple of the target gives the same multiple of the model."""
    given = trees.get_params()
    match booster_library(trees):
        case "xgboost":
            is_idle = all(given.get(name) in (None, idle) for name, idle in _XGBOOST_IDLE.items())
            return is_idle and given["objective"] in (None, *_XGBOOST_LOSSES)
        case "lightgbm":
            objective = lightgbm.objective_of(given)
            is_curved = objective in ("poisson", "tweedie")
            idle = _LIGHTGBM_IDLE | (_LIGHTGBM_CURVATURE if is_curved else {})
            is_idle = all(value == idle[name] for name in idle for value in lightgbm_values(given, name))
            return is_idle and (is_curved or objective in _LIGHTGBM_LOSSES) and not given.get("reg_sqrt")
    idle = _SKLEARN_IDLE | ({"l2_regularization": 0} if given.get("loss") == "poisson" else {})
    idle |= {"tol": type(trees)().tol} if "tol" in given else {}
    return all(given.get(name, value) == value for name, value in idle.items())
