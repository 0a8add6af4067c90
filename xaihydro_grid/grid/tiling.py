"""How many cells go in a block, and in what shape."""

import math
from collections.abc import Hashable, Iterable, Mapping

#: A block's inputs and outputs, together.
BLOCK_BYTES = 2**26
MAX_CELL_BYTES = 2**31
#: Blocks of about this much work keep all workers busy, until there are so many that the graph is the cost.
_BLOCK_SECONDS = 2.0
_MANY_BLOCKS = 20_000
#: A block is also a chunk of the output file, so it holds this many cells if that leaves as many blocks.
_FEW_CELLS = 16


def choose_tile(
    sizes: Mapping[Hashable, int],
    chunks: Mapping[Hashable, int],
    cell_bytes: float,
    cell_seconds: float,
    together: Iterable[Hashable],
    square: bool,
) -> dict[Hashable, int]:
    """A block's length along each cell dimension, within the source's ``chunks``.

    A near ``square`` suits files. Otherwise the last dimensions fill first, which suits memory.
    """
    if cell_bytes > MAX_CELL_BYTES:
        raise ValueError(
            f"One cell would take {cell_bytes / 2**30:.1f} GiB; "
            f"the limit is {MAX_CELL_BYTES // 2**30} GiB. "
            "Use fewer time steps, features or per-row outputs."
        )
    n_cells = math.prod(sizes.values())
    fewest = max(n_cells / _MANY_BLOCKS, min(_FEW_CELLS, n_cells / _FEW_CELLS))
    by_time = max(_BLOCK_SECONDS / cell_seconds, fewest) if cell_seconds else math.inf
    room, tile = max(1.0, BLOCK_BYTES / cell_bytes), {}
    for dim in together:
        tile[dim] = _side(sizes[dim], sizes[dim], int(room))
        room /= tile[dim]
    room = max(1.0, min(room, by_time / math.prod(tile.values())))
    rest = [dim for dim in sizes if dim not in tile]
    for dim in sorted(rest, key=lambda dim: (chunks[dim], str(dim))) if square else reversed(rest):
        share = room ** (1 / (len(sizes) - len(tile))) if square else room
        tile[dim] = _side(chunks[dim], sizes[dim], max(1, int(share + 1e-9)))
        room /= tile[dim]
    return {dim: tile[dim] for dim in sizes}


def _side(chunk: int, size: int, room: int) -> int:
    """The side of a tile: one that divides the source's chunks if there is a fair one, else an even share."""
    if chunk < size:
        divisor = next(side for side in range(min(room, chunk), 0, -1) if chunk % side == 0)
        if 2 * divisor >= min(room, chunk):
            return divisor
    return math.ceil(chunk / math.ceil(chunk / room))
