"""FLAGS 64-bit words as one vector, which holds a set of rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .intrinsics import FLAGS, as_bits, intrinsic, row_address
from .jit import Array
from .pointers import aligned
from .vectors import Vector

WORDS = Vector(types.int64, FLAGS)
_VECTOR = ir.VectorType(ir.IntType(64), FLAGS)


def word_rows(count: int) -> Array:
    """An empty (count, FLAGS) int64 array whose rows each start a cache line."""
    return aligned(count * FLAGS, np.int64, np.empty).reshape(count, FLAGS)


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """One row of a C-contiguous (row, FLAGS) int64 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(row_address(context, builder, table, args[0], args[1], FLAGS), align=8)

    return WORDS(table, types.int64), generate


@intrinsic
def store(_: Any, table: Any, row: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], row_address(context, builder, table, args[0], args[1], FLAGS), align=8)

    return types.void(table, types.int64, WORDS), generate


@intrinsic
def zeros(_: Any) -> Any:
    return WORDS(), lambda context, builder, signature, args: _VECTOR(None)


@intrinsic
def zero_flags(_: Any, words: Any) -> Any:
    """Bit k says whether word k is zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_bits(builder, builder.icmp_unsigned("==", args[0], _VECTOR(None)))

    return types.int64(WORDS), generate


@intrinsic
def count_all_bits(_: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def call(name: str, result: Any, argument: Any) -> Any:
            kind, name = ir.FunctionType(result, [_VECTOR]), f"llvm.{name}.v{FLAGS}i64"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])

        return call("vector.reduce.add", _VECTOR.element, call("ctpop", _VECTOR, args[0]))

    return types.int64(WORDS), generate
