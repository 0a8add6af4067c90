"""FLAGS 64-bit words as one value in a kernel, with the bitwise operators, kept in vector registers."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .intrinsics import FLAGS, LANES, as_bits, intrinsic, lane_rows, row_address
from .jit import Array, kernel

_VECTOR = ir.VectorType(ir.IntType(64), FLAGS)


class _Words(types.Type):
    pass


WORDS = _Words("Words")


@extending.register_model(_Words)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@kernel
def word_rows(count: int) -> Array:
    """An empty (count, FLAGS) int64 array whose rows each start a cache line."""
    return lane_rows(count * 2 * FLAGS // LANES).view(np.int64).reshape(count, FLAGS)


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


def _define(operation: Any, instruction: str, n_operands: int) -> None:
    @extending.type_callable(operation)
    def _(context: Any) -> Any:
        return lambda first, second=WORDS: WORDS if first == second == WORDS else None

    @extending.lower_builtin(operation, *[_Words] * n_operands)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.and_, "and_", 2)
_define(operator.or_, "or_", 2)
_define(operator.xor, "xor", 2)
_define(operator.invert, "not_", 1)
