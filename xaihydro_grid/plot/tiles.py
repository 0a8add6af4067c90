"""Read a cube of any size a piece at a time."""

import itertools
import math
from collections.abc import Hashable, Sequence

import xarray as xr

TILE_BYTES = 64 * 2**20
Tile = dict[Hashable, slice]


def tiles(data: xr.Dataset, dims: Sequence[Hashable], *, join: bool = True) -> list[Tile]:
    """Slices along ``dims`` that cover ``data`` in pieces of about ``TILE_BYTES``.

    They follow the chunks, so that none is read twice. Small chunks are joined, if ``join``, and only a
    chunk several times too large is split.
    """
    largest = max(data.data_vars.values(), key=lambda variable: variable.nbytes)
    sizes = {dim: max(largest.variable.chunksizes.get(dim, [data.sizes[dim]])) for dim in dims}
    total = sum(variable.nbytes for variable in data.data_vars.values())
    room = max(TILE_BYTES * math.prod(data.sizes[dim] for dim in dims) // max(total, 1), 1)
    while math.prod(sizes.values()) > (4 * room if largest.chunks else room):
        longest = max(sizes, key=lambda dim: sizes[dim])
        sizes[longest] = -(-sizes[longest] // 2)
    for dim in reversed(dims) if join else ():
        sizes[dim] = min(sizes[dim] * max(room // math.prod(sizes.values()), 1), data.sizes[dim])
    cuts = [[slice(k, k + sizes[dim]) for k in range(0, data.sizes[dim], sizes[dim])] for dim in dims]
    return [dict(zip(dims, tile, strict=True)) for tile in itertools.product(*cuts)]


def part(data: xr.DataArray, tile: Tile) -> xr.DataArray:
    return data.isel(tile, missing_dims="ignore")
