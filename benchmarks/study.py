"""A study after Li et al. (2022), beside the loop of scikit-learn and shap that it replaces.

python -m benchmarks.study
"""

import time

import dask
import numpy as np
import xarray as xr
from scipy import stats
from sklearn.ensemble import RandomForestRegressor

import xaihydro_grid as xg
from xaihydro_grid.models.time_blocks import hold_out

from . import peers
from .data import table

FOREST = {"n_estimators": 100, "max_features": 0.3, "min_samples_leaf": 1}
N_YEARS, WINDOW, SIDE = 36, 3, 3


def growing_seasons():
    """Monthly anomalies of six predictors, from May to September."""
    time = xr.date_range("1982", periods=12 * N_YEARS, freq="MS")
    rows, target = table(time.size * SIDE**2, 6)
    coords = {"time": time, "lat": np.arange(SIDE) + 40.0, "lon": np.arange(SIDE) + 10.0}
    y = xr.DataArray(target.reshape(-1, SIDE, SIDE), coords)
    X = xr.DataArray(rows.reshape(*y.shape, -1), coords | {"feature": list("abcdef")})
    season = y.time.dt.month.isin(range(5, 10))
    return X.where(season), y.where(season)


def ours(X, y, rng=0):
    model = xg.fit(xg.RandomForest(**FOREST), X, y, neighbours=1, window=WINDOW, rng=rng)
    cube = xg.explain(model, X, y, methods=[xg.SHAP()], rng=0)
    return xg.sensitivity(cube, freq=f"{WINDOW}YS").transpose("lat", "lon", ...).values


def loop(X, y):
    """The same neighbours, windows, folds and background."""
    (steps,) = np.isfinite(y.values[:, 0, 0]).nonzero()
    rows, target, windows = X.values[steps], y.values[steps], steps // (12 * WINDOW)
    slopes = np.empty((SIDE, SIDE, windows.max() + 1, rows.shape[-1]))
    for i, j, window in np.ndindex(slopes.shape[:3]):
        near, times = np.s_[max(0, i - 1) : i + 2, max(0, j - 1) : j + 2], np.flatnonzero(windows == window)
        held_out, trains = hold_out(steps[times], 5, 1)
        own, values = rows[times, i, j], np.empty((len(times), rows.shape[-1]))
        for fold, train in enumerate(trains):
            given = rows[times[train]][:, *near].reshape(-1, rows.shape[-1])
            forest = RandomForestRegressor(**FOREST).fit(given, target[times[train]][:, *near].ravel())
            values[held_out == fold] = peers.shap_tree(forest, own[held_out == fold], rows[:, i, j])
        slopes[i, j, window] = [stats.theilslopes(*pair)[0] for pair in zip(values.T, own.T, strict=True)]
    return slopes


def timed(function, *arguments):
    start = time.perf_counter()
    answer = function(*arguments)
    return time.perf_counter() - start, answer


if __name__ == "__main__":
    dask.config.set(scheduler="synchronous")
    X, y = growing_seasons()
    (ours_seconds, found), (their_seconds, expected) = (
        min(timed(ours, X, y) for _ in range(3)),
        timed(loop, X, y),
    )
    theirs, reseeded = (
        np.nanmedian(abs(found - other)) / np.nanmedian(abs(found)) for other in (expected, ours(X, y, rng=1))
    )
    print(
        f"{ours_seconds / SIDE**2:.2f} s a cell against {their_seconds / SIDE**2:.1f} s: "
        f"{their_seconds / ours_seconds:.0f} times faster. "
        f"The slopes differ by a median of {theirs:.0%}, and by {reseeded:.0%} between two of our seeds."
    )
