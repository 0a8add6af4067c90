"""Which points are land, by the Natural Earth polygons that the maps draw."""

from functools import cache
from pathlib import Path

import numpy as np
import shapefile

from ..kernels.jit import Array


@cache
def _shore() -> Array:
    """Every edge of the land polygons, as the rows x0, y0, x1, y1."""
    with shapefile.Reader(Path(__file__).parents[1] / "plot" / "natural_earth" / "ne_50m_land.shp") as file:
        rings = [ring for shape in file.shapes() for ring in np.split(shape.points, shape.parts[1:])]
    return np.concatenate([np.hstack([ring[:-1], ring[1:]]) for ring in rings]).T.copy()


def is_land(lat: Array, lon: Array) -> Array:
    """A (lat, lon) mask: a point is land if an odd number of shores lie west of it."""
    shore = _shore()
    land = np.empty((lat.size, lon.size), bool)
    for row, y in enumerate(lat):
        x0, y0, x1, y1 = shore[:, (shore[1] > y) != (shore[3] > y)]
        crossings = np.sort(x0 + (y - y0) * (x1 - x0) / (y1 - y0))
        land[row] = np.searchsorted(crossings, (lon + 180) % 360 - 180, side="right") % 2
    return land
