"""Time axes of any calendar: their step, their gaps, and which of their labels mean the same period."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from ..models.seasons import DAYS, HOURS, MONTHS, Clock
from .axes import holds_dates
from .calendars import DAY, calendar, calendar_seconds, day_of_month, from_seconds, month_count, seconds
from .periods import as_stored, known_periods, left_behind, verdict_of_file

_YEAR_DAYS = {"360_day": 360.0, "noleap": 365.0, "all_leap": 366.0}
#: A record is still monthly, or daily, if this share of its stamps fall in the period of the one before.
_STRAYS = 0.05


@dataclass(frozen=True)
class Step:
    size: float
    #: "" where time is a plain number.
    unit: Literal["month", "second", ""]

    def __str__(self) -> str:
        units = (
            [(12, "year"), (1, "month")]
            if self.unit == "month"
            else [(DAY, "day"), (3600, "hour"), (1, "second")]
        )
        size, name = next((unit for unit in units if self.size % unit[0] == 0), units[-1])
        return f"{self.size / size:g} {name}{'s' * (self.size != size)}" if self.unit else f"{self.size:g}"

    @property
    def length(self) -> float:
        """Roughly, in seconds."""
        return self.size * 30.4 * DAY if self.unit == "month" else self.size


def months(time: xr.DataArray) -> Array | None:
    """Each time's calendar month, 1 to 12."""
    return month_count(time.values) % 12 + 1 if holds_dates(time) else None


