"""Contribution against lag: how far back the model looks."""

import re

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..analysis.fields import field
from ..labels import axes
from . import labels
from .panels import legend, new_axes, tidy, zero_line
from .sampling import area_weights, row_dims


def lags(
    cube: xr.Dataset, *, signed: bool | None = None, ax: Axes | None = None, area: xr.DataArray | None = None
) -> list[Line2D]:
    """Each lagged variable's contribution, against the number of time steps before the prediction.

    Parameters
    ----------
    cube
        A cube with SHAP (else break-down) values, or any selection of one. Rolling windows are left out.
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
    values = field(cube, ("shap", "breakdown"))
    by_variable = _lags_of(axes.features(values))
    weights, rows = area_weights(values, area), row_dims(values)
    size, signed_sum, count = (
        xr.Dataset(
            {
                name: each.weighted(xr.DataArray(1) if weights is None else weights.fillna(0))
                .mean(rows)
                .variable
                for name, each in {"size": abs(values), "signed": values}.items()
            }
            | {"count": values.count(rows).max().variable}
        )
        .compute()
        .values()
    )
    if not count:
        raise ValueError(f"{values.name!r} is empty here. Choose rows that were explained (see cube.status).")
    signed = bool(count == 1) if signed is None else signed
    drawn, ax = (signed_sum if signed else size).values, new_axes(ax)
    lines = [
        ax.plot(
            list(columns),
            drawn[list(columns.values())],
            marker="o" * (len(columns) < 40),
            ms=3,
            label=labels.literal(name),
        )[0]
        for name, columns in by_variable.items()
    ]
    zero_line(ax.axhline)
    what = (
        "Contribution" if count == 1 else "Mean contribution" if signed else "Mean size of the contribution"
    )
    ax.set(xlabel="Lag (time steps)", ylabel=labels.with_units(what, values.attrs.get("units")))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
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


def _lags_of(features: list[str]) -> dict[str, dict[int, int]]:
    """For each lagged variable, the column of each of its lags, in order."""
    found: dict[str, dict[int, int]] = {}
    for column, feature in enumerate(features):
        if match := re.fullmatch(r"(.+)_lag(\d+)", feature):
            found.setdefault(match[1], {0: features.index(match[1])} if match[1] in features else {})[
                int(match[2])
            ] = column
    if not found:
        raise ValueError("The cube has no lagged features. Add some with predictors(lags=...).")
    return {name: dict(sorted(columns.items())) for name, columns in found.items()}
