"""Which features matter: importance bars, and the measures side by side."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.container import BarContainer

from ..analysis.measures import ranks
from . import labels
from .colors import INK, Scale
from .panels import colorbar, name_rows, new_axes, zero_line
from .sampling import area_weights, cell_dims, pick, quantiles, sample, take

MAX_CELLS = 20_000
_BAR = "#6BA3D0"


def importance(
    cube: xr.Dataset | xr.DataArray,
    measure: str | None = None,
    *,
    ax: Axes | None = None,
    area: xr.DataArray | None = None,
    max_features: int = 20,
) -> BarContainer:
    """Importance as bars, the largest first.

    For one cell the error bars are one standard error, if the cube has it. For a region the bars are
    area-weighted means, and the error bars span the middle half of the area.

    Parameters
    ----------
    cube
        A cube or any selection of one; or a field on ``feature`` or ``driver``, such as
        :func:`~xaihydro_grid.driver_share` gives. Beyond 20,000 cells a random sample is drawn.
    measure
        One of the cube's ``Importance`` measures, in place of its permutation importance. A null level,
        where the measure has one, is marked.
    ax, area
        As for :func:`ale`.
    max_features
        How many bars to draw.
    """
    if isinstance(cube, xr.DataArray):
        name = str(cube.name or "importance")
        data = cube.to_dataset(name=name)
    elif measure is None and ("permutation_importance" in cube or "importance" not in cube):
        name = "permutation_importance"
        data = take(cube, "PermutationImportance()", [name], [f"{name}_se"])
    else:
        name = "importance"
        data = pick(take(cube, "Importance()", [name], [f"{name}_null"]), "measure", measure)
    kept = set(data[name].dims) - set(cell_dims(data[name]))
    if kept not in ({"feature"}, {"driver"}):
        raise ValueError(
            f"Bars need one value for each feature or driver of a cell, but {name!r} has the dimensions "
            f"{data[name].dims}. Keep 'feature' or 'driver', and select or reduce along time and measures."
        )
    cells = sample(data, name, MAX_CELLS, weights=area_weights(cube, area))
    return draw_bars(cells, name, ax, max_features)


def _mean(cells: xr.Dataset, name: str) -> xr.DataArray:
    return cells[name].weighted(cells["weight"]).mean("sample")


def draw_bars(cells: xr.Dataset, name: str, ax: Axes | None = None, max_features: int = 20) -> BarContainer:
    dim = cells[name].dims[1]
    notes = [f"{max_features} of {cells.sizes[dim]} {dim}s"] if cells.sizes[dim] > max_features else []
    size = _mean(cells, name) if name == "permutation_importance" else abs(_mean(cells, name))
    cells = cells.isel({dim: np.argsort(-size.values, kind="stable")[:max_features]})
    mean, rows = _mean(cells, name).values, np.arange(cells.sizes[dim])
    ax = new_axes(ax, (6.4, 1.7 + 0.34 * len(rows)))
    bars = ax.barh(rows, mean, 0.65, color=_BAR)
    whiskers: dict = {"fmt": "none", "ecolor": INK, "elinewidth": 1, "capsize": 2.5}
    if cells.sizes["sample"] > 1:
        low, high = quantiles(cells[name].values, cells["weight"].values, [0.25, 0.75])
        bars.errorbar = ax.errorbar((low + high) / 2, rows, xerr=(high - low) / 2, **whiskers)
        notes.append("mean and middle half")
    elif f"{name}_se" in cells:
        bars.errorbar = ax.errorbar(mean, rows, xerr=cells[f"{name}_se"].values[0], **whiskers)
        notes.append("± one standard error")
    if f"{name}_null" in cells and cells[f"{name}_null"].notnull().any():
        ax.plot(_mean(cells, f"{name}_null"), rows, "D", color=INK, markerfacecolor="white", markersize=5)
        notes.append("◇ level of an unrelated feature")
    zero_line(ax.axvline)
    name_rows(ax, cells[dim].values)
    attrs = cells[name].attrs
    what, loss = name, attrs.get("loss", "")  # which a reduction may have dropped
    if name == "permutation_importance":
        what = ", ".join(filter(None, ["Increase in loss", labels.LOSSES.get(loss, loss)]))
    if "measure" in cells.coords:
        what = cells["measure"].item()
    ax.set_xlabel(labels.with_units(what, attrs.get("units")))
    labels.describe(ax, labels.quantity(cells[name]), cells, cells[name], *notes)
    return bars


def measures(
    cube: xr.Dataset, *, ax: Axes | None = None, area: xr.DataArray | None = None, max_features: int = 20
) -> QuadMesh:
    """Every importance measure against every feature, as a heat map.

    The measures have different units, so the colour is the feature's rank. For one cell the numbers are the
    measures' values; for a region both are area-weighted mean ranks.

    Parameters
    ----------
    cube, ax, area, max_features
        As for :func:`importance`.
    """
    data = take(cube, "Importance()", ["importance"])
    if not {"measure", "feature"} <= set(data.dims):
        raise ValueError("The heat map compares measures and features. Pass the cube without selecting one.")
    cells = sample(data, "importance", MAX_CELLS, weights=area_weights(cube, area))
    return draw_measures(cells, ax, max_features)


def draw_measures(cells: xr.Dataset, ax: Axes | None = None, max_features: int = 20) -> QuadMesh:
    rank = _mean(cells.assign(rank=ranks(cells["importance"])), "rank").transpose("measure", "feature")
    order = np.argsort(rank.mean("measure").values, kind="stable")[:max_features]
    rank, values = rank[:, order], _mean(cells, "importance").transpose(*rank.dims).values[:, order]
    (height, width), alone = rank.shape, cells.sizes["sample"] == 1
    scale = Scale(colormaps["Blues_r"], Normalize(1, max(cells.sizes["feature"], 2)))
    ax = new_axes(ax, (max(2.8 + 0.72 * width, 5.5), 2.1 + 0.3 * height))
    edges = np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5
    mesh = ax.pcolormesh(*edges, rank, cmap=scale.cmap, norm=scale.norm, edgecolors="white", linewidth=1)
    for row, column in np.argwhere(np.isfinite(values)):
        color = "white" if scale.norm(rank.values[row, column]) < 0.4 else INK
        text = (
            labels.number(float(f"{values[row, column]:.2g}")) if alone else f"{rank.values[row, column]:.1f}"
        )
        ax.text(column, row, text, ha="center", va="center", size=8, color=color)
    name_rows(ax, rank["measure"].values)
    names = [labels.literal(name) for name in rank["feature"].values]
    ax.set_xticks(range(width), names, rotation=35, ha="right", rotation_mode="anchor")
    ax.spines[:].set_visible(False)
    colorbar(scale, ax, "Rank (1 is the most important)").ax.invert_yaxis()
    labels.describe(
        ax,
        "Importance by measure",
        cells,
        cells["importance"],
        "numbers are values" if alone else "mean ranks",
    )
    return mesh
