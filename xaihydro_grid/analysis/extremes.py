"""Extreme events, one peak for each spell."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..grid.blocks import join_time
from ..kernels.jit import Array
from ..labels import axes
from ..labels.masks import on_labels
from ..labels.time import time_steps
from ..methods.base import require_count
from .fields import field, labelled, periods_of

#: Of the fullest block. The largest value of a few months is not an annual maximum.
_COMPLETE = 0.8


def _over_quantile(values: Array, quantile: float) -> Array:
    """Whether each (cell, time) value exceeds its cell's quantile.

    A quantile that is interpolated is exceeded by just the values that exceed its lower neighbour.
    """
    ordered = np.sort(values)  # NaN goes last
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) - 1, 0)
    threshold, largest = (np.take_along_axis(ordered, (q * last).astype(int), 1) for q in (quantile, 1))
    # A tied extreme counts too, such as the zero flow of a river that often runs dry.
    return (values > threshold) | ((values == largest) & (values > ordered[:, :1]))


def _block_maxima(values: Array, blocks: Array) -> Array:
    """The first largest of each block of (cell, time) values, unless the block is flat or far from whole."""
    parts = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    counts = np.column_stack([np.count_nonzero(~np.isnan(values[:, part]), axis=1) for part in parts])
    is_whole, peaks = counts >= _COMPLETE * counts.max(axis=1, keepdims=True), np.zeros(values.shape, bool)
    for k, part in enumerate(parts):
        own = values[:, part]
        varies = np.fmax.reduce(own, axis=1) > np.fmin.reduce(own, axis=1)
        peaks[np.arange(len(values)), part[np.nan_to_num(own, nan=-np.inf).argmax(axis=1)]] = (
            is_whole[:, k] & varies
        )
    return peaks


def _peaks(
    values: Array,
    threshold: Array,
    *,
    sign: int,
    quantile: float | None,
    steps: Array,
    gap: int,
    blocks: Array | None,
) -> Array:
    shape = values.shape
    values = sign * np.where(np.isfinite(values), values, np.nan).reshape(-1, shape[-1])
    if quantile is None:
        extreme = values > sign * np.broadcast_to(threshold, shape[:-1]).reshape(-1, 1)
    else:
        extreme = _over_quantile(values, quantile)
    if blocks is not None:
        return (_block_maxima(values, blocks) & extreme).reshape(shape)
    cells, times = np.nonzero(extreme)
    starts = (np.diff(cells, prepend=-1) > 0) | (np.diff(steps[times], prepend=0) > gap)
    largest = np.lexsort((-values[cells, times], np.cumsum(starts)))[starts]
    peaks = np.zeros(values.shape, bool)
    peaks[cells[largest], times[largest]] = True
    return peaks.reshape(shape)


def events(
    data: axes.Labelled,
    *,
    quantile: float | None = None,
    above: float | xr.DataArray | None = None,
    below: float | xr.DataArray | None = None,
    gap: int = 3,
    block: str | None = None,
    dim: Hashable | None = None,
) -> xr.DataArray:
    """Each cell's extreme events: the peak of each spell beyond a threshold, or of each year.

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
    block : str, optional
        Give the maximum of each period instead: ``"YS"`` for calendar years, ``"YS-OCT"`` for water years.
        A period with less than 80% as much data as the fullest one gets no event. No threshold applies
        unless you give one, and ``below=np.inf`` gives minima.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    xarray.DataArray
        True at each peak: a mask for ``explain(where=...)`` and :func:`composite`.
    """
    values = field(data, ("observed", "prediction"))
    time = axes.time_dim(values, dim)
    if sum(option is not None for option in (quantile, above, below)) > 1:
        raise ValueError("Give only one of quantile, above and below.")
    require_count("gap", gap, 0)
    threshold: Any = above if below is None else below
    low = below is not None
    if block is not None and threshold is None and quantile is None:
        threshold = -np.inf
    if threshold is None:
        quantile = 0.99 if quantile is None else quantile
        if not 0 < quantile < 1:
            raise ValueError(f"quantile must lie between 0 and 1, such as 0.99, not {quantile!r}.")
        threshold, low, quantile = np.nan, quantile < 0.5, max(quantile, 1 - quantile)
    elif isinstance(threshold, xr.DataArray):
        if (own := axes.time_of(threshold, dim)) is not None and threshold.sizes[own] > 1:
            raise ValueError("The threshold varies in time. Subtract it from the data, and compare with 0.")
        threshold = on_labels(threshold, values, what="The threshold", dim=dim)
    peaks = xr.apply_ufunc(
        _peaks,
        join_time(values, time),
        threshold,
        kwargs={
            "sign": -1 if low else 1,
            "quantile": quantile,
            "steps": time_steps(values[time]),
            "gap": gap,
            "blocks": None if block is None else periods_of(values[time], block)[1],
        },
        input_core_dims=[[time], []],
        output_core_dims=[[time]],
        dask="parallelized",
        output_dtypes=[bool],
        keep_attrs="override",
    )
    span = "spell" if block is None else "period"
    long_name = f"peak of a {span} of {'low' if low else 'high'} {values.name or 'values'}"
    return labelled(peaks.transpose(*values.dims), values, "event", long_name=long_name, units=None)
