"""Where cells lie: the corners of a grid's cells, or the positions of stations."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from ..labels.places import map_dims, on_sphere, positions

_WIDEST_CELL = 120  # degrees; rows or columns further apart than this are samples, not neighbours


@dataclass(frozen=True)
class Placement:
    """Positions in degrees east and north or, if not ``on_earth``, in the units of the grid's own axes.

    ``x`` and ``y`` are the centres, in the shape of the data. ``corners`` is None for points, the edges
    along each axis for a regular grid, and two 2-D arrays for any other.
    """

    dims: tuple[Hashable, ...]
    x: np.ndarray
    y: np.ndarray
    corners: tuple[np.ndarray, np.ndarray] | None = None
    order: list[np.ndarray] = field(default_factory=list)  # of a regular grid's rows and columns; -1 is a gap
    on_earth: bool = True
    #: For catchments and regions: their shapely polygons, and the longitudes and latitudes that bound them.
    polygons: np.ndarray | None = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        return self.corners or self.bounds or (self.x, self.y)

    @property
    def curvilinear(self) -> bool:
        return self.corners is not None and not self.order

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Values in the order of the corners."""
        if not self.order:
            return values
        return np.pad(values.astype(float), (0, 1), constant_values=np.nan)[np.ix_(*self.order)]


def place(data: xr.DataArray) -> Placement:
    dims = map_dims(data)
    found = positions(data)
    if dims is None or (found is None and len(dims) != 2):
        raise ValueError(
            f"{data.name or 'The field'!r} has no positions to map. Give it latitude and longitude, "
            "as in .assign_coords(lat=..., lon=...), or polygons as shapes=."
        )
    if found is None:  # so it is drawn on its own axes
        x, y = np.meshgrid(*(data[dim].values.astype(float) for dim in reversed(dims)))
        return _rectangles(dims, x, y, on_earth=False)
    lat, lon = found
    y, x = (c.variable.set_dims({d: data.sizes[d] for d in dims}).values.astype(float) for c in (lat, lon))
    if len(dims) == 2 and lat.ndim == lon.ndim == 1:
        return _regular(dims, x, y)
    if not (np.abs(y) <= 90.001).any():
        raise ValueError(f"{lat.name!r} holds no latitude between -90 and 90. Give positions in degrees.")
    return _scattered(dims, x, np.where(np.abs(y) <= 90.001, y, np.nan))


def unwrap(lon: np.ndarray) -> np.ndarray:
    """Longitudes without a jump: they start east of the widest gap, or at the dateline if there is none."""
    ring = np.unique(lon[np.isfinite(lon)] % 360)
    gaps = np.diff(ring, prepend=ring[-1] - 360)
    encircles = len(ring) > 2 and gaps.max() < max(1.5 * np.median(gaps), 10)
    west = -180 if encircles else (ring[gaps.argmax()] + 180) % 360 - 180
    return lon - 360 * np.floor((lon - west + 1e-9) / 360)


def cell_edges(centres: np.ndarray, lone_width: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """Rising edges, and the position in ``centres`` of each cell between them; -1 for a gap."""
    centres, order = np.unique(centres, return_index=True)
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5]) * lone_width, order
    steps = np.diff(centres)
    beside = np.pad(steps, 1, mode="reflect")
    usual = np.maximum(beside[:-2], beside[2:])
    widths = np.where(steps > 1.9 * usual, usual, steps)
    starts, ends = centres - np.r_[widths[0], widths] / 2, centres + np.r_[widths, widths[-1]] / 2
    return with_gaps(starts, ends, order, widths < steps)


def with_gaps(
    starts: np.ndarray, ends: np.ndarray, order: np.ndarray, gap_follows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges of cells in a row, with a blank cell (-1 in the order) in each gap."""
    before = np.flatnonzero(gap_follows)
    return np.insert(np.r_[starts, ends[-1]], before + 1, ends[before]), np.insert(order, before + 1, -1)


def _rectangles(dims: tuple[Hashable, ...], x: np.ndarray, y: np.ndarray, on_earth: bool) -> Placement:
    lone_width = max(np.ptp(x), np.ptp(y)) / max(x.size - 1, 1) or 1
    (x_edges, columns), (y_edges, rows) = cell_edges(x[0], lone_width), cell_edges(y[:, 0], lone_width)
    y_edges = y_edges.clip(-90, 90) if on_earth else y_edges
    return Placement(dims, x, y, (x_edges, y_edges), [rows, columns], on_earth)


def _regular(dims: tuple[Hashable, ...], lon: np.ndarray, lat: np.ndarray) -> Placement:
    lon = np.broadcast_to(unwrap(lon[0]), lon.shape)
    steps = [np.diff(np.unique(centres)) for centres in (lon[0], lat[:, 0])]
    if lon.size == 1 or any(step.size and step.min() > _WIDEST_CELL for step in steps):
        return Placement(dims, lon, lat)
    return _rectangles(dims, lon, lat, on_earth=True)


def _scattered(dims: tuple[Hashable, ...], lon: np.ndarray, lat: np.ndarray) -> Placement:
    """A curvilinear grid, or points where there are no neighbours to find corners from."""
    lon = unwrap(np.where(np.isnan(lat), np.nan, lon))
    if lon.ndim != 2 or min(lon.shape) < 2 or not np.isfinite(lon).all():
        return Placement(dims, lon, lat)
    # Corners are averaged in space, where neither the dateline nor a pole is special.
    x, y, z = map(_between, np.moveaxis(on_sphere(lat, lon), -1, 0))
    middle = (lon.min() + lon.max()) / 2
    corner_lon = (np.degrees(np.arctan2(y, x)) - middle + 180) % 360 - 180 + middle
    return Placement(dims, lon, lat, (corner_lon, np.degrees(np.arctan2(z, np.hypot(x, y)))))


def _between(centres: np.ndarray) -> np.ndarray:
    wide = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (wide[:-1, :-1] + wide[1:, :-1] + wide[:-1, 1:] + wide[1:, 1:]) / 4
