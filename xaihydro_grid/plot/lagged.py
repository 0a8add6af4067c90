"""Contribution against lag: how far back the model looks."""

from itertools import pairwise

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..analysis.fields import field
from ..labels import axes
from ..labels.features import lags_of
from . import labels
from .panels import legend, new_axes, tidy, zero_line
from .sampling import area_weights, is_grouped, row_dims

_MOST_TICKS = 20


def lags(
    cube: xr.Dataset, *, signed: bool | None = None, ax: Axes | None = None, area: xr.DataArray | None = None
) -> list[Line2D]:
    """Each lagged variable's contribution, against the number of time steps before the prediction.

    Parameters
    ----------
    cube
        A cube with integrated gradients, or else SHAP or break-down values of lagged features; or any
        selection of one. Rolling windows are left out.
    signed
        Whether to draw the contributions or their sizes. By default one row keeps its signs, and many rows,
        whose signs would cancel, give their mean size.
    ax, area
        As for :func:`ale`.

    Returns
    -------
    list of Line2D
        One for each variable.
    """
    values = field(cube, ("integrated_gradients", "shap", "breakdown"))
    is_binned = "lag" in values.dims
    if is_binned and "feature" not in values.dims:
        values = values.expand_dims("feature")
    if is_grouped(values.to_dataset(name="values"), "values"):
        raise ValueError("Grouped SHAP values do not tell lags apart. Explain with SHAP() without groups=.")
    by_variable = {} if is_binned else lags_of(axes.features(values))
    if not is_binned and not by_variable:
        raise ValueError(
            "The cube has no lagged features. Add some with predictors(lags=...); "
            "for a model with memory, explain with IntegratedGradients()."
        )
    weights, rows = area_weights(values, area), row_dims(values)
    weights = xr.DataArray(1) if weights is None else weights.fillna(0)
    summaries = {
        "size": abs(values).weighted(weights).mean(rows).variable,
        "signed": values.weighted(weights).mean(rows).variable,
        "count": values.count(rows).max().variable,
    }
    size, signed_mean, count = xr.Dataset(summaries).compute().values()
    if not count:
        raise ValueError(f"{values.name!r} is empty here. Choose rows that were explained (see cube.status).")
    signed = bool(count == 1) if signed is None else signed
    drawn, ax = (signed_mean if signed else size).transpose("feature", ...).values, new_axes(ax)
    curves = {name: (list(columns), drawn[list(columns.values())]) for name, columns in by_variable.items()}
    if is_binned:  # static attributes have no part
        curves = {
            name: (list(range(len(y))), y)
            for name, y in zip(axes.features(values), drawn, strict=True)
            if y.any()
        }
    lines = [
        ax.plot(x, y, marker="o" * (len(x) < 40), ms=3, label=labels.literal(name))[0]
        for name, (x, y) in curves.items()
    ]
    zero_line(ax.axhline)
    what = (
        "Contribution" if count == 1 else "Mean contribution" if signed else "Mean size of the contribution"
    )
    ax.set(xlabel="Lag (time steps)", ylabel=labels.with_units(what, values.attrs.get("units")))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if is_binned:
        _label_bins(ax, values)
    tidy(ax)
    legend(ax, lines, loc="upper right", ncols=1)
    labels.describe(
        ax,
        "Contribution by lag",
        values.to_dataset().drop_attrs(deep=False),
        values,
        f"{int(count):,} rows" * bool(count > 1),
    )
    return lines


def _label_bins(ax: Axes, values: xr.DataArray) -> None:
    """Bins are drawn evenly, so that each point is a sum that the eye can add to the others."""
    firsts = values.attrs["first_lags"].split()
    spans = {a: f"{a}–{int(b) - 1}" if int(b) - int(a) > 1 else a for a, b in pairwise(firsts)}
    names = [spans.get(str(lag), f"{lag}+") for lag in values["lag"].values]
    every = -(-len(names) // _MOST_TICKS)
    ax.set_xticks(
        range(0, len(names), every), names[::every], rotation=60, ha="right", rotation_mode="anchor"
    )
    ax.set_xlabel("Lag (time steps), summed in bins")
