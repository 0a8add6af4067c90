"""The change in a model's background mean as features are fixed one by one, by the fastest exact route."""

from functools import singledispatch

import numpy as np

from ..kernels import breakdown
from ..kernels.batches import batches
from ..kernels.jit import Array
from ..kernels.trees import trace_paths
from .base import Background, Predictor
from .composed import Mean, Transformed
from .linear import Linear
from .trees import TreeSum

#: With more nodes than this, predicting a few rows is cheaper than visiting every leaf.
_MANY_NODES = 200_000
_ROWS_AT_ONCE = 8192


@singledispatch
def changes(model: Predictor, rows: Array, background: Background, steps: Array | None) -> Array:
    """(row, feature): the change when each feature is fixed at its step, or alone if ``steps`` is None."""
    others, n_features = background.required_rows(), rows.shape[1]
    result, base = np.empty(rows.shape), model.expected(background)
    for part in batches(len(rows), others.size * n_features):
        some = rows[part]
        if steps is None:
            donors = np.broadcast_to(np.arange(len(some))[:, None], (len(others), len(some), 1))
            alone = model.predict_replaced(others, some, donors, [[column] for column in range(n_features)])
            result[part] = np.ascontiguousarray(alone.transpose(1, 2, 0)).mean(axis=2) - base
            continue
        means = np.empty(some.shape)
        for step in range(n_features):
            mixed = np.where(steps[part, None] <= step, some[:, None], others)
            means[:, step] = model.predict(mixed.reshape(-1, n_features)).reshape(len(some), -1).mean(axis=1)
        result[part] = np.take_along_axis(np.diff(means, prepend=base), steps[part], axis=1)
    return result


@changes.register
def _(model: Linear, rows: Array, background: Background, steps: Array | None) -> Array:
    return model.shapley(rows, background)


@changes.register
def _(model: Mean, rows: Array, background: Background, steps: Array | None) -> Array:
    return np.mean([changes(member, rows, background, steps) for member in model.members], axis=0)


@changes.register
def _(model: Transformed, rows: Array, background: Background, steps: Array | None) -> Array:
    return model.gain * changes(model.inner, model._input(rows), model._background(background), steps)


@changes.register
def _(model: TreeSum, rows: Array, background: Background, steps: Array | None) -> Array:
    paths = trace_paths(model.trees.nodes)
    if paths.width.max() > breakdown.MAX_WIDTH or (
        background.few_explained and len(paths.width) > _MANY_NODES
    ):
        return changes.dispatch(object)(model, rows, background, steps)
    steps = np.zeros(rows.shape, np.int16) if steps is None else steps.astype(np.int16)
    others, parts = model.encode(background.required_rows()), []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        parts.append(np.zeros(rows[part].shape[::-1]))
        codes = np.hstack([model.encode(rows[part]), others])
        breakdown.add_changes(model.trees, paths, codes, steps[part].T.copy(), parts[-1])
    return np.hstack(parts).T
