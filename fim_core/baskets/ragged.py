"""Ragged arrays of item codes over a dictionary of names, as `Baskets` and `Itemsets` hold."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fim_core.baskets.arrow import as_arrow, as_numpy
from fim_core.native.arrays import Bools, Int32s, Int64s, kernel, writable


def offsets_of(sizes: NDArray[np.integer[Any]]) -> Int64s:
    """Return where runs of these sizes start when laid end to end, and where the last ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def gather(starts: Int64s, sizes: NDArray[Any], codes: Int32s) -> tuple[Int64s, Int32s]:
    """Lay the runs `codes[start:start + size]` end to end, and return their offsets and codes."""
    offsets = offsets_of(sizes)
    gathered = np.empty(offsets[-1], np.int32)
    _gather(writable(starts, np.int64), offsets, writable(codes, np.int32), gathered)
    return offsets, gathered


def recode_distinct(offsets: Int64s, codes: Int32s, new_codes: Int32s) -> tuple[Int64s, Int32s]:
    """Map each code through `new_codes`, dropping those that become -1 or repeat in their run."""
    kept_offsets = np.zeros(len(offsets), np.int64)
    kept = np.empty(len(codes), np.int32)
    last_run = np.full(len(new_codes) + 1, -1, np.int64)
    _recode_distinct(
        writable(offsets, np.int64),
        writable(codes, np.int32),
        writable(new_codes, np.int32),
        last_run,
        kept_offsets,
        kept,
    )
    return kept_offsets, kept[: kept_offsets[-1]]


def recode(codes: Int32s, new_codes: Int32s, out: Int32s | None = None) -> Int32s:
    """Return `new_codes[codes]`, without the 64-bit copy of `codes` that NumPy would make."""
    out = np.empty(len(codes), np.int32) if out is None else out
    _recode(writable(codes, np.int32), writable(new_codes, np.int32), out)
    return out


def is_used(codes: Int32s, names: int) -> Bools:
    """Tell which codes of a dictionary of this size occur."""
    used = np.zeros(names, np.bool_)
    _mark(writable(codes, np.int32), used)
    return used


def drop_unused(codes: Int32s, names: pa.StringArray) -> tuple[Int32s, pa.StringArray]:
    """Return the same items over a dictionary that holds only the names in use."""
    kept = np.flatnonzero(is_used(codes, len(names)))
    if len(kept) == len(names):
        return codes, names
    new_codes = np.empty(len(names), np.int32)
    new_codes[kept] = np.arange(len(kept), dtype=np.int32)
    return recode(codes, new_codes), names.take(as_arrow(kept))


def holds_all(offsets: Int64s, codes: Int32s, names: int, wanted: list[int]) -> Bools:
    """Tell which runs hold each of these distinct codes. None holds -1."""
    is_wanted, holds = np.zeros(names + 1, np.int8), np.empty(len(offsets) - 1, np.bool_)
    is_wanted[wanted] = 1
    runs = writable(offsets, np.int64), writable(codes, np.int32)
    _holds_all(*runs, is_wanted, len(wanted), holds)
    return holds


def sort_by_name(
    offsets: Int64s, codes: Int32s, names: pa.StringArray
) -> tuple[Int32s, pa.StringArray]:
    """Return the same runs over a sorted dictionary, each run in ascending order."""
    codes, names = drop_unused(codes, names)
    ranks, order = name_ranks(names)
    codes = recode(codes, ranks)
    sort_runs(writable(offsets, np.int64), codes)
    return codes, names.take(order)


def name_ranks(names: pa.StringArray) -> tuple[Int32s, pa.Array]:
    """Return each name's place in sorted order, and the codes in that order."""
    order = pc.array_sort_indices(names)
    ranks = np.empty(len(names), np.int32)
    ranks[as_numpy(order)] = np.arange(len(names), dtype=np.int32)
    return ranks, order


def list_array(offsets: Int64s, values: pa.Array) -> pa.ListArray:
    """Return `values` cut into lists at `offsets`."""
    return pa.ListArray.from_arrays(as_arrow(offsets).cast(pa.int32()), values)


