"""Pair the times of two variables, or say why they cannot be paired."""

import calendar as names

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from .calendars import calendar, day_of_month
from .periods import are_stamped_alike, known_periods
from .time import doubt_about, first_months, label, period_numbers, positions_in, step_of, time_steps


def pair(time: xr.DataArray, other: xr.DataArray, ours: str, theirs: str, *, lists: bool = False) -> Array:
    """For each time, the position in ``other`` of the same period; or -1.

    ``ours`` and ``theirs`` name the two in errors. With ``lists``, either may be a list of chosen dates.
    """
    if time.name not in time.coords or other.name not in other.coords:
        if time.size != other.size:
            raise ValueError(
                f"{ours} has {time.size} times and {theirs} has {other.size}. Label both time axes."
            )
        return np.arange(time.size)
    for what, axis, partner in ((ours, time, other), (theirs, other, time)):
        doubt = doubt_about(axis)
        if doubt and not are_stamped_alike(axis, partner) and known_periods(axis, partner) is None:
            raise ValueError(f"{ours} and {theirs} cannot be paired: {what} {doubt}.")
    has_bounds = any(known_periods(axis) is not None for axis in (time, other))
    if not has_bounds and time.to_index().equals(other.to_index()):
        return np.arange(time.size)
    if problem := mismatch(time, other, lists=lists):
        raise ValueError(f"{ours} and {theirs} have {problem}.")
    if calendar(time):
        for what, axis, numbers in zip(
            (ours, theirs), (time, other), period_numbers(time, other), strict=True
        ):
            order = np.argsort(numbers, kind="stable")
            twice = np.flatnonzero(np.diff(numbers[order]) == 0)
            if len(twice) and time.to_index().equals(other.to_index()):
                return np.arange(time.size)
            if len(twice):
                first, second = (label(axis, int(k)) for k in order[twice[0] : twice[0] + 2])
                raise ValueError(
                    f"{what} has two times in one step of {step_of(axis)}, {first} and {second}. "
                    "Drop one, or move it to the period that it stands for."
                )
    return positions_in(time, other)


def mismatch(time: xr.DataArray, other: xr.DataArray, *, lists: bool = False) -> str | None:
    """Why two time axes cannot be matched, and the remedy."""
    if calendar(time) != calendar(other):
        ours, theirs = (calendar(axis) or "plain numbers" for axis in (time, other))
        return f"different calendars ({ours} and {theirs}). Convert one, as with convert_calendar"
    step, other_step = step_of(time), step_of(other)
    if not step or not other_step:
        return None
    tolerance = 1e-6 if step.unit else 1e-2  # plain numbers may have been float32
    if step.unit != other_step.unit or abs(step.size / other_step.size - 1) > tolerance:
        if lists and not _is_regular(time if step.length > other_step.length else other):
            return None
        return f"different time steps ({step} and {other_step}). Resample one to the other"
    if step.unit == "month" and len(starts := first_months(time, other, int(step.size))) > 1:
        first, second = (names.month_name[month % 12 + 1] for month in sorted(starts))
        return (
            f"steps of {step} that begin in different months ({first} and {second}). "
            "Resample both alike, or give them the same stamps if they are the same periods"
        )
    return None


def _is_regular(time: xr.DataArray) -> bool:
    """Whether an axis has a step of its own, unlike a few dates picked from a record."""
    time, step = time.sortby(time), step_of(time)
    is_even = bool(np.mean(np.diff(time_steps(time)) == 1) > 0.5)
    if step and step.unit == "month":
        days, is_customary = day_of_month(time.values), step.size in (1, 3, 6) or not step.size % 12
        is_aligned = bool(np.mean(abs(days - np.median(days)) <= 3) >= 0.8)
        return is_aligned and (is_customary or (is_even and time.size > 3))
    return is_even
