"""LIME's neighbourhood of a row, and the weighted linear fit to the model there."""

import numpy as np

from .jit import Array, kernel, summing_kernel

#: A regressor with less weighted variance than this share of the squared kernel width did not move.
_STILL = 1e-12
_BISECTIONS = 40
_SWEEPS = 100


@kernel
def neighbours(
    row: Array, draws: Array, is_class: Array, limits: Array, width: float
) -> tuple[Array, Array, Array]:
    """Rows near ``row``, their regressors as (feature, sample), and their weights.

    ``draws`` is (feature, sample): standard normal steps, or for classes the one to change to, if not NaN.
    ``limits`` holds each feature's lowest value, highest value and standard deviation. A regressor is the
    standardised difference from the row, or -1 for another class.
    """
    n_features, n_samples = draws.shape
    rows = np.empty((n_samples, n_features), row.dtype)
    design = np.zeros(draws.shape)
    squares = np.zeros(n_samples)
    for j in range(n_features):
        own, low, high, spread = np.float64(row[j]), limits[0, j], limits[1, j], limits[2, j]
        if np.isnan(own) or not spread > 0:
            for s in range(n_samples):
                rows[s, j] = own
        elif is_class[j]:
            for s in range(n_samples):
                rows[s, j] = own if np.isnan(draws[j, s]) else draws[j, s]
                design[j, s] = -1.0 if rows[s, j] != own else 0.0
        else:
            for s in range(n_samples):
                rows[s, j] = min(max(own + width * spread * draws[j, s], low), high)
                design[j, s] = (rows[s, j] - own) * (1 / spread)  # after any rounding to float32
        for s in range(n_samples):
            squares[s] += design[j, s] ** 2
    return rows, design, np.exp(squares * (-1 / (n_features * width**2)))


@summing_kernel
def _covariances(design: Array, target: Array, weights: Array) -> Array:
    """The weighted covariances of the regressors, and then the target."""
    shares, n = weights / weights.sum(), len(design) + 1
    centred, roots, result = np.empty((n, len(target))), np.sqrt(shares), np.empty((n, n))
    for i in range(n):
        values, mean = design[i] if i < n - 1 else target, 0.0
        for s in range(len(values)):
            mean += shares[s] * values[s]
        for s in range(len(values)):
            centred[i, s] = (values[s] - mean) * roots[s]
        for j in range(i + 1):
            product = 0.0
            for s in range(len(values)):
                product += centred[i, s] * centred[j, s]
            result[i, j] = result[j, i] = product
    return result


def surrogate(
    design: Array, predictions: Array, weights: Array, width: float, most: int
) -> tuple[Array, float]:
    """Weighted least squares on at most ``most`` regressors, which LASSO selects, and its R²."""
    changes = predictions - predictions[0]  # a flat model is then exactly zero
    products = _covariances(design, changes, weights)
    coefficients = np.zeros(len(design))
    if products[-1, -1] == 0:
        return coefficients, 1.0
    used = np.flatnonzero(products.diagonal()[:-1] > _STILL * min(width, 1) ** 2)
    if len(used) > most:
        used = used[lasso_selection(products[np.ix_(used, used)], products[used, -1], most)]
    coefficients[used] = np.linalg.lstsq(products[np.ix_(used, used)], products[used, -1])[0]
    return coefficients, min(1.0, coefficients @ products[:-1, -1] / products[-1, -1])


@kernel
def lasso_selection(products: Array, with_target: Array, most: int) -> Array:
    """The regressors that LASSO keeps at the lowest penalty that leaves no more than ``most``."""
    n = len(with_target)
    low, high = 0.0, 0.0
    for value in with_target:
        high = max(high, abs(value))
    coefficients, selected = np.zeros(n), np.zeros(n, np.bool_)
    for _ in range(_BISECTIONS):
        penalty = (low + high) / 2
        for _ in range(_SWEEPS):  # coordinate descent; the draws are independent, so a few sweeps do
            change = 0.0
            for j in range(n):
                pull = with_target[j] + products[j, j] * coefficients[j]
                for k in range(n):
                    pull -= products[j, k] * coefficients[k]
                new = np.sign(pull) * max(abs(pull) - penalty, 0.0) / products[j, j]
                change = max(change, abs(new - coefficients[j]) * products[j, j])
                coefficients[j] = new
            if change <= 1e-9 * penalty:
                break
        count = np.count_nonzero(coefficients)
        if count > most:
            low = penalty
            continue
        high, selected = penalty, coefficients != 0
        if count == most:
            break
    return selected
