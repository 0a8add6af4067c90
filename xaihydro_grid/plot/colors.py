"""Colour scales that readers with any colour vision can tell apart."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, then three of Paul Tol's. Greys are kept for cells without a result.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#882255", "#999933"),
)
BLUE, RED, INK = "#2166AC", "#B2182B", "#222222"
UNDECIDED = "undecided"
_GREYS = {"no data": "#F2F2F2", UNDECIDED: "#505050"}
_EFFICIENCIES = {"nse", "kge", "climatology_skill"}
#: Effects, whose colours are centred on zero even if all are negative.
_ATTRIBUTIONS = {
    *("shap", "shap_interaction", "breakdown", "lime", "lime_effect", "integrated_gradients"),
    *("residual", "ale", "sensitivity", "contribution", "change", "trend"),
}
_EXTENDS = ("neither", "min", "max", "both")
Levels = int | Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Scale:
    """How numbers become colours. With ``categories``, the numbers are positions in that list."""

    cmap: Colormap
    norm: Normalize
    extend: str = "neither"
    categories: list[str] = field(default_factory=list)


def color_scale(
    data: xr.DataArray,
    *,
    cmap: str | Colormap | list[str] | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    levels: Levels | None = None,
    norm: Normalize | None = None,
    extend: str | None = None,
    seen: xr.Variable | None = None,
) -> tuple[xr.DataArray, Scale]:
    """The numbers to paint for ``data``, and their scale, which spans the values that are ``seen``."""
    if extend not in (None, *_EXTENDS):
        raise ValueError(f"extend= is one of {', '.join(_EXTENDS)}, not {extend!r}.")
    if norm is not None and any(each is not None for each in (vmin, vmax, levels)):
        raise ValueError(
            "norm= sets the whole scale. Give it the limits, and leave out vmin=, vmax= and levels=."
        )
    cmap = ListedColormap(cmap) if isinstance(cmap, list) else cmap
    codes, names = _categories(data)
    if not names:
        shown = data if seen is None else data.where(seen)
        values = shown.values[np.isfinite(shown.values)].astype(float)
        values = values if values.size else np.zeros(1)
        if norm is None:
            norm, own = _linear(data, values, vmin, vmax)
            norm = norm if levels is None else _stepped(levels, norm, vmin is not None and vmax is not None)
        else:
            norm, own = _scaled(norm, values), None
        return data, _continuous(values, norm, cmap or own, extend)
    if levels is not None or norm is not None:
        raise ValueError(
            f"{data.name!r} holds categories, which get a colour each. Leave out levels= and norm=."
        )
    if len(names) > len(PALETTE):
        codes, names = _most_common(codes, names)
    usual = [_GREYS.get(name, color) for name, color in zip(names, PALETTE, strict=False)]
    colors = usual if cmap is None else _spread(mpl.colormaps.get_cmap(cmap), len(names))
    scale = Scale(ListedColormap(colors), Normalize(-0.5, len(names) - 0.5), categories=names)
    return data.copy(data=np.where(codes < 0, np.nan, codes).reshape(data.shape)), scale


def _spread(cmap: Colormap, count: int) -> np.ndarray:
    return cmap(np.arange(count) if cmap.N <= 20 else np.linspace(0, 1, count))


def _categories(data: xr.DataArray) -> tuple[np.ndarray, list[str]]:
    """Each value's position among the categories (-1 if empty) and their names; no names for a quantity."""
    values = data.values.ravel()
    if values.dtype == bool:
        return values.astype(int), ["no", "yes"]
    if values.dtype.kind in "OUT":
        codes, labels = pd.factorize(values.astype(object), sort=True)
        return codes, [str(label) for label in labels]
    if "flag_values" in data.attrs and "flag_meanings" in data.attrs:
        flags = np.atleast_1d(data.attrs["flag_values"]).astype(float)
        codes = pd.Index(flags).get_indexer(values.astype(float))
        if np.isnan(values[codes < 0]).all():  # a mean of flags keeps their attributes, but is a quantity
            meanings = [word.replace("_", " ") for word in data.attrs["flag_meanings"].split()]
            return codes, json.loads(data.attrs.get("categories", "[]")) or meanings
    return values, []


