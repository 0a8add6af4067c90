"""What a reader finds in a fitted model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base import Predictor
from ..black_box import Labels
from ..user_code import library_of

_PREDICTING = re.compile(r"(?<!set_)predict|decision|valid|check|transform|apply")


@dataclass(frozen=True)
class Reading:
    names: tuple[str, ...] | None
    n_features: int | None
    #: A classifier's classes.
    classes: tuple[Any, ...] | None = None
    #: The labels of the columns that were pandas categoricals in training.
    categories: Mapping[int, Labels] = field(default_factory=dict)
    #: The model on its link scale, once per class or output. Empty if it has no fast form.
    margins: Sequence[Predictor] = ()
    link: str = "identity"


def classes_of(estimator: Any) -> tuple[Any, ...] | None:
    classes = getattr(estimator, "classes_", None)
    if classes is None or not len(classes):  # CatBoost's regressors have an empty list
        return None
    if isinstance(classes, list) and np.ndim(classes[0]):
        raise ValueError("Classifiers of several targets are not supported. Wrap a function that picks one.")
    return tuple(np.asarray(classes).tolist())


def predicts_as_library(model: Any) -> bool:
    """False if the user's subclass, or an attribute, replaces any of the methods behind ``predict``.

    Probes could not tell: such a method may only clip what no probe reaches.
    """
    kinds = type(model).__mro__
    libraries = [kind for kind in kinds if library_of(kind) in ("sklearn", "xgboost", "lightgbm")]
    methods = {
        name
        for kind in libraries
        for name, item in vars(kind).items()
        if callable(item) or hasattr(item, "fn")
    }
    own = [getattr(model, "__dict__", {}), *(vars(kind) for kind in kinds[:-1] if kind not in libraries)]
    return not any(name in methods and _PREDICTING.search(name) for names in own for name in names)


def columns_in(chosen: Any, features: Sequence[str]) -> tuple[int, ...]:
    """The columns that a parameter picks: by name, by number or as a mask."""
    if chosen is None or isinstance(chosen, str) or not features:
        return ()
    if np.asarray(chosen).dtype == bool:
        return tuple(np.flatnonzero(chosen).tolist())
    return tuple(features.index(item) if isinstance(item, str) else int(item) for item in chosen)
