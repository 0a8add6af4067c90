"""The one map over cells: cut a grid into blocks, call a function on each, and label what it returns."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph

from ..kernels.jit import Array
from .rechunk import rechunk

#: A block's inputs and outputs, together.
BLOCK_BYTES = 2**26
MAX_CELL_BYTES = 2**31
#: Blocks of about this much work keep all workers busy, until there are so many that the graph is the cost.
_BLOCK_SECONDS = 2.0
_MANY_BLOCKS = 20_000
#: A block is also a chunk of the output file, so it holds this many cells if that leaves as many blocks.
_FEW_CELLS = 16

#: Arrays by name, each with the block's cells flattened into its first axis.
Block = Mapping[Hashable, Array]


@dataclass(frozen=True)
class Blocks:
    """A tiling of the cell dimensions. Every other dimension stays whole."""

    time: Hashable
    sizes: Mapping[Hashable, int]
    tile: Mapping[Hashable, int]
    lazy: bool

    @classmethod
    def of(
        cls,
        time: Hashable,
        arrays: Sequence[xr.DataArray],
        cells: Iterable[Hashable],
        cell_bytes: float,
        cell_seconds: float = 0,
        together: Iterable[Hashable] = (),
        block_bytes: int = BLOCK_BYTES,
    ) -> "Blocks":
        """Tile the cells by memory and by computing time.

        The user's chunks are split, and merged only along the dimensions to keep ``together``.
        """
        if cell_bytes > MAX_CELL_BYTES:
            raise ValueError(
                f"One cell would take {cell_bytes / 2**30:.1f} GiB; "
                f"the limit is {MAX_CELL_BYTES // 2**30} GiB. "
                "Use fewer time steps, features or per-row outputs."
            )
        sizes = {dim: max(array.sizes.get(dim, 1) for array in arrays) for dim in cells}
        chunks = {
            dim: next((max(a.variable.chunksizes[dim]) for a in arrays if dim in a.variable.chunksizes), size)
            for dim, size in sizes.items()
        }
        n_cells = math.prod(sizes.values())
        fewest = max(n_cells / _MANY_BLOCKS, min(_FEW_CELLS, n_cells / _FEW_CELLS))
        by_time = max(_BLOCK_SECONDS / cell_seconds, fewest) if cell_seconds else math.inf
        room, tile = max(1.0, block_bytes / cell_bytes), {}
        for dim in together:
            tile[dim] = _side(sizes[dim], sizes[dim], int(room))
            room /= tile[dim]
        room = max(1.0, min(room, by_time / math.prod(tile.values())))
        for dim in sorted(sizes.keys() - tile.keys(), key=lambda dim: (chunks[dim], str(dim))):
            share = room ** (1 / (len(sizes) - len(tile)))
            tile[dim] = _side(chunks[dim], sizes[dim], max(1, int(share + 1e-9)))
            room /= tile[dim]
        return cls(
            time, sizes, {dim: tile[dim] for dim in sizes}, any(array.chunks is not None for array in arrays)
        )

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        return da.core.normalize_chunks(tuple(self.tile.values()), tuple(self.sizes.values()))

    def cut(self, array: xr.Variable) -> da.Array:
        chunks = tuple(self.tile.get(dim, size) for dim, size in array.sizes.items())
        if array.chunks is None:
            return da.from_array(
                array.values, chunks, name=None if self.lazy else False
            )  # a name costs a hash
        return rechunk(array.data, chunks, array.dims.index(self.time) if self.time in array.dims else None)

    def map(
        self,
        function: Callable[[Any, Block], Any],
        job: Any,
        inputs: Mapping[Hashable, xr.Variable],
        *,
        token: Any,
        only: Array | None = None,
    ) -> Any:
        """Call ``function(job, block)`` on each block. Returns an array that holds one result a block.

        ``job`` travels to each worker once. Blocks that ``only`` leaves out read nothing and give None.
        """
        cells, layout = tuple(self.sizes), {name: array.dims for name, array in inputs.items()}
        if not self.lazy:
            return self._map_now(_Opaque((function, job, cells, layout)), inputs, only)
        arrays = {name: self.cut(array) for name, array in inputs.items()}
        key = dask.base.tokenize(function, token, layout, [array.name for array in arrays.values()])
        setting = dask.delayed(_Opaque((function, job, cells, layout)), name=f"job-{key}", traverse=False)
        # Each input's other dimensions get indices of their own: a background's time is not the data's.
        operands = [
            item
            for k, (name, array) in enumerate(arrays.items())
            for item in (
                array,
                tuple(f"c{cells.index(d)}" if d in cells else f"{k}.{d}" for d in layout[name]),
            )
        ]
        indices = tuple(f"c{k}" for k in range(len(cells)))
        results = da.blockwise(
            _call,
            indices,
            setting,
            None,
            *operands,
            name=f"{function.__name__.strip('_')}-{key}",
            adjust_chunks=dict.fromkeys(indices, 1),
            align_arrays=False,
            concatenate=True,
            meta=np.empty((0,) * len(cells), object),
        )
        return results if only is None or only.all() else _keep_only(results, only)

    def _map_now(
        self, setting: "_Opaque", inputs: Mapping[Hashable, xr.Variable], only: Array | None
    ) -> Array:
        """In memory, blocks are views of the inputs, and dask only shares them out."""
        results, calls = np.empty(tuple(map(len, self.chunks)), object), {}
        for index, part in self._parts():
            if only is None or only[index]:
                calls[index] = [v.isel(part, missing_dims="ignore").values for v in inputs.values()]
        if len(calls) > 1:
            shared = dask.delayed(setting, traverse=False)
            found = dask.compute(*(dask.delayed(_call)(shared, *arrays) for arrays in calls.values()))
        else:
            found = tuple(_call(setting, *arrays) for arrays in calls.values())
        for index, box in zip(calls, found, strict=True):
            results[index] = box.item()
        return results

    def _parts(self) -> Iterator[tuple[tuple[int, ...], dict[Hashable, slice]]]:
        for index in np.ndindex(*map(len, self.chunks)):
            yield (
                index,
                {
                    dim: slice(k * n, (k + 1) * n)
                    for k, (dim, n) in zip(index, self.tile.items(), strict=True)
                },
            )

    def take(
        self, results: Any, name: str, dims: Mapping[Hashable, int], dtype: Any, fill: Any = np.nan
    ) -> xr.Variable:
        """One array from the blocks' results, which hold it as (cell, *dims). Time moves to the front."""
        cells, timed = tuple(self.sizes), self.time in dims
        order = (*([self.time] if timed else []), *cells, *(dim for dim in dims if dim != self.time))
        spec = (name, tuple(dims.values()), timed, dtype, fill)
        if not self.lazy:
            if results.size > 1:
                whole = np.empty((*self.sizes.values(), *dims.values()), dtype)
                for position, part in self._parts():
                    target, result = whole[tuple(part.values())], results[position]
                    target[...] = fill if result is None else result.pop(name).reshape(target.shape)
                results = boxed({name: whole})
            return xr.Variable(order, _take(spec, results, *map(range, self.sizes.values())))
        index = {dim: f"d{k}" for k, dim in enumerate(order)}
        extents = [
            item
            for dim in cells
            for item in (da.empty(self.sizes[dim], chunks=self.tile[dim], dtype=bool), (index[dim],))
        ]
        array = da.blockwise(
            _take,
            tuple(index.values()),
            _Opaque(spec),
            None,
            results,
            tuple(index[dim] for dim in cells),
            *extents,
            name=f"{name}-{dask.base.tokenize(results.name, name)}",
            new_axes={index[dim]: size for dim, size in dims.items()},
            adjust_chunks=dict(zip(map(index.get, cells), self.chunks, strict=True)),
            align_arrays=False,
            meta=np.empty((0,) * len(order), dtype),
        )
        return xr.Variable(order, array)

    def any_per_block(self, mask: xr.Variable) -> Array:
        """Whether each block holds a true cell of an in-memory mask."""
        values = mask.set_dims(self.sizes).transpose(*self.sizes).values
        for axis, (dim, size) in enumerate(self.sizes.items()):
            values = np.logical_or.reduceat(values, np.arange(0, size, self.tile[dim]), axis=axis)
        return values


