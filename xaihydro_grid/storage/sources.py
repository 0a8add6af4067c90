"""Open NetCDF and Zarr files lazily, however their variables and years are spread over them."""

import glob
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import cftime
import dask.array
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.base import tokenize

from ..labels import axes
from ..labels.align import align, align_cells
from ..labels.time import calendar
from ..labels.units import require_same_units
from .identity import file_versions
from .netcdf import checked_file

#: Each variable by name, as a Dataset of its own so that it keeps its bounds.
Fields = dict[str, xr.Dataset]

CHUNK_BYTES = 2**26

_NARROW = "Narrow the pattern to the files of one run, or leave the variable out with drop_variables."
_ZARR_MARKS = (".zgroup", "zarr.json")
_PLACEHOLDER = re.compile(r"\{(variable|year|month|day)(:\w+)?\}")
_MONTHS_SINCE = re.compile(r"\s*(month|year)s? since (.+)", re.IGNORECASE)
# What decoding reports of ordinary files, and then gets right.
_HARMLESS = (
    r"Variable\(s\) referenced in|.*has multiple fill values|Unable to decode time axis|Ambiguous reference"
)


def find_files(patterns: Sequence[str], folder: Path) -> list[str]:
    """The files that the paths, globs or URLs name, each once."""
    files: list[str] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if "://" in pattern:
            files.append(pattern)
        elif (folder / path).exists():  # a real name may hold [ or ?
            files.append(str((folder / path).resolve()))
        elif found := glob.glob(_PLACEHOLDER.sub("*", str(path)), root_dir=folder, recursive=True):  # noqa: PTH207
            files.extend(sorted(str((folder / name).resolve()) for name in found))
        else:
            raise FileNotFoundError(f"No file matches {folder / path}. Correct the path.")
    return list(dict.fromkeys(files))


def open_fields(
    files: Sequence[str], *, drop_variables: Sequence[str] = (), group: str | None = None
) -> Fields:
    """Every variable of the files, each joined along time."""
    stored = {file: _open_stored(file, group).drop_vars(drop_variables, errors="ignore") for file in files}
    opened = {file: _decode(data, file) for file, data in stored.items()}
    if {"M", "O"} <= {_time_kind(data) for data in opened.values()}:  # numpy's dates end in 2262
        opened = {file: _decode(data, file, use_cftime=True) for file, data in stored.items()}

    pieces: dict[str, Fields] = defaultdict(dict)
    for file, data in opened.items():
        for name in data.data_vars:
            pieces[str(name)][file] = _with_bounds(data[name], data)
    fields = {}
    for name, parts in pieces.items():
        try:
            fields[name] = _join(name, parts)
            fields[name].encoding = {"files": tuple(parts)}
        except ValueError:
            # A helper that comes with each variable's own file is no variable of the source.
            contents = [set(opened[file].data_vars) for file in parts]
            if set.intersection(*contents) in contents:
                raise
    return fields


def merge(fields: Fields) -> xr.Dataset:
    """One Dataset on the cells and times that the fields share."""
    parts = list(fields.values())
    if len({part.encoding.get("files") for part in parts}) > 1:  # what is stored together fits together
        aligned = align({name: field[name] for name, field in fields.items()})
        parts = [_with_bounds(aligned[name], field) for name, field in fields.items()]
    return xr.merge(parts, join="exact", compat="override", combine_attrs="drop_conflicts")


def _open_stored(file: str, group: str | None) -> xr.Dataset:
    """The file's raw values, in dask chunks whose names change only when the file does."""
    path = Path(file)
    is_zarr = path.is_dir() or path.suffix.lower() in {".zarr", ".zip"}
    options: dict[str, Any] = {"engine": "zarr", "consolidated": False} if is_zarr else {"engine": "netcdf4"}
    options["group"] = group
    if path.is_dir() and not any((path / mark).exists() for mark in _ZARR_MARKS):
        raise OSError(f"{path} is a folder, but no Zarr store. Name its files, as in {path.name}/*.nc.")
    try:
        store: Any = file
        if path.suffix.lower() == ".zip":
            store, options["group"] = zarr.storage.ZipStore(path), group or _folder_of_store(path)
        elif not is_zarr and path.exists():
            store, options = checked_file(path, group), {"engine": "store"}
        data = xr.open_dataset(store, decode_cf=False, cache=False, **options)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        kind = "a Zarr store" if is_zarr else "a NetCDF file"
        raise OSError(f"Cannot read {file} as {kind}: {getattr(error, 'strerror', None) or error}") from error
    data.encoding["token"] = tokenize(file, group, file_versions({path}))
    return data


