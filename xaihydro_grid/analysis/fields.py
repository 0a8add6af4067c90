"""What the analyses share: taking a field from a cube, and labelling a result."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from ..grid.axes import Labelled

#: The attributes that still hold after a reduction. Packing and valid ranges do not.
_INHERITED = ("units", "long_name", "background", "link", "estimate", "loss", "grid_mapping")
ATTRIBUTIONS = ("shap", "breakdown")


def field(data: Labelled, names: tuple[str, ...] = ATTRIBUTIONS) -> xr.DataArray:
    """A DataArray as it is, or the first of ``names`` that a cube holds."""
    if isinstance(data, xr.DataArray):
        return data
    if not isinstance(data, xr.Dataset):
        raise TypeError(f"Expected a cube or a DataArray, not {type(data).__name__}.")
    for name in names:
        if name in data:
            return data[name]
    raise ValueError(
        f"The cube has no {' or '.join(map(repr, names))}, only {', '.join(map(str, data.data_vars))}. "
        "Add the method to explain(), or pass one variable."
    )


def title(data: xr.DataArray) -> str:
    return str(data.attrs.get("long_name", data.name or "values"))


def labelled(result: xr.DataArray, source: xr.DataArray, name: Hashable, **attrs: Any) -> xr.DataArray:
    """``result``, named, with ``attrs`` and those of its source that still hold."""
    result = result.rename(name)
    result.attrs = {key: source.attrs[key] for key in _INHERITED if key in source.attrs} | attrs
    result.encoding = {}
    return result


def require_dim(data: xr.DataArray, dim: str) -> None:
    if dim not in data.dims:
        raise ValueError(
            f"{data.name or 'The array'} has no {dim!r} dimension, only {', '.join(map(str, data.dims))}. "
            "Pass a cube, or one of its variables that has it."
        )


def drop_axis(data: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Without the coordinates that lie along ``dim``."""
    return data.drop_vars([name for name, coordinate in data.coords.items() if dim in coordinate.dims])


def whole(data: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """With a short dimension in one chunk."""
    return data if data.chunks is None else data.chunk({dim: -1})
