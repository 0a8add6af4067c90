"""NetCDF: one writer copies the finished Zarr store, a block at a time, in the order that CDO reads."""

from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager
from math import prod
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import CachingFileManager, NetCDF4DataStore

from ..labels.axes import is_time, is_vertical
from ..labels.places import axis_letter
from ..private import close_netcdf_handles, netcdf_lock
from .blocks import placeholders, regions, streamed
from .staging import Run
from .zarr_store import staged_array

#: CDO reads one map at a time, so chunks span only as many time steps as it takes to hold this many values.
_CHUNK_VALUES = 2**14
#: The modification time that each file, by path and inode, had when this process last opened it.
_last_written: dict[tuple[str, int], int] = {}


def checked_file(path: Path, group: str | None = None) -> NetCDF4DataStore:
    """A reader that stays with this very file. xarray's own goes by path, and so can mix up old and new."""
    written = path.stat().st_mtime_ns
    manager = CachingFileManager(_open_unchanged, str(path), written, mode="r", lock=netcdf_lock())
    return NetCDF4DataStore(manager, group=group)


def _open_unchanged(path: str, written: int, mode: Any) -> Any:
    if (stat := Path(path).stat()).st_mtime_ns != written:
        raise OSError(f"{path} was replaced after it was opened. Open it again.")
    if _last_written.setdefault((path, stat.st_ino), written) != written:
        close_netcdf_handles(path)
        _last_written[path, stat.st_ino] = written
    return netCDF4.Dataset(path, mode)


def check_netcdf(data: xr.Dataset, run: Run) -> None:
    """Fail on what NetCDF cannot hold before the work is done, not after."""
    with _create(data, run):
        pass
    _draft(run).unlink()


def finish_netcdf(data: xr.Dataset, run: Run) -> None:
    with _create(data, run) as file:
        root = file.ds  # which takes the lock itself
        for name, variable in streamed(data).items():
            source, destination = staged_array(run, name), root[name]
            with file.lock:
                order = variable.get_axis_num(destination.dimensions)
                destination.set_auto_maskandscale(False)
                destination.set_var_chunk_cache(size=2**20)  # only whole chunks are written
            for region in regions(variable.chunks):
                block = np.asarray(source[region])
                if block.dtype.kind != "f" or not np.isnan(block).all():  # ocean takes no room
                    with file.lock:
                        destination[tuple(region[axis] for axis in order)] = block.transpose(order)
        with file.lock:
            root.setncatts(data.attrs)  # last, so that half a file is not a cube
    _draft(run).rename(run.product)


def _draft(run: Run) -> Path:
    return run.folder / "draft"


@contextmanager
def _create(data: xr.Dataset, run: Run) -> Iterator[NetCDF4DataStore]:
    """A file with all labels and metadata written, and the streamed variables still empty."""
    cells = _cell_dims(data)
    times = [dim for dim in data.dims if dim not in cells and is_time(data[dim])]

    def place(dim: Hashable) -> tuple[bool, bool, bool, bool, bool]:
        """Time, other axes, and then the cells, which end in level, y and x."""
        letter = axis_letter(data[dim])
        return dim not in times, letter == "X", letter == "Y", dim in cells, is_vertical(data[dim])

    # CDO needs time first. CF puts other axes before it, unless it is the record dimension.
    record = [dim for dim in times if dim in data.coords and data.sizes[dim]][:1]
    encoding: dict[Hashable, dict[str, Any]] = {name: dict(v.encoding) for name, v in data.variables.items()}
    skeleton = placeholders(data).drop_attrs(deep=False)
    for name, variable in streamed(data).items():
        dims = sorted(variable.dims, key=place)
        skeleton[name] = skeleton.variables[name].transpose(*dims)
        if dims:
            encoding[name]["chunksizes"] = _chunk_sizes(variable, dims, cells)
    for key, coordinate in data.coords.items():
        if coordinate.ndim > 1 and not str(key).endswith(("_bnds", "_bounds")):
            skeleton.coords[key] = coordinate.variable.transpose(*sorted(coordinate.dims, key=place))
    for key, variable in skeleton.variables.items():
        if variable.dtype == object and "dtype" not in variable.encoding:
            encoding[key]["dtype"] = "S1"  # CDO cannot open a file that has NetCDF-4 strings
        elif key in data.coords:
            encoding[key]["_FillValue"] = None
    try:
        _draft(run).unlink(missing_ok=True)
        with closing(NetCDF4DataStore.open(str(_draft(run)), mode="w", lock=netcdf_lock())) as file:
            skeleton.dump_to_store(file, encoding=encoding, unlimited_dims=record)
            yield file
    except RuntimeError as error:  # all that the library says of a full disk is "HDF error"
        _draft(run).unlink(missing_ok=True)
        raise OSError(
            f"Could not write NetCDF in {run.folder.parent} ({error}). Is the disk full?"
        ) from error


def _cell_dims(data: xr.Dataset) -> set[Hashable]:
    if "status" in data:
        return set(data["status"].dims)
    return {dim for coordinate in data.coords.values() if axis_letter(coordinate) for dim in coordinate.dims}


def _chunk_sizes(variable: xr.Variable, dims: list[Hashable], cells: set[Hashable]) -> tuple[int, ...]:
    block = dict(zip(variable.dims, variable.data.chunksize, strict=True))
    sizes = {dim: block[dim] for dim in dims if dim in cells}
    for dim in dims:
        sizes.setdefault(dim, min(block[dim], max(1, _CHUNK_VALUES // prod(sizes.values()))))
    return tuple(sizes[dim] for dim in dims)
