"""What is drawn on a map: the field's colours, and the dots, hatching and outlines over them."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.patches import Patch, PathPatch
from shapely import area

from .basemap import DEGREES, View
from .colors import INK
from .shapes import as_path, cell_polygons, on_axes

_DOTS_ACROSS = 70
_HATCH: dict[str, Any] = {"hatch": "////", "fill": False}
#: The hatching of more cells than this is kept as an image, as it would make a vector file huge.
_MOST_DRAWN = 5000


def _placed(ax: Axes) -> dict[str, Any]:
    return {"transform": DEGREES} if hasattr(ax, "projection") else {}


def _projected(ax: Axes, view: View, shapes: np.ndarray) -> np.ndarray:
    middle = (view.box[0] + view.box[1]) / 2
    return on_axes(shapes, getattr(ax, "projection", None), middle) if view.cells.on_earth else shapes


def fill(ax: Axes, view: View, values: np.ndarray, **colors: Any) -> Any:
    cells = view.cells
    if cells.corners is not None:
        painted = np.ma.masked_invalid(cells.arrange(values))
        return ax.pcolormesh(
            *cells.corners, painted, shading="flat", rasterized=True, **colors, **_placed(ax)
        )
    if cells.polygons is not None:
        order = np.argsort(-area(cells.polygons), kind="stable")  # so that nested catchments show
        paths = [as_path(shape) for shape in _projected(ax, view, cells.polygons[order])]
        drawn = PathCollection(paths, edgecolors="0.25", linewidths=0.4 if len(paths) < 2000 else 0, **colors)
        drawn.set_array(np.ma.masked_invalid(values[order]))
        return ax.add_collection(drawn, autolim=False)
    shown = np.isfinite(values) & np.isfinite(cells.x)
    size = np.clip(16_000 / values.size, 2, 60) * min(1, 2 * ax.get_position().width)
    edge: dict[str, Any] = {"edgecolors": "0.3", "linewidths": 0.3 if values.size < 2000 else 0}
    return ax.scatter(cells.x[shown], cells.y[shown], size, values[shown], **edge, **colors, **_placed(ax))


def stipple(ax: Axes, view: View, dotted: np.ndarray) -> None:
    """A dot on each marked cell; on a fine grid, on every so many, or the dots would hide the field."""
    cells = view.cells
    across = max(max(np.sum(view.seen, axis).max() for axis in range(dotted.ndim)), 1)
    stride = 1 if cells.corners is None else -(-across // _DOTS_ACROSS)
    thinned = (slice(stride // 2, None, stride),) * dotted.ndim
    x, y = (np.asarray(centres[thinned])[dotted[thinned]] for centres in (cells.x, cells.y))
    size = np.clip(250 / across, 4, 12)
    ax.scatter(x, y, s=size, c="black", edgecolors="white", linewidths=size / 16, zorder=3, **_placed(ax))


def hatch_cells(ax: Axes, view: View, marked: np.ndarray) -> None:
    hatch(ax, _projected(ax, view, cell_polygons(view.cells, marked)))


def hatch(ax: Axes, polygons: np.ndarray) -> None:
    """Hatch polygons that are in the coordinates of the axes, so that it shows on dark colours and pale."""
    path, is_image = as_path(polygons), len(polygons) > _MOST_DRAWN
    for color, width in (((1, 1, 1, 0.7), 1.1), (INK, 0.5)):
        patch = PathPatch(path, edgecolor=color, linewidth=0, zorder=1.5, rasterized=is_image, **_HATCH)
        patch.set_hatch_linewidth(width)
        ax.add_artist(patch).set_in_layout(False)


def hatch_key(marked: xr.DataArray, label: str | None = None) -> Patch:
    key = Patch(label=str(label or marked.name or "marked"), edgecolor=INK, linewidth=0.5, **_HATCH)
    key.set_hatch_linewidth(0.5)
    return key


def outline(ax: Axes, view: View, shapes: np.ndarray) -> None:
    path = as_path(_projected(ax, view, shapes))
    ax.add_artist(PathPatch(path, fill=False, color="black", lw=0.9, zorder=2.5)).set_in_layout(False)
