"""Effect curves: ALE, partial dependence and ICE, for one cell or as a band over a region."""

import json

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.lines import Line2D

from ..labels.roles import with_usual_names
from . import labels
from .colors import BLUE, color_scale
from .panels import colorbar, legend, new_axes, tidy, zero_line
from .sampling import area_weights, cell_dims, pick, quantiles, sample, take

MAX_CELLS = 2000
CORRELATED = 0.5  # xaiHydro's rule: above this, prefer ALE to partial dependence
_NAMES = {"ale": "Accumulated local effect", "pdp": "Partial dependence"}
_LEAST_COVER = 0.05  # of the region; where fewer cells reach, a summary would speak for too few
_SINGLE_CURVES, _NAMED_REGIONS = 40, 10


def ale(
    cube: xr.Dataset, feature: str | None = None, *, ax: Axes | None = None, area: xr.DataArray | None = None
) -> Line2D:
    """A feature's accumulated local effect.

    One cell gives its curve. A region gives the median curve, a band for the middle half of its area, and
    some cells' own curves. No cell's curve is extended beyond the values that the cell has seen, and each
    is shifted up or down onto the others, so that the figure shows responses within cells and not
    contrasts between them. A cube from ``explain(per=)`` gives each region's own curve and standard error.

    Parameters
    ----------
    cube
        A cube, or any selection of one. Beyond 2,000 cells a random sample is drawn.
    feature
        The feature, unless the cube holds only one.
    ax
        The axes to draw on.
    area
        The area of each cell, where the grid does not imply it. Cells of unknown area count equally.

    Returns
    -------
    Line2D
        The cell's curve, or the median.
    """
    return _curves(cube, "ale", feature, ax, area)


def pdp(
    cube: xr.Dataset, feature: str | None = None, *, ax: Axes | None = None, area: xr.DataArray | None = None
) -> Line2D:
    """A feature's partial dependence, with a caution if it is correlated with another.

    Parameters
    ----------
    cube, feature, ax, area
        As for :func:`ale`.
    """
    return _curves(cube, "pdp", feature, ax, area)


def ice(
    cube: xr.Dataset, feature: str | None = None, *, ax: Axes | None = None, max_rows: int = 150
) -> LineCollection:
    """Single rows' conditional expectation curves, under their partial dependence.

    Parameters
    ----------
    cube, feature, ax
        As for :func:`ale`.
    max_rows
        How many curves to draw, at random.
    """
    data = pick(take(cube, "PDP(ice=True)", ["ice", "pdp_x"]), "feature", feature)
    rows = sample(data, "ice", max_rows, rows=True)
    ax = new_axes(ax)
    curves = _thin_curves(ax, rows["pdp_x"].values, rows["ice"].values)
    what = f"Individual conditional expectation ({rows.sizes['sample']} rows)"
    draw_curves(_cells(cube, "pdp", feature, None), "pdp", ax, what=what)
    return curves


def pdp_pair(cube: xr.Dataset, *, ax: Axes | None = None, area: xr.DataArray | None = None) -> QuadMesh:
    """The partial dependence on a pair of features: one cell's, or the mean of a region's.

    Parameters
    ----------
    cube, ax, area
        As for :func:`ale`.
    """
    data = take(cube, "PDP(pair=...)", ["pdp_pair", "pdp_x"])
    return draw_pair(
        sample(data, "pdp_pair", MAX_CELLS, weights=area_weights(cube, area)),
        with_usual_names(cube)["pdp"],
        ax,
    )


