"""Means over space, weighted by area."""

import functools
import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..labels.area import cell_weights
from ..labels.axes import Data, Labelled
from ..labels.cf import labelled_as_meant
from ..labels.drivers import NAMES
from ..labels.masks import on_labels
from ..labels.places import placed_dims
from .drivers import leaders_of
from .fields import amounts, categories, labelled


def _on_cells(values: xr.DataArray, like: xr.DataArray, name: str) -> xr.Variable:
    return on_labels(values, like, what=name, static=True, keep=("region",))


def _masks(regions: xr.DataArray, like: xr.DataArray) -> tuple[Any, Iterable[xr.Variable]]:
    """The regions' names, or None for a lone mask, and each one's mask."""
    labels = _on_cells(regions, like, "regions")
    if "region" in labels.dims and "region" not in like.dims:
        return regions["region"].values, labels.fillna(0).transpose("region", ...)
    if labels.dtype == bool:
        return None, [labels]
    if classes := categories(regions):
        return list(classes), (labels == code for code in classes.values())
    labels = labels.compute()
    names = pd.Series(labels.values.ravel()).replace("", None).dropna().drop_duplicates().sort_values()
    if names.empty or (names.dtype.kind == "f" and (names % 1).any()):
        raise ValueError(
            "regions must be boolean, or label cells with names or whole numbers. "
            "Pass fractions as land_fraction=."
        )
    return names.astype(int) if names.dtype.kind == "f" else names, (labels == name for name in names)


def _region_mean(
    variables: dict[Hashable, xr.DataArray], weights: xr.Variable, cells: Sequence[Hashable]
) -> xr.Dataset:
    if weights.chunks is None and weights.any():  # so that blocks outside the region are never computed
        inside = {dim: np.flatnonzero(weights.any(set(weights.dims) - {dim})) for dim in cells}
        box = {dim: slice(index[0], index[-1] + 1) for dim, index in inside.items()}
        weights, variables = weights.isel(box), {name: values.isel(box) for name, values in variables.items()}

    def average(values: xr.DataArray, weights: xr.Variable | xr.DataArray) -> xr.DataArray:
        total = weights.sum(cells, skipna=False)
        return (values * weights).sum(cells, skipna=False) / total.where(total > 0)

    means, filled = {}, []
    shared = set.intersection(*(set(values.dims) for values in variables.values()))
    for name, values in variables.items():
        valid = abs(values) < np.inf
        mean = average(values.where(valid, 0), valid * weights).astype(np.result_type(values.dtype, "f4"))
        means[name] = labelled(mean, values, name, grid_mapping=None, cell_methods="area: mean")
        filled.append(valid.any([dim for dim in values.dims if dim not in shared]))
    coverage = average(functools.reduce(operator.and_, filled), weights).variable.astype("f4")
    coverage.attrs = {"units": "1", "long_name": "share of the region's area that has data"}
    return xr.Dataset(means, coords={"coverage": coverage})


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
        Of a cube, every variable that is an amount is averaged: not curves, errors, p-values or flags.
    regions : xarray.DataArray, optional
        A boolean mask; or a stack of masks along a ``region`` dimension; or a label for each cell (names,
        whole numbers or CF flags), with NaN outside all regions. Lazy labels that are not flags are read
        at once, to list the regions.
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
    data = labelled_as_meant(data)
    areas: xr.DataArray = cell_weights(data, area)
    cells = [dim for dim in data.dims if dim in {*areas.dims, *placed_dims(data)}]
    weights = areas.variable.to_base_variable().astype("f8").set_dims({dim: data.sizes[dim] for dim in cells})
    variables = amounts(data, cells)
    like = next(iter(variables.values()))
    if land_fraction is not None:
        weights = weights * _on_cells(land_fraction, like, "land_fraction")
    weights = weights.fillna(0)
    if isinstance(data, xr.DataArray):
        variables = {"values": like}

    if regions is None:
        result = _region_mean(variables, weights, cells)
    else:
        names, masks = _masks(regions, like)
        means = [_region_mean(variables, weights * mask, cells) for mask in masks]
        if names is None:
            result = means[0]
        else:
            stacked = xr.concat(means, "region", data_vars="all", coords=["coverage"], compat="override")
            result = stacked.assign_coords(region=pd.Index(names).to_numpy())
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
