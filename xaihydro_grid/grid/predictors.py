"""From variables to one (time, ..., feature) array."""

import json
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr
from dask.base import tokenize

from ..labels import axes, baselines
from ..labels.align import align_variables
from ..labels.cf import labelled_as_meant
from ..labels.dates import written_dates
from ..labels.drivers import driver_of
from ..labels.missing import allows_extremes
from ..labels.series import Seasons
from ..labels.time import time_steps
from .blocks import Blocks
from .cells import extremes_of, label_inputs
from .inputs import VETTED
from .stacking import Preparation, Unstacked, chosen_variables, list_features, stack_features

Variables = xr.Dataset | xr.DataArray | Sequence[xr.DataArray] | Mapping[str, xr.DataArray]
Names = bool | str | Sequence[str]


def predictors(
    data: Variables,
    *,
    lags: Mapping[str, int | Sequence[int]] | None = None,
    rolling: Mapping[str, Mapping[int, str | Sequence[str]]] | None = None,
    anomalies: Names = False,
    detrend: Names = False,
    baseline: slice | None = None,
    drivers: Mapping[str, str | Sequence[str]] | None = None,
    dim: Hashable | None = None,
) -> xr.DataArray:
    """Stack variables, their lags and their rolling windows into one array of features.

    Parameters
    ----------
    data : Dataset, or list or dict of DataArrays
        The variables, which may come from different files. Static fields are broadcast over time.
    lags : dict, optional
        ``{"rain": [1, 2]}`` adds ``rain_lag1`` and ``rain_lag2``. One number is that lag alone:
        ``{"rain": 30}`` adds only ``rain_lag30``, and ``{"rain": range(1, 31)}`` adds all 30. Lags follow
        the time labels, so they are NaN after a gap.
    rolling : dict, optional
        ``{"rain": {7: "sum"}}`` adds ``rain_sum7``, over the 7 steps that end at each time. The statistics
        are sum, mean, min and max.
    anomalies, detrend : bool or list of str
        Remove the seasonal cycle, or the least-squares line, from all variables or from those named,
        before lags and windows are taken. See `anomalies`.
    baseline : slice, optional
        The period that anomalies refer to, such as ``slice("1991", "2020")``. By default the whole record.
    drivers : dict, optional
        ``{"radiation": ["rsds", "rlds"]}`` makes those variables, with their lags and windows, one driver.
        Any other variable is a driver by itself.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    DataArray
        ``(time, ..., feature)``, lazy if any input is. The feature axis carries ``driver``,
        ``feature_units``, ``feature_reach``, the time steps that a feature looks back, and
        ``feature_baseline``, which says what was removed from it.
    """
    named = _named(data, dim)
    aligned = align_variables(named, dim)
    arrays = {name: aligned[name] for name in named}
    time = axes.time_dim(
        max(arrays.values(), key=lambda a: dim in a.dims or axes.find_time(a) is not None), dim
    )
    varying = [name for name, array in arrays.items() if time in array.dims]
    labels = next(array[time] for array in aligned.values() if time in array.dims)
    features = list_features(arrays, varying, lags or {}, rolling or {}, labels)
    seasonal, detrended = (
        chosen_variables("anomalies", anomalies, varying),
        chosen_variables("detrend", detrend, varying),
    )
    if baseline is not None and not seasonal:
        raise ValueError("baseline is the period of anomalies, but none are taken. Add anomalies=True.")
    in_period = baselines.in_baseline(labels, baseline)
    dtype = np.result_type(np.float32, *(array.dtype for array in arrays.values()))
    preparation = Preparation(
        features,
        time_steps(labels),
        Seasons.of(labels) if seasonal else None,
        seasonal,
        detrended,
        in_period,
        dtype,
        [name for name, array in arrays.items() if allows_extremes(array)],
    )

    fullest = max(aligned.values(), key=lambda array: array.ndim - (time in array.dims))
    cells = [d for d in fullest.dims if d != time]
    cell_bytes = labels.size * (len(arrays) + len(features)) * dtype.itemsize
    blocks = Blocks.of(time, [*(arrays[name] for name in varying), *arrays.values()], cells, cell_bytes)
    inputs = Unstacked(
        {name: array.variable for name, array in arrays.items()},
        label_inputs(fullest, cells),
        {name: extremes_of(array.variable) for name, array in arrays.items() if name not in varying},
    )
    results = blocks.map(stack_features, preparation, inputs)
    values = blocks.take(results, "features", {time: labels.size, "feature": len(features)}, dtype)

    # A scalar left by selecting one place or time gives way, and a height of 2 m is not true of all features.
    given = [c for array in reversed(aligned.values()) for c in array.coords.values()]
    coordinates = {
        c.name: c.variable
        for c in sorted(given, key=lambda c: c.ndim)
        if c.ndim or not (c.name in values.dims or axes.is_vertical(c))
    }
    coordinates |= {
        "feature": xr.Variable("feature", np.array([f.name for f in features], object)),
        "driver": xr.Variable("feature", driver_of([f.driver for f in features], drivers)),
        "feature_units": xr.Variable(
            "feature", np.array([axes.units(arrays[f.driver]) for f in features], object)
        ),
        "feature_reach": xr.Variable("feature", [f.reach for f in features]),
        baselines.COORDINATE: _baselines(arrays, preparation, labels),
    }
    if vetted := [f.name for f in features if f.driver in preparation.ranged or f.driver not in varying]:
        coordinates["feature"].attrs[VETTED] = json.dumps(vetted)
    attrs = {
        key: ", ".join(names) for key, names in (("anomalies", seasonal), ("detrended", detrended)) if names
    }
    return xr.DataArray(values, coordinates, name="predictors", attrs=attrs)


