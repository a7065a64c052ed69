"""Dictionary encoding: equal names get one code.

Names are looked up a batch at a time, so that their slots in the hash table can be prefetched. On
many names, that is several times faster than Arrow's `dictionary_encode`.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import text_offsets
from fim_core.errors import TooLargeError
from fim_core.native.arrays import Bytes, Int32s, Int64s
from fim_core.native.intrinsics import inlined, int64, lean_kernel, load_word, lowest_bit, prefetch
from fim_core.native.pointers import pointer

BATCH = 256
_MIXER = 0x9E3779B97F4A7C15 - (1 << 64)
_LONG = -(1 << 63)
_MAX_BYTES = 2**31 - 1


class NameIndex(NamedTuple):
    """A `Dictionary` as kernels take it."""

    table: Int64s
    """Each slot holds a key, or 0, and then its code."""
    name_offsets: Int32s
    name_bytes: Bytes
    batch: Int64s
    """The key, start and size of each name that waits to be looked up."""


class Dictionary:
    """Numbers names as they are first seen."""

    def __init__(self) -> None:
        self.size = 0
        self.index = NameIndex(
            np.empty(0, np.int64),
            np.zeros(1, np.int32),
            np.empty(0, np.uint8),
            np.empty(3 * BATCH, np.int64),
        )

    def names(self, kind: pa.DataType) -> pa.Array:
        """Return the names by code, as strings or as binary."""
        offsets = self.index.name_offsets[: self.size + 1]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.index.name_bytes[: offsets[-1]])]
        return pa.Array.from_buffers(kind, self.size, buffers)

    def encode(self, names: pa.StringArray) -> Int32s:
        """Return the code of each name, and add those that are new."""
        codes, (bounds, text) = np.empty(len(names), np.int32), buffers_of(names)
        if len(names):
            self.reserve(len(names), int(bounds[-1] - bounds[0]))
            self.size = _encode(text, bounds, self.index, codes, self.size)
        return codes

    def find(self, names: pa.StringArray) -> Int32s:
        """Return the code of each name, or -1. Several threads may ask at once."""
        return self._find(*buffers_of(names))

    def find_few(self, names: Sequence[str]) -> Int32s:
        """Like `find`, where making an Arrow array would cost more than the search."""
        encoded = [name.encode(errors="surrogatepass") for name in names]
        bounds = np.array([0, *accumulate(map(len, encoded))], np.int32)
        bounds.flags.writeable = False
        return self._find(bounds, np.frombuffer(b"".join(encoded), np.uint8))

    def _find(self, bounds: Int32s, text: Bytes) -> Int32s:
        if not self.size:
            return np.full(len(bounds) - 1, -1, np.int32)
        codes, batch = np.empty(len(bounds) - 1, np.int32), np.empty(3 * BATCH, np.int64)
        _find(text, bounds, NameIndex(*self.index[:3], batch), codes)
        return codes

    def reserve(self, names: int, nbytes: int) -> None:
        """Make room for so many more names, with so many bytes between them."""
        table, offsets, text, batch = self.index
        names, used = self.size + names, int(offsets[self.size])
        if used + nbytes > _MAX_BYTES:
            raise TooLargeError("the names of the items take over 2 GiB")
        if 3 * names >= len(table):
            # With `zeros`, each page would fault twice: when it is read, and when it is written.
            table = np.full(1 << (3 * names).bit_length(), 0, np.int64)
            _move_keys(self.index.table, table)
        offsets = _with_room(offsets, self.size + 1, names + 1)
        self.index = NameIndex(table, offsets, _with_room(text, used, used + nbytes), batch)


def buffers_of(names: pa.StringArray) -> tuple[Int32s, Bytes]:
    """Return the offsets and the text of `names`, without copying them."""
    bounds = text_offsets(names) if len(names) else np.zeros(1, np.int32)
    text = np.frombuffer(names.buffers()[2] or b"", np.uint8)
    bounds.flags.writeable = text.flags.writeable = False  # One signature for each kernel.
    return bounds, text


def _with_room(values: Any, used: int, needed: int) -> Any:
    if needed <= len(values):
        return values
    grown = np.empty(max(needed, 2 * len(values)), values.dtype)
    grown[:used] = values[:used]
    return grown


@inlined
def _key(data: Bytes, start: int, size: int) -> int:
    """A name of up to 7 bytes is its own key, with its size. A longer one has a negative hash."""
    text, key = pointer(data), 0
    if size >= 8:
        for at in range(start, start + size - 8, 8):
            key = (key ^ load_word(text, at)) * _MIXER ^ (key >> 29)
        return int((key ^ load_word(text, start + size - 8)) * _MIXER >> 1 | _LONG)
    if start + 8 <= len(data):
        key = load_word(text, start) & ~(-1 << 8 * size)
    else:
        for at in range(start + size - 1, start - 1, -1):
            key = key << 8 | text[at]
    return key | size + 1 << 56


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
def _slot_of(text: Any, start: int, size: int, key: int, index: NameIndex) -> int:
    """Return the slot that holds this name, or else the free one where it belongs."""
    slots, slot = pointer(index.table), _first_slot(key, index.table)
    name_offsets, name_bytes = pointer(index.name_offsets), pointer(index.name_bytes)
    while (slots[slot] != key or key < 0) and slots[slot]:
        if slots[slot] == key:
            name_start = name_offsets[slots[slot + 1]]
            if name_offsets[slots[slot + 1] + 1] - name_start == size:
                differ = 0
                for step in range(0, size, 8):
                    at = min(step, size - 8)
                    differ |= load_word(text, start + at) ^ load_word(name_bytes, name_start + at)
                if not differ:
                    break
        slot = (slot + 2) & (len(index.table) - 1)
    return slot


@inlined
def code_of(data: Bytes, start: int, size: int, index: NameIndex) -> int:
    """Return the code of one name, or -1."""
    slot = _slot_of(pointer(data), start, size, _key(data, start, size), index)
    return int(index.table[slot + 1]) if index.table[slot] else -1


@inlined
def _add(
    text: Any, start: int, size: int, key: int, slot: int, index: NameIndex, code: int
) -> None:
    slots, name_start = pointer(index.table), pointer(index.name_offsets)[code]
    slots[slot], slots[slot + 1] = key, code
    pointer(index.name_offsets)[code + 1] = name_start + size
    for at in range(size):
        pointer(index.name_bytes)[name_start + at] = text[start + at]


@inlined
def add_name(data: Bytes, start: int, size: int, index: NameIndex, code: int) -> None:
    """Give a new name the next code. `Dictionary.reserve` has made room for it."""
    text, key = pointer(data), _key(data, start, size)
    _add(text, start, size, key, _slot_of(text, start, size, key, index), index, code)


@inlined
def look_up(
    text: Any, index: NameIndex, waiting: int, out: Int32s, total: int, distinct: int
) -> int:
    """Write the batch's codes from `out[total]`, and return the number of distinct names."""
    batch, slots, codes = pointer(index.batch), pointer(index.table), pointer(out)
    for name in range(waiting):
        key, start, size = batch[3 * name], batch[3 * name + 1], batch[3 * name + 2]
        slot = _slot_of(text, start, size, key, index)
        if not slots[slot]:
            _add(text, start, size, key, slot, index, distinct)
            distinct += 1
        codes[total + name] = slots[slot + 1]
    return distinct


@inlined
def enqueue(data: Bytes, start: int, size: int, index: NameIndex, waiting: int) -> None:
    """Put a name in the batch at place `waiting`, and start to fetch its slot."""
    key, batch = _key(data, start, size), pointer(index.batch)
    prefetch(pointer(index.table), _first_slot(key, index.table))
    batch[3 * waiting], batch[3 * waiting + 1], batch[3 * waiting + 2] = key, start, size


@lean_kernel
def _encode(text: Bytes, bounds: Int32s, index: NameIndex, codes: Int32s, distinct: int) -> int:
    for first in range(0, len(codes), BATCH):
        waiting = min(BATCH, len(codes) - first)
        for place in range(waiting):
            start = int64(bounds[first + place])
            enqueue(text, start, bounds[first + place + 1] - start, index, place)
        distinct = look_up(pointer(text), index, waiting, codes, first, distinct)
    return distinct


@lean_kernel
def _find(text: Bytes, bounds: Int32s, index: NameIndex, codes: Int32s) -> None:
    for name in range(len(codes)):
        codes[name] = code_of(text, int64(bounds[name]), bounds[name + 1] - bounds[name], index)
