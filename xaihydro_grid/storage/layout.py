"""Turn a Dataset into one that NetCDF and Zarr both hold faithfully, and back again."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from ..grid.provenance import FORMAT_VERSION
from ..labels.axes import holds_dates
from .conventions import for_other_programs, global_attributes, narrowed, variable_attributes

#: The global attribute that records, as JSON, what the file's own metadata cannot say.
LAYOUT = "xaihydro_grid_layout"
FORMAT = "xaihydro_grid_format"

Layout = dict[str, Any]

#: These describe the values of some input. On a result they make readers mask good numbers.
_STALE = {"valid_range", "valid_min", "valid_max", "actual_range", LAYOUT}
#: Readers would act on these, and so change values that are stored as they are.
_ACTIVE = {"scale_factor", "add_offset", "missing_value", "coordinates", "dtype"}


def is_streamed(array: xr.DataArray | xr.Variable) -> bool:
    """Whether a data variable is written block by block. The others are labels, written at the start."""
    return array.dtype.kind in "biuf" and array.size > 0


def encode(data: xr.Dataset, *, netcdf: bool = False) -> tuple[xr.Dataset, Layout]:
    """Fresh variables with safe names and attributes, and the record that undoes the changes."""
    stacked = {dim: list(index.names) for dim, index in data.indexes.items() if index.nlevels > 1}
    stacked = {dim: levels for dim, levels in stacked.items() if dim in data.dims}
    data = data.reset_index(list(stacked))
    data, restructured = for_other_programs(data) if netcdf else (data, {})
    lazy_labels = {
        name: variable
        for name, variable in data.variables.items()
        if variable.chunks is not None and (name in data.coords or not is_streamed(variable))
    }
    (loaded,) = dask.compute(lazy_labels)

    names = _safe_names([*data.variables, *data.dims])
    if netcdf and "time" in data.indexes and data["time"].dtype.kind in "iuf":
        names["time"] = "time_number"  # readers take an axis called time for dates
    data = data.assign({name: v for name, v in loaded.items() if name not in data.coords}).assign_coords(
        {name: v for name, v in loaded.items() if name in data.coords}
    )
    variables, records, valid = {}, {}, variable_attributes(data)
    for name, variable in data.variables.items():
        variables[names[name]], records[names[name]] = _encode_variable(name, variable, valid[name], names)
        if name in data.coords and variable.dtype.kind in "iu":
            variables[names[name]] = variables[names[name]].copy(data=narrowed(variable.values))
    is_wide = any(v.dtype.kind in "um" or v.dtype == np.int64 for v in variables.values())
    attrs, changes = _stored_attributes(data.attrs, global_attributes(data, is_wide))
    coords = {names[name]: variables.pop(names[name]) for name in data.coords}
    layout = {
        "variables": records,
        "names": {safe: name for name, safe in names.items() if safe != name},
        **changes,
        "stacked": stacked,
        **restructured,
        "format_added": FORMAT not in attrs,
    }
    # A cube of an earlier format keeps its number, as saving it again adds nothing that it lacked.
    version = attrs[FORMAT] if attrs.get(FORMAT) in range(1, FORMAT_VERSION) else FORMAT_VERSION
    return xr.Dataset(variables, coords, attrs | {FORMAT: version}), layout


def decode(stored: xr.Dataset, layout: Layout) -> xr.Dataset:
    """Undo `encode` on a file opened without decoding its times."""
    records = {name: record for name, record in layout["variables"].items() if name in stored.variables}
    clocks: Any = dict.fromkeys(stored.variables, False)
    clocks |= {name: _clock(record["dtype"]) for name, record in records.items()}
    data = xr.decode_cf(
        stored,
        mask_and_scale=False,
        decode_times=clocks,
        decode_timedelta=xr.coders.CFTimedeltaCoder(decode_via_units=False),
    )
    restored = {name: _decode_variable(data.variables[name], record) for name, record in records.items()}
    variables = {**restored, **{name: v for name, v in data.variables.items() if name not in restored}}
    coords = {name: variables.pop(name) for name in list(variables) if name in data.coords}
    hidden = {LAYOUT, FORMAT} if layout["format_added"] else {LAYOUT}
    hidden |= set(layout.get("added", ()))
    attrs = {key: value for key, value in data.attrs.items() if key not in hidden} | layout["attrs"]
    result = xr.Dataset(variables, coords, attrs).drop_encoding().rename(layout["names"])
    result = result.drop_vars(layout.get("supplied", []))
    result = result.swap_dims({index: dim for dim, index in layout.get("unsorted", {}).items()})
    for dim, given in layout.get("longitudes", {}).items():
        labels = result[dim].variable.copy(data=np.array(given["values"], given["dtype"]))
        result = result.isel({dim: given["positions"]}).assign_coords({dim: labels})
    return result.set_index(layout["stacked"])


def _safe_names(names: list[Hashable]) -> dict[Hashable, str]:
    """NetCDF refuses a name such as ``P/PET``, and Zarr silently loses it."""
    safe: dict[Hashable, str] = {}
    for name in dict.fromkeys(names):
        if not isinstance(name, str):
            raise TypeError(f"The name {name!r} cannot be saved because it is not text. Rename it.")
        candidate = "".join(letter if letter.isalnum() else "_" for letter in name)[:100] or "_"
        # Each Zarr variable is a folder, and some disks ignore letter case.
        while candidate.lower() in map(str.lower, safe.values()) or (
            candidate != name and candidate in names
        ):
            candidate += "_"
        safe[name] = candidate
    return safe


def _encode_variable(
    name: Hashable, variable: xr.Variable, valid: dict[Hashable, Any], names: Mapping[Hashable, str]
) -> tuple[xr.Variable, dict[str, Any]]:
    dims = [names[dim] for dim in variable.dims]
    record: dict[str, Any] = {"dims": dims, "dtype": str(variable.dtype)}
    values, encoding = variable.data, {}
    if holds_dates(xr.DataArray(variable)):
        record["dtype"] = "cftime" if variable.dtype == object else record["dtype"]
        encoding = {"dtype": "float64"}  # CDO and the CF conventions have no 64-bit integers
        reserved = ["units", "calendar"]
    elif variable.dtype.kind in "biuf":
        values = values.astype("float32") if variable.dtype == "float16" else values
        # Dates that were left as numbers would stop plain xarray from opening the file.
        reserved = ["units"] if " since " in str(valid.get("units")) else []
    elif variable.dtype.kind == "m":
        reserved = ["units"]
    else:
        values, record["blank_is_missing"] = _as_text(name, variable)
        record["dtype"] = record["dtype"] if variable.dtype.kind == "U" else "object"
        reserved = []
    valid = {key: value for key, value in valid.items() if key not in reserved}
    attrs, changes = _stored_attributes(variable.attrs, valid)
    return xr.Variable(dims, values, attrs, encoding), record | changes


def _as_text(name: Hashable, variable: xr.Variable) -> tuple[np.ndarray, bool]:
    values = np.array(variable.values, dtype=object)
    missing = pd.isna(values)
    values[missing] = ""
    for index, value in np.ndenumerate(values):
        if isinstance(value, bytes):  # NetCDF's characters: station names, and many grid mappings
            values[index] = value.decode(errors="backslashreplace")
        elif not isinstance(value, str):
            raise TypeError(
                f"{name!r} holds {type(value).__name__} values, which cannot be saved. "
                "Convert them to numbers, dates or text."
            )
    return values, bool(np.any(missing))


def _decode_variable(variable: xr.Variable, record: dict[str, Any]) -> xr.Variable:
    variable = variable.to_base_variable().transpose(*record["dims"], ..., missing_dims="ignore")
    if "blank_is_missing" in record:
        text = variable.values.astype(record["dtype"])
        if record["blank_is_missing"]:
            text[text == ""] = np.nan
        variable = variable.copy(data=text)
    elif record["dtype"].startswith(("float16", "int", "uint")):
        variable = variable.astype(record["dtype"], copy=False)
    attrs = {
        key: np.array(value, variable.dtype if key == "flag_values" else None)
        if isinstance(value, list)
        else value
        for key, value in variable.attrs.items()
        if key not in record.get("added", ())
    }
    variable.attrs = attrs | record["attrs"]
    return variable


def _clock(dtype: str) -> xr.coders.CFDatetimeCoder | bool:
    """The decoder that gives back the kind of dates that were saved."""
    if dtype == "cftime":
        return xr.coders.CFDatetimeCoder(use_cftime=True)
    if dtype.startswith("datetime64"):
        unit: Any = np.datetime_data(dtype)[0]
        return xr.coders.CFDatetimeCoder(use_cftime=False, time_unit=unit)
    return False


def _stored_attributes(own: Mapping[Any, Any], valid: Mapping[Any, Any]) -> tuple[dict[str, Any], Layout]:
    """The ``valid`` attributes that both formats keep as they are, and the way back to its ``own``."""
    plain = {
        str(key): value
        for key, value in valid.items()
        if str(key).isidentifier()
        and not str(key).startswith("_")
        and key not in _ACTIVE | _STALE
        and _is_plain(value)
    }
    withheld = {
        str(key): json.loads(json.dumps(value, default=_as_json))
        for key, value in own.items()
        if key not in _STALE and not (str(key) in plain and np.array_equal(plain[str(key)], value))
    }
    return plain, {"attrs": withheld, "added": [key for key in plain if key not in map(str, own)]}


def _is_plain(value: Any) -> bool:
    """Text, a finite number, or a vector of several finite numbers."""
    if isinstance(value, list | tuple | np.ndarray):
        return len(np.atleast_1d(np.array(value, dtype=object))) > 1 and all(map(_is_number, value))
    return isinstance(value, str) or _is_number(value)


def _is_number(value: Any) -> bool:
    number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    return number and -(2**63) < value < 2**63


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
