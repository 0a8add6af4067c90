"""Times as their writers meant them: dates written as numbers or text, and stamps blurred by storage."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from . import axes
from .calendars import DAY, exact_seconds, from_seconds, stated_calendar

#: CDO's "day as %Y%m%d.%f", and units such as "YYYYMMDDHH".
_STRFTIME = re.compile(r"(?:day|month|year) as %Y((?:%[md])*)(?:\.%f)?")
_LETTERS = re.compile(r"\byyyy((?:mm(?:dd(?:hh(?:mm(?:ss)?)?)?)?)?)\b", re.IGNORECASE)
#: WRF's "2010-01-01_00:00:00", and any like it that begins with the year.
_TEXT = re.compile(r"(\d{4})[-/]?(\d\d)(?:[-/]?(\d\d)(?:[T _]?(\d\d)(?:[:_]?(\d\d)(?:[:_]?(\d\d))?)?)?)?Z?")
#: Numbers with no units are taken for dates only in these years.
_FIRST_YEAR, _LAST_YEAR = 1500, 2500
_ROUND_TIMES = (DAY, 3600, 1800, 900, 600, 300, 60, 1)
_JITTER = 120  # seconds


def as_dates(time: xr.Variable, what: str) -> Array | None:
    """The dates that periods, zoned times, text or numbers such as 20010131 stand for.

    None if the labels are dates already, or plain numbers.
    """
    index = time.to_index()
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp().values
    if isinstance(index, pd.DatetimeIndex) and index.tz:
        # Days keep their local date. Hours go to UTC, in which none comes twice.
        return (index.tz_localize(None) if len(set(index.time)) == 1 else index.tz_convert(None)).values
    if index.dtype.kind in "Mm" or isinstance(index, xr.CFTimeIndex) or not len(index):
        return None
    if index.dtype.kind in "iuf":
        return from_numbers(time.values, time, what)
    try:
        return _from_text(time)
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} has time labels such as {index[0]!r}, which tell no order. Give dates or numbers."
        ) from None


def written_dates(coordinate: xr.DataArray) -> bool:
    """Whether a list of labels holds dates as text, or as numbers whose units say so."""
    if coordinate.dtype.kind in "iuf":
        return _stated_fields(coordinate.variable) is not None
    if coordinate.dtype.kind not in "OSUT" or not coordinate.size:
        return False
    (first,) = axes.as_text(coordinate.variable[:1].compute(scheduler="sync").values)
    return bool(_TEXT.fullmatch(first.strip()))


def from_numbers(numbers: Array, time: xr.Variable, what: str) -> Array | None:
    """The dates that the numbers of ``time``, or of its bounds, spell out. None if they spell none."""
    n_fields = _stated_fields(time)
    if n_fields is None:
        return None if axes.units(time) not in ("", "1") else _guessed(numbers, time)
    try:
        return _spelled(numbers, n_fields, stated_calendar(time))
    except ValueError as error:
        raise ValueError(
            f"{what} has times in {axes.units(time)!r} that are no dates ({error}). "
            "Correct their units or calendar."
        ) from None


def _stated_fields(time: xr.Variable) -> int | None:
    """How many fields of two digits follow the year, if the units say."""
    found = _STRFTIME.fullmatch(axes.units(time).strip()) or _LETTERS.search(axes.units(time))
    return len(found[1]) // 2 if found else None


def _guessed(numbers: Array, time: xr.Variable) -> Array | None:
    """A counter soon runs into a thirteenth month, so numbers that all spell dates are dates."""
    for n_fields in (1, 2, 3, 4):
        if _FIRST_YEAR <= numbers.min() // 100**n_fields <= numbers.max() // 100**n_fields <= _LAST_YEAR:
            with suppress(ValueError):
                return _spelled(numbers, n_fields, stated_calendar(time))
    return None


def _spelled(numbers: Array, n_fields: int, calendar: str) -> Array:
    """Dates from a year, ``n_fields`` pairs of digits, and a fraction of the last."""
    if not np.isfinite(numbers).all():
        raise ValueError("some are missing")
    if numbers.dtype == np.float32 and numbers.max() > 2**24:
        raise ValueError("float32 has too few digits for them")
    whole, fraction = np.divmod(numbers.ravel(), 1)
    fields = whole.astype(np.int64)[:, None] // 100 ** np.arange(n_fields, -1, -1)
    fields[:, 1:] %= 100
    dates = from_fields(fields.tolist(), calendar)
    if fraction.any():
        starts = exact_seconds(dates)
        if n_fields < 2:  # years and months vary in length
            months = 12 * fields[:, 0] + (fields[:, 1] if n_fields else 12)
            following = np.column_stack([months // 12, months % 12 + 1])
            length = exact_seconds(from_fields(following.tolist(), calendar)) - starts
        else:
            length = np.array((DAY, 3600, 60, 1)[n_fields - 2])
        dates = from_seconds(starts + fraction * length, dates)
    return dates.reshape(numbers.shape)


def _from_text(time: xr.Variable) -> Array:
    texts = [text.strip() for text in axes.as_text(time.values)]
    if all(found := [_TEXT.fullmatch(text) for text in texts]):
        fields = [[int(part) for part in each.groups() if part] for each in found if each]
        return from_fields(fields, stated_calendar(time))
    index = pd.to_datetime(texts, format="ISO8601")
    return as_dates(xr.Variable("time", index), "") if index.tz else index.values  # type: ignore[return-value]


def from_fields(rows: list[list[int]], calendar: str) -> Array:
    """Each row is a year, and as many of month, day, hour, minute and second as are known."""
    make: Any = partial(cftime.datetime, calendar=calendar)
    dates = np.array([make(*row, *[1] * (3 - len(row))) for row in rows])
    if calendar in ("standard", "proleptic_gregorian") and min(rows)[0] > 1582:
        return from_seconds(exact_seconds(dates), np.array([], "datetime64[s]"))
    return from_seconds(exact_seconds(dates), dates)


def unblurred(dates: Array, encoding: dict[Any, Any]) -> Array:
    """The round times that were meant, where storage has moved them: midnight may read as 23:59:28.

    Stamps that all miss a round time by the same amount, as 23:59:59 does, were meant that way.
    """
    exact = exact_seconds(dates)
    if not (exact % 3600).any() or np.isnan(exact).any():
        return dates
    gaps = np.diff(np.unique(exact))
    step, error = np.median(gaps) if len(gaps) else np.inf, max(_storage_error(exact, dates, encoding), 0.1)
    for grain in _ROUND_TIMES if step >= 1 else ():
        nearest = np.round(exact / grain) * grain
        miss = np.abs(exact - nearest).max()
        is_jitter = (exact > nearest).any() and (exact < nearest).any()
        if miss <= min(max(error, _JITTER * is_jitter), grain / 4, step / 4):
            is_distinct = len(np.unique(nearest)) > len(gaps) or dates.ndim > 1
            return from_seconds(nearest, dates) if miss and is_distinct else dates
    return dates


def _storage_error(exact: Array, dates: Array, encoding: dict[Any, Any]) -> float:
    """In seconds, the precision of times that were stored as float32."""
    if str(encoding.get("dtype")) != "float32":
        return 0
    calendar: Any = dates.flat[0].calendar if dates.dtype == object else "proleptic_gregorian"
    try:
        origin = exact_seconds(cftime.num2date([0], encoding["units"], calendar))
    except (KeyError, ValueError):
        return 0
    return float(np.abs(exact - origin).max() * np.finfo(np.float32).eps)
