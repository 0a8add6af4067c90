"""One panel or a grid of them, with a shared title and key."""

import math
import textwrap
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.patches import Patch
from matplotlib.ticker import ScalarFormatter
from xarray.plot import FacetGrid

from ..labels.cf import labelled_as_meant
from . import labels
from .colors import Scale

MAX_PANELS = 60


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


def zero_line(draw: Callable) -> None:
    draw(0, color="0.55", linewidth=0.7, zorder=0.8)


def name_rows(ax: Axes, names: Collection[object]) -> None:
    """Label the rows of a bar chart or the like, the first at the top."""
    tidy(ax)
    ax.set_yticks(range(len(names)), [labels.literal(textwrap.fill(str(name), 44)) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def colorbar(scale: Scale, ax: Axes | list[Axes], label: str) -> Colorbar:
    """A colour bar beside several axes, or one that keeps to the height of a single map."""
    place: dict[str, Any]
    if isinstance(ax, list):
        figure, place = ax[0].figure, {"ax": ax, "shrink": 0.7, "aspect": 25, "pad": 0.02}
    elif ax.figure.get_layout_engine() is None:  # nothing would make room for an inset
        figure, place = ax.figure, {"ax": ax, "shrink": 0.8}
    else:
        figure, place = ax.figure, {"cax": ax.inset_axes((1.03, 0.04, 0.035, 0.88))}
    bar = figure.colorbar(ScalarMappable(scale.norm, scale.cmap), extend=scale.extend, **place)
    bar.set_label(textwrap.fill(label, 40), fontsize=9)
    bar.ax.yaxis.set_offset_position("left")
    tidy(bar.ax)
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


@dataclass(frozen=True)
class Layout:
    """Where a field is drawn: on ``ax``, or on a panel for each label of ``col`` and ``row``."""

    ax: Axes | None
    col: Hashable | None
    row: Hashable | None
    col_wrap: int | None

    @property
    def dims(self) -> list[Hashable]:
        return [dim for dim in (self.row, self.col) if dim is not None]

    def fit(self, data: xr.DataArray, drawn: Collection[Hashable]) -> xr.DataArray:
        """``data`` with only the ``drawn`` dimensions and those of the panels, or an error that says how."""
        if self.dims and self.ax is not None:
            raise ValueError("col= and row= make a figure of their own. Leave out ax=.")
        spare = [dim for dim in data.dims if dim not in drawn]
        for dim in self.dims:
            if dim not in spare:
                raise ValueError(f"Cannot make panels along {dim!r}. Choose col= and row= from {spare}.")
        if (count := math.prod(data.sizes[dim] for dim in self.dims)) > MAX_PANELS:
            raise ValueError(
                f"{self.dims} would make {count} panels; the limit is {MAX_PANELS}. Select fewer."
            )
        spare = [dim for dim in spare if dim not in self.dims]
        for dim in spare:
            if data.sizes[dim] > 1:
                raise ValueError(
                    f"{data.name or 'The field'!r} still has the dimension {dim!r} ({data.sizes[dim]} long). "
                    f"Select along it with .sel({dim}=...), reduce it as in .mean({dim!r}), "
                    f"or make panels with col={dim!r}."
                )
        return data.squeeze(spare)

    def draw(
        self,
        data: xr.DataArray,
        paint: Callable[[Axes, dict[Hashable, int]], Any],
        scale: Scale,
        *,
        shape: float,
        title: str | None,
        label: str | None,
        notes: Sequence[str] = (),
        keys: Sequence[Artist] = (),
        **axes_options: Any,
    ) -> Any:
        """Call ``paint`` on each panel, whose height over width is ``shape``; add the title and the keys."""
        title = labels.heading(data) if title is None else title
        notes = [note for note in (labels.background(data), *notes) if note]
        if label is None:
            label = labels.pretty_units(data.attrs.get("units"))
        swatches = [Patch(color=scale.cmap(k), label=name) for k, name in enumerate(scale.categories)]
        if self.dims:
            result = self._grid(data, paint, shape, axes_options)
            labels.set_suptitle(result.fig, title, *notes)
            if not swatches:
                result.cbar = colorbar(scale, list(result.axs.flat), labels.literal(label))
            result.figlegend = legend(result.fig, [*swatches, *keys], loc="outside lower center")
            return result
        width = min(5.4, 4.6 / shape)
        ax = new_axes(self.ax, (max(width + 1.6, 5), width * shape + 1.2), **axes_options)
        result = paint(ax, {})
        labels.set_title(ax, title, *notes)
        if swatches:
            if ax.figure.get_layout_engine() is None:  # take the room from the axes, as a colour bar does
                ax.set_position(ax.get_position(original=True).shrunk(0.75, 1))
            legend(ax, [*swatches, *keys], loc="center left", bbox_to_anchor=(1, 0.5), ncols=1)
        else:
            result.colorbar = colorbar(scale, ax, labels.literal(label))
            below = 4 if ax.get_xlabel() else 2
            legend(ax, keys, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=below)
        return result

    def _grid(self, data: xr.DataArray, paint: Callable, shape: float, axes_options: dict) -> FacetGrid:
        wrap = self.col_wrap
        if wrap is None and self.row is None and data.sizes[self.col] > 3:
            wrap = 2 if data.sizes[self.col] == 4 else 3
        grid = FacetGrid(data, self.col, self.row, wrap, sharex=False, sharey=False, subplot_kws=axes_options)
        rows, columns = grid.axs.shape
        width = min(3.1, 2.9 / shape)
        grid.fig.set_size_inches(max(columns * width + 1.5, 5), rows * (width * shape + 0.4) + 1)
        grid.fig.set_layout_engine("compressed")
        for ax, names in zip(grid.axs.flat, grid.name_dicts.flat, strict=True):
            if names is None:
                ax.set_visible(False)
                continue
            panel = {dim: list(data[dim].values).index(name) for dim, name in names.items()}
            grid._mappables.append(paint(ax, panel))
            name = ", ".join(labels.label_of(data[dim][k]) for dim, k in panel.items())
            ax.set_title(labels.literal(textwrap.fill(name, 36)), fontsize=10, y=1)
            if ax.get_subplotspec().colspan.start:
                ax.tick_params(labelleft=False)
                ax.set_ylabel("")
        return grid


def legend(owner: Any, handles: Sequence[Artist], **options: Any) -> Any:
    if not handles:
        return None
    names = [labels.literal(textwrap.fill(str(handle.get_label()), 28)) for handle in handles]
    return owner.legend(handles, names, **{"frameon": False, "fontsize": 9, "ncols": 4, **options})
