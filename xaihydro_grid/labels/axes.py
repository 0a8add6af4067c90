"""Find time, latitude, longitude and the feature labels, however a file names them."""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

Labelled = xr.DataArray | xr.Dataset

_TIME_NAMES = {"time", "valid_time", "time_counter", "date", "t"}
_VERTICAL_NAMES = {"height", "depth", "level", "lev", "plev", "zlev", "altitude", "pressure_level"}
_POSITIONS = {
    "latitude": ({"lat", "latitude", "nav_lat"}, re.compile(r"degrees?[ _]?n(orth)?", re.IGNORECASE)),
    "longitude": (
        {"lon", "long", "longitude", "nav_lon"},
        re.compile(r"degrees?[ _]?e(ast)?", re.IGNORECASE),
    ),
}


def holds_dates(values: xr.DataArray) -> bool:
    """Whether a coordinate holds dates of any calendar."""
    if values.dtype == object and values.size and values.chunks is None:
        return hasattr(values.values.flat[0], "calendar")
    return values.dtype.kind == "M"


def is_time(coordinate: xr.DataArray) -> bool:
    return (
        str(coordinate.name).lower() in _TIME_NAMES
        or coordinate.attrs.get("axis") == "T"
        or coordinate.attrs.get("standard_name") == "time"
        or holds_dates(coordinate)
    )


def is_vertical(coordinate: xr.DataArray) -> bool:
    attrs = coordinate.attrs
    return str(coordinate.name).lower() in _VERTICAL_NAMES or attrs.get("axis") == "Z" or "positive" in attrs


def find_time(data: Labelled) -> Hashable | None:
    """The time dimension, or None for a static field."""
    found = [dim for dim in data.dims if data[dim].ndim == 1 and is_time(data[dim])]
    if len(found) > 1:
        found = [dim for dim in found if str(dim).lower() == "time"] or found
    if len(found) > 1:
        raise ValueError(f"Both {found[0]!r} and {found[1]!r} look like time. Name the right one with dim=.")
    return found[0] if found else None


def time_of(data: Labelled, dim: Hashable | None) -> Hashable | None:
    """``dim`` where the data have it, else their own time dimension, if any."""
    return dim if dim is not None and dim in data.dims else find_time(data)


def time_dim(data: Labelled, dim: Hashable | None = None) -> Hashable:
    """The time dimension: ``dim`` if given, else the one that CF metadata or its name marks."""
    found = find_time(data) if dim is None else dim
    if found not in data.dims:
        problem = "Found no time dimension" if dim is None else f"There is no dimension {dim!r}"
        raise ValueError(f"{problem} among {', '.join(map(str, data.dims))}. Name it with dim=.")
    return found


def position_role(coordinate: xr.DataArray) -> str | None:
    """``"latitude"``, ``"longitude"`` or None. Rotated and projected axes are neither."""
    standard_name = str(coordinate.attrs.get("standard_name", ""))
    if standard_name.startswith(("grid_", "projection_")):
        return None
    for role, (names, units) in _POSITIONS.items():
        if (
            standard_name == role
            or str(coordinate.name).lower() in names
            or units.fullmatch(str(coordinate.attrs.get("units", "")))
        ):
            return role
    return None


def position(data: Labelled, role: str) -> xr.DataArray | None:
    """The ``"latitude"`` or ``"longitude"`` coordinate, of any number of dimensions, or None."""
    found = [coordinate for coordinate in data.coords.values() if position_role(coordinate) == role]
    return min(found, key=lambda coordinate: coordinate.ndim, default=None)  # bounds have one more


def as_text(labels: Iterable[object]) -> list[str]:
    """NetCDF's character arrays are read as bytes."""
    return [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels]


def feature_labels(data: Labelled, name: str, default: list[str]) -> list[str]:
    """A text coordinate on the feature axis, as a list. ``chunk`` makes even these few labels lazy."""
    if name in data.coords and data[name].dims == ("feature",):
        return as_text(data[name].variable.compute(scheduler="synchronous").values)
    return default


def features(data: Labelled) -> list[str]:
    return as_text(np.atleast_1d(data["feature"]))


def drivers(data: Labelled) -> list[str]:
    """The variable that each feature was made from.

    A cube that has a ``driver`` axis of its own keeps these labels as ``feature_driver``.
    """
    return feature_labels(data, "feature_driver", feature_labels(data, "driver", features(data)))


def feature_units(data: Labelled) -> list[str]:
    return feature_labels(data, "feature_units", [""] * data.sizes["feature"])


def units(data: xr.DataArray) -> str:
    return str(data.attrs.get("units", ""))


def is_grid_mapping(variable: xr.DataArray) -> bool:
    return not {"grid_mapping_name", "crs_wkt", "spatial_ref"}.isdisjoint(variable.attrs)
