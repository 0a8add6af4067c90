"""What the task of one block is given, and how its arrays and other objects pass through dask."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np

from ..kernels.jit import Array
from .nests import Nest, with_leaves


class Slot(NamedTuple):
    """An output, within one cell."""

    shape: tuple[int, ...]
    dtype: np.dtype
    per_row: bool


@dataclass(frozen=True)
class Block(Generic[Nest]):
    #: The nest that was mapped, with arrays that have the block's cells flattened into their first axis.
    inputs: Nest
    n_cells: int
    _reserved: Mapping[str, Array]

    def output(self, name: str, slot: Slot) -> Array:
        """An array to fill: in memory, the block's part of the whole result."""
        return (
            self._reserved[name]
            if name in self._reserved
            else np.empty((self.n_cells, *slot.shape), slot.dtype)
        )


def boxed(value: Any, shape: tuple[int, ...] = ()) -> Array:
    """One object as an array. Plain ``np.array`` would unpack a sequence."""
    box = np.empty(shape, object)
    box.fill(value)
    return box


class Opaque:
    """Keeps dask from searching a value for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __iter__(self) -> Any:
        return iter(self.value)


class InThisProcess(Opaque):
    """Views to write into. They mean nothing in another process, so there they arrive as none."""

    def __reduce__(self) -> Any:
        return InThisProcess, ({},)


def call_on_block(setting: Any, *arrays: Array, places: InThisProcess | None = None) -> Array:
    """Flatten the arrays' cells into their first axis, call the function, and box what it returns."""
    function, job, cells, layout, nest = setting
    sizes = {
        dim: size
        for dims, array in zip(layout, arrays, strict=True)
        for dim, size in zip(dims, array.shape, strict=True)
    }
    shape = tuple(sizes[dim] for dim in cells)

    def by_cell(values: Array) -> Array:
        return values.reshape(math.prod(shape), *values.shape[len(cells) :])

    flat = []
    for dims, array in zip(layout, arrays, strict=True):
        rest = sorted((dim for dim in dims if dim not in cells), key=lambda dim: dim == "feature")
        values = np.transpose(array, [dims.index(dim) for dim in (*cells, *rest) if dim in dims])
        values = np.expand_dims(values, tuple(axis for axis, dim in enumerate(cells) if dim not in dims))
        flat.append(by_cell(np.broadcast_to(values, shape + values.shape[len(cells) :])))
    reserved = {name: by_cell(place) for name, place in (places.value.items() if places else ())}
    block = Block(with_leaves(nest, flat), math.prod(shape), reserved)
    return boxed(function(job, block), (1,) * len(cells))
