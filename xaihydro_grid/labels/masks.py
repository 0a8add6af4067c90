"""Put a mask, a weight or any other field that goes with the data on their cells and times."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from . import axes
from .align import align_cells, checked, static_if_lone
from .cf import labelled_as_meant
from .pairing import pair
from .time import label


def on_labels(
    field: xr.DataArray,
    like: axes.Labelled,
    *,
    what: str,
    of: str = "the data",
    dim: Hashable | None = None,
    absent: Any = None,
    static: bool = False,
    keep: tuple[Hashable, ...] = (),
) -> xr.Variable:
    """``field`` along some or all of the dimensions of ``like``, named and ordered as its labels are.

    A field with one time step is static. It may reach beyond the cells and times of ``like``, but another
    grid or time step is refused. Nothing is computed.

    Parameters
    ----------
    what, of : str
        The names of the two in errors.
    dim : str, optional
        The time dimension, if the metadata do not identify it.
    absent : optional
        The value at times that the field lacks, such as False for a mask. By default they are refused.
    static : bool
        Refuse a field that varies in time.
    keep : tuple of str
        Dimensions of the field's own, which stay as they are.
    """
    if not isinstance(field, xr.DataArray):
        raise TypeError(f"{what} must be a DataArray on the cells of {of}, not {type(field).__name__}.")
    like = labelled_as_meant(like, of, dim)  # type: ignore[type-var]
    field = static_if_lone(checked(field, what, dim), dim)
    own, time = axes.time_of(field, dim), axes.time_of(like, dim)
    if own is not None and (static or time is None):
        raise ValueError(f"{what} varies in time. Select one time of it, or mask the data with where().")
    field = align_cells(field, like, what=what, of=of, dim=dim, subset=False, keep=keep)
    variable = field.variable.to_base_variable()
    if own is None:
        return variable
    found = pair(like[time], field[own], of, what, lists=True)
    if (found < 0).all() or (absent is None and (found < 0).any()):
        raise ValueError(
            f"{what} has no value for {label(like[time], int(np.argmin(found)))}: it runs from "
            f"{label(field[own], 0)} to {label(field[own], -1)}. Give it for the times of {of}."
        )
    if not np.array_equal(found, np.arange(field.sizes[own])):
        variable = variable.isel({own: np.maximum(found, 0)})
    if (found < 0).any():
        variable = variable.where(xr.Variable([own], found >= 0), absent)
    return xr.Variable([time if each == own else each for each in variable.dims], variable.data)
