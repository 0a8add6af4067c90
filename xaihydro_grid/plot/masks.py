"""Boolean fields that mark some cells of a figure."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from ..labels.align import align_cells, static_if_lone
from ..labels.cf import as_meant
from .layout import Layout


def mask_on(mask: xr.DataArray, data: xr.DataArray, cells: Sequence[Hashable], name: str) -> xr.Variable:
    """A mask on the cells and panels of ``data``."""
    if not isinstance(mask, xr.DataArray):
        raise TypeError(f"{name}= must be a boolean DataArray, not a {type(mask).__name__}.")
    mask = static_if_lone(as_meant(mask, f"{name}="))
    for dim in set(mask.dims) & set(data.coords) - set(cells):
        if not np.isin(data[dim], mask[dim]).all():
            raise ValueError(
                f"{name}= lacks some labels of {dim!r} that the field has. Select the same in both."
            )
        mask = mask.sel({dim: data[dim].values})
    mask = align_cells(
        mask, data, what=f"{name}=", subset=False, keep=tuple(d for d in data.dims if d not in cells)
    )
    return Layout().fit(mask.rename(name), data.dims).variable.set_dims(data.sizes)


def as_mask(loaded: xr.Dataset, name: str) -> xr.Variable:
    if name not in loaded:
        return xr.zeros_like(loaded["data"].variable, dtype=bool)
    mask = loaded[name].variable.astype(float).fillna(0).transpose(*loaded["data"].dims)
    if not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"{name}= holds values other than true and false. Compare first, as in field < 0.05."
        )
    return mask == 1
