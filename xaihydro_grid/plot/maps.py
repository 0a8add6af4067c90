"""Maps of any field with positions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..labels.drivers import with_common_codes
from ..labels.missing import masked
from . import labels, layers
from .basemap import View
from .colors import Levels
from .layout import Layout, Panel
from .masks import as_mask, mask_on
from .panels import require_field, tidy
from .placement import place
from .shapes import geometries, place_shapes

LOW_SKILL = "#9C9C9C"


def map(
    data: xr.DataArray,
    *,
    ax: Axes | None = None,
    col: Hashable | None = None,
    row: Hashable | None = None,
    col_wrap: int | None = None,
    stipple: xr.DataArray | None = None,
    stipple_label: str | None = None,
    hatch: xr.DataArray | None = None,
    hatch_label: str | None = None,
    low_skill: xr.DataArray | None = None,
    min_agreement: float | None = None,
    shapes: Any = None,
    outlines: Any = None,
    extent: Sequence[float] | None = None,
    projection: ccrs.Projection | None = None,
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
    """Map a field: a grid as cells, catchments and regions as their polygons, and anything else as points.

    Parameters
    ----------
    data
        A field with latitude and longitude, or with ``x`` and ``y`` axes. Without a grid mapping, those
        are drawn as they are. CF flags, booleans and text get a legend in place of a colour bar.
    ax
        Axes to draw on, with a cartopy projection or without.
    col, row, col_wrap
        Dimensions to make panels along, and the number of panels in a row. Panels share one scale,
        unless their units differ; then each has its own colour bar.
    stipple, stipple_label
        A boolean field, such as :func:`~xaihydro_grid.significant` gives, whose true cells get a dot;
        and what the legend calls them, by default the field's name.
    hatch, hatch_label
        The same for hatching, on a grid or on polygons.
    low_skill
        A boolean field, such as ``cube.skill.sel(metric="nse") < 0``. True cells are grey.
    min_agreement
        For a :func:`~xaihydro_grid.consensus`: dot the cells whose ``agreement`` is below this.
    shapes
        A polygon for each region or catchment: a GeoDataFrame or GeoSeries, regionmask regions or a dict of
        shapely polygons, matched by label; or a list in the field's order. In degrees, unless it has a crs.
    outlines
        Polygons or lines in any of those forms, to draw over the field.
    extent
        ``(west, east, south, north)``, in degrees; without a grid mapping, in the grid's own units. The
        default colours then span the cells in view.
    projection
        A cartopy projection, in place of the one chosen for the region.
    cmap, vmin, vmax
        By default the colours span the 1st to 99th percentile, centred on zero if the field has both signs.
    levels, norm, extend, add_colorbar, cbar_kwargs
        As in xarray: discrete colours, a matplotlib norm, the colour bar's arrows, whether to draw the bar
        (or the legend of categories), and options for ``Figure.colorbar``.
    title, label
        The title and the colour bar's label, in place of those made from the attributes.
    subtitle
        False leaves out the small print under the title, and a text replaces it.
    letters
        True puts (a), (b), ... before the panels' titles. A letter starts from that one.
    figsize
        The figure's width and height in inches.

    Returns
    -------
    QuadMesh, PathCollection or xarray.plot.FacetGrid
        The cells, polygons or points, or the grid of panels.
    """
    data = with_common_codes(require_field(data, "map"))
    if shapes is not None and "region" in data.coords and not data["region"].ndim:
        data = data.expand_dims("region")
    layout = Layout(ax, col, row, col_wrap, figsize, letters, subtitle, add_colorbar, cbar_kwargs)
    cells = place(data) if shapes is None else place_shapes(data, shapes, layout.dims)
    data = masked(layout.fit(data, cells.dims))
    if hatch is not None and cells.corners is None and shapes is None:
        raise ValueError("Points have no area to hatch. Mark them with stipple=, or give their shapes=.")
    borders = None if outlines is None else geometries(outlines, "outlines=", cells.on_earth)
    view = View(cells, projection, extent)
    if extent is not None and not view.seen.any() and shapes is None:
        raise ValueError(f"No cell lies within extent={extent!r}, which is (west, east, south, north).")
    if hasattr(ax, "projection") and not cells.on_earth:
        raise ValueError(f"{data.name!r} has no grid mapping to project it with. Pass plain axes as ax=.")
    if min_agreement is not None:
        if "agreement" not in data.coords or stipple is not None:
            raise ValueError("min_agreement= marks a map from consensus(), in place of stipple=.")
        stipple = data["agreement"].reset_coords(drop=True) < min_agreement
        stipple_label = stipple_label or f"agreement under {min_agreement:.0%}"
    masks = {"stipple": stipple, "hatch": hatch, "low_skill": low_skill}
    fields = {name: mask_on(mask, data, cells.dims, name) for name, mask in masks.items() if mask is not None}
    # Computed together, as they often come from one lazy cube.
    loaded = xr.Dataset({"data": data.variable, **fields}).compute().transpose(..., *cells.dims)
    data = data.transpose(..., *cells.dims).copy(data=loaded["data"].values)
    dotted, hatched, grey = (as_mask(loaded, name) & data.variable.notnull() for name in masks)
    colors = {"cmap": cmap, "vmin": vmin, "vmax": vmax, "levels": levels, "norm": norm, "extend": extend}
    seen = xr.Variable(cells.dims, view.seen) if view.is_cropped and view.seen.any() else None
    panels = layout.panels(data.where(~grey) if grey.any() else data, colors, seen)

    def paint(ax: Axes, panel: Panel) -> Any:
        artist = layers.fill(ax, view, panel.values, cmap=panel.scale.cmap, norm=panel.scale.norm)
        if grey.any():
            layers.fill(ax, view, np.where(grey[panel.place], 1, np.nan), cmap=ListedColormap([LOW_SKILL]))
        if stipple is not None:
            layers.stipple(ax, view, (dotted & ~grey)[panel.place].values)
        if hatch is not None:
            layers.hatch_cells(ax, view, (hatched & ~grey)[panel.place].values)
        if borders is not None:
            layers.outline(ax, view, borders)
        view.frame(ax)
        if not cells.on_earth:
            y, x = (labels.with_units(dim, data[dim].attrs.get("units")) for dim in cells.dims)
            ax.set(xlabel=x, ylabel=y)
            ax.locator_params(nbins=4)
            tidy(ax)
        return artist

    keys: list[Any] = [Patch(color=LOW_SKILL, label="low skill")] if grey.any() else []
    if stipple is not None:
        dots = str(stipple_label or stipple.name or "marked")
        keys.append(Line2D([], [], color="black", marker=".", markersize=4, ls="", label=dots))
    keys += [] if hatch is None else [layers.hatch_key(hatch, hatch_label)]
    return layout.draw(
        data, panels, paint, shape=view.shape, title=title, label=label, keys=keys, projection=view.projection
    )
