"""Linear models: least squares, predictions and Shapley values.

The *moments* of some rows are an array with a column for each feature and then the target. Its rows are
the sums of centred products (below the diagonal only), then the means, the total weight, and the count.
"""

import numpy as np

from .jit import Array, kernel, summing_kernel

#: A feature that the others determine this closely makes the normal equations unsafe.
_MIN_OWN_VARIANCE = 1e-7
#: One row is too short for vector instructions, so this many are taken end to end.
_ROWS_AS_ONE = 16
_WEIGHT, _COUNT = -2, -1


@summing_kernel
def _merge(columns: Array, weights: Array, moments: Array) -> None:
    """Add (column, row) values to ``moments``, overwriting them. See Chan et al. (1983)."""
    (n, count), weight, means = columns.shape, weights.sum(), np.empty(len(columns))
    for i in range(n):
        first, total = columns[i, 0], 0.0
        for r in range(count):
            total += weights[r] * (columns[i, r] - first)  # so that a constant's mean is exactly itself
        means[i] = mean = first + total / weight
        for r in range(count):
            columns[i, r] -= mean
    share = weight / (moments[_WEIGHT, 0] + weight)
    for i in range(n):
        for j in range(i + 1):
            product = 0.0
            for r in range(count):
                product += weights[r] * columns[i, r] * columns[j, r]
            apart = (means[i] - moments[n, i]) * (means[j] - moments[n, j])
            moments[i, j] += product + apart * share * moments[_WEIGHT, 0]
    for i in range(n):
        moments[n, i] += share * (means[i] - moments[n, i])
    moments[_WEIGHT, 0] += weight


@kernel
def add_moments(
    rows: Array, target: Array, times: Array, weights: Array, trains: Array, moments: Array
) -> None:
    """Add rows to each fold's ``moments``, as often as ``trains`` counts them. ``weights`` may be empty."""
    n = rows.shape[1]
    memory, chosen, own = np.empty((n + 1) * len(rows)), np.empty(len(rows), np.uint64), np.empty(len(rows))
    for fold in range(len(trains)):
        count = repeated = 0
        for row in range(len(rows)):
            repeats = trains[fold, times[row]]
            chosen[count], own[count] = row, repeats * (weights[row] if len(weights) else 1.0)
            count, repeated = count + (repeats > 0), repeated + repeats
        columns = memory[: (n + 1) * count].reshape(n + 1, count)
        for r in range(count):
            columns[n, r] = target[chosen[r]]
            for j in range(n):
                columns[j, r] = rows[chosen[r], j]
        if count:
            _merge(columns, own[:count], moments[fold])
            moments[fold, _COUNT, 0] += repeated


@kernel
def _solve_fold(moments: Array, penalties: Array, coefficients: Array) -> float:
    """Fill ``coefficients`` and return the intercept."""
    n = len(coefficients)
    factor = np.zeros((n + 1, n))  # Cholesky's; its last row is the forward solution
    for i in range(n + 1):
        for j in range(min(i + 1, n)):
            rest = moments[i, j] + penalties[j] * (i == j)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if i != j:
                factor[i, j] = rest / factor[j, j]
            elif moments[i, j] == 0:
                factor[i, j] = 1.0
            elif rest > _MIN_OWN_VARIANCE * moments[i, j]:
                factor[i, j] = np.sqrt(rest)
            else:
                return np.nan
    intercept = float(moments[n + 1, n])
    for j in range(n - 1, -1, -1):
        rest = factor[n, j]
        for k in range(j + 1, n):
            rest -= factor[k, j] * coefficients[k]
        coefficients[j] = rest / factor[j, j]
        intercept -= coefficients[j] * moments[n + 1, j]
    return intercept


@kernel
def solve(moments: Array, penalty: float, least_spread: Array) -> Array:
    """Each fold's ridge coefficients, and then its intercept, which is NaN if the features are collinear.

    Unless ``least_spread`` is empty, the penalty is on standardised coefficients.
    """
    n = moments.shape[2] - 1
    terms, penalties = np.empty((len(moments), n + 1)), np.empty(n)
    for fold in range(len(moments)):
        weight = moments[fold, _WEIGHT, 0]
        penalties[:] = penalty * weight / moments[fold, _COUNT, 0]  # as if the weights had a mean of one
        for j in range(len(least_spread)):
            penalties[j] *= max(moments[fold, j, j] / weight, least_spread[j] ** 2)
        terms[fold, n] = _solve_fold(moments[fold], penalties, terms[fold, :n])
    return terms


@summing_kernel
def predict(rows: Array, coefficients: Array, intercept: float) -> tuple[Array, bool]:
    """The predictions, and whether all are numbers."""
    result, whole = np.empty(len(rows)), True
    for r in range(len(rows)):
        total = intercept
        for j in range(rows.shape[1]):
            total += coefficients[j] * rows[r, j]
        result[r] = total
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
def shapley(rows: Array, background: Array, coefficients: Array) -> Array:
    """Each coefficient times the feature's distance from its background mean."""
    slopes, means = _repeated(coefficients), _repeated(_column_means(background))
    values, result = rows.ravel(), np.empty(rows.size)
    for start in range(0, len(values), len(slopes)):
        for k in range(min(len(slopes), len(values) - start)):
            result[np.uint64(start + k)] = slopes[k] * (values[np.uint64(start + k)] - means[k])
    return result.reshape(rows.shape)
