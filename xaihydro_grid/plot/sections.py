"""Area-weighted means by time and by band of latitude or longitude, gathered a tile at a time."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from ..labels import axes
from ..labels.places import DEGREES, map_dims, positions
from ..labels.time import time_steps
from .placement import cell_edges, unwrap, with_gaps
from .tiles import Tile, part
from .timeaxis import as_numbers

_ROLES = {"lat": "latitude", "latitude": "latitude", "lon": "longitude", "longitude": "longitude"}
_MAX_BANDS = 60


def find_axis(data: xr.DataArray, axis: Hashable | None = None) -> xr.DataArray:
    """The coordinate that ``axis`` names; ``"lat"`` and ``"lon"`` stand for whatever the file calls them.

    By default it is latitude or, on a grid that cannot be placed, the y axis.
    """
    role = _ROLES.get(str(axis or "lat").lower())
    if role is None:
        found = data[axis] if axis in {*data.dims, *data.coords} else None
    elif placed := positions(data):
        found = placed[list(DEGREES).index(role)]
    else:
        found = axes.position(data, role)
        if found is None and axis is None and (own_axes := map_dims(data)):
            found = data[own_axes[0]]
    if found is not None and found.ndim and found.isnull().all():
        raise ValueError(f"{found.name!r} holds no position. Choose another axis=.")
    if found is None or found.ndim == 0:
        choices = [dim for dim in data.dims if dim != axes.find_time(data)]
        name = data.name or "The field"
        raise ValueError(f"{name!r} does not vary along {axis or 'lat'!r}. Choose axis= from {choices}.")
    return found


class Section:
    """The running sums of a Hovmöller plot.

    Time steps are joined into at most ``max_steps`` columns, or into years, and cells into bands, so the
    sums stay small. ``weights`` spans the dimensions to average over; the ``kept`` ones get a section each.
    """

    def __init__(
        self,
        time: xr.DataArray,
        along: xr.DataArray,
        weights: xr.DataArray,
        kept: Mapping[Any, int],
        max_steps: int | None,
        by_year: bool = False,
    ) -> None:
        self.time, self.along, self.kept = time, along, list(kept)
        self.role = axes.position_role(along)
        self.by_year = by_year
        self._cut_time(max_steps)
        band = self._cut_space(regular=along.dims == (along.name,))
        self.band, self.weights = xr.broadcast(
            xr.DataArray(band, dims=along.dims), xr.DataArray(weights.fillna(0).values, dims=weights.dims)
        )
        self.sums = np.zeros((2, *kept.values(), band.max() + 1, int(self.column.max()) + 1))

    def _cut_time(self, max_steps: int | None) -> None:
        order = np.argsort(as_numbers(self.time))
        days, steps = as_numbers(self.time)[order], np.asarray(time_steps(self.time[order]))
        self.stride = int(steps[-1]) // max_steps + 1 if max_steps else 1
        runs = self.time.dt.year.values[order] if self.by_year else steps // self.stride
        _, first, column = np.unique(runs, return_index=True, return_inverse=True)
        self.column = xr.DataArray(column[np.argsort(order)], dims=self.time.dims)
        last = np.r_[first[1:], len(steps)] - 1
        half = (days[-1] - days[0]) / steps[-1] / 2 if steps[-1] else 0.5
        gaps = steps[first[1:]] - steps[last[:-1]] > 1
        self.time_edges, self.columns = with_gaps(
            days[first] - half, days[last] + half, np.arange(len(first)), gaps
        )

    def _cut_space(self, regular: bool) -> np.ndarray:
        """Set the edges of the bands, and give the band of each cell."""
        values = self.along.values
        self.named = values.dtype.kind not in "fiu" or (values.dtype.kind != "f" and not self.role)
        if self.named:  # stations or members: a band each, whatever their numbers
            self.edges, self.bands = np.arange(values.size + 1) - 0.5, np.arange(values.size)
            return self.bands.reshape(values.shape)
        values = unwrap(values.astype(float)) if self.role == "longitude" else values
        if regular or np.nanmin(values) == np.nanmax(values):
            centres = np.unique(values[~np.isnan(values)])
            edges, self.bands = cell_edges(centres)
            self.edges = edges.clip(-90, 90) if self.role == "latitude" else edges
            return np.where(np.isnan(values), -1, np.searchsorted(centres, values))
        count = min(max(round(values.size**0.5 / 1.5), 2), _MAX_BANDS)
        self.edges, self.bands = (
            np.linspace(np.nanmin(values), np.nanmax(values), count + 1),
            np.arange(count),
        )
        return np.where(np.isnan(values), -1, np.digitize(values, self.edges[1:-1]))

    @property
    def dims(self) -> Sequence[Hashable]:
        return [*self.band.dims, *self.time.dims]

    @property
    def middles(self) -> np.ndarray:
        return (self.time_edges[:-1] + self.time_edges[1:]) / 2

    def add(self, data: xr.DataArray, tile: Tile) -> None:
        """Count in the values of one tile."""
        band, weights, column = (part(a, tile).values.ravel() for a in (self.band, self.weights, self.column))
        to_bands = _adder(band, weights, self.sums.shape[-2])
        to_columns = _adder(column, np.ones(len(column)), self.sums.shape[-1])
        values = data.transpose(*self.kept, *self.dims).values
        for panel in np.ndindex(self.sums.shape[1:-2]):
            table = values[panel].reshape(len(band), len(column))
            known = np.isfinite(table)
            for sums, terms in zip(self.sums, (np.where(known, table, 0), known), strict=True):
                sums[panel] += to_bands @ terms.astype(float) @ to_columns.T

    def mean(self, like: xr.DataArray) -> xr.DataArray:
        """The means between the edges, with the name, attributes and remaining labels of ``like``."""
        total, weight = np.pad(self.sums, [(0, 0)] * (self.sums.ndim - 2) + [(0, 1), (0, 1)])
        if self.by_year:  # part of a year at either end would show its season as an anomaly
            ends = weight[..., [0, -2]]
            weight[..., [0, -2]] = ends * (ends > 0.98 * np.median(weight[..., :-1], axis=-1, keepdims=True))
        means = (total / np.where(weight > 0, weight, np.nan))[..., self.bands, :][..., self.columns]
        coords = {name: c.variable for name, c in like.coords.items() if set(c.dims) <= set(self.kept)}
        return xr.DataArray(means, coords, [*self.kept, "_band", "_column"], like.name, like.attrs)


def _adder(group: np.ndarray, weights: np.ndarray, groups: int) -> scipy.sparse.csr_array:
    """The matrix that sums weighted items by group, leaving out those of group -1."""
    (items,) = np.nonzero(group >= 0)
    return scipy.sparse.csr_array((weights[items], (group[items], items)), shape=(groups, len(group)))
