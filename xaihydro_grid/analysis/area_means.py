"""Weighted means over cells, of many variables and for many regions, in one pass."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.core import flatten

from ..kernels.jit import Array

#: The numbers of some regions, and their sums as (region, ...).
Partial = tuple[Array, Array]


def area_means(
    variables: Mapping[Hashable, xr.Variable],
    weights: xr.Variable,
    regions: xr.Variable,
    n_regions: int,
    cells: Sequence[Hashable],
) -> dict[Hashable, xr.Variable]:
    """The mean of the finite values, with the dimension ``region`` in place of the cells.

    ``regions`` has whole numbers, with -1 outside; or it has that dimension, and a weight for each cell.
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
        mean = _means(terms, regions, n_regions, cells).transpose("region", ..., "_column")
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


def _means(
    terms: xr.Variable, regions: xr.Variable, n_regions: int, cells: Sequence[Hashable]
) -> xr.Variable:
    regions = regions.set_dims(dict(regions.sizes) | {dim: terms.sizes[dim] for dim in cells})
    if regions.ndim > len(cells):
        if regions.dtype.kind == "i":  # each member, say, has labels of its own
            regions = regions == xr.Variable("region", np.arange(n_regions))
        total, weight = xr.dot(terms, regions, dim=cells, optimize=True).transpose("_part", ...)
        return total / weight.where(weight > 0)
    terms, codes = terms.transpose("_part", "_column", ..., *cells), regions.transpose(*cells).data
    dims, axis = ("region", *terms.dims[1 : -len(cells)]), tuple(range(-len(cells), 0))
    if terms.chunks is None and regions.chunks is None:
        return xr.Variable(dims, _ratios(_block_sums(terms.data, codes, axis), n_regions))
    # A block holds few of the regions. flox's own reductions would give it room for them all.
    values = da.asarray(terms.data)
    codes = da.asarray(codes).rechunk(values.chunks[-len(cells) :])
    sums = da.reduction(
        values,
        _block_sums,
        _merged,
        axis=axis,
        weights=da.broadcast_to(codes, values.shape, chunks=values.chunks),
        keepdims=True,
        concatenate=False,
        split_every=2 ** len(cells),
        dtype=float,
        meta=np.empty((0,) * values.ndim),
    )
    means = da.map_blocks(
        partial(_ratios, n_regions=n_regions, spare=len(cells)),
        sums,
        chunks=(n_regions, *sums.chunks[1:]),
        meta=np.empty((0,) * values.ndim),
    )
    return xr.Variable(dims, means[(..., *[0] * len(cells))])


def _block_sums(terms: Array, codes: Array, axis: tuple[int, ...], keepdims: bool = True) -> Partial:
    from flox import groupby_reduce  # slow to import

    codes = codes[(0,) * (codes.ndim - len(axis))]
    sums, *groups = groupby_reduce(terms, codes, func="sum", engine="flox")
    found = groups[0]
    return found[found >= 0], np.moveaxis(sums, -1, 0)[found >= 0]


def _merged(parts: Any, **_: Any) -> Partial:
    parts = list(flatten([parts]))
    found = np.unique(np.concatenate([regions for regions, _ in parts]))
    total = np.zeros((len(found), *parts[0][1].shape[1:]))
    for regions, sums in parts:
        for place, own in zip(np.searchsorted(found, regions), sums, strict=True):
            total[place] += own
    return found, total


def _ratios(part: Partial, n_regions: int, spare: int = 0) -> Array:
    """As (region, column, ...), with so many more axes of length one."""
    found, sums = part
    means = np.full((n_regions, *sums.shape[2:]), np.nan)
    for region, (total, weight) in zip(found, sums, strict=True):
        np.divide(total, weight, out=means[region], where=weight > 0)
    return means.reshape(*means.shape, *[1] * spare)
