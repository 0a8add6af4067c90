"""A daily water balance whose drivers of runoff are known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array, kernel
from . import climate
from .world import EUROPE, build, record

_SERIES = {
    "precipitation": ("mm d-1", "precipitation"),
    "temperature": ("degC", "air temperature"),
    "wind_speed": ("m s-1", "wind speed"),
    "snow": ("mm", "snow water equivalent"),
    "soil_moisture": ("mm", "soil moisture"),
    "vegetation": ("m2 m-2", "leaf area index"),
    "evapotranspiration": ("mm d-1", "evapotranspiration"),
    "runoff": ("mm d-1", "runoff"),
}
_STATIC = {
    "quickflow_fraction": ("1", "fraction of rain that runs off at once"),
    "glacier_fraction": ("1", "fraction of the cell under ice"),
}
_SPIN_UP = 365  # days
_MELT = 4.0  # mm a day for each degree above freezing
_SOIL = 150.0  # mm: at this store, plants lack nothing and the soil drains at _DRAINAGE
_DRAINAGE = 2.0  # mm a day
_GAUGE_ERROR = 0.05


@kernel
def _stores(inflow: Array, snowfall: Array, temperature: Array, out: Array) -> None:
    """Fill ``out`` with snow, soil water and leaf area at the start of each day, and the day's losses."""
    for cell in range(inflow.shape[0]):
        snow, soil, leaves = 0.0, 0.6 * _SOIL, 1.0
        for day in range(inflow.shape[1]):
            warmth, supply = max(temperature[cell, day], 0.0), min(soil / _SOIL, 1.0)
            evaporation = 0.12 * warmth * supply * (0.4 + 0.15 * leaves)
            drainage = _DRAINAGE * (soil / _SOIL) ** 3
            out[0, cell, day], out[1, cell, day], out[2, cell, day] = snow, soil, leaves
            out[3, cell, day], out[4, cell, day] = evaporation, drainage
            melt = min(snow, 0.5 * _MELT * warmth)
            snow += snowfall[cell, day] - melt
            soil += inflow[cell, day] + melt - evaporation - drainage
            leaves += (5.0 * supply * min(warmth / 18.0, 1.0) - leaves) / 25.0


def _effects(quick: Array, liquid: Array, ice_melt: Array, drainage: Array) -> Array:
    """Each driver's Shapley value in ``quick * liquid + ice_melt + drainage``, in closed form.

    The product is shared between precipitation and temperature; the other terms have one driver each.
    """

    def mean(values: Array) -> Array:
        return values.mean(axis=-1, keepdims=True)

    joint = quick * liquid - mean(quick * liquid)
    lead = quick * mean(liquid) - mean(quick) * liquid
    return np.stack(
        [(joint + lead) / 2, (joint - lead) / 2 + ice_melt - mean(ice_melt), drainage - mean(drainage)]
    )


def _simulate(lat: Array, lon: Array, time: pd.DatetimeIndex, seed: int) -> dict[str, Array]:
    year = np.arange(-_SPIN_UP, time.size) / 365.25

    def weather(name: str, memory: float) -> Array:
        return climate.weather(name, lat, lon, year.size, seed, memory, drift=4)

    storms = weather("storms", 0.6) + 0.7 * climate.wetness(lat, lon, year)
    precipitation = 6 * np.maximum(storms - 0.1, 0) ** 1.5
    temperature = climate.normal_temperature(lat, lon, year) + 3 * weather("warmth", 0.85)
    wave = np.sin(np.radians(8 * lon))
    quickflow = 0.03 + 0.42 * climate.ramp((43 + 4 * wave - np.abs(lat)) / 4)
    glacier = 0.2 * climate.ramp((np.abs(lat) - 60 - 2 * wave) / 3)

    arriving = 0.7 * precipitation
    arriving[:, 1:] += 0.3 * precipitation[:, :-1]
    quick, liquid = quickflow[:, None] * arriving, np.clip(0.5 + temperature / 4, 0, 1)
    stores = np.empty((5, *arriving.shape))
    _stores((arriving - quick) * liquid, arriving * (1 - liquid), temperature, stores)
    snow, soil, leaves, evaporation, drainage = stores
    ice_melt = glacier[:, None] * _MELT * np.maximum(temperature, 0)
    series = {
        "precipitation": precipitation,
        "temperature": temperature,
        "wind_speed": 4 * np.exp(0.4 * weather("wind", 0.8)),
        "snow": snow,
        "soil_moisture": soil,
        "vegetation": leaves,
        "evapotranspiration": evaporation,
        "runoff": (quick * liquid + ice_melt + drainage) * np.exp(_GAUGE_ERROR * weather("gauge", 0)),
    }
    return {name: values[:, _SPIN_UP:] for name, values in series.items()} | {
        "quickflow_fraction": quickflow,
        "glacier_fraction": glacier,
        "effects": _effects(*(term[:, _SPIN_UP:] for term in (quick, liquid, ice_melt, drainage))),
    }


def water_balance(
    *, n_lat: int = 16, n_lon: int = 20, years: int = 3, seed: int = 0, extent: Sequence[float] = EUROPE
) -> xr.Dataset:
    """A synthetic daily water balance on real coastlines, with known drivers of runoff.

    Runoff is rain that runs off at once, plus drainage from the soil, plus melt from glaciers. So
    precipitation leads below about 43° of latitude, temperature above about 60°, and soil moisture between.

    Parameters
    ----------
    n_lat, n_lon : int
        The number of cells along each axis.
    years : int
        The length of the record, which starts in 2001. At most 250.
    seed : int
        Chooses the weather.
    extent : (west, east, south, north)
        The grid's outer edges, in degrees. Europe by default.

    Returns
    -------
    xarray.Dataset
        Lazy, with the whole time axis in each chunk, and NaN at sea. ``true_driver`` and ``true_margin``
        are what :func:`dominant_driver` should find for ``runoff``.
    """
    return build(
        _simulate,
        _SERIES,
        _STATIC,
        title="Synthetic daily water balance",
        time=record(years, "D"),
        n_lat=n_lat,
        n_lon=n_lon,
        extent=extent,
        seed=seed,
    )
