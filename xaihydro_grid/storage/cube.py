"""Save cubes as NetCDF or Zarr, and open them again."""

from contextlib import suppress
from pathlib import Path

import xarray as xr
from dask.base import tokenize

from ..labels.drivers import with_driver_axis
from .blocks import streamed
from .layout import decode
from .settings import PathLike
from .staging import claim
from .stored import open_stored
from .target import Kind, check_writable, local_path, read_header, write

_NETCDF_SUFFIXES = (".nc", ".nc4")


def save(
    cube: xr.Dataset | xr.DataArray,
    path: PathLike,
    *,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> None:
    """Compute a cube in one pass and write it, on dask's threads or on the active client.

    Finished blocks are kept in ``<path>.partial``, and nothing appears at ``path`` until all are done.

    Parameters
    ----------
    cube : Dataset or named DataArray
        A result of `explain`, or anything derived from one.
    path : str or path
        It must end in ``.zarr`` or ``.nc``. Its folder is created if needed, and all workers must see it.
    overwrite : bool
        Replace an earlier cube once the new one is complete. Other kinds of file are never replaced.
    resume : bool
        Keep the finished blocks of an interrupted run with the same data, model, options and seed. One of
        them is computed again, to check that the code has not changed. If the run is already complete,
        nothing is done, and if there is no earlier run, a new one starts.
    progress : bool
        Show a progress bar on standard error.

    Raises
    ------
    FileExistsError
        If the path is taken, or another run is writing to it.
    ValueError
        If the run to resume was a different one, or no cell could be explained.
    """
    target = _cube_path(path)
    if isinstance(cube, xr.DataArray):
        if cube.name is None or cube.name in cube.coords:
            raise ValueError('This DataArray needs a name of its own to be saved. Use .rename("a_name").')
        cube = cube.to_dataset()
    if not isinstance(cube, xr.Dataset):
        raise TypeError(
            f"save takes a Dataset or DataArray, not {type(cube).__name__}; for models use save_model."
        )
    netcdf = Path(path).suffix.lower() in _NETCDF_SUFFIXES
    write(
        with_driver_axis(cube),
        target,
        "cube",
        netcdf=netcdf,
        overwrite=overwrite,
        resume=resume,
        progress=progress,
    )


def open_cube(path: PathLike) -> xr.Dataset:
    """Open a finished cube lazily, with the dimension order, labels and calendar that it was saved with.

    Parameters
    ----------
    path : str or path
        A NetCDF file or Zarr store written by `save`.

    Returns
    -------
    Dataset
        Backed by dask, in the blocks in which it was written.
    """
    return open_result(local_path(path), "cube")


def open_result(path: Path, kind: Kind) -> xr.Dataset:
    layout, _ = read_header(path, kind)
    stored = open_stored(path)
    sizes, token = layout["identity"]["chunks"], tokenize(str(path), path.stat().st_mtime_ns, layout)
    lazy = {
        name: variable.chunk({dim: sizes.get(dim, -1) for dim in variable.dims}, name=f"{name}-{token}")
        for name, variable in streamed(stored).items()
    }
    for name in stored.variables.keys() - lazy.keys():
        stored.variables[name].load()
    result = decode(stored.assign(lazy), layout)
    for index in result.indexes:  # an axis with no encoding at all would pass for one that was resampled
        if "bounds" in result[index].attrs:
            result[index].encoding["dtype"] = "float64"
    result.set_close(stored.close)
    return result


def check_target(path: PathLike, *, overwrite: bool = False, resume: bool = False) -> None:
    """Raise at once whatever `save` would raise about the path itself."""
    target = _cube_path(path)
    new_folders = [folder for folder in target.parents if not folder.exists()]
    with claim(target):
        check_writable(target, "cube", overwrite=overwrite, resume=resume)
    for folder in new_folders:
        with suppress(OSError):  # someone else has begun to use it
            folder.rmdir()


def _cube_path(path: PathLike) -> Path:
    target = local_path(path)
    if Path(path).suffix.lower() not in (".zarr", *_NETCDF_SUFFIXES):
        raise ValueError(f"Cannot tell the format of {path} from its name. End it in .zarr or .nc.")
    return target
