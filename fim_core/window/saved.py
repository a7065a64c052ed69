"""The saved form of the counter. It lists sets by size, and knows nothing of slots or buckets.

After the magic and the version come frames, each a length, a checksum and a body: the header, the
items, then the sets of each size. A set is the row of its prefix among the sets one item smaller,
and the row of its last item. Each checksum is seeded with the one before, which fixes their order.
"""

import io
import math
import struct
from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from fim_core.baskets.arrow import (
    PackedStrings,
    pack_strings,
    string_array,
    text_offsets,
    unpack_strings,
)
from fim_core.baskets.dictionary import buffers_of
from fim_core.baskets.names import labels_of
from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS, MAX_ITEM_BYTES
from fim_core.migrations.counter import MergedCounter
from fim_core.native.arrays import Int64s
from fim_core.window.kernels import scanning
from fim_core.window.kernels.layout import (
    AMOUNTS,
    HASH_SHIFT,
    INTEGERS,
    ITEM,
    ITEM_BITS,
    ITEM_MASK,
    PARENT_MASK,
    SIZE_SHIFT,
    Records,
    levels_of,
)
from fim_core.window.settings import CounterSettings
from fim_core.window.table import STRETCH
from fim_core.window.tracker import Tracker

_MAGIC, _VERSION = b"FIMC", 2
_FRAME = struct.Struct("<IQ")
CHUNK_BYTES = 4 << 20
# Even with the longest names, a frame of items is small.
_ITEMS_PER_FRAME = 2048
SAVED_ITEM = np.dtype([("count", "<f8"), ("short", "<f8"), ("missed", "<f8")])
SAVED_SET = np.dtype(
    [("parent", "<u4"), ("item", "<u4"), ("count", "<f8"), ("short", "<f8"), ("missed", "<f4")]
)
_COUNTS = ["count", "short", "missed"]
# No count reaches this, and levels could not hold it.
_HIGHEST_COUNT = 2.0**61
# Items always start, so one basket of new ones can carry the load past any limit.
_MOST_OVERLOAD = MAX_BASKET_ITEMS * MAX_ITEM_BYTES


class _Work(msgspec.Struct):
    """The state of the guard on work."""

    checked_at: int
    next_check: int
    work_gate: list[float]
    excess: list[float]


class _Header(msgspec.Struct):
    settings: CounterSettings = msgspec.field(name="rule")
    integers: dict[str, int] = msgspec.field(name="tallies")
    amounts: dict[str, float]
    cut: list[float]
    sets_by_size: list[int]
    work: _Work | None = None
    """Version 1 lacks it."""


_ItemFrame = tuple[PackedStrings, bytes, dict[str, str]]
_NextFrame = Callable[[], bytes | bytearray]


def save(tracker: Tracker, labels: dict[str, str]) -> Iterator[bytes]:
    """Yield the saved form in pieces of at most 4 MiB."""
    pending, checksum, baskets = bytearray(_MAGIC + bytes([_VERSION])), 0, tracker.state["baskets"]
    for body in _bodies(tracker, labels):
        checksum = xxhash.xxh3_64_intdigest(body, checksum)
        pending += _FRAME.pack(len(body), checksum)
        pending += body
        while len(pending) > CHUNK_BYTES:
            yield bytes(memoryview(pending)[:CHUNK_BYTES])
            del pending[:CHUNK_BYTES]
            if tracker.state["baskets"] != baskets:
                raise RuntimeError("the counter was updated while it was being saved")
    yield bytes(pending)


def _header_of(tracker: Tracker, sets_by_size: list[int]) -> _Header:
    state = tracker.state
    return _Header(
        tracker.settings,
        {name: int(state[name]) for name in INTEGERS},
        {name: float(state[name]) for name in AMOUNTS},
        state["cut"].tolist(),
        sets_by_size,
        _Work(*(state[name].tolist() for name in _Work.__struct_fields__)),
    )


