"""Take from a cube of any size the few cells or rows that a figure can show."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..labels import axes
from ..labels.area import cell_weights, known_weights
from ..labels.roles import POOLED, with_usual_names
from .tiles import Tile, tiles

#: Above this size a lazy cube is sampled from some of its chunks: at least this many bytes and chunks.
READ_BYTES, READ_CHUNKS = 256 * 2**20, 16
_OWN_DIMS = {
    "lag",
    "feature",
    "feature_2",
    "driver",
    "measure",
    "metric",
    "ale_edge",
    "ale_edge_2",
    "ale_direction",
    "pdp_point",
    "pdp_point_2",
}


def take(cube: xr.Dataset, method: str, names: Sequence[str], optional: Sequence[str] = ()) -> xr.Dataset:
    """The variables that a figure needs, or an error that names the method which makes them."""
    if not isinstance(cube, xr.Dataset):
        raise TypeError(f"This figure is drawn from a whole cube (a Dataset), not a {type(cube).__name__}.")
    cube = with_usual_names(cube)
    for name in names:
        if name not in cube:
            raise ValueError(f"The cube has no {name!r}. Add {method} to the methods of explain().")
    return cube[[*names, *(name for name in optional if name in cube)]]


def is_grouped(cube: xr.Dataset, name: str) -> bool:
    """Whether a variable has a value for each group of features, as with ``SHAP(groups=)``."""
    return name in cube and "feature" not in cube[name].coords and "driver" in cube[name].coords


def groups_as_features(data: xr.Dataset, name: str) -> xr.Dataset:
    """Let groups take the place of the features in a figure. A group has no value or units of its own."""
    if not is_grouped(data, name):
        return data
    return data.drop_dims("feature", errors="ignore").rename(driver="feature")


def pick(data: xr.Dataset, dim: str, label: str | None) -> xr.Dataset:
    """``data`` at one label of ``dim``. The label may be left out if there is no choice."""
    names = [str(name) for name in np.atleast_1d(data[dim])]
    if label not in names and (label is not None or len(names) > 1):
        problem = f"Name a {dim}" if label is None else f"The cube has no {dim} {label!r}"
        raise ValueError(f"{problem}. Choose from {', '.join(names)}.")
    return data.isel({dim: 0 if label is None else names.index(label)}, missing_dims="ignore")


def row_dims(data: xr.DataArray) -> list[Hashable]:
    return [dim for dim in data.dims if dim not in _OWN_DIMS]


def cell_dims(data: xr.DataArray) -> list[Hashable]:
    return [dim for dim in row_dims(data) if dim != axes.find_time(data)]


def area_weights(data: axes.Labelled, area: xr.DataArray | None = None) -> xr.DataArray | None:
    """The cells' areas, or None for stations, meshes and the like, which then count equally."""
    weights = known_weights(data) if area is None else cell_weights(data, area)
    return None if weights is None else weights.compute()


def quantiles(values: np.ndarray, weights: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Weighted quantiles of each column, without its NaN. Columns that hold nothing give NaN."""
    result = np.full((len(levels), values.shape[1]), np.nan)
    for k, column in enumerate(values.T):
        if (known := np.isfinite(column) & (weights > 0)).any():
            result[:, k] = np.quantile(column[known], levels, weights=weights[known], method="inverted_cdf")
    return result


class Sample:
    """A simple random sample along ``dims`` of where variable ``on`` has values, fed a tile at a time."""

    def __init__(
        self,
        cube: xr.Dataset,
        on: str,
        dims: Sequence[Hashable],
        size: int,
        weights: xr.DataArray | None = None,
    ) -> None:
        self.on, self.size, self.weights = on, size, weights
        self.sizes = {dim: cube.sizes[dim] for dim in sorted(dims, key=str)}
        self.kept: xr.Dataset | None = None
        self.seen = 0

    def add(self, piece: xr.Dataset, tile: Tile) -> bool:
        """Offer one tile, and say whether it held anything."""
        known = piece[self.on].notnull()
        known = known.any([dim for dim in known.dims if dim not in self.sizes]).transpose(*self.sizes)
        found = np.argwhere(known.values)
        if not len(found):
            return False
        self.seen += len(found)
        starts = np.array([tile[dim].start if dim in tile else 0 for dim in self.sizes], int)
        positions = np.atleast_1d(np.ravel_multi_index((found + starts).T, (*self.sizes.values(),)))
        keys = pd.util.hash_array(positions + 1)  # an order that no chunking changes; 0 would hash to 0
        first = np.argsort(keys)[: self.size]
        weights = xr.Variable((), 1.0) if self.weights is None else self.weights.variable
        piece = piece.assign(weight=weights.isel(tile, missing_dims="ignore").fillna(0))
        piece = piece.drop_vars([name for name, c in piece.coords.items() if set(c.dims) & set(self.sizes)])
        chosen = piece.isel({dim: xr.Variable("sample", found[first, k]) for k, dim in enumerate(self.sizes)})
        chosen = chosen.assign(key=("sample", keys[first]))
        parts = [chosen] if self.kept is None else [self.kept, chosen]
        joined = xr.concat(
            parts, "sample", data_vars="all", coords="minimal", compat="override", join="override"
        )
        self.kept = joined.isel(sample=np.argsort(joined["key"].values)[: self.size]).transpose("sample", ...)
        return True

    def result(self, unit: str, complete: bool = True) -> xr.Dataset:
        """The sample, with a ``weight`` for each member and a ``note`` that says what it is."""
        if self.kept is None:
            raise ValueError(f"{self.on!r} is empty everywhere in this selection. cube.status says why.")
        count = self.kept.sizes["sample"]
        note = f"{count:,} {unit}" + (f" drawn from {self.seen:,}" if count < self.seen else "")
        note += "" if complete else " in a random part of the cube"
        note += ", weighted by area" if self.weights is not None else ""
        return self.kept.assign_attrs(note=note if self.seen > 1 else "")


def sample(
    data: xr.Dataset, on: str, size: int, *, rows: bool = False, weights: xr.DataArray | None = None
) -> xr.Dataset:
    """Up to ``size`` cells of ``data``, or single ``rows``, that have values of ``on``."""
    if size < 1:
        raise ValueError(f"A figure needs at least one row or cell, not {size}.")
    if data[on].attrs.get("per") in POOLED:  # its values belong to no cell
        weights = None
    drawn = Sample(data, on, row_dims(data[on]) if rows else cell_dims(data[on]), size, weights)
    partial = data[on].chunks is not None and data.nbytes > READ_BYTES
    pieces = tiles(data, cell_dims(data[on]), join=not partial) if data[on].size else []
    useful: list[int] = []
    while pieces and not (partial and len(useful) >= READ_CHUNKS and sum(useful) >= READ_BYTES):
        tile = pieces.pop(np.random.default_rng(len(pieces)).integers(len(pieces)))
        piece = data.isel(tile).compute()
        if drawn.add(piece, tile):
            useful.append(piece.nbytes)
    return drawn.result("rows" if rows else "cells", complete=not pieces)
