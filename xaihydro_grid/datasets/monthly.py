"""A monthly drought index whose drivers are known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from . import climate
from .world import EUROPE, build, record

_SERIES = {
    "precipitation": ("mm month-1", "precipitation"),
    "temperature": ("degC", "air temperature"),
    "wind_speed": ("m s-1", "wind speed"),
    "soil_moisture": ("mm", "soil moisture"),
    "drought_index": ("1", "drought index (negative is dry)"),
}
_SPIN_UP = 24  # months
_NOISE = 0.25


def _anomalies(values: Array) -> Array:
    """Departures from the mean of each calendar month, after the spin-up."""
    by_month = values.reshape(len(values), values.shape[1] // 12, 12)
    normal = by_month[:, _SPIN_UP // 12 :].mean(axis=1, keepdims=True)
    return (by_month - normal).reshape(values.shape)


def _simulate(lat: Array, lon: Array, time: pd.DatetimeIndex, seed: int) -> dict[str, Array]:
    year = (np.arange(-_SPIN_UP, time.size) + 0.5) / 12

    def weather(name: str, memory: float) -> Array:
        return climate.weather(name, lat, lon, year.size, seed, memory)

    precipitation = 50 * np.exp(climate.wetness(lat, lon, year) + 0.45 * weather("storms", 0.2))
    temperature = climate.normal_temperature(lat, lon, year) + 1.3 * weather("warmth", 0.4)
    recharge = precipitation * climate.ramp((20 - temperature) / 20) * np.exp(0.3 * weather("recharge", 0.5))
    soil = np.zeros_like(recharge)  # at the start of the month
    for month in range(1, year.size):
        soil[:, month] = 0.85 * soil[:, month - 1] + 0.4 * recharge[:, month - 1]

    rain, heat, store = map(_anomalies, (precipitation, temperature, soil))
    season_rain = rain + np.roll(rain, 1, axis=1) + np.roll(rain, 2, axis=1)  # wraps only into the spin-up
    parts = np.stack([season_rain, -heat, store])[..., _SPIN_UP:]
    belt = np.abs(lat) + 4 * np.sin(np.radians(8 * lon))
    dry, cold = climate.ramp((42 - belt) / 4), climate.ramp((belt - 58) / 4)
    weights = 0.2 + 0.55 * np.stack([1 - dry - cold, cold, dry])
    effects = weights[..., None] * parts / parts.std(axis=-1, keepdims=True)
    series = {
        "precipitation": precipitation,
        "temperature": temperature,
        "wind_speed": 4 * np.exp(0.15 * weather("wind", 0.5)),
        "soil_moisture": soil,
    }
    return {name: values[:, _SPIN_UP:] for name, values in series.items()} | {
        "drought_index": effects.sum(axis=0) + _NOISE * weather("gauge", 0)[:, _SPIN_UP:],
        "effects": effects - effects.mean(axis=-1, keepdims=True),
    }


def drought(
    *, n_lat: int = 16, n_lon: int = 20, years: int = 30, seed: int = 0, extent: Sequence[float] = EUROPE
) -> xr.Dataset:
    """A synthetic monthly drought index on real coastlines, with known drivers.

    The index is a weighted sum of three anomalies: three months' precipitation, temperature and soil
    moisture. Soil moisture leads below about 42° of latitude, temperature above about 58°, and
    precipitation between. Build predictors with ``anomalies=True, rolling={"precipitation": {3: "sum"}}``.

    Parameters
    ----------
    n_lat, n_lon, years, seed, extent
        As for :func:`water_balance`, with at least two years.

    Returns
    -------
    xarray.Dataset
        Lazy, with the whole time axis in each chunk, and NaN at sea. ``true_driver`` and ``true_margin``
        are what :func:`dominant_driver` should find for ``drought_index``.
    """
    return build(
        _simulate,
        _SERIES,
        {},
        title="Synthetic monthly drought",
        time=record(years, "MS", least=2),
        n_lat=n_lat,
        n_lon=n_lon,
        extent=extent,
        seed=seed,
    )
