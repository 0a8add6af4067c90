"""The attributes that make a saved result valid CF, whatever its inputs had or lacked."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from .. import __version__
from ..labels import axes, places
from ..labels.measures import AREA, stated_area
from ..labels.units import udunits

Attributes = dict[Hashable, Any]

#: Of the standard names that coordinates bring along, we vouch for these.
_STANDARD_NAMES = {
    *("time", "forecast_reference_time", "forecast_period", "realization", AREA),
    *("latitude", "longitude", "grid_latitude", "grid_longitude"),
    *("projection_x_coordinate", "projection_y_coordinate", "height", "depth", "altitude", "air_pressure"),
}
_UPWARDS = {"height": "up", "altitude": "up", "depth": "down"}
#: These name other variables, which a result has usually left behind.
_POINTERS = ("bounds", "climatology", "grid_mapping", "cell_measures", "ancillary_variables", "formula_terms")


def for_other_programs(data: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any]]:
    """A Dataset in the structure that CF and GDAL want of a NetCDF file, and the record of the changes."""
    data, longitudes = _unwrapped(data)
    # An axis must be in order, so labels that are not, such as the numbers of gauges, lie along another.
    unsorted = {
        dim: f"{dim}_index" for dim in data.dims if dim in data.indexes and not _is_axis(data.indexes[dim])
    }
    data = data.drop_indexes(list(unsorted)).rename_dims(unsorted)
    supplied = {name: v for name, v in _true_positions(data).items() if name not in data.variables}
    record = {"longitudes": longitudes, "unsorted": unsorted, "supplied": list(supplied)}
    return data.assign_coords(supplied), record


def _unwrapped(data: xr.Dataset) -> tuple[xr.Dataset, dict[Hashable, Any]]:
    """A region across Greenwich or the dateline in one piece, as GDAL needs; and its longitudes as given."""
    lon = axes.position(data, "longitude")
    if lon is None or lon.dims != (lon.name,) or lon.size < 3 or axes.bounds_of(data, lon):
        return data, {}
    given = lon.values.astype(float)
    ordered = np.sort(given)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    is_west = given > ordered[gaps.argmax() if gaps.max() > 1.5 * gaps[-1] else -1]
    # Across Greenwich the western part turns negative, and across the dateline the eastern part passes 180.
    joined = given - 360 * is_west + 360 * (is_west.any() and ordered[-1] <= 180)
    if _is_even(given) or not _is_even(np.sort(joined)):
        return data, {}
    order = np.argsort(joined)
    labels = joined.astype(np.result_type(lon.dtype, np.float32))
    record = {"values": lon.values.tolist(), "dtype": str(lon.dtype), "positions": np.argsort(order).tolist()}
    relabelled = data.assign_coords({lon.name: lon.variable.copy(data=labels)})
    return relabelled.isel({lon.name: order}), {lon.name: record}


def _is_even(labels: np.ndarray) -> bool:
    return bool(np.allclose(np.diff(labels), labels[1] - labels[0], rtol=0.01, atol=0))


def _true_positions(data: xr.Dataset) -> dict[str, xr.Variable]:
    """CF wants the true positions on a rotated grid."""
    crs = places.usable_crs(data)
    if (
        crs
        and crs.is_geographic
        and axes.position(data, "latitude") is None
        and (found := places.positions(data))
    ):
        return {"lat": found[0].variable, "lon": found[1].variable}
    return {}


def _is_axis(index: pd.Index) -> bool:
    is_ordered = index.is_unique and (index.is_monotonic_increasing or index.is_monotonic_decreasing)
    return is_ordered or index.dtype.kind not in "iuf"


def global_attributes(data: xr.Dataset, has_wide_integers: bool) -> Attributes:
    usual = {
        "title": ", ".join(map(str, data.data_vars)) or "Labels",
        "history": f"xaihydro_grid {__version__}",
    }
    stated = {
        key: value
        for key, value in data.attrs.items()
        if key not in usual or (isinstance(value, str) and value)
    }
    # Unsigned and 64-bit integers came with CF-1.9.
    return usual | stated | {"Conventions": "CF-1.9" if has_wide_integers else "CF-1.8"}


def variable_attributes(data: xr.Dataset) -> dict[Hashable, Attributes]:
    """Each variable's attributes as they are to be stored."""
    found = {name: _valid(name, variable, data) for name, variable in data.variables.items()}
    for name, coordinate in data.coords.items():
        if not axes.is_grid_mapping(coordinate):
            found[name] = _of_coordinate(coordinate, found[name])
    mapping, area = places.mapping_of(data), stated_area(data)
    if mapping is not None:
        _describe_grid(data, mapping.name, found)
    is_mapped = mapping is not None and "grid_mapping_name" in found[mapping.name]
    grid = set(places.map_dims(data) or ()) if is_mapped else set()
    for name, variable in data.data_vars.items():
        attrs, dims = found[name], set(variable.dims)
        attrs.pop("grid_mapping", None)
        if mapping is not None and grid and grid <= dims:
            attrs["grid_mapping"] = str(mapping.name)
        if mapping is None and {axes.position_role(data[dim]) for dim in dims} >= set(places.DEGREES):
            attrs.setdefault("crs", "EPSG:4326")  # GDAL assumes no reference system, even for degrees
        if area is not None and area.ndim and set(area.dims) <= dims and axes.units(area) == "m2":
            attrs.setdefault("cell_measures", f"area: {area.name}")
    return found


