"""Surfaces over two features: second-order ALE, and partial dependence."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from scipy import ndimage

from . import labels
from .colors import color_scale
from .curves import LEAST_COVER, common_grid, is_categorical, level_shifts, require_curves, resample
from .effects import MAX_CELLS
from .panels import colorbar, new_axes, tidy
from .sampling import area_weights, pick, sample, take

#: The variables that each figure is drawn from.
NEEDED = {"ale": ["ale_pair", "ale_x", "ale_pair_count"], "pdp": ["pdp_pair", "pdp_x"]}
_WORDS = {
    "ale": ("Second-order accumulated local effect", "Second-order effect"),
    "pdp": ("Partial dependence on a pair", "Mean prediction"),
}


def ale_pair(cube: xr.Dataset, *, ax: Axes | None = None, area: xr.DataArray | None = None) -> QuadMesh:
    """What two features do together, beyond their own ALE curves: in one cell, or as a region's mean.

    Combinations that never occur are left blank.

    Parameters
    ----------
    cube, ax, area
        As for :func:`ale`.
    """
    return _pair(cube, "ale", ax, area)


def pdp_pair(cube: xr.Dataset, *, ax: Axes | None = None, area: xr.DataArray | None = None) -> QuadMesh:
    """The partial dependence on a pair of features: one cell's, or the mean of a region's.

    Parameters
    ----------
    cube, ax, area
        As for :func:`ale`.
    """
    return _pair(cube, "pdp", ax, area)


def _pair(cube: xr.Dataset, name: str, ax: Axes | None, area: xr.DataArray | None) -> QuadMesh:
    data = take(cube, f"{name.upper()}(pair=...)", NEEDED[name])
    return draw_pair(sample(data, f"{name}_pair", MAX_CELLS, weights=area_weights(cube, area)), name, ax)


def draw_pair(cells: xr.Dataset, name: str, ax: Axes | None = None) -> QuadMesh:
    values, weights = cells[f"{name}_pair"], cells["weight"].values
    features = [pick(cells, "feature", values.attrs[f"feature_{k}"]) for k in (1, 2)]
    order = ("sample", *sorted(set(values.dims) - {"sample"}, key=str, reverse=True))
    surfaces, grids = values.transpose(*order).values.astype(float), []
    if name == "ale":  # a corner is drawn if any of the four bins around it holds a row
        filled = cells["ale_pair_count"].transpose(*order).values > 0
        seen = ndimage.maximum_filter(filled, (1, 2, 2), mode="constant", origin=(0, -1, -1))
        surfaces[~seen] = np.nan
    for one in features:  # each turn puts the last axis on a common grid, then swaps the two
        x, categorical = one[f"{name}_x"].values, is_categorical(values, one)
        require_curves(x, categorical)
        grids.append(common_grid(x, categorical, points=25)[0])
        resampled = [_on_grid(xs, surface, grids[-1]) for xs, surface in zip(x, surfaces, strict=True)]
        surfaces = np.swapaxes(resampled, 1, 2)
    if name == "pdp":
        surfaces += level_shifts(surfaces.reshape(len(surfaces), -1), weights)[:, None, None]
    cover = np.tensordot(weights, np.isfinite(surfaces), 1)
    total = np.tensordot(weights, np.nan_to_num(surfaces), 1)
    mean = total / np.where(cover >= LEAST_COVER * weights.sum(), cover, np.nan)
    _, scale = color_scale(xr.DataArray(mean, name=name))
    ax = new_axes(ax, (6, 4.6))
    mesh = ax.pcolormesh(grids[0], grids[1], mean, shading="nearest", cmap=scale.cmap, norm=scale.norm)
    ax.set(
        xlabel=labels.feature_label(features[0]), ylabel=labels.feature_label(features[1]), facecolor="0.75"
    )
    for limit, grid, one in zip(("xlim", "ylim"), grids, features, strict=True):
        if len(grid) > 1 and not is_categorical(values, one):  # the outer boxes reach beyond the data
            ax.set(**{limit: grid[[0, -1]]})
    tidy(ax)
    title, quantity = _WORDS[name]
    mesh.colorbar = colorbar(scale, ax, labels.with_units(quantity, values.attrs.get("units")))
    labels.describe(ax, title, cells, values, "grey: too few data" * bool(np.isnan(mean).any()))
    return mesh


def _on_grid(x: np.ndarray, surface: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each line of a surface at the grid's values; NaN beyond ``x``, and beside a blank."""
    position = resample(x, np.arange(len(x), dtype=float), grid)
    share, known = position % 1, np.nan_to_num(position)
    below, above = np.floor(known).astype(int), np.ceil(known).astype(int)
    return (1 - share) * surface[:, below] + share * surface[:, above]
