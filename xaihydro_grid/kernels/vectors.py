"""A few numbers as one value in a kernel, kept in vector registers. LLVM lowers them on any processor.

Operators work lane by lane, and a number beside a vector is cast to its type. Comparisons give vectors of
flags. No operation is fused or reordered, so every processor gives the same bits.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from ..private import compiles_for
from .intrinsics import as_bits, intrinsic, repeated

#: The lanes of a vector, unless it says otherwise.
WIDTH = 8


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = WIDTH) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values, with each number spread over a vector like the others."""
    like = _first_vector(*kinds)
    return [
        value
        if isinstance(kind, Vector)
        else repeated(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _first_vector(*kinds: Any) -> Any:
    """The one type of vector among these, or None."""
    found = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    return next(iter(found)) if len(found) == 1 and isinstance(next(iter(found)), Vector) else None


def _compare(builder: Any, dtype: Any, symbol: str, first: Any, second: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, first, second)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, first, second)


def _define(operation: Any, emit: Callable[..., Any], gives_flags: bool = False) -> None:
    @extending.type_callable(operation)
    def _(context: Any) -> Any:
        def result(first: Any, second: Any) -> Any:
            like = _first_vector(first, second)
            return Vector(types.boolean, like.lanes) if like is not None and gives_flags else like

        return result

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = _first_vector(*signature.args).dtype
        return emit(builder, dtype, *_operands(context, builder, signature.args, args))

    for kinds in [(Vector, Vector), (Vector, types.Number), (Vector, types.Boolean), (types.Number, Vector)]:
        extending.lower_builtin(operation, *kinds)(lower)


def _instruction(for_integers: str, for_floats: str) -> Callable[..., Any]:
    return lambda builder, dtype, *values: getattr(
        builder, for_floats if isinstance(dtype, types.Float) else for_integers
    )(*values)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, *values: _compare(builder, dtype, symbol, *values)


for _name, _instructions in {
    "add": ("add", "fadd"),
    "sub": ("sub", "fsub"),
    "mul": ("mul", "fmul"),
    "truediv": ("", "fdiv"),
    "and": ("and_", ""),
    "or": ("or_", ""),
    "xor": ("xor", ""),
    "rshift": ("ashr", ""),
}.items():
    for _operation in (f"__{_name}__", f"__i{_name}__"):
        _define(getattr(operator, _operation), _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), gives_flags=True)


@extending.type_callable(operator.invert)
def _(context: Any) -> Any:
    return lambda vector: _first_vector(vector)


@extending.lower_builtin(operator.invert, Vector)
def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.not_(args[0])


def _constant(numbers: Any) -> Any:
    numbers = list(numbers)
    return ir.VectorType(cgutils.int32_t, len(numbers))(numbers)


def _as_vector_pointer(context: Any, builder: Any, kind: Any, start: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(start, [index]), context.get_value_type(kind).as_pointer())


def loader(lanes: int) -> Any:
    """A function ``load(start, index)``, which gives so many items from ``start[index]`` on."""

    @intrinsic
    def load(_: Any, start: Any, index: Any) -> Any:
        result = Vector(start.dtype, lanes)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_as_vector_pointer(context, builder, result, *args), align=1)

        return result(start, types.int64), generate

    return load


load = loader(WIDTH)


@intrinsic
def store(_: Any, start: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _as_vector_pointer(context, builder, vector, *args[:2]), align=1)

    return types.void(start, types.int64, Vector(start.dtype, vector.lanes)), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return Vector(number)(number), lambda context, builder, signature, args: repeated(builder, args[0], WIDTH)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return Vector(types.int32)(), lambda context, builder, signature, args: _constant(range(WIDTH))


@intrinsic
def where(_: Any, flags: Any, if_set: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:]))

    return _first_vector(if_set, otherwise)(flags, if_set, otherwise), generate


@intrinsic
def flag_bits(_: Any, flags: Any) -> Any:
    """An integer whose bit k is lane k's flag."""
    return types.int64(flags), lambda context, builder, signature, args: as_bits(builder, args[0])


