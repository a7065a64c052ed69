"""The single items: their counts, their names, and forgetting them."""

import numpy as np
import pyarrow as pa

from fim_core.data import columns
from fim_core.native.arrays import Bytes, Int32s, Int64s, writable
from fim_core.window.kernels import scanning
from fim_core.window.kernels.layout import ITEM, ITEM_MASK, Items, Names, Records, item_load
from fim_core.window.memory import zeros


def no_items() -> Items:
    """Return an empty set of items."""
    numbers = np.empty(0, np.int32)
    return Items(np.zeros(0, ITEM), np.empty(0, np.uint8), np.full(1, -1, np.int32), numbers)


def tracked_items(items: Items, half: float) -> Int32s:
    """Return the numbers of the items that count at least 1/2."""
    return np.flatnonzero(items.records["count"] >= half).astype(np.int32)


def buffers_of(names: pa.StringArray) -> Names:
    """Return the offsets and text of `names`, without copying them."""
    _, offsets, text = names.buffers()
    if not len(names):
        offsets, text = bytes(4 * (names.offset + 1)), b""
    parts = np.frombuffer(offsets, np.int32)[names.offset :], np.frombuffer(text, np.uint8)
    for part in parts:
        part.setflags(write=False)  # One array type, so that each kernel is compiled once.
    return Names(*parts)


def _copy_names(items: Items, numbers: Int32s, spare: int = 0) -> tuple[Int64s, Bytes]:
    offsets = columns.offsets_of(items.records["length"][numbers])
    text = np.empty(offsets[-1] + spare, np.uint8)
    scanning.copy_names(items, numbers, text)
    return offsets, text


def names_of(items: Items, numbers: Int32s) -> pa.StringArray:
    """Return the names of these items."""
    offsets, text = _copy_names(items, numbers)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(numbers), buffers).cast(pa.string())


def match_names(items: Items, names: pa.StringArray) -> tuple[Int32s, Int64s]:
    """Return each name's item, or -1, and its hash."""
    numbers, hashes = np.empty(len(names), np.int32), np.empty(len(names), np.int64)
    scanning.match_names(items, buffers_of(names), numbers, hashes)
    return numbers, hashes


def ranks_of(records: Records, numbers: Int32s) -> Int64s:
    """Return `layout.item_rank` for each of these items."""
    ranks: Int64s = records["hash"][numbers] & ~ITEM_MASK | numbers
    return ranks


def load_of(records: Records, numbers: Int32s) -> Int64s:
    """Return `layout.item_load` for each of these items."""
    load: Int64s = item_load.py_func(records["length"][numbers])  # type: ignore[attr-defined]
    return load


def renew(items: Items, state: Records, kept: Int32s, new_items: int, new_bytes: int) -> Items:
    """Forget all items but `kept`, and leave room for this many new ones, and for growth."""
    records = items.records
    capacity = (len(kept) + new_items) * 3 // 2 + 16
    # An item's number is in the keys of its sets, so the array can shrink only from its end.
    capacity = max(capacity, int(kept[-1]) + 1 if len(kept) else 0)
    spare = (int(records["length"][kept].sum()) + 3 * new_bytes) // 2 + 8 * 16
    offsets, text = _copy_names(items, kept, spare)
    records["start"][kept] = offsets[:-1]
    is_free = np.ones(capacity, np.bool_)
    is_free[kept] = False
    if not capacity <= len(records) <= 2 * capacity:
        records = zeros(capacity, ITEM)
        records[: len(items.records)] = items.records[:capacity]
    is_free = np.concatenate([is_free, np.ones(len(records) - capacity, np.bool_)])
    records["count"][is_free] = 0
    free = writable(np.flatnonzero(is_free)[::-1], np.int32)
    by_name = np.full(1 << (len(records) * 3 // 2).bit_length(), -1, np.int32)
    renewed = Items(records, text, by_name, free)
    scanning.index_names(renewed, kept)
    state["free_items"], state["text_used"] = len(free), offsets[-1]
    return renewed