def _folder_of_store(archive: Path) -> str | None:
    """A store may be zipped from inside, or together with its folder."""
    with zipfile.ZipFile(archive) as zipped:
        marks = [name for name in map(PurePosixPath, zipped.namelist()) if name.name in _ZARR_MARKS]
    if not marks:
        raise ValueError("it holds no Zarr store. Unpack it, and name the files inside.")
    return "/".join(min(marks, key=lambda mark: len(mark.parts)).parts[:-1]) or None


def _decode(stored: xr.Dataset, file: str, use_cftime: bool | None = None) -> xr.Dataset:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _HARMLESS)
        try:
            data = xr.decode_cf(
                _count_in_days(stored),
                decode_coords="all",
                decode_times=xr.coders.CFDatetimeCoder(use_cftime=use_cftime),
                decode_timedelta=False,
            )
        except (ValueError, OverflowError) as error:
            reason = str(error).partition(" Try opening")[0]
            raise ValueError(f"{file}: {reason} Correct the time variable's units or values.") from error
        data = data.set_coords([name for name, array in data.data_vars.items() if _is_label(array)])
        time = axes.find_time(data)
        if time is not None and time not in data.coords:  # the dates may go by another name
            dates = [each for each in data.coords.values() if each.dims == (time,) and axes.holds_dates(each)]
            data = data.assign_coords({time: dates[0].variable}) if dates else data
        for coordinate in data.coords.values():
            coordinate.variable.load()
    lazy = {
        name: array.variable.chunk(
            _chunks(array, time), name=f"open-{name}-{tokenize(stored.encoding['token'], use_cftime)}"
        )
        for name, array in data.data_vars.items()
        if array.size
    }
    return data.assign(lazy)


def _is_label(array: xr.DataArray) -> bool:
    """Names, bounds and grid mappings, which a file may forget to declare as coordinates."""
    is_text = array.dtype.kind in "OSUT" and array.ndim <= 1
    return is_text or axes.is_grid_mapping(array) or str(array.name).endswith(("_bnds", "_bounds"))


def _count_in_days(stored: xr.Dataset) -> xr.Dataset:
    """Restate "months since" and "years since" as the calendar months that their writers meant."""
    stored = stored.copy()
    for name, variable in list(stored.variables.items()):
        if not (match := _MONTHS_SINCE.fullmatch(str(variable.attrs.get("units", "")))):
            continue
        calendar = str(variable.attrs.get("calendar", "standard")).lower()
        iso = re.match(r"(\d{1,4})(?:-(\d\d?))?(?:-(\d\d?))?", match[2].strip())
        origin = iso.groups("1") if iso else pd.Timestamp(match[2]).timetuple()[:3]
        year, month, day = map(int, origin)
        months_each = 12.0 if match[1].lower() == "year" else 1.0
        units = f"days since {year:04}-{month:02}-01"
        for each in {name, variable.attrs.get("bounds", name)} & set(stored.variables):
            whole, fraction = np.divmod(stored[each].values * months_each, 1)
            months = 12 * year + month - 1 + np.stack([whole, whole + 1]).astype(int)
            firsts = np.vectorize(cftime.datetime, excluded={"calendar"})(
                months // 12, months % 12 + 1, 1, calendar=calendar
            )
            start, end = np.asarray(cftime.date2num(firsts, units, calendar))
            days = start + np.minimum(day - 1, end - start - 1) + np.round(fraction * (end - start) * 24) / 24
            stored[each] = (stored[each].dims, days, stored[each].attrs | {"units": units})
    return stored


