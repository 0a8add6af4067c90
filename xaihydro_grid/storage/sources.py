"""Open files lazily, however their variables and years are spread over them."""

import glob
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cftime
import dask.array
import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from ..labels import axes
from ..labels.align import align_variables
from ..labels.calendars import stated_calendar
from ..labels.cf import labelled_as_meant
from ..labels.masks import on_labels
from ..labels.measures import AREA, as_area, is_area, measure_name
from ..labels.missing import masked
from ..labels.places import mapping_of
from .formats import open_file
from .joining import Fields, join, with_bounds
from .settings import PathLike, expanded, require_known

CHUNK_BYTES = 2**26
#: In a grid mapping's encoding: we made it, from an attribute that is not CF's.
INFERRED = "inferred"

_PLACEHOLDER = re.compile(r"\{(variable|year|month|day)(:\w+)?\}")
_SINCE = re.compile(r"\s*(\w+)\s+(?:since|(?:after|from|ref)(?=\s+\d{4}-))\s+(.+)", re.IGNORECASE)
_MONTHS_SINCE = re.compile(r"\s*(month|year)s? since (.+)", re.IGNORECASE)
# What decoding reports of ordinary files, and then gets right.
_HARMLESS = (
    r"Variable\(s\) referenced in|.*has multiple fill values|Unable to decode time axis|Ambiguous reference"
)


def open_dataset(
    paths: PathLike | Iterable[PathLike],
    *,
    variables: str | Sequence[str] | None = None,
    drop_variables: str | Sequence[str] = (),
    group: str | None = None,
) -> xr.Dataset:
    """Open files lazily as one Dataset, as the catalog and the job file do.

    The CF conventions are applied. Timestamps are moved inside their bounds, values outside a valid range
    become NaN, positions are in degrees, and cell areas become a coordinate. A variable with a single time
    step is treated as static if the others have more.

    Parameters
    ----------
    paths : path, glob or URL, or a list of them
        NetCDF or Zarr; GRIB with cfgrib installed, and GeoTIFF with rioxarray. The files may be split by
        variable, by time or both. ``~`` and environment variables are expanded.
    variables : list of str, optional
        The variables to keep. By default, all.
    drop_variables : list of str, optional
        Variables to leave unread.
    group : str, optional
        The group within each NetCDF file or Zarr store.

    Returns
    -------
    xarray.Dataset
        The variables on the cells and times that they share. Bounds and grid mappings are coordinates.
    """
    patterns = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not patterns or not all(patterns):
        raise ValueError('There is no path to open. Give one, or a pattern such as "era5/*.nc".')
    return merge(
        open_fields(find_files(patterns, Path.cwd()), drop_variables=drop_variables, group=group), variables
    )


def find_files(patterns: Sequence[str], folder: Path) -> list[str]:
    """The files that the paths, globs or URLs name, each once."""
    files: list[str] = []
    for pattern in (expanded(pattern, folder) for pattern in patterns):
        path = Path(pattern)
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
    files: Sequence[str], *, drop_variables: str | Sequence[str] = (), group: str | None = None
) -> Fields:
    """Every variable of the files, each joined along time."""
    opened = [
        (file, _decode(part.drop_vars(drop_variables, errors="ignore"), file))
        for file in files
        for part in open_file(file, group)
    ]
    pieces: dict[str, Fields] = defaultdict(dict)
    for file, data in opened:
        for name in map(str, data.data_vars):
            if file in pieces[name]:
                raise ValueError(f"{file} holds {name!r} on several kinds of level or step. Split the file.")
            pieces[name][file] = with_bounds(data[name], data)
    if not pieces:
        raise ValueError(f"{files[0]} holds no variables. If they lie in a group, set the option group.")
    fields = {}
    for name, parts in pieces.items():
        try:
            fields[name] = join(name, parts)
            fields[name].encoding = {"files": tuple(parts)}
        except ValueError:
            # A helper that comes with each variable's own file is no variable of the source.
            contents = [{other for other in pieces if file in pieces[other]} for file in parts]
            if set.intersection(*contents) in contents:
                raise
    return {name: _with_outside_area(name, fields) for name in fields}


def _with_outside_area(name: str, fields: Fields) -> xr.Dataset:
    """CMIP keeps the areas that ``cell_measures`` names in a file of their own."""
    field = fields[name]
    if (measure := measure_name(field[name])) in fields and AREA not in fields:
        with suppress(ValueError):  # those of another grid say nothing of this one
            area = fields[measure][measure]
            placed = on_labels(area, field[name], what=measure, static=True)
            return field.assign_coords({AREA: as_area(xr.DataArray(placed).assign_attrs(area.attrs))})
    return field


def merge(fields: Fields, variables: str | Sequence[str] | None = None) -> xr.Dataset:
    """One Dataset of some or all of the fields, on the cells and times that they share."""
    wanted = list(fields) if not variables else [variables] if isinstance(variables, str) else list(variables)
    require_known(wanted, fields, "variable")
    parts = [fields[name] for name in wanted]
    if len({part.encoding.get("files") for part in parts}) > 1:  # what is stored together fits together
        aligned = align_variables({name: fields[name][name] for name in wanted})
        parts = [with_bounds(array, fields[name]) for name, array in aligned.items()]
    # Of coordinates with one name the first is kept, which is that of the variable that leads.
    merged = xr.merge(parts, join="exact", compat="override", combine_attrs="drop_conflicts")
    for name in merged.coords:
        merged[name].encoding = next(part[name].encoding for part in parts if name in part.coords)
    return merged[[*wanted, *merged.coords]]


def _decode(stored: xr.Dataset, file: str) -> xr.Dataset:
    """In dask chunks whose names change only when the file does."""
    token, stored = stored.encoding["token"], _with_usual_times(stored)
    measures = {
        name: v.attrs["cell_measures"] for name, v in stored.variables.items() if "cell_measures" in v.attrs
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _HARMLESS)
        try:
            data = xr.decode_cf(
                _count_in_days(stored),
                decode_coords="all",
                decode_timedelta=False,
            )
        except (ValueError, OverflowError) as error:
            reason = str(error).partition(" Try opening")[0]
            raise ValueError(f"{file}: {reason} Correct the time variable's units or values.") from error
        for name, measure in measures.items():  # xarray forgets one that lies in another file
            data.variables[name].encoding["cell_measures"] = measure
        data = data.set_coords([name for name, array in data.data_vars.items() if _is_label(array, data)])
        data = labelled_as_meant(_with_mapping(data), file)
        for coordinate in data.coords.values():
            if coordinate.chunks is None:
                coordinate.variable.load()
    data = data.assign_coords({name: masked(c).variable for name, c in data.coords.items() if is_area(c)})
    lazy = {}
    for name, array in data.data_vars.items():
        if array.size:
            # A short list of whole numbers, such as the gauges', stays whole if none is missing.
            array = masked(array.compute()) if array.ndim < 2 and array.dtype.kind in "iu" else array
            chunked = array.variable.chunk(_chunks(array, axes.find_time(array)), name=f"open-{name}-{token}")
            lazy[name] = masked(xr.Dataset({name: chunked})[name]).variable
    return data.assign(lazy)


def _with_mapping(data: xr.Dataset) -> xr.Dataset:
    """GIS programs write the reference system as text on each variable."""
    texts = [
        each.attrs["esri_pe_string"] for each in data.data_vars.values() if "esri_pe_string" in each.attrs
    ]
    if texts and mapping_of(data) is None and "crs" not in data.variables:
        with suppress(pyproj.exceptions.CRSError):
            attrs = pyproj.CRS(str(texts[0])).to_cf()
            return data.assign_coords(crs=xr.Variable((), np.int32(0), attrs, {INFERRED: True}))
    return data


def _with_usual_times(stored: xr.Dataset) -> xr.Dataset:
    """With CF's names for calendars, and with bounds declared, so that they are decoded like their times."""
    stored = stored.copy()
    for name, variable in stored.variables.items():
        if not (found := _SINCE.fullmatch(stated := axes.units(variable))):
            continue
        unit, origin = found.groups()
        variable.attrs["units"] = f"{unit} since {origin}"
        if bounds := axes.bounds_of(stored, stored[name]):
            variable.attrs["bounds"] = bounds
        calendar = stated_calendar(variable)
        if calendar == "none" or not re.search(r"\d", origin):  # as in WRF's "minutes since simulation start"
            variable.attrs["units"] = unit
        elif {"calendar", "calendar_type"} & variable.attrs.keys():
            variable.attrs["calendar"] = calendar
        if bounds and axes.units(stored[bounds]) == stated:
            inherited = ("units", "calendar")
            stored[bounds].attrs = {k: v for k, v in stored[bounds].attrs.items() if k not in inherited}
    return stored


def _is_label(array: xr.DataArray, data: xr.Dataset) -> bool:
    """Names, bounds, grid mappings and positions, which a file may forget to declare as coordinates."""
    if axes.position_role(array):
        series = [
            each for each in data.data_vars.values() if any(axes.is_time(each[dim]) for dim in each.dims)
        ]
        return any(set(array.dims) <= set(each.dims) and not axes.position_role(each) for each in series)
    is_text = array.dtype.kind in "OSUT" and array.ndim <= 1
    return is_text or axes.is_grid_mapping(array) or str(array.name).endswith(("_bnds", "_bounds"))


def _count_in_days(stored: xr.Dataset) -> xr.Dataset:
    """Restate "months since" and "years since" as the calendar months that their writers meant."""
    stored = stored.copy()
    for name, variable in list(stored.variables.items()):
        if not (match := _MONTHS_SINCE.fullmatch(str(variable.attrs.get("units", "")))):
            continue
        calendar = stated_calendar(variable)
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
    # Chunks of whole records are held for all predictors at once, and are not rechunked, so they stay small.
    limit = CHUNK_BYTES // 4 if whole_time else CHUNK_BYTES
    chunks = dask.array.core.normalize_chunks(
        tuple(wanted), array.shape, limit, array.dtype, previous_chunks=tuple(sizes.values())
    )
    return dict(zip(array.dims, chunks, strict=True))
