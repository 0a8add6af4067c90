"""A time axis in any calendar: days since 1970, labelled with that calendar's dates."""

from typing import Any

import cftime
import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from ..labels import axes
from ..labels.calendars import DAY, exact_seconds
from . import labels
from .ticks import space_out

_EPOCH = "days since 1970-01-01"  # matplotlib's own, so that ordinary dates can be drawn on top


def as_numbers(time: xr.DataArray) -> np.ndarray:
    return exact_seconds(time.values) / DAY if axes.holds_dates(time) else time.values.astype(float)


def label_time(axis: Any, time: xr.DataArray, ticks: int = 7) -> None:
    """Put at most about ``ticks`` round dates on an axis that shows ``as_numbers(time)``."""
    axis.set_tick_params(labelsize=8)
    if not axes.holds_dates(time):
        axis.set_major_locator(MaxNLocator(ticks, integer=True))
        axis.set_label_text(labels.with_units(time.name, time.attrs.get("units")), fontsize=9)
        space_out(axis)
        return
    calendar = time.dt.calendar
    low, high = axis.get_view_interval()
    first, last = cftime.num2date([low, high], _EPOCH, calendar)
    days: Any
    if high - low > 75:
        strides = [1, 2, 3, 6, *(12 * step * 10**power for power in range(6) for step in (1, 2, 5))]
        stride = next(months for months in strides if (high - low) / 30 / months <= ticks)
        months = range(first.year * 12 // stride * stride, (last.year + 1) * 12, stride)
        months = range(
            months.start + stride * (months.start < 12 and not first.has_year_zero), months.stop, stride
        )
        dates = [cftime.datetime(month // 12, month % 12 + 1, 1, calendar=calendar) for month in months]
        days, style = cftime.date2num(dates, _EPOCH, calendar), "%Y" if stride >= 12 else "%b\n%Y"
    elif high - low > 3:
        days, style = MaxNLocator(ticks - 1, integer=True).tick_values(low, high), "%d %b\n%Y"
    else:
        hours = MaxNLocator(ticks - 1, steps=[1, 1.2, 2.4, 3, 6, 10], integer=True)
        days, style = np.divide(hours.tick_values(low * 24, high * 24), 24), "%H:%M\n%d %b %Y"
    axis.set_ticks([day for day in days if low <= day <= high])
    axis.set_major_formatter(lambda day, _: cftime.num2date(day + 1e-6, _EPOCH, calendar).strftime(style))
    space_out(axis)
