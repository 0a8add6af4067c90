"""Linear models: least squares, predictions and Shapley values.

The *moments* of some rows are an array with a column for each feature and then the target. Its rows are
the sums of centred products (below the diagonal only), then the means, and then the count.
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
def _merge(centred: Array, means: Array, moments: Array) -> None:
    """Add (column, row) values, less their ``means``, to ``moments``. See Chan, Golub and LeVeque (1983)."""
    n, count = centred.shape
    share = count / (moments[-1, 0] + count)
    for i in range(n):
        for j in range(i + 1):
            product = 0.0
            for r in range(count):
                product += centred[i, r] * centred[j, r]
            apart = (means[i] - moments[n, i]) * (means[j] - moments[n, j])
            moments[i, j] += product + apart * share * moments[-1, 0]
    for i in range(n):
        moments[n, i] += share * (means[i] - moments[n, i])
    moments[-1, 0] += count


@kernel
def add_moments(rows: Array, target: Array, times: Array, trains: Array, moments: Array) -> None:
    """Add to each fold's ``moments`` the rows whose times are in its part of the mask ``trains``."""
    n = rows.shape[1]
    memory, means, chosen = np.empty((n + 1) * len(rows)), np.empty(n + 1), np.empty(len(rows), np.uint64)
    for fold in range(len(trains)):
        count = 0
        for row in range(len(rows)):
            chosen[count] = row
            count += trains[fold, times[row]]
        if not count:
            continue
        centred = memory[: (n + 1) * count].reshape(n + 1, count)
        for r in range(count):
            centred[n, r] = target[chosen[r]]
            for j in range(n):
                centred[j, r] = rows[chosen[r], j]
        for j in range(n + 1):
            means[j] = mean = _mean(centred[j])
            for r in range(count):
                centred[j, r] -= mean
        _merge(centred, means, moments[fold])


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
    terms, penalties = np.empty((len(moments), n + 1)), np.full(n, penalty)
    for fold in range(len(moments)):
        for j in range(len(least_spread)):
            penalties[j] = penalty * max(moments[fold, j, j] / moments[fold, -1, 0], least_spread[j] ** 2)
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
