"""SHAP values of many rows at once: the summary and the dependence on one feature."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize

from . import labels
from .colors import BLUE, Scale, color_scale
from .panels import colorbar, name_rows, new_axes, tidy, zero_line
from .sampling import groups_as_features, is_grouped, pick, sample, take

MAX_ROWS = 3000


def beeswarm(
    cube: xr.Dataset, *, ax: Axes | None = None, max_features: int = 15, max_rows: int = MAX_ROWS
) -> PathCollection:
    """The SHAP summary: a dot for each row and feature, coloured by the feature's value.

    Parameters
    ----------
    cube
        A cube with SHAP values, or any selection of one. Groups of features are drawn in one colour.
    ax
        The axes to draw on.
    max_features
        How many features to show, by falling mean absolute SHAP value.
    max_rows
        The size of the random sample of rows.
    """
    data = groups_as_features(take(cube, "SHAP()", ["shap"], ["feature_value"]), "shap")
    data = data if "feature" in data.dims else data.expand_dims("feature")
    return draw_beeswarm(sample(data, "shap", max_rows, rows=True), ax, max_features)


def draw_beeswarm(rows: xr.Dataset, ax: Axes | None = None, max_features: int = 15) -> PathCollection:
    rows = groups_as_features(rows, "shap")
    strength = abs(rows["shap"]).mean("sample").values
    shown = rows.isel(feature=np.argsort(-strength, kind="stable")[:max_features])
    shap, count = shown["shap"].values, shown.sizes["feature"]
    heights = np.arange(count) + np.column_stack([_swarm(column, np.ptp(shap)) for column in shap.T])
    ax = new_axes(ax, (6.8, 1.7 + 0.42 * max(count, 3)))
    zero_line(ax.axvline)
    style: dict = {"color": BLUE, "alpha": 0.5}
    if "feature_value" in shown:
        percentile = 100 * (pd.DataFrame(shown["feature_value"].values).rank().values - 0.5) / len(shap)
        scale = Scale(colormaps["viridis"].with_extremes(bad="0.6"), Normalize(0, 100))
        style = {"c": percentile, "cmap": scale.cmap, "norm": scale.norm, "plotnonfinite": True}
        colorbar(scale, ax, "Feature value (percentile)")
    dots = ax.scatter(shap, heights, 7, lw=0, rasterized=True, **style)
    name_rows(ax, shown["feature"].values)
    ax.set_xlabel(labels.with_units("SHAP value", rows["shap"].attrs.get("units")))
    hidden = f"{count} of {rows.sizes['feature']} features" if count < rows.sizes["feature"] else ""
    labels.describe(
        ax, "SHAP summary", rows, rows["shap"], hidden, labels.memory(rows) * ("feature_value" in rows)
    )
    return dots


def _swarm(values: np.ndarray, span: float) -> np.ndarray:
    """Offsets that spread the dots of one feature wider where more of them share a place."""
    _, place, counts = np.unique(
        np.round(values / (span or 1) * 100), return_inverse=True, return_counts=True
    )
    turn = np.empty(len(values))
    turn[np.argsort(place, kind="stable")] = np.arange(len(values)) - np.repeat(
        counts.cumsum() - counts, counts
    )
    return (turn - (counts[place] - 1) / 2) * 0.8 / np.sqrt(counts[place] * np.maximum(counts.max(), 30))


def dependence(
    cube: xr.Dataset,
    feature: str | None = None,
    *,
    color: str | None = None,
    ax: Axes | None = None,
    max_rows: int = MAX_ROWS,
) -> PathCollection:
    """One feature's SHAP values against its own values.

    Parameters
    ----------
    cube, ax, max_rows
        As for :func:`beeswarm`.
    feature
        The feature, unless the cube holds only one.
    color
        Another feature, whose values colour the dots and show how the two interact.
    """
    if is_grouped(take(cube, "SHAP()", ["shap"]), "shap"):
        raise ValueError("A group has no one value to plot against. Explain with SHAP() without groups=.")
    data = take(cube, "SHAP()", ["shap", "feature_value"])
    chosen = pick(data, "feature", feature)
    if color is not None:
        other = pick(data, "feature", color)
        chosen["color"] = other["feature_value"].variable
    rows = sample(chosen, "shap", max_rows, rows=True)
    ax = new_axes(ax)
    zero_line(ax.axhline)
    style: dict = {"color": BLUE, "alpha": 0.5}
    if color is not None:
        shades, scale = color_scale(rows["color"], cmap="viridis", vmin=float(rows["color"].quantile(0.01)))
        style = {"c": shades, "cmap": scale.cmap, "norm": scale.norm}
        colorbar(scale, ax, labels.feature_label(other))
    dots = ax.scatter(rows["feature_value"], rows["shap"], 9, lw=0, rasterized=True, **style)
    ax.set_xlabel(labels.feature_label(rows))
    ax.set_ylabel(labels.with_units("SHAP value", rows["shap"].attrs.get("units")))
    tidy(ax)
    labels.describe(ax, "SHAP dependence", rows, rows["shap"], labels.memory(rows))
    return dots