def anomalies(
    data: xr.DataArray,
    *,
    seasonal: bool = True,
    detrend: bool = False,
    baseline: slice | None = None,
    dim: Hashable | None = None,
) -> xr.DataArray:
    """Remove the seasonal cycle or the linear trend from a variable, such as the target.

    The cycle is each cell's mean for the calendar month. For daily and finer data, it is the mean over the
    31 days around the date, at the same hour. If those days have data on only one side, as at the start of
    a masked season, a line through them is used instead. A trend is fitted jointly with the cycle.

    Parameters
    ----------
    data : DataArray
    seasonal, detrend : bool
        Whether to remove the seasonal cycle, and the least-squares line.
    baseline : slice, optional
        The period whose cycle is removed, such as ``slice("1991", "2020")``. By default the whole record.
        A trend is always that of the whole record.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    DataArray
    """
    if not isinstance(data, xr.DataArray):
        raise TypeError(
            f"anomalies takes one DataArray, not a {type(data).__name__}. "
            "For several variables, use predictors(anomalies=True)."
        )
    stacked = predictors(
        {str(data.name): data}, anomalies=seasonal, detrend=detrend, baseline=baseline, dim=dim
    )
    attrs = {
        "long_name": f"{data.attrs.get('long_name', data.name or '')} anomaly".strip(),
        "units": axes.units(data),
        baselines.ATTRIBUTE: stacked[baselines.COORDINATE].item(),
    }
    result = stacked.isel(feature=0, drop=True).rename(data.name).drop_attrs(deep=False).assign_attrs(attrs)
    result.encoding = stacked[baselines.COORDINATE].encoding
    return result


def _baselines(
    arrays: Mapping[str, xr.DataArray], preparation: Preparation, time: xr.DataArray
) -> xr.Variable:
    """What is removed from each feature, here or by `anomalies` before, and from which data it is taken."""
    texts, sources = {}, []
    for name, array in arrays.items():
        seasonal, detrended = name in preparation.seasonal, name in preparation.detrended
        if seasonal or detrended:
            texts[name] = str(
                baselines.Baseline.of(seasonal, detrended, time, preparation.baseline | (not seasonal))
            )
            sources.append(tokenize(array.data))
        else:
            texts[name] = baselines.marked(array)
            sources += [array.encoding[baselines.SOURCE]] if baselines.SOURCE in array.encoding else []
    labels = np.array([texts[feature.driver] for feature in preparation.features], object)
    return xr.Variable(
        "feature", labels, encoding={baselines.SOURCE: tokenize(sorted(sources))} if sources else {}
    )


def _named(data: Variables, dim: Hashable | None) -> dict[str, xr.DataArray]:
    if isinstance(data, xr.Dataset):
        data = labelled_as_meant(data, "The Dataset", dim)
        pointed_at = {v.attrs.get(key) for v in data.variables.values() for key in ("bounds", "grid_mapping")}
        helpers = [
            name
            for name, v in data.data_vars.items()
            if name in pointed_at
            or axes.is_grid_mapping(v)
            or str(name).endswith(("_bnds", "_bounds"))
            or (v.ndim == 1 and written_dates(v))
        ]
        data = dict(data.set_coords(helpers).data_vars)  # type: ignore[arg-type]
    if not isinstance(data, Mapping):
        arrays = [data] if isinstance(data, xr.DataArray) else list(data)
        names = [getattr(array, "name", None) for array in arrays]
        if None in names or len(set(names)) < len(names):
            raise ValueError(
                f"Each variable must be a DataArray with a name of its own, not {names}. Pass a dict."
            )
        data = dict(zip(names, arrays, strict=True))  # type: ignore[arg-type]
    if not data:
        raise ValueError("There are no variables to make predictors from.")
    if stacked := [name for name, array in data.items() if "feature" in getattr(array, "dims", ())]:
        raise ValueError(
            f"{stacked[0]!r} already has a 'feature' dimension, so it can be used as X as it is."
        )
    return {str(name): array for name, array in data.items()}
