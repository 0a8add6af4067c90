"""Extreme events, one peak for each spell."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from ..grid import axes
from ..grid.align import align_cells
from ..grid.blocks import join_time
from ..grid.time import time_steps
from ..kernels.jit import Array
from .fields import field, labelled


def _peaks(series: Array, threshold: float, *, quantile: float | None, steps: Array, gap: int) -> Array:
    peaks = np.zeros(series.shape, bool)
    rows = np.flatnonzero(np.isfinite(series))
    values = series[rows]
    if not rows.size:
        return peaks
    if quantile is not None:
        threshold = np.quantile(values, quantile)
        if threshold == values.max() > values.min():  # such as a river that often runs dry
            threshold = values[values < threshold].max()
    rows = rows[values > threshold]
    spell = np.cumsum(np.diff(steps[rows], prepend=-np.inf) > gap)
    largest_first = np.lexsort((-series[rows], spell))
    peaks[rows[largest_first[np.unique(spell, return_index=True)[1]]]] = True
    return peaks


def _each_cell(values: Array, threshold: Array, *, sign: int, **options: Any) -> Array:
    threshold = np.broadcast_to(threshold, values.shape[:-1])
    peaks = np.empty(values.shape, bool)
    for cell in np.ndindex(threshold.shape):
        peaks[cell] = _peaks(sign * values[cell].astype("f8"), sign * float(threshold[cell]), **options)
    return peaks


def events(
    data: axes.Labelled,
    *,
    quantile: float | None = None,
    above: float | xr.DataArray | None = None,
    below: float | xr.DataArray | None = None,
    gap: int = 3,
    dim: Hashable | None = None,
) -> xr.DataArray:
    """Each cell's extreme events: the peak of each spell beyond a threshold.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A series such as runoff, or a cube, for its observed (else predicted) values.
    quantile : float, optional
        The threshold, as a quantile of each cell's record; 0.99 by default. Under 0.5 it picks lows.
    above, below : float or xarray.DataArray, optional
        A threshold in the data's units instead, for all cells or for each.
    gap : int
        A spell ends after this many time steps that are not extreme. 0 keeps every extreme step.
    dim : str, optional
        The time dimension, if it cannot be found.

    Returns
    -------
    xarray.DataArray
        True at each peak: a mask for ``explain(where=...)`` and :func:`composite`.
    """
    values = field(data, ("observed", "prediction"))
    time = axes.time_dim(values, dim)
    if sum(option is not None for option in (quantile, above, below)) > 1:
        raise ValueError("Give only one of quantile, above and below.")
    if not isinstance(gap, Integral) or gap < 0:
        raise ValueError(f"gap must be a whole number of time steps, 0 or more, not {gap!r}.")
    threshold, low = above if below is None else below, below is not None
    if threshold is None:
        quantile = 0.99 if quantile is None else quantile
        if not 0 < quantile < 1:
            raise ValueError(f"quantile must lie between 0 and 1, such as 0.99, not {quantile!r}.")
        threshold, low, quantile = np.nan, quantile < 0.5, max(quantile, 1 - quantile)
    elif isinstance(threshold, xr.DataArray):
        if axes.find_time(threshold) is not None:
            raise ValueError("The threshold varies in time. Subtract it from the data, and compare with 0.")
        threshold = align_cells(threshold, values, what="the threshold").variable
    peaks = xr.apply_ufunc(
        _each_cell,
        join_time(values, time),
        threshold,
        kwargs={
            "sign": -1 if low else 1,
            "quantile": quantile,
            "steps": time_steps(values[time]),
            "gap": gap,
        },
        input_core_dims=[[time], []],
        output_core_dims=[[time]],
        dask="parallelized",
        output_dtypes=[bool],
        keep_attrs="override",
    )
    long_name = f"peak of a spell of {'low' if low else 'high'} {values.name or 'values'}"
    return labelled(peaks.transpose(*values.dims), values, "event", long_name=long_name, units=None)
