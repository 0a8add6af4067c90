"""Estimators that stand in the place of another, inside a pipeline or a search, and change how it is fitted.

A saved pipeline names their subclasses, so the modules and attributes of those are part of the file format.
"""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from ..kernels.jit import Array


def _inner_has(name: str) -> Any:
    return available_if(lambda adapter: hasattr(adapter.estimator, name))


class Adapter:
    """It has the parameters and the attributes of the estimator that it holds."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        if name == "estimator" or name.startswith("__") or not name.endswith("_"):
            raise AttributeError(name)
        return getattr(self.estimator, name)

    @property
    def innermost(self) -> Any:
        return self.estimator.innermost if isinstance(self.estimator, Adapter) else self.estimator

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator.get_params(deep=deep)

    def set_params(self, **parameters: Any) -> Self:
        self.estimator.set_params(**parameters)
        return self

    def __sklearn_clone__(self) -> Self:
        twin = copy.copy(self)
        twin.estimator = clone(self.estimator)
        return twin

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.estimator, "n_features_in_")

    def _input(self, X: Any) -> Any:
        return X

    def predict(self, X: Any) -> Array:
        return self.estimator.predict(self._input(X))

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        return self.estimator.predict_proba(self._input(X))

    @_inner_has("decision_function")
    def decision_function(self, X: Any) -> Array:
        return self.estimator.decision_function(self._input(X))

    def score(self, X: Any, y: Array, sample_weight: Array | None = None) -> float:
        return self.estimator.score(self._input(X), y, sample_weight=sample_weight)


class Rescaled(Adapter):
    """Gives its estimator ``(X - shift) * scale`` and ``y * target_scale``, and scales predictions back."""

    shift: Array | None = None
    scale: Array | None = None
    target_scale = 1.0

    def _choose_units(self, X: Any, y: Array, weights: Array | None) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        self._choose_units(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator.fit(self._input(X), self._target(y), **weights)
        return self

    def _input(self, X: Any) -> Any:
        if self.scale is None:
            return X
        if sparse.issparse(X):
            return X.multiply(self.scale).tocsr()
        if isinstance(X, pd.DataFrame):
            X = X.copy()
            for column in np.flatnonzero((self.scale != 1) | (self.shift is not None)):
                shift = 0 if self.shift is None else self.shift[column]
                X.isetitem(column, (X.iloc[:, column] - shift) * self.scale[column])
            return X
        return rescale(np.asarray(X), self.shift, self.scale)

    def _target(self, y: Array) -> Array:
        return y if self.target_scale == 1 else y * self.target_scale

    def predict(self, X: Any) -> Array:
        predictions = super().predict(X)
        return predictions if self.target_scale == 1 else predictions / self.target_scale

    def score(self, X: Any, y: Array, sample_weight: Array | None = None) -> float:
        return super().score(X, self._target(y), sample_weight)


def rescale(rows: Array, shift: Array | None, scale: Array) -> Array:
    """Worked out in double precision, and given in the rows' own."""
    result = np.empty(rows.shape, np.result_type(rows.dtype, np.float32))
    return np.multiply(rows if shift is None else rows - shift, scale, out=result, casting="same_kind")