def _most_common(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Drop the categories that never occur, and join the rarest if the colours still run out."""
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    present = np.count_nonzero(counts)
    kept = np.sort(np.argsort(-counts)[: max(present, 1) if present <= len(PALETTE) else len(PALETTE) - 1])
    position = np.full(len(names), len(kept))
    position[kept] = np.arange(len(kept))
    rest = [f"{present - len(kept)} others"] if present > len(kept) else []
    return np.where(codes < 0, -1, position[codes]), [names[k] for k in kept] + rest


def _linear(
    data: xr.DataArray, values: np.ndarray, vmin: float | None, vmax: float | None
) -> tuple[Normalize, str | None]:
    """The default limits, and the colour map if the quantity has one of its own."""
    cmap = None
    least, most = values.min(), values.max()
    # One river cell must not wash out the map. Arrows on the bar show that the ends were cut.
    low, high = np.quantile(values, 0.01, method="lower"), np.quantile(values, 0.99, method="higher")
    if low == high:
        low, high = least, most
    if vmin is None and data.name == "permutation_importance" and high > 0:
        vmin = 0  # what lies below is noise, not an effect of the other sign
    metrics = set(np.ravel(data.coords.get("metric", "")).tolist()) - {"residual_autocorrelation"}
    if vmin is None and vmax is None and metrics and metrics <= _EFFICIENCIES:
        vmin, vmax, cmap = -1, 1, "RdBu"  # 1 is perfect, and a few cells may be at -200
    signed = least < 0 and (most > 0 or data.name in _ATTRIBUTIONS) if vmin is None else vmin < 0
    if signed:
        reach = next((abs(limit) for limit in (vmax, vmin) if limit), max(-low, high))
        low, high = -reach, reach
    low, high = low if vmin is None else vmin, high if vmax is None else vmax
    if low >= high:
        if vmin is not None and vmax is not None:
            raise ValueError(f"vmin={vmin} is not below vmax={vmax}. Swap them, or leave one out.")
        low, high = (low, low + (abs(low) or 1)) if vmax is None else (high - (abs(high) or 1), high)
    return Normalize(low, high), cmap


def _stepped(levels: Levels, span: Normalize, is_fixed: bool) -> BoundaryNorm:
    """As in xarray, a number gives about so many round boundaries, or just so many between given limits."""
    edges = np.asarray(levels)
    if edges.ndim == 0 and edges.dtype.kind in "iu" and edges > 1:
        limits = float(span.vmin or 0), float(span.vmax or 0)
        rounded = MaxNLocator(int(edges) - 1, steps=[1, 2, 2.5, 5, 10]).tick_values(*limits)
        edges = np.linspace(*limits, int(edges)) if is_fixed else np.asarray(rounded)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise ValueError(
            f"levels= is a number of boundaries, from 2, or a rising list of them, not {levels!r}."
        )
    if not np.isfinite(edges).all():
        raise ValueError("levels= must be finite. For open ends, use extend=.")
    return BoundaryNorm(edges, len(edges) - 1)


def _scaled(norm: Normalize, values: np.ndarray) -> Normalize:
    """A norm without limits is copied, as each figure or panel gives it its own."""
    if not norm.scaled():
        norm = copy.deepcopy(norm)
        norm.autoscale_None(values)
    return norm


def _continuous(
    values: np.ndarray, norm: Normalize, cmap: str | Colormap | None, extend: str | None
) -> Scale:
    low, high = float(norm.vmin or 0), float(norm.vmax or 0)
    if extend is None and (extend := getattr(norm, "extend", "neither")) == "neither":
        extend = _EXTENDS[int(values.min() < low) + 2 * int(values.max() > high)]
    is_centred = low < 0 < high and (np.isclose(low, -high, atol=0) or hasattr(norm, "vcenter"))
    colors = mpl.colormaps.get_cmap(cmap or ("RdBu_r" if is_centred else "YlGnBu"))
    if isinstance(norm, BoundaryNorm) and norm.Ncmap == norm.N - 1 != colors.N:  # a colour for each step
        # On a centred scale, one arrow alone must not move white away from zero.
        below, above = (
            extend in (end, "both") or (is_centred and extend != "neither") for end in ("min", "max")
        )
        count = norm.Ncmap + below + above
        steps = colors(np.linspace(0, 1, count))
        colors = ListedColormap(steps[int(below) : count - above]).with_extremes(
            under=steps[0], over=steps[-1]
        )
    return Scale(colors, norm, str(extend))