def _valid(name: Hashable, variable: xr.Variable, data: xr.Dataset) -> Attributes:
    attrs = {
        key: value
        for key, value in variable.attrs.items()
        if key not in _POINTERS
        or all(word.endswith(":") or word in data.variables for word in str(value).split())
    }
    if "units" in attrs and " since " not in (stated := str(attrs.pop("units"))):
        if units := udunits(stated):
            attrs["units"] = units
        if stated.strip() and units != stated:
            attrs["original_units"] = stated
    elif "units" in variable.attrs:
        attrs["units"] = variable.attrs["units"]
    is_bounds = any(axes.named_by(each, "bounds") == name for each in data.variables.values())
    if not (attrs.get("long_name") or is_bounds):
        attrs["long_name"] = str(name).replace("_", " ")
    return attrs


def _of_coordinate(coordinate: xr.DataArray, attrs: Attributes) -> Attributes:
    standard_name = str(attrs.pop("standard_name", ""))
    is_number = coordinate.dtype.kind in "iuf"
    if axes.holds_dates(coordinate):
        is_marked = standard_name == "forecast_reference_time"
        return attrs | {"standard_name": standard_name if is_marked else "time"}
    if is_number and (role := axes.position_role(coordinate)) and not axes.in_radians(coordinate):
        return attrs | {"standard_name": role, "units": places.DEGREES[role]}
    if is_number and axes.is_time(coordinate):  # CF has no time in plain numbers, so only its name says so
        kept = {key: value for key, value in attrs.items() if key not in ("axis", "calendar")}
        return kept | {"long_name": "time"}
    if standard_name in _UPWARDS:
        attrs.setdefault("positive", _UPWARDS[standard_name])
    if standard_name in _STANDARD_NAMES and is_number and "units" in attrs:
        attrs["standard_name"] = standard_name
    return attrs


def _describe_grid(data: xr.Dataset, mapping: Hashable, found: dict[Hashable, Attributes]) -> None:
    """State the reference system in CF's terms and as WKT, and mark its axes, as GDAL needs."""
    found[mapping].pop("GeoTransform", None)  # it does not follow a selection, and the axes say the same
    if (crs := places.usable_crs(data)) is None:
        return
    names = places.grid_axes(data)
    if "grid_mapping_name" not in found[mapping]:
        found[mapping] = crs.to_cf() | found[mapping]
    if found[mapping].get("grid_mapping_name") == "polar_stereographic":  # pyproj may leave out the pole
        pole = np.copysign(90, found[mapping].get("standard_parallel", 90))
        found[mapping].setdefault("latitude_of_projection_origin", pole)
    if not names or not set(names) <= set(data.coords):
        return
    wkt = _in_units_of_axes(crs, places.unit_of(data, names[1], crs)).to_wkt()
    found[mapping] |= {
        key: wkt for key in ("crs_wkt", "spatial_ref") if key == "crs_wkt" or key in found[mapping]
    }
    for name, letter, role in zip(names, "yx", places.DEGREES, strict=True):
        if crs.is_projected:
            factor = crs.axis_info[0].unit_conversion_factor
            kind, units = f"projection_{letter}_coordinate", "m" if factor == 1 else f"{factor} m"
        else:
            kind, units = (f"grid_{role}", "degrees") if crs.is_derived else (role, places.DEGREES[role])
        is_in_own_units = kind == role or not found[name].get("units")
        found[name] |= {"standard_name": kind} | ({"units": units} if is_in_own_units else {})
        if name in data.dims:
            found[name]["axis"] = letter.upper()


def _in_units_of_axes(crs: pyproj.CRS, factor: float) -> pyproj.CRS:
    """GDAL takes axes to be in the units of the WKT, whatever their own."""
    definition = crs.to_json_dict()
    if factor == 1 or definition["type"] != "ProjectedCRS":
        return crs
    metres = factor * crs.axis_info[0].unit_conversion_factor
    name = {1: "metre", 1000: "kilometre"}.get(round(metres), f"{metres:g} m")
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": metres}
    definition.pop("id", None)
    return pyproj.CRS.from_json_dict(definition)


def narrowed(values: Any) -> Any:
    """Labels in a type that CF-1.8 has, if they fit in one."""
    is_wide = values.dtype.kind == "u" or values.dtype == np.int64
    return values.astype(np.int32) if is_wide and np.array_equal(values.astype(np.int32), values) else values
