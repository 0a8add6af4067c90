"""P-values from circular shifts in time, a null that keeps each series' autocorrelation.

Seasons and trends stay where they are, so only departures from them are compared and shifted. The shifted
values give the null's spread and Student's t its tail, so p is not bounded by one over their number.
"""

import zlib

import numpy as np
from scipy import fft
from scipy.special import stdtr

from ..jit import Array, summing_kernel
from .classes import Target, classes
from .departures import Record
from .ranks import regression, standardise

#: A series with less than this share of its variance beyond season and trend has only rounding there.
_ROUNDING = 1e-12
#: A series is not like rain if its departures have a lower kurtosis, and no value takes such a share of it.
_KURTOSIS, _TIED = 4.5, 0.05
#: Between slow series, η², δ and β have a longer tail than their shifts show. More spread covers it.
_SLOW_MARGIN = 0.3


def to_length_one(departures: Array) -> Array:
    """Scale the departures of series that had length one. They are zero if only rounding was left."""
    squares = np.einsum("ij,ij->i", departures, departures)
    return departures * np.where(squares > _ROUNDING, squares, np.inf)[:, None] ** -0.5


def correlation_t(x: Array, y: Array, freedom: int) -> tuple[Array, Array]:
    """Student's t, and its degrees of freedom, for the correlation of each series with its own or a common y.

    All have length one. This is the test of Clifford et al. (1989), whose sample size is one over the
    correlation's variance under the null. Parseval's theorem gives that variance over all shifts at once.
    """
    n = x.shape[1]
    size = 2 * fft.next_fast_len((n + 1) // 2, real=True)
    own, other = (np.square(np.abs(fft.rfft(series.astype(np.float32), size))) for series in (x, y))
    other[:, 1:-1] *= 2  # for the negative frequencies
    correlation, widening = _agreement(x, y)
    independent = size * n / np.maximum((own * other).sum(axis=1), 1e-6)
    # The trend's terms are slow, so each takes a whole one of the few independent values of a slow series.
    independent -= np.minimum(n - freedom, independent / 4)
    effective = np.clip(independent / widening - 1, 1e-3, freedom - 1)
    return correlation * np.sqrt(effective / np.maximum(1 - correlation**2, 1e-16)), effective


def correlation_p(series: Array, freedom: int) -> Array:
    """Two-sided p-values of each series' correlation with the last one."""
    t, effective = correlation_t(series[:-1], series[-1:], freedom)
    return 2 * stdtr(effective, -np.abs(t))


def regression_p(series: Array, freedom: int) -> Array:
    """The same for the part of each feature that the other features do not explain."""
    _, inverse = regression(series)
    return correlation_p(standardise(np.vstack([inverse @ series[:-1], series[-1]])), freedom)


@summing_kernel
def _agreement(series: Array, targets: Array) -> tuple[Array, Array]:
    """Correlations, and White's factor on their variance where both series swing most at the same times.

    Shifts would hide that, by moving one series' wet season onto the other's dry season.
    """
    correlation, widening = np.zeros(len(series)), np.ones(len(series))
    for s in range(len(correlation)):
        x, y = series[s], targets[s % len(targets)]
        r = squares = 0.0
        for row in range(len(x)):
            r += x[row] * y[row]
            squares += (x[row] * y[row]) ** 2
        correlation[s] = r
        # A link alone raises it to 1 + 2r² in normal series, and so never by more than 2.
        widening[s] = max(1.0, len(x) * squares / (1 + 2 * r * r), len(x) * squares - 2)
    return correlation, widening


def class_p(series: Array, record: Record, shifts: int) -> Array:
    """One-sided p-values of η², δ and β, as (3, feature).

    These measures also see the season in spread and shape. So the values of each phase of the year are
    replaced by normal random numbers in the same order, with ties broken at random. That makes all phases
    exactly alike, whatever the shift.
    """
    n = len(record.phases)
    # One seed for all cells would give them all the same chance link.
    rng = np.random.default_rng(zlib.crc32(series[-1].argsort(kind="stable").data))
    tie_breaks, numbers = rng.random((2, n)), rng.standard_normal((2, n))
    numbers = np.array([each[np.lexsort((each, record.phases))] for each in numbers])
    # Were both broken day by day, a shared dry season would lack memory in both, which shifts cannot mimic.
    tie_breaks[1] = tie_breaks[1, np.arange(n) // len(record.sizes)]
    scores = np.empty(series.shape)
    for s, values in enumerate(_levelled(series, record)):
        is_target = int(s == len(series) - 1)
        scores[s, np.lexsort((tie_breaks[is_target], values, record.phases))] = numbers[is_target]
    scores = record.detrended(scores)
    labels, values = classes(scores[:-1].argsort().argsort() + 1.0), []
    lags = np.unique(np.linspace(0.1 * n, 0.9 * n, shifts).round().astype(int))  # small ones keep the signal
    for lag in [0, *lags]:
        target = record.detrended(np.roll(scores[-1], lag))  # so that every shift has lost the same terms
        values.append(np.log(Target(target, target.argsort()).measures(labels) + 1e-12))
    memory = np.einsum("ij,ij->i", scores[:, 1:], scores[:, :-1]).clip(0) / np.square(scores).sum(axis=1)
    return _tail(values[0], np.array(values[1:]), 1 + _SLOW_MARGIN * memory[:-1] * memory[-1])


def _levelled(series: Array, record: Record) -> Array:
    """Less their trends, if those add to them. Ranks would bend such a trend into a change of spread.

    In rain, subtracting a trend would instead put all the small values in the order of their dates.
    """
    standardised = standardise(series)
    is_even = (
        len(record.phases) * (to_length_one(record.departures(standardised)) ** 4).sum(axis=1) < _KURTOSIS
    )
    is_even &= [np.unique(values, return_counts=True)[1].max() < 2 + _TIED * len(values) for values in series]
    return np.where(is_even[:, None], record.detrended(standardised), series)


def _tail(observed: Array, shifted: Array, widening: Array) -> Array:
    """The chance of so high a value. Neighbouring shifts of a persistent series count as fewer."""
    deviations = shifted - shifted.mean(axis=0)
    squares = np.maximum(np.square(deviations).sum(axis=0), 1e-24)
    memory = np.maximum((deviations[1:] * deviations[:-1]).sum(axis=0) / squares, 0)
    count = np.maximum(len(shifted) * (1 - memory) / (1 + memory), 3)
    spread = widening * np.sqrt(squares / len(shifted) * (count + 1) / (count - 1))
    return stdtr(count - 1, (shifted.mean(axis=0) - observed) / spread)
