"""The period that each value belongs to: stamps are moved into their bounds, and remember them.

A DataArray cannot carry bounds, so they go into the encoding of its time axis. xarray keeps that through
selections and arithmetic, and drops it when the times are changed.
"""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .axes import Data
from .calendars import DAY, calendar, from_seconds, month_count, seconds
from .dates import as_dates, from_fields, from_numbers, unblurred, written_dates

PERIODS = "periods"

Verdict = Literal["right", "no bounds", "unsure"]


class Periods(NamedTuple):
    """In seconds. Empty if the bounds were seen, and said nothing of the time steps."""

    stamp: Array
    #: The stamps as the file had them.
    stored: Array
    start: Array
    end: Array


def with_dates(data: Data, what: str, dim: Hashable | None = None) -> Data:
    """With each time axis labelled by its dates, if it has any, each in the period that it stands for."""
    named = dim is not None and dim in data.dims
    for time in [dim] if named else [d for d in data.dims if axes.is_time(data[d])]:
        if (labels := _labels(data, time)) is None:
            continue
        dates = as_dates(labels.variable, what)
        if dates is None and not axes.holds_dates(labels):
            continue
        axis = _dated(labels.variable, dates)
        if "bounds" in axis.attrs and not axis.encoding and "source" in data.encoding:  # convert_calendar
            axis = xr.Variable(axis.dims, axis.values, axis.attrs, {"source": data.encoding["source"]})
        if isinstance(data, xr.Dataset) and (name := axes.bounds_of(data, labels)):
            bounds = data.variables[name].to_base_variable().transpose(time, ...).compute(scheduler="sync")
            if (edges := _edges(bounds.values, labels.variable, axis.values, what)) is not None:
                bounds = _dated(bounds, None if edges is bounds.values else edges)
                data, axis = data.assign_coords({name: bounds}), _within(axis, seconds(bounds.values))
        if axis is not labels.variable or time not in data.indexes:
            data = data.assign_coords({time: axis})
    return data


def _labels(data: axes.Labelled, time: Hashable) -> xr.DataArray | None:
    """The index, or else dates that go by another name, as WRF's Times and XTIME do."""
    if time in data.coords:
        return data[time] if data[time].dims == (time,) else None
    names = data.variables if isinstance(data, xr.Dataset) else data.coords
    along = [data[name] for name in sorted(names, key=str) if data[name].dims == (time,)]
    dated = [each for each in along if axes.holds_dates(each) or written_dates(each)]
    found = min(dated, key=lambda each: each.attrs.get("standard_name") != "time", default=None)
    return None if found is None else found.compute(scheduler="sync")


def _dated(labels: xr.Variable, spelled: Array | None) -> xr.Variable:
    """The labels as the dates that they are, or that they spell. The same object if nothing changes."""
    dates = labels.values if spelled is None else spelled
    meant = unblurred(dates, labels.encoding if spelled is None else {})
    if spelled is None and meant is dates:
        return labels
    attrs = {key: value for key, value in labels.attrs.items() if key not in ("units", "calendar")}
    return xr.Variable(labels.dims, meant, attrs, lasting_encoding(labels))


def _edges(bounds: Array, labels: xr.Variable, dates: Array, what: str) -> Array | None:
    """Bounds on the calendar of the stamps, or None if they are not a pair of dates for each."""
    edges = from_numbers(bounds, labels, what) if bounds.dtype.kind in "iuf" else bounds
    if edges is None or edges.shape[1:] != (2,) or not axes.holds_dates(xr.DataArray(edges)):
        return None
    ours, theirs = (calendar(xr.DataArray(each)) for each in (dates, edges))
    if ours == theirs or not ours:
        return edges
    try:  # convert_calendar leaves the bounds as they were
        return from_fields(
            [list(date.timetuple()[:6]) for date in xr.Variable("x", edges.ravel()).to_index()], ours
        ).reshape(-1, 2)
    except ValueError:
        return None


