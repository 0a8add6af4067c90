"""Small grids and independent oracles that many tests share."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import xarray as xr
from distributed import LocalCluster
from scipy import signal

import xaihydro_grid as xg


def local_cluster(**options):
    """Everything listens on free ports of this machine alone, also the scheduler's health checks."""
    anywhere = "127.0.0.1:0"
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=anywhere,
        scheduler_kwargs={"dashboard": False, "dashboard_address": anywhere},
        **options,
    )


def names(count):
    return [f"x{k}" for k in range(count)]


def series(rows, features=None, start="2000-01-01", freq="D"):
    """Rows as one cell's (time, feature) array, or one cell's target."""
    rows = np.asarray(rows)
    coords = {"time": pd.date_range(start, periods=len(rows), freq=freq)}
    if rows.ndim == 1:
        return xr.DataArray(rows, coords, name="target")
    return xr.DataArray(rows, coords | {"feature": features or names(rows.shape[1])})


def samples(rows, features=None):
    """Rows as a background that all cells share."""
    return xr.DataArray(rows, {"feature": features or names(rows.shape[1])}, ["sample", "feature"])


def table(n_rows=300, n_features=4, seed=0):
    """Correlated predictors, the first zero-inflated and the second full of ties, and a positive target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 1:] += 0.5 * X[:, :-1]
    X[:, 0] = np.maximum(X[:, 0], 0) ** 2
    X[:, 1] = X[:, 1].round(1)
    signal = X[:, 0] * (1 + np.tanh(X[:, 1])) + np.sin(X[:, 1:]).sum(axis=1) + 0.2 * rng.normal(size=n_rows)
    return X, np.logaddexp(0, signal)


def grid(n_times=60, n_lat=3, n_lon=4, n_features=3, seed=0):
    """Monthly (time, lat, lon, feature) predictors and their target."""
    X, y = table(n_times * n_lat * n_lon, n_features, seed)
    coords = {
        "time": pd.date_range("2000-01-01", periods=n_times, freq="MS"),
        "lat": np.linspace(-30, 60, n_lat),
        "lon": np.linspace(-20.1, 40.3, n_lon),
    }
    shape = (n_times, n_lat, n_lon)
    X = xr.DataArray(X.reshape(*shape, -1), coords | {"feature": names(n_features)})
    return X, xr.DataArray(y.reshape(shape), coords, name="runoff", attrs={"units": "mm d-1"})


def red_noise(rng, time, n_cells, memory=0.0):
    """(time, cell) series of variance one, with a lag-one correlation."""
    noise = signal.lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(len(time) + 50, n_cells)), 0
    )
    return xr.DataArray(noise[50:], {"time": time, "cell": range(n_cells)})


def season_of(time):
    """A cycle of amplitude one, as (time, 1)."""
    return np.sin(2 * np.pi * time.day_of_year.values / 365.25)[:, None]


def lagged_decoy(n_cells):
    """A weak driver, and a useless one with two years of lags."""
    rng, time = np.random.default_rng(0), pd.date_range("1981", periods=480, freq="MS")
    real, decoy, noise = (red_noise(rng, time, n_cells) for _ in range(3))
    X = xg.predictors({"real": real, "decoy": decoy}, lags={"decoy": list(range(1, 25))})
    return X, (0.2 * real + noise).rename("flow")


def subsets(players):
    return [frozenset(s) for size in range(len(players) + 1) for s in combinations(players, size)]


def worths(predict, row, background):
    """Each coalition's mean prediction, from the definition."""
    coalitions = subsets(range(len(row)))
    mixed = np.array([np.where([j in s for j in range(len(row))], row, background) for s in coalitions])
    means = np.asarray(predict(mixed.reshape(-1, len(row))), float).reshape(len(coalitions), -1).mean(axis=1)
    return dict(zip(coalitions, means, strict=True))


def shapley_of(worth, n):
    return np.array(
        [
            sum(
                factorial(len(s)) * factorial(n - len(s) - 1) / factorial(n) * (worth[s | {j}] - worth[s])
                for s in worth
                if j not in s
            )
            for j in range(n)
        ]
    )


def interactions_of(worth, n):
    result = np.zeros((n, n))
    for i, j in combinations(range(n), 2):
        for s in subsets(set(range(n)) - {i, j}):
            weight = factorial(len(s)) * factorial(n - len(s) - 2) / factorial(n - 1) / 2
            result[i, j] += weight * (worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s])
    result += result.T
    return result + np.diag(shapley_of(worth, n) - result.sum(axis=1))


def enumerated_shap(predict, rows, background):
    return np.array([shapley_of(worths(predict, row, background), len(row)) for row in rows])
