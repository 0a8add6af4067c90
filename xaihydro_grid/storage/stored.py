"""Open a finished result as it is stored, with every read checked."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numcodecs import CRC32C
from xarray.backends import BackendArray
from xarray.core import indexing

from .netcdf import checked_file
from .zarr_store import ROOT

_AS_STORED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}


def open_stored(path: Path) -> xr.Dataset:
    """Nothing is read yet, or decoded."""
    if not path.is_dir():
        return xr.open_dataset(checked_file(path), engine="store", **_AS_STORED)
    written = (path / ROOT).stat().st_mtime_ns
    data = xr.open_dataset(path, engine="zarr", decode_cf=False, cache=False, create_default_indexes=False)
    checked = {
        name: xr.Variable(
            variable.dims,
            indexing.LazilyIndexedArray(_CheckedArray(path, written, str(name), variable)),
            variable.attrs,
        )
        for name, variable in data.variables.items()
    }
    return xr.decode_cf(xr.Dataset(checked, attrs=data.attrs), decode_times=False, decode_timedelta=False)


class _CheckedArray(BackendArray):
    """Raises where Zarr would quietly give fill values, or the chunks of a later result.

    It looks at the files themselves, so it does not matter by which path Zarr reads them.
    """

    def __init__(self, root: Path, written: int, name: str, variable: xr.Variable) -> None:
        self.root, self.written, self.name, self.variable = root, written, name, variable
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        axes = zip(self.shape, key, self.variable.encoding["chunks"], strict=True)
        chunks = product(*(np.unique(np.arange(size)[part] // chunk).tolist() for size, part, chunk in axes))
        files = [f"{self.name}/{'.'.join(map(str, ['c', *index]))}" for index in chunks]
        try:
            values, damaged = self.variable[key].values, [f for f in files if not (self.root / f).is_file()]
        except (RuntimeError, ValueError):  # Zarr's checksum failed, which does not say where
            damaged = [file for file in files if not _is_whole(self.root / file)] or files
        if (self.root / ROOT).stat().st_mtime_ns != self.written:
            raise OSError(f"{self.root} was replaced after it was opened. Open it again.")
        if damaged:
            raise OSError(
                f"{self.root} is damaged: {damaged[0]} is missing or altered. Copy or save it again."
            )
        return values


def _is_whole(chunk: Path) -> bool:
    try:
        CRC32C(location="end").decode(chunk.read_bytes())
    except (OSError, RuntimeError, ValueError):
        return False
    return True
