"""The projection, frame, land and coastlines of a map, from the files that ship in the package."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import shapely
from cartopy.io.shapereader import Reader
from cartopy.mpl.path import shapely_to_path
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator
from shapely.affinity import translate

from . import labels
from .placement import Placement
from .ticks import space_out

DEGREES = ccrs.PlateCarree()
LAND = "#E9E7E2"
Box = tuple[float, float, float, float]  # west, east, south, north


class View:
    """The part of the Earth that a map shows, and the projection that suits it."""

    def __init__(
        self,
        cells: Placement,
        projection: ccrs.Projection | None = None,
        extent: Sequence[float] | None = None,
    ) -> None:
        self.cells, self.is_cropped = cells, extent is not None
        x, y = cells.outline
        west, east, south, north = np.nanmin(x), np.nanmax(x), np.nanmin(y), np.nanmax(y)
        if extent is not None:
            west, east, south, north = self._checked(extent, middle=(west + east) / 2)
        elif cells.corners is None:
            margin = 0.06 * max(east - west, north - south) or 5
            # A line of stations still gets a map of some breadth.
            dx, dy = (max(margin, 3.5 * margin - span / 2) for span in (east - west, north - south))
            west, east, south, north = west - dx, east + dx, max(south - dy, -90), min(north + dy, 90)
        self.box: Box = (west, min(east, west + 360) if cells.on_earth else east, south, north)
        self.whole_earth = east - west > 300 and north - south > 100
        self.projection = (projection or self._suitable()) if cells.on_earth else None

    def _checked(self, extent: Sequence[float], middle: float) -> Box:
        """The user's box, with its longitudes written as those of the cells, whose ``middle`` is given."""
        if np.shape(extent) == (4,):
            west, east, south, north = map(float, extent)
            if self.cells.on_earth:
                east += 360 * (east < west)
                turn = 360 * round((middle - (west + east) / 2) / 360)
                west, east = west + turn, east + turn
            if west < east and south < north and not (self.cells.on_earth and max(north, -south) > 90):
                return west, east, south, north
        raise ValueError(f"extent= is (west, east, south, north), such as (-10, 40, 35, 70), not {extent!r}.")

    @property
    def seen(self) -> np.ndarray:
        """Whether each cell's centre is in view."""
        west, east, south, north = self.box
        x, y = self.cells.x - west, self.cells.y
        return (
            (y >= south)
            & (y <= north)
            & (x % 360 <= east - west if self.cells.on_earth else (x >= 0) & (x <= east - west))
        )

    def _suitable(self) -> ccrs.Projection:
        west, east, south, north = self.box
        if self.whole_earth and not self.is_cropped:
            return ccrs.Robinson()
        if east - west > 300 and (south > 20 or north < -20):
            return ccrs.LambertAzimuthalEqualArea(0, 90 if south > 0 else -90)
        if self.cells.curvilinear and not self.is_cropped and east - west < 300 and north - south > 15:
            middle = tuple(size // 2 for size in self.cells.x.shape)
            return ccrs.LambertAzimuthalEqualArea(self.cells.x[middle], self.cells.y[middle])
        crosses = (west < -180 or east > 180) and east - west < 359
        return ccrs.PlateCarree((west + east) / 2 if crosses else 0)

    def limits(self, projection: ccrs.Projection | None) -> Box:
        """The view in the coordinates of axes with that projection, or with none."""
        if projection is None:
            return self.box
        if self.whole_earth and not self.is_cropped:
            return (*projection.x_limits, *projection.y_limits)
        x, y = self.cells.outline
        if self.is_cropped or not self.cells.curvilinear:
            west, east, south, north = self.box
            x, y = np.meshgrid(np.linspace(west + 1e-9, east - 1e-9, 361), np.linspace(south, north, 19))
        points = np.ma.masked_invalid(projection.transform_points(DEGREES, x, y))
        return points[..., 0].min(), points[..., 0].max(), points[..., 1].min(), points[..., 1].max()

    def aspect(self, projection: ccrs.Projection | None) -> float:
        """A degree of longitude is drawn as short as it is in the middle of the map."""
        in_degrees = self.cells.on_earth and (projection is None or isinstance(projection, ccrs.PlateCarree))
        middle = min(abs(self.box[2] + self.box[3]) / 2, 70)
        return 1 / np.cos(np.radians(middle)) if in_degrees and not self.whole_earth else 1

    @property
    def shape(self) -> float:
        left, right, bottom, top = self.limits(self.projection)
        return max((top - bottom) / (right - left) * self.aspect(self.projection), 0.2)

    def frame(self, ax: Any) -> None:
        """Set the limits of ``ax`` and, on the Earth, draw land, coastlines and the graticule."""
        projection = getattr(ax, "projection", None)
        left, right, bottom, top = self.limits(projection)
        ax.set(xlim=(left, right), ylim=(bottom, top), aspect=self.aspect(projection))
        if not self.cells.on_earth:
            return
        land, coast = (_outline(layer, self.box, projection) for layer in ("land", "coastline"))
        ax.add_artist(PathPatch(land, facecolor=LAND, linewidth=0, zorder=0.5)).set_in_layout(False)
        ax.add_artist(PathPatch(coast, fill=False, color="0.15", lw=0.5, zorder=2)).set_in_layout(False)
        if projection is None or isinstance(projection, ccrs.PlateCarree):
            centre = 0 if projection is None else DEGREES.transform_point(0, 0, projection)[0]
            degree_ticks(ax.xaxis, "longitude", centre)
            degree_ticks(ax.yaxis, "latitude")
        elif not self.whole_earth:  # there the continents say it all, and projecting lines is slow
            ax.gridlines(
                draw_labels={"bottom": "x", "left": "y"},
                **{f"{axis}label_style": {"size": 8} for axis in "xy"},
                **{f"{axis}_inline": False for axis in "xy"},
                rotate_labels=False,
                color="0.5",
                alpha=0.4,
                linewidth=0.3,
            )


def degree_ticks(axis: Any, role: str, centre: float = 0) -> None:
    """Ticks at round degrees, on an axis whose zero is at ``centre``."""
    low, high = axis.get_view_interval() + centre
    steps = [1, 1.5, 3, 6, 10] if high - low > 70 else [1, 2, 5, 10]
    wide_labels = axis.axis_name == "x" and high - low < 2  # which have decimals
    ticks = MaxNLocator(4 if wide_labels else 6, steps=steps).tick_values(low, high)
    axis.set_visible(True)
    axis.set_ticks(ticks[(ticks >= low) & (ticks <= high)] - centre)
    axis.set_major_formatter(lambda value, _: labels.degrees(value + centre, role, digits=4))
    axis.set_tick_params(labelsize=8)
    space_out(axis)


@cache
def _shapes(layer: str, scale: str) -> np.ndarray:
    reader = Reader(Path(__file__).parent / "natural_earth" / f"ne_{scale}_{layer}.shp")
    return shapely.get_parts(list(reader.geometries()))


@lru_cache(maxsize=16)
def _outline(layer: str, box: Box, projection: ccrs.Projection | None) -> Outline:
    """A layer round ``box``, in the coordinates of the axes. Clipping comes first, as projecting is slow."""
    west, east, south, north = box
    span = max(east - west, north - south)
    shapes, margin = _shapes(layer, "110m" if span > 70 else "50m"), span / 2 + 1
    south, north = max(south - margin, -90), min(north + margin, 90)
    west, east = west - margin, east + margin
    if projection is not None and east - west >= 360:
        west, east = -180, 180
    paths = []
    for turn in (-360, 0, 360):
        clipped = shapely.clip_by_rect(shapes, west - turn, south, east - turn, north)
        parts = shapely.get_parts(clipped[~shapely.is_empty(clipped)])
        # Clipping leaves slivers, as at 180°. Their winding is lost, so cartopy may turn them inside out.
        for part in parts[shapely.area(parts) > 1e-6] if layer == "land" else parts:
            moved = (
                translate(part, turn) if projection is None else projection.project_geometry(part, DEGREES)
            )
            if not moved.is_empty:
                paths.append(shapely_to_path(moved))
    return Outline.make_compound_path(*paths)
