"""Conditional SHAP of boosted trees beside shapiq's, at equal error, and grouped SHAP beside ungrouped.

python -m benchmarks.conditional_shap
"""

import warnings
from functools import partial
from itertools import product

import dask
import numpy as np
import xarray as xr
from lightgbm import LGBMRegressor
from scipy.special import comb
from scipy.stats import truncnorm
from threadpoolctl import threadpool_limits

import xaihydro_grid as xg

from .data import by_cell, grid
from .timing import best_time, timed

N_TIMES, N_FEATURES = 3650, 8
#: shapiq works row by row, so a few rows give its cost and its error.
PEER_ROWS = 12
_DIMS = ["coalition", "time", "feature"]


def ours(model, X, seed, **options):
    return xg.explain(model, X, methods=[xg.SHAP(**options)], rng=seed).shap.values[:, 0]


def shapiq_values(model, rows, size, seed):
    from shapiq import ExactComputer
    from shapiq.imputer import GaussianCopulaImputer

    imputer, values = GaussianCopulaImputer(model.booster_.predict, rows, sample_size=size), []
    for k, row in enumerate(rows[:PEER_ROWS]):
        imputer.random_state = seed * PEER_ROWS + k
        found = ExactComputer(n_players=N_FEATURES, game=imputer.fit(row))("SV", order=1)
        values.append(found.get_n_order_values(1))
    return np.array(values)


def true_values(model, rows, size=2000):
    """From the law that made the rows: normal variables, of which the first is cut at zero and squared."""
    mixing = np.eye(N_FEATURES) + np.eye(N_FEATURES, k=1) / 2
    covariance, rng = mixing.T @ mixing, np.random.default_rng(0)
    free = rng.normal(size=(size, N_FEATURES)) @ mixing
    coalitions = np.array(list(product([False, True], repeat=N_FEATURES)))

    def given(known, latent):
        slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
        return free + (latent[..., known] - free[:, known]) @ slopes

    def draws(row, present):
        latent = np.tile(np.r_[np.sqrt(row[0]), row[1:]], (size, 1))
        if present[0] and row[0] == 0:  # this says only that the first variable is negative
            first = given(present & (np.arange(N_FEATURES) > 0), latent)[:, 0]
            mean, spread = first.mean(), first.std()
            latent[:, 0] = truncnorm.rvs(-np.inf, -mean / spread, mean, spread, size, random_state=rng)
        drawn = given(present, latent)
        drawn[:, 0] = np.maximum(drawn[:, 0], 0) ** 2
        return np.where(present, row, drawn)

    sizes = coalitions.sum(axis=1, keepdims=True)
    weights = np.where(coalitions, 1, -1) / (N_FEATURES * comb(N_FEATURES - 1, sizes - coalitions))
    worths = (
        xg.wrap(model).predict(xr.DataArray([draws(row, s) for s in coalitions], dims=_DIMS)).mean("time")
        for row in rows[:PEER_ROWS]
    )
    return np.array([worth.values @ weights for worth in worths])


def difference(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm((a + b) / 2)


def cost_and_error(explain):
    """Seconds a row, and the sampling error, which two seeds give without knowing the truth."""
    (first, a), (second, b) = timed(partial(explain, 0)), timed(partial(explain, 1))
    return min(first, second) / len(a), difference(a, b) / np.sqrt(2), a


def conditional():
    """shapiq's sample grows until it is as good as ours. Its time is that of the last to fall short."""
    X, y = grid(1, N_TIMES, N_FEATURES)
    rows = by_cell(X)[0].astype(float)  # in float32, shapiq's copula overflows
    model = LGBMRegressor(n_jobs=1, verbose=-1).fit(rows, y[:, 0])
    ours(model, X[:100], 0, conditional=True)  # compiles
    ladder = (cost_and_error(partial(shapiq_values, model, rows, 25 * 2**k)) for k in range(9))
    beaten, better, truth = next(ladder), next(ladder), true_values(model, rows)
    for pairs in (20, 100):
        seconds, error, values = cost_and_error(partial(ours, model, X, conditional=True, nsim=pairs))
        while better[1] > error:
            beaten, better = better, next(ladder)
        print(
            f"nsim={pairs}: {seconds * 1e3:.3f} ms a row at an error of {error:.1%}, against "
            f"{beaten[0] * 1e3:.0f} ms at {beaten[1]:.1%}: {beaten[0] / seconds:.0f} times faster. "
            f"We are {difference(values[:PEER_ROWS], truth):.1%} from the truth, and shapiq "
            f"{difference(better[2], truth):.1%}."
        )


def grouped():
    models = {
        "boosted trees": xg.BoostedTrees(),
        "a forest, small leaves": xg.RandomForest(min_samples_leaf=5, max_features=1 / 3),
        "30 trees of full depth": xg.RandomForest(30, min_samples_leaf=1, max_features=1.0),
    }
    for n_features, n_groups in ((12, 3), (120, 2)):
        X, y = grid(1, N_TIMES, n_features)
        groups = {f"g{k}": list(names) for k, names in enumerate(np.split(X.feature.values, n_groups))}
        for name, estimator in models.items():
            model = xg.fit(estimator, X, y, cv=None, rng=0).compute()
            ours(model, X, 0, groups=groups)  # compiles
            alone, together = (best_time(partial(ours, model, X, 0, groups=g))[0] for g in (None, groups))
            print(
                f"{n_features} features in {n_groups} groups, {name}: {together * 1e3:.0f} ms against "
                f"{alone * 1e3:.0f} ms ungrouped."
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        conditional()
        grouped()
