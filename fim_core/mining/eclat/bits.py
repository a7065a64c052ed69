"""The processor instruction that only Eclat needs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fim_core.native.intrinsics import count_bits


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