def draw_pair(cells: xr.Dataset, curves: xr.DataArray, ax: Axes | None = None) -> QuadMesh:
    first, second = (pick(cells, "feature", cells["pdp_pair"].attrs[f"feature_{k}"]) for k in (1, 2))
    surfaces = cells["pdp_pair"].transpose("sample", "pdp_point_2", "pdp_point").values
    grids: list[np.ndarray] = []
    for one in (first, second):  # each turn puts the last axis on a common grid, then swaps the two
        x = one["pdp_x"].values
        grid, _ = _common_grid(x, _is_categorical(curves, one), points=25)
        resampled = [
            [_resample(xs, y, grid) for y in surface] for xs, surface in zip(x, surfaces, strict=True)
        ]
        surfaces, grids = np.swapaxes(resampled, 1, 2), [*grids, grid]
    surfaces += _shifts(surfaces.reshape(len(surfaces), -1), cells["weight"].values)[:, None, None]
    weights = cells["weight"].values[:, None, None] * np.isfinite(surfaces)
    cover = weights.sum(axis=0)
    enough = cover >= _LEAST_COVER * float(cells["weight"].sum())
    mean = np.nansum(weights * surfaces, axis=0) / np.where(enough, cover, np.nan)
    _, scale = color_scale(xr.DataArray(mean))
    ax = new_axes(ax, (6, 4.6))
    mesh = ax.pcolormesh(grids[0], grids[1], mean, shading="nearest", cmap=scale.cmap, norm=scale.norm)
    ax.set(xlabel=labels.feature_label(first), ylabel=labels.feature_label(second))
    tidy(ax)
    colorbar(scale, ax, labels.with_units("Mean prediction", cells["pdp_pair"].attrs.get("units")))
    labels.describe(ax, "Partial dependence on a pair", cells, cells["pdp_pair"])
    return mesh


def _curves(
    cube: xr.Dataset, name: str, feature: str | None, ax: Axes | None, area: xr.DataArray | None
) -> Line2D:
    data = pick(take(cube, f"{name.upper()}()", [name, f"{name}_x"], [f"{name}_se"]), "feature", feature)
    if f"{name}_se" not in data or set(cell_dims(data[name])) - {"region"}:
        return draw_curves(_cells(cube, name, feature, area), name, ax)
    data, ax, lines = data.compute(), new_axes(ax), []
    for region in (
        [data.isel(region=k) for k in range(data.sizes["region"])] if "region" in data.dims else [data]
    ):
        x, y, error = (region[key].values for key in (f"{name}_x", name, f"{name}_se"))
        label = labels.literal(region["region"].item()) if "region" in data.dims else ""
        if _is_categorical(data[name], data):
            lines.append(ax.errorbar(x, y, error, fmt="o").lines[0])
            lines[-1].set_label(label)
        else:
            lines += ax.plot(x, y, lw=2, label=label)
            ax.fill_between(x, y - error, y + error, color=lines[-1].get_color(), alpha=0.2, lw=0)
    if 1 < len(lines) <= _NAMED_REGIONS:
        legend(ax, lines, ncols=1)
    _name_axes(ax, data, name)
    labels.describe(ax, _NAMES[name], data.drop_attrs(deep=False), data[name], "± one standard error")
    return lines[0]


def _name_axes(ax: Axes, data: xr.Dataset, name: str) -> None:
    if name == "ale":
        zero_line(ax.axhline)
    ax.set_xlabel(labels.feature_label(data))
    ax.set_ylabel(
        labels.with_units("Effect" if name == "ale" else "Prediction", data[name].attrs.get("units"))
    )
    tidy(ax)


def _cells(cube: xr.Dataset, name: str, feature: str | None, area: xr.DataArray | None) -> xr.Dataset:
    data = pick(take(cube, f"{name.upper()}()", [name, f"{name}_x"], ["max_correlation"]), "feature", feature)
    return sample(data, name, MAX_CELLS, weights=area_weights(cube, area))


