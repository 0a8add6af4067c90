"""The residual panel: what the model gets wrong, and whether the errors have a pattern."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..labels import axes
from ..labels.time import time_steps
from . import labels
from .colors import BLUE, INK
from .panels import tidy, zero_line
from .sampling import area_weights, quantiles, sample, take
from .sections import Section
from .timeaxis import label_time

_MAX_DOTS, _MAX_LAG = 5000, 24


def cells_to_sample(steps: int) -> int:
    return int(np.clip(1_000_000 // steps, 10, 400))


def residuals(
    cube: xr.Dataset, *, ax: Sequence[Axes] | np.ndarray | None = None, area: xr.DataArray | None = None
) -> np.ndarray:
    """Residuals against the prediction and over time, their distribution and their autocorrelation.

    Parameters
    ----------
    cube
        A cube with residuals, or any selection of one. Of a large region, up to 400 random cells are shown.
    ax
        Four axes.
    area
        As for :func:`ale`.

    Returns
    -------
    numpy.ndarray
        The four axes.
    """
    data = take(cube, "Residuals()", ["residual", "observed"])
    if ax is not None and np.size(np.array(ax, object)) != 4:
        raise ValueError("The residual panel needs four axes as ax=, such as plt.subplots(2, 2) gives.")
    size = cells_to_sample(data.sizes[axes.time_dim(data["residual"])])
    return draw_residuals(sample(data, "residual", size, weights=area_weights(cube, area)), ax)


def draw_residuals(cells: xr.Dataset, ax: Sequence[Axes] | np.ndarray | None = None) -> np.ndarray:
    cells = cells.sortby(axes.time_dim(cells))
    time, units = cells[axes.time_dim(cells)], cells["residual"].attrs.get("units")
    errors, weights = cells["residual"].values.astype(float), cells["weight"].values
    known = np.isfinite(errors)
    if ax is None:
        figure, ax = plt.subplots(2, 2, figsize=(8.4, 6), layout="constrained")
        words = ["Observed minus predicted", labels.selection(cells) or cells.attrs["note"]]
        figure.suptitle(labels.literal(": ".join(filter(None, words))), fontsize=11)
    scatter, series, histogram, lags = panels = np.array(ax, object).ravel()
    residual = labels.with_units("Residual", units)

    shown = np.random.default_rng(0).permutation(np.flatnonzero(known))[:_MAX_DOTS]
    predicted = (cells["observed"].values - errors).flat[shown]
    scatter.scatter(predicted, errors.flat[shown], 6, color=BLUE, alpha=0.35, lw=0, rasterized=True)
    scatter.set(xlabel=labels.with_units("Prediction", units), ylabel=residual)

    stride = _over_time(series, cells, time)
    series.set_ylabel(residual)

    span = np.quantile(errors[known], [0.001, 0.999], method="nearest")
    share = np.broadcast_to(weights[:, None], errors.shape)[known]
    histogram.hist(errors[known], 41, range=tuple(span), weights=100 * share / share.sum(), color=BLUE)
    histogram.set(xlabel=residual, ylabel="Share of rows (%)")

    correlations = _autocorrelation(errors, np.asarray(time_steps(time)))
    low, median, high = quantiles(correlations, weights, [0.25, 0.5, 0.75])
    lags.bar(np.arange(len(median)) + 1, median, 0.7, color=BLUE)
    lags.vlines(np.arange(len(median)) + 1, low, high, color=INK, lw=0.8)
    noise = 1.96 / np.sqrt(np.median(known.sum(axis=1)))
    lags.axhspan(-noise, noise, color="0.88", zorder=0)
    lags.set(xlabel="Lag (time steps)", ylabel="Correlation")
    lags.xaxis.get_major_locator().set_params(integer=True)

    region = len(errors) > 1
    averaged = [f"{stride}-step"] * (stride > 1) + ["regional"] * region
    titles = [
        ("Against the prediction", ""),
        ("Over time", f"{' '.join(averaged)} means".capitalize() if averaged else ""),
        ("Distribution", ""),
        ("Autocorrelation", "Quartiles of cells; " * region + "grey: white noise"),
    ]
    for panel, (title, note) in zip(panels, titles, strict=True):
        zero_line(panel.axvline if panel is histogram else panel.axhline)
        tidy(panel)
        labels.set_title(panel, title, note or " ")
    return panels


def _over_time(ax: Axes, cells: xr.Dataset, time: xr.DataArray) -> int:
    """Draw the regional mean as a Hovmöller plot of one band would; give the steps that a point averages."""
    one_band = xr.DataArray(np.zeros(cells.sizes["sample"]), dims="sample")
    section = Section(time, one_band, cells["weight"], {}, max_steps=400)
    section.add(cells["residual"], {})
    ax.plot(section.middles, section.mean(cells["residual"]).values[0], color=BLUE, lw=0.8)
    label_time(ax.xaxis, time, ticks=6)
    return section.stride


def _autocorrelation(errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each cell's correlation at each lag, from the pairs that are truly that many steps apart."""
    centred = np.ma.masked_invalid(errors) - np.nanmean(errors, axis=1, keepdims=True)
    result = []
    for lag in range(1, min(_MAX_LAG, max(len(steps) // 4, 1)) + 1):
        _, later, earlier = np.intersect1d(steps, steps + lag, return_indices=True)
        products = centred[:, later] * centred[:, earlier]
        covariance = products.sum(axis=1) / np.ma.masked_equal(products.count(axis=1), 0)
        result.append(np.ma.filled(covariance / centred.var(axis=1), np.nan))
    return np.transpose(result)
