"""Which times lie between two dates that a user wrote, such as 1991 and 2020-06-30."""

import re

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from .axes import holds_dates
from .calendars import DAY, calendar_seconds, month_count, seconds
from .time import label, step_of

_SEPARATED = re.compile(r"(-?\d+)(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d)(?:\.0*)?)?)?)?)?)?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(?:(\d\d)(\d\d)?)?")
#: Of year, month, day, hour, minute and second: the length in `calendar_seconds`, and the allowed values.
_LENGTHS = (12 * 31 * DAY, 31 * DAY, DAY, 3600, 60, 1)
_RANGES = (range(1, 13), range(1, 32), range(24), range(60), range(60))


def between(time: xr.DataArray, first: object, last: object) -> Array:
    """Both ends count in full, so 2020 runs to the year's end, and None leaves an end open.

    A month or a day that they reach into counts too, wherever in it the data are stamped.
    """
    if not holds_dates(time):
        numbers = seconds(time.values)
        slack = 1e-7 * np.abs(numbers) * (time.dtype == np.float32)
        low, high = _number(first, -np.inf), _number(last, np.inf)
        return (numbers >= low - slack) & (numbers <= high + slack)
    moments, inside = calendar_seconds(time.values), np.ones(time.size, bool)
    if first is not None:
        inside &= moments >= _span(str(first), time)[0]
    if last is not None:
        inside &= moments < _span(str(last), time)[1]
    return inside


def _number(end: object, default: float) -> float:
    try:
        return default if end is None else float(str(end))
    except ValueError:
        raise ValueError(f"The times are plain numbers, so {end} is none of them. Give a number.") from None


def _span(text: str, time: xr.DataArray) -> tuple[int, int]:
    """Where the year, month, day or time of day that is written begins and ends."""
    years = month_count(time.values) // 12
    is_ordinary = 1000 <= years.min() <= years.max() < 9000  # models also run in the years 1 or 21000
    found = (years.max() < 9000 and _COMPACT.fullmatch(text)) or _SEPARATED.fullmatch(text)
    year, *rest = [int(part) for part in found.groups() if part] if found else [0]
    is_possible = all(part in allowed for part, allowed in zip(rest, _RANGES, strict=False))
    if not found or not is_possible or (is_ordinary and not 1000 <= year <= 9999):
        raise ValueError(
            f"{text} is no date of a record that runs from {label(time, 0)} to {label(time, -1)}. "
            "Write the year in full and first, as in 2020, 2020-06 or 2020-06-30."
        )
    step = step_of(time)
    kept = 2 if step and step.unit == "month" else 3 if step and step.size >= DAY else 6
    counts = [year, *(part - allowed[0] for part, allowed in zip(rest, _RANGES, strict=False))][:kept]
    start = sum(count * length for count, length in zip(counts, _LENGTHS, strict=False))
    return start, start + _LENGTHS[len(counts) - 1]