def draw_curves(
    cells: xr.Dataset, name: str, ax: Axes | None = None, what: str | None = None, brief: bool = False
) -> Line2D:
    x, y, weights = cells[f"{name}_x"].values, cells[name].values, cells["weight"].values
    categorical, notes = _is_categorical(cells[name], cells), []
    grid, reach = _common_grid(x, categorical)
    curves = np.array([_resample(xs, ys, grid, categorical) for xs, ys in zip(x, y, strict=True)])
    if len(x) > 1:
        shifts = _shifts(curves, weights, np.array([_density(xs, grid) for xs in x]))[:, None]
        curves, y = curves + shifts, y + shifts
    curves[:, weights @ np.isfinite(curves) < (0 if categorical else _LEAST_COVER) * weights.sum()] = np.nan
    low, median, high = quantiles(curves, weights, [0.25, 0.5, 0.75])
    ax = new_axes(ax)
    if categorical or len(grid) == 1:
        ax.vlines(grid, low, high, color=BLUE, alpha=0.4, lw=6)
        (line,) = ax.plot(grid, median, "o", color=BLUE)
        ax.set_xticks(grid[:: len(grid) // 20 + 1])
    else:
        (line,) = ax.plot(grid, median, color=BLUE, lw=2, marker="o" if len(x) == 1 else "", ms=3, zorder=3)
        if len(x) > 1:
            ax.fill_between(grid, low, high, color=BLUE, alpha=0.25, lw=0, zorder=2)
            if what is None:
                inside = (x >= reach[0]) & (x <= reach[1])
                _thin_curves(ax, x[:_SINGLE_CURVES], y[:_SINGLE_CURVES], inside[:_SINGLE_CURVES])
            ax.set_xlim(reach)
    if len(x) > 1 and not brief:
        notes.append("median and middle half")
    if (
        name == "pdp"
        and "max_correlation" in cells
        and (share := np.average(cells["max_correlation"] > CORRELATED, weights=weights))
    ):
        where = f" in {share:.0%} of the region" if len(x) > 1 else ""
        notes.append(f"|r| > {CORRELATED} with another feature{where}: prefer ALE")
    _name_axes(ax, cells, name)
    if brief:
        labels.set_title(ax, cells["feature"].item(), *notes)
    else:
        labels.describe(ax, what or _NAMES[name], cells, cells[name], *notes)
    return line


def _density(x: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Roughly what share of a cell's rows lies at each grid value, given that ``x`` are their quantiles."""
    probes = x[np.isfinite(x)]
    if len(probes) < 2 or len(grid) < 2:
        return np.ones(len(grid))
    return np.gradient(np.interp(grid, probes, np.linspace(0, 1, len(probes)))) + 1e-6


def _shifts(curves: np.ndarray, weights: np.ndarray, density: np.ndarray | float = 1) -> np.ndarray:
    """What to add to each cell's curve to lay it on the region's, by least squares. They average zero.

    Cells differ in level and cover different values. Compared as they are, flat curves of cold and of warm
    cells would make a slope that no cell has. The curves are matched where their ``density`` of rows is.
    """
    known = np.isfinite(curves)
    share = known * density
    share = share / np.maximum(share.sum(axis=1, keepdims=True), 1e-12)
    level = np.nansum(share * curves, axis=1)
    normal = np.diag(weights @ share) - (share.T * weights) @ share
    common = np.linalg.lstsq(normal, weights @ np.nan_to_num(share * (curves - level[:, None])), rcond=1e-10)[
        0
    ]
    shifts = share @ common - level
    return shifts - np.average(shifts, weights=weights * known.any(axis=1))


def _is_categorical(curves: xr.DataArray, one_feature: xr.Dataset) -> bool:
    return one_feature["feature"].item() in json.loads(curves.attrs.get("categorical", "[]"))


def _common_grid(
    x: np.ndarray, categorical: bool, points: int = 80
) -> tuple[np.ndarray, tuple[float, float]]:
    """The values at which cells are compared, and the range worth showing."""
    values = np.unique(x[np.isfinite(x)])
    if not len(values):
        raise ValueError("The cube has no curve for this feature. Name it in PDP(features=...).")
    if categorical or len(values) <= x.shape[1]:
        return values, (values[0], values[-1])
    known = x[np.isfinite(x).any(axis=1)]
    if (np.nanmin(known, axis=1) == np.nanmax(known, axis=1)).all():
        raise ValueError("This feature is constant within each cell, so it has no curve. Choose another.")
    low, high = np.quantile(np.nanmin(known, axis=1), 0.05), np.quantile(np.nanmax(known, axis=1), 0.95)
    return np.linspace(low, high, points), (low, high)


def _resample(x: np.ndarray, y: np.ndarray, grid: np.ndarray, categorical: bool = False) -> np.ndarray:
    known = np.isfinite(x) & np.isfinite(y)
    if not known.any():
        return np.full(len(grid), np.nan)
    curve = np.interp(grid, x[known], y[known], left=np.nan, right=np.nan)
    return np.where(np.isin(grid, x), curve, np.nan) if categorical else curve


def _thin_curves(ax: Axes, x: np.ndarray, y: np.ndarray, inside: np.ndarray | bool = True) -> LineCollection:
    """Grey curves, of which only the points ``inside`` the view decide its limits."""
    points = np.stack([x, y], axis=-1)
    curves = LineCollection(list(points), colors="0.4", linewidths=0.5, alpha=0.45, zorder=1)
    ax.add_collection(curves, autolim=False)
    ax.update_datalim(points[inside & np.isfinite(y)])
    ax.autoscale_view()
    return curves
