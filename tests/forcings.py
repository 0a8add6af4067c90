"""Daily forcings, and models with memory whose attributions are known."""

import numba
import numpy as np
import xarray as xr
from scipy import signal

NAMES = ["rain", "warmth", "demand", "depth"]
MEMORY = 30
#: The weight of each feature at each lag. Demand is ignored.
WEIGHTS = np.array([1, -0.5, 0, 0.01])[:, None] * np.exp(-np.arange(MEMORY) / [[3], [10], [1], [1]])


def forcings(n_times=500, n_cells=2, seed=0, calendar="noleap", start="2001"):
    """Mostly-zero rain, two seasonal forcings and a static attribute, as (time, cell, feature)."""
    rng, shape = np.random.default_rng(seed), (n_times, n_cells)
    season = np.cos(2 * np.pi * np.arange(n_times) / 365)[:, None]
    weather = signal.lfilter([1], [1, -0.7], rng.normal(size=(2, *shape)), axis=1)
    columns = [
        rng.gamma(0.8, 10, shape) * (rng.random(shape) < 0.35),
        5 - 10 * season + 2 * weather[0],
        np.maximum(2 - 1.5 * season + 0.3 * weather[1], 0),
        np.broadcast_to(80 + 20 * np.arange(n_cells), shape),
    ]
    time = xr.date_range(start, periods=n_times, calendar=calendar)
    return xr.DataArray(np.stack(columns, -1), {"time": time, "cell": np.arange(n_cells), "feature": NAMES})


def filtered(series):
    """Each feature's part in `linear`."""
    return np.stack([signal.lfilter(w, [1], series[..., j], axis=1) for j, w in enumerate(WEIGHTS)], -1)


def linear(series):
    return filtered(series).sum(-1)


def linear_window(series):
    return np.einsum("btf,ft->b", series, WEIGHTS[:, ::-1])


def bucket(series):
    """Snow melts into a soil, which dries and sheds more the fuller it is."""
    return _bucket(series)


@numba.njit
def _bucket(series):
    flow = np.empty(series.shape[:2])
    for b in range(len(series)):
        snow, soil, river = 0.0, series[b, 0, 3] / 2, 0.0
        for t in range(series.shape[1]):
            rain, warmth, demand, depth = series[b, t]
            melt = min(snow, 3 * max(warmth, 0))
            snow += rain * (warmth < 0) - melt
            water = rain * (warmth >= 0) + melt
            shed = water * min(soil / depth, 1) ** 2 + 0.02 * soil
            soil += water - shed - demand * soil / depth
            river = 0.7 * river + 0.3 * shed
            flow[b, t] = river
    return flow
