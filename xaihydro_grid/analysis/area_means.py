"""Weighted means over cells, of many variables and for many regions, in one pass."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr
from flox.xarray import xarray_reduce

from ..kernels.jit import Array


def area_means(
    variables: Mapping[Hashable, xr.Variable],
    weights: xr.Variable,
    regions: xr.Variable,
    n_regions: int,
    cells: Sequence[Hashable],
) -> dict[Hashable, xr.Variable]:
    """The mean of the finite values, with the dimension ``region`` in place of the cells.

    ``regions`` numbers each cell, with -1 outside; or it has that dimension, and a weight for each cell.
    Variables travel together. Apart, dask would hold what they share until the last had used it.
    """
    varying = {*cells, *weights.dims, *regions.dims}
    together: dict[frozenset[Hashable], list[Hashable]] = {}
    for name, values in variables.items():
        split = {dim for dim, chunks in values.chunksizes.items() if len(chunks) > 1}
        together.setdefault(frozenset(set(values.dims) & (varying | split)), []).append(name)
    means = {}
    for kept, names in together.items():
        whole = [{dim: size for dim, size in variables[n].sizes.items() if dim not in kept} for n in names]
        ends = np.cumsum([math.prod(sizes.values()) for sizes in whole])
        terms = xr.apply_ufunc(
            _terms,
            weights,
            *(variables[name] for name in names),
            input_core_dims=[[], *map(list, whole)],
            output_core_dims=[["_part", "_column"]],
            kwargs={"n_whole": list(map(len, whole))},
            dask="parallelized",
            output_dtypes=["f8"],
            dask_gufunc_kwargs={"output_sizes": {"_part": 2, "_column": ends[-1]}},
            keep_attrs=False,
        )
        sums = _sums(terms, regions, n_regions, cells).transpose("region", ..., "_part", "_column")
        mean = sums[..., 0, :] / sums[..., 1, :].where(sums[..., 1, :] > 0)
        for name, sizes, start, end in zip(names, whole, [0, *ends], ends, strict=False):
            own = mean.data[..., start:end].reshape(*mean.shape[:-1], *sizes.values())
            means[name] = xr.Variable((*mean.dims[:-1], *sizes), own).transpose(
                "region", *variables[name].dims, ..., missing_dims="ignore"
            )
    return means


def _terms(weights: Array, *variables: Array, n_whole: Sequence[int]) -> Array:
    """The weighted values, and their weights, as (..., part, column). The cells stay together in memory."""
    outer = [values.shape[: values.ndim - n] for values, n in zip(variables, n_whole, strict=True)]
    columns = [np.moveaxis(v.reshape(*shape, -1), -1, 0) for v, shape in zip(variables, outer, strict=True)]
    terms = np.zeros((2, sum(map(len, columns)), *np.broadcast_shapes(weights.shape, *outer)))
    start = 0
    for values in columns:
        values = np.expand_dims(values, tuple(range(1, terms.ndim - values.ndim)))
        weighted, counted = terms[:, start : (start := start + len(values))]
        valid = np.isfinite(values)
        np.multiply(values, weights, out=weighted, where=valid)
        np.multiply(valid, weights, out=counted)
    return np.moveaxis(terms, (0, 1), (-2, -1))


def _sums(terms: xr.Variable, regions: xr.Variable, n_regions: int, cells: Sequence[Hashable]) -> xr.Variable:
    regions = regions.set_dims(dict(regions.sizes) | {dim: terms.sizes[dim] for dim in cells})
    if "region" in regions.dims and "region" not in terms.dims:
        return xr.dot(terms, regions, dim=cells, optimize=True)
    sums = xarray_reduce(
        xr.DataArray(terms.transpose("_part", "_column", ...)),
        xr.DataArray(regions, name="_region"),
        func="sum",
        dim=cells,
        expected_groups=np.arange(n_regions),
        fill_value=0,
        skipna=False,
        engine="flox",
    )
    return sums.rename(_region="region").variable
