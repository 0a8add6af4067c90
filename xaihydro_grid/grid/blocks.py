"""The one map over cells: cut a grid into blocks, call a function on each, and label what it returns."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArrayBlockIdDep

from ..kernels.jit import Array
from ..models.identity import graph_name
from .nests import leaves, map_leaves
from .rechunk import rechunk
from .tasks import Block, InThisProcess, Opaque, Slot, boxed, call_on_block
from .tiling import choose_tile

#: Up to this many chosen blocks are cut out one by one.
_FEW_BLOCKS = 4


@dataclass(frozen=True)
class Blocks:
    """A tiling of the cell dimensions. Every other dimension stays whole."""

    time: Hashable
    sizes: Mapping[Hashable, int]
    tile: Mapping[Hashable, int]
    lazy: bool
    #: In memory: whole outputs, which blocks fill in place.
    outputs: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        time: Hashable,
        arrays: Sequence[xr.DataArray],
        cells: Iterable[Hashable],
        cell_bytes: float,
        cell_seconds: float = 0,
        together: Iterable[Hashable] = (),
    ) -> "Blocks":
        """Tile the cells by memory and by computing time.

        The user's chunks are split, and merged only along the dimensions to keep ``together``.
        """
        sizes = {dim: max(array.sizes.get(dim, 1) for array in arrays) for dim in cells}
        chunks = {
            dim: next((max(a.variable.chunksizes[dim]) for a in arrays if dim in a.variable.chunksizes), size)
            for dim, size in sizes.items()
        }
        lazy = any(array.chunks is not None for array in arrays)
        return cls(time, sizes, choose_tile(sizes, chunks, cell_bytes, cell_seconds, together, lazy), lazy)

    def with_outputs(self, slots: Mapping[str, Slot]) -> "Blocks":
        """Reserve the arrays that `Block.output` gives."""
        if self.lazy:
            return self
        cells = tuple(self.sizes.values())
        wholes = {name: np.empty(cells + slot.shape, slot.dtype) for name, slot in slots.items()}
        return replace(self, outputs=wholes)

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        return da.core.normalize_chunks(tuple(self.tile.values()), tuple(self.sizes.values()))

    def cut(self, array: xr.Variable) -> da.Array:
        chunks = tuple(self.tile.get(dim, size) for dim, size in array.sizes.items())
        if array.chunks is None:
            # A name costs a hash, and dask's own tells models apart only as well as they pickle.
            name = self.lazy and (
                f"models-{graph_name((array.values, chunks))}" if array.dtype == object else None
            )
            return da.from_array(array.values, chunks, name=name)
        return rechunk(array.data, chunks, array.dims.index(self.time) if self.time in array.dims else None)

    def map(
        self, function: Callable[[Any, Block[Any]], Any], job: Any, inputs: Any, only: Array | None = None
    ) -> Any:
        """Call ``function(job, block)`` on each block. Returns an array that holds one result a block.

        ``job`` travels to each worker once. Blocks that ``only`` leaves out read nothing and give None.
        """
        cells, variables = tuple(self.sizes), leaves(inputs)
        layout = [variable.dims for variable in variables]
        shared = Opaque((function, job, cells, layout, map_leaves(lambda _: ..., inputs)))
        if not self.lazy:
            return self._map_now(shared, variables, only)
        if only is not None and only.size > _FEW_BLOCKS >= only.sum():
            return self._map_few(function, job, inputs, only)
        arrays = list(map(self.cut, variables))
        key = graph_name((shared.value, [array.name for array in arrays]))
        setting = dask.delayed(shared, name=f"job-{key}", traverse=False)
        # Each input's other dimensions get indices of their own: a background's time is not the data's.
        operands = [
            item
            for k, array in enumerate(arrays)
            for item in (
                array,
                tuple(f"c{cells.index(d)}" if d in cells else f"{k}.{d}" for d in layout[k]),
            )
        ]
        indices = tuple(f"c{k}" for k in range(len(cells)))
        results = da.blockwise(
            call_on_block,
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

    def _map_now(self, setting: "Opaque", inputs: Sequence[xr.Variable], only: Array | None) -> Array:
        """In memory, blocks are views of the inputs, and dask only shares them out."""
        results, calls = np.empty(tuple(map(len, self.chunks)), object), {}
        for index in np.ndindex(results.shape):
            if only is None or only[index]:
                part = self._part(index)
                views = (v.isel(part, missing_dims="ignore").values for v in inputs)
                region: Any = (*part.values(), ...)
                places = {name: whole[region] for name, whole in self.outputs.items()}
                calls[index] = [*views], InThisProcess(places)
        if len(calls) > 1:
            shared = dask.delayed(setting, traverse=False)
            found = dask.compute(
                *(
                    dask.delayed(call_on_block)(shared, *views, places=places)
                    for views, places in calls.values()
                )
            )
        else:
            found = tuple(call_on_block(setting, *views, places=places) for views, places in calls.values())
        for index, box in zip(calls, found, strict=True):
            results[index] = box.item()
        return results

    def _map_few(self, function: Any, job: Any, inputs: Any, only: Array) -> da.Array:
        """Cut out just the chosen blocks, so that one flood day costs the same on any grid."""
        chosen = {}
        for index in map(tuple, np.argwhere(only).tolist()):
            part = self._part(index)
            sizes = {dim: len(range(size)[part[dim]]) for dim, size in self.sizes.items()}
            pieces = map_leaves(methodcaller("isel", part, missing_dims="ignore"), inputs)
            chosen[index] = Blocks(self.time, sizes, sizes, lazy=True).map(function, job, pieces)
        name = f"selected-{dask.base.tokenize([block.name for block in chosen.values()], only)}"
        indices = tuple(map(str, range(only.ndim)))
        return da.blockwise(
            partial(_pick, tuple(chosen)),
            indices,
            ArrayBlockIdDep(tuple((1,) * n for n in only.shape)),
            indices,
            *(
                item
                for k, block in enumerate(chosen.values())
                for item in (block, tuple(f"{k}.{i}" for i in indices))
            ),
            name=name,
            align_arrays=False,
            concatenate=True,
            meta=np.empty((0,) * only.ndim, object),
        )

    def _part(self, index: tuple[int, ...]) -> dict[Hashable, slice]:
        return {dim: slice(k * n, (k + 1) * n) for k, (dim, n) in zip(index, self.tile.items(), strict=True)}

    def take(
        self, results: Any, name: str, dims: Mapping[Hashable, int], dtype: Any, fill: Any = np.nan
    ) -> xr.Variable:
        """One array from the blocks' results, which hold it as (cell, *dims). Time moves to the front."""
        cells, timed = tuple(self.sizes), self.time in dims
        order = (*([self.time] if timed else []), *cells, *(dim for dim in dims if dim != self.time))
        spec = (name, tuple(dims.values()), timed, dtype, fill)
        if not self.lazy:
            if results.size > 1:
                shape = (*self.sizes.values(), *dims.values())
                whole = self.outputs[name] if name in self.outputs else np.empty(shape, dtype)
                for position, result in np.ndenumerate(results):
                    target = whole[tuple(self._part(position).values())]
                    values = fill if result is None else result.pop(name).reshape(target.shape)
                    target[...] = values  # numpy skips this where they are the same memory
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
            Opaque(spec),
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

    def of_each_region(self, results: Any, codes: xr.Variable) -> list[list[Any]]:
        """For each number in ``codes``, the results of the blocks that hold it, as delayed boxes."""
        # Unoptimised, the tasks keep the names by which a resumed run knows them.
        parts = results.to_delayed(optimize_graph=False) if self.lazy else results
        values = codes.set_dims(self.sizes).transpose(*self.sizes).values
        found: list[list[Any]] = [[] for _ in range(values.max() + 1)]
        for index in np.ndindex(parts.shape):
            part = parts[index] if self.lazy else dask.delayed(boxed(parts[index]), traverse=False)
            held = values[tuple(self._part(index).values())]
            for code in np.unique(held[held >= 0]):
                found[code].append(part)
        return found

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


def _take(spec: Any, results: Array, *extents: Sized) -> Array:
    name, shape, timed, dtype, fill = spec
    cells, result = tuple(map(len, extents)), results.flat[0]
    values = np.full(cells + shape, fill, dtype) if result is None else result[name].reshape(cells + shape)
    return np.moveaxis(values, len(cells), 0) if timed else values


def _pick(chosen: tuple[tuple[int, ...], ...], index: tuple[int, ...], *results: Array) -> Array:
    return results[chosen.index(index)] if index in chosen else boxed(None, (1,) * len(index))


def _keep_only(results: Any, only: Array) -> da.Array:
    name, nothing = f"selected-{dask.base.tokenize(results.name, only)}", boxed(None, (1,) * only.ndim)
    layer: dict[Any, Any] = {
        (name, *index): (results.name, *index) if only[index] else nothing for index in np.ndindex(only.shape)
    }
    return da.Array(
        HighLevelGraph.from_collections(name, layer, [results]),
        name,
        results.chunks,
        meta=boxed(None, (0,) * only.ndim),
    )
