"""The features that `predictors` is asked for, and the work that makes them in one block."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels.series import STATISTICS, Seasons, departures, lagged, rolled
from ..labels.time import step_of, time_steps
from .cells import Label, refuse_fill_values
from .tasks import Block


@dataclass(frozen=True)
class Feature:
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
class Preparation:
    """All of a ``predictors`` call but its arrays."""

    features: Sequence[Feature]
    steps: Array
    seasons: Seasons | None
    seasonal: Sequence[str]
    detrended: Sequence[str]
    baseline: Array
    dtype: Any
    #: The variables whose valid range takes in what would pass for fill values.
    ranged: Sequence[str]


class Unstacked(NamedTuple):
    values: dict[str, Any]
    labels: dict[Label, Any]
    #: Of the static fields.
    extremes: dict[str, Any]


def chosen_variables(option: str, names: bool | str | Iterable[str], varying: list[str]) -> list[str]:
    if isinstance(names, bool | np.bool_) or names is None:
        return varying if names else []
    listed = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in listed if name not in varying]:
        raise ValueError(
            f"{option} names {unknown[0]!r}, but the variables that vary in time are {', '.join(varying)}."
        )
    return listed


def list_features(
    names: Iterable[str],
    varying: list[str],
    lags: Mapping[str, Any],
    rolling: Mapping[str, Any],
    time: xr.DataArray,
) -> list[Feature]:
    for option, given, example in (("lags", lags, "[1, 2]"), ("rolling", rolling, '{7: "sum"}')):
        if not isinstance(given, Mapping):
            raise ValueError(f'{option} must be a dict by variable, such as {{"rain": {example}}}.')
        chosen_variables(option, given, varying)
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
            Feature(name),
            *(Feature(name, operation, int(steps)) for operation, steps in dict.fromkeys(wanted)),
        ]
    all_names = [feature.name for feature in features]
    if repeated := [name for name in all_names if all_names.count(name) > 1]:
        raise ValueError(f"Two features would be called {repeated[0]!r}. Rename that variable.")
    if len(features) > len(list(names)) and np.mean(np.diff(time_steps(time)) == 1) < 0.25:
        raise ValueError(
            f"Lags need a regular time step, but few times are {step_of(time)} apart. Resample the data."
        )
    return features


def stack_features(preparation: Preparation, block: Block[Unstacked]) -> dict[str, Array]:
    steps, series = preparation.steps, {}
    for name in dict.fromkeys(feature.driver for feature in preparation.features):
        values = np.array(block.inputs.values[name].reshape(block.n_cells, -1), preparation.dtype, order="C")
        if name not in preparation.ranged:  # now, before a mean hides them
            refuse_fill_values(name, values, block.inputs.labels, block.inputs.extremes.get(name))
        values[np.isinf(values)] = np.nan
        if name in preparation.seasonal or name in preparation.detrended:
            seasons = (
                preparation.seasons
                if preparation.seasons and name in preparation.seasonal
                else Seasons.none(len(steps))
            )
            baseline = preparation.baseline | (name not in preparation.seasonal)
            values = departures(values, steps, seasons, name in preparation.detrended, baseline)
        series[name] = values
    stacked = np.empty((len(values), len(steps), len(preparation.features)), preparation.dtype)
    for column, feature in enumerate(preparation.features):
        values = series[feature.driver]
        if feature.operation == "lag":
            values = lagged(values, steps, feature.steps)
        elif feature.operation:
            values = rolled(values, steps, feature.steps, feature.operation)
        stacked[..., column] = values
    return {"features": stacked}
