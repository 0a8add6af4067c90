"""A cell's labels: they name it in errors, and key its random streams."""

import secrets
import zlib
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from ..kernels.rows import FILLS, HUGE, find_fill_value
from ..labels import axes
from ..labels.measures import is_area


class Label(NamedTuple):
    """A coordinate that tells cells apart."""

    name: str
    #: "latitude", "longitude", "level" or "other".
    role: str


Labels = Mapping[Label, Array]

_FILLS = np.array(FILLS, np.float32)


def recorded_seed(rng: Any) -> int:
    """Reduce any ``rng`` to one integer."""
    if rng is None:
        return secrets.randbits(32)
    if isinstance(rng, Integral):
        if not 0 <= int(rng) < 2**128:
            raise ValueError(f"rng must be a seed from 0 to 2**128, or a numpy Generator, not {rng}.")
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**32))


def text_key(text: str) -> int:
    return zlib.crc32(text.encode())


def label_inputs(data: xr.DataArray, cells: Iterable[Hashable]) -> dict[Label, xr.Variable]:
    """The coordinates that tell cells apart, as inputs of a block. A dimension with none gives positions.

    Scalars count, so that a cell keeps its streams when it is selected alone.
    """
    cells = set(cells)
    inputs: dict[Label, xr.Variable] = {}
    for name, coordinate in data.coords.items():
        if set(coordinate.dims) <= cells and not (
            axes.is_grid_mapping(coordinate) or is_area(coordinate) or axes.holds_dates(coordinate)
        ):
            role = "level" if axes.is_vertical(coordinate) else axes.position_role(coordinate) or "other"
            inputs[Label(str(name), role)] = coordinate.variable.to_base_variable()
    for dim in cells.difference(*(variable.dims for variable in inputs.values())):
        inputs[Label(str(dim), "other")] = xr.Variable([dim], np.arange(data.sizes[dim]))
    return dict(sorted(inputs.items()))


def cell_keys(labels: Labels, n_cells: int) -> Array:
    """One integer a cell, the same under any names, order, precision or longitude convention."""
    keys = np.zeros(n_cells, np.uint64)
    for (name, role), values in labels.items():
        if role == "level":  # one file has a height of 2 m and the next has none
            continue
        if role != "other":  # to about a kilometre, with the steps between any round coordinates
            values = np.floor(np.nan_to_num(values.astype(np.float32).astype(float)) % 360 * 128 + 0.3183) % (
                360 * 128
            )
        elif values.dtype.kind in "biuf":
            values = (values.astype(np.float32) if values.dtype.kind == "f" else values).astype(float) + 0.0
        else:
            values = values.astype(str).astype(object)
        keys += pd.util.hash_array(
            pd.util.hash_array(values) ^ np.uint64(text_key(name.lower() if role == "other" else role))
        )
    return keys


def cell_name(labels: Labels, cell: int) -> str:
    text = ", ".join(f"{label.name}={values[cell]!s}" for label, values in labels.items())
    return f"the cell at {text}" if text else "the only cell"


def failure(action: str, labels: Labels, cell: int, error: Exception) -> ValueError:
    return ValueError(f"{action} failed in {cell_name(labels, cell)}: {type(error).__name__}: {error}")


def extremes_of(field: xr.Variable) -> xr.Variable:
    """The lowest and the highest of a static field's values that are not customary fill values."""
    values = field.to_base_variable().astype(float)
    is_data = ~xr.DataArray(values).astype("f4").isin(_FILLS).variable & (abs(values) < np.inf)
    ends = [values.where(is_data, np.inf).min(), values.where(is_data, -np.inf).max()]
    return xr.Variable.concat(ends, "extreme")


def refuse_fill_values(name: str, values: Array, labels: Labels, extremes: Array | None = None) -> None:
    """Stop at a fill value in (cell, time) ``values``: a model would take it for data.

    A cell's one value of a static field is judged by the ``extremes`` of the whole field instead: a depth
    of −999 m is data if other depths reach a tenth of it.
    """
    if extremes is not None:
        is_near = np.where(values < 0, extremes[:, :1] <= values / 10, extremes[:, 1:] >= values / 1e3)
        is_constant = np.isinf(extremes[:, :1]) & (abs(values) < HUGE)
        values = np.where((is_near | is_constant) & np.isin(values.astype("f4"), _FILLS), 0, values)
    cell, value = find_fill_value(values)
    if cell >= 0:
        raise ValueError(
            f"{name!r} holds {value:.6g} in {cell_name(labels, cell)}, which looks like an undeclared fill "
            "value. Mask it with where(), or declare it in the file as _FillValue. If it is real, give the "
            "variable a valid_min or valid_max that takes it in."
        )
