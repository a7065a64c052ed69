"""Giving equal names one code.

Names are looked up a batch at a time, so that their places in the hash table are already on their
way to the cache. On many names, that is several times faster than Arrow's `dictionary_encode`.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fim_core.data.columns import text_offsets
from fim_core.errors import TooLargeError
from fim_core.native.arrays import Bytes, Int32s, Int64s
from fim_core.native.intrinsics import inlined, lean_kernel, lowest_bit, pointer, prefetch

BATCH = 256
_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)
_LONG = -(1 << 63)
_MAX_BYTES = 2**31 - 1


class Arrays(NamedTuple):
    table: Int64s
    """Each slot holds a key, or 0, and then its code."""
    name_offsets: Int32s
    name_bytes: Bytes
    batch: Int64s
    """The key, start and size of each name that waits to be looked up."""


class Dictionary:
    """Numbers names as they are first seen. None is empty."""

    def __init__(self) -> None:
        self.size = 0
        self.arrays = Arrays(
            np.empty(0, np.int64),
            np.zeros(1, np.int32),
            np.empty(0, np.uint8),
            np.empty(3 * BATCH, np.int64),
        )

    def names(self, kind: pa.DataType) -> pa.Array:
        """Return the names by code, as strings or as binary."""
        offsets = self.arrays.name_offsets[: self.size + 1]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.arrays.name_bytes[: offsets[-1]])]
        return pa.Array.from_buffers(kind, self.size, buffers)

    def encode(self, names: pa.StringArray) -> Int32s:
        """Return the code of each name, and add those that are new."""
        codes = np.empty(len(names), np.int32)
        if len(names):
            bounds = text_offsets(names)
            text = np.frombuffer(names.buffers()[2], np.uint8)
            bounds.flags.writeable = text.flags.writeable = False  # One signature for the kernel.
            self.reserve(len(names), int(bounds[-1] - bounds[0]))
            self.size = _encode(text, bounds, self.arrays, codes, self.size)
        return codes

    def reserve(self, names: int, nbytes: int) -> None:
        """Make room for so many more names, with so many bytes between them."""
        table, offsets, text, batch = self.arrays
        names, used = self.size + names, int(offsets[self.size])
        if used + nbytes > _MAX_BYTES:
            raise TooLargeError("the names of the items take over 2 GiB")
        if 3 * names >= len(table):
            # With `zeros`, each page would fault twice: when it is read, and when it is written.
            table = np.full(1 << (3 * names).bit_length(), 0, np.int64)
            _move_keys(self.arrays.table, table)
        offsets = _with_room(offsets, self.size + 1, names + 1)
        self.arrays = Arrays(table, offsets, _with_room(text, used, used + nbytes), batch)


def _with_room(values: Any, used: int, needed: int) -> Any:
    if needed <= len(values):
        return values
    grown = np.empty(max(needed, 2 * len(values)), values.dtype)
    grown[:used] = values[:used]
    return grown


@intrinsic  # type: ignore[untyped-decorator]
def _load_word(_context: Any, start: Any, at: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = builder.gep(arguments[0], [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(start, types.int64), generate


@inlined
def _key(data: Bytes, start: int, size: int) -> int:
    """A name of up to 7 bytes is its own key, with its size. A longer one has a negative hash."""
    text, key = pointer(data), 0
    if size >= 8:
        for at in range(start, start + size - 8, 8):
            key = (key ^ _load_word(text, at)) * _MIXER ^ (key >> 29)
        return int((key ^ _load_word(text, start + size - 8)) * _MIXER >> 1 | _LONG)
    if start + 8 <= len(data):
        key = _load_word(text, start) & ~(-1 << 8 * size)
    else:
        for at in range(start + size - 1, start - 1, -1):
            key = key << 8 | text[at]
    return key | size << 56


@inlined
def _first_slot(key: int, table: Int64s) -> int:
    return int((key * _MIXER) >> (64 - lowest_bit(len(table))) & (len(table) - 2))


@lean_kernel
def _move_keys(full: Int64s, table: Int64s) -> None:
    for old in range(0, len(full), 2):
        if full[old]:
            slot = _first_slot(full[old], table)
            while table[slot]:
                slot = (slot + 2) & (len(table) - 1)
            table[slot], table[slot + 1] = full[old], full[old + 1]


@inlined
def look_up(text: Any, arrays: Arrays, waiting: int, out: Int32s, total: int, distinct: int) -> int:
    """Write the batch's codes from `out[total]`, and return the number of distinct names."""
    table = arrays.table
    batch, slots, codes = pointer(arrays.batch), pointer(table), pointer(out)
    name_offsets, name_bytes = pointer(arrays.name_offsets), pointer(arrays.name_bytes)
    for name in range(waiting):
        key = batch[3 * name]
        slot = _first_slot(key, table)
        while slots[slot] != key or key < 0:
            start, size = batch[3 * name + 1], batch[3 * name + 2]
            if slots[slot] == key:
                known = name_offsets[slots[slot + 1]]
                if name_offsets[slots[slot + 1] + 1] - known == size:
                    differ = 0
                    for step in range(0, size, 8):
                        at = min(step, size - 8)
                        differ |= _load_word(text, start + at) ^ _load_word(name_bytes, known + at)
                    if not differ:
                        break
            elif not slots[slot]:
                slots[slot], slots[slot + 1], known = key, distinct, name_offsets[distinct]
                for at in range(size):
                    name_bytes[known + at] = text[start + at]
                distinct += 1
                name_offsets[distinct] = known + size
                break
            slot = (slot + 2) & (len(table) - 1)
        codes[total + name] = slots[slot + 1]
    return distinct


@inlined
def enqueue(data: Bytes, start: int, size: int, arrays: Arrays, waiting: int) -> None:
    """Put a name in the batch at place `waiting`, and start to fetch its slot."""
    key, batch = _key(data, start, size), pointer(arrays.batch)
    prefetch(pointer(arrays.table), _first_slot(key, arrays.table))
    batch[3 * waiting], batch[3 * waiting + 1], batch[3 * waiting + 2] = key, start, size


@lean_kernel
def _encode(text: Bytes, bounds: Int32s, arrays: Arrays, codes: Int32s, distinct: int) -> int:
    for first in range(0, len(codes), BATCH):
        waiting = min(BATCH, len(codes) - first)
        for place in range(waiting):
            start: int = np.int64(bounds[first + place])  # type: ignore[assignment]
            enqueue(text, start, bounds[first + place + 1] - start, arrays, place)
        distinct = look_up(pointer(text), arrays, waiting, codes, first, distinct)
    return distinct
