"""Changes to (cell, time) series that follow the time labels: anomalies, trends, lags and windows."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import sparse

from ..kernels.jit import Array
from .time import hours, months, step_of

STATISTICS = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}
#: A day's climatology also takes in this many days on each side, as few years make single days noisy.
_NEIGHBOURING_DAYS = 15
#: In days. The leap day alone never moves their centre so far.
_OFF_CENTRE = 0.5


@dataclass(frozen=True, eq=False)
class Seasons:
    """The times that are averaged into each time's climatology."""

    #: Each time's group, such as its calendar month, and the groups that are pooled with each group.
    group: Array
    neighbours: sparse.csr_array
    #: The days from each group to each of those, if the groups are days.
    offsets: sparse.csr_array | None = None

    @classmethod
    def of(cls, time: xr.DataArray) -> "Seasons":
        month, step = months(time), step_of(time)
        if month is None:
            raise ValueError("Anomalies need dates, but the time axis holds plain numbers.")
        if step is None or step.unit == "month":
            return cls(month - 1, sparse.eye_array(12, format="csr"))
        n_days = int(time.dt.days_in_year.max())
        ahead = (np.arange(n_days) - np.arange(n_days)[:, None] + n_days // 2) % n_days - n_days // 2
        days = sparse.csr_array(np.abs(ahead) <= _NEIGHBOURING_DAYS, dtype=float)
        hour = hours(time)
        return cls(
            hour * n_days + time.dt.dayofyear.values - 1,
            *(sparse.block_diag([each] * (hour.max() + 1), "csr") for each in (days, days * ahead)),
        )

    @classmethod
    def none(cls, n_times: int) -> "Seasons":
        """One group, whose climatology is the plain mean."""
        return cls(np.zeros(n_times, int), sparse.eye_array(1, format="csr"))

    def removed_from(self, values: Array, baseline: Array | None = None) -> Array:
        """The series less their climatology over the ``baseline`` times, or all. NaN where it has none."""
        shape = self.neighbours.shape[0], len(self.group)
        members = sparse.csr_array(
            (np.ones(shape[1]) if baseline is None else 1.0 * baseline, (self.group, np.arange(shape[1]))),
            shape,
        )
        # Less a value of its own, a constant series gives exactly zero.
        values = np.subtract(values, np.fmin.reduce(values, axis=1, keepdims=True), dtype=float)
        totals, counts = (members @ part.T for part in (np.nan_to_num(values), ~np.isnan(values)))
        return values - self._climatology(totals, counts).T[:, self.group]

    def _climatology(self, totals: Array, counts: Array) -> Array:
        """Each group's mean with its neighbours. Where those lie to one side, a line through them serves.

        That is so at the ends of a season, whose mean would be that of a week later or earlier.
        """
        count = self.neighbours @ counts
        count = np.where(count > 0, count, np.nan)
        mean = self.neighbours @ totals / count
        if self.offsets is None:
            return mean
        centre = self.offsets @ counts / count
        spread = self.offsets.power(2) @ counts / count - centre**2
        # The floor keeps a line through a few days from being drawn far beyond them.
        slope = (self.offsets @ totals / count - centre * mean) / np.fmax(spread, centre**2 / 4 + 1e-9)
        return np.where(np.abs(centre) > _OFF_CENTRE, mean - slope * centre, mean)


def departures(values: Array, steps: Array, seasons: Seasons, detrend: bool, baseline: Array) -> Array:
    """The series less their climatology and, fitted together with it, their linear trend."""
    result = np.ascontiguousarray(seasons.removed_from(values))
    if detrend:
        when = np.ascontiguousarray(seasons.removed_from(np.where(np.isnan(values), np.nan, steps)))
        spread = np.nansum(when**2, axis=1, keepdims=True)
        result -= when * np.nansum(when * result, axis=1, keepdims=True) / np.where(spread > 0, spread, 1)
    return result if baseline.all() else seasons.removed_from(result, baseline)


def lagged(values: Array, steps: Array, lag: int) -> Array:
    """The value ``lag`` time steps earlier; NaN where the record does not hold that time."""
    earlier = np.searchsorted(steps, steps - lag)
    return np.where(steps[earlier] == steps - lag, values[:, earlier], np.nan)


def rolled(values: Array, steps: Array, window: int, statistic: str) -> Array:
    """The statistic of the ``window`` steps that end at each time; NaN if any of them is missing."""
    combine, n_whole = STATISTICS[statistic], len(steps) - window + 1
    # Windows of 1, 2, 4, ... steps make up any other. Unlike a running total, that carries no rounding on.
    spans, total, covered = values.astype(float), None, 0
    for bit in range(window.bit_length()):
        if bit:
            spans = combine(spans[:, : -(1 << bit - 1)], spans[:, 1 << bit - 1 :])
        if window >> bit & 1:
            part = spans[:, covered : covered + n_whole]
            total, covered = part if total is None else combine(total, part), covered + (1 << bit)
    result = np.full(values.shape, np.nan)
    result[:, window - 1 :] = np.where(steps[window - 1 :] - steps[:n_whole] == window - 1, total, np.nan)  # type: ignore[arg-type]
    return result / window if statistic == "mean" else result
