"""The report's maps and spatial statistics, for cells with or without positions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from .. import plot
from ..plot import labels
from ..plot.basemap import View
from ..plot.colors import BLUE
from ..plot.panels import new_axes, tidy
from ..plot.placement import place
from ..plot.sampling import quantiles
from .digest import Digest
from .parts import Picture, percent, picture

_WIDTH = 5.4  # inches: two abreast on a desk, and still legible on a phone
_CELLS_ACROSS = 500


class Atlas:
    def __init__(self, digest: Digest) -> None:
        self.digest = digest
        self.single = digest.n_explained == 1
        self.has_maps = bool(digest.map_dims) and not self.single
        self.whole = "the area" if digest.by_area else "the cells"
        #: What the statistics of drivers are about.
        self.scope = f"{self.whole} with skill" if digest.greyed.any() else self.whole
        #: What could not be drawn, each with the reason.
        self.failures: list[str] = []
        if self.has_maps:
            self.has_maps = False
            with self.attempt("Maps"):
                self.view = View(place(self.flat(digest.maps["status"])))
                self.has_maps = True

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Note a failure and go on, so that one figure does not cost the page."""
        open_before = set(plt.get_fignums())
        try:
            yield
        except Exception as error:
            self.failures.append(f"{what}: {str(error).rstrip('.') or type(error).__name__}.")
            for number in set(plt.get_fignums()) - open_before:
                plt.close(number)

    def mean(self, values: xr.DataArray, over: xr.DataArray | None = None) -> xr.DataArray:
        """The area-weighted mean over the cells with skill, or those marked by ``over``."""
        weights = self.digest.weights * (self.digest.trusted if over is None else over).variable
        return values.weighted(weights).mean(self.digest.cells)

    def share(self, condition: xr.DataArray, over: xr.DataArray | None = None) -> str:
        """For a sentence: in "none", "12%" or "all" of the area."""
        text = percent(float(self.mean(condition, over)))
        return {"0%": "none", "100%": "all"}.get(text, text)

    def quartiles(self, values: xr.DataArray) -> np.ndarray:
        column = values.transpose(*self.digest.cells).values.reshape(-1, 1)
        return quantiles(column, self.digest.weights.values.ravel(), [0.25, 0.5, 0.75])[:, 0]

    def flat(self, values: xr.DataArray) -> xr.DataArray:
        """Averaged over members and the like, so that it fits on a map."""
        return (
            values.mean(self.digest.unmapped_dims, keep_attrs=True) if self.digest.unmapped_dims else values
        )

    def mostly(self, condition: xr.DataArray) -> xr.DataArray:
        return self.flat(condition.where(self.digest.explained)) > 0.5

    def map(self, values: xr.DataArray, title: str, **options: Any) -> list[Picture]:
        """A map of a field that is already flat, unless it cannot be drawn."""
        with self.attempt(title):
            return [self._map(values, title, **options)]
        return []

    def _map(self, values: xr.DataArray, title: str, *, grey: bool = True, **options: Any) -> Picture:
        if grey and self.digest.greyed.any():
            options["low_skill"] = self.mostly(self.digest.greyed)
        if "col" not in options:
            height = min(4 * self.view.shape, 4.2) + 1.25
            options["ax"] = new_axes(None, (_WIDTH, height), projection=self.view.projection)
        # Projecting more cells than the picture has pixels would only take time.
        grid = self.digest.map_dims if len(self.digest.map_dims) == 2 else ()
        strides = {dim: -(-values.sizes[dim] // _CELLS_ACROSS) for dim in grid}
        options |= {name: options[name].thin(strides) for name in ("low_skill", "stipple") if name in options}
        return picture(plot.map(values.thin(strides), title=title, **options), title)

    def show(self, values: xr.DataArray, title: str, **options: Any) -> list[Picture]:
        """A map of a quantity; without positions its histogram; of a single cell nothing."""
        if self.single or values.isnull().all():
            return []
        if self.has_maps:
            return self.map(self.flat(values), title, **options)
        known = values.where(self.digest.trusted | (not options.get("grey", True))).to_series().dropna()
        shown = known.clip(options.get("vmin"), options.get("vmax"))
        ax = new_axes(None, (_WIDTH, 3.2))
        ax.hist(shown.astype("f4").astype(float), 30, color=BLUE)
        name = options.get("label", labels.pretty_units(values.attrs.get("units")))
        ax.set(xlabel=labels.literal(name), ylabel="Cells")
        tidy(ax)
        labels.set_title(
            ax, title, labels.background(values), ("The end bars include all beyond") * any(shown != known)
        )
        return [picture(ax, title)]
