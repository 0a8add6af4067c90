"""Colour scales that readers with any colour vision can tell apart."""

import json
from dataclasses import dataclass, field

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import Colormap, ListedColormap, Normalize

# Okabe and Ito's colours, then three of Paul Tol's. Greys are kept for cells without a result.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#882255", "#999933"),
)
BLUE, RED, INK = "#2166AC", "#B2182B", "#222222"
UNDECIDED = "undecided"
_GREYS = {"no data": "#F2F2F2", UNDECIDED: "#505050"}
_EFFICIENCIES = {"nse", "kge", "climatology_skill"}
_ATTRIBUTIONS = {"shap", "shap_interaction", "breakdown", "lime", "residual", "ale"}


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
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> tuple[xr.DataArray, Scale]:
    """The numbers to paint for ``data``, and their scale."""
    codes, names = _categories(data)
    if not names:
        return data, _continuous(data, cmap, vmin, vmax)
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


def _continuous(
    data: xr.DataArray, cmap: str | Colormap | None, vmin: float | None, vmax: float | None
) -> Scale:
    values = data.values[np.isfinite(data.values)].astype(float)
    values = values if values.size else np.zeros(1)
    least, most = values.min(), values.max()
    # One river cell must not wash out the map. Arrows on the bar show that the ends were cut.
    low, high = np.quantile(values, 0.01, method="lower"), np.quantile(values, 0.99, method="higher")
    if low == high:
        low, high = least, most
    if vmin is None and data.name == "permutation_importance" and high > 0:
        vmin = 0  # what lies below is noise, not an effect of the other sign
    if (
        vmin is None
        and vmax is None
        and set(np.ravel(data.coords.get("metric", "")).tolist()) <= _EFFICIENCIES
    ):
        vmin, vmax, cmap = -1, 1, cmap or "RdBu"  # 1 is perfect, and a few cells may be at -200
    signed = least < 0 and (most > 0 or data.name in _ATTRIBUTIONS) if vmin is None else vmin < 0
    if signed:
        reach = next((abs(limit) for limit in (vmax, vmin) if limit), max(-low, high))
        low, high = -reach, reach
    low, high = low if vmin is None else vmin, high if vmax is None else vmax
    if low >= high:
        if vmin is not None and vmax is not None:
            raise ValueError(f"vmin={vmin} is not below vmax={vmax}. Swap them, or leave one out.")
        low, high = (low, low + (abs(low) or 1)) if vmax is None else (high - (abs(high) or 1), high)
    extend = ("neither", "min", "max", "both")[int(least < low) + 2 * int(most > high)]
    default = "RdBu_r" if low == -high else "YlGnBu"
    return Scale(mpl.colormaps.get_cmap(default if cmap is None else cmap), Normalize(low, high), extend)
