"""The effect curves of many cells, made comparable: on one grid, at one level, and sorted by direction."""

import json

import numpy as np
import xarray as xr

from ..methods.directions import DIRECTIONS, directions

#: A share of the region. Where fewer cells reach, a summary would speak for too few.
LEAST_COVER = 0.05
ALL, WEAK = "all", "weak"
_RANKS = np.linspace(0, 1, 21)
#: A shape counts as rising if it correlates this well with the feature's rank.
_MONOTONE = 0.6


def by_direction(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, categorical: bool
) -> dict[str, np.ndarray]:
    """The cells of each direction; or all as one group, unless a good part of the area opposes the rest.

    Direction is the sign of a curve's likeness to the region's leading shape (its first principal
    component), so a peak and a trough are opposites too, while a peak that all cells share is not.
    """
    together = {ALL: np.ones(len(x), bool)}
    if categorical:
        classes = np.unique(x[np.isfinite(x)])
        shapes = np.array([resample(xs, ys, classes, True) for xs, ys in zip(x, y, strict=True)])
    else:  # the probes are quantiles, so that each curve counts where its rows lie
        shapes = np.array(
            [resample(np.linspace(0, 1, len(v)), v, _RANKS) for v in (c[np.isfinite(c)] for c in y)]
        )
    shapes = np.ma.masked_invalid(shapes.astype(float))
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)).filled(0)
    sizes = np.linalg.norm(shapes, axis=1)
    if sizes.max() <= 1e-6 * np.nanmax(abs(y)):  # flat, but for rounding
        return together
    # One river cell must not decide the shape.
    tamed = shapes / np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.75))[:, None]
    leading = np.linalg.eigh((tamed.T * weights) @ tamed)[1][:, -1]
    rise = 0 if categorical else np.corrcoef(leading, _RANKS)[0, 1]
    signs = directions(shapes @ leading, weights)
    if abs(rise) > _MONOTONE:
        names, signs = DIRECTIONS, signs * np.sign(rise)
    else:
        names, signs = ("one shape", "its opposite"), signs * (1 if weights @ signs >= 0 else -1)
    groups = {names[0]: signs > 0, names[1]: signs < 0, WEAK: signs == 0}
    groups = {name: own for name, own in groups.items() if np.average(own, weights=weights) >= LEAST_COVER}
    return groups if groups.keys() >= set(names) else together


def row_density(x: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Roughly what share of a cell's rows lies at each grid value, given that ``x`` are their quantiles."""
    probes = x[np.isfinite(x)]
    if len(probes) < 2 or len(grid) < 2:
        return np.ones(len(grid))
    return np.gradient(np.interp(grid, probes, np.linspace(0, 1, len(probes)))) + 1e-6


def level_shifts(curves: np.ndarray, weights: np.ndarray, density: np.ndarray | float = 1) -> np.ndarray:
    """What to add to each cell's curve to lay it on the region's, by least squares. They average zero.

    Cells differ in level and cover different values. Compared as they are, flat curves of cold and of warm
    cells would make a slope that no cell has. The curves are matched where their ``density`` of rows is.
    """
    known = np.isfinite(curves)
    share = known * density
    share = share / np.maximum(share.sum(axis=1, keepdims=True), 1e-12)
    level = np.nansum(share * curves, axis=1)
    normal = np.diag(weights @ share) - (share.T * weights) @ share
    departures = weights @ np.nan_to_num(share * (curves - level[:, None]))
    common = np.linalg.lstsq(normal, departures, rcond=1e-10)[0]
    shifts = share @ common - level
    return shifts - np.average(shifts, weights=weights * known.any(axis=1))


def is_categorical(curves: xr.DataArray, one_feature: xr.Dataset) -> bool:
    return one_feature["feature"].item() in json.loads(curves.attrs.get("categorical", "[]"))


def require_curves(x: np.ndarray, categorical: bool) -> None:
    known = x[np.isfinite(x).any(axis=1)]
    if not len(known):
        raise ValueError("The cube has no curve for this feature. Name it in PDP(features=...).")
    is_static = (np.nanmin(known, axis=1) == np.nanmax(known, axis=1)).all()
    if is_static and not categorical and len(np.unique(known[:, 0])) > x.shape[1]:
        raise ValueError("This feature is constant within each cell, so it has no curve. Choose another.")


def common_grid(x: np.ndarray, categorical: bool, points: int = 80) -> tuple[np.ndarray, tuple[float, float]]:
    """The values at which cells are compared, and the range worth showing."""
    values = np.unique(x[np.isfinite(x)])
    if categorical or len(values) <= x.shape[1]:
        return values, (values[0], values[-1])
    known = x[np.isfinite(x).any(axis=1)]
    low, high = np.quantile(np.nanmin(known, axis=1), 0.05), np.quantile(np.nanmax(known, axis=1), 0.95)
    return np.linspace(low, high, points), (low, high)


def resample(x: np.ndarray, y: np.ndarray, grid: np.ndarray, categorical: bool = False) -> np.ndarray:
    known = np.isfinite(x) & np.isfinite(y)
    if not known.any():
        return np.full(len(grid), np.nan)
    curve = np.interp(grid, x[known], y[known], left=np.nan, right=np.nan)
    return np.where(np.isin(grid, x), curve, np.nan) if categorical else curve