@intrinsic
def as_type(_: Any, vector: Any, dtype: Any) -> Any:
    """Signed integers as floats, or float32 as float64."""
    result = Vector(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = builder.fpext if isinstance(vector.dtype, types.Float) else builder.sitofp
        return convert(args[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def bits_of(_: Any, vector: Any) -> Any:
    """The bits of floats, as signed integers."""
    result = Vector(types.Integer.from_bitwidth(vector.dtype.bitwidth), vector.lanes)
    return result(vector), lambda context, builder, signature, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def permute(_: Any, vector: Any, lanes: Any) -> Any:
    """``vector[lanes % WIDTH]``, which is one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        if vector.dtype.bitwidth == 32 and compiles_for(context, "avx2"):
            kind = ir.FunctionType(args[1].type, [args[1].type] * 2)  # which LLVM fails to see below
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd")
            moved = builder.call(function, [builder.bitcast(result, args[1].type), args[1]])
            return builder.bitcast(moved, result.type)
        for lane in map(cgutils.int32_t, range(vector.lanes)):
            item = builder.extract_element(
                args[0], builder.urem(builder.extract_element(args[1], lane), lane.type(WIDTH))
            )
            result = builder.insert_element(result, item, lane)
        return result

    return vector(vector, lanes), generate


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest of the lanes, none of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        best, step = args[0], vector.lanes
        while step := step // 2:
            other = builder.shuffle_vector(best, best, _constant(k ^ step for k in range(vector.lanes)))
            best = builder.select(_compare(builder, vector.dtype, ">", best, other), best, other)
        return builder.extract_element(best, cgutils.int32_t(0))

    return vector.dtype(vector), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of the lanes, which are integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.add", args[0].type.element, args[0])

    return vector.dtype(vector), generate


@intrinsic
def count_lane_bits(_: Any, vector: Any) -> Any:
    """The number of set bits in each lane."""
    return vector(vector), lambda context, builder, signature, args: _call(
        builder, "ctpop", args[0].type, args[0]
    )


def _call(builder: Any, name: str, result: Any, vector: Any) -> Any:
    """One of LLVM's own functions of a vector of integers."""
    name, kind = (
        f"llvm.{name}.v{vector.type.count}{vector.type.element}",
        ir.FunctionType(result, [vector.type]),
    )
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


@intrinsic
def gather(_: Any, table: Any, keys: Any, index: Any) -> Any:
    """``table[keys[index : index + WIDTH]]``, by plain loads: a processor's own gather is often slower."""
    result = Vector(table.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, items = builder.gep(args[1], [args[2]]), context.get_value_type(result)(None)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            key = builder.zext(builder.load(builder.gep(first, [lane])), ir.IntType(64))
            items = builder.insert_element(items, builder.load(builder.gep(args[0], [key])), lane)
        return items

    return result(table, keys, types.int64), generate


@intrinsic
def halves(_: Any, packed: Any) -> Any:
    """The high and low half of an integer, unsigned; or of each lane, as signed lanes of half the size."""
    is_vector = isinstance(packed, Vector)
    bits = (packed.dtype if is_vector else packed).bitwidth // 2
    part = Vector(types.Integer.from_bitwidth(bits), packed.lanes) if is_vector else types.int64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_vector:
            both = builder.bitcast(args[0], ir.VectorType(ir.IntType(bits), 2 * packed.lanes))
            parts = [
                builder.shuffle_vector(both, both, _constant(range(k, 2 * packed.lanes, 2))) for k in (1, 0)
            ]
        else:
            wholes = builder.lshr(args[0], args[0].type(bits)), args[0]
            parts = [builder.zext(builder.trunc(whole, ir.IntType(bits)), ir.IntType(64)) for whole in wholes]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(part, 2)(packed), generate


@intrinsic
def half_bits(_: Any, keys: Any) -> Any:
    """Half the bits of the integers that a pointer leads to."""
    return types.int64(keys), lambda context, builder, signature, args: ir.IntType(64)(
        keys.dtype.bitwidth // 2
    )


@intrinsic
def transpose(_: Any, start: Any, index: Any) -> Any:
    """Transpose the WIDTH by WIDTH items from ``start[index]`` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _as_vector_pointer(context, builder, Vector(start.dtype), *args)
        places = [builder.gep(first, [cgutils.int32_t(k)]) for k in range(WIDTH)]
        rows = [builder.load(place, align=1) for place in places]
        for bit in (1, 2, 4):  # exchange this bit of the row with that of the lane
            lower = [WIDTH + lane - bit if lane & bit else lane for lane in range(WIDTH)]
            rows = [
                builder.shuffle_vector(rows[k & ~bit], rows[k | bit], _constant(n + (k & bit) for n in lower))
                for k in range(WIDTH)
            ]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place, align=1)

    return types.void(start, types.int64), generate
