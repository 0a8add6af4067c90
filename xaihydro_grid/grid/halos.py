"""Inputs that a block takes from beyond its own cells: its neighbours' rows, and its regions' models."""

from collections.abc import Hashable, Mapping
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from ..kernels.jit import Array
from .blocks import Blocks
from .model_grid import REGION, CellModel
from .status import Status
from .tasks import boxed

NEIGHBOUR = "__neighbour"
_OUTSIDE = CellModel(status=Status.NOT_SELECTED)


def with_neighbours(variable: xr.Variable, tables: Mapping[Hashable, Array], blocks: Blocks) -> xr.Variable:
    """Each cell's values and its neighbours' along a new first dimension, with NaN where there is none."""
    variable = variable.set_dims({dim: blocks.sizes[dim] for dim in tables} | dict(variable.sizes))
    source, axes = blocks.cut(variable), variable.get_axis_num(tuple(tables))
    # For each axis and block: the blocks that hold its neighbours, and their positions when those are joined.
    reach = [
        [
            _reach(table[start : start + blocks.tile[dim]], blocks.tile[dim])
            for start in range(0, len(table), blocks.tile[dim])
        ]
        for dim, table in tables.items()
    ]
    name, layer = f"neighbours-{tokenize(source.name, list(tables.values()), axes)}", {}
    for index in np.ndindex(source.numblocks):
        owners, local = zip(*(each[index[axis]] for axis, each in zip(axes, reach, strict=True)), strict=True)
        around = dict(zip(axes, owners, strict=True))
        keys = [
            (source.name, *other)
            for other in product(*(around.get(axis, [k]) for axis, k in enumerate(index)))
        ]
        layout = tuple(len(around.get(axis, [0])) for axis in range(source.ndim))
        layer[name, 0, *index] = partial(_stack, layout, axes, local), keys
    count = int(np.prod([table.shape[1] for table in tables.values()]))
    graph = HighLevelGraph.from_collections(name, layer, [source])  # type: ignore[arg-type, list-item]
    dtype = np.result_type(source.dtype, np.float32)
    return xr.Variable((NEIGHBOUR, *variable.dims), da.Array(graph, name, ((count,), *source.chunks), dtype))


def _reach(table: Array, tile: int) -> tuple[list[int], Array]:
    owners = np.unique(table[table >= 0] // tile)
    return owners.tolist(), np.where(
        table >= 0, np.searchsorted(owners, table // tile) * tile + table % tile, -1
    )


def _stack(
    layout: tuple[int, ...], axes: tuple[int, ...], tables: tuple[Array, ...], pieces: list[Array]
) -> Array:
    nest = np.empty(len(pieces), object)
    for k, piece in enumerate(pieces):
        nest[k] = piece
    joined = np.block(nest.reshape(layout).tolist())
    shifted = [joined.astype(np.result_type(joined, np.float32), copy=False)]
    for axis, table in zip(axes, tables, strict=True):
        shifted = [_take(values, positions, axis) for values in shifted for positions in table.T]
    return np.stack(shifted)


def _take(values: Array, positions: Array, axis: int) -> Array:
    taken = values.take(positions, axis)
    taken[(slice(None),) * axis + (positions < 0,)] = np.nan
    return taken


def by_region(models: xr.Variable, codes: xr.Variable, blocks: Blocks) -> xr.Variable:
    """Each cell's model, from (region, ...) ``models``. A block needs only those of its own regions."""
    models = models.transpose(REGION, ...)
    dims = (*codes.dims, *models.dims[1:])
    if models.chunks is None:
        return xr.Variable(dims, _look_up(codes.values, list(models.values)))
    source = models.data.rechunk((1, *(blocks.tile[dim] for dim in models.dims[1:])))
    chunks = da.core.normalize_chunks(tuple(blocks.tile[dim] for dim in codes.dims), codes.shape)
    name, layer = f"regional-{tokenize(source.name, codes.values, chunks)}", {}
    for index, part in zip(np.ndindex(*map(len, chunks)), da.core.slices_from_chunks(chunks), strict=True):
        own = codes.values[part]
        needed = np.unique(np.append(own[own >= 0], [] if (own >= 0).any() else [0])).astype(int)
        look_up = partial(_look_up_blocks, np.where(own >= 0, np.searchsorted(needed, own), -1))
        for rest in np.ndindex(source.numblocks[1:]):
            layer[name, *index, *rest] = look_up, [(source.name, region, *rest) for region in needed.tolist()]
    graph = HighLevelGraph.from_collections(name, layer, [source])  # type: ignore[arg-type]
    return xr.Variable(
        dims, da.Array(graph, name, (*chunks, *source.chunks[1:]), meta=boxed(None, (0,) * len(dims)))
    )


def _look_up_blocks(codes: Array, blocks: list[Array]) -> Array:
    return _look_up(codes, [block[0] for block in blocks])


def _look_up(codes: Array, models: list[Any]) -> Array:
    return np.array([*models, boxed(_OUTSIDE, np.shape(models[0]))[()]], object)[codes]
