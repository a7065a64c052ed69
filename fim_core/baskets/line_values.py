"""The money paid for each item of each basket: a column beside the item codes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_numpy, with_nulls
from fim_core.errors import InputError
from fim_core.native.arrays import Floats, Int32s, Int64s, kernel, writable

VALUE_LISTS = pa.list_(pa.float64())
RaggedCodes = tuple[Int64s, Int32s]
"""Offsets and codes."""


def flattened(lists: pa.Array | pa.ChunkedArray, sizes: Int32s | Int64s) -> Floats:
    """Lay lists of these sizes end to end. A null is NaN, and a null list is all NaN."""
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.combine_chunks()
    if len(lists) != len(sizes):
        raise InputError(f"there are {len(sizes):,} baskets but {len(lists):,} lists of values")
    given = as_numpy(lists.is_valid().cast(pa.int8())).view(np.bool_)
    if not np.array_equal(as_numpy(pc.list_value_length(lists).drop_null()), sizes[given]):
        raise InputError("a basket must have one value for each of its items")
    numbers = lists.flatten().cast(pa.float64(), safe=False)
    flat = as_numpy(numbers.fill_null(np.nan) if numbers.null_count else numbers)
    if not lists.null_count:
        return writable(flat, np.float64)
    values = np.full(sizes.sum(), np.nan)
    values[np.repeat(given, sizes)] = flat
    return values


def as_lists(offsets: Int64s, values: Floats) -> pa.ListArray:
    """Undo `flattened`."""
    return ragged.list_array(offsets, with_nulls(values, np.isnan(values)))


def gather(starts: Int64s, sizes: Int64s, values: Floats) -> Floats:
    """Like `ragged.gather`, whose kernel moves each value as two halves."""
    halves = writable(values, np.float64).view(np.int32)
    return ragged.gather(2 * starts, 2 * sizes, halves)[1].view(np.float64)


def carried(values: Floats, before: RaggedCodes, new_codes: Int32s, after: RaggedCodes) -> Floats:
    """Return the values of runs that were mapped through `new_codes`, then merged or sorted."""
    totals = np.zeros(new_codes.max(initial=0) + 2)
    carried = np.empty(len(after[1]))
    _carry(
        writable(values, np.float64),
        writable(before[0], np.int64),
        writable(before[1], np.int32),
        writable(new_codes, np.int32),
        writable(after[0], np.int64),
        writable(after[1], np.int32),
        totals,
        carried,
    )
    return carried


@kernel
def _carry(
    values: Floats,
    offsets: Int64s,
    codes: Int32s,
    new_codes: Int32s,
    kept_offsets: Int64s,
    kept: Int32s,
    totals: Floats,
    carried: Floats,
) -> None:
    """The first of `totals` takes the values of dropped items, whose new code is -1."""
    for run in range(len(offsets) - 1):
        for at in range(offsets[run], offsets[run + 1]):
            code = new_codes[np.uint32(codes[np.uint64(at)])]
            totals[np.uint32(code + 1)] += values[np.uint64(at)]
        for at in range(kept_offsets[run], kept_offsets[run + 1]):
            place = np.uint32(kept[np.uint64(at)] + 1)
            carried[np.uint64(at)], totals[place] = totals[place], 0.0
