"""Effect curves: ALE, partial dependence and ICE, for one cell or as a band over a region."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from ..methods.directions import DIRECTIONS
from . import labels
from .colors import BLUE, INK, RED
from .curves import (
    ALL,
    LEAST_COVER,
    WEAK,
    by_direction,
    common_grid,
    is_categorical,
    level_shifts,
    require_curves,
    resample,
    row_density,
)
from .panels import legend, new_axes, tidy, zero_line
from .sampling import area_weights, cell_dims, pick, quantiles, sample, take

MAX_CELLS = 2000
CORRELATED = 0.5  # xaiHydro's rule: above this, prefer ALE to partial dependence
_NAMES = {"ale": "Accumulated local effect", "pdp": "Partial dependence"}
_COLORS = {ALL: BLUE, WEAK: "0.35", "falling": BLUE, "its opposite": BLUE}
_SPLIT = {name: [f"{name}_by_direction", f"{name}_direction_share"] for name in _NAMES}
_SINGLE_CURVES, _NAMED_REGIONS = 40, 10


def ale(
    cube: xr.Dataset, feature: str | None = None, *, ax: Axes | None = None, area: xr.DataArray | None = None
) -> Line2D:
    """A feature's accumulated local effect.

    One cell gives its curve. A region gives the median curve, a band for the middle half of its area, and
    some cells' own curves. No cell's curve is extended beyond the values that the cell has seen, and each
    is shifted up or down onto the others, so that the figure shows responses within cells and not
    contrasts between them. Where cells respond in opposite directions, each direction gets its own median
    and band, and its share of the area. A cube from ``explain(per=)`` gives each region's own curve and
    standard error, with dashed curves for its rising and falling cells if it has both.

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
        The cell's curve, or the median; of several directions, that of the largest area.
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


def _curves(
    cube: xr.Dataset, name: str, feature: str | None, ax: Axes | None, area: xr.DataArray | None
) -> Line2D:
    optional = [f"{name}_se", *_SPLIT[name]]
    data = pick(take(cube, f"{name.upper()}()", [name, f"{name}_x"], optional), "feature", feature)
    if f"{name}_se" not in data or set(cell_dims(data[name])) - {"region"}:
        return draw_curves(_cells(cube, name, feature, area), name, ax)
    data, ax, lines, keys = data.compute(), new_axes(ax), [], []
    count = data.sizes.get("region", 1)
    for region in (data.isel(region=k, missing_dims="ignore") for k in range(count)):
        x, y, error = (region[key].values for key in (f"{name}_x", name, f"{name}_se"))
        label = str(region["region"].item()) if count > 1 else "all cells"
        if is_categorical(data[name], data):
            lines.append(ax.errorbar(x, y, error, fmt="o").lines[0])
            lines[-1].set_label(label)
        else:
            lines += ax.plot(x, y, lw=2, label=label, color=INK if count == 1 else None)
            ax.fill_between(x, y - error, y + error, color=lines[-1].get_color(), alpha=0.2, lw=0)
        keys += [lines[-1], *_opposed_cells(ax, region, name, lines[-1].get_color() if count > 1 else None)]
    if len(keys) > 1 and count <= _NAMED_REGIONS:
        legend(ax, keys, ncols=1 + (len(keys) > _NAMED_REGIONS))
    _name_axes(ax, data, name)
    labels.describe(ax, _NAMES[name], data.drop_attrs(deep=False), data[name], "± one standard error")
    return lines[0]


def _opposed_cells(ax: Axes, region: xr.Dataset, name: str, color: Any) -> list[Line2D]:
    """The curves of a region's rising and falling cells, where both are common and truly opposed."""
    if not set(_SPLIT[name]) <= set(region):
        return []
    curves, shares = (region[key].transpose(f"{name}_direction", ...).values for key in _SPLIT[name])
    if not shares.min() >= LEAST_COVER or np.nansum(np.diff(curves).prod(axis=0)) > 0:
        return []
    return [
        ax.plot(region[f"{name}_x"], curve, style, color=color or own, label=f"{way}: {share:.0%} of rows")[0]
        for way, curve, share, style, own in zip(
            DIRECTIONS, curves, shares, ("--", ":"), (RED, BLUE), strict=True
        )
    ]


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
    categorical, notes = is_categorical(cells[name], cells), []
    require_curves(x, categorical)
    groups = by_direction(x, y, weights, categorical)
    ax, lines, reaches = new_axes(ax), {}, list[float]()
    for group, own in groups.items():
        share, color = np.average(own, weights=weights), _COLORS.get(group, RED)
        n_singles = 0 if what else int(np.ceil(_SINGLE_CURVES * own.mean()))
        line, reach = _summary(ax, x[own], y[own], weights[own], categorical, color, n_singles)
        line.set_label(f"{group}: {share:.0%} of {'the area' if (weights != 1).any() else 'cells'}")
        lines[line], reaches = share, [*reaches, *reach]
    if len(x) > 1 and not categorical and min(reaches) < max(reaches):
        ax.set_xlim(min(reaches), max(reaches))
    if len(groups) > 1:
        legend(ax, list(lines), ncols=1, frameon=True, edgecolor="none", fontsize=8)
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
    return max(lines, key=lambda line: lines[line])


def _summary(
    ax: Axes, x: np.ndarray, y: np.ndarray, weights: np.ndarray, categorical: bool, color: str, n_singles: int
) -> tuple[Line2D, tuple[float, float]]:
    """Draw the median and middle half of some cells, and give the range worth showing."""
    grid, reach = common_grid(x, categorical)
    curves = np.array([resample(xs, ys, grid, categorical) for xs, ys in zip(x, y, strict=True)])
    if len(x) > 1 and np.isfinite(curves).any():
        shifts = level_shifts(curves, weights, np.array([row_density(xs, grid) for xs in x]))[:, None]
        curves, y = curves + shifts, y + shifts
    curves[:, weights @ np.isfinite(curves) < (0 if categorical else LEAST_COVER) * weights.sum()] = np.nan
    low, median, high = quantiles(curves, weights, [0.25, 0.5, 0.75])
    if categorical or len(grid) == 1:
        ax.vlines(grid, low, high, color=color, alpha=0.4, lw=6)
        if categorical:
            ax.set_xticks(grid[:: len(grid) // 20 + 1])
        return ax.plot(grid, median, "o", color=color)[0], reach
    if len(x) > 1:
        ax.fill_between(grid, low, high, color=color, alpha=0.25, lw=0, zorder=2)
        if n_singles:
            inside = (x >= reach[0]) & (x <= reach[1])
            _thin_curves(ax, x[:n_singles], y[:n_singles], inside[:n_singles])
    return ax.plot(grid, median, color=color, lw=2, marker="o" * (len(x) == 1), ms=3, zorder=3)[0], reach


def _thin_curves(ax: Axes, x: np.ndarray, y: np.ndarray, inside: np.ndarray | bool = True) -> LineCollection:
    """Grey curves, of which only the points ``inside`` the view decide its limits."""
    points = np.stack([x, y], axis=-1)
    curves = LineCollection(list(points), colors="0.4", linewidths=0.5, alpha=0.45, zorder=1)
    ax.add_collection(curves, autolim=False)
    ax.update_datalim(points[inside & np.isfinite(y)])
    ax.autoscale_view()
    return curves
