"""Vector instructions that numba has no words for. LLVM lowers them on any processor.

Unless one says otherwise, their array arguments must be C-contiguous, with rows of exactly one vector.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.cpython.unsafe import numbers

from .jit import Array, kernel

intrinsic: Any = extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros
_raw_memcpy: Any = cgutils.raw_memcpy

#: The float32 values in one cache line, which are added as one vector.
LANES = 16
#: The integers that are tested at once.
FLAGS = 32


@kernel
def lane_rows(count: int) -> Array:
    """An empty (count, LANES) float32 array whose rows each start a cache line."""
    memory = np.empty((count + 1) * LANES, np.float32)
    skip = -np.int64(memory.ctypes.data // 4) % LANES
    return memory[skip : skip + count * LANES].reshape(count, LANES)


def row_address(context: Any, builder: Any, kind: Any, array: Any, row: Any, length: int) -> Any:
    """The address of one row of an array, as a vector."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), length)
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _address(context: Any, builder: Any, kind: Any, array: Any, indices: list[Any]) -> Any:
    parts = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, parts, indices)


def repeated(builder: Any, value: Any, length: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, length)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), length)(None))


def as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


@intrinsic
def add_rows(_: Any, totals: Any, row: Any, table: Any, entries: Any) -> Any:
    """``totals[row] += sum(table[entry] for entry in entries)``, on rows of LANES."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = row_address(context, builder, totals, args[0], args[1], LANES)
        total = builder.load(target, align=4)
        for k in range(entries.count):
            entry = row_address(context, builder, table, args[2], builder.extract_value(args[3], k), LANES)
            total = builder.fadd(total, builder.load(entry, align=4))
        builder.store(total, target, align=4)

    return types.void(totals, types.int64, table, types.UniTuple(types.int64, entries.count)), generate


@intrinsic
def clear_row(_: Any, table: Any, row: Any) -> Any:
    """``table[row] = 0``, on rows of LANES."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = row_address(context, builder, table, args[0], args[1], LANES)
        builder.store(target.type.pointee(None), target, align=4)

    return types.void(table, types.int64), generate


@intrinsic
def range_flags(_: Any, table: Any, row: Any, low: Any, high: Any) -> Any:
    """Bit k says whether ``low <= table[row, k] <= high``, on unsigned rows of FLAGS."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(row_address(context, builder, table, args[0], args[1], FLAGS), align=2)

        def compare(operator: str, bound: Any) -> Any:
            return builder.icmp_unsigned(operator, values, repeated(builder, bound, FLAGS))

        return as_bits(builder, builder.and_(compare(">=", args[2]), compare("<=", args[3])))

    return types.int64(table, types.int64, table.dtype, table.dtype), generate


@intrinsic
def count_lower(_: Any, values: Any, start: Any, bound: Any) -> Any:
    """``sum(values[start : start + LANES] < bound)``, on one axis of floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bounds, first = (
            repeated(builder, args[2], LANES),
            _address(context, builder, values, args[0], [args[1]]),
        )
        vector = builder.load(builder.bitcast(first, bounds.type.as_pointer()), align=4)
        return builder.ctpop(as_bits(builder, builder.fcmp_ordered("<", vector, bounds)))

    return types.int64(values, types.int64, values.dtype), generate


@intrinsic
def unpack_digits(_: Any, table: Any, row: Any, words: Any, column: Any) -> Any:
    """Fill a row of 64 integers: digit d of integer k is bit k of ``words[d, column]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(table.dtype.bitwidth), 64)
        total = vector(None)
        for digit in range(table.dtype.bitwidth):
            word = builder.load(_address(context, builder, words, args[2], [args[3].type(digit), args[3]]))
            bits = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
            total = builder.or_(total, builder.select(bits, vector([1 << digit] * 64), vector(None)))
        builder.store(total, row_address(context, builder, table, args[0], args[1], 64), align=1)

    return types.void(table, types.int64, words, types.int64), generate


@intrinsic
def copy_row(_: Any, target: Any, source: Any, first: Any, second: Any) -> Any:
    """``target[first, second] = source[first, second]``, where the last axis has any length but no gaps."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        indices = [*args[2:], args[2].type(0)]
        starts = [
            _address(context, builder, kind, args[k], indices) for k, kind in enumerate((target, source))
        ]
        array = context.make_array(target)(context, builder, args[0])
        _raw_memcpy(builder, *starts, builder.extract_value(array.shape, 2), array.itemsize)

    return types.void(target, source, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, indices: Any) -> Any:
    """Start to load ``array[indices]``, of any layout, into the cache. It may lie past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], cgutils.unpack_tuple(builder, args[1]))
        to_read, into_second_level, as_data = map(cgutils.int32_t, (0, 2, 1))
        arguments = [builder.bitcast(address, cgutils.voidptr_t), to_read, into_second_level, as_data]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.void(array, types.UniTuple(types.int64, array.ndim)), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate
