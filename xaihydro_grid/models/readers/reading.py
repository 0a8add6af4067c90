"""What a reader finds in a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base import Predictor
from ..black_box import Labels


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
    if isinstance(classes, list) and np.ndim(classes[0]):
        raise ValueError("Classifiers of several targets are not supported. Wrap a function that picks one.")
    return None if classes is None else tuple(np.asarray(classes).tolist())


def columns_in(chosen: Any, features: Sequence[str]) -> tuple[int, ...]:
    """The columns that a parameter picks: by name, by number or as a mask."""
    if chosen is None or isinstance(chosen, str):
        return ()
    if np.asarray(chosen).dtype == bool:
        return tuple(np.flatnonzero(chosen).tolist())
    return tuple(features.index(item) if isinstance(item, str) else int(item) for item in chosen)