def join_time(array: xr.DataArray, time: Hashable) -> xr.DataArray:
    """Make time, and features, one chunk, shrinking the chunks of the cells to make room."""
    if array.chunks is None:
        return array
    cells = [dim for dim in array.dims if dim not in (time, "feature")]
    cell_bytes = array.nbytes / max(1, math.prod(array.sizes[dim] for dim in cells))
    return array.copy(data=Blocks.of(time, [array], cells, 2 * cell_bytes).cut(array.variable), deep=False)


def boxed(value: Any, shape: tuple[int, ...] = ()) -> Array:
    """One object as an array. Plain ``np.array`` would unpack a sequence."""
    box = np.empty(shape, object)
    box.fill(value)
    return box


class _Opaque:
    """Keeps dask from searching a value for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __iter__(self) -> Any:
        return iter(self.value)


def _side(chunk: int, size: int, room: int) -> int:
    """The side of a tile: one that divides the source's chunks if there is a fair one, else an even share."""
    if chunk < size:
        divisor = next(side for side in range(min(room, chunk), 0, -1) if chunk % side == 0)
        if 2 * divisor >= min(room, chunk):
            return divisor
    return math.ceil(chunk / math.ceil(chunk / room))


def _call(setting: Any, *arrays: Array) -> Array:
    function, job, cells, layout = setting
    sizes = {
        dim: size
        for dims, array in zip(layout.values(), arrays, strict=True)
        for dim, size in zip(dims, array.shape, strict=True)
    }
    shape = tuple(sizes[dim] for dim in cells)
    block = {}
    for (name, dims), array in zip(layout.items(), arrays, strict=True):
        rest = sorted((dim for dim in dims if dim not in cells), key=lambda dim: dim == "feature")
        values = np.transpose(array, [dims.index(dim) for dim in (*cells, *rest) if dim in dims])
        values = np.expand_dims(values, [axis for axis, dim in enumerate(cells) if dim not in dims])
        core = values.shape[len(cells) :]
        block[name] = np.broadcast_to(values, shape + core).reshape(math.prod(shape), *core)
    return boxed(function(job, block), (1,) * len(cells))


def _take(spec: Any, results: Array, *extents: Sized) -> Array:
    name, shape, timed, dtype, fill = spec
    cells, result = tuple(map(len, extents)), results.flat[0]
    values = np.full(cells + shape, fill, dtype) if result is None else result[name].reshape(cells + shape)
    return np.moveaxis(values, len(cells), 0) if timed else values


def _keep_only(results: Any, only: Array) -> da.Array:
    name, nothing = f"selected-{dask.base.tokenize(results.name, only)}", boxed(None, (1,) * only.ndim)
    layer: dict[Any, Any] = {
        (name, *index): (results.name, *index) if only[index] else nothing for index in np.ndindex(only.shape)
    }
    return da.Array(
        HighLevelGraph.from_collections(name, layer, [results]), name, results.chunks, meta=results._meta
    )
