"""Keep large lazy inputs out of memory, while their time axis is joined and while other tasks run."""

import tempfile
import threading
from collections.abc import Sequence
from itertools import product
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..private import computed_after
from .nests import Nest, leaves, with_leaves

#: Every series needs a piece of every time chunk, so larger arrays are rechunked on disk.
IN_MEMORY_BYTES = 2**28
_SLAB_BYTES = 2**26


def rechunk(array: da.Array, chunks: tuple[int, ...], time_axis: int | None) -> da.Array:
    if time_axis is None or array.numblocks[time_axis] == 1 or array.nbytes <= IN_MEMORY_BYTES:
        return array.rechunk(chunks)
    if dask.config.get("scheduler", None) == "dask.distributed":
        joined = array.rechunk(chunks, method="p2p")  # which spills to the workers' own disks
    else:
        joined = _through_disk(array, chunks, time_axis)
    # One name for both ways, so that a run can be resumed on a cluster if it began on threads.
    name, axes = f"whole-{dask.base.tokenize(array.name, chunks)}", tuple(range(array.ndim))
    return da.blockwise(np.asarray, axes, joined, axes, name=name, dtype=array.dtype)


class _Scratch:
    """A nameless file, which goes when the last task that needs it has run or the process dies."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        self.lock = threading.Lock()

    def __del__(self) -> None:
        self.file.close()

    def __reduce__(self) -> Any:
        raise TypeError(
            "This result was built for dask's threads. Start the client first, and build it again."
        )


def _through_disk(array: da.Array, chunks: tuple[int, ...], time_axis: int) -> da.Array:
    """Write slabs of time with time last, then read each block's series from all slabs."""
    step_bytes = array.dtype.itemsize * np.prod(array.chunksize) // array.chunksize[time_axis]
    merged = array.chunksize[time_axis] * max(1, _SLAB_BYTES // (step_bytes * array.chunksize[time_axis]))
    slabs = da.moveaxis(array.rechunk({time_axis: merged}), time_axis, -1)
    name = "joined-" + dask.base.tokenize(array.name, chunks)
    scratch = dask.delayed(_Scratch)(dask_key_name=f"scratch-{name}")
    starts = [np.cumsum([0, *sizes[:-1]]) for sizes in slabs.chunks]
    written = [
        dask.delayed(_write)(scratch, slab, corner, dask_key_name=f"spill-{k}-{name}")
        for k, (slab, corner) in enumerate(zip(slabs.to_delayed().ravel(), product(*starts), strict=True))
    ]
    index = dask.delayed(list)(written, dask_key_name=f"index-{name}")
    sizes = (*chunks[:time_axis], *chunks[time_axis + 1 :], -1)
    positions = [item for k, n in enumerate(slabs.shape) for item in (da.arange(n, chunks=sizes[k]), (k,))]
    joined = da.blockwise(
        _read,
        tuple(range(array.ndim)),
        scratch,
        None,
        index,
        None,
        array.dtype.str,
        None,
        *positions,
        name=name,
        align_arrays=False,
        meta=np.empty((0,) * array.ndim, array.dtype),
    )
    return da.moveaxis(joined, -1, time_axis)


def _write(scratch: _Scratch, slab: Array, corner: tuple[int, ...]) -> tuple[int, Array, Array]:
    slab = np.ascontiguousarray(slab)
    with scratch.lock:
        offset = scratch.file.seek(0, 2)
        scratch.file.write(slab.data)
        scratch.file.flush()
    return offset, np.array(corner), np.array(slab.shape)


def _read(scratch: _Scratch, index: list[tuple[int, Array, Array]], dtype: str, *positions: Array) -> Array:
    first, stop = np.array([p[0] for p in positions]), np.array([p[-1] + 1 for p in positions])
    block = np.empty(stop - first, dtype)
    for offset, corner, shape in index:
        low, high = np.maximum(first, corner), np.minimum(stop, corner + shape)
        if (low < high).all():
            with scratch.lock:
                slab = np.memmap(scratch.file, dtype, "r", offset, tuple(shape))
            block[tuple(map(slice, low - first, high - first))] = slab[
                tuple(map(slice, low - corner, high - corner))
            ]
    return block


def read_after(first: Sequence[Any], inputs: Nest) -> Nest:
    """Have large lazy inputs read anew once some tasks have run, rather than held in memory till then."""
    variables = leaves(inputs)
    large = [
        k
        for k, variable in enumerate(variables)
        if variable.chunks is not None and variable.nbytes > IN_MEMORY_BYTES
    ]
    if first and large:
        bound = computed_after(list(first), [variables[k].data for k in large])
        for k, data in zip(large, bound, strict=True):
            variables[k] = xr.Variable(variables[k].dims, data)
    return with_leaves(inputs, variables)