def _chunks(array: xr.DataArray, time: Hashable | None) -> Mapping[Hashable, Any]:
    """Whole stored chunks, holding all of time if that fits. An uncompressed file is stored by rows."""
    if not array.ndim:
        return {}
    stored = array.encoding.get("preferred_chunks") or {array.dims[-1]: array.shape[-1]}
    sizes = {dim: min(stored.get(dim, 1), size) for dim, size in array.sizes.items()}
    column = np.prod([array.sizes[dim] if dim == time else size for dim, size in sizes.items()], dtype=float)
    whole_time = column * array.dtype.itemsize <= 2 * CHUNK_BYTES
    wanted = [
        (-1 if dim == time else "auto") if whole_time else ("auto" if dim == time else size)
        for dim, size in sizes.items()
    ]
    chunks = dask.array.core.normalize_chunks(
        tuple(wanted), array.shape, CHUNK_BYTES, array.dtype, previous_chunks=tuple(sizes.values())
    )
    return dict(zip(array.dims, chunks, strict=True))


def _time_kind(data: xr.Dataset) -> str:
    time = axes.find_time(data)
    return "" if time is None else data[time].dtype.kind


def _with_bounds(array: xr.DataArray, source: xr.Dataset) -> xr.Dataset:
    """The array, with those bounds of its source whose axes it has kept as they were."""
    bounds = {
        name: source.variables[name]
        for coordinate in array.coords.values()
        if (name := coordinate.encoding.get("bounds")) in source.coords
        and all(index.equals(array.indexes.get(dim)) for dim, index in source[name].indexes.items())
    }
    return array.to_dataset().assign_coords(bounds).assign_attrs(source.attrs)


def _join(name: str, parts: Fields) -> xr.Dataset:
    """One variable from all the files that hold it."""
    (first_file, first), *others = parts.items()
    if not others:
        return first
    if (time := axes.find_time(first[name])) is not None:
        return _join_in_time(name, parts, time)
    stamps = [key for key, each in first.coords.items() if not each.ndim and axes.is_time(each)]
    for stamp in stamps:  # a file for each step
        if len({str(part.coords[stamp].values) for part in parts.values() if stamp in part}) == len(parts):
            return _join_in_time(name, {file: part.expand_dims(stamp) for file, part in parts.items()}, stamp)
    for file, part in others:
        if not part[name].variable.equals(first[name].variable):
            raise ValueError(
                f"{name} has no time axis, and differs between {first_file} and {file}. {_NARROW}"
            )
    return first


def _join_in_time(name: str, parts: Fields, time: Hashable) -> xr.Dataset:
    first_file, first = next(iter(parts.items()))
    for file, part in parts.items():
        if time not in part.xindexes:
            raise ValueError(f"{name} has no {time} coordinate in {file} to join it by. {_NARROW}")
        if (ours := calendar(first[time])) != (theirs := calendar(part[time])):
            raise ValueError(
                f"{name} has different calendars: {ours} in {first_file}, {theirs} in {file}. {_NARROW}"
            )
        require_same_units(f"{name} of {file}", axes.units(part[name]), axes.units(first[name]), first_file)
    ordered = sorted(parts, key=lambda file: parts[file].indexes[time].min())
    for earlier, later in pairwise(ordered):
        if (start := parts[later].indexes[time].min()) <= parts[earlier].indexes[time].max():
            raise ValueError(f"{name} is given twice around {start}: in {earlier} and in {later}. {_NARROW}")

    placed = [
        align_cells(parts[file][name], first[name], what=f"{name} in {file}", of=first_file, subset=False)
        for file in ordered
    ]
    # A label that only some files have, such as ERA5's expver, cannot be joined.
    shared = set.intersection(*(set(each.coords) for each in placed))
    placed = [each.drop_vars(set(each.coords) - shared) for each in placed]
    return _with_bounds(xr.concat(placed, time, coords="minimal", compat="override", join="exact"), first)
