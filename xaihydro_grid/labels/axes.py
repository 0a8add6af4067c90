"""Find time, latitude, longitude and the feature labels, however a file names them."""

import re
from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np
import xarray as xr

Labelled = xr.DataArray | xr.Dataset
Data = TypeVar("Data", xr.DataArray, xr.Dataset)

RADIANS = ("rad", "radian", "radians")
#: The units that projected axes are given in.
METRES = {"m": 1.0, "meter": 1.0, "metre": 1.0, "km": 1000.0, "kilometer": 1000.0, "kilometre": 1000.0}

_TIME_NAMES = {"time", "times", "valid_time", "time_counter", "date", "t"}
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
        or "time" in (coordinate.attrs.get("standard_name"), coordinate.attrs.get("long_name"))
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


def cell_dims(data: Labelled, dim: Hashable | None) -> list[Hashable]:
    """Every dimension but time and features."""
    time = time_of(data, dim)
    return [each for each in data.dims if each not in ("feature", time)]


def time_dim(data: Labelled, dim: Hashable | None = None) -> Hashable:
    """The time dimension: ``dim`` if given, else the one that CF metadata or its name marks."""
    found = find_time(data) if dim is None else dim
    if found not in data.dims:
        problem = "Found no time dimension" if dim is None else f"There is no dimension {dim!r}"
        raise ValueError(f"{problem} among {', '.join(map(str, data.dims))}. Name it with dim=.")
    return found


def position_role(coordinate: xr.DataArray) -> str | None:
    """``"latitude"``, ``"longitude"`` or None. Rotated and projected axes are neither."""
    standard_name, name = str(coordinate.attrs.get("standard_name", "")), str(coordinate.name).lower()
    if standard_name.startswith(("grid_", "projection_")) or metres_in(coordinate):
        return None
    for role, (names, spelling) in _POSITIONS.items():
        if (
            standard_name == role
            or name in names
            or spelling.fullmatch(units(coordinate))
            or (role[:3] in name and in_radians(coordinate))
        ):
            return role
    return None


def in_radians(coordinate: xr.DataArray) -> bool:
    return units(coordinate).strip().lower() in RADIANS


def metres_in(coordinate: xr.DataArray) -> float | None:
    """The length of the coordinate's unit, if that is a metre or a kilometre."""
    return METRES.get(units(coordinate).strip().lower().removesuffix("s"))


def position(data: Labelled, role: str) -> xr.DataArray | None:
    """The ``"latitude"`` or ``"longitude"`` coordinate as it is stated, or None. See `places.positions`."""
    found = [coordinate for coordinate in data.coords.values() if position_role(coordinate) == role]
    # Bounds have one more dimension. Of a staggered grid's several, take those that the variables name.
    named = " ".join(str(each.encoding.get("coordinates", "")) for each in variables_of(data)).split()
    return min(found, key=lambda c: (c.ndim, -named.count(str(c.name)), str(c.name)), default=None)


def variables_of(data: Labelled) -> list[xr.DataArray]:
    return list(data.data_vars.values()) if isinstance(data, xr.Dataset) else [data]


def named_by(variable: xr.DataArray | xr.Variable, key: str) -> str | None:
    """An attribute that points to other variables, which xarray may have moved to the encoding."""
    value = variable.attrs.get(key, variable.encoding.get(key))
    return value.strip() if isinstance(value, str) else None


def bounds_of(data: Labelled, coordinate: xr.DataArray) -> str | None:
    """The name of a coordinate's bounds, if the data hold them."""
    names = named_by(coordinate, "bounds"), f"{coordinate.name}_bnds", f"{coordinate.name}_bounds"
    held = data.variables if isinstance(data, xr.Dataset) else {}
    return next(
        (name for name in names if name in held and set(coordinate.dims) < set(held[name].dims)), None
    )


def as_text(labels: Iterable[object]) -> list[str]:
    """NetCDF's character arrays are read as bytes."""
    return [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels]


def feature_labels(data: Labelled, name: str, default: list[str]) -> list[str]:
    """A text coordinate on the feature axis, as a list. ``chunk`` makes even these few labels lazy."""
    if name not in data.coords or "feature" not in data[name].dims:
        return default
    labels = data[name].variable.compute(scheduler="synchronous").transpose("feature", ...)
    # Runs that were joined each have a label, or none for a feature that they lack.
    shape = labels.shape[0], -1
    known = labels.notnull().values.reshape(shape).argmax(axis=1)
    return as_text(labels.values.reshape(shape)[np.arange(len(known)), known])


def features(data: Labelled) -> list[str]:
    return as_text(np.atleast_1d(data["feature"]))


def drivers(data: Labelled) -> list[str]:
    """The driver that each feature belongs to: by default, the variable that it was made from.

    A cube that has a ``driver`` axis of its own keeps these labels as ``feature_driver``, until relabelled.
    """
    return feature_labels(data, "driver", feature_labels(data, "feature_driver", features(data)))


def feature_units(data: Labelled) -> list[str]:
    return feature_labels(data, "feature_units", [""] * data.sizes["feature"])


def units(data: xr.DataArray | xr.Variable) -> str:
    return str(data.attrs.get("units", ""))


def is_grid_mapping(variable: xr.DataArray) -> bool:
    return not {"grid_mapping_name", "crs_wkt", "spatial_ref"}.isdisjoint(variable.attrs)
