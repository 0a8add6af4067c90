"""Grids and accumulation for effect curves."""

import numpy as np

from .jit import Array, int64, kernel


@kernel
def quantile_edges(ordered: Array, n_edges: int) -> Array:
    """Distinct data values that cut each sorted (feature, row) series into even bins; NaN pads the rest.

    A value that fills more than a bin, as zero does for rain, is an edge itself, and the other
    edges are quantiles of the remaining rows. Plain quantiles would all collapse onto it.
    """
    edges = np.full((len(ordered), n_edges), np.nan)
    run = np.empty(ordered.shape[1] + 1, np.int64)  # where each distinct value starts
    for feature in range(len(ordered)):
        values = ordered[feature]
        n = n_runs = 0
        while n < len(values) and not np.isnan(values[n]):
            run[n_runs] = n
            n_runs += n == 0 or values[n] != values[n - 1]
            n += 1
        run[n_runs] = n
        n_bins = n_edges - 1
        free_bins, free_rows = n_bins, n
        for k in range(n_runs):
            if (run[k + 1] - run[k]) * n_bins > n:
                free_bins -= k > 0
                free_rows -= run[k + 1] - run[k]
        count = seen = 0
        quantile = 1
        for k in range(n_runs):
            is_heavy = (run[k + 1] - run[k]) * n_bins > n
            is_edge = is_heavy or k == 0 or n_runs <= n_edges
            if not is_heavy:
                seen += run[k + 1] - run[k]
                while seen * free_bins >= quantile * free_rows:
                    is_edge = True
                    quantile += 1
            if is_edge:
                edges[feature, count] = values[run[k]]
                count += 1
    return edges


@kernel
def upper_edges(rows: Array, edges: Array, is_class: Array) -> Array:
    """For each (row, feature), the first edge that is not below the value. NaN gets 0.

    The lowest of several amounts belongs to the first bin, so it gets 1.
    """
    result = np.zeros(rows.shape, np.int32)
    for r in range(len(rows)):
        for feature in range(rows.shape[1]):
            count = 0
            for k in range(edges.shape[1]):
                count += edges[feature, k] < rows[r, feature]
            is_amount = not (is_class[feature] | np.isnan(edges[feature, 1]) | np.isnan(rows[r, feature]))
            result[r, feature] = max(count, int64(is_amount))
    return result


@kernel
def accumulate(rows: Array, edges: Array, upper: Array, changes: Array) -> tuple[Array, Array]:
    """ALE curves and bin counts at the edges, from the rows' summed change across the bin that ends at each.

    A curve is linear between its edges, and has zero mean over the rows.
    """
    curves, counts, position = changes.copy(), np.zeros(edges.shape), np.zeros(edges.shape)
    for r in range(len(rows)):
        for feature in range(rows.shape[1]):
            if not np.isnan(rows[r, feature]):
                k = upper[r, feature]
                counts[feature, k] += 1
                position[feature, k] += rows[r, feature] - edges[feature, k]
    for feature in range(len(edges)):
        curve, count, edge = curves[feature], counts[feature], edges[feature]
        curve[0], total, n = 0.0, 0.0, count[0]
        for k in range(1, len(edge)):
            if not np.isnan(edge[k]):
                rise = curve[k] / count[k]
                curve[k] = curve[k - 1] + rise
                total += count[k] * curve[k] + rise * position[feature, k] / (edge[k] - edge[k - 1])
                n += count[k]
        for k in range(len(edge)):
            curve[k] = np.nan if np.isnan(edge[k]) else curve[k] - total / n
            count[k] = np.nan if np.isnan(edge[k]) else count[k]
    return curves, counts


def max_correlation(rows: Array) -> Array:
    """Each feature's largest absolute Pearson correlation with another, over the complete rows."""
    complete = rows[~np.isnan(rows).any(axis=1)] if np.isnan(rows).any() else rows
    if len(complete) < 2:
        return np.full(rows.shape[1], np.nan)
    centred = np.subtract(complete, complete[0], dtype=float)  # a static feature is then exactly zero
    centred -= centred.mean(axis=0)
    products = centred.T @ centred
    scale = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    np.fill_diagonal(products, 0)
    return np.minimum(np.abs(products / scale / scale[:, None]).max(axis=0), 1)
