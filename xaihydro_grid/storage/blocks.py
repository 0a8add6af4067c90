"""Compute a Dataset block by block, each task writing its own chunks and then a receipt."""

import functools
import io
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.array.core import slices_from_chunks
from dask.base import tokenize
from dask.diagnostics import ProgressBar
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArrayBlockIdDep

from .layout import is_streamed
from .staging import Run

#: Blosc cannot compress a chunk of 2 GiB, and a chunk is the least that a reader must load.
_CHUNK_BYTES = 2**28


def streamed(data: xr.Dataset) -> dict[str, xr.Variable]:
    return {str(name): array.variable for name, array in data.data_vars.items() if is_streamed(array)}


def uniform_blocks(data: xr.Dataset) -> xr.Dataset:
    """Give each dimension one chunk size, as files need. A cube from `explain` has that already."""
    variables = streamed(data)
    sizes = dict(data.sizes)
    for variable in variables.values():
        if variable.chunks is not None:
            sizes |= {dim: min(sizes[dim], max(chunks)) for dim, chunks in variable.chunksizes.items()}
    for variable in variables.values():
        limit = _CHUNK_BYTES if variable.chunks is None else 7 * _CHUNK_BYTES
        while prod(sizes[dim] for dim in variable.dims) * variable.dtype.itemsize > limit:
            longest = max(variable.dims, key=sizes.__getitem__)
            sizes[longest] = (sizes[longest] + 1) // 2
    return data.assign({name: v.chunk({dim: sizes[dim] for dim in v.dims}) for name, v in variables.items()})


def placeholders(data: xr.Dataset) -> xr.Dataset:
    """The same Dataset with nothing behind its streamed variables, for writing metadata cheaply."""
    return data.assign(
        {
            name: variable.copy(deep=False, data=da.empty(variable.shape, dtype=variable.dtype, chunks=-1))
            for name, variable in streamed(data).items()
        }
    )


def regions(chunks: Any) -> Iterator[tuple[slice, ...]]:
    yield from slices_from_chunks(chunks)


def count_blocks(data: xr.Dataset) -> int:
    return sum(next(iter(group.values())).data.npartitions for group in groups(data))


def write_blocks(data: xr.Dataset, run: Run, *, scheduler: str | None, progress: bool) -> None:
    """Compute and write, in one pass, every block that has no receipt yet."""
    done = run.done()
    writes: list[Any] = [_write_group(group, number, run) for number, group in enumerate(groups(data))]
    keys = [
        (write.name, *index)
        for number, write in enumerate(writes)
        for index in np.ndindex(write.numblocks)
        if receipt(number, index) not in done
    ]
    if not keys:
        return
    name = f"blocks-{tokenize(run.folder)}"
    layer: Any = {(name, position): key for position, key in enumerate(keys)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=writes)
    pending = da.Array(graph, name, chunks=((1,) * len(keys),), dtype=bool)
    (_with_bar(pending, scheduler) if progress else pending).compute(scheduler=scheduler)


def groups(data: xr.Dataset) -> list[dict[str, xr.Variable]]:
    """Variables that are split along the same dimensions, and so can share their tasks."""
    found: dict[frozenset[Hashable], dict[str, xr.Variable]] = defaultdict(dict)
    for name, variable in sorted(streamed(data).items()):
        split = frozenset(dim for dim, chunks in variable.chunksizes.items() if len(chunks) > 1)
        found[split][name] = variable
    return list(found.values())


def _write_group(variables: dict[str, xr.Variable], number: int, run: Run) -> da.Array:
    """One task a block. Being blockwise, it is fused with the work that makes the block."""
    chunks = {dim: sizes for variable in variables.values() for dim, sizes in variable.chunksizes.items()}
    axes = {name: tuple(map(list(chunks).index, variable.dims)) for name, variable in variables.items()}
    every_axis = tuple(range(len(chunks)))
    return da.blockwise(
        _Writer(run, number, axes),
        every_axis,
        ArrayBlockIdDep(tuple(chunks.values())),
        every_axis,
        *(item for name, variable in variables.items() for item in (variable.data, axes[name])),
        name=f"write-{tokenize(run.folder, number)}",
        adjust_chunks=dict.fromkeys(every_axis, 1),
        align_arrays=False,
        meta=np.empty((0,) * len(chunks), dtype=bool),
    )


@dataclass(frozen=True)
class _Writer:
    run: Run
    group: int
    #: For each variable, the positions of its dimensions in a block's index.
    axes: dict[str, tuple[int, ...]]

    def __call__(self, index: tuple[int, ...], *blocks: np.ndarray) -> np.ndarray:
        if not self.run.receipts.is_dir():
            raise FileNotFoundError(
                f"A worker cannot see {self.run.folder.parent}. Save to a disk that all the workers share."
            )
        for (name, axes), block in zip(self.axes.items(), blocks, strict=True):
            _array(self.run.store / name).set_block_selection(tuple(index[axis] for axis in axes), block)
        (self.run.receipts / receipt(self.group, index)).touch()
        return np.ones(1, dtype=bool)


def receipt(group: int, index: tuple[int, ...]) -> str:
    return ".".join(map(str, (group, *index)))


@functools.lru_cache(maxsize=64)
def _array(path: Path) -> zarr.Array:
    """Opened once a process. Ocean is written too, so that an absent chunk always means damage."""
    return zarr.open_array(path, mode="r+", zarr_format=3).with_config({"write_empty_chunks": True})


class _Log(io.TextIOBase):
    """Standard error where every redraw would stay: a bar gets one line for each percent that it reaches."""

    shown = ""

    def write(self, text: str) -> int:
        if (percent := re.search(r"\d+%", text)) and percent[0] != self.shown:
            self.shown = percent[0]
            print(text.strip(), file=sys.stderr, flush=True)
        return len(text)


def _with_bar(pending: da.Array, scheduler: str | None) -> da.Array:
    import distributed  # slow to import, and not needed otherwise

    out: Any = sys.stderr if sys.stderr.isatty() else _Log()
    with ProgressBar(out=out):  # which local schedulers call, and a cluster ignores
        started = pending.persist(scheduler=scheduler)
    if distributed.futures_of(started):
        with redirect_stdout(out):
            distributed.progress(started, notebook=False)
            print()
    return started
