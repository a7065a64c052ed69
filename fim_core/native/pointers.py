"""Indexing an array without Numba's test for a negative index, which slows inner loops.

With `NUMBA_BOUNDSCHECK=1`, an index outside the array raises IndexError, and so does a negative
one. Without it, nothing reads a pointer's length, and LLVM drops it.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model


class Pointer(types.CPointer):  # type: ignore[misc]
    """The address of an array's first element, and its length."""


@register_model(Pointer)
class _PointerModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Pointer) -> None:
        members = [("start", types.CPointer(kind.dtype)), ("length", types.int64)]
        super().__init__(manager, kind, members)


def address_of(context: Any, builder: Any, start: Any, index: Any, width: int = 1) -> Any:
    """Emit the address of `start[index]`, from which `width` elements will be used."""
    if width and context.enable_boundscheck:
        places = builder.sub(builder.extract_value(start, 1), index.type(width - 1))
        cgutils.do_boundscheck(context, builder, index, places)
    return builder.gep(builder.extract_value(start, 0), [index])


def _point_to(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    array = context.make_array(kind)(context, builder, value)
    return cgutils.make_anonymous_struct(builder, [array.data, array.nitems])


@lower_builtin(operator.getitem, Pointer, types.Integer)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = address_of(context, builder, *values)
    return context.unpack_value(builder, signature.return_type, address)


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    start, index, value = values
    context.pack_value(
        builder, signature.args[2], value, address_of(context, builder, start, index)
    )


@intrinsic  # type: ignore[untyped-decorator]
def pointer(_: Any, array: Any) -> Any:
    """Return a `Pointer` to a contiguous array, which the caller keeps alive."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _point_to(context, builder, array, values[0])

    return Pointer(array.dtype)(array), emit


@intrinsic  # type: ignore[untyped-decorator]
def at(_: Any, array: Any, index: Any) -> Any:
    """Return `pointer(array)[index]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _point_to(context, builder, array, values[0])
        return _read(context, builder, signature, (start, values[1]))

    return array.dtype(array, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def pointer_at(_: Any, address: Any, length: Any, kind: Any) -> Any:
    """Return a `Pointer` to `length` numbers at an address, which the caller keeps alive."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = builder.inttoptr(values[0], context.get_data_type(kind.dtype).as_pointer())
        return cgutils.make_anonymous_struct(builder, [start, values[1]])

    return Pointer(kind.dtype)(types.int64, types.int64, kind), emit
