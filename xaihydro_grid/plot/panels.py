"""What all figures share: axes, colour bars and legends."""

import textwrap
from collections.abc import Callable, Collection, Sequence
from typing import Any

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from ..labels.cf import labelled_as_meant
from . import labels
from .colors import Scale
from .ticks import Spaced, space_out

#: The options of a colour bar that say where it goes.
_PLACING = {"ax", "cax", "location", "orientation", "shrink", "aspect", "pad", "fraction", "anchor"}


def new_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2), **options: Any) -> Axes:
    """``ax`` if given, else the axes of a new figure."""
    return plt.figure(figsize=size, layout="compressed").add_subplot(**options) if ax is None else ax


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(9)
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useMathText(True)
            formatter.set_useOffset(False)
            formatter.set_powerlimits((-3, 6))
    if isinstance(ax.xaxis.get_major_locator(), MaxNLocator):
        space_out(ax.xaxis)


def zero_line(draw: Callable) -> None:
    draw(0, color="0.55", linewidth=0.7, zorder=0.8)


def name_rows(ax: Axes, names: Collection[object]) -> None:
    """Label the rows of a bar chart or the like, the first at the top."""
    tidy(ax)
    ax.set_yticks(range(len(names)), [labels.literal(textwrap.fill(str(name), 44)) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def colorbar(scale: Scale, ax: Axes | list[Axes], label: str, /, **options: Any) -> Colorbar:
    """A colour bar beside several axes, or one that keeps to the height of a single map."""
    figure = (ax[0] if isinstance(ax, list) else ax).figure
    place: dict[str, Any]
    if isinstance(ax, list):
        place = {"ax": ax, "shrink": 0.7, "aspect": 25, "pad": 0.02}
    elif figure.get_layout_engine() is None or _PLACING & options.keys():  # nothing makes room for an inset
        place = {"ax": ax, "shrink": 0.8}
    else:
        place = {"cax": ax.inset_axes((1.03, 0.04, 0.035, 0.88))}
    options = {"extend": scale.extend, **place, **options}
    bar = figure.colorbar(ScalarMappable(scale.norm, scale.cmap), **options)
    bar.set_label(textwrap.fill(label, 40), fontsize=9)
    bar.ax.yaxis.set_offset_position("left")
    tidy(bar.ax)
    if "ticks" not in options and type(scale.norm) in (Normalize, BoundaryNorm):
        bar.locator = Spaced(bar.locator)
    return bar


def require_field(data: object, figure: str) -> xr.DataArray:
    if not isinstance(data, xr.DataArray):
        raise TypeError(
            f"plot.{figure} draws one DataArray, not a {type(data).__name__}. "
            "Pick a variable of the cube, as in cube.shap."
        )
    if data.size == 0:
        empty = next(dim for dim, size in data.sizes.items() if size == 0)
        raise ValueError(f"{data.name!r} has nothing along {empty!r}. Check the order of your slice's ends.")
    return labelled_as_meant(data)


def legend(owner: Any, handles: Sequence[Artist], **options: Any) -> Any:
    if not handles:
        return None
    names = [labels.literal(textwrap.fill(str(handle.get_label()), 28)) for handle in handles]
    return owner.legend(handles, names, **{"frameon": False, "fontsize": 9, "ncols": 4, **options})
