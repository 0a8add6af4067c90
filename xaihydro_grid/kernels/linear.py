"""Linear models: least squares, predictions and Shapley values, for (cell, row, feature) arrays.

Each cell's *terms* are its coefficients, and then its intercept.
"""

import numpy as np

from .jit import Array, kernel, summing_kernel

#: A feature that the others determine this closely makes the normal equations unsafe.
_MIN_OWN_VARIANCE = 1e-7
#: One row is too short for vector instructions, so this many are taken end to end.
_ROWS_AS_ONE = 16


@summing_kernel
def _mean(values: Array) -> float:
    first, total = np.float64(values[0]), 0.0
    for r in range(len(values)):
        total += values[r] - first  # so that the mean of a constant is exactly that constant
    return float(first + total / len(values))


@summing_kernel
def _solve_centred(centred: Array, means: Array, penalty: float, coefficients: Array) -> float:
    """Fill ``coefficients`` and return the intercept. ``centred`` is (feature, row), and then the target."""
    n, n_rows = len(coefficients), centred.shape[1]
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
def solve(rows: Array, target: Array, chosen: Array, penalty: float) -> Array:
    """Each cell's ridge fit to the ``chosen`` rows. Its intercept is NaN if the features are collinear."""
    (n_cells, _, n), n_rows = rows.shape, len(chosen)
    terms, centred, means = np.empty((n_cells, n + 1)), np.empty((n + 1, n_rows)), np.empty(n + 1)
    for cell in range(n_cells):
        for r in range(n_rows):
            row = np.uint64(chosen[r])
            centred[n, r] = target[cell, row]
            for j in range(n):
                centred[j, r] = rows[cell, row, j]
        for j in range(n + 1):
            means[j] = mean = _mean(centred[j])
            for r in range(n_rows):
                centred[j, r] -= mean
        terms[cell, n] = _solve_centred(centred, means, penalty, terms[cell, :n])
    return terms


@summing_kernel
def predict(rows: Array, terms: Array) -> tuple[Array, bool]:
    """The predictions, and whether all are numbers."""
    n_cells, n_rows, n = rows.shape
    result, whole = np.empty((n_cells, n_rows)), True
    for cell in range(n_cells):
        for r in range(n_rows):
            total = terms[cell, n]
            for j in range(n):
                total += terms[cell, j] * rows[cell, r, j]
            result[cell, r] = total
            whole &= not np.isnan(total)
    return result, whole


@kernel
def _repeated(row: Array) -> Array:
    result = np.empty((_ROWS_AS_ONE, len(row)))
    for r in range(_ROWS_AS_ONE):
        for j in range(len(row)):
            result[r, j] = row[j]
    return result.ravel()


@kernel
def _column_means(rows: Array) -> Array:
    """Distances from the first row are summed, so the mean of a static feature is exactly its value."""
    values, n = rows.ravel(), rows.shape[1]
    first, totals = _repeated(rows[0]), np.zeros(_ROWS_AS_ONE * n)
    for start in range(0, len(values), len(totals)):
        for k in range(min(len(totals), len(values) - start)):
            totals[k] += values[np.uint64(start + k)] - first[k]
    for start in range(n, len(totals), n):
        for j in range(n):
            totals[j] += totals[start + j]
    return first[:n] + totals[:n] / len(rows)


@kernel
def shapley(rows: Array, background: Array, terms: Array) -> Array:
    """Each coefficient times the feature's distance from its background mean, rounded to the rows' type."""
    n_cells, n_rows, n = rows.shape
    result, span = np.empty((n_cells, n_rows * n), rows.dtype), _ROWS_AS_ONE * n
    for cell in range(n_cells):
        slopes, means = _repeated(terms[cell, :n]), _repeated(_column_means(background[cell]))
        values, out = rows[cell].ravel(), result[cell]
        for start in range(0, len(values), span):
            for k in range(min(span, len(values) - start)):
                out[np.uint64(start + k)] = slopes[k] * (values[np.uint64(start + k)] - means[k])
    return result.reshape(rows.shape)
