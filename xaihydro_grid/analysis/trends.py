"""Robust slopes of attributions: on their feature, and over the years."""

import math
from collections.abc import Hashable

import numpy as np
import xarray as xr
from scipy import special, stats

from ..grid.blocks import join_time
from ..kernels.jit import Array
from ..labels import axes
from ..labels.phases import timing_of
from .composites import group_means
from .fields import along, field, labelled, periods_of, title
from .slopes import FEW_POINTS, short_slopes, theil_sen

_COMPLETE = 0.8  # of a cell's usual year: the mean of less would be too noisy
#: Of the usual period's rows. A model of a stub at the record's end learns less, which looks like a fall.
_LEAST_PERIOD = 0.45
_MIN_YEARS = 3
_MIN_YEARS_TESTED = 8
#: About a fitted line, n years show too little memory, and least of all where they seem to have a trend.
#: Adding this over n, up to a limit, holds the test's level up to a lag-1 autocorrelation of 0.8.
_HIDDEN_MEMORY, _MOST_HIDDEN = 6.4, 0.57


def _per(units: str, other: str) -> str:
    if not units or not other:
        return ""
    return "1" if units == other else units if other == "1" else f"({units})/({other})"


def _per_step(units: str, step: str) -> str:
    if step in ("", "1"):
        return units
    return f"{step}-1" if units in ("", "1") else f"{units} {step}-1"


def _slopes(x: Array, y: Array) -> Array:
    x, y = np.broadcast_arrays(x, y)
    if x.shape[-1] <= FEW_POINTS:
        flat = (np.array(values, "f8", order="C").reshape(math.prod(x.shape[:-1]), -1) for values in (x, y))
        return short_slopes(*flat).reshape(x.shape[:-1])
    return np.reshape([theil_sen(x[cell], y[cell]) for cell in np.ndindex(x.shape[:-1])], x.shape[:-1])


def _slopes_by_period(x: Array, y: Array, periods: Array) -> Array:
    parts = [periods == k for k in range(periods.max() + 1)]
    slopes = np.stack([_slopes(x[..., part], y[..., part]) for part in parts], axis=-1)
    counts = np.stack([np.count_nonzero(~np.isnan(y[..., part]), axis=-1) for part in parts], axis=-1)
    # The length of the period that an average row lies in.
    usual = np.square(counts).sum(axis=-1) / np.maximum(counts.sum(axis=-1), 1)
    return np.where(counts >= _LEAST_PERIOD * usual[..., None], slopes, np.nan)


def sensitivity(cube: xr.Dataset, freq: str | None = None, *, dim: Hashable | None = None) -> xr.DataArray:
    """The Theil–Sen slope of each feature's SHAP values on the feature (Li et al. 2022).

    It summarises a record or a period, and is not a derivative. It is exact, and its cost grows as n log n.

    Parameters
    ----------
    cube : xarray.Dataset
        A cube with SHAP (else break-down) values, or any selection from one.
    freq : str, optional
        Give one slope for each period, such as ``"3YS"``, on a time axis that :func:`trend` takes. Only a
        model from ``fit(window=)`` can show a response that changes.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    xarray.DataArray
        ``(..., feature)``, NaN where the feature never varies. The coordinate ``slope_units`` has each
        feature's units, and so has the attribute ``units`` where they are all the same.
    """
    if not isinstance(cube, xr.Dataset):
        raise TypeError(
            "sensitivity needs the features' values too. Pass the cube, or cube.sel(feature=...)."
        )
    effect = field(cube)
    if "feature" not in effect.dims and "driver" in effect.dims:
        raise ValueError("A group has no one value to take a slope on. Explain with SHAP() without groups=.")
    value, time = field(cube, ("feature_value",)), axes.time_dim(effect, dim)
    value, effect = xr.unify_chunks(join_time(value, time), join_time(effect, time))
    if freq is None:
        slope = along(_slopes, value, effect, dim=time, dtypes=["f8"])
    else:
        starts, periods = periods_of(effect[time], freq)
        slope = along(
            _slopes_by_period, value, effect, dim=time, dtypes=["f8"], new={"period": starts}, periods=periods
        )
        slope = slope.rename(period=time).transpose(time, ...)
    above = effect.attrs.get("units", "")
    below = effect.coords.get("feature_units", xr.DataArray(""))
    units = [_per(above, str(text)) for text in below.values.flat]
    return labelled(
        slope.assign_coords(slope_units=(below.dims, np.array(units, object).reshape(below.shape))),
        effect,
        "sensitivity",
        long_name=f"slope of {title(effect)} on the feature",
        units=(units[0] or None) if len(set(units)) == 1 else None,
    )


