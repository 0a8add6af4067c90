"""A made-up climate. Every function takes latitudes and longitudes in degrees, one pair per cell.

A value depends only on its place, its time and the seed, so blocks can be made in any order.
"""

import zlib
from functools import lru_cache

import numpy as np

from ..kernels.jit import Array, kernel

_WAVES = 24
_WARMING = 0.03  # K a year


def ramp(x: Array) -> Array:
    """A smooth step from 0 to 1, mostly between -1 and 1."""
    return 0.5 + 0.5 * np.tanh(x)


@lru_cache(maxsize=8)
def _waves(name: str, seed: int, steps: int, memory: float, drift: float) -> tuple[Array, Array, Array]:
    """Wave numbers in longitude and latitude, and the (2 * waves, steps) weights of cosines and sines."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    size, angle = np.geomspace(3, 40, _WAVES), rng.uniform(-np.pi / 2, np.pi / 2, _WAVES)
    zonal = np.round(size * np.cos(angle))  # whole numbers leave no seam at the dateline
    weights = rng.standard_normal((steps, _WAVES, 2)) @ [1, 1j]
    weights[1:] *= np.sqrt(1 - memory**2)
    turn = memory * np.exp(1j * zonal * np.radians(drift))
    for step in range(1, steps):
        weights[step] += turn * weights[step - 1]
    weights *= np.sqrt(size**-0.7 / np.sum(size**-0.7))
    return zonal, size * np.sin(angle), np.hstack([weights.real, weights.imag]).T.astype("f4", order="C")


@kernel
def _superpose(basis: Array, weights: Array, field: Array) -> None:
    # Not a matrix product, whose rounding would depend on the size of the block.
    for cell in range(basis.shape[0]):
        for wave in range(basis.shape[1]):
            height = basis[cell, wave]
            for step in range(weights.shape[1]):
                field[cell, step] += height * weights[wave, step]


def weather(
    name: str, lat: Array, lon: Array, steps: int, seed: int, memory: float, drift: float = 0
) -> Array:
    """A standard normal (cell, time) field of waves that fade by ``memory`` and move east by ``drift``."""
    zonal, meridional, weights = _waves(name, seed, steps, memory, drift)
    phase = np.radians(lon[:, None] * zonal + lat[:, None] * meridional)
    field = np.zeros((lat.size, steps), "f4")
    _superpose(np.hstack([np.cos(phase), np.sin(phase)]).astype("f4"), weights, field)
    return field


def summer(lat: Array, year: Array) -> Array:
    """(cell, time): 1 at midsummer and -1 at midwinter, fading to 0 at the equator."""
    return -np.tanh(lat / 8)[:, None] * np.cos(2 * np.pi * (year - 0.05))


def normal_temperature(lat: Array, lon: Array, year: Array) -> Array:
    """(cell, time), in °C, where ``year`` counts from the start of the record."""
    mean = 28 - 0.0062 * lat**2
    swing = np.abs(lat) * (0.2 - 0.06 * np.cos(np.radians(2 * lon + 40)))
    return mean[:, None] + swing[:, None] * summer(lat, year) + _WARMING * year


def wetness(lat: Array, lon: Array, year: Array) -> Array:
    """(cell, time), from about -1 to 1: wet tropics and storm tracks, and deserts between them."""
    belt = np.abs(lat)
    mean = (
        np.exp(-((belt / 12) ** 2))
        - 1.1 * np.exp(-(((belt - 24) / 11) ** 2))
        + 0.4 * np.exp(-(((belt - 52) / 12) ** 2))
        + 0.2 * np.cos(np.radians(4 * lon + 40))
    )
    summer_rain = 0.6 * np.exp(-(((belt - 12) / 10) ** 2)) - 0.5 * np.exp(-(((belt - 38) / 9) ** 2))
    return mean[:, None] + summer_rain[:, None] * summer(lat, year)