def frozensets(starts: Int64s, sizes: Int32s, codes: Int32s, names: pa.StringArray) -> NDArray[Any]:
    """Return each run as a frozenset. They share their strings, so each is hashed only once."""
    offsets, codes = gather(starts, sizes, codes)
    starts, (codes, names) = offsets[:-1], drop_unused(codes, names)
    texts = np.fromiter(names.to_pylist(), object, len(names))
    sets = np.empty(len(starts), object)
    for size in np.flatnonzero(np.bincount(sizes)):
        rows = np.flatnonzero(sizes == size)
        items = texts.take(codes.take(starts.take(rows) + np.arange(size)[:, None])).tolist()
        sets[rows] = np.fromiter(map(frozenset, zip(*items, strict=True)), object, len(rows))
    return sets


def pack_codes(codes: Int32s, names: pa.StringArray) -> bytes:
    return codes.astype(_stored_code_type(names), copy=False).tobytes()


def unpack_codes(packed: bytes, names: pa.StringArray, offsets: Int64s) -> Int32s:
    """Undo `pack_codes`, with the checks that keep damaged bytes away from the kernels."""
    codes = np.frombuffer(packed, _stored_code_type(names))
    if len(codes) != offsets[-1] or (len(codes) and codes.max() >= len(names)):
        raise ValueError("the item codes do not fit the rest")
    return codes.astype(np.int32)


def check_distinct(offsets: Int64s, codes: Int32s, names: pa.StringArray) -> None:
    """Refuse a run that holds an item twice, which kernels would count twice."""
    _, distinct = recode_distinct(offsets, codes, np.arange(len(names), dtype=np.int32))
    if len(distinct) < len(codes) or len(names.unique().drop_null()) < len(names):
        raise ValueError("an item is repeated, or has no name")


def _stored_code_type(names: pa.StringArray) -> str:
    return "<u2" if len(names) <= 1 << 16 else "<u4"


# An unsigned index spares a kernel the test for a negative one.


@kernel
def _gather(starts: Int64s, offsets: Int64s, codes: Int32s, gathered: Int32s) -> None:
    for run in range(len(starts)):
        shift = starts[run] - offsets[run]
        for at in range(offsets[run], offsets[run + 1]):
            gathered[np.uint64(at)] = codes[np.uint64(at + shift)]


@kernel
def _holds_all(
    offsets: Int64s, codes: Int32s, is_wanted: NDArray[np.int8], wanted: int, holds: Bools
) -> None:
    """Running sums need no loop over each run, whose end would be mispredicted. They may wrap."""
    found, sums = np.uint16(0), np.empty(len(codes) + 1, np.uint16)
    for at in range(len(codes)):
        sums[at] = found
        found = np.uint16(found + is_wanted[np.uint32(codes[at])])
    sums[len(codes)] = found
    for run in range(len(holds)):
        start, end = np.uint64(offsets[run]), np.uint64(offsets[run + 1])
        holds[run] = np.uint16(sums[end] - sums[start]) == wanted


@kernel
def _mark(codes: Int32s, used: Bools) -> None:
    for code in codes:
        used[np.uint32(code)] = True


@kernel
def _recode(codes: Int32s, new_codes: Int32s, out: Int32s) -> None:
    for at in range(len(codes)):
        out[at] = new_codes[np.uint32(codes[at])]


@kernel
def _recode_distinct(
    offsets: Int64s,
    codes: Int32s,
    new_codes: Int32s,
    last_run: Int64s,
    kept_offsets: Int64s,
    kept: Int32s,
) -> None:
    """With no branch: at a level of the catalogue, whether a code repeats cannot be predicted."""
    total = 0
    for run in range(len(offsets) - 1):
        for at in range(offsets[run], offsets[run + 1]):
            code = new_codes[np.uint32(codes[np.uint64(at)])]
            place = np.uint32(code + 1)
            kept[np.uint64(total)] = code
            total += (code >= 0) & (last_run[place] != run)
            last_run[place] = run
        kept_offsets[run + 1] = total


@kernel
def sort_runs(offsets: Int64s, codes: Int32s) -> None:
    """Shell sort: plain insertion for the usual short run, and not quadratic for a long one."""
    for run in range(len(offsets) - 1):
        start, end = offsets[run], offsets[run + 1]
        gap = 1
        while gap * 9 < end - start:
            gap = gap * 3 + 1
        while gap:
            for unsorted in range(start + gap, end):
                code, at = codes[unsorted], unsorted
                while at - gap >= start and codes[at - gap] > code:
                    codes[at] = codes[at - gap]
                    at -= gap
                codes[at] = code
            gap //= 3
