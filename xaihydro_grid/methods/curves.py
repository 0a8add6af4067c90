"""What ALE and PDP share: the values at which a feature is probed."""

import json
from collections.abc import Sequence

import numpy as np

from ..kernels.effects import quantile_edges
from ..kernels.jit import Array
from .base import Method, Output, feature_columns
from .cell import Cell, Setup

MAX_POINTS = 1000

MAX_CORRELATION = Output(
    "max_correlation",
    ("feature",),
    "largest absolute correlation with another feature",
    "1",
    attrs={"comment": "Above 0.5, prefer ALE to PDP."},
)


def class_columns(method: Method, named: Sequence[str], setup: Setup) -> list[int]:
    """The features that the model reads as classes, and those that the user names."""
    return sorted({*setup.categorical, *feature_columns(method, named, setup)})


def categorical_attrs(columns: Sequence[int], setup: Setup) -> dict[str, str | float]:
    return {"categorical": json.dumps([setup.features[column] for column in columns])}


def check_pair(method: Method, pair: Sequence[str] | None) -> None:
    if pair is not None and len(pair) != 2:
        raise ValueError(f"{type(method).__name__}: pair must name two different features, not {list(pair)}.")


def pair_attrs(method: Method, pair: Sequence[str], setup: Setup) -> dict[str, str | float]:
    feature_columns(method, pair, setup)
    return {"feature_1": pair[0], "feature_2": pair[1]}


def probe_values(cell: Cell, count: int, classes: Sequence[int], option: str) -> Array:
    """Up to ``count`` distinct values of each feature, as (feature, value), padded with NaN."""
    ordered = np.sort(np.ascontiguousarray((cell.pooled.probed if cell.pooled else cell.X).T), axis=1)
    for column in classes:
        if (n_classes := 1 + np.count_nonzero(np.diff(ordered[column]) > 0)) > count:
            raise ValueError(
                f"{cell.setup.features[column]!r} has {n_classes} classes. Raise {option} to at least that."
            )
    return quantile_edges(ordered, count)


def as_pool(values: Array, dtype: np.dtype) -> Array:
    """Probe values as rows to take from. The padding repeats the last value, as models may refuse NaN."""
    return np.ascontiguousarray(np.fmax.accumulate(values, axis=1).T, dtype)
