"""The benchmarks' rows and models."""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor


def table(n_rows, n_features=12, seed=0):
    """Correlated predictors, the first of them half zeros, and a target with interactions."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 1:] += 0.5 * X[:, :-1]
    X[:, 0] = np.maximum(X[:, 0], 0) ** 2
    joint = X[:, 0] * (1 + np.tanh(X[:, 1])) + np.sin(X[:, 2]) * X[:, min(3, n_features - 1)]
    y = joint + np.tanh(X) @ np.linspace(1, 0.2, n_features) + 0.3 * rng.normal(size=n_rows)
    return X.astype(np.float32), y


def grid(n_cells, n_times, n_features=12, seed=1):
    """(time, cell, feature) predictors and their target. Records of up to 1,000 steps are monthly."""
    X, y = table(n_cells * n_times, n_features, seed)
    time = pd.date_range("1940-01-01", periods=n_times, freq="MS" if n_times <= 1000 else "D")
    coords = {"time": time, "cell": np.arange(n_cells)}
    features = {"feature": [f"x{k}" for k in range(n_features)]}
    return xr.DataArray(X.reshape(n_times, n_cells, -1), coords | features), xr.DataArray(
        y.reshape(n_times, -1), coords
    )


def by_cell(array):
    """Each cell's own contiguous array, as a loop over cells would take them."""
    return list(np.ascontiguousarray(array.transpose("cell", ...).values))


@cache
def boosted(n_features=12, max_depth=6):
    model = XGBRegressor(n_estimators=300, max_depth=max_depth, learning_rate=0.05, n_jobs=1)
    return model.fit(*table(100_000, n_features))


def forest():
    return RandomForestRegressor(100, random_state=0)
