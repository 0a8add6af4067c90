"""Open one NetCDF, Zarr, GRIB or GeoTIFF file as it is stored, with nothing read or decoded yet."""

import importlib
import re
import zipfile
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.base import tokenize

from .identity import file_versions
from .netcdf import checked_file

_ZARR_MARKS = (".zgroup", "zarr.json")
#: A day or a month in the name of a raster or of its band, such as ndvi_2001-03-14.
_DATE = re.compile(r"[-_.]?(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])(?:[-_.]?([0-3]\d))?(?!\d)")


def open_file(file: str, group: str | None) -> list[xr.Dataset]:
    """The file's raw values. Their ``token``, in the encoding, changes only when the file does."""
    path = Path(file)
    if path.is_dir() and not any((path / mark).exists() for mark in _ZARR_MARKS):
        raise OSError(f"{path} is a folder, but no Zarr store. Name its files, as in {path.name}/*.nc.")
    kind, read = _format_of(path)
    try:
        parts = read(file, group)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise OSError(f"Cannot read {file} as {kind}: {getattr(error, 'strerror', None) or error}") from error
    for number, part in enumerate(parts):
        part.encoding["token"] = tokenize(file, group, number, file_versions({path}))
    return parts


def _format_of(path: Path) -> tuple[str, Any]:
    suffix, start = path.suffix.lower(), b""
    if path.is_dir() or suffix in {".zarr", ".zip"}:
        return "a Zarr store", _zarr
    if path.is_file():  # GRIB files often have no suffix of their own
        with path.open("rb") as file:
            start = file.read(4)
    if start == b"GRIB" or suffix in {".grib", ".grib1", ".grib2", ".grb", ".grb2"}:
        return "a GRIB file", _grib
    if suffix in {".tif", ".tiff"}:
        return "a GeoTIFF", _geotiff
    return "a NetCDF file", _netcdf


def _netcdf(file: str, group: str | None) -> list[xr.Dataset]:
    if Path(file).exists():
        return [
            xr.open_dataset(checked_file(Path(file), group), engine="store", decode_cf=False, cache=False)
        ]
    return [xr.open_dataset(file, engine="netcdf4", group=group, decode_cf=False, cache=False)]


def _zarr(file: str, group: str | None) -> list[xr.Dataset]:
    store: Any = file
    if Path(file).suffix.lower() == ".zip":
        store, group = zarr.storage.ZipStore(file), group or _folder_of_store(Path(file))
    return [
        xr.open_dataset(store, engine="zarr", consolidated=False, group=group, decode_cf=False, cache=False)
    ]


def _folder_of_store(archive: Path) -> str | None:
    """A store may be zipped from inside, or together with its folder."""
    with zipfile.ZipFile(archive) as zipped:
        marks = [name for name in map(PurePosixPath, zipped.namelist()) if name.name in _ZARR_MARKS]
    if not marks:
        raise ValueError("it holds no Zarr store. Unpack it, and name the files inside.")
    return "/".join(min(marks, key=lambda mark: len(mark.parts)).parts[:-1]) or None


def _library(name: str, file: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, RuntimeError) as error:  # the second is cfgrib without ecCodes
        raise ImportError(f"Reading {file} needs {name} ({error}). Install it: pip install {name}") from error


def _grib(file: str, group: str | None) -> list[xr.Dataset]:
    """A Dataset for each kind of level, along the times that the values are valid for."""
    cfgrib = _library("cfgrib", file)

    def read(**options: Any) -> list[xr.Dataset]:
        # No index file is written, as the folder may be shared or read-only.
        options |= {"indexpath": "", "errors": "raise"}
        return cfgrib.open_datasets(file, backend_kwargs=options, decode_cf=False, cache=False)

    parts = read()
    overlap = any(np.unique(part["valid_time"]).size < part["valid_time"].size for part in parts)
    return parts if overlap else read(time_dims=["valid_time"])  # forecasts that overlap keep their steps


def _geotiff(file: str, group: str | None) -> list[xr.Dataset]:
    """Bands are variables or dates if their descriptions say so, and else the file's name tells both."""
    raster = _library("rioxarray", file).open_rasterio(file, cache=False, mask_and_scale=False)
    bands = [str(text or "") for text in np.atleast_1d(raster.attrs.pop("long_name", ""))]
    stem = Path(file).stem
    for key, neutral in (("scale_factor", 1), ("add_offset", 0)):
        if raster.attrs.get(key) == neutral:
            del raster.attrs[key]
    if {"scales", "offsets"} & raster.attrs.keys():
        raise ValueError("its bands are packed differently. Give each a file of its own.")
    are_named = len(bands) == raster.sizes["band"] == len(set(bands)) and all(bands)
    if are_named and all(dates := [_date_in(band) for band in bands]):
        return [raster.assign_coords(band=pd.DatetimeIndex(dates)).rename(band="time").to_dataset(name=stem)]
    name = _DATE.sub("", stem, count=1).strip("-_.") or "band_data"
    if raster.sizes["band"] == 1 or are_named:
        names = bands if are_named else [name]
        data = xr.Dataset({each: raster.isel(band=k, drop=True) for k, each in enumerate(names)})
    else:
        data = raster.to_dataset(name=name)
    return [data.assign_coords(time=date) if (date := _date_in(stem)) else data]


def _date_in(text: str) -> pd.Timestamp | None:
    found = _DATE.search(text)
    return pd.Timestamp("-".join(found.groups("01"))) if found else None
