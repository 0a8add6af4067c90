"""Ranks of the features under each measure of importance, and how far the measures agree on them."""

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from ..kernels.jit import Array
from ..labels.axes import Labelled
from .fields import field, labelled, require_dim, whole

#: The measures whose sign is a direction. For the others, a negative value is no importance at all.
SIGNED = ("pearson", "spearman", "kendall", "src")


def ranks(data: Labelled) -> xr.DataArray:
    """Rank the features under each measure, from 1 for the most important.

    Correlations and ``src`` rank by size, whatever their sign. Ties share the mean of their ranks.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for its ``importance`` (else its permutation importance), or one such variable.

    Returns
    -------
    xarray.DataArray
        Of the same shape, and empty where the importance is.
    """
    values = field(data, ("importance", "permutation_importance"))
    dim = "driver" if "driver" in values.dims else "feature"
    require_dim(values, dim)
    is_signed = values["measure"].compute().isin(SIGNED) if "measure" in values.coords else False
    result = xr.apply_ufunc(
        _descending_ranks,
        whole(xr.where(is_signed, abs(values), values), dim),
        input_core_dims=[[dim]],
        output_core_dims=[[dim]],
        dask="parallelized",
        output_dtypes=[values.dtype],
        keep_attrs=True,
    ).transpose(*values.dims)
    return labelled(
        result.assign_coords(values.coords), values, "rank", long_name="rank of importance", units="1"
    )


def agreement(data: Labelled) -> xr.DataArray:
    """How far the measures agree on the order of the features: Kendall's W, corrected for ties.

    It is 1 where all give the same order, and about one over the number of measures where they are
    unrelated. Features that score zero on every measure, as constant ones do, are left out, since all
    measures agree on those for free.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube with ``importance``, or that variable. Select measures first to compare only those.

    Returns
    -------
    xarray.DataArray
        One value a cell. It is empty where fewer than two measures can tell the features apart.
    """
    values = field(data, ("importance",))
    for dim in ("measure", "feature"):
        require_dim(values, dim)
        if values.sizes[dim] < 2:
            raise ValueError(f"Agreement needs at least two of {dim!r}, but there is {values.sizes[dim]}.")
    result = xr.apply_ufunc(
        _concordance,
        whole(ranks(values.where((abs(values) > 0).any("measure"))), "measure"),
        input_core_dims=[["measure", "feature"]],
        dask="parallelized",
        output_dtypes=[float],
        keep_attrs=True,
    )
    return labelled(
        result, values, "agreement", long_name="agreement of the measures (Kendall's W)", units="1"
    )


def _descending_ranks(values: Array) -> Array:
    missing = np.isnan(values)
    result = rankdata(np.where(missing, np.inf, -values), axis=-1)
    return np.where(missing, np.nan, result).astype(values.dtype)


def _concordance(ranks: Array) -> Array:
    known = np.isfinite(ranks)
    centred = np.where(known, ranks - (known.sum(axis=-1, keepdims=True) + 1) / 2, 0.0)
    squares = np.square(centred).sum(axis=-1)
    n_measures = np.count_nonzero(squares, axis=-1)
    most = np.where(n_measures > 1, n_measures * squares.sum(axis=-1), np.nan)
    return np.square(centred.sum(axis=-2)).sum(axis=-1) / most
