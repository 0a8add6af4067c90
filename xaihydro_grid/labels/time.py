"""Time axes of any calendar: their step, their gaps, and which of their labels mean the same period."""

from dataclasses import dataclass
from typing import Literal

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from ..models.seasons import DAYS, HOURS, MONTHS, Clock
from .axes import holds_dates

_DAY = 86_400
_YEAR_DAYS = {"360_day": 360.0, "noleap": 365.0, "all_leap": 366.0}
_SAME_CALENDAR = {"proleptic_gregorian": "standard", "gregorian": "standard"}


@dataclass(frozen=True)
class Step:
    size: float
    #: "" where time is a plain number.
    unit: Literal["month", "second", ""]

    def __str__(self) -> str:
        units = (
            [(12, "year"), (1, "month")]
            if self.unit == "month"
            else [(_DAY, "day"), (3600, "hour"), (1, "second")]
        )
        size, name = next((unit for unit in units if self.size % unit[0] == 0), units[-1])
        return f"{self.size / size:g} {name}{'s' * (self.size != size)}" if self.unit else f"{self.size:g}"


def as_dates(index: pd.Index, what: str) -> pd.DatetimeIndex | None:
    """Periods, zoned times, Python's dates and ISO text as plain dates. None if nothing is to change."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex) and index.tz:
        # Days keep their local date. Hours go to UTC, in which none comes twice.
        return index.tz_localize(None) if len(set(index.time)) == 1 else index.tz_convert(None)
    if index.dtype.kind in "Mmiuf" or isinstance(index, xr.CFTimeIndex):
        return None
    try:
        return pd.DatetimeIndex(pd.to_datetime(np.asarray(index), format="ISO8601"))
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} has time labels such as {index[0]!r}, which tell no order. Give dates or numbers."
        ) from None


def calendar(time: xr.DataArray) -> str | None:
    if not holds_dates(time):
        return None
    name = time.values[0].calendar if time.dtype == object else "standard"
    return _SAME_CALENDAR.get(name, name)


def months(time: xr.DataArray) -> Array | None:
    """Each time's calendar month, 1 to 12."""
    return _month_count(time) % 12 + 1 if holds_dates(time) else None


def _month_count(time: xr.DataArray) -> Array:
    if time.dtype == object:
        return np.array([12 * date.year + date.month - 1 for date in time.values])
    return time.values.astype("datetime64[M]").astype(int) + 12 * 1970


def _numbers(time: xr.DataArray) -> Array:
    """Dates as whole seconds since 1970, and numbers as they are."""
    if time.dtype.kind in "Mm":
        return np.round(time.values.astype(f"{time.dtype.kind}8[ms]").astype(int) / 1000)
    if holds_dates(time):
        return np.round(cftime.date2num(time.values, "milliseconds since 1970-01-01") / 1000)
    return time.values.astype(float)


def step_of(time: xr.DataArray) -> Step | None:
    """The usual distance between neighbouring times. None if there is only one."""
    differences = np.diff(np.unique(_numbers(time)))
    if not len(differences):
        return None
    # Months, dekads and eight-day composites vary in length, but by less than a missing step would add.
    size = float(np.quantile(differences[differences < 1.75 * differences.min()], 0.5, method="lower"))
    if not holds_dates(time):
        return Step(size, "")
    if (
        differences.min() >= 27 * _DAY
        and (n_months := np.diff(np.unique(_month_count(time)))).size == differences.size
    ):
        return Step(int(n_months.min()), "month")
    return Step(_DAY if abs(size - _DAY) <= 3600 else size, "second")  # clocks change by an hour


def time_steps(time: xr.DataArray) -> Array:
    """Each time's count of steps since the first, so that gaps show."""
    step = step_of(time)
    if step is None:
        return np.zeros(time.size, int)
    differences = np.diff(_month_count(time) if step.unit == "month" else _numbers(time))
    return np.append(0, np.cumsum(np.maximum(np.round(differences / step.size), 1))).astype(int)


def steps_per_year(time: xr.DataArray) -> float | None:
    step = step_of(time)
    if step is None or not step.unit:
        return None
    return (12 if step.unit == "month" else _YEAR_DAYS.get(calendar(time) or "", 365.25) * _DAY) / step.size


