"""Labels that put cells into regions, however they are written."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from . import axes
from .masks import on_labels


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


def read_regions(labels: xr.DataArray, like: xr.DataArray, what: str) -> Regions:
    """Names, whole numbers, CF flags, one mask, or masks along ``region``. Lazy labels are read now."""
    is_stack = "region" in labels.dims and "region" not in like.dims
    placed = xr.DataArray(
        on_labels(labels, like, what=what, of="X", static=True, keep=("region",) * is_stack).compute()
    )
    if is_stack:
        masks = placed.fillna(0).astype(bool).transpose("region", ...)
        if (masks.sum("region") > 1).any():
            raise ValueError(f"The regions of {what} overlap, but a cell can be in only one.")
        names = np.asarray(labels["names" if "names" in labels.coords else "region"].values)
        placed, codes = masks.any("region"), np.where(masks.any("region"), masks.values.argmax(axis=0), -1)
    else:
        names, codes = _numbered(placed.values, categories(labels), what)
    used = np.unique(codes[codes >= 0])
    if not len(used):
        raise ValueError(f"The labels of {what} put no cell in any region.")
    codes = np.where(codes >= 0, np.searchsorted(used, codes), -1).astype(np.int32)
    own = {name: c.variable for name, c in like.coords.items() if c.ndim and set(c.dims) <= set(placed.dims)}
    return Regions(
        names[used].astype(object if names.dtype.kind in "OSUT" else names.dtype),
        xr.DataArray(codes, own, placed.dims),
    )


def _numbered(values: np.ndarray, classes: dict[str, float], what: str) -> tuple[np.ndarray, np.ndarray]:
    flat = pd.Series(axes.as_text(values.ravel()) if values.dtype.kind == "S" else values.ravel())
    if classes:
        return np.array(list(classes), object), pd.Index(list(classes.values())).get_indexer(flat).reshape(
            values.shape
        )
    codes, names = pd.factorize(flat.replace("", None) if values.dtype.kind in "OSUT" else flat, sort=True)
    if names.dtype.kind == "f" and (np.asarray(names) % 1).any():
        raise ValueError(f"{what} must label cells with names or whole numbers, not fractions.")
    return np.asarray(names, int if names.dtype.kind == "f" else None), codes.reshape(values.shape)
