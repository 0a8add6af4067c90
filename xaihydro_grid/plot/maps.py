"""Maps of any field with positions."""

from collections.abc import Hashable
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..labels.align import align_cells, static_if_lone
from ..labels.cf import as_meant
from ..labels.drivers import with_common_codes
from ..labels.missing import masked
from . import labels
from .basemap import DEGREES, View
from .colors import color_scale
from .panels import Layout, require_field, tidy
from .placement import Placement, place

LOW_SKILL = "#9C9C9C"
_DOTS_ACROSS = 70


def map(
    data: xr.DataArray,
    *,
    ax: Axes | None = None,
    col: Hashable | None = None,
    row: Hashable | None = None,
    col_wrap: int | None = None,
    stipple: xr.DataArray | None = None,
    stipple_label: str | None = None,
    low_skill: xr.DataArray | None = None,
    min_agreement: float | None = None,
    projection: ccrs.Projection | None = None,
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    title: str | None = None,
    label: str | None = None,
) -> Any:
    """Map a field: a regular, rotated, projected or curvilinear grid as cells, anything else as points.

    Parameters
    ----------
    data
        A field with latitude and longitude, or with ``x`` and ``y`` axes. Without a grid mapping, those
        are drawn as they are. CF flags, booleans and text get a legend in place of a colour bar.
    ax
        Axes to draw on, with a cartopy projection or without.
    col, row, col_wrap
        Dimensions to make panels along, and the number of panels in a row. Panels share one scale.
    stipple, stipple_label
        A boolean field, such as :func:`~xaihydro_grid.significant` gives, whose true cells get a dot;
        and what the legend calls them, by default the field's name.
    low_skill
        A boolean field, such as ``cube.skill.sel(metric="nse") < 0``. True cells are grey.
    min_agreement
        For a :func:`~xaihydro_grid.consensus`: dot the cells whose ``agreement`` is below this.
    projection
        A cartopy projection, in place of the one chosen for the region.
    cmap, vmin, vmax
        By default the colours span the 1st to 99th percentile, centred on zero if the field has both signs.
    title, label
        The title and the colour bar's label, in place of those made from the attributes.

    Returns
    -------
    QuadMesh, PathCollection or xarray.plot.FacetGrid
        The cells or points, or the grid of panels.
    """
    data = with_common_codes(require_field(data, "map"))
    cells, layout = place(data), Layout(ax, col, row, col_wrap)
    data = masked(layout.fit(data, cells.dims))
    if hasattr(ax, "projection") and not cells.on_earth:
        raise ValueError(f"{data.name!r} has no grid mapping to project it with. Pass plain axes as ax=.")
    if min_agreement is not None:
        if "agreement" not in data.coords or stipple is not None:
            raise ValueError("min_agreement= marks a map from consensus(), in place of stipple=.")
        stipple = data["agreement"].reset_coords(drop=True) < min_agreement
        stipple_label = stipple_label or f"agreement under {min_agreement:.0%}"
    masks = {"stipple": stipple, "low_skill": low_skill}
    fields = {name: _on_cells(mask, data, name) for name, mask in masks.items() if mask is not None}
    # Computed together, as they often come from one lazy cube.
    loaded = xr.Dataset({"data": data.variable, **fields}).compute().transpose(..., *cells.dims)
    data = data.transpose(..., *cells.dims).copy(data=loaded["data"].values)
    dotted, grey = (_as_mask(loaded, name) & data.variable.notnull() for name in masks)
    data, scale = color_scale(data.where(~grey) if grey.any() else data, cmap=cmap, vmin=vmin, vmax=vmax)
    view = View(cells, projection)

    def paint(ax: Axes, panel: dict[Hashable, int]) -> Any:
        artist = _fill(ax, cells, data.isel(panel).values, cmap=scale.cmap, norm=scale.norm)
        if grey.any():
            _fill(ax, cells, np.where(grey.isel(panel), 1, np.nan), cmap=ListedColormap([LOW_SKILL]))
        if stipple is not None:
            _stipple(ax, cells, (dotted & ~grey).isel(panel).values)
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
    return layout.draw(
        data, paint, scale, shape=view.shape, title=title, label=label, keys=keys, projection=view.projection
    )


def _on_cells(mask: xr.DataArray, data: xr.DataArray, name: str) -> xr.Variable:
    """A mask on the cells and panels of ``data``."""
    if not isinstance(mask, xr.DataArray):
        raise TypeError(f"{name}= must be a boolean DataArray, not a {type(mask).__name__}.")
    mask, cells = static_if_lone(as_meant(mask, f"{name}=")), place(data).dims
    for dim in set(mask.dims) & set(data.coords) - set(cells):
        if not np.isin(data[dim], mask[dim]).all():
            raise ValueError(
                f"{name}= lacks some labels of {dim!r} that the map has. Select the same in both."
            )
        mask = mask.sel({dim: data[dim].values})
    mask = align_cells(
        mask, data, what=f"{name}=", subset=False, keep=tuple(d for d in data.dims if d not in cells)
    )
    return Layout(None, None, None, None).fit(mask.rename(name), data.dims).variable.set_dims(data.sizes)


def _as_mask(loaded: xr.Dataset, name: str) -> xr.Variable:
    if name not in loaded:
        return xr.zeros_like(loaded["data"].variable, dtype=bool)
    mask = loaded[name].variable.astype(float).fillna(0).transpose(*loaded["data"].dims)
    if not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"{name}= holds values other than true and false. Compare first, as in field < 0.05."
        )
    return mask == 1


def _placed(ax: Axes) -> dict[str, Any]:
    return {"transform": DEGREES} if hasattr(ax, "projection") else {}


def _fill(ax: Axes, cells: Placement, values: np.ndarray, **colors: Any) -> Any:
    if cells.corners is not None:
        painted = np.ma.masked_invalid(cells.arrange(values))
        return ax.pcolormesh(
            *cells.corners, painted, shading="flat", rasterized=True, **colors, **_placed(ax)
        )
    shown = np.isfinite(values) & np.isfinite(cells.x)
    size = np.clip(16_000 / values.size, 2, 60) * min(1, 2 * ax.get_position().width)
    edge: dict[str, Any] = {"edgecolors": "0.3", "linewidths": 0.3 if values.size < 2000 else 0}
    return ax.scatter(cells.x[shown], cells.y[shown], size, values[shown], **edge, **colors, **_placed(ax))


def _stipple(ax: Axes, cells: Placement, dotted: np.ndarray) -> None:
    """A dot on each marked cell; on a fine grid, on every so many, or the dots would hide the field."""
    stride = 1 if cells.corners is None else -(-max(dotted.shape) // _DOTS_ACROSS)
    thinned = (slice(stride // 2, None, stride),) * dotted.ndim
    x, y = (np.asarray(centres[thinned])[dotted[thinned]] for centres in (cells.x, cells.y))
    size = np.clip(250 / max(dotted.shape, default=1), 4, 12)
    ax.scatter(x, y, s=size, c="black", edgecolors="white", linewidths=size / 16, zorder=3, **_placed(ax))
