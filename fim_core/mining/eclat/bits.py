"""The processor instructions that only Eclat needs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fim_core.native.intrinsics import count_bits

LANES = 16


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
def take_number(_context: Any, counter: Any) -> Any:
    """Return the number at this pointer and add 1 to it, so that no two threads get the same."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", arguments[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate


@intrinsic  # type: ignore[untyped-decorator]
def lanes_below(_context: Any, start: Any, at: Any, value: Any) -> Any:
    """Return a bit for each of the `LANES` int32 from `start[at]` that is below `value`."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(32), LANES)
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), lanes.as_pointer())
        one = builder.insert_element(lanes(None), arguments[2], lanes.element(0))
        spread = builder.shuffle_vector(one, one, lanes(None))
        below = builder.icmp_signed("<", builder.load(address, align=4), spread)
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(start, types.int64, types.int32), generate
