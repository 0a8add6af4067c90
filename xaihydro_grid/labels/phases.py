"""The time of year of each time, such that the same month, dekad, composite or day matches across years."""

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..kernels.measures.departures import Timing
from .calendars import DAY
from .time import step_of, steps_per_year, time_steps

#: Plain numbers have no years. They are cut into this many, so that "a nearby year" is a while away.
_UNDATED_YEARS = 40


def timing_of(time: xr.DataArray) -> Timing:
    steps, step, per_year = time_steps(time), step_of(time), steps_per_year(time)
    if step is None or per_year is None:
        period = max(1, int(steps[-1]) // _UNDATED_YEARS)
        return Timing(steps % period, steps / period)
    if step.unit == "month":
        return Timing(_numbered(steps * int(step.size) % 12), steps / per_year)
    elapsed = (time.values - time.values[0]).astype("timedelta64[s]").astype(float)
    year_days = per_year * step.size / DAY
    day = np.minimum(time.dt.dayofyear.values, int(year_days)) - 1  # a leap year's last two days are one
    if step.size > DAY:
        phases = _periods(day, step.size / DAY, per_year)
    else:
        phases = day * DAY + np.round(steps % (DAY / step.size)).astype(int)
    return Timing(_numbered(phases), elapsed / (DAY * year_days))


def anniversaries(time: xr.DataArray, timing: Timing) -> Array:
    """The steps from the first time to the same date and hour in each year, to beyond the last time."""
    step, last = step_of(time), time_steps(time)[-1]
    if step is None or steps_per_year(time) is None or not last:
        return np.empty(0, int)
    # Counted from the record, as composites and dekads are not all of one length.
    per_year, per_day = last / timing.years[-1], max(1, round(DAY / step.length))
    years = np.arange(int(timing.years[-1]) + 3)
    steps = np.unique(np.round(years * per_year / per_day).astype(int) * per_day)
    return steps[: np.searchsorted(steps, last, "right") + 1]


def _periods(day: Array, length: float, per_year: float) -> Array:
    """Composites and dekads restart each year, so their days fall in tight clusters. Weeks drift."""
    seen = np.unique(day)
    firsts = seen[np.r_[True, np.diff(seen) > length / 2]]
    cluster = np.searchsorted(firsts, day, "right") - 1
    if (day - firsts[cluster]).max() <= 1 and len(firsts) < per_year + 1:
        return cluster
    return np.minimum(day // length, int(per_year) - 1)


def _numbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]
