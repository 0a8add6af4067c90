"""P-values from circular shifts in time, a null that keeps each series' autocorrelation and season.

The seasonal cycles stay where they are, so only departures from them are compared and shifted. The shifted
values give the null's spread and Student's t its tail, so p is not bounded by one over their number.
"""

import numpy as np
from scipy import fft
from scipy.special import stdtr

from ..jit import Array, kernel, summing_kernel
from .classes import Target, classes
from .ranks import regression, standardise

#: A series with less than this share of its variance outside the seasonal cycle has only rounding there.
_ROUNDING = 1e-12


@kernel
def departures(standardised: Array, phases: Array) -> Array:
    """Each value less the mean of the earlier ones in its phase of the year, scaled to length one.

    These recursive residuals have the same products as anomalies from the full climatology. Anomalies,
    though, add up to zero over the years, which in a short record would pass for autocorrelation.
    """
    seen = np.zeros(phases.max() + 1)
    earlier = np.empty(len(phases))
    for row, phase in enumerate(phases):
        earlier[row] = seen[phase]
        seen[phase] += 1
    share, scale = 1 / (earlier + 1), np.sqrt(earlier / (earlier + 1))
    result = np.empty((len(standardised), np.count_nonzero(earlier)))
    for s in range(len(standardised)):
        mean, out = np.zeros(len(seen)), result[s]
        count, squares = 0, 0.0
        for row, phase in enumerate(phases):
            difference = standardised[s, row] - mean[phase]
            mean[phase] += difference * share[row]
            if earlier[row]:
                out[count] = difference * scale[row]
                squares += out[count] ** 2
                count += 1
        length = np.sqrt(squares) if squares > _ROUNDING else np.inf
        for row in range(count):
            out[row] *= 1 / length
    return result


def correlation_p(series: Array) -> Array:
    """Two-sided p-values of each series' correlation with the last one. All have length one.

    This is the t-test of Clifford et al. (1989), whose sample size is one over the correlation's variance
    under the null. Parseval's theorem gives that variance over all shifts at once.
    """
    n = series.shape[1]
    size = 2 * fft.next_fast_len((n + 1) // 2, real=True)
    spectrum = fft.rfft(series.astype(np.float32), size)
    power = spectrum.real**2 + spectrum.imag**2
    power[-1, 1:-1] *= 2  # for the negative frequencies
    correlation, widening = _agreement(series)
    variance = widening * (power[:-1] @ power[-1]) / (size * n)
    freedom = np.maximum(1 / np.maximum(variance, 1 / n) - 1, 1e-3)
    return 2 * stdtr(freedom, -np.abs(correlation) * np.sqrt(freedom / np.maximum(1 - correlation**2, 1e-16)))


def regression_p(series: Array) -> Array:
    """The same for the part of each feature that the other features do not explain."""
    _, inverse = regression(series)
    return correlation_p(standardise(np.vstack([inverse @ series[:-1], series[-1]])))


@summing_kernel
def _agreement(series: Array) -> tuple[Array, Array]:
    """Correlations, and White's factor on their variance where both series swing most at the same times.

    Shifts would hide that, by moving one series' wet season onto the other's dry season.
    """
    correlation, widening = np.zeros(len(series) - 1), np.ones(len(series) - 1)
    for s in range(len(correlation)):
        x, y = series[s], series[-1]
        r = squares = 0.0
        for row in range(len(x)):
            r += x[row] * y[row]
        for row in range(len(x)):
            squares += (x[row] * (y[row] - r * x[row])) ** 2
        correlation[s] = r
        widening[s] = max(1.0, len(x) * squares / max(1 - r * r, 1e-16))
    return correlation, widening


def class_p(series: Array, phases: Array, shifts: int) -> Array:
    """One-sided p-values of η², δ and β, as (3, feature).

    These measures also see the season in spread and shape, so each value is replaced by its rank among
    those in the same phase of the year. Ties are broken at random, which makes all phases exactly alike.
    """
    n = len(phases)
    sizes = np.bincount(phases)
    firsts = sizes.cumsum() - sizes
    jitters = np.random.default_rng(0).random((2, 2, n))
    # Were both broken day by day, a shared dry season would lack memory in both, which shifts cannot mimic.
    jitters[1, 0] = jitters[1, 0, np.arange(n) // np.count_nonzero(sizes)]
    ranks = np.empty(series.shape)
    for s, values in enumerate(series):
        tie_breaks, fractions = jitters[int(s == len(series) - 1)]
        ranks[s, np.lexsort((tie_breaks, values, phases))] = np.arange(n)
        ranks[s] = (ranks[s] - firsts[phases] + fractions) * n / sizes[phases]
    target, labels = Target(ranks[-1], ranks[-1].argsort()), classes(ranks[:-1])
    lags = np.unique(np.linspace(0.1 * n, 0.9 * n, shifts).round().astype(int))  # small ones keep the signal
    values = np.log([target.measures(np.roll(labels, lag, axis=1)) + 1e-12 for lag in [0, *lags]])
    return _tail(values[0], values[1:])


def _tail(observed: Array, shifted: Array) -> Array:
    """The chance of so high a value. Neighbouring shifts of a persistent series count as fewer."""
    deviations = shifted - shifted.mean(axis=0)
    squares = np.maximum(np.square(deviations).sum(axis=0), 1e-24)
    memory = np.maximum((deviations[1:] * deviations[:-1]).sum(axis=0) / squares, 0)
    count = np.maximum(len(shifted) * (1 - memory) / (1 + memory), 3)
    spread = np.sqrt(squares / len(shifted) * (count + 1) / (count - 1))
    return stdtr(count - 1, (shifted.mean(axis=0) - observed) / spread)
