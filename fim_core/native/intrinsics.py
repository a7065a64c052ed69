"""Processor instructions that Numba has no name for. LLVM emits them for any processor."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fim_core.native.arrays import cached

_Function = TypeVar("_Function", bound=Callable[..., Any])
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_LANES = ir.VectorType(_I16, 16)
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Widens a flag, and keeps Numba from compiling a helper anew for each constant that it is given.
int64 = cast(Callable[[Any], int], np.int64)


def lean_kernel(function: _Function) -> _Function:
    """Like `arrays.kernel`, for code that allocates nothing and so need not count references."""
    return cached(function, **_OPTIONS)


def inlined(function: _Function) -> _Function:
    """Compile a helper that only kernels call, into each of its callers."""
    options = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(_Function, numba.njit(**options)(function))


def _instruction(result: Any, *parameters: Any) -> Callable[[Any], Any]:
    """Turn `emit(builder, *values)` into an intrinsic. A parameter of None keeps its own type."""

    def declare(emit: Any) -> Any:
        def typed(*given: Any) -> Any:
            signature = result(*(p or g for p, g in zip(parameters, given, strict=True)))
            return signature, lambda context, builder, _, values: emit(builder, *values)

        by_arity = (
            lambda context, a: typed(a),
            lambda context, a, b: typed(a, b),
            lambda context, a, b, c: typed(a, b, c),
            lambda context, a, b, c, d: typed(a, b, c, d),
        )
        definition = by_arity[len(parameters) - 1]
        definition.__name__ = emit.__name__
        return intrinsic(definition)

    return declare


def _pointer(_: Any, array: Any) -> Any:
    """Return the address of an array's data. Indexing it skips the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


pointer: Any = intrinsic(_pointer)


def _at(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, of numbers or records, without the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return context.unpack_value(builder, array.dtype, builder.gep(start, [values[1]]))

    return array.dtype(array, types.int64), emit


at: Any = intrinsic(_at)


@_instruction(types.int64, types.int64)
def opaque(builder: Any, value: Any) -> Any:
    """Return `value`. LLVM leaves a loop that counts with this as it is, which suits short ones."""
    return builder.asm(ir.FunctionType(_I64, [_I64]), "", "=r,0", [value], side_effect=False)


@_instruction(types.int64, None, types.int64)
def prefetch(builder: Any, start: Any, index: Any) -> Any:
    """Start loading `start[index]` into the cache."""
    address = builder.bitcast(builder.gep(start, [index]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(1), _I32(3), _I32(1)])
    return index


def _load(builder: Any, kind: Any, start: Any, index: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(start, [index]), kind.as_pointer()), align=2)


def _spread(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(None), builder.trunc(value, kind.element), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, kind.count)(None))


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _I64)


@_instruction(types.int64, None, types.int64, types.int64)
def count_below(builder: Any, start: Any, index: Any, value: Any) -> Any:
    """Return how many of the 8 int64 from `start[index]` are less than `value`."""
    kind = ir.VectorType(_I64, 8)
    lanes, limit = _load(builder, kind, start, index), _spread(builder, kind, value)
    return builder.ctpop(_as_bits(builder, builder.icmp_signed("<", lanes, limit)))


@_instruction(types.int64, None, types.int64, types.int64, types.int64)
def lanes_matching(builder: Any, start: Any, index: Any, value: Any, mask: Any) -> Any:
    """Return a bit for each of the 16 uint16 from `start[index]` that has `value`'s `mask` bits."""
    differing = builder.xor(_load(builder, _LANES, start, index), _spread(builder, _LANES, value))
    differing = builder.and_(differing, _spread(builder, _LANES, mask))
    return _as_bits(builder, builder.icmp_unsigned("==", differing, _LANES(None)))


@_instruction(types.int64, None, types.int64, types.int64)
def lanes_at_least(builder: Any, start: Any, index: Any, value: Any) -> Any:
    """Return a bit for each of the 16 uint16 from `start[index]` that is at least `value`."""
    lanes, least = _load(builder, _LANES, start, index), _spread(builder, _LANES, value)
    return _as_bits(builder, builder.icmp_unsigned(">=", lanes, least))


@_instruction(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return builder.cttz(bits, cgutils.false_bit)


@_instruction(types.int64, types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    """Return the number of bits that are set."""
    return builder.ctpop(bits)


@_instruction(types.int64, types.float64)
def float_bits(builder: Any, value: Any) -> Any:
    """Return the bits of a float, which for positive ones are in the same order."""
    return builder.bitcast(value, _I64)


@_instruction(types.int64, types.int64, types.int64, types.int64)
def choose(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if condition else otherwise`, with no branch to mispredict."""
    choice = builder.select(builder.icmp_signed("!=", condition, _I64(0)), chosen, otherwise)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice
