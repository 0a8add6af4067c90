"""Linear models: least squares, predictions and Shapley values."""

import numpy as np

from .jit import Array, kernel, summing_kernel

#: A feature that the others determine this closely makes the normal equations unsafe.
_MIN_OWN_VARIANCE = 1e-7


@summing_kernel
def solve(rows: Array, target: Array, penalty: float, coefficients: Array) -> float:
    """Fill the ridge ``coefficients`` and return the intercept, or NaN if the features are collinear."""
    n_rows, n = rows.shape
    centred, means = np.empty((n + 1, n_rows)), np.empty(n + 1)
    for j in range(n + 1):
        column = centred[j]
        first = np.float64(rows[0, j]) if j < n else target[0]
        total = 0.0
        for r in range(n_rows):  # shifted by a value of its own, a constant column is exactly zero
            column[r] = (rows[r, j] if j < n else target[r]) - first
            total += column[r]
        for r in range(n_rows):
            column[r] -= total / n_rows
        means[j] = first + total / n_rows
    # Cholesky's factor of the products; its last row is the forward solution.
    factor = np.zeros((n + 1, n))
    for i in range(n + 1):
        for j in range(min(i + 1, n)):
            product = 0.0
            for r in range(n_rows):
                product += centred[i, r] * centred[j, r]
            rest = product + penalty * (i == j)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if i != j:
                factor[i, j] = rest / factor[j, j]
            elif product == 0:
                factor[i, j] = 1.0
            elif rest > _MIN_OWN_VARIANCE * product:
                factor[i, j] = np.sqrt(rest)
            else:
                return np.nan
    intercept = float(means[n])
    for j in range(n - 1, -1, -1):
        rest = factor[n, j]
        for k in range(j + 1, n):
            rest -= factor[k, j] * coefficients[k]
        coefficients[j] = rest / factor[j, j]
        intercept -= coefficients[j] * means[j]
    return intercept


@kernel
def predict(rows: Array, coefficients: Array, intercept: float) -> tuple[Array, bool]:
    """The predictions, and whether all are numbers."""
    result, whole = np.empty(len(rows)), True
    for r in range(len(rows)):
        total = intercept
        for j in range(len(coefficients)):
            total += coefficients[j] * rows[r, j]
        result[r] = total
        whole &= not np.isnan(total)
    return result, whole


@kernel
def shapley(rows: Array, background: Array, coefficients: Array) -> Array:
    """Each coefficient times the feature's distance from its background mean."""
    n = len(coefficients)
    means = np.zeros(n)
    for r in range(len(background)):
        for j in range(n):
            means[j] += np.float64(background[r, j]) - background[0, j]  # exact for a static feature
    for j in range(n):
        means[j] = background[0, j] + means[j] / len(background)
    result = np.empty(rows.shape)
    for r in range(len(rows)):
        for j in range(n):
            result[r, j] = coefficients[j] * (rows[r, j] - means[j])
    return result