def _bodies(tracker: Tracker, labels: dict[str, str]) -> Iterator[bytes]:
    (singles, _), records = tracker.tracked(), tracker.items.records
    sets = tracker.table.sets
    sizes = np.zeros(len(sets), np.uint8)
    sets_by_size = np.zeros(tracker.settings.max_size + 1, np.int64)
    sets_by_size[1] = len(singles)
    for entries in tracker.table.stretches(tracker.half):
        sizes[entries] = block = sets["key"][entries] >> SIZE_SHIFT
        sets_by_size += np.bincount(block, minlength=len(sets_by_size))
    yield msgspec.msgpack.encode(_header_of(tracker, sets_by_size[1:].tolist()))
    for start in range(0, len(singles), _ITEMS_PER_FRAME):
        numbers = singles[start : start + _ITEMS_PER_FRAME]
        names = tracker.items.names_of(numbers)
        counts = records[_COUNTS][numbers].astype(SAVED_ITEM).tobytes()
        frame = pack_strings(names), counts, labels_of(names, labels)
        yield msgspec.msgpack.encode(frame)

    row_of_item, row_of_entry = np.empty(len(records), np.int32), np.empty(len(sets), np.int32)
    row_of_item[singles] = np.arange(len(singles))
    for size in np.flatnonzero(sets_by_size[2:]) + 2:
        rows = 0
        for start in range(0, len(sets), STRETCH):
            chosen = np.flatnonzero(sizes[start : start + STRETCH] == size) + start
            block, saved = sets.take(chosen), np.empty(len(chosen), SAVED_SET)
            row_of_entry[chosen] = np.arange(rows, rows := rows + len(chosen))
            row_of_parent = row_of_item if size == 2 else row_of_entry
            saved["parent"] = row_of_parent.take(block["key"] >> ITEM_BITS & PARENT_MASK)
            saved["item"] = row_of_item.take(block["key"] & ITEM_MASK)
            for name in _COUNTS:
                saved[name] = block[name]
            if len(saved):
                yield saved.tobytes()


def load(chunks: Iterable[bytes]) -> tuple[Tracker, dict[str, str]]:
    """Undo `save`. The pieces may be split anywhere."""
    try:
        frames = _Frames(chunks)
        header = msgspec.msgpack.decode(frames.next(), type=_Header)
        tracker, labels = _load(header, frames.next)
        _require(not frames.read(1), "there is more after its end")
    except (ValueError, KeyError, OverflowError, msgspec.DecodeError) as error:
        raise InputError(f"cannot load the saved counter: {error}") from error
    return tracker, labels


def load_merged(old: Tracker, merged: MergedCounter) -> tuple[Tracker, dict[str, str]]:
    """Return a tracker like `old` that has these sets, by way of their saved form."""
    table = merged.table
    sizes = np.bincount(table.sizes, minlength=old.settings.max_size + 1)
    header = _header_of(old, sizes[1:].tolist())
    header.amounts["lost"] += merged.lost
    ranks = _hash_names(table.names) & ~ITEM_MASK | np.arange(len(table.names))
    singles, *larger = merged.levels(ranks)
    counts = np.rec.fromarrays(singles[2:], dtype=SAVED_ITEM).tobytes()
    items = pack_strings(table.names), counts, labels_of(table.names, table.labels)
    sets = (np.rec.fromarrays(columns, dtype=SAVED_SET).tobytes() for columns in larger)
    return _load(header, iter([msgspec.msgpack.encode(items), *sets]).__next__)


def _load(header: _Header, next_frame: _NextFrame) -> tuple[Tracker, dict[str, str]]:
    tracker = _load_state(header)
    labels = _load_items(tracker, header, next_frame)
    _load_sets(tracker, header.sets_by_size[1:], next_frame)
    return tracker, labels


def _hash_names(names: pa.StringArray) -> Int64s:
    hashes = np.empty(len(names), np.int64)
    scanning.hash_names(*buffers_of(names), hashes)
    return hashes


class _Frames:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._chunk, self._checksum = iter(chunks), io.BytesIO(), 0
        _require(self.read(len(_MAGIC)) == _MAGIC, "it is in another format")
        version = self._exactly(1)[0]
        _require(
            1 <= version <= _VERSION, f"it has format version {version}, and not 1 to {_VERSION}"
        )

    def read(self, size: int) -> bytearray:
        data = bytearray(self._chunk.read(size))
        while len(data) < size and (chunk := next(self._chunks, None)) is not None:
            self._chunk = io.BytesIO(chunk)
            data += self._chunk.read(size - len(data))
        return data

    def _exactly(self, size: int) -> bytearray:
        data = self.read(size)
        _require(len(data) == size, "it is cut short")
        return data

    def next(self) -> bytearray:
        length, checksum = _FRAME.unpack(self._exactly(_FRAME.size))
        body = self._exactly(length)
        _require(xxhash.xxh3_64_intdigest(body, self._checksum) == checksum, "a checksum is wrong")
        self._checksum = checksum
        return body


def _require(holds: object, complaint: str = "its parts do not fit together") -> None:
    if not holds:
        raise ValueError(complaint)


