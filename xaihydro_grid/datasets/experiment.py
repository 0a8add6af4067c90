"""A virtual experiment after Cappelli and Grimaldi (2023): which measures find a known ranking?"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import signal, special

from ..analysis.fields import drop_axis, field, labelled
from ..analysis.measures import ranks
from ..kernels.jit import Array
from ..labels.axes import Labelled, features
from ..methods.base import require_count

#: Strong and weak variables are neighbours, so that correlation between neighbours can mislead.
COEFFICIENTS = (1.0, 0.3, 0.7, 0.1, 0.9, 0.5, 0.2, 0.8, 0.4, 0.6)
#: The standard pairs of cross-correlation and autocorrelation.
_DEPENDENCE = ((0.0, 0.0), (0.5, 0.0), (0.9, 0.0), (0.0, 0.9), (0.5, 0.9))
#: From a standard normal variable to one with the same mean and variance.
_DISTRIBUTIONS = {
    "normal": lambda z: z,
    "uniform": lambda z: (special.ndtr(z) - 0.5) * np.sqrt(12),
    "lognormal": lambda z: np.expm1(z - 0.5) / np.sqrt(np.expm1(1)),
}
_VALUES_PER_CHUNK = 2**21
_MAX_ROWS = 10**6


def virtual_experiment(
    *,
    n: int = 1000,
    simulations: int = 100,
    distribution: str | Sequence[str] = tuple(_DISTRIBUTIONS),
    correlation: ArrayLike | None = None,
    autocorrelation: float | Sequence[float] | None = None,
    noise: float | Sequence[float] = (0.1, 0.5),
    coefficients: Sequence[float] = COEFFICIENTS,
    seed: int = 0,
) -> xr.Dataset:
    """Simulated records of a linear target, whose coefficients give the true ranking of its variables.

    There is one case for each combination of the settings: 30 by default.

    Parameters
    ----------
    n : int
        The length of each record.
    simulations : int
        The number of records in each case.
    distribution : {"normal", "uniform", "lognormal"} or a sequence of them
        The distribution of the variables, which all have unit variance.
    correlation : float, sequence of float or square matrix, optional
        Variables i and j correlate as ``correlation ** abs(i - j)``, or as the matrix says.
    autocorrelation : float or sequence of float, optional
        The lag-one autocorrelation of the variables and the noise. Both correlations refer to the normal
        variables from which the other distributions are made. If neither is given, five standard pairs are
        used. If only one is given, the other is 0.
    noise : float or sequence of float
        The share of the target's variance that is noise: 1 - R².
    coefficients : sequence of float
        One for each variable.
    seed : int

    Returns
    -------
    xarray.Dataset
        Lazy ``X(time, case, simulation, feature)`` and ``y(time, case, simulation)``, with the settings
        as coordinates on ``case`` and ``coefficient`` on ``feature``.
    """
    require_count("n", n, 2, _MAX_ROWS)
    require_count("simulations", simulations, 1, _MAX_ROWS)
    weights = np.asarray(coefficients, float)
    if weights.ndim != 1 or not np.isfinite(weights).all() or len(np.unique(abs(weights))) < 2:
        raise ValueError(f"coefficients must be numbers of at least two sizes, not {coefficients!r}.")
    names = np.atleast_1d(distribution).tolist()
    if not names or set(names) - set(_DISTRIBUTIONS):
        raise ValueError(f"distribution must be among {', '.join(_DISTRIBUTIONS)}, not {distribution!r}.")
    dependence = _dependence(correlation, autocorrelation, len(weights))
    cases = [
        (name, *pair, share) for name, pair, share in product(names, dependence, _shares("noise", noise))
    ]

    size = max(1, _VALUES_PER_CHUNK // (n * len(weights)))
    chunks = da.core.normalize_chunks((n, 1, size, -1), (n, len(cases), simulations, len(weights) + 1))
    series = da.map_blocks(_simulate, tuple(cases), weights, seed, chunks=chunks, meta=np.empty((0,) * 4))
    names, matrices, memories, shares = zip(*cases, strict=True)
    return xr.Dataset(
        {
            "X": (("time", "case", "simulation", "feature"), series[..., :-1]),
            "y": (("time", "case", "simulation"), series[..., -1], {"units": "1"}),
        },
        {
            "time": np.arange(n),
            "case": np.arange(len(cases)),
            "simulation": np.arange(simulations),
            "feature": np.array([f"x{k + 1}" for k in range(len(weights))], object),
            "coefficient": ("feature", weights),
            "distribution": ("case", np.array(names, object)),
            "correlation": ("case", [max(m[np.triu_indices_from(m, 1)], key=abs) for m in matrices]),
            "autocorrelation": ("case", list(memories)),
            "noise": ("case", list(shares)),
        },
    )


def experiment_score(cube: Labelled, experiment: xr.Dataset) -> xr.DataArray:
    """How well each measure ranks the variables of a `virtual_experiment`.

    Parameters
    ----------
    cube : xarray.Dataset or xarray.DataArray
        The result of explaining the experiment with `Importance`.
    experiment : xarray.Dataset
        The experiment, for its coefficients.

    Returns
    -------
    xarray.DataArray
        Kendall's tau-b with the true ranking, on ``(case, simulation, measure)``: 1 is the right order,
        0 no better than chance. Among ten variables, each pair in the wrong order costs 0.044.
    """
    values = field(cube, ("importance",))
    if "coefficient" not in experiment.coords or features(values) != features(experiment):
        raise ValueError(
            "The cube's features are not the experiment's. Pass the experiment that it explains."
        )
    found, true = _pair_orders(ranks(values)), _pair_orders(-abs(experiment["coefficient"]))
    pairs = ["feature", "other"]
    untied = abs(found).sum(pairs) * abs(true).sum(pairs)
    tau = (found * true).sum(pairs, skipna=False) / untied.clip(min=1) ** 0.5
    return labelled(tau, values, "score", long_name="Kendall's tau with the true ranking", units="1")


def _pair_orders(values: xr.DataArray) -> xr.DataArray:
    values = drop_axis(values, "feature")
    differences = values - values.rename(feature="other")
    return differences.copy(data=np.sign(differences.data))


def _shares(name: str, given: ArrayLike) -> list[float]:
    values = np.atleast_1d(np.asarray(given, float))
    if values.ndim != 1 or not values.size or not ((values >= 0) & (values < 1)).all():
        raise ValueError(
            f"{name} must be one or more numbers that are at least 0 and below 1, not {given!r}."
        )
    return values.tolist()


def _dependence(
    correlation: ArrayLike | None, autocorrelation: ArrayLike | None, n_features: int
) -> list[tuple[Array, float]]:
    """Pairs of a correlation matrix and an autocorrelation."""
    apart = abs(np.arange(n_features) - np.arange(n_features)[:, None])
    if correlation is None and autocorrelation is None:
        return [(cross**apart, memory) for cross, memory in _DEPENDENCE]
    memories = _shares("autocorrelation", 0 if autocorrelation is None else autocorrelation)
    given = np.asarray(0 if correlation is None else correlation, float)
    if given.ndim < 2:
        return list(product([cross**apart for cross in _shares("correlation", given.tolist())], memories))
    is_square = (
        given.shape == apart.shape and np.allclose(given, given.T) and np.allclose(given.diagonal(), 1)
    )
    if not is_square or np.linalg.eigvalsh(given)[0] < 1e-10:
        raise ValueError(
            f"correlation must be a positive definite {n_features} by {n_features} correlation matrix, "
            "one row for each of the coefficients."
        )
    return list(product([given], memories))


def _simulate(
    cases: Sequence[tuple[str, Array, float, float]], weights: Array, seed: int, block_info: Any
) -> Array:
    """One block of (time, case, simulation, variable), the target last. Cases share their random draws."""
    (_, n), (case, _), simulations, _ = block_info[None]["array-location"]
    distribution, correlation, memory, noise = cases[case]
    series = np.stack(
        [np.random.default_rng([seed, k]).standard_normal((n, len(weights) + 1)) for k in range(*simulations)]
    )
    if memory:
        series[:, 1:] *= np.sqrt(1 - memory**2)  # the first row already has the stationary variance
        series = signal.lfilter([1], [1, -memory], series, axis=1)
    series[..., :-1] = _DISTRIBUTIONS[distribution](series[..., :-1] @ np.linalg.cholesky(correlation).T)
    exact = series[..., :-1] @ weights
    spread, ratio = exact.std(axis=1, keepdims=True), np.sqrt(noise / (1 - noise))
    series[..., -1] = exact + series[..., -1] * spread * ratio
    return series.swapaxes(0, 1)[:, None]
