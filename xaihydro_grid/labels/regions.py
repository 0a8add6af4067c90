"""Labels that put cells into regions, however they are written."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from . import axes
from .drivers import with_common_codes
from .masks import on_labels

#: The shares that regions have of a cell add up to 1, but for rounding.
_WHOLE = 1.02


class Regions(NamedTuple):
    names: np.ndarray
    #: Each cell's position among the names, or -1 outside all regions.
    codes: xr.DataArray


def categories(data: xr.DataArray) -> dict[str, float]:
    """The code of each class of a categorical field; empty for any other."""
    attrs = data.attrs
    names = (
        json.loads(attrs["categories"]) if "categories" in attrs else attrs.get("flag_meanings", "").split()
    )
    return dict(zip(names, np.atleast_1d(attrs.get("flag_values", [])), strict=False))


def is_stack(labels: xr.DataArray, like: xr.DataArray) -> bool:
    """Whether the labels are a mask for each region."""
    return "region" in labels.dims and "region" not in like.dims


def stack_names(masks: xr.DataArray) -> np.ndarray:
    """regionmask numbers its masks, and names them in other coordinates."""
    own = (
        masks[name]
        for name in ("names", "abbrevs")
        if name in masks.coords and masks[name].dims == ("region",)
    )
    names = next((each for each in own if len(set(each.values)) == each.size), None)
    return masks["region"].values if names is None else np.array(axes.as_text(names.values), object)


def on_cells(labels: xr.DataArray, like: xr.DataArray, what: str) -> xr.Variable:
    """Labels, masks or weights on the cells of ``like``."""
    keep = ("region",) * (isinstance(labels, xr.DataArray) and is_stack(labels, like))
    return on_labels(labels, like, what=what, static=True, keep=keep)


def numbered(labels: xr.DataArray, like: xr.DataArray, what: str) -> tuple[np.ndarray, xr.Variable]:
    """The regions' names, and each cell's position among them or -1.

    The labels are names, whole numbers, booleans, CF flags, or masks along ``region`` that do not overlap.
    Of masks that hold shares of cells, the largest wins.
    Flags and booleans tell their names, so they stay lazy. Other lazy labels are read now.
    """
    labels = with_common_codes(labels) if isinstance(labels, xr.DataArray) else labels
    placed = on_cells(labels, like, what)
    if is_stack(labels, like):
        masks = placed.compute().fillna(0).astype(float).clip(0, 1).transpose("region", ...)
        if (masks.sum("region") > _WHOLE).any():
            raise ValueError(f"The regions of {what} overlap, but a cell can be in only one.")
        codes = np.where(masks.any("region"), masks.values.argmax(axis=0), -1)
        return stack_names(labels), xr.Variable(masks.dims[1:], codes)
    if classes := categories(labels):
        codes = xr.apply_ufunc(
            _positions,
            placed,
            kwargs={"flags": [*classes.values()]},
            dask="parallelized",
            output_dtypes=[int],
        )
        return np.array(list(classes), object), codes
    if placed.dtype == bool:
        return np.array([False, True]), placed.astype(int)
    values = placed.values.ravel()
    flat = pd.Series(axes.as_text(values) if values.dtype.kind == "S" else values)
    codes, names = pd.factorize(flat.replace("", None) if values.dtype.kind in "OSUT" else flat, sort=True)
    if names.dtype.kind == "f" and (np.asarray(names) % 1).any():
        raise ValueError(
            f"{what} must label cells with names or whole numbers, not fractions. Pass those as weights= "
            "to a fit, or as land_fraction= to a mean."
        )
    if not len(names):
        raise ValueError(f"The labels of {what} put no cell in any region.")
    names = np.asarray(names, int if names.dtype.kind == "f" else None)
    return names, xr.Variable(placed.dims, codes.reshape(placed.shape))


def _positions(values: np.ndarray, flags: list[float]) -> np.ndarray:
    return pd.Index(flags).get_indexer(values.ravel()).reshape(values.shape)


def read_regions(labels: xr.DataArray, like: xr.DataArray, what: str) -> Regions:
    """The regions that hold any cell. Lazy labels are read now."""
    names, placed = numbered(labels, like, what)
    codes = placed.values
    used = np.unique(codes[codes >= 0])
    if not len(used):
        raise ValueError(f"The labels of {what} put no cell in any region.")
    codes = np.where(codes >= 0, np.searchsorted(used, codes), -1).astype(np.int32)
    own = {name: c.variable for name, c in like.coords.items() if c.ndim and set(c.dims) <= set(placed.dims)}
    return Regions(
        names[used].astype(object if names.dtype.kind in "OSUT" else names.dtype),
        xr.DataArray(codes, own, placed.dims),
    )
