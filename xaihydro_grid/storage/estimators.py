"""Estimators that we cannot read into arrays, kept with skops, which builds only the types that we list."""

import gc
from collections.abc import Collection, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_LISTED = {
    "collections": "OrderedDict defaultdict",
    "numpy": "dtype",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy._external.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline _BSpline",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration",
    "sklearn.compose._column_transformer": "make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._univariate_selection": "f_classif f_regression",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": "ConstantKernel DotProduct Exponentiation ExpSineSquared Matern "
    "Product RationalQuadratic RBF Sum WhiteKernel",
    "sklearn.metrics._dist_metrics": "ChebyshevDistance64 EuclideanDistance64 ManhattanDistance64 "
    "MinkowskiDistance64",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMRegressor",
    "catboost.core": "CatBoostClassifier CatBoostRegressor",
    "xaihydro_grid.kernels.trees.structure": "Coding Trees",
    "xaihydro_grid.models.growing.boosting": "BoostedTrees",
    "xaihydro_grid.models.growing.forest": "RandomForest",
    "xaihydro_grid.models.trees": "TreeSum",
    "xaihydro_grid.models.learners.units": "InPowersOfTwo Standardized",
    "xaihydro_grid.models.learners.validation": "StoppedOnBlocks",
    "xaihydro_grid.models.time_blocks": "TimeBlocks",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRegressor XGBRFClassifier XGBRFRegressor",
}
#: Beside what skops trusts itself. Each is named in full: any module also exposes whatever it imports.
_TRUSTED = frozenset(f"{module}.{name}" for module, names in _LISTED.items() for name in names.split())


class UntrustedError(TypeError):
    """A model holds a type or function that we do not build from a file unless the user says so."""


def dump_estimator(estimator: Any, trusted: Collection[str]) -> bytes:
    import skops.io  # slow to import, and trees and linear models do without it

    if isinstance(estimator, FunctionType):
        raise TypeError(
            f"The model is the function {estimator.__name__!r}, and a saved model never holds code. "
            "Keep the function in a module, and wrap it again when you need it."
        )
    try:
        content = skops.io.dumps(estimator)
        load_estimator(content, trusted)  # better to learn now than when the fit is gone
    except UntrustedError:
        raise
    except Exception as error:
        raise TypeError(
            f"This {type(estimator).__name__} cannot be saved without pickle ({error}). "
            "Save it with its own library, and wrap it again when you need it."
        ) from error
    return content


def load_estimator(content: bytes, trusted: Collection[str]) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    if unknown := sorted(set(needed) - _TRUSTED - set(trusted)):
        raise UntrustedError(
            f"The model holds code that is not known to be safe to load. If you trust it, pass "
            f"trusted={unknown} to save_model and open_model."
        )
    estimator = skops.io.loads(content, trusted=needed)
    for part in parts_of(estimator):
        _check_nodes(part)
    return estimator


def parts_of(root: Any) -> Iterator[Any]:
    """Every object that an estimator holds."""
    seen, waiting = {}, [root]
    while waiting:
        part = waiting.pop()
        if id(part) not in seen and not isinstance(part, type | ModuleType | FunctionType):
            seen[id(part)] = part
            yield part
            holds_objects = isinstance(part, np.ndarray) and part.dtype == object
            waiting += list(part.flat) if holds_objects else gc.get_referents(part)


def _check_nodes(part: Any) -> None:
    """scikit-learn walks its trees without checking bounds, so each split must lead on, and stay inside."""
    kind = f"{type(part).__module__}.{type(part).__name__}"
    if kind == "sklearn.tree._tree.Tree":
        if part.node_count != part.capacity or (part.feature >= part.n_features).any():
            raise ValueError("a tree does not match its size")
        left, right, feature = part.children_left, part.children_right, part.feature
        is_split = left != -1
    elif kind.startswith("sklearn.") and kind.endswith(".TreePredictor"):
        left, right, feature = (part.nodes[field] for field in ("left", "right", "feature_idx"))
        is_split = part.nodes["is_leaf"] == 0
    else:
        return
    leads_on = (np.minimum(left, right) > np.arange(len(left))) & (np.maximum(left, right) < len(left))
    if not len(left) or not (leads_on & (feature >= 0))[is_split].all():
        raise ValueError("a split leads outside its tree")
