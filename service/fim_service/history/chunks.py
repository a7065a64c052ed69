"""Reading rotated files: only the range, the row groups and the columns that a question needs."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fim_core.baskets import line_values
from fim_core.baskets.arrow import as_numpy, is_nfc, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import ANY_MARK, Provenance
from fim_core.baskets.ragged import offsets_of
from fim_core.baskets.segments import Segment
from fim_core.io.formats.parquet import (
    CUSTOMER,
    LABELS_KEY,
    LINE_QUANTITIES,
    LINE_VALUES,
    SOURCE_LINES,
    segment_columns,
)
from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.migrations.names import migrate_baskets
from fim_core.native.arrays import Int32s, Int64s, writable
from fim_core.native.threads import in_parallel
from fim_core.parsing.spelling import normal_keys
from fim_core.window.position import WindowPosition
from fim_service.history.folder import Folder
from fim_service.history.rotated import IMPORT, ITEMS_LEAF, MARK, PLACE, checked_footer
from fim_service.runtime.outages import UnavailableError
from fim_service.store.chunk import Chunk
from fim_service.store.history import FileIndex, RotatedFile

ColumnName = Literal[
    "items", "labels", "times", "ids", "segments", "values", "provenance",
    "customers", "quantities", "source_lines",
]  # fmt: skip
EVERYTHING: tuple[ColumnName, ...] = get_args(ColumnName)
TO_COUNT: tuple[ColumnName, ...] = ("items", "labels", "times")

_STORED_AS = {"times": "time", "ids": "id", "customers": CUSTOMER, "source_lines": SOURCE_LINES}
_PER_LINE = {"items": "items", "values": LINE_VALUES, "quantities": LINE_QUANTITIES}
_TIME_COLUMN = 1


def read_chunks(
    folder: Folder,
    files: Sequence[RotatedFile],
    columns: Collection[ColumnName] = EVERYTHING,
    *,
    since: int | None = None,
    until: int | None = None,
    threads: int = 1,
    reverse: bool = False,
) -> Iterator[Chunk]:
    """Yield in order the row groups that may have a time from `since` up to `until`.

    Their baskets with other times come too. Without "items" every basket is empty, and has no
    values. With several `threads`, as many row groups are read ahead.
    """
    step = -1 if reverse else 1
    jobs = (
        job
        for file in files[::step]
        if file.baskets and file.may_hold(since, until)
        for job in FileReader(folder, file, columns).jobs(since, until)[::step]
    )
    if threads == 1:
        return (job() for job in jobs)
    return in_parallel(jobs, threads)


def read_range(
    folder: Folder, index: FileIndex, start: int, stop: int, columns: Collection[ColumnName]
) -> Iterator[Baskets]:
    """Yield the baskets from `start` up to `stop`, as the counter counts: without any gaps."""
    after = index.expired
    for file in index.files:
        first, after = after, after + file.baskets
        if max(first, start) < min(after, stop):
            reader = FileReader(folder, file, columns)
            for number, (low, high) in enumerate(pairwise((reader.bounds + first).tolist())):
                if low < stop and start < high:
                    yield reader.read(number).baskets[max(start - low, 0) : stop - low]


class FileReader:
    """A file's footer. Each row group is opened anew, so any thread can read it."""

    def __init__(self, folder: Folder, file: RotatedFile, columns: Collection[ColumnName]) -> None:
        self._folder, self._file = folder, file
        with folder.open(file.name) as source:
            parquet = pq.ParquetFile(source)
            labels = checked_footer(parquet, file.name)[LABELS_KEY]
            self._metadata, names = parquet.metadata, parquet.schema_arrow.names
        if self._metadata.num_rows != file.baskets:
            raise UnavailableError(f"History at {folder}: {file.name} has been changed")
        self._groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
        self.bounds = offsets_of(np.array([group.num_rows for group in self._groups], np.int64))
        """The row at which each row group starts, and at which the last ends."""
        self._labels = normal_keys(msgspec.json.decode(labels)) if "labels" in columns else {}
        self._segments = segment_columns(names) if "segments" in columns else []
        stored = _STORED_AS | _PER_LINE if "items" in columns else _STORED_AS
        wanted = {stored[each] for each in columns if each in stored}.union(self._segments)
        if "provenance" in columns:
            wanted |= {"time", MARK, IMPORT, PLACE}
        if file.revision:
            wanted.add("seq")
        self._wanted = [name for name in names if name in wanted]
        self._coded = [ITEMS_LEAF, *self._segments, *{IMPORT}.intersection(self._wanted)]

    def jobs(self, since: int | None, until: int | None) -> list[Callable[[], Chunk]]:
        groups = enumerate(self._groups)
        return [partial(self.read, at) for at, group in groups if _may_hold(group, since, until)]

    def read(self, number: int) -> Chunk:
        """Return one row group."""
        size = self._groups[number].num_rows
        with self._folder.open(self._file.name) as source:
            table = pq.ParquetFile(
                source,
                metadata=self._metadata,
                read_dictionary=self._coded,
                page_checksum_verification=True,
            ).read_row_group(number, self._wanted, use_threads=False)
            cells = {name: _whole(table[name]) for name in self._wanted}
            if any(len(column) != size for column in cells.values()):
                raise pa.ArrowInvalid("a column lacks rows")
            offsets, codes, names = _items(cells.get("items"), size)
            segments = {name: _segment(cells[name]) for name in self._segments}
        filled = {name: column for name, column in cells.items() if column.null_count < size}
        values, quantities = (
            line_values.flattened(filled[name], np.diff(offsets)) if name in filled else None
            for name in (LINE_VALUES, LINE_QUANTITIES)
        )
        baskets = Baskets(
            offsets,
            codes,
            names,
            _numbers(cells["time"]) if "time" in cells else None,
            cells.get("id"),
            self._labels,
            {name: segment for name, segment in segments.items() if len(segment.values)},
            values,
            customers=filled.get(CUSTOMER),
            quantities=quantities,
            source_lines=filled.get(SOURCE_LINES),
        )
        if not is_nfc(names):
            baskets = migrate_baskets(baskets)
        if "seq" in cells:
            numbers = _numbers(cells["seq"])
        else:
            numbers = np.arange(size) + (self._file.start + self.bounds[number])
        return Chunk(numbers, baskets, _provenance(cells, size))


