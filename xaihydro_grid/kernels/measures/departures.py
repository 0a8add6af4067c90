"""What is left of a series beyond its season and its trend, which is all that a p-value may look at."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..jit import Array, kernel

#: With fewer values left than this, a record cannot tell a link from its season and trend.
MIN_FREEDOM = 8
NEARBY_YEARS = 4
#: Each term that is fitted needs this many values.
VALUES_A_TERM = 10
#: A trend's terms, most needed first: a power of time, a harmonic of the year, and the years that it takes.
_TERMS = (
    *((1, 0, 0), (2, 0, 0), (1, 1, 2.5), (3, 0, 1.5), (1, 2, 5), (0, 1, 3), (0, 2, 4), (2, 1, 8), (4, 0, 12)),
    *((0, 3, 8), (2, 2, 12), (3, 1, 12), (0, 4, 12), (5, 0, 15), (3, 2, 15), (0, 5, 15), (0, 6, 15)),
)


@dataclass(frozen=True, eq=False)
class Timing:
    """When each time is."""

    #: Its time of year, and of day, as a number from 0.
    phases: Array
    #: The years since the first time.
    years: Array

    def record(self, times: Array) -> "Record":
        """The record of some positions on the time axis."""
        return _record(self, times.astype(np.int64).tobytes())


@lru_cache(maxsize=2)  # most cells have the same times
def _record(timing: Timing, times: bytes) -> "Record":
    rows = np.frombuffer(times, np.int64)
    return Record(np.unique(timing.phases[rows], return_inverse=True)[1], timing.years[rows])


@dataclass(frozen=True, eq=False)
class Record:
    """The rows of one cell, in time order. Series on them are (series, row)."""

    phases: Array
    years: Array

    @cached_property
    def sizes(self) -> Array:
        """The rows in each phase."""
        return np.bincount(self.phases)

    @property
    def n_years(self) -> float:
        return len(self.phases) / len(self.sizes)

    @property
    def freedom(self) -> int:
        """The values that are left once season and trend are known."""
        return len(self.phases) - len(self.sizes) - len(self.terms)

    @cached_property
    def repeats(self) -> Array:
        """For each row, the earlier ones in its phase."""
        earlier = np.empty(len(self.phases), np.int64)
        earlier[self._order] = np.arange(len(earlier)) - np.repeat(self._starts, self.sizes)
        return earlier

    @cached_property
    def terms(self) -> Array:
        """Orthonormal series that span the trend, with no mean in any phase.

        A longer record shows more, and can spare more: the trend may curve and differ by season. Harmonics
        alone take up the season's rise within a phase, as leap years and weeks move the dates about.
        """
        powers, waves = np.ones((6, len(self.years))), np.ones((7, len(self.years)), complex)
        powers[1:] = (self.years - self.years.mean()) / max(np.ptp(self.years) / 2, 1e-9)
        waves[1:] = np.exp(2j * np.pi * self.years)
        powers, waves = powers.cumprod(axis=0), waves.cumprod(axis=0)
        wanted = np.array(
            [
                powers[power] * part(waves[harmonic])
                for power, harmonic, years in _TERMS
                if self.n_years >= years
                for part in (np.real, np.imag)[: 1 + bool(harmonic)]
            ]
        )
        for term in wanted:
            term -= (np.bincount(self.phases, term) / self.sizes)[self.phases]
        return _orthonormal(wanted, max(1, (len(self.phases) - len(self.sizes)) // VALUES_A_TERM))

    def detrended(self, series: Array) -> Array:
        return series - series @ self.terms.T @ self.terms

    def departures(self, series: Array) -> Array:
        """Each detrended value less the mean of the earlier ones in its phase, for rows that have any.

        These recursive residuals have the same products as anomalies from the full climatology. Anomalies,
        though, add up to zero over the years, which in a short record would pass for autocorrelation.
        """
        return _recursive_residuals(np.ascontiguousarray(self.detrended(series)), self.phases, self.repeats)

    @cached_property
    def nearby_years(self) -> Array:
        """For each row, NEARBY_YEARS others of its phase from the nearest years, as (row, other).

        A phase with fewer gives some twice, and a row that is alone gets itself.
        """
        sizes, own, count = self.sizes[self.phases, None], self.repeats[:, None], NEARBY_YEARS
        width = np.minimum(sizes, count + 1)
        first = np.clip(own - count // 2, 0, sizes - width)
        chosen = first + (own - first + 1 + np.arange(count) % np.maximum(width - 1, 1)) % width
        return self._order[self._starts[self.phases, None] + chosen]

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.phases, kind="stable")

    @cached_property
    def _starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes


def _orthonormal(series: Array, most: int) -> Array:
    """Gram and Schmidt's basis of the first series that add a direction, worked out on their products."""
    products = series @ series.T
    weights = np.zeros((0, len(series)))
    for k, weight in enumerate(np.eye(len(series))):
        weight -= weights @ products[k] @ weights
        square = weight @ products @ weight
        if square > max(1e-6 * products[k, k], 1e-14 * series.shape[1]) and len(weights) < most:
            weights = np.vstack([weights, weight / np.sqrt(square)])
    return weights @ series


@kernel
def _recursive_residuals(series: Array, phases: Array, earlier: Array) -> Array:
    share, scale = 1 / (earlier + 1), np.sqrt(earlier / (earlier + 1))
    result = np.empty((len(series), np.count_nonzero(earlier)))
    for s in range(len(series)):
        mean, count = np.zeros(phases.max() + 1), 0
        for row, phase in enumerate(phases):
            difference = series[s, row] - mean[phase]
            mean[phase] += difference * share[row]
            if earlier[row]:
                result[s, count] = difference * scale[row]
                count += 1
    return result
