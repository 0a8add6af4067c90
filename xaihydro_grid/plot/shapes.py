"""The user's polygons: matching them to a field's labels, and putting any polygons on a map's axes."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from matplotlib.path import Path

from ..labels import axes
from ..labels.places import map_dims
from .basemap import DEGREES
from .placement import Placement, unwrap

_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


def geometries(shapes: Any, what: str, on_earth: bool = True) -> np.ndarray:
    """Shapely geometries, in degrees if ``on_earth``, without importing GeoPandas or regionmask."""
    if on_earth and getattr(shapes, "crs", None) is not None:
        shapes = shapes.to_crs(4326)
    if isinstance(shapes, Mapping):
        shapes = list(shapes.values())
    found = np.atleast_1d(
        np.asarray(getattr(shapes, "polygons", getattr(shapes, "geometry", shapes)), object)
    )
    if not found.size or not shapely.is_valid_input(found).all():
        raise TypeError(
            f"{what} takes a GeoDataFrame, a GeoSeries, regionmask regions, or shapely geometries in a "
            "dict or a list. Read a file with geopandas.read_file first."
        )
    if on_earth and np.nanmax(abs(shapely.bounds(found)[:, 1::2]), initial=0) > 90.001:
        raise ValueError(f"{what} is not in degrees. Pass a GeoDataFrame that knows its crs, or convert it.")
    return found


def place_shapes(data: xr.DataArray, shapes: Any, panels: Collection[Hashable]) -> Placement:
    """A polygon for each label of the dimension that lists the regions or catchments."""
    spare = [dim for dim in data.dims if dim not in panels]
    listed = [dim for dim in spare if dim == "region" or (dim,) == map_dims(data)]
    dims = listed or [dim for dim in spare if data.sizes[dim] > 1] or spare
    if not dims or (not listed and len(dims) > 1):
        raise ValueError(
            f"shapes= needs one dimension of regions or catchments, but the field has {spare}. "
            "Reduce it, as with regional_mean; or draw the polygons over a grid with outlines=."
        )
    polygons = geometries(shapes, "shapes=")[_positions(shapes, data[dims[0]])]
    if (bad := ~np.isin(shapely.get_type_id(polygons), _POLYGONS) | shapely.is_empty(polygons)).any():
        raise ValueError(
            f"shapes= has no polygon for {data[dims[0]].values[bad][0]}, but {polygons[bad][0]!r:.50}."
        )
    lon, lat = shapely.get_coordinates(shapely.segmentize(polygons, 2)).T
    lon = unwrap(lon)
    x, y = shapely.get_coordinates(shapely.point_on_surface(polygons)).T
    bounds = np.array([lon.min(), lon.max()]), np.array([lat.min(), lat.max()])
    return Placement((dims[0],), (x - lon.min()) % 360 + lon.min(), y, polygons=polygons, bounds=bounds)


def _positions(shapes: Any, labels: xr.DataArray) -> np.ndarray:
    """Where each label's polygon is. Only shapes that have no labels of their own go by their order."""
    if isinstance(shapes, pd.DataFrame) and labels.name in shapes:
        keys = [shapes[labels.name]]
    elif isinstance(shapes, pd.DataFrame):  # a column of numbers could match by chance
        keys = [shapes.index, *(c for _, c in shapes.items() if pd.api.types.is_string_dtype(c))]
    elif isinstance(shapes, pd.Series | Mapping):
        keys = [shapes.keys()]
    elif hasattr(shapes, "abbrevs"):
        keys = [shapes.names, shapes.abbrevs, shapes.numbers]
    elif (count := np.size(np.asarray(shapes, object))) == labels.size:
        return np.arange(count)
    else:
        raise ValueError(f"shapes= lists {count} polygons for {labels.size} labels. Pass a dict by label.")
    wanted = _spelled(labels.values)
    best = max(map(_spelled, keys), key=lambda known: wanted.isin(known).sum())
    if not wanted.isin(best).all():
        raise ValueError(
            f"shapes= has no polygon for the {labels.name} {wanted[~wanted.isin(best)][0]!r}; its labels "
            f"begin with {', '.join(best[:3])}. Label it as the field is, as with shapes.set_index(column)."
        )
    if (twice := best.duplicated() & best.isin(wanted)).any():
        raise ValueError(
            f"shapes= has several polygons for {best[twice][0]!r}. Join them, as with dissolve()."
        )
    return best.get_indexer_for(wanted)


def _spelled(labels: Any) -> pd.Index:
    """As text. CF flags write a space as an underscore, and a mask holds whole numbers as floats."""
    plain = (int(label) if isinstance(label, float) and label.is_integer() else label for label in labels)
    return pd.Index([text.replace(" ", "_") for text in axes.as_text(plain)])


def cell_polygons(cells: Placement, chosen: np.ndarray) -> np.ndarray:
    """The chosen cells as polygons."""
    if cells.polygons is not None:
        return cells.polygons[chosen]
    assert cells.corners is not None
    x, y = cells.corners if cells.curvilinear else np.meshgrid(*cells.corners)
    rows, columns = np.nonzero(cells.arrange(chosen) == 1)
    ring = rows[:, None] + [0, 0, 1, 1], columns[:, None] + [0, 1, 1, 0]
    return shapely.polygons(np.stack([x[ring], y[ring]], axis=-1))


def on_axes(shapes: np.ndarray, projection: ccrs.Projection | None, middle: float) -> np.ndarray:
    """Geometries in degrees, in the coordinates of axes whose view has that ``middle`` longitude."""
    if projection is None:
        parts, owners = shapely.get_parts(shapes, return_index=True)
        points, part = shapely.get_coordinates(parts, return_index=True)
        points[:, 0] += 360 * np.round((middle - shapely.bounds(parts)[:, ::2].mean(axis=1)) / 360)[part]
        moved = shapely.set_coordinates(parts, points)
        return shapely.geometrycollections(moved, indices=owners, out=shapes.copy())
    shapes = shapely.segmentize(shapes, 2)
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    points = projection.transform_points(DEGREES, *points.T)[:, :2]
    hidden = ~np.isfinite(points).all(axis=1)  # on the far side of a globe
    points[hidden] = 0
    moved = shapely.set_coordinates(shapes.copy(), points)
    is_shown = np.bincount(owners, ~hidden, len(shapes)) > 0
    moved[~is_shown] = shapely.Polygon()
    # Cartopy cuts a shape at the edge of the map. That is slow, so it gets only those that need it.
    jumps = (abs(np.diff(points, axis=0)).max(axis=1) > np.ptp(projection.x_limits) / 20) & (
        np.diff(owners) == 0
    )
    for k in np.union1d(owners[1:][jumps], owners[hidden & is_shown[owners]]):
        moved[k] = projection.project_geometry(shapes[k], DEGREES)
    return moved


def as_path(shapes: Any) -> Path:
    """Polygons, with their holes, and lines as one path."""
    parts = shapely.get_parts(shapely.get_parts(shapely.orient_polygons(shapes)))
    lines = np.concatenate([shapely.get_rings(parts), parts[shapely.get_dimensions(parts) == 1]])
    points, line = shapely.get_coordinates(lines, return_index=True)
    return Path(points, np.where(np.diff(line, prepend=-1), Path.MOVETO, Path.LINETO))