def _numbers(column: pa.Array) -> Int64s:
    return writable(as_numpy(column.cast(pa.int64())), np.int64)


def _provenance(cells: dict[str, pa.Array], size: int) -> Provenance:
    if MARK not in cells:
        return Provenance.of_marks(np.full(size, ANY_MARK))
    marks = pc.coalesce(cells[MARK], cells["time"].cast(pa.int64()))
    places = cells[PLACE].fill_null(0)
    return Provenance(as_numpy(marks), _segment(cells[IMPORT]), as_numpy(places))


def _may_hold(group: pq.RowGroupMetaData, since: int | None, until: int | None) -> bool:
    if since is None and until is None:
        return True
    times = group.column(_TIME_COLUMN).statistics
    return (since is None or times.max_raw >= since) and (until is None or times.min_raw < until)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _items(lists: pa.ListArray | None, size: int) -> tuple[Int64s, Int32s, pa.StringArray]:
    """The items were clean when they were written, and their pages have checksums."""
    if lists is None:
        return np.zeros(size + 1, np.int64), np.empty(0, np.int32), string_array([])
    items = lists.values
    codes = writable(as_numpy(items.indices), np.int32)
    if len(codes) and codes.view(np.uint32).max() >= len(items.dictionary):
        raise pa.ArrowInvalid("an item has no name")
    return as_numpy(lists.offsets).astype(np.int64), codes, items.dictionary


def _segment(cells: pa.DictionaryArray) -> Segment:
    codes = cells.indices.fill_null(-1) if cells.null_count else cells.indices
    return Segment(writable(as_numpy(codes), np.int32), cells.dictionary)


class Horizon(NamedTuple):
    """Where in the rotated files a window begins."""

    start: int
    """The sequence number at which the first file to read starts."""
    skipped: int
    """The baskets before the first to read."""
    clock: int | None
    """None of those is later than this."""


def find_horizon(position: WindowPosition, index: FileIndex, most: float = math.inf) -> Horizon:
    """Return the latest start that leaves a negligible weight unread, if the files reach it.

    Files that end over `most` baskets back are left unread too.
    """
    best = Horizon(index.start, index.expired, index.expired_clock)
    for file in index.files:
        end = best.skipped + file.baskets
        is_beyond = position.is_beyond_horizon(end, file.clock) or position.end - end > most
        if end <= position.end and is_beyond:
            best = Horizon(file.end, end, file.clock)
            continue
        if position.decay is not None:
            reach = math.log(NEGLIGIBLE_WEIGHT * position.decay) / math.log1p(-position.decay)
            if (more := position.end - math.ceil(reach) - best.skipped) > 0:
                best = Horizon(best.start, best.skipped + min(more, file.baskets), file.clock)
        break
    return best
