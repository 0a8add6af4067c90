"""Hovmöller plots: a field by time and latitude, or by time and any other axis."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap

from ..labels import axes
from ..labels.area import cell_weights
from ..labels.missing import masked
from ..labels.places import map_dims
from . import labels
from .basemap import LAND, degree_ticks
from .colors import color_scale
from .panels import Layout, require_field
from .sections import Section, find_axis
from .tiles import tiles
from .timeaxis import label_time

MAX_STEPS = 500


def hovmoller(
    data: xr.DataArray,
    axis: Hashable | None = None,
    *,
    ax: Axes | None = None,
    col: Hashable | None = None,
    row: Hashable | None = None,
    col_wrap: int | None = None,
    area: xr.DataArray | None = None,
    max_steps: int = MAX_STEPS,
    dim: Hashable | None = None,
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    title: str | None = None,
    label: str | None = None,
) -> Any:
    """Draw a field against time and one axis of space, averaged by area over the other.

    Empty cells are left out of the means, and gaps in the record stay blank.

    Parameters
    ----------
    data
        A field over time, in any calendar. A lazy one is read once, in pieces.
    axis
        ``"lat"``, ``"lon"``, or the name of a dimension or coordinate. Curvilinear grids and stations are
        gathered into bands of latitude or longitude. By default latitude, or ``y`` if nothing tells that.
    area
        The area of each cell, times its land fraction if you wish. Needed where the grid does not imply it.
    max_steps
        A longer record is averaged over runs of steps, to at most this many columns.
    dim
        The time dimension, if it cannot be recognised.
    ax, col, row, col_wrap, cmap, vmin, vmax, title, label
        As for :func:`map`.

    Returns
    -------
    QuadMesh or xarray.plot.FacetGrid
    """
    data = require_field(data, "hovmoller")
    time = axes.time_dim(data, dim)
    if max_steps < 1:
        raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
    along, layout = find_axis(data, axis), Layout(ax, col, row, col_wrap)
    if time in along.dims:
        raise ValueError(f"axis={axis!r} varies with time. Name an axis of space, such as 'lat'.")
    cells = [d for d in dict.fromkeys([*along.dims, *(map_dims(data) or ())]) if d not in layout.dims]
    data = layout.fit(data, [time, *cells, *along.dims])
    averaged = cells != [along.name]
    weights = cell_weights(data, area) if averaged else xr.DataArray(1.0)
    section = Section(data[time], along, weights, {d: data.sizes[d] for d in layout.dims}, max_steps)
    for tile in tiles(xr.Dataset({"data": data.variable}), section.dims):
        section.add(masked(data.isel(tile)), tile)
    style = {"cmap": cmap, "vmin": vmin, "vmax": vmax}
    return draw_section(
        section, section.mean(data), layout, title=title, label=label, by_area=averaged, **style
    )


def draw_section(
    section: Section,
    means: xr.DataArray,
    layout: Layout,
    *,
    title: str | None = None,
    label: str | None = None,
    by_area: bool = True,
    **style: Any,
) -> Any:
    means, scale = color_scale(means, **style)

    filled = np.flatnonzero(means.notnull().any([dim for dim in means.dims if dim != "_band"]))

    def paint(ax: Axes, panel: dict[Hashable, int]) -> Any:
        values = np.ma.masked_invalid(means.isel(panel).values)
        mesh = ax.pcolormesh(
            section.time_edges, section.edges, values, cmap=scale.cmap, norm=scale.norm, rasterized=True
        )
        ax.set_facecolor(LAND)  # so that a blank is not taken for zero
        if len(filled):
            ax.set_ylim(section.edges[filled[0]], section.edges[filled[-1] + 1])
        label_time(ax.xaxis, section.time, ticks=5 if panel else 8)
        if section.role:
            degree_ticks(ax.yaxis, section.role)
        else:
            name = labels.with_units(section.along.name, section.along.attrs.get("units"))
            ax.set_ylabel(name, fontsize=9)
            ax.tick_params(labelsize=8)
        if section.named:
            ticks = section.bands[:: len(section.bands) // 12 + 1]
            ax.set_yticks(ticks, [labels.literal(name) for name in section.along.values.ravel()[ticks]])
        return mesh

    runs = ["annual"] if section.by_year else [f"{section.stride}-step"] * (section.stride > 1)
    how = ["area-weighted"] * by_area + runs
    notes = [f"{' '.join(how)} means".capitalize()] if how else []
    return layout.draw(means, paint, scale, shape=0.45, title=title, label=label, notes=notes)
