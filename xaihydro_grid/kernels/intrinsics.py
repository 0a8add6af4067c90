"""Processor instructions that numba has no words for. LLVM lowers them on any machine."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.cpython.unsafe import numbers

from .jit import Array, kernel

intrinsic: Any = extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros

#: The float32 values in one cache line, which are added as one vector.
LANES = 16


@kernel
def lane_rows(count: int) -> Array:
    """An empty (count, LANES) float32 array whose rows each start a cache line."""
    memory = np.empty((count + 1) * LANES, np.float32)
    skip = -np.int64(memory.ctypes.data // 4) % LANES
    return memory[skip : skip + count * LANES].reshape(count, LANES)


@intrinsic
def add_rows(_: Any, totals: Any, row: Any, table: Any, entries: Any) -> Any:
    """``totals[row] += sum(table[entry] for entry in entries)``, on arrays from ``lane_rows``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES).as_pointer()

        def address(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, args[argument])
            return builder.gep(builder.bitcast(array.data, vector), [index])

        total = builder.load(address(0, args[1]), align=4)
        for k in range(entries.count):
            total = builder.fadd(total, builder.load(address(2, builder.extract_value(args[3], k)), align=4))
        builder.store(total, address(0, args[1]), align=4)

    return types.void(totals, types.int64, table, types.UniTuple(types.int64, entries.count)), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate
