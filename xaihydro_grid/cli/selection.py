"""Find a job's variables, and cut them to its period and region."""

import re
from collections.abc import Hashable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ..kernels.batches import as_slice
from ..labels import axes
from ..labels.align import static_if_lone
from ..labels.cf import labelled_as_meant
from ..labels.masks import on_labels
from ..labels.measures import AREA
from ..labels.places import positions
from ..labels.spans import between
from ..labels.time import label
from ..storage.catalog import Catalog
from ..storage.settings import Label, beside, require_known
from ..storage.sources import find_files, open_fields
from .job import Job, Period, Region

Variables = dict[str, xr.DataArray]

_EDGE = 1e-4  # degrees: a centre on a region's edge is inside, in float32 too


def read_variables(job: Job, folder: Path, names: Sequence[str]) -> Variables:
    """The named variables, lazily, after the job's selections."""
    attached = {name: name for name in job.coordinates} | ({AREA: job.area} if job.area else {})
    found = _find(job, folder, [*names, *attached.values()])
    labels = {key for array in found.values() for key in [*array.dims, *array.coords] if array[key].ndim == 1}
    require_known(job.select, sorted(map(str, labels)), "coordinate in select")
    selected = {name: reduce(_select, job.select.items(), array) for name, array in found.items()}
    if any(array.sizes.get(axes.time_of(array, job.dim), 1) > 1 for array in selected.values()):
        # A field with one time step holds for any period.
        selected = {name: static_if_lone(array, job.dim) for name, array in selected.items()}
    coordinates = {key: selected[name].compute() for key, name in attached.items()}
    return {name: _cut(selected[name], job, coordinates) for name in names}


def _find(job: Job, folder: Path, names: Sequence[str]) -> Variables:
    path = beside(folder, job.catalog or "data_catalog.yaml")
    catalog = Catalog(path) if job.catalog or path.exists() else None
    listed = list(catalog or ())
    paths = [entry for entry in job.data if entry not in listed]
    for entry in paths:
        if not re.search(r"[./\\*?]", entry) and not beside(folder, entry).exists():
            if catalog is None:
                raise ValueError(
                    f"data: {entry!r} is no file, and there is no {path} to list it. Set 'catalog'."
                )
            require_known([entry], listed, "source")
    sources = {entry: catalog.fields(entry) for entry in job.data if catalog and entry in listed}
    if paths:
        # A pattern such as *.nc also matches the cube of an earlier run.
        files = [
            file for file in find_files(paths, folder) if Path(file) != beside(folder, job.output).resolve()
        ]
        if not files:
            raise ValueError(f"data: {paths[0]!r} matches only the job's own output. Name the input files.")
        sources[", ".join(paths)] = open_fields(files)

    held = {
        name: field for fields in sources.values() for field in fields.values() for name in field.variables
    }
    require_known(names, held, "variable")
    found = {name: held[name][name] for name in names}  # a coordinate may serve too
    for name in names:
        holders = [source for source, fields in sources.items() if name in fields]
        if len(holders) > 1:
            raise ValueError(f"Both {holders[0]} and {holders[1]} hold {name!r}. Rename one in the catalog.")
    return found


def _select(array: xr.DataArray, choice: tuple[str, Label | list[Label]]) -> xr.DataArray:
    key, wanted = choice
    if key not in [*array.dims, *array.coords] or array[key].ndim != 1:
        return array
    held = array[key].values
    # As text, so that 0.1 finds its float32 and 850 finds 850.0.
    texts = [_text(value) for value in held]
    chosen = [_text(value) for value in (wanted if isinstance(wanted, list) else [wanted])]
    require_known(chosen, texts, f"value of {key}")
    positions = np.flatnonzero(np.isin(texts, chosen))
    return array.isel(
        {array[key].dims[0]: positions if isinstance(wanted, list) or len(positions) > 1 else positions[0]}
    )


def _text(value: Any) -> str:
    return value.decode().strip() if isinstance(value, bytes) else str(value).strip().removesuffix(".0")


def _cut(array: xr.DataArray, job: Job, coordinates: Variables) -> xr.DataArray:
    for name, values in coordinates.items():
        placed = on_labels(values, array, what=repr(name), of=repr(array.name), dim=job.dim)
        array = array.assign_coords({name: placed})
    array = labelled_as_meant(array, repr(array.name), job.dim)
    masks = [in_region(array, job.region)] if job.region else []
    if job.period and (job.dim in array.dims or axes.find_time(array) is not None):
        masks.append(in_period(array, job.period, job.dim))
    for mask in masks:
        for dim in mask.dims:
            kept = np.flatnonzero(mask.any([other for other in mask.dims if other != dim]))
            array = array.isel({dim: as_slice(kept)})
    return array


def in_period(array: xr.DataArray, period: Period, dim: Hashable | None) -> xr.DataArray:
    """Whether each time lies in a period. Both ends count in full, so ``2020`` runs to the year's end."""
    time = array[axes.time_dim(array, dim)].reset_coords(drop=True)
    inside = xr.DataArray(between(time, *period), time.coords, time.dims)
    if not inside.any():
        raise ValueError(
            f"The period {period[0]} to {period[1]} holds no time of {array.name!r}, "
            f"which runs from {label(time, 0)} to {label(time, -1)}. Give [first, last] within that."
        )
    return inside


def in_region(array: xr.DataArray, region: Region) -> xr.DataArray:
    """Whether each cell's centre lies in a box. Longitude runs east from the first limit to the second."""
    if (found := positions(array)) is None:
        raise ValueError(
            f"A region needs latitude and longitude, which {array.name!r} lacks. "
            "Name the variables that hold them under 'coordinates'."
        )
    lat, lon = found
    (south, north), (west, east) = sorted(region.lat), region.lon
    width = east - west if east >= west else (east - west) % 360
    inside = (
        (lat >= south - _EDGE) & (lat <= north + _EDGE) & ((lon - west + _EDGE) % 360 <= width + 2 * _EDGE)
    )
    if not inside.any():
        spans = [f"{float(each.min()):g} to {float(each.max()):g}" for each in (lat, lon)]
        raise ValueError(
            f"The region holds no cell of {array.name!r}, which spans lat {spans[0]} and lon {spans[1]}."
        )
    return inside
