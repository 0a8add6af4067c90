"""Compare a parsed model with its library's own ``predict``, where a misreading would show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...kernels.jit import Array
from ...kernels.trees.structure import IN_SET, trace_paths
from ..base import Predictor
from ..linear import Linear
from ..trees import TreeSum

_PROBES = 256


def probes(margin: Predictor, n_features: int, known_classes_only: bool) -> Array:
    """Rows on and beside a tree model's thresholds, or rows that weigh a linear model's terms alike."""
    rng = np.random.default_rng(0)
    if isinstance(margin, TreeSum):
        return _threshold_probes(margin, rng, known_classes_only)
    rows = rng.uniform(0.5, 1.5, (_PROBES, n_features))
    if isinstance(margin, Linear):
        rows /= n_features * np.where(np.abs(margin.coefficients) > 1e-30, margin.coefficients, 1)
    return rows


def with_missing(rows: Array, margin: Predictor) -> Array:
    """A copy with some NaN, and some of the model's own marker for missing values."""
    draw = np.random.default_rng(1).random(rows.shape)
    marker = margin.coding.missing if isinstance(margin, TreeSum) else np.nan
    return np.where(draw < 0.15, np.nan, np.where(draw < 0.2, marker, rows))


def refusing_missing(margins: Sequence[Predictor]) -> list[Predictor]:
    return [replace(m, routes_missing=False) if isinstance(m, TreeSum) else m for m in margins]


def agree(ours: Array, theirs: Array, rounding: float) -> bool:
    """Whether predictions match but for ``rounding``, the library's relative error."""
    return bool(np.abs(ours - theirs).max() <= 1e-7 * np.ptp(theirs) + rounding * np.abs(theirs).max())


def _threshold_probes(model: TreeSum, rng: np.random.Generator, known_classes_only: bool) -> Array:
    coding, nodes = model.coding, model.trees.nodes
    largest = float(np.finfo(np.float32).max) / 2
    edges = np.clip(np.append(coding.edges, 0), -largest, largest)

    def beside(values: Array, side: Array) -> Array:
        """The nearest other value on a side, in single or double precision."""
        single = np.nextafter(values.astype(np.float32), (side * largest * 2).astype(np.float32))
        return np.where(
            side == 0,
            values,
            np.where(rng.random(values.shape) < 0.5, single, np.nextafter(values, side * largest * 2)),
        )

    sizes = np.diff(coding.starts)
    picked = edges[coding.starts[:-1] + (rng.random((_PROBES, len(sizes))) * sizes).astype(int)]
    rows = np.where(coding.categorical, picked, beside(picked, rng.integers(-1, 2, picked.shape)))
    if not known_classes_only:
        rows[::16, coding.categorical] += 1

    # Random rows seldom meet the thresholds deep in a tree, so steer half of them down to a leaf.
    parent = trace_paths(nodes).parent
    child = rng.integers(len(nodes), size=_PROBES // 2)
    row, steered = np.arange(len(child)), np.zeros(rows.shape, bool)
    while (has_parent := parent[child] >= 0).any():
        row, child = row[has_parent], child[has_parent]
        split = nodes[parent[child]]
        free = ~steered[row, split["feature"]] & (split["low"] != IN_SET)
        feature, went_right = split["feature"][free], (child != parent[child] + 1)[free]
        rows[row[free], feature] = beside(
            edges[coding.starts[feature] + split["high"][free] - 1], went_right.astype(int)
        )
        steered[row[free], feature] = True
        child = parent[child]
    return rows
