"""A field on one panel or a grid of them, with its titles, letters, colour bars and legend."""

import math
import string
import textwrap
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from xarray.plot import FacetGrid

from ..private import tell_facets
from . import labels
from .colors import Scale, color_scale
from .panels import colorbar, legend, new_axes

MAX_PANELS = 60
_QUANTITIES = ("feature", "metric", "measure")
_LETTERS = [letter * times for times in range(1, 5) for letter in string.ascii_lowercase]


class Panel(NamedTuple):
    #: Its position along the dimensions of the panels.
    place: dict[Hashable, int]
    values: np.ndarray
    scale: Scale
    units: str


@dataclass(frozen=True)
class Layout:
    """Where a field is drawn: on ``ax``, or on a panel for each label of ``col`` and ``row``."""

    ax: Axes | None = None
    col: Hashable | None = None
    row: Hashable | None = None
    col_wrap: int | None = None
    figsize: tuple[float, float] | None = None
    letters: bool | str = False
    subtitle: bool | str = True
    add_colorbar: bool = True
    cbar_kwargs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.ax is not None and (self.dims or self.figsize):
            raise ValueError("col=, row= and figsize= make a figure of their own. Leave out ax=.")
        if not isinstance(self.letters, bool) and self.letters not in list(string.ascii_letters):
            raise ValueError(
                f"letters= is True or the first panel's letter, such as 'c', not {self.letters!r}."
            )

    @property
    def dims(self) -> list[Hashable]:
        return [dim for dim in (self.row, self.col) if dim is not None]

    def fit(self, data: xr.DataArray, drawn: Collection[Hashable]) -> xr.DataArray:
        """``data`` with only the ``drawn`` dimensions and those of the panels, or an error that says how."""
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

    def panels(
        self, data: xr.DataArray, colors: Mapping[str, Any], seen: xr.Variable | None = None
    ) -> list[Panel]:
        """In reading order. Panels in the same units share a scale, which spans what is ``seen``."""
        places = product(*(range(data.sizes[dim]) for dim in self.dims))
        indices = [dict(zip(self.dims, place, strict=True)) for place in places]
        units = [labels.units_of(data.isel(index)) for index in indices]
        # Unknown units are taken to differ from one feature, metric or measure to the next.
        kinds = [
            str([k for dim, k in index.items() if dim in _QUANTITIES]) if own is None else own
            for index, own in zip(indices, units, strict=True)
        ]
        data, scale = color_scale(data, seen=seen, **colors)
        scales = dict.fromkeys(kinds, scale)
        for kind in scales if len(scales) > 1 and not scale.categories else ():
            alike = [index for index, own in zip(indices, kinds, strict=True) if own == kind]
            chosen = {dim: xr.Variable("_panel", [index[dim] for index in alike]) for dim in self.dims}
            scales[kind] = color_scale(data.isel(chosen), seen=seen, **colors)[1]
        return [
            Panel(index, data.isel(index).values, scales[kind], labels.pretty_units(own))
            for index, kind, own in zip(indices, kinds, units, strict=True)
        ]

    def draw(
        self,
        data: xr.DataArray,
        panels: list[Panel],
        paint: Callable[[Axes, Panel], Any],
        *,
        shape: float,
        title: str | None,
        label: str | None,
        notes: Sequence[str] = (),
        keys: Sequence[Artist] = (),
        **axes_options: Any,
    ) -> Any:
        """Call ``paint`` on each panel, whose height over width is ``shape``; add the title and the keys."""
        title, scale = labels.heading(data) if title is None else title, panels[0].scale
        notes = [labels.background(data), *notes] if self.subtitle is True else [self.subtitle or ""]
        swatches = [Patch(color=scale.cmap(k), label=name) for k, name in enumerate(scale.categories)]
        has_bar, swatches = self.add_colorbar and not swatches, swatches * self.add_colorbar
        options = dict(self.cbar_kwargs or {})
        label = options.pop("label", label)
        if self.dims:
            has_own_bars = has_bar and any(panel.scale is not scale for panel in panels)
            grid, meshes = self._grid(data, panels, paint, shape, has_own_bars, axes_options)
            labels.set_suptitle(grid.fig, title, *notes)
            if has_own_bars:
                for mesh, ax, panel in zip(meshes, grid.axs.flat, panels, strict=False):
                    text = labels.in_units(label, panel.units) if label else panel.units * (label is None)
                    mesh.colorbar = colorbar(panel.scale, ax, labels.literal(text), **options)
            elif has_bar:
                text = panels[0].units if label is None else label
                grid.cbar = colorbar(scale, list(grid.axs.flat), labels.literal(text), **options)
            grid.figlegend = legend(grid.fig, [*swatches, *keys], loc="outside lower center")
            return grid
        width = min(5.4, 4.6 / shape)
        ax = new_axes(self.ax, self.figsize or (max(width + 1.6, 5), width * shape + 1.2), **axes_options)
        result = paint(ax, panels[0])
        labels.set_title(ax, self._lettered(0, title), *notes, loc="left" if self.letters else "center")
        if swatches:
            if ax.figure.get_layout_engine() is None:  # take the room from the axes, as a colour bar does
                ax.set_position(ax.get_position(original=True).shrunk(0.75, 1))
            legend(ax, [*swatches, *keys], loc="center left", bbox_to_anchor=(1, 0.5), ncols=1)
            return result
        if has_bar:
            text = panels[0].units if label is None else label
            result.colorbar = colorbar(scale, ax, labels.literal(text), **options)
        is_deep = ax.get_xlabel() or "\n" in ax.xaxis.get_major_formatter()(ax.get_xlim()[0])
        legend(ax, keys, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4 if is_deep else 2)
        return result

    def _lettered(self, position: int, title: str) -> str:
        if not self.letters:
            return title
        first = "a" if self.letters is True else self.letters
        letter = _LETTERS[_LETTERS.index(first.lower()) + position]
        return f"({letter.upper() if first.isupper() else letter}) {title}".strip()

    def _grid(
        self,
        data: xr.DataArray,
        panels: list[Panel],
        paint: Callable[[Axes, Panel], Any],
        shape: float,
        has_own_bars: bool,
        axes_options: dict[str, Any],
    ) -> tuple[FacetGrid, list[Any]]:
        wrap = self.col_wrap
        if wrap is None and self.row is None and data.sizes[self.col] > 3:
            wrap = 2 if data.sizes[self.col] == 4 else 3
        grid = FacetGrid(data, self.col, self.row, wrap, sharex=False, sharey=False, subplot_kws=axes_options)
        rows, columns = grid.axs.shape
        width = min(3.1, 2.9 / shape)
        bars = 0.6 + 0.9 * (columns if has_own_bars else 1)
        grid.fig.set_size_inches(
            self.figsize or (max(columns * width + bars, 5), rows * (width * shape + 0.4) + 1)
        )
        grid.fig.set_layout_engine("compressed")
        for ax in grid.axs.flat[len(panels) :]:
            ax.set_visible(False)
        names = [", ".join(labels.label_of(data[dim][k]) for dim, k in p.place.items()) for p in panels]
        # Titles are wrapped to their panels, and shrink if one word is too wide.
        across = int(np.clip(12 * (grid.fig.get_figwidth() - 1) / columns, 8, 36))
        size = np.clip(10 * across / max(len(word) for name in names for word in f"{name} .".split()), 7, 10)
        meshes = []
        for position, (ax, panel, name) in enumerate(zip(grid.axs.flat, panels, names, strict=False)):
            meshes.append(paint(ax, panel))
            name = textwrap.fill(self._lettered(position, name), across, break_long_words=False)
            ax.set_title(labels.literal(name), fontsize=size, y=1, loc="left" if self.letters else "center")
            if ax.get_subplotspec().colspan.start:
                ax.tick_params(labelleft=False)
                ax.set_ylabel("")
        tell_facets(grid, meshes)
        return grid, meshes
