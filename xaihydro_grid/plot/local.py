"""Why one prediction came out as it did: waterfalls and LIME bars."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from ..labels import axes
from ..models.links import LINKS
from . import labels
from .colors import BLUE, INK, RED
from .panels import legend, name_rows, new_axes, zero_line
from .sampling import groups_as_features, row_dims, take

ADEQUATE_R2 = 0.5  # xaiHydro's threshold for a local surrogate
_METHODS = {
    "shap": ("SHAP", "SHAP()"),
    "breakdown": ("Break-down", "BreakDown()"),
    "integrated_gradients": ("Integrated gradients", "IntegratedGradients()"),
}


def waterfall(
    cube: xr.Dataset, *, method: str | None = None, ax: Axes | None = None, max_features: int = 12
) -> BarContainer:
    """From the background's mean to one prediction, feature by feature, and on to the observed value.

    Parameters
    ----------
    cube
        A cube narrowed to one cell and time.
    method
        ``"shap"``, ``"breakdown"`` or ``"integrated_gradients"``; by default the first that the cube holds.
    ax
        The axes to draw on.
    max_features
        With more features than this, each driver gets one bar for all its lags and windows. Any that are
        still beyond it, the weakest, share one bar.

    Returns
    -------
    BarContainer
        The features' bars. What the model leaves unexplained is a further, hatched bar.
    """
    method = method or next((name for name in _METHODS if name in cube), "shap")
    if method not in _METHODS:
        raise ValueError(f"method= is one of {', '.join(map(repr, _METHODS))}, not {method!r}.")
    title, maker = _METHODS[method]
    optional = ["feature_value", "observed", "prediction", f"{method}_order"]
    data = take(cube, maker, [method, f"{method}_base"], optional)
    row = _one_row(groups_as_features(data, method), method)
    if "lag" in row.dims:
        row = row.sum("lag", skipna=False, keep_attrs=True)
    values, base = row[method].values.astype(float), float(row[f"{method}_base"])
    settings, drivers = _settings(row), np.array(axes.drivers(row))
    is_summed = len(values) > max_features and len(set(drivers)) < len(values)
    if is_summed:
        members = {str(name): np.flatnonzero(drivers == name) for name in dict.fromkeys(drivers)}
        settings = [
            f"{name} ({len(own)} features)" if len(own) > 1 else settings[own[0]]
            for name, own in members.items()
        ]
        values = np.array([values[own].sum() for own in members.values()])
    order = np.argsort(-abs(values), kind="stable")[:max_features]
    if f"{method}_order" in row and not is_summed:
        order = order[np.argsort(row[f"{method}_order"].values[order])]
    names, steps = [settings[k] for k in order], values[order]
    if len(order) < len(values):
        names, steps = [*names, f"{len(values) - len(order)} more"], np.r_[steps, values.sum() - steps.sum()]
    ends = base + steps.cumsum()

    ax = new_axes(ax, (7, 2.3 + 0.36 * len(steps)))
    bars = _signed_bars(ax, steps, left=ends - steps)
    ax.vlines(ends[:-1], np.arange(len(steps) - 1) + 0.3, np.arange(1, len(steps)) - 0.3, color="0.4", lw=0.7)
    marks = [
        ("baseline" if method == "integrated_gradients" else "background mean", base, ":"),
        ("predicted", ends[-1], "--"),
    ]
    observed, notes = float(row.get("observed", np.nan)), []
    link = row[method].attrs.get("link", "identity")
    with np.errstate(divide="ignore", invalid="ignore"):
        linked = float(LINKS[link].forward(np.array(observed)))
    if np.isfinite(linked):
        rest = linked - ends[-1]
        hatched = ax.barh(
            len(steps), rest, 0.6, ends[-1], facecolor="white", edgecolor="0.4", hatch="////", lw=0.7
        )
        _label_bars(ax, hatched)
        names, marks = [*names, "unexplained"], [*marks, ("observed", linked, "-")]
    if link != "identity":
        outcome = f"Predicted {labels.number(float(LINKS[link].inverse(ends[-1])))}"
        outcome += f", observed {labels.number(observed)}" if np.isfinite(observed) else ""
        notes = [f"{outcome}; drawn on the {link} scale"]
    lines = [
        ax.axvline(x, color=INK, ls=style, lw=0.9, zorder=0.8, label=f"{name} {labels.number(x)}")
        for name, x, style in marks
    ]
    name_rows(ax, names)
    ax.set_xlabel(labels.with_units("Prediction", row[method].attrs.get("units")))
    legend(ax, lines, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4, columnspacing=1)
    labels.describe(ax, title, row, row[method], *notes, labels.memory(cube) * ("feature_value" in row))
    return bars


def lime(cube: xr.Dataset, *, ax: Axes | None = None, max_features: int = 12) -> BarContainer:
    """One row's local surrogate, with its R² and effective sample size.

    The bars are slopes times the features' standard deviations, so that they can be compared.

    Parameters
    ----------
    cube, ax
        As for :func:`waterfall`.
    max_features
        How many of the features that the surrogate kept to show, the strongest first.
    """
    row = _one_row(
        take(cube, "LIME()", ["lime_effect", "lime_r2"], ["lime_ess", "feature_value"]), "lime_effect"
    )
    values, r2 = row["lime_effect"].values, float(row["lime_r2"])
    order = np.argsort(-abs(values), kind="stable")[: min(max_features, max(np.count_nonzero(values), 1))]
    ax = new_axes(ax, (7, 1.7 + 0.36 * len(order)))
    bars = _signed_bars(ax, values[order], left=0)
    zero_line(ax.axvline)
    name_rows(ax, [_settings(row)[k] for k in order])
    ax.set_xlabel(
        labels.with_units("Effect of one standard deviation", row["lime_effect"].attrs.get("units"))
    )
    fit = f"Local R² = {r2:.2f}" + (f" (below {ADEQUATE_R2}: a poor fit)" if r2 < ADEQUATE_R2 else "")
    samples = f"{float(row['lime_ess']):,.0f} effective samples" if "lime_ess" in row else ""
    labels.describe(ax, "LIME", row, row["lime_effect"], fit, samples)
    return bars


def _one_row(data: xr.Dataset, name: str) -> xr.Dataset:
    if "feature" not in data.dims:
        raise ValueError("This figure compares the features. Pass the cube without selecting one.")
    if many := [str(dim) for dim in row_dims(data[name]) if data.sizes[dim] != 1]:
        choice = ", ".join(f"{dim}=..." for dim in many)
        raise ValueError(f"This figure explains one prediction. Choose it with cube.sel({choice}).")
    row = data.squeeze(row_dims(data[name])).compute()
    if row[name].isnull().all():
        raise ValueError(
            f"{name!r} is empty at {labels.selection(row) or 'this row'}: a predictor is missing, or the row "
            "was not explained (see cube.status). Choose another."
        )
    return row.drop_attrs(deep=False)


def _settings(row: xr.Dataset) -> list[str]:
    """Each feature's name, with its value in this row."""
    if "feature_value" not in row:
        return axes.features(row)
    parts = zip(axes.features(row), row["feature_value"].values, axes.feature_units(row), strict=True)
    return [f"{name} = {labels.number(x)} {labels.pretty_units(units)}".strip() for name, x, units in parts]


def _signed_bars(ax: Axes, widths: np.ndarray, left: np.ndarray | float) -> BarContainer:
    bars = ax.barh(np.arange(len(widths)), widths, 0.6, left, color=np.where(widths > 0, RED, BLUE))
    _label_bars(ax, bars)
    ax.use_sticky_edges = False
    ax.margins(x=0.16)
    return bars


def _label_bars(ax: Axes, bars: BarContainer) -> None:
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
    ax.bar_label(bars, [labels.number(bar.get_width(), "+") for bar in bars], padding=3, size=8, bbox=backing)
