"""What the analyses share: taking fields from a cube, working along one axis, and labelling a result."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..labels.axes import Labelled, holds_dates
from ..labels.cf import as_meant, labelled_as_meant
from ..labels.missing import masked
from ..labels.roles import AMOUNTS, role_of, with_usual_names
from ..labels.time import require_known_periods

ATTRIBUTIONS = ("shap", "breakdown", "contribution")
#: The attributes that still hold after a reduction. Packing and valid ranges do not.
_INHERITED = ("units", "long_name", "background", "link", "estimate", "loss", "grid_mapping")
#: Those by which a method that was given a ``name=`` is found.
_NAMING = ("method_name", "usual_names")


def field(data: Labelled, names: tuple[str, ...] = ATTRIBUTIONS) -> xr.DataArray:
    """A DataArray, or the first of ``names`` that a cube holds, as it was meant."""
    if isinstance(data, xr.DataArray):
        return as_meant(data)
    if not isinstance(data, xr.Dataset):
        raise TypeError(f"Expected a cube or a DataArray, not {type(data).__name__}.")
    data = with_usual_names(data)
    for name in names:
        if name in data:
            return masked(labelled_as_meant(data)[name])
    raise ValueError(
        f"The cube has no {names[0]!r}, only {', '.join(map(str, data.data_vars))}. "
        "Add the method to explain(), or pass one variable."
    )


def attributions(data: Labelled, *others: str) -> xr.DataArray:
    """Like `field`, but a cube's integrated gradients serve too, summed over their lags."""
    values = field(data, (*ATTRIBUTIONS, "integrated_gradients", *others))
    if isinstance(data, xr.Dataset) and "lag" in values.dims and values.name == "integrated_gradients":
        return labelled(values.sum("lag", skipna=False), values, values.name)
    return values


def amounts(data: Labelled, dims: Sequence[Hashable]) -> dict[Hashable, xr.DataArray]:
    """The variables that can be averaged along ``dims``.

    A cube's series are limited to the rows that were explained, so that their means can be compared.
    """
    if not isinstance(data, xr.Dataset):
        values = field(data)
        return {values.name: values}
    found = {
        name: values
        for name, values in as_meant(data).data_vars.items()
        if set(dims) <= set(values.dims) and values.dtype.kind in "fiub" and role_of(values) in AMOUNTS
    }
    if not found:
        raise ValueError(
            f"None of {', '.join(map(str, data.data_vars))} is an amount along {', '.join(map(str, dims))}. "
            "Add SHAP to explain(), or pass one variable."
        )
    if "prediction" in (usual := with_usual_names(xr.Dataset(found))):
        explained = usual["prediction"].notnull()
        found |= {
            name: found[name].where(explained) for name in ("observed", "feature_value") if name in found
        }
    return found


def title(data: xr.DataArray) -> str:
    return str(data.attrs.get("long_name", data.name or "values"))


def labelled(result: xr.DataArray, source: xr.DataArray, name: Hashable, **attrs: Any) -> xr.DataArray:
    """``result``, named, with ``attrs`` and those of its source that still hold. None removes one."""
    result = result.rename(name)
    kept = _INHERITED + _NAMING * (name == source.name)
    attrs = {key: source.attrs.get(key) for key in kept} | attrs
    result.attrs = {key: value for key, value in attrs.items() if value is not None}
    result.encoding = {}
    return result


def require_dim(data: xr.DataArray, dim: Hashable) -> None:
    if dim not in data.dims:
        raise ValueError(
            f"{data.name or 'The array'} has no {dim!r} dimension, only ({', '.join(map(str, data.dims))}). "
            "Pass a variable that has it."
        )


def periods_of(time: xr.DataArray, freq: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the periods, such as ``"YS-OCT"``, that the times span, and each time's period."""
    if not holds_dates(time):
        raise ValueError(
            f"{time.name!r} holds plain numbers, so it has no periods of {freq!r}. Give it dates."
        )
    require_known_periods(time)
    counts = (
        xr.DataArray(np.ones(time.size), {"time": time.values}).sortby("time").resample(time=freq).count()
    )
    periods = np.repeat(np.arange(counts.size), counts.fillna(0).values.astype(int))
    return counts["time"].values, periods[np.argsort(np.argsort(time.values))]


def drop_axis(data: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Without the coordinates that lie along ``dim``."""
    return data.drop_vars([name for name, coordinate in data.coords.items() if dim in coordinate.dims])


def whole(data: xr.DataArray, *dims: Hashable) -> xr.DataArray:
    """With some dimensions in one chunk. Unlike ``chunk``, it leaves the labels in memory."""
    if data.chunks is None:
        return data
    return data.copy(data=data.variable.chunk(dict.fromkeys(dims, -1)).data, deep=False)


def along(
    function: Callable[..., Any],
    *arrays: xr.DataArray,
    dim: Hashable,
    dtypes: Sequence[Any],
    new: Mapping[Hashable, Any] | None = None,
    **options: Any,
) -> Any:
    """Lazily apply a function that replaces the last axis, ``dim``, by nothing or by the labelled ``new``."""
    new = new or {}
    result = xr.apply_ufunc(
        function,
        *(drop_axis(array, dim) for array in arrays),
        kwargs=options,
        input_core_dims=[[dim]] * len(arrays),
        output_core_dims=[list(new)] * len(dtypes),
        dask="parallelized",
        output_dtypes=list(dtypes),
        dask_gufunc_kwargs={"output_sizes": {name: len(labels) for name, labels in new.items()}},
        keep_attrs="override",
    )
    return result.assign_coords(new) if new else result
