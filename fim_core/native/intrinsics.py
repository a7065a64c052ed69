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
from fim_core.native.pointers import address_of

_Function = TypeVar("_Function", bound=Callable[..., Any])
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
LANES = 16
_LANES = ir.VectorType(_I16, LANES)
# `_nrt` is private to Numba, which has no public way to stop counting references to arrays.
# With it, Eclat takes 14 ms in place of 24 ms and the counter 50 ms in place of 53 ms: the CPU time
# for 50,000 baskets of about 9 Zipf-distributed items, on one thread, at the best of five runs.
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


def _instruction(*parameters: Any, reads: int | None = None) -> Callable[[Any], Any]:
    """Turn `emit(builder, *values)` into an intrinsic that returns an int64.

    One that `reads` so many elements is called with a pointer and an index before `parameters`,
    and `emit` gets their address.
    """

    def declare(emit: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            if reads is not None:
                values = address_of(context, builder, values[0], values[1], reads), *values[2:]
            return emit(builder, *values)

        def typed(first: Any) -> Any:
            place = () if reads is None else (first, types.int64)
            return types.int64(*place, *parameters), generate

        by_arity = (
            lambda context, a: typed(a),
            lambda context, a, b: typed(a),
            lambda context, a, b, c: typed(a),
            lambda context, a, b, c, d: typed(a),
        )
        definition = by_arity[len(parameters) + (-1 if reads is None else 1)]
        definition.__name__ = emit.__name__
        return intrinsic(definition)

    return declare


@_instruction(types.int64)
def opaque(builder: Any, value: Any) -> Any:
    """Return `value`. As a loop's counter, it stops LLVM from unrolling or vectorising the loop."""
    return builder.asm(ir.FunctionType(_I64, [_I64]), "", "=r,0", [value], side_effect=False)


def _fetch(builder: Any, address: Any, to_write: bool) -> Any:
    address = builder.bitcast(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(int(to_write)), _I32(3), _I32(1)])
    return _I64(0)


@_instruction(reads=0)
def prefetch(builder: Any, address: Any) -> Any:
    """Start loading an element into the cache. It may lie outside the array."""
    return _fetch(builder, address, to_write=True)


@_instruction(reads=0)
def prefetch_lanes(builder: Any, address: Any) -> Any:
    """Ask for `LANES` int32 only to read: `prefetch` would take them from the other threads."""
    _fetch(builder, address, to_write=False)
    return _fetch(builder, builder.gep(address, [_I32(LANES)]), to_write=False)


@_instruction(reads=1)
def fetch_and_increment(builder: Any, address: Any) -> Any:
    """Return an int64 and add 1 to it, so that no two threads get the same."""
    return builder.atomic_rmw("add", address, _I64(1), "monotonic")


def _load(builder: Any, kind: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _spread(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(None), builder.trunc(value, kind.element), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, kind.count)(None))


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _I64)


def _compared(builder: Any, kind: Any, address: Any, relation: str, value: Any) -> Any:
    """Return a bit for each signed lane from `address` on that has this relation to `value`."""
    lanes, limit = _load(builder, kind, address), _spread(builder, kind, value)
    return _as_bits(builder, builder.icmp_signed(relation, lanes, limit))


@_instruction(reads=8)
def load_word(builder: Any, address: Any) -> Any:
    """Return 8 bytes as one number."""
    return _load(builder, _I64, address)


@_instruction(types.int64, reads=64)
def bytes_equal(builder: Any, address: Any, byte: Any) -> Any:
    """Return a bit for each of 64 bytes that equals `byte`."""
    return _compared(builder, ir.VectorType(ir.IntType(8), 64), address, "==", byte)


@_instruction(types.int64, reads=8)
def count_below(builder: Any, address: Any, value: Any) -> Any:
    """Return how many of 8 int64 are less than `value`."""
    return builder.ctpop(_compared(builder, ir.VectorType(_I64, 8), address, "<", value))


@_instruction(types.int64, reads=LANES)
def lanes_below(builder: Any, address: Any, value: Any) -> Any:
    """Return a bit for each of 16 int32 that is less than `value`."""
    return _compared(builder, ir.VectorType(_I32, LANES), address, "<", value)


@_instruction(types.int64, types.int64, reads=LANES)
def lanes_matching(builder: Any, address: Any, value: Any, mask: Any) -> Any:
    """Return a bit for each of 16 uint16 that has `value`'s `mask` bits."""
    differing = builder.xor(_load(builder, _LANES, address), _spread(builder, _LANES, value))
    differing = builder.and_(differing, _spread(builder, _LANES, mask))
    return _as_bits(builder, builder.icmp_unsigned("==", differing, _LANES(None)))


@_instruction(types.int64, reads=LANES)
def lanes_at_least(builder: Any, address: Any, value: Any) -> Any:
    """Return a bit for each of 16 uint16 that is at least `value`."""
    lanes, least = _load(builder, _LANES, address), _spread(builder, _LANES, value)
    return _as_bits(builder, builder.icmp_unsigned(">=", lanes, least))


@_instruction(types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return builder.cttz(bits, cgutils.false_bit)


@_instruction(types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    """Return the number of bits that are set."""
    return builder.ctpop(bits)


@_instruction(types.float64)
def float_bits(builder: Any, value: Any) -> Any:
    """Return the bits of a float, which for positive ones are in the same order."""
    return builder.bitcast(value, _I64)


@_instruction(types.int64, types.int64, types.int64)
def choose(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if condition else otherwise`, with no branch to mispredict."""
    choice = builder.select(builder.icmp_signed("!=", condition, _I64(0)), chosen, otherwise)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@intrinsic  # type: ignore[untyped-decorator]
def extract_bits(_context: Any, word: Any, mask: Any) -> Any:
    """Return the bits of `word` that `mask` selects, moved together at the low end."""

    def one_by_one(word: int, mask: int) -> int:
        packed, left = 0, word & mask
        while left:
            packed |= 1 << count_bits(mask & (left - 1) & ~left)
            left &= left - 1
        return packed

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        if "+bmi2" not in features:
            return context.compile_internal(builder, one_by_one, signature, arguments)
        shape = ir.FunctionType(_I64, [_I64, _I64])
        pext = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.bmi.pext.64")
        return builder.call(pext, arguments)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_lanes(_context: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """Copy `LANES` int32 from one pointer's `start` to another's `to`, at once."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(_I32, LANES).as_pointer()
        written, read = (
            builder.bitcast(address_of(context, builder, cells, at, LANES), lanes)
            for cells, at in (arguments[:2], arguments[2:])
        )
        builder.store(builder.load(read, align=4), written, align=4)

    return types.void(target, types.int64, source, types.int64), generate
