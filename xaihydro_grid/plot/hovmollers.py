"""Hovmöller plots: a field by time and latitude, or by time and any other axis."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import shapely
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize

from ..labels import axes
from ..labels.area import cell_weights
from ..labels.missing import masked
from ..labels.places import map_dims
from . import labels, layers
from .basemap import LAND, degree_ticks
from .colors import Levels
from .layout import Layout, Panel
from .masks import as_mask, mask_on
from .panels import require_field
from .sections import Section, find_axis
from .ticks import space_out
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
    hatch: xr.DataArray | None = None,
    hatch_label: str | None = None,
    extent: Sequence[Any] | None = None,
    cmap: str | Colormap | list[str] | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    levels: Levels | None = None,
    norm: Normalize | None = None,
    extend: str | None = None,
    add_colorbar: bool = True,
    cbar_kwargs: Mapping[str, Any] | None = None,
    title: str | None = None,
    subtitle: bool | str = True,
    letters: bool | str = False,
    figsize: tuple[float, float] | None = None,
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
    hatch, hatch_label
        A boolean field, with or without time and the averaged axis, and its name in the legend. A box is
        hatched where the field is true for more than half of what the box averages.
    extent
        ``(first, last, low, high)``: the times, as for ``sel``, and the axis's range. Any may be None.
    ax, col, row, col_wrap, figsize, title, subtitle, letters, label
        As for :func:`map`.
    cmap, vmin, vmax, levels, norm, extend, add_colorbar, cbar_kwargs
        As for :func:`map`.

    Returns
    -------
    QuadMesh or xarray.plot.FacetGrid
    """
    data = require_field(data, "hovmoller")
    time = axes.time_dim(data, dim)
    if max_steps < 1:
        raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
    if extent is not None and (isinstance(extent, str) or len(extent) != 4):
        raise ValueError(
            f'extent= is (first, last, low, high), such as ("1991", "2020", -30, 30), not {extent!r}.'
        )
    first, last, low, high = (None,) * 4 if extent is None else extent
    if first is not None or last is not None:
        data = require_field(data.sortby(time).sel({time: slice(first, last)}), "hovmoller")
    along = find_axis(data, axis)
    layout = Layout(ax, col, row, col_wrap, figsize, letters, subtitle, add_colorbar, cbar_kwargs)
    if time in along.dims:
        raise ValueError(f"axis={axis!r} varies with time. Name an axis of space, such as 'lat'.")
    cells = [d for d in dict.fromkeys([*along.dims, *(map_dims(data) or ())]) if d not in layout.dims]
    data = layout.fit(data, [time, *cells, *along.dims])
    averaged = cells != [along.name]
    weights = cell_weights(data, area) if averaged else xr.DataArray(1.0)
    fields = {"data": data.variable} | (
        {} if hatch is None else {"hatch": mask_on(hatch, data, cells, "hatch")}
    )
    kept = {dim: data.sizes[dim] for dim in layout.dims}
    section, marked = (Section(data[time], along, weights, kept, max_steps) for _ in range(2))
    for tile in tiles(xr.Dataset({"data": data.variable}), section.dims):
        piece = xr.Dataset(fields).isel(tile).compute()
        values = masked(data.isel(tile).copy(data=piece["data"].values))
        section.add(values, tile)
        if hatch is not None:
            marked.add(values.copy(data=as_mask(piece, "hatch").values).where(values.notnull()), tile)
    return draw_section(
        section,
        section.mean(data),
        layout,
        title=title,
        label=label,
        by_area=averaged,
        hatched=None if hatch is None else (marked.mean(data) > 0.5).rename(hatch_label or hatch.name),
        limits=(low, high),
        colors={"cmap": cmap, "vmin": vmin, "vmax": vmax, "levels": levels, "norm": norm, "extend": extend},
    )


def draw_section(
    section: Section,
    means: xr.DataArray,
    layout: Layout,
    *,
    title: str | None = None,
    label: str | None = None,
    by_area: bool = True,
    hatched: xr.DataArray | None = None,
    limits: tuple[float | None, float | None] = (None, None),
    colors: Mapping[str, Any] | None = None,
) -> Any:
    edges = section.edges
    filled = np.flatnonzero(means.notnull().any([dim for dim in means.dims if dim != "_band"]))
    ends = edges[[filled[0], filled[-1] + 1] if len(filled) else [0, -1]]
    low, high = (end if limit is None else limit for end, limit in zip(ends, limits, strict=True))
    if section.role == "longitude" and None not in limits:  # written as the edges are
        high += 360 * (high < low)
        low, high = np.add([low, high], 360 * round((ends.mean() - (low + high) / 2) / 360))
    seen = xr.Variable("_band", (edges[1:] > low) & (edges[:-1] < high))
    if not seen.any():
        raise ValueError(f"Nothing lies from {low} to {high} along {section.along.name!r}. Check extent=.")

    def paint(ax: Axes, panel: Panel) -> Any:
        values, scale = np.ma.masked_invalid(panel.values), panel.scale
        mesh = ax.pcolormesh(
            section.time_edges, edges, values, cmap=scale.cmap, norm=scale.norm, rasterized=True
        )
        if hatched is not None:
            band, step = np.nonzero(hatched.isel(panel.place).values)
            times = section.time_edges
            layers.hatch(ax, shapely.box(times[step], edges[band], times[step + 1], edges[band + 1]))
        ax.set(facecolor=LAND, ylim=(low, high))  # the colour, so that a blank is not taken for zero
        label_time(ax.xaxis, section.time, ticks=5 if panel.place else 8)
        if section.role:
            degree_ticks(ax.yaxis, section.role)
        else:
            name = labels.with_units(section.along.name, section.along.attrs.get("units"))
            ax.set_ylabel(name, fontsize=9)
            ax.tick_params(labelsize=8)
        if section.named:
            ticks = section.bands[:: len(section.bands) // 12 + 1]
            ax.set_yticks(ticks, [labels.literal(name) for name in section.along.values.ravel()[ticks]])
            space_out(ax.yaxis)
        return mesh

    runs = ["annual"] if section.by_year else [f"{section.stride}-step"] * (section.stride > 1)
    how = ["area-weighted"] * by_area + runs
    notes = [f"{' '.join(how)} means".capitalize()] if how else []
    keys = [] if hatched is None else [layers.hatch_key(hatched)]
    panels = layout.panels(means, colors or {}, seen)
    return layout.draw(means, panels, paint, shape=0.45, title=title, label=label, notes=notes, keys=keys)
