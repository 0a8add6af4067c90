"""Any model, through its own ``predict``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..kernels.jit import Array
from .base import Predictor, Traits
from .links import LINKS
from .user_code import is_instance

Labels = Sequence[Any] | Array


def class_values(labels: Labels) -> Array:
    """The numbers that stand for a column's class labels: themselves, or their codes if they are text."""
    values = np.asarray(labels)
    return values.astype(float) if values.dtype.kind in "biuf" else np.arange(len(values), dtype=float)


def as_input(rows: Array, names: Sequence[Any] | None, categories: Mapping[int, Labels] | None = None) -> Any:
    """The rows in the form that a model was trained on: an array, or a frame with names and categories."""
    if names is None and not categories:
        return rows
    frame = pd.DataFrame(rows, columns=names, copy=False)
    for column, labels in (categories or {}).items():
        codes = pd.Index(class_values(labels)).get_indexer(rows[:, column].astype(float))
        frame.isetitem(column, pd.Categorical.from_codes(codes, categories=labels))
    return frame


def with_whole_classes(data: Any, columns: Sequence[int | str]) -> Any:
    """CatBoost refuses classes that are floats."""
    frame = pd.DataFrame(data)
    return frame.astype({c if isinstance(c, str) else frame.columns[c]: int for c in columns})


@dataclass(frozen=True, eq=False)
class BlackBox(Predictor):
    #: An estimator, a booster or a function.
    model: Any
    #: The column names, and the labels of categorical columns, if it was trained on a frame.
    names: tuple[str, ...] | None = None
    categories: Mapping[int, Labels] = field(default_factory=dict)
    #: The classes of a classifier.
    classes: tuple[Any, ...] | None = None
    #: The class or output to explain, where there are several.
    chosen: int | None = None
    #: The value that an XGBoost booster takes as missing.
    missing_value: float = np.nan
    #: Applied to the predictions, to explain a model on its link scale.
    link: str = "identity"

    @property
    def traits(self) -> Traits:
        return Traits(categorical=tuple(self.categories))

    def predict(self, rows: Array) -> Array:
        result = np.asarray(self._call(as_input(rows.copy(), self.names, self.categories)), dtype=float)
        if result.shape[:1] != (len(rows),) or result.ndim > 2:
            raise ValueError(
                f"The model gave an array of shape {result.shape} for {len(rows)} rows; "
                "it must give one number a row."
            )
        result = self._choose(result.reshape(len(rows), -1))
        if not np.isfinite(result).all():
            raise ValueError(
                f"The model predicted {result[~np.isfinite(result)][0]} for the row "
                f"{rows[~np.isfinite(result)][0].tolist()}."
            )
        return LINKS[self.link].forward(result)

    def _call(self, data: Any) -> Any:
        model = self.model
        if is_instance(model, "xgboost", "Booster"):
            import xgboost

            matrix = xgboost.DMatrix(data, missing=self.missing_value, enable_categorical=True, nthread=1)
            if self.classes and '"multi:softmax"' in model.save_config():  # it would predict class numbers
                return special.softmax(model.predict(matrix, output_margin=True), axis=1)
            return model.predict(matrix)
        if is_instance(model, "lightgbm", "Booster"):
            return model.predict(data, num_threads=1)
        if is_instance(model, "catboost", "CatBoost"):
            data = with_whole_classes(data, model.get_cat_feature_indices())
            return model.predict(
                data, thread_count=1, **{"prediction_type": "Probability"} if self.classes else {}
            )
        if self.classes and hasattr(model, "predict_proba"):
            return model.predict_proba(data)
        if self.classes:
            return np.asarray(model.predict(data))[:, None] == np.asarray(self.classes)
        return getattr(model, "predict", model)(data)

    def _choose(self, outputs: Array) -> Array:
        n_outputs = outputs.shape[1]
        if n_outputs == 1 and self.classes and len(self.classes) == 2:
            return outputs[:, 0] if self.chosen else 1 - outputs[:, 0]
        if self.chosen is None and n_outputs > 1:
            raise ValueError(f"The model has {n_outputs} outputs. Choose one with wrap(model, output=...).")
        if (self.chosen or 0) >= n_outputs:
            raise ValueError(f"There is no output {self.chosen}: the model has {n_outputs}.")
        return outputs[:, self.chosen or 0]
