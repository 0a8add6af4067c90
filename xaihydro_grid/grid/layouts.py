"""From the options of ``fit`` to a design on the data's own times and cells. Bad combinations stop here."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.nearness import compact_groups, neighbour_tables, points
from ..labels.regions import Regions, read_regions
from ..labels.time import require_known_periods
from ..methods.base import require_count
from .designs import MIN_TRAINING_ROWS, Design
from .inputs import Inputs

MAX_NEIGHBOURS = 10


@dataclass(frozen=True, eq=False)
class Layout:
    """The part of a design that lies in space, on the cells of X."""

    is_pooled: bool = False
    #: Each cell's region and space fold, or -1.
    regions: xr.DataArray | None = None
    places: xr.DataArray | None = None
    #: From `neighbour_tables`.
    neighbours: Mapping[Hashable, Array] = field(default_factory=dict)
    weights: xr.Variable | None = None


def lay_out(inputs: Inputs, per: Any, space: Any, neighbours: int, weights: xr.DataArray | None) -> Layout:
    regions = regions_of(per, inputs)
    is_pooled = regions is not None or per == "grid"
    require_count("neighbours", neighbours, 0, MAX_NEIGHBOURS)
    if neighbours and is_pooled:
        raise ValueError('neighbours is for per="cell". A pooled or regional model has their rows already.')
    if space is not None and not is_pooled:
        raise ValueError(
            "Folds in space need one model for many cells: a cell's own model cannot leave its place out. "
            'Use per="grid", or labels.'
        )
    codes = None if regions is None else regions.codes
    return Layout(
        is_pooled,
        codes,
        None if space is None else _space_folds(space, inputs, codes),
        neighbour_tables(inputs.X, neighbours) if neighbours else {},
        None if weights is None else _weights(weights, inputs),
    )


def regions_of(per: Any, inputs: Inputs) -> Regions | None:
    """The regions that ``per=`` names, or None for "cell" and "grid"."""
    if isinstance(per, xr.DataArray):
        return read_regions(per, inputs.X, "per=")
    if not isinstance(per, str) or per not in ("cell", "grid"):
        raise ValueError(f'per must be "cell", "grid" or a DataArray that labels the cells, not {per!r:.60}.')
    return None


def _weights(weights: xr.DataArray, inputs: Inputs) -> xr.Variable:
    if not isinstance(weights, xr.DataArray) or weights.dtype.kind not in "biuf" or "feature" in weights.dims:
        raise ValueError(
            "weights must be a DataArray of numbers over cells, time or both, such as the cells' areas."
        )
    return inputs.on_rows(weights.astype(float), "weights", np.nan)


def _space_folds(space: Any, inputs: Inputs, regions: xr.DataArray | None) -> xr.DataArray:
    if isinstance(space, xr.DataArray):
        folds = read_regions(space, inputs.X, "Folds(space=)").codes
        pairs = np.unique(
            [each.values.ravel() for each in xr.broadcast(folds, 0 * folds if regions is None else regions)],
            axis=1,
        )
        if np.bincount(pairs[1, (pairs >= 0).all(axis=0)], minlength=1).max() < 2:
            raise ValueError(
                "The labels of Folds(space=) must divide a model's cells into two groups or more."
            )
        return folds
    if (places := points(inputs.X)) is None:
        raise ValueError(
            "Compact groups need latitude and longitude, or x and y. Add them, or label the groups."
        )
    assert inputs.y is not None
    dims = places.dims[:-1]
    if space > (n_places := places.size // places.sizes["axis"]):
        raise ValueError(f"Folds(space={space}) needs at least as many places, but X has {n_places}.")
    # Only the target tells land from ocean, so the groups are as lazy as it is.
    has_target: Any = np.isfinite(inputs.y.variable)
    within = xr.Variable((), 0) if regions is None else regions.variable
    dims = (*dims, *(dim for dim in within.dims if dim not in dims))
    sizes = {dim: inputs.X.sizes[dim] for dim in dims}
    arrays = (
        has_target.any(set(has_target.dims) - set(dims)).set_dims(sizes),
        within.set_dims(sizes),
        places.variable.set_dims(sizes | {"axis": places.sizes["axis"]}),
    )
    groups = xr.apply_ufunc(
        _groups,
        *(each.chunk(-1) if each.chunks else each for each in arrays),
        kwargs={"n_groups": space},
        input_core_dims=[dims, dims, (*dims, "axis")],
        output_core_dims=[dims],
        dask="parallelized",
        output_dtypes=[np.int32],
        keep_attrs=False,
    )
    return xr.DataArray(
        groups, {name: c for name, c in inputs.cell_coords.items() if c.ndim and set(c.dims) <= set(dims)}
    )


def _groups(has_target: Array, regions: Array, places: Array, n_groups: int) -> Array:
    if not np.isfinite(places[has_target]).all():
        raise ValueError(
            "Some cells with a target have no position to group them by. Give Folds(space=) labels."
        )
    groups = np.full(has_target.shape, -1, np.int32)
    for region in np.unique(regions[has_target & (regions >= 0)]):
        own = has_target & (regions == region)
        groups[own] = compact_groups(places[own], n_groups)
    return groups


def windows_of(time: xr.DataArray, years: int | None, first_year: int | None = None) -> Array | None:
    """Each time's window of so many calendar years."""
    if years is None:
        return None
    require_count("window", years, 1)
    if not axes.holds_dates(time):
        raise ValueError(
            f"Windows are runs of calendar years, but {time.name!r} holds plain numbers. Give it dates."
        )
    require_known_periods(time)
    year = time.dt.year.values
    return (year - (year[0] if first_year is None else first_year)) // years


def require_long_windows(design: Design, n_cells: int) -> None:
    """Refuse windows that would be too short even with so many cells of whole data."""
    if design.windows is not None and design.splits(np.full(len(design.windows), n_cells)) is None:
        n_times = np.bincount(design.windows).max()
        folds = (
            f", and {MIN_TRAINING_ROWS} to train each of {design.n_folds} folds with a gap of {design.gap}"
        )
        raise ValueError(
            f"The windows are too short: one holds {n_times} times, or {n_times * n_cells} rows, "
            f"but a model needs min_samples={design.min_samples}{folds * bool(design.n_folds)}. "
            "Use a longer window, neighbours, fewer folds or a shorter gap."
        )
