"""Means over seasons, months, hours or events."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ..grid.blocks import join_time
from ..kernels.jit import Array
from ..labels import axes
from ..labels.axes import Data
from ..labels.cf import as_meant
from ..labels.drivers import with_driver_axis
from ..labels.masks import on_labels
from ..labels.roles import with_usual_names
from ..labels.time import require_known_periods
from ..models.links import LINKS
from .fields import along, amounts, labelled

_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"], object)


def group_means(values: Array, groups: Array) -> tuple[Array, Array]:
    """The mean and the number of the finite values in each group of the last axis, in the groups' order."""
    order = np.argsort(groups, kind="stable")
    starts = np.unique(groups[order], return_index=True)[1]
    values = values[..., order]
    valid = np.isfinite(values)
    sums = np.add.reduceat(np.where(valid, values, 0), starts, axis=-1, dtype="f8")
    counts = np.add.reduceat(valid, starts, axis=-1, dtype=int)
    return sums / np.where(counts, counts, np.nan), counts


def _means(values: Array, groups: Array) -> Array:
    return group_means(values, groups)[0]


def _by_calendar(values: xr.DataArray, by: str, time: Hashable) -> xr.DataArray:
    if not axes.holds_dates(values[time]):
        raise ValueError(f"{time!r} holds plain numbers, so it has no {by}s. Give it dates.")
    require_known_periods(values[time], repr(values.name or "The array"))
    dates = values[time].dt
    groups = dates.month.values % 12 // 3 if by == "season" else getattr(dates, by).values
    labels = _SEASONS[np.unique(groups)] if by == "season" else np.unique(groups)
    means = along(_means, join_time(values, time), dim=time, dtypes=["f8"], new={by: labels}, groups=groups)
    return means.transpose(by, ...)


def _over_events(values: xr.DataArray, events: xr.DataArray, time: Hashable) -> xr.DataArray:
    chosen = on_labels(events, values, what="The mask of events", dim=time, absent=False)
    return values.where(chosen).mean([time], dtype="f8")


def unexplained(cube: xr.Dataset) -> xr.DataArray:
    """Observed minus predicted, in the target's units whatever the model's link."""
    predicted = cube["prediction"]
    inverse = LINKS[predicted.attrs.get("link", "identity")].inverse
    rest = cube["observed"] - xr.apply_ufunc(inverse, predicted, dask="parallelized")
    return labelled(rest, cube["observed"], "residual", long_name="observed minus predicted")


def composite(data: Data, by: str | xr.DataArray = "season", *, dim: Hashable | None = None) -> Data:
    """The mean over each season, each calendar month, each hour of the day, or a set of events.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        For a cube, every time series is averaged over the rows that were explained.
    by : {"season", "month", "hour"} or xarray.DataArray
        Or a boolean mask over time, or over time and cells, such as :func:`events` gives.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        Like ``data``, with ``season`` (DJF to SON), ``month``, ``hour`` or nothing in place of time.
        A cube with a target also gets ``residual``, observed minus predicted: what SHAP does not explain.
    """
    is_mask = isinstance(by, xr.DataArray) and by.dtype == bool
    if not (is_mask or (isinstance(by, str) and by in ("season", "month", "hour"))):
        given = f"an array of {by.dtype}" if hasattr(by, "dtype") else repr(by)
        raise ValueError(
            f"by must be 'season', 'month', 'hour' or a boolean DataArray of events, not {given}."
        )
    time = axes.time_dim(data, dim)
    data = with_driver_axis(as_meant(data, dim=dim))
    series = amounts(data, [time])
    if isinstance(data, xr.Dataset) and {"observed", "prediction"} <= set(usual := with_usual_names(data)):
        series.setdefault("residual", unexplained(usual))

    def mean(values: xr.DataArray) -> xr.DataArray:
        means = _by_calendar(values, by, time) if isinstance(by, str) else _over_events(values, by, time)
        return labelled(means.astype(np.result_type(values.dtype, "f4")), values, values.name)

    if isinstance(data, xr.DataArray):
        return mean(data)
    status: dict[Hashable, xr.DataArray] = {"status": data["status"]} if "status" in data else {}
    return xr.Dataset({name: mean(values) for name, values in series.items()} | status, attrs=data.attrs)