def _load_state(header: _Header) -> Tracker:
    tracker, amounts, integers = Tracker(header.settings), header.amounts, header.integers
    _require(all(0 <= amount < math.inf for amount in (*amounts.values(), *header.cut)))
    _require(1 <= amounts["unit"] <= 2**16 and amounts["phase"] < 1)
    _require(max(abs(integers["origin"]), integers["baskets"], integers["clock"]) <= 2**61)
    _require(1 <= amounts["short_unit"] <= 2.0**500)
    _require(amounts["short_weight"] / amounts["short_unit"] < _HIGHEST_COUNT)
    _require(amounts["weight"] < _HIGHEST_COUNT and integers["baskets"] >= 0)
    _require(
        integers["origin"] <= integers["baskets" if header.settings.decay else "clock"]
        or not integers["baskets"]
    )
    _require(len(header.sets_by_size) == header.settings.max_size and min(header.sets_by_size) >= 0)
    _require(sum(header.sets_by_size[1:]) <= min(integers["load"], header.settings.max_load))
    _require(
        header.sets_by_size[0] <= integers["load"] <= header.settings.max_load + _MOST_OVERLOAD
    )
    _require(amounts["q_ss"] > 2.0**-64 or not header.sets_by_size[0])
    _require(0 < integers["next_sweep"] <= header.settings.load_limit)
    for name in INTEGERS:
        tracker.state[name] = integers[name]
    for name in AMOUNTS:
        tracker.state[name] = amounts[name]
    tracker.state["cut"] = header.cut
    if work := header.work:
        _require(all(0 <= amount < math.inf for amount in (*work.work_gate, *work.excess)))
        _require(0 <= work.checked_at <= integers["baskets"])
        for name in _Work.__struct_fields__:
            tracker.state[name] = getattr(work, name)
    return tracker


def _check_counts(saved: Records, tracker: Tracker) -> None:
    _require(
        tracker.half <= saved["count"].min() and saved["count"].max() <= tracker.state["weight"]
    )
    for name in ("short", "missed"):
        _require(saved[name].min() >= 0 and saved[name].max() < math.inf)


def _check_distinct(keys: Records) -> None:
    ordered = np.sort(keys)
    _require((ordered[1:] != ordered[:-1]).all())


def _load_items(tracker: Tracker, header: _Header, next_frame: _NextFrame) -> dict[str, str]:
    records, all_names = np.zeros(header.sets_by_size[0], ITEM), [string_array([])]
    labels: dict[str, str] = {}
    rows = 0
    while rows < len(records):
        packed, counts, more_labels = msgspec.msgpack.decode(next_frame(), type=_ItemFrame)
        names, saved = unpack_strings(packed), np.frombuffer(counts, SAVED_ITEM)
        block = records[rows : rows + len(saved)]
        _require(len(block) == len(saved) == len(names) and not names.null_count)
        _check_counts(saved, tracker)
        for name in _COUNTS:
            block[name] = saved[name]
        block["hash"], block["length"] = _hash_names(names), np.diff(text_offsets(names))
        all_names.append(names)
        rows += len(saved)
        labels |= more_labels
    _check_distinct(records["hash"])
    tracker.items.replace(records, np.arange(rows, dtype=np.int32), pa.concat_arrays(all_names))
    return labels


def _load_sets(tracker: Tracker, sets_by_size: list[int], next_frame: _NextFrame) -> None:
    tracker.table.reserve(sum(sets_by_size))
    singles = tracker.items.records
    numbers = tracker.items.tracked(tracker.half)
    ranks = tracker.items.ranks_of(numbers)
    hashes = (singles["hash"][numbers] >> HASH_SHIFT << 1).astype(np.uint32)
    reach, first, first_parent = np.zeros(len(singles)), 0, 0
    for size, total in enumerate(sets_by_size, start=2):
        rows = 0
        while rows < total:
            saved = np.frombuffer(next_frame(), SAVED_SET)
            _require(rows + len(saved) <= total)
            _check_counts(saved, tracker)
            parent, item = saved["parent"].astype(np.int64), saved["item"].astype(np.int64)
            _require(item.max() < len(numbers))
            if size == 2:
                _require(parent.max() < len(numbers))
                last, parent_hash, parent_count = parent, hashes[parent], singles["count"][parent]
                for end in (parent, item):  # Many times faster on contiguous arrays.
                    np.maximum.at(reach, end, saved["count"].copy())
            else:
                parent += first_parent
                _require(parent.max() < first)
                parents = tracker.table.sets.take(parent)
                last, parent_hash = parents["key"] & ITEM_MASK, parents["hash"]
                parent_count = parents["count"]
            _require((ranks[last] < ranks[item]).all())
            _require((saved["count"] <= np.minimum(parent_count, singles["count"][item])).all())
            block = tracker.table.sets[first + rows :][: len(saved)]
            block["key"] = size << SIZE_SHIFT | parent << ITEM_BITS | item
            block["hash"] = parent_hash + hashes[item] | 1
            for name in _COUNTS:
                block[name] = saved[name]
            rows += len(saved)
        _check_distinct(tracker.table.sets["key"][first : first + total])
        first, first_parent = first + total, first
    singles["reach"] = reach
    tracker.make_room(first, reindex=True)
    # A set is updated only while all its subsets are tracked, so none may fade before it.
    _require(all((levels_of(own) <= least).all() for _, own, least in tracker.weakest_subsets()))
