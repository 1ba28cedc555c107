"""Explicit vectors of float64 for kernels, and a few operations on bits.

LLVM cuts a vector to fit the registers of whatever CPU it compiles for. Every lane goes through
the same instructions, so a row's result does not depend on the lane that it is in. Vectors take
``+``, ``-`` and ``*``, with each other or with a number. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from whyfit._arrays import Floats

WIDE = 16
QUAD = 4


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + 8)
    first = -room.ctypes.data % 64 // 8
    return room[first : first + size].reshape(shape)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes({width})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.width))


register_model(Lanes)(_LanesModel)


def _operation(typed: Callable[..., Any]) -> Any:
    return intrinsic(typed)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    array_type, index_type = signature.args[:2]
    index = [
        context.cast(builder, part, kind, types.intp)
        for part, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    array = context.make_array(array_type)(context, builder, args[0])
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, vector.as_pointer())


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.VectorType(value.type, width)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)([0] * width))


def _vector_among(*kinds: Any) -> Lanes | None:
    if all(isinstance(kind, Lanes) or kind == types.float64 for kind in kinds):
        return next((kind for kind in kinds if isinstance(kind, Lanes)), None)
    return None


def _makers(width: int) -> tuple[Any, Any]:
    vector = ir.VectorType(ir.DoubleType(), width)

    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, vector), align=8)

        return Lanes(width)(array, index), emit

    def repeat(_: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _broadcast(builder, args[0], width)

        return Lanes(width)(types.float64), emit

    return _operation(load), _operation(repeat)


# ``load(array, (i, j))`` is ``array[i, j : j + width]``, and ``repeat(x)`` has x in every lane.
load_wide, repeat_wide = _makers(WIDE)
load_quad, repeat_quad = _makers(QUAD)
load_two, _ = _makers(2)


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=8)

    return types.void(array, index, vector), emit


@_operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array[index]`` into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, number = _address(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # read, keep, data

    return types.void(array, index), emit


@_operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where the CPU can."""
    lanes: Any = _vector_among(a, b, c)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [_broadcast(builder, value, lanes.width) for value in args]
        shape = ir.FunctionType(vectors[0].type, [vectors[0].type] * 3)
        name = f"llvm.fmuladd.v{lanes.width}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), vectors)

    return lanes(a, b, c), emit


@_operation
def where_set(_: Any, words: Any, index: Any, bit: Any, vector: Any, otherwise: Any) -> Any:
    """`vector` in the lanes whose uint64 word has `bit` set, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), vector.width)
        loaded = builder.load(_address(context, builder, signature, args, integers), align=8)
        chosen = _broadcast(builder, builder.shl(ir.IntType(64)(1), args[2]), vector.width)
        unset = builder.icmp_unsigned("==", builder.and_(loaded, chosen), integers(None))
        return builder.select(unset, _broadcast(builder, args[4], vector.width), args[3])

    return vector(words, index, types.int64, vector, otherwise), emit


@_operation
def count_bits(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@_operation
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set, in a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@_operation
def copy_chosen(_: Any, source: Any, start: Any, mask: Any, target: Any, end: Any) -> Any:
    """Append to `target` at `end` those of eight uint16 whose bits are set in `mask`.

    It is one byte shuffle where the CPU has one. All eight places from `end` on are overwritten.
    """
    order = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, axis=1, kind="stable")
    shuffles = (2 * order[:, :, None] + np.arange(2)).astype(np.uint8).reshape(256, 16)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        octets = ir.VectorType(ir.IntType(8), 16)

        def address(kind: Any, array: Any, offset: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [offset]), octets.as_pointer())

        kind = types.Array(types.uint8, 2, "C")
        table = context.make_constant_array(builder, kind, shuffles)
        picks = builder.load(address(kind, table, builder.mul(args[2], args[2].type(16))), align=1)
        given, chosen = builder.load(address(source, *args[:2]), align=1), octets(ir.Undefined)
        for at in map(ir.IntType(32), range(16)):
            octet = builder.extract_element(given, builder.extract_element(picks, at))
            chosen = builder.insert_element(chosen, octet, at)
        builder.store(chosen, address(target, *args[3:]), align=1)

    return types.void(source, types.int64, types.int64, target, types.int64), emit


def _define(python_operator: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width = signature.return_type.width
        return getattr(builder, instruction)(*(_broadcast(builder, a, width) for a in args))

    type_callable(python_operator)(lambda _: lambda a, b: _vector_among(a, b))
    for operands in (Lanes, Lanes), (Lanes, types.float64), (types.float64, Lanes):
        lower_builtin(python_operator, *operands)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
