"""Means over space, weighted by area."""

import functools
import operator
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..labels.area import cell_weights
from ..labels.axes import Data, Labelled
from ..labels.cf import labelled_as_meant
from ..labels.drivers import NAMES, with_driver_axis
from ..labels.places import placed_dims
from ..labels.regions import categories, is_stack, numbered, on_cells, stack_names
from .area_means import area_means
from .drivers import leaders_of
from .fields import amounts, labelled


def _regions(regions: xr.DataArray | None, like: xr.DataArray) -> tuple[Any, xr.Variable]:
    """The regions' names, or None for just one; and each cell's number, or its weight in each region."""
    if regions is None:
        return None, xr.Variable((), 0)
    if isinstance(regions, xr.DataArray) and is_stack(regions, like):
        masks = on_cells(regions, like, "regions").fillna(0)
        masks = masks if masks.dtype == bool else masks.astype(float)  # whole numbers would be labels
        if masks.chunks is None and np.isin(masks, (0, 1)).all() and (masks.sum("region") <= 1).all():
            masks = numbered(regions, like, "regions")[1]  # whose cost does not grow with their number
        return stack_names(regions), masks
    names, codes = numbered(regions, like, "regions")
    return (None, codes - 1) if names.dtype == bool else (names, codes)


def _box(used: xr.Variable, cells: Sequence[Hashable]) -> dict[Hashable, slice]:
    """The cells that a mean needs, so that blocks outside them are never computed."""
    if used.chunks is not None or not used.any():
        return {}
    inside = {dim: np.flatnonzero(used.any(set(used.dims) - {dim})) for dim in cells}
    return {dim: slice(index[0], index[-1] + 1) for dim, index in inside.items()}


def _filled(variables: Collection[xr.DataArray]) -> xr.Variable:
    """Where all have data, on the dimensions that all have."""
    shared = set.intersection(*(set(values.dims) for values in variables))
    each = ((abs(v.variable) < np.inf).any([dim for dim in v.dims if dim not in shared]) for v in variables)
    return functools.reduce(operator.and_, each)


def regional_mean(
    data: Data,
    regions: xr.DataArray | None = None,
    *,
    area: xr.DataArray | None = None,
    land_fraction: xr.DataArray | None = None,
) -> Data:
    """The area-weighted mean over the whole grid, a mask or labelled regions.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        For a cube, all amounts and attributions are averaged. Curves, errors, p-values and flags are not.
    regions : xarray.DataArray, optional
        A boolean mask; or a stack of masks along a ``region`` dimension; or a label for each cell (names,
        whole numbers or CF flags), with NaN outside all regions. Lazy labels that are not flags are read
        at once, to list the regions. Masks from regionmask keep their names.
    area : xarray.DataArray, optional
        Each cell's area. Without it, areas come from ``cell_measures``, a ``cell_area`` coordinate,
        bounds, or a grid's axes and projection; other grids are refused.
    land_fraction : xarray.DataArray, optional
        A further weight, as a fraction or a percentage.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        Like ``data``, with a ``region`` dimension where there are several. The coordinate ``coverage`` is
        the share of the region's weight that had data. A region with none is NaN.
    """
    data = with_driver_axis(labelled_as_meant(data))
    areas: xr.DataArray = cell_weights(data, area)
    cells = [dim for dim in data.dims if dim in {*areas.dims, *placed_dims(data)}]
    weights = areas.variable.to_base_variable().astype("f8").set_dims({dim: data.sizes[dim] for dim in cells})
    variables = amounts(data, cells)
    like = next(iter(variables.values()))
    if land_fraction is not None:
        weights = weights * on_cells(land_fraction, like, "land_fraction")
    weights = weights.fillna(0)
    if isinstance(data, xr.DataArray):
        variables = {"values": like}

    names, codes = _regions(regions, like)
    box = _box((weights != 0) & (codes >= 0 if codes.dtype.kind == "i" else codes != 0), cells)
    series = {name: values.variable for name, values in variables.items()} | {
        "coverage": _filled(variables.values())
    }
    means = area_means(
        {name: values.isel(box) for name, values in series.items()},
        weights.isel(box),
        codes.isel(box, missing_dims="ignore"),
        1 if names is None else len(names),
        cells,
    )
    coverage = means.pop("coverage").astype("f4")
    coverage.attrs = {"units": "1", "long_name": "share of the region's area that has data"}
    result = xr.Dataset(coords={"coverage": coverage})
    for name, values in variables.items():
        kept = {key: c.variable for key, c in values.coords.items() if set(c.dims).isdisjoint(cells)}
        kept.pop("region", None)
        mean = xr.DataArray(means[name].astype(np.result_type(values.dtype, "f4")), kept)
        result[name] = labelled(mean, values, name, grid_mapping=None, cell_methods="area: mean")
    result = result.isel(region=0) if names is None else result.assign_coords(region=names)
    if regions is not None and is_stack(regions, like):
        described = {name: c.variable for name, c in regions.coords.items() if c.dims == ("region",)}
        if "region" in described and not np.array_equal(numbers := described.pop("region"), names):
            described["numbers"] = numbers.to_base_variable()
        result = result.assign_coords(described)
    if isinstance(data, xr.DataArray):
        return result["values"].rename(data.name)
    return result.assign_attrs(data.attrs)


def driver_area(
    data: Labelled,
    regions: xr.DataArray | None = None,
    *,
    area: xr.DataArray | None = None,
    land_fraction: xr.DataArray | None = None,
) -> xr.DataArray:
    """The share of the explained area that each driver leads.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        The result of :func:`dominant_driver`, or anything that it accepts.
    regions, area, land_fraction
        As for :func:`regional_mean`.

    Returns
    -------
    xarray.DataArray
        ``(..., driver)``, summing to 1, with the coordinate ``coverage``.
    """
    leading = leaders_of(data)
    classes = categories(leading)
    codes = xr.DataArray(list(classes.values()), coords={"driver": np.array(list(classes), object)})
    leads = (leading == codes).where(leading.notnull()).drop_vars(NAMES, errors="ignore")
    shares = regional_mean(leads, regions, area=cell_weights(data, area), land_fraction=land_fraction)
    return labelled(
        shares, leading, "area_share", units="1", long_name="share of area led", grid_mapping=None
    )
