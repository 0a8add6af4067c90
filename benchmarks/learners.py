"""Our own forests and boosted trees beside the libraries', with the same parameters on both sides.

python -m benchmarks.learners [fit] [job] [shapes] [deep]
"""

import sys
import warnings
from contextlib import suppress
from functools import partial

import dask
import numpy as np
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor

import xaihydro_grid as xg

from .data import by_cell, grid, table
from .peers import folds
from .timing import best_time

SIZES = [(480, 8), (3650, 12), (14_610, 12)]
FULL_DEPTH = {"min_samples_leaf": 1, "max_features": 1.0}
SMALL_LEAVES = {"min_samples_leaf": 5, "max_features": 1 / 3}
METHODS = [xg.SHAP(), xg.ALE(), xg.PermutationImportance(), xg.Residuals()]
_TEST_ROWS = 3000


def forests(parameters, n_trees=100):
    """Ours, and each library that is installed."""
    theirs = {"scikit-learn": RandomForestRegressor(n_trees, random_state=0, **parameters)}
    with suppress(ImportError):
        from sklearnex.ensemble import RandomForestRegressor as Intelex

        theirs["intelex"] = Intelex(n_trees, n_jobs=1, random_state=0, **parameters)
    with suppress(ImportError):
        theirs["biosphere"] = _Biosphere(n_estimators=n_trees, max_depth=None, n_jobs=1, **parameters)
    return xg.RandomForest(n_trees, random_state=0, **parameters), theirs


def boosters():
    """With LightGBM's defaults."""
    ours = xg.BoostedTrees(100, learning_rate=0.1, max_leaf_nodes=31, min_samples_leaf=20, max_bins=255)
    return ours, {"LightGBM": LGBMRegressor(n_jobs=1, verbose=-1)}


class _Biosphere:
    """It takes double precision only, and its fit returns nothing."""

    def __init__(self, **parameters):
        import biosphere

        self.forest = biosphere.RandomForest(**parameters)

    def fit(self, rows, target):
        self.forest.fit(rows.astype(float), target)
        return self

    def predict(self, rows):
        return self.forest.predict(rows.astype(float))


def fit_row(label, ours, theirs, X, y):
    """Print one fit's time beside each library's, and the held-out R² of all."""
    rows, target, new, observed = X[_TEST_ROWS:], y[_TEST_ROWS:], X[:_TEST_ROWS], y[:_TEST_ROWS]

    def run(estimator):
        seconds, _ = best_time(lambda: estimator.fit(rows, target))
        return seconds, 1 - np.mean((estimator.predict(new) - observed) ** 2) / observed.var()

    seconds, skill = run(ours)
    cells = [f"{1e3 * seconds:,.1f} ms, R² {skill:.3f}"]
    for name, estimator in theirs.items():
        slower, skill = run(estimator)
        cells.append(f"{name} {slower / seconds:.1f}×, R² {skill:.3f}")
    print(f"| {label} | {len(rows):,} × {X.shape[1]} |", " | ".join(cells), "|")


def fit():
    for n_rows, n_features in SIZES:
        data = table(n_rows + _TEST_ROWS, n_features)
        fit_row("Forest, full depth", *forests(FULL_DEPTH), *data)
        fit_row("Forest, small leaves", *forests(SMALL_LEAVES), *data)
        fit_row("Boosted", *boosters(), *data)


def whole_job(estimator, X, y, **design):
    """Lazily, as a grid is run: each cell is fitted, explained and dropped."""
    X, y = X.chunk(), y.chunk()
    return xg.explain(xg.fit(estimator, X, y, rng=0, **design), X, y, methods=METHODS, rng=0).compute()


def job_row(label, ours, theirs, n_cells, n_times, n_features):
    """Print a cell's whole job beside the five fits alone of the first library."""
    (X, y), (name, library) = grid(n_cells, n_times, n_features), next(iter(theirs.items()))
    whole_job(ours, X[:, :1], y[:, :1])
    seconds = best_time(lambda: whole_job(ours, X, y))[0] / n_cells
    rows, target = by_cell(X)[0], by_cell(y)[0]
    fits, _ = best_time(lambda: [library.fit(rows[~held], target[~held]) for held in folds(n_times)])
    print(
        f"| {label} | {n_times:,} × {n_features} | {1e3 * seconds:,.0f} ms | {name} {1e3 * fits:,.0f} ms "
        f"| {fits / seconds:.1f}× |"
    )


def job():
    for n_cells, size in zip((60, 12), SIZES, strict=False):
        job_row("Boosted", *boosters(), n_cells, *size)
        job_row("Forest, small leaves", *forests(SMALL_LEAVES), n_cells // 2, *size)


def shapes():
    for label, n_rows, n_features in [("Short", 40, 4), ("Wide", 3650, 120), ("3 × 3 cells", 900, 6)]:
        data = table(n_rows + _TEST_ROWS, n_features)
        fit_row(f"{label}, forest", *forests(SMALL_LEAVES), *data)
        fit_row(f"{label}, boosted", *boosters(), *data)
    X, y = table(3650 + _TEST_ROWS)
    X[:, :8], y = np.maximum(X[:, :8] - 1.4, 0), np.maximum(y - np.quantile(y, 0.9), 0)
    fit_row("Mostly zero, forest", *forests(SMALL_LEAVES), X, y)
    fit_row("Mostly zero, boosted", *boosters(), X, y)
    data = table(1_000_000 + _TEST_ROWS)
    fit_row("Pooled, 5 trees", *forests(SMALL_LEAVES, 5), *data)
    fit_row("Pooled, boosted", *boosters(), *data)


def deep():
    """SHAP of five folds against the cell's record. Its time goes by the tree, so a few stand for 100."""
    for n_rows, n_features, n_trees in [(480, 8, 100), (3650, 12, 10), (14_610, 12, 2), (3650, 120, 2)]:
        (X, y), cells = grid(1, n_rows, n_features), []
        for parameters in ({}, FULL_DEPTH):
            model = xg.fit(xg.RandomForest(n_trees, **parameters), X, y, rng=0)
            seconds, _ = best_time(partial(xg.explain, model, X, methods=[xg.SHAP()]))
            cells.append(f"{100 * seconds / n_trees:.2g}")
        print(f"| {n_rows:,} × {n_features} |", " | ".join(cells), "|")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    dask.config.set(scheduler="synchronous")
    sys.stdout.reconfigure(line_buffering=True)
    for estimator in (xg.RandomForest(1), xg.BoostedTrees(1)):  # compiles, or loads the compiled kernels
        estimator.fit(*table(100))
    parts = {"fit": fit, "job": job, "shapes": shapes, "deep": deep}
    for part in sys.argv[1:] or parts:
        parts[part]()