def clock_of(time: xr.DataArray) -> Clock:
    """Where each time lies in the record, the year and the day."""
    steps, per_year = time_steps(time), steps_per_year(time) or 0
    if not holds_dates(time):
        return Clock(steps, {}, {})
    month, seconds = _month_count(time) % 12, _calendar_seconds(time)
    slots = {MONTHS: month, DAYS: seconds // _DAY % DAYS, HOURS: seconds % _DAY // 3600}
    lengths = {MONTHS if per_year <= 12 else DAYS: per_year} if per_year > 1 else {}
    if (step := step_of(time)) and step.unit == "second" and step.size < _DAY:
        lengths[HOURS] = _DAY / step.size
    return Clock(steps, slots, lengths, per_year)


def _calendar_seconds(time: xr.DataArray) -> Array:
    """Dates as numbers that are the same on every calendar: all months count 31 days."""
    if time.dtype == object:
        days = np.array([date.day - 1 for date in time.values])
    else:
        days = (time.values.astype("datetime64[D]") - time.values.astype("datetime64[M]")).astype(int)
    return (31 * _month_count(time) + days) * _DAY + (_numbers(time) % _DAY).astype(int)


def mismatch(time: xr.DataArray, other: xr.DataArray) -> str | None:
    """Why two time axes cannot be matched, and the remedy."""
    if calendar(time) != calendar(other):
        ours, theirs = (calendar(axis) or "plain numbers" for axis in (time, other))
        return f"different calendars ({ours} and {theirs}). Convert one, as with convert_calendar"
    step, other_step = step_of(time), step_of(other)
    if step and other_step and (step.unit != other_step.unit or abs(step.size / other_step.size - 1) > 1e-6):
        return f"different time steps ({step} and {other_step}). Resample the finer one"
    return None


def positions_in(time: xr.DataArray, other: xr.DataArray) -> Array:
    """For each time, the position in ``other`` of the same year, month, day or instant; or -1.

    Files stamp one month on its first, middle or last day, and one day at midnight or noon.
    """
    step = min(
        filter(None, map(step_of, (time, other))),
        key=lambda s: (s.unit == "month", s.size),
        default=Step(1, ""),
    )

    def periods(axis: xr.DataArray) -> Array:
        if step.unit == "month":
            return _month_count(axis) // (12 if step.size % 12 == 0 else 1)
        numbers = _calendar_seconds(axis) if holds_dates(axis) else _numbers(axis)
        return numbers // _DAY if step.unit and step.size >= _DAY else numbers

    ours, theirs = periods(time), periods(other)
    order = np.argsort(theirs)
    found = order[np.minimum(np.searchsorted(theirs, ours, sorter=order), len(theirs) - 1)]
    return np.where(theirs[found] == ours, found, -1)


def recognise(time: xr.DataArray, trained: xr.DataArray) -> tuple[Array, str]:
    """Each time's position among a model's training times, or -1; and what that makes of its scores.

    They are "out of fold", "unseen" if all lie outside the training times, or "unrecognised" if they may not.
    """
    if holds_dates(time) != holds_dates(trained):
        return np.full(time.size, -1), "unrecognised"
    positions = positions_in(time, trained)
    ours, theirs = (_calendar_seconds(t) if holds_dates(t) else _numbers(t) for t in (time, trained))
    inside = (theirs[0] <= ours) & (ours <= theirs[-1])
    is_finer = (steps_per_year(time) or 0) > 1.5 * (steps_per_year(trained) or np.inf)
    is_guess = time.name not in time.coords and time.size != trained.size
    if is_guess or (inside.any() and (is_finer or not (positions >= 0).any())):
        return positions, "unrecognised"
    return positions, "out of fold" if (positions >= 0).any() else "unseen"


def label(time: xr.DataArray, position: int) -> str:
    value = time.values[position]
    text = np.datetime_as_string(value, "s") if time.dtype.kind == "M" else str(value)
    return text.replace("T", " ").removesuffix(" 00:00:00") if holds_dates(time) else text