def step_of(time: xr.DataArray) -> Step | None:
    """The period that each time stands for, wherever in it the stamps lie. None if there is one time."""
    numbers, first = np.unique(seconds(time.values), return_index=True)
    gaps = np.diff(numbers)
    if not len(gaps):
        return None
    if not holds_dates(time):
        return Step(_usual(gaps), "")
    typical = np.median(gaps)
    if typical >= 24 * DAY:
        counts = month_count(time.values[first])
        apart, years = np.diff(counts), np.diff(counts // 12)
        if years.all() and np.median(apart) >= 9 and np.ptp(apart):
            return Step(12 * int(years.min()), "month")
        if apart.all() or (np.mean(apart == 0) <= _STRAYS and (gaps % gaps.min()).any()):
            return Step(int(_usual(apart[apart > 0])), "month")
    if len(gaps) > 1 and not np.ptp(gaps):
        return Step(float(gaps[0]), "second")
    days = np.diff(numbers // DAY)
    if typical >= 0.75 * DAY and np.mean(days == 0) <= _STRAYS:
        return Step(_usual(days[days > 0]) * DAY, "second")
    # Files that stamp their hours differently leave one short gap where they meet.
    is_common = np.mean(gaps == typical) > 0.5 and np.diff(numbers // typical).all()
    size = float(typical) if is_common else _usual(gaps)
    return Step(DAY if abs(size - DAY) <= 3600 else size, "second")  # clocks change by an hour


def _usual(gaps: Array) -> float:
    """Dekads and eight-day composites vary in length, but by less than a missing step would add."""
    return float(np.quantile(gaps[gaps < 1.75 * gaps.min()], 0.5, method="lower"))


def time_steps(time: xr.DataArray) -> Array:
    """Each time's count of steps since the first, so that gaps show."""
    step = step_of(time)
    if step is None:
        return np.zeros(time.size, int)
    numbers = month_count(time.values) if step.unit == "month" else seconds(time.values)
    # Whole years, days or steps of the day take no notice of where in them a stamp lies.
    whole = {"month": 12 if step.size % 12 == 0 else 1, "second": min(step.size, DAY), "": 0}[step.unit]
    if whole and np.mean(np.diff(floors := numbers // whole * whole) == 0) <= _STRAYS * (whole == DAY):
        numbers = floors
    return np.append(0, np.cumsum(np.maximum(np.round(np.diff(numbers) / step.size), 1))).astype(int)


def steps_per_year(time: xr.DataArray) -> float | None:
    step = step_of(time)
    if step is None or not step.unit:
        return None
    return (12 if step.unit == "month" else _YEAR_DAYS.get(calendar(time) or "", 365.25) * DAY) / step.size


def hours(time: xr.DataArray) -> Array:
    """The hour at which each time's step of the day begins. All 0 for daily and longer steps."""
    step = step_of(time)
    size = min(step.length, DAY) if step else 1
    return (seconds(time.values) % DAY // size * size // 3600).astype(int)


def clock_of(time: xr.DataArray) -> Clock:
    """Where each time lies in the record, the year and the day."""
    steps, per_year = time_steps(time), steps_per_year(time) or 0
    if not holds_dates(time):
        return Clock(steps, {}, {})
    month, moments = month_count(time.values) % 12, calendar_seconds(time.values)
    slots = {MONTHS: month, DAYS: moments // DAY % DAYS, HOURS: moments % DAY // 3600}
    lengths = {MONTHS if per_year <= 12 else DAYS: per_year} if per_year > 1 else {}
    if (step := step_of(time)) and step.length < DAY:
        lengths[HOURS] = DAY / step.size
    return Clock(steps, slots, lengths, per_year)


def doubt_about(time: xr.DataArray) -> str | None:
    """Why the times could stand for two periods each, and the remedy. None if they cannot."""
    if not (bounds := left_behind(time)) or not (step := step_of(time)):
        return None
    on_edge = seconds(time.values) % min(step.length, DAY) == 0
    if not on_edge.all() or (step.unit == "month" and day_of_month(time.values).any()):
        return None
    verdict = verdict_of_file(time)
    if verdict == "right" or (verdict == "no bounds" and step.unit != "month"):
        return None
    remedy = (
        "Its file lacks them too, so move any stamps that are ends into their periods"
        if verdict == "no bounds"
        else "Open the file with xg.open_dataset, which reads them"
    )
    return (
        f"came without its time bounds ({bounds!r}), so {label(time, 0)} may be the start or the end of its "
        f"period. {remedy}; or, if stamps are starts, remove 'bounds' from the attrs and encoding of "
        f"{time.name!r}"
    )


def require_known_periods(time: xr.DataArray, what: str = "The data") -> None:
    """Refuse to group times by the calendar if each may belong to the period before."""
    if doubt := doubt_about(time):
        raise ValueError(f"{what} {doubt}.")


def positions_in(time: xr.DataArray, other: xr.DataArray) -> Array:
    """For each time, the position in ``other`` of the same period; or -1.

    Files stamp one month on its first, middle or last day, and one day at midnight or noon.
    """
    if not holds_dates(time):
        ours, theirs = seconds(time.values), seconds(other.values)
        held, first = np.unique(theirs, return_index=True)
        found = pd.Index(held).get_indexer(ours, "nearest", tolerance=np.diff(held).min(initial=1) / 100)
        return np.where(found >= 0, first[found], -1)
    ours, theirs = period_numbers(time, other)
    order = np.argsort(theirs, kind="stable")
    found = order[np.minimum(np.searchsorted(theirs, ours, sorter=order), len(theirs) - 1)]
    return np.where(theirs[found] == ours, found, -1)


def period_numbers(time: xr.DataArray, other: xr.DataArray) -> list[Array]:
    """For two axes of dates, numbers that are equal just where they mean one period, or else NaN."""
    pair = time, other
    step = min(filter(None, map(step_of, pair)), key=lambda each: each.length, default=Step(1, "second"))
    bounds = [known_periods(time, other), known_periods(other, time)]
    dates = [
        a.values if b is None else from_seconds(b.stamp, a.values) for a, b in zip(pair, bounds, strict=True)
    ]
    if step.unit == "month":
        starts = first_months(time, other, int(step.size))
        size = step.size if len(starts) == 1 else 12 if step.size % 12 == 0 else 1
        return [(month_count(each) - min(starts, default=0)) // size for each in dates]
    grain = min(step.size, DAY)
    if step.size != DAY and (known := [each for each in bounds if each is not None]):
        # Weeks and hours may begin anywhere, so a stamp without bounds is looked up in the other's.
        order = np.argsort(known[0].start)
        start, end = known[0].start[order], known[0].end[order]
        numbers = []
        for axis, own in zip(pair, bounds, strict=True):
            stamps = seconds(axis.values)
            inside = np.searchsorted(start, stamps, "right") - 1
            found = np.where((inside >= 0) & (stamps < end[inside]), start[inside], np.nan)
            numbers.append((found if own is None else own.start) // grain)
        if calendar(time) == calendar(other):
            return numbers
    if step.size == 10 * DAY:
        dekads = [3 * month_count(each) + np.minimum(day_of_month(each) // 10, 2) for each in dates]
        if all(len(np.unique(each)) == len(each) for each in dekads):
            return dekads
    return [calendar_seconds(each) // grain for each in dates]


def first_months(time: xr.DataArray, other: xr.DataArray, size: int) -> set[int]:
    """Where periods of ``size`` months begin, as months since the year 0 modulo that. Two are a conflict.

    Bounds tell it. Failing those, a stamp on a month's first day begins a period, and on its last ends one.
    """
    stated, hinted = set(), []
    for axis, lender in ((time, other), (other, time)):
        dates = axis.values
        if (bounds := known_periods(axis, lender)) is not None:
            stated.add(int(month_count(from_seconds(bounds.start[:1] + 14 * DAY, dates))[0]) % size)
            continue
        stamps = seconds(dates)
        begins = not (day_of_month(dates).any() or (stamps % DAY).any())
        ends = not day_of_month(from_seconds(stamps + DAY, dates)).any()
        if (begins or ends) and len(found := np.unique((month_count(dates) + ends) % size)) == 1:
            hinted.append(int(found[0]))
    if size == 12 and sorted(hinted) in ([6], [0, 6]):  # midsummer is also the middle of a calendar year
        hinted = [0]
    return stated or set(hinted)


def recognise(time: xr.DataArray, trained: xr.DataArray) -> tuple[Array, str]:
    """Each time's position among a model's training times, or -1; and what that makes of its scores.

    They are "out of fold", "unseen" if all lie outside the training times, or "unrecognised" if they may not.
    """
    if holds_dates(time) != holds_dates(trained):
        return np.full(time.size, -1), "unrecognised"
    is_unread = left_behind(time) or left_behind(trained)  # one's stamps were never moved into their bounds
    positions = positions_in(*(as_stored(each) if is_unread else each for each in (time, trained)))
    ours, theirs = ((calendar_seconds if holds_dates(t) else seconds)(t.values) for t in (time, trained))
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
