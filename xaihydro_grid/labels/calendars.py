"""Dates of any calendar as numbers: seconds, days and months since a fixed origin."""

import re

import cftime
import numpy as np
import xarray as xr

from ..kernels.jit import Array
from .axes import holds_dates

DAY = 86_400
_EPOCH = "1970-01-01"
#: The names that models use, in lower case and without their separators, for each calendar of CF.
_CALENDARS = {
    "standard": "standard gregorian mixed iso8601 utc tai",
    "proleptic_gregorian": "prolepticgregorian proleptic",
    "julian": "julian",
    "noleap": "noleap 365day 365days 365d 365 noleapyears",
    "all_leap": "allleap 366day 366days 366d 366",
    "360_day": "360day 360days 360d 360 thirtydaymonths uniform30day",
    "none": "none nocalendar",
}


def stated_calendar(variable: xr.Variable) -> str:
    """CF's name for the calendar of times that are not decoded yet. An unknown name is passed on."""
    name = str(variable.attrs.get("calendar") or variable.attrs.get("calendar_type") or "").strip()
    letters = re.sub(r"[\W_]", "", name.lower()) or "standard"
    return next((usual for usual, aliases in _CALENDARS.items() if letters in aliases.split()), name)


def calendar(time: xr.DataArray) -> str | None:
    """The calendar of dates, with both Gregorian ones called standard. None for plain numbers."""
    if not holds_dates(time):
        return None
    name = time.values.flat[0].calendar if time.dtype == object else "standard"
    return "standard" if name == "proleptic_gregorian" else name


def exact_seconds(times: Array) -> Array:
    """Dates as seconds since 1970, durations as seconds, and numbers as they are."""
    if times.dtype.kind in "Mm":
        microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
        return np.where(np.isnat(times), np.nan, microseconds / 1e6)
    if times.dtype == object:
        return np.reshape(_cftime_seconds(times.ravel()), times.shape)
    return times.astype(float)


def _cftime_seconds(dates: Array) -> Array:
    """Several times as fast as date2num."""
    if not len(dates):
        return np.empty(0)
    origin = dates[0].replace(year=1970, month=1, day=1).toordinal()
    days = np.array([date.toordinal() for date in dates]) - origin
    return days * DAY + np.array(
        [3600 * d.hour + 60 * d.minute + d.second + d.microsecond / 1e6 for d in dates]
    )


def seconds(times: Array) -> Array:
    """As `exact_seconds`, but dates and durations to the whole second."""
    return np.round(exact_seconds(times)) if times.dtype.kind in "MmO" else exact_seconds(times)


def from_seconds(counts: Array, like: Array) -> Array:
    """Dates of the same kind and calendar as ``like``."""
    whole = np.round(counts).astype(np.int64)
    if like.dtype != object:
        return whole.astype("datetime64[s]").astype(like.dtype)
    first = like.flat[0]
    return cftime.num2date(
        whole, f"seconds since {_EPOCH}", first.calendar, has_year_zero=first.has_year_zero
    )


def month_count(dates: Array) -> Array:
    """Whole months since the year 0."""
    if dates.dtype == object:
        return np.array([12 * date.year + date.month - 1 for date in dates], int)
    return dates.astype("datetime64[M]").astype(int) + 12 * 1970


def day_of_month(dates: Array) -> Array:
    """From 0."""
    if dates.dtype == object:
        return np.array([date.day - 1 for date in dates], int)
    return (dates.astype("datetime64[D]") - dates.astype("datetime64[M]")).astype(int)


def calendar_seconds(dates: Array) -> Array:
    """Dates as numbers that are the same on every calendar: all months count 31 days."""
    days = 31 * month_count(dates) + day_of_month(dates)
    return days * DAY + (np.floor(exact_seconds(dates)) % DAY).astype(int)
