"""From variables to one (time, ..., feature) array."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from dask.base import tokenize

from ..kernels.jit import Array
from ..labels import axes, baselines
from ..labels.align import align_variables
from ..labels.cf import labelled_as_meant
from ..labels.dates import written_dates
from ..labels.drivers import driver_of
from ..labels.missing import allows_extremes
from ..labels.series import STATISTICS, Seasons, departures, lagged, rolled
from ..labels.time import step_of, time_steps
from .blocks import Block, Blocks
from .cells import Label, extremes_of, label_inputs, refuse_fill_values
from .inputs import VETTED

Variables = xr.Dataset | xr.DataArray | Sequence[xr.DataArray] | Mapping[str, xr.DataArray]
Names = bool | str | Sequence[str]


@dataclass(frozen=True)
class _Feature:
    driver: str
    #: "", "lag" or one of STATISTICS.
    operation: str = ""
    steps: int = 0

    @property
    def name(self) -> str:
        return f"{self.driver}_{self.operation}{self.steps}" if self.operation else self.driver

    @property
    def reach(self) -> int:
        """How many time steps it looks back."""
        return self.steps - (self.operation in STATISTICS)


@dataclass(frozen=True, eq=False)
class _Preparation:
    features: Sequence[_Feature]
    steps: Array
    seasons: Seasons | None
    seasonal: Sequence[str]
    detrended: Sequence[str]
    baseline: Array
    dtype: Any
    #: The variables whose valid range takes in what would pass for fill values.
    ranged: Sequence[str]


class _Variables(NamedTuple):
    values: dict[str, Any]
    labels: dict[Label, Any]
    #: Of the static fields.
    extremes: dict[str, Any]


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
    features = _list_features(arrays, varying, lags or {}, rolling or {}, labels)
    seasonal, detrended = _chosen("anomalies", anomalies, varying), _chosen("detrend", detrend, varying)
    if baseline is not None and not seasonal:
        raise ValueError("baseline is the period of anomalies, but none are taken. Add anomalies=True.")
    in_period = baselines.in_baseline(labels, baseline)
    dtype = np.result_type(np.float32, *(array.dtype for array in arrays.values()))
    recipe = _Preparation(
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
    inputs = _Variables(
        {name: array.variable for name, array in arrays.items()},
        label_inputs(fullest, cells),
        {name: extremes_of(array.variable) for name, array in arrays.items() if name not in varying},
    )
    results = blocks.map(_stack_features, recipe, inputs)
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
        baselines.COORDINATE: _baselines(arrays, recipe, labels),
    }
    if vetted := [f.name for f in features if f.driver in recipe.ranged or f.driver not in varying]:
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


def _baselines(arrays: Mapping[str, xr.DataArray], recipe: _Preparation, time: xr.DataArray) -> xr.Variable:
    """What is removed from each feature, here or by `anomalies` before, and from which data it is taken."""
    texts, sources = {}, []
    for name, array in arrays.items():
        seasonal, detrended = name in recipe.seasonal, name in recipe.detrended
        if seasonal or detrended:
            texts[name] = str(
                baselines.Baseline.of(seasonal, detrended, time, recipe.baseline | (not seasonal))
            )
            sources.append(tokenize(array.data))
        else:
            texts[name] = baselines.marked(array)
            sources += [array.encoding[baselines.SOURCE]] if baselines.SOURCE in array.encoding else []
    labels = np.array([texts[feature.driver] for feature in recipe.features], object)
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


def _chosen(option: str, names: Names | Iterable[str], varying: list[str]) -> list[str]:
    if isinstance(names, bool) or names is None:
        return varying if names else []
    listed = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in listed if name not in varying]:
        raise ValueError(
            f"{option} names {unknown[0]!r}, but the variables that vary in time are {', '.join(varying)}."
        )
    return listed


def _list_features(
    names: Iterable[str],
    varying: list[str],
    lags: Mapping[str, Any],
    rolling: Mapping[str, Any],
    time: xr.DataArray,
) -> list[_Feature]:
    _chosen("lags", lags, varying)
    _chosen("rolling", rolling, varying)
    features = []
    for name in names:
        if not isinstance(windows := rolling.get(name, {}), Mapping):
            raise ValueError(f'rolling for {name!r} must map windows to statistics, as in {{7: "sum"}}.')
        wanted = [("lag", lag) for lag in np.atleast_1d(lags.get(name, [])).tolist() if lag != 0]
        for window, statistics in windows.items():
            for statistic in np.atleast_1d(statistics).tolist():
                if statistic not in STATISTICS:
                    raise ValueError(
                        f"rolling for {name!r} asks for {statistic!r}; choose from {', '.join(STATISTICS)}."
                    )
                wanted.append((statistic, window))
        for operation, steps in wanted:
            if not isinstance(steps, Integral) or not 0 < int(steps) < time.size + (operation != "lag"):
                raise ValueError(
                    f"The {operation} of {name!r} over {steps!r} steps needs a whole number from 1 to "
                    f"within the record's {time.size}."
                )
        features += [
            _Feature(name),
            *(_Feature(name, operation, int(steps)) for operation, steps in dict.fromkeys(wanted)),
        ]
    all_names = [feature.name for feature in features]
    if repeated := [name for name in all_names if all_names.count(name) > 1]:
        raise ValueError(f"Two features would be called {repeated[0]!r}. Rename that variable.")
    if len(features) > len(list(names)) and np.mean(np.diff(time_steps(time)) == 1) < 0.25:
        raise ValueError(
            f"Lags need a regular time step, but few times are {step_of(time)} apart. Resample the data."
        )
    return features


def _stack_features(recipe: _Preparation, block: Block[_Variables]) -> dict[str, Array]:
    steps, series = recipe.steps, {}
    for name in dict.fromkeys(feature.driver for feature in recipe.features):
        values = np.array(block.inputs.values[name].reshape(block.n_cells, -1), recipe.dtype, order="C")
        if name not in recipe.ranged:  # now, before a mean hides them
            refuse_fill_values(name, values, block.inputs.labels, block.inputs.extremes.get(name))
        values[np.isinf(values)] = np.nan
        if name in recipe.seasonal or name in recipe.detrended:
            seasons = (
                recipe.seasons if recipe.seasons and name in recipe.seasonal else Seasons.none(len(steps))
            )
            baseline = recipe.baseline | (name not in recipe.seasonal)
            values = departures(values, steps, seasons, name in recipe.detrended, baseline)
        series[name] = values
    stacked = np.empty((len(values), len(steps), len(recipe.features)), recipe.dtype)
    for column, feature in enumerate(recipe.features):
        values = series[feature.driver]
        if feature.operation == "lag":
            values = lagged(values, steps, feature.steps)
        elif feature.operation:
            values = rolled(values, steps, feature.steps, feature.operation)
        stacked[..., column] = values
    return {"features": stacked}
