"""Values that a file marks as missing in ways that xarray does not act on."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.utils import key_split
from netCDF4 import default_fillvals

from ..kernels.jit import Array
from ..kernels.rows import FILLS, HUGE

_LIMITS = ("valid_range", "valid_min", "valid_max")
_FILLS = ("_FillValue", "missing_value")
#: The dask tasks of changes such as ``-=``, after which xarray still keeps the file's encoding.
_ARITHMETIC = {"add", "sub", "subtract", "mul", "multiply", "truediv", "divide", "pow", "power"}


def masked(array: xr.DataArray) -> xr.DataArray:
    """With NaN wherever netCDF4 would mask: outside the valid range, and at the default fill value.

    A valid range describes stored values, so it holds only for an array that is still as it was read.
    """
    if array.dtype.kind not in "iuf":
        return array
    is_read = "dtype" in array.encoding
    low, high = _limits(array) if is_read else (None, None)
    fills = list(_fills(array, is_read))
    if low is None and high is None and not fills:
        return array
    values = array.variable.to_base_variable()
    tests = [values == fill for fill in fills]
    outside = [values < low] if low is not None else []
    outside += [values > high] if high is not None else []
    attrs = {key: value for key, value in array.attrs.items() if key not in (*_LIMITS, *_FILLS)}
    if outside and not _was_changed(array, outside[0] | outside[-1]):
        tests += outside
        attrs |= {key: limit for key, limit in (("valid_min", low), ("valid_max", high)) if limit is not None}
    bad = xr.Variable((), False)
    for test in tests:
        bad = bad | test
    result = array.copy(
        deep=False, data=values.data if bad.chunks is None and not bad.any() else values.where(~bad).data
    )
    result.attrs = attrs
    result.encoding = {
        k: array.encoding[k] for k in ("grid_mapping", "cell_measures", "coordinates") if k in array.encoding
    }
    return result


def allows_extremes(array: xr.DataArray) -> bool:
    """Whether a variable's valid range takes in values that would otherwise pass for fill values."""
    limits = [each for key in _LIMITS for each in np.ravel(array.attrs.get(key, [])) if _is_number(each)]
    return any(limit <= max(each for each in FILLS if each < 0) or limit >= HUGE for limit in limits)


def _limits(array: xr.DataArray) -> tuple[Any, Any]:
    """The lowest and highest valid values, unpacked as the data were."""
    ends = [array.attrs.get("valid_min"), array.attrs.get("valid_max")]
    if np.size(array.attrs.get("valid_range", [])) == 2:
        ends = list(np.ravel(array.attrs["valid_range"]))
    low, high = (None if end is None else _unpacked(np.ravel(end), array) for end in ends)
    is_flipped = np.ravel(array.encoding.get("scale_factor", 1))[0] < 0
    return (high, low) if is_flipped else (low, high)


def _fills(array: xr.DataArray, is_read: bool) -> Iterator[Any]:
    encoding = array.encoding
    for key in _FILLS:  # still attributes, if the file was opened without masking
        yield from (value for value in np.ravel(array.attrs.get(key, [])) if _is_number(value))
    if not is_read:
        return
    if "_Unsigned" in encoding:  # xarray converts only the _FillValue
        yield from (
            _unpacked(np.ravel(value), array) for value in np.ravel(encoding.get("missing_value", []))
        )
    stored = np.dtype(encoding["dtype"])
    is_netcdf = "original_shape" in encoding
    if is_netcdf and stored.itemsize > 1 and "_FillValue" not in {**encoding, **array.attrs}:
        with suppress(KeyError):
            yield _unpacked(np.array([default_fillvals[stored.str[1:]]], stored), array)


def _is_number(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "iuf" and not np.isnan(value)


def _unpacked(value: Array, array: xr.DataArray) -> Any:
    """An attribute's value after the very arithmetic that the data went through. None if it is no number."""
    encoding, stored = array.encoding, np.dtype(array.encoding["dtype"])
    if value.size != 1 or not _is_number(value[0]):
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        cast = value.astype(stored)
        if cast[0] == value[0]:
            is_unsigned = stored.kind == "i" and str(encoding.get("_Unsigned")).lower() == "true"
            value = cast.view(cast.dtype.str.replace("i", "u")) if is_unsigned else cast
        elif value.dtype.kind == "f":  # no stored value can equal it, so it is in the data's own units
            return value.astype(array.dtype if array.dtype.kind == "f" else float)[0]
        if "scale_factor" in encoding or "add_offset" in encoding:
            value = value.astype(array.dtype)
            value *= np.ravel(encoding.get("scale_factor", 1))[0]
            value += np.ravel(encoding.get("add_offset", 0))[0]
    return value[0]


def _was_changed(array: xr.DataArray, outside: xr.Variable) -> bool:
    """Whether values were converted in place, as from K to °C, which would put good ones out of range."""
    if array.chunks is not None:
        return not _ARITHMETIC.isdisjoint(map(key_split, array.data.dask.layers))
    source = str(array.encoding.get("source", ""))
    if not outside.any() or not Path(source).is_file():
        return False
    point = array[np.unravel_index(np.argmax(outside.values), array.shape)]
    with suppress(OSError, TypeError, ValueError), xr.open_dataset(source) as file:
        # The file has this very value, though perhaps under another name or label.
        place = {
            dim: point[dim].values
            for dim, index in file.indexes.items()
            if dim in point.coords and point[dim].values[()] in index
        }
        alike = [
            each
            for each in file.sel(place).data_vars.values()
            if each.encoding.get("original_shape") == array.encoding.get("original_shape")
        ]
        return bool(alike) and not any((each == point.item()).any() for each in alike)
    return False