def _mann_kendall(years: Array, values: Array, slope: float) -> float:
    """The two-sided p-value, with the variance widened for the residuals' lag-1 autocorrelation."""
    n = values.size
    if n < _MIN_YEARS_TESTED:
        return np.nan
    if not np.ptp(values):
        return 1.0
    score = special.erfcinv(stats.kendalltau(years, values, method="asymptotic").pvalue)
    rest = values - values.mean() - slope * (years - years.mean())
    if rest.std() > 1e-5 * values.std():  # else it is only rounding
        adjacent = np.diff(years) < 1.5 * np.median(np.diff(years))
        lagged = np.mean((rest[1:] * rest[:-1])[adjacent]) * (n - 1) / (rest @ rest)
        # Near 1, even a series that rises every year would not pass.
        memory = np.clip(lagged + min(_HIDDEN_MEMORY / n, _MOST_HIDDEN), 0, np.clip(1 - 8 / n, 0.8, 0.95))
        score *= np.sqrt((1 - memory) / (1 + memory))
    return special.erfc(score)


def _levels(values: Array, years: Array, phases: Array, means: Array) -> Array:
    """Each year's level: its mean if all have the same phases, and else from fitting years and phases."""
    shape = len(means), phases.max() + 1
    places = np.ravel_multi_index((years, phases), shape)
    counts = np.bincount(places, minlength=math.prod(shape)).reshape(shape)
    if ((counts > 0) == counts.any(axis=0)).all():
        return means
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    values = values - values[0]  # exactly zero for a constant
    # The normal equations, with the phases eliminated. They leave the common level open.
    rises = np.bincount(years, values) - shares @ np.bincount(phases, values)
    levels = np.linalg.lstsq(np.diag(counts.sum(axis=1)) - shares @ counts.T, rises, 1e-9)[0]
    return np.where(abs(levels) > 1e-10 * np.ptp(values), levels, 0)


def _trends(values: Array, years: Array, phases: Array) -> tuple[Array, Array]:
    means, counts = group_means(values, years)
    years, year_of = np.unique(years.astype("f8"), return_inverse=True)
    is_even = len(np.unique(year_of * len(phases) + phases)) == len(years) * len(np.unique(phases))
    slope, p = np.full(values.shape[:-1], np.nan), np.full(values.shape[:-1], np.nan)
    for cell in map(tuple, np.argwhere(np.count_nonzero(counts, axis=-1) >= _MIN_YEARS)):
        count = counts[cell]
        kept = count >= _COMPLETE * np.median(count[count > 0])
        if kept.sum() >= _MIN_YEARS:
            levels, rows = means[cell][kept], kept[year_of] & np.isfinite(values[cell])
            if phases.any() and not (is_even and count.sum() == len(phases)):
                numbers = kept.cumsum()[year_of[rows]] - 1
                levels = _levels(values[cell][rows].astype("f8"), numbers, phases[rows], levels)
            slope[cell] = theil_sen(years[kept], levels)
            p[cell] = _mann_kendall(years[kept], levels, slope[cell])
    return slope, p


def trend(data: axes.Labelled, *, dim: Hashable | None = None) -> xr.DataArray:
    """Sen's slope of annual means, with a Mann–Kendall test that allows for autocorrelation.

    The test's variance is multiplied by (1 + ρ) / (1 − ρ), where ρ is the lag-1 autocorrelation about the
    trend, raised by what a short record hides. Gaps are allowed for by fitting the years together with the
    seasonal cycle, and a year with under 80% of the cell's usual data is left out.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for its SHAP (else break-down) values, or any series. If time is a plain number, each
        step counts as a year, and the slope is per unit of that number.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    xarray.DataArray
        The change per year, which needs at least 3 years of data. The coordinate ``p_value``, for
        :func:`significant`, is two-sided and needs at least 8 years.
    """
    values = field(data)
    time = axes.time_dim(values, dim)
    dated = axes.holds_dates(values[time])
    years = (values[time].dt.year if dated else values[time]).values
    if np.unique(years).size < _MIN_YEARS:
        raise ValueError(
            f"A trend needs at least {_MIN_YEARS} years, and {time!r} has {np.unique(years).size}. "
            "Use a longer record."
        )
    phases = np.zeros(len(years), int)
    if dated:
        order = np.argsort(values[time].values)
        phases[order] = timing_of(values[time][order]).phases
    slope, p = along(
        _trends, join_time(values, time), dim=time, dtypes=["f8", "f8"], years=years, phases=phases
    )
    step = "year" if dated else axes.units(values[time]).strip().partition(" ")[0]
    units = _per_step(axes.units(values), step)
    if "slope_units" in slope.coords:  # a sensitivity, whose units differ by feature
        before = slope["slope_units"]
        each = np.array([text and _per_step(text, step) for text in before.values.flat], object)
        slope = slope.assign_coords(slope_units=before.variable.copy(data=each.reshape(before.shape)))
        units = units if axes.units(values) else ""
    return labelled(
        slope.assign_coords(p_value=(p.dims, p.data, {"units": "1", "long_name": "p-value of the trend"})),
        values,
        "trend",
        long_name=f"trend in {title(values)}{'' if step else ' per step'}",
        units=units or None,
    )