def _within(axis: xr.Variable, edges: Array) -> xr.Variable:
    """The axis with its periods, and with stamps in their middles unless they tell them already."""
    dates, stamps = axis.values, seconds(axis.values)
    periods = Periods(*np.empty((4, 0)))
    encoding = axis.encoding
    if _are_steps(stamps, *(limits := np.sort(edges, axis=1).T)):
        start, end = limits
        length = np.median(end - start)
        # A day from noon to noon goes by its first date.
        middle = np.where(((start + end) / 2 % DAY == 0) & (end - start == DAY), start, (start + end) / 2)
        if 0.9 * DAY < length < 1.1 * DAY:
            tells = np.array_equal(stamps // DAY, middle // DAY)
        elif 27 * DAY <= length <= 31 * DAY:
            tells = np.array_equal(month_count(dates), month_count(from_seconds(middle, dates)))
        else:
            tells = np.ptp(stamps - start) <= length / 4
        if not (tells and ((start <= stamps) & ((stamps < end) | (start == end))).all()):
            dates, encoding = from_seconds(middle, dates), lasting_encoding(axis)
        periods = Periods(seconds(dates), stamps, start, end)
    return xr.Variable(axis.dims, dates, axis.attrs, encoding | {PERIODS: periods})


def _are_steps(stamps: Array, start: Array, end: Array) -> bool:
    """Not so for instants, for running sums, which overlap, or for bounds that stayed when times moved."""
    length, order = end - start, np.argsort(stamps)
    if not np.median(length) > 0:
        return False
    reach = np.maximum(length, np.median(length))
    overlaps = end[order][:-1] - start[order][1:] > 0.45 * reach[order][1:]
    return bool(
        ((start - reach <= stamps) & (stamps <= end + reach)).all()
        and 2 * overlaps.sum() < max(len(overlaps), 1)
    )


def lasting_encoding(time: xr.Variable) -> dict[Hashable, object]:
    """What an axis knows of its periods, without how a file stored it."""
    return {key: time.encoding[key] for key in (PERIODS, "bounds", "source") if key in time.encoding}


def known_periods(time: xr.DataArray, lender: xr.DataArray | None = None) -> Periods | None:
    """Each time's bounds, if all are known. An axis that left them behind may take those of its own file."""
    if PERIODS not in time.encoding and not left_behind(time):
        return None
    known, stamps = time.encoding.get(PERIODS), seconds(time.values)
    held = known.stamp if known else np.empty(0)
    if lender is not None and PERIODS in lender.encoding and left_behind(time):
        known = lender.encoding[PERIODS]
        is_own = _is_same_file(time, lender) or np.array_equal(known.stored, stamps)
        held = known.stored if is_own and axes.named_by(lender, "bounds") == left_behind(time) else held
    if known is None or not len(held):
        return None
    order = np.argsort(held)
    found = order[np.searchsorted(held, stamps, sorter=order).clip(max=len(held) - 1)]
    return Periods(*(each[found] for each in known)) if (held[found] == stamps).all() else None


def left_behind(time: xr.DataArray) -> str | None:
    """The name of the bounds that an axis points to, if it was parted from them before we saw them."""
    if PERIODS in time.encoding or not axes.holds_dates(time):
        return None
    # resample() makes stamps of its own, and only forgets to remove the attribute.
    index = time.to_index()
    is_resampled = not time.encoding and (index.dtype.kind != "M" or index.freq is not None)  # type: ignore[attr-defined]
    return None if is_resampled else axes.named_by(time, "bounds")


def verdict_of_file(time: xr.DataArray) -> Verdict:
    """What the file of an axis that left its bounds behind says of its stamps."""
    source = Path(str(time.encoding.get("source", "")))
    return _verdict(source, source.stat().st_mtime_ns, left_behind(time)) if source.is_file() else "unsure"


@lru_cache(maxsize=256)
def _verdict(source: Path, written: int, bounds: str) -> Verdict:
    with (
        suppress(OSError, ValueError, KeyError),
        warnings.catch_warnings(action="ignore"),  # the user saw them on opening it
        xr.open_dataset(source) as file,
    ):
        if bounds not in file.variables:
            return "no bounds"
        periods = with_dates(file[[bounds]], "")[axes.time_dim(file[bounds])].encoding[PERIODS]
        return "right" if np.array_equal(periods.stamp, periods.stored) else "unsure"
    return "unsure"


def as_stored(time: xr.DataArray) -> xr.DataArray:
    """The axis with the stamps that its file had, and nothing known of its periods."""
    periods = known_periods(time)
    dates = time.values if periods is None else from_seconds(periods.stored, time.values)
    return xr.DataArray(dates, dims=time.dims)


def are_stamped_alike(time: xr.DataArray, other: xr.DataArray) -> bool:
    """Whether two axes that have bounds are one file's, or have the same stamps."""
    both = all(axes.named_by(axis, "bounds") for axis in (time, other))
    return both and (_is_same_file(time, other) or time.to_index().equals(other.to_index()))


def _is_same_file(time: xr.DataArray, other: xr.DataArray) -> bool:
    return time.encoding.get("source", 0) == other.encoding.get("source")
