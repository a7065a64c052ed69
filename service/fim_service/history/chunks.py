"""Reading rotated files: only the range, the row groups and the columns that a question needs."""

import math
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fim_core.baskets import line_values
from fim_core.baskets.arrow import as_numpy, is_nfc, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import Provenance
from fim_core.baskets.segments import Segment
from fim_core.io.formats.parquet import (
    LABELS_KEY,
    LINE_VALUES,
    numbers_in,
    read_list,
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
from fim_service.store.history import FileIndex, RotatedFile

ColumnName = Literal["items", "labels", "times", "ids", "segments", "values", "provenance"]
EVERYTHING: tuple[ColumnName, ...] = ("items", "labels", "times", "ids", "segments", "values")
TO_COUNT: tuple[ColumnName, ...] = ("items", "labels", "times")

_TIME_COLUMN = 1


class Chunk(NamedTuple):
    numbers: Int64s
    """The baskets' sequence numbers. Those that were taken back leave gaps."""
    baskets: Baskets
    provenance: Provenance | None = None


def read_chunks(
    folder: Folder,
    files: Sequence[RotatedFile],
    columns: Collection[ColumnName] = EVERYTHING,
    *,
    since: int | None = None,
    until: int | None = None,
    start: int = 0,
    end: int = sys.maxsize,
    threads: int = 1,
) -> Iterator[Chunk]:
    """Yield in order the row groups that may have a time from `since` up to `until`.

    Their baskets with other times come too. Those numbered outside
    `start` to `end` are left out. Without "items" every basket is empty, and has no values.
    With several `threads`, as many row groups are read ahead.
    """
    jobs = (
        job
        for file in files
        if file.start < end and start < file.end and file.may_hold(since, until)
        for job in _File(folder, file, columns).jobs(since, until, start, end)
    )
    if threads == 1:
        return (job() for job in jobs)
    return in_parallel(jobs, threads)


def read_range(
    folder: Folder,
    files: Sequence[RotatedFile],
    start: int,
    end: int,
    columns: Collection[ColumnName] = (*TO_COUNT, "segments", "values"),
) -> Iterator[Baskets]:
    """Yield the baskets numbered from `start` up to `end` that `files` hold."""
    return (it.baskets for it in read_chunks(folder, files, columns, start=start, end=end))


def read_retracted(
    folder: Folder, file: RotatedFile, columns: Collection[ColumnName]
) -> Iterator[Chunk]:
    """Yield the baskets that `read_chunks` passes over."""
    jobs = _File(folder, file, columns, retracted=True).jobs(None, None, file.start, file.end)
    return (job() for job in jobs)


class _File:
    """A file's footer. Each row group is opened anew, so any thread can read it."""

    def __init__(
        self,
        folder: Folder,
        file: RotatedFile,
        columns: Collection[ColumnName],
        retracted: bool = False,
    ) -> None:
        self._folder, self._file, self._gives_retracted = folder, file, retracted
        self._gives_provenance = "provenance" in columns
        with folder.open(file.name) as source:
            parquet = pq.ParquetFile(source)
            labels = checked_footer(parquet, file.name)[LABELS_KEY]
            self._metadata, names = parquet.metadata, parquet.schema_arrow.names
        if self._metadata.num_rows != file.end - file.start:
            raise UnavailableError(f"History at {folder}: {file.name} has been changed")
        self._labels = normal_keys(msgspec.json.decode(labels)) if "labels" in columns else {}
        self._segments = segment_columns(names) if "segments" in columns else []
        self._retracted = numbers_in(map(self._read_list, file.retractions), file.name)
        stored = {"items": "items", "times": "time", "ids": "id"}
        if "items" in columns and LINE_VALUES in names:
            stored["values"] = LINE_VALUES
        self._wanted = [stored[each] for each in stored if each in columns] + self._segments
        self._coded = [ITEMS_LEAF, *self._segments]
        if self._gives_provenance:
            needed = [name for name in ("time", MARK, IMPORT, PLACE) if name in names]
            self._wanted = list(dict.fromkeys(self._wanted + needed))
            if IMPORT in names:
                self._coded.append(IMPORT)

    def _read_list(self, name: str) -> pa.Table:
        with self._folder.open(name) as source:
            return read_list(source)

    def jobs(
        self, since: int | None, until: int | None, start: int, end: int
    ) -> Iterator[Callable[[], Chunk]]:
        after = self._file.start
        for number in range(self._metadata.num_row_groups):
            group = self._metadata.row_group(number)
            first, after = after, after + group.num_rows
            if first < end and start < after and _may_hold(group, since, until):
                yield partial(self._read, number, first, slice(max(start - first, 0), end - first))

    def _read(self, number: int, first: int, rows: slice) -> Chunk:
        size = self._metadata.row_group(number).num_rows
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
        times, values = cells.get("time"), cells.get(LINE_VALUES)
        has_values = values is not None and values.null_count < size
        baskets = Baskets(
            offsets,
            codes,
            names,
            None if times is None else writable(as_numpy(times.cast(pa.int64())), np.int64),
            cells.get("id"),
            self._labels,
            {name: segment for name, segment in segments.items() if len(segment.values)},
            line_values.flattened(values, np.diff(offsets)) if has_values else None,
        )
        if not is_nfc(names):
            baskets = migrate_baskets(baskets)
        numbers = np.arange(first, first + size)[rows]
        baskets = baskets if len(numbers) == size else baskets[rows]
        provenance = _provenance(cells)[rows] if self._gives_provenance else None
        if len(self._retracted) or self._gives_retracted:
            kept = np.isin(numbers, self._retracted, invert=not self._gives_retracted)
            numbers, baskets = numbers[kept], baskets.take(kept)
            if provenance:
                provenance = provenance[kept]
        return Chunk(numbers, baskets, provenance)


def _provenance(cells: dict[str, pa.Array]) -> Provenance:
    times = cells["time"].cast(pa.int64())
    if MARK not in cells:
        return Provenance.unpack(None, as_numpy(times))
    marks, places = pc.coalesce(cells[MARK], times), cells[PLACE].fill_null(0)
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
    """The sequence number of the first basket to read."""
    skipped: int
    """The baskets before it, less those that were taken back."""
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
        if position.decay is not None and not file.retracted:
            reach = math.log(NEGLIGIBLE_WEIGHT * position.decay) / math.log1p(-position.decay)
            if (more := position.end - math.ceil(reach) - best.skipped) > 0:
                best = Horizon(best.start + more, best.skipped + more, file.clock)
        break
    return best
