"""Arrays as bare addresses, for kernels whose loops are short.

``pointer[k]`` is one instruction, where an array first tests for a negative index, and kernels that pass
pointers compile several times sooner. Nothing is checked, and the caller must keep the array alive.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from .intrinsics import intrinsic
from .jit import Array

Pointer = Any


def aligned(count: int, dtype: Any, make: Callable[..., Array] = np.zeros) -> Array:
    """A new array that starts a cache line, so that no vector lies across two."""
    memory = make(count + 64, dtype)
    skip = -memory.ctypes.data % 64 // memory.itemsize
    return memory[skip : skip + count]


def _pointer_type(kind: Any) -> Any:
    if not isinstance(kind, types.Array):
        return kind
    if kind.layout != "C":
        raise TypeError("Only C-contiguous arrays have pointers.")
    return types.CPointer(kind.dtype)


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The address of an array's first item."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pointer_value(context, builder, array, args[0])

    return _pointer_type(array)(array), generate


@intrinsic
def pointers(_: Any, fields: Any) -> Any:
    """The same named tuple, with pointers in place of its arrays."""
    result = types.BaseTuple.from_types([_pointer_type(kind) for kind in fields], fields.instance_class)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[0], k) for k in range(len(fields))]
        return context.make_tuple(
            builder,
            result,
            [_pointer_value(context, builder, *pair) for pair in zip(fields, values, strict=True)],
        )

    return result(fields), generate


@intrinsic
def after(_: Any, start: Any, count: Any) -> Any:
    """The address so many items further on."""
    return start(start, types.int64), lambda context, builder, signature, args: builder.gep(
        args[0], [args[1]]
    )
