"""The processor instructions that only Eclat needs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fim_core.native.intrinsics import LANES, count_bits
from fim_core.native.pointers import address_of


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
        shape = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 2)
        pext = cgutils.get_or_insert_function(builder.module, shape, "llvm.x86.bmi.pext.64")
        return builder.call(pext, arguments)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_lanes(_context: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """Copy `LANES` int32 from one pointer's `start` to another's `to`, at once."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.IntType(32), LANES).as_pointer()
        written, read = (
            builder.bitcast(address_of(context, builder, cells, at, LANES), lanes)
            for cells, at in (arguments[:2], arguments[2:])
        )
        builder.store(builder.load(read, align=4), written, align=4)

    return types.void(target, types.int64, source, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_lanes(_context: Any, source: Any, start: Any) -> Any:
    """Ask for `LANES` int32 only to read: `prefetch` would take them from the other threads."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        number = ir.IntType(32)
        first = address_of(context, builder, arguments[0], arguments[1], 0)
        shape = ir.FunctionType(ir.VoidType(), [first.type, number, number, number])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for address in (first, builder.gep(first, [number(LANES)])):
            builder.call(fetch, [address, number(0), number(3), number(1)])

    return types.void(source, types.int64), generate
