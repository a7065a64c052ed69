"""Parquet files of baskets, the service's rotated files among them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fim_core.baskets.arrow import as_arrow, as_numpy, string_array
from fim_core.errors import InputError
from fim_core.io.aliases import plain
from fim_core.io.cells import columns_of
from fim_core.io.options import ReadingOptions, ReadSettings
from fim_core.io.table import Chunk, Job, Request, Table, naming, row_place
from fim_core.native.arrays import Int64s
from fim_core.parsing.segment_names import DETAIL_COLUMNS, ORIGIN_COLUMNS
from fim_core.parsing.spelling import normal_keys

ROTATED_FORMAT = 3
"""Format 1 ends with the items. From format 2 on, each column after `LINE_VALUES` is a segment."""
FORMAT_KEY, LABELS_KEY = b"fim.format", b"fim.labels"
CUSTOMER, SOURCE_LINES, LINE_QUANTITIES, LINE_VALUES = DETAIL_COLUMNS

RETRACTED = "_retracted"
"""Beside files of format 2, the folder with the lists of baskets that were taken back."""
# After a store was lost, two files can have the same numbers, so a row names its file too.
RETRACTED_SCHEMA = pa.schema({"file": pa.string(), "seq": pa.int64()})

_SAMPLE_ROWS = 4_096
_VALUE_BYTES = 8
_BUFFER_BYTES = 1 << 20
# Arrow cannot find a column with a NUL in its name, and raises KeyError.
_FAULTS = (OSError, UnicodeError, KeyError, pa.ArrowException, msgspec.DecodeError)


@contextmanager
def open_parquet(
    path: Path, settings: ReadSettings, on_bytes: Callable[[bytes], object] | None = None
) -> Iterator[Table | None]:
    """Yield None for a file without rows."""
    with ExitStack() as opened:
        with naming(path, *_FAULTS):
            source = opened.enter_context(pa.OSFile(str(path)))  # A path could be taken for a URL.
            while on_bytes and (block := source.read(_BUFFER_BYTES)):
                on_bytes(block)
            metadata = pq.read_metadata(source)
            items = [leaf.path for leaf in metadata.schema if leaf.max_repetition_level]
            file = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=items,  # Lists' items arrive coded, as they are stored.
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            labels = _labels(file)
            table = _table(path, file, labels, settings) if metadata.num_rows else None
        yield table


def _table(
    path: Path, file: pq.ParquetFile, labels: dict[str, str], settings: ReadSettings
) -> Table:
    if (first := next(file.iter_batches(_SAMPLE_ROWS), None)) is None:
        raise InputError("the rows that its footer lists are missing")
    first.validate(full=True)
    is_rotated = FORMAT_KEY in (file.metadata.metadata or {})
    retracted = _retracted_from(path) - first["seq"][0].as_py() if is_rotated else np.empty(0)

    def jobs(request: Request) -> Iterator[Job]:
        with naming(path, *_FAULTS):
            start = 0
            for batch in _batches(file, request.columns, settings.chunk_bytes):
                batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
                rows = np.arange(start, start + len(batch))
                if (is_retracted := np.isin(rows, retracted)).any():
                    batch = batch.take(as_arrow(np.flatnonzero(~is_retracted)))
                yield partial(Chunk, columns_of(_padded(batch, table.lacks)), row_place(start))
                start += len(rows)

    table = Table(str(path), pa.Table.from_batches([first]), jobs, labels=labels)
    if is_rotated:
        table = _rotated(table, settings.options)
    return table


def _rotated(table: Table, options: ReadingOptions) -> Table:
    """Take its own columns out of the sample, but for those that an option names.

    Otherwise a segment called `sku` or `order_date` would be taken for the items or the times.
    """
    names = table.sample.column_names
    segments = segment_columns(names)
    mentioned = {plain(it.rpartition("=")[2]) for it in options.columns}
    wanted = (each.column for each in options.conditions)
    lacks = {name: segments for name in wanted if plain(name) not in map(plain, names)}
    extra = (*ORIGIN_COLUMNS, *DETAIL_COLUMNS, *segments)
    hidden = [name for name in names if name in extra and plain(name) not in mentioned]
    sample = _padded(table.sample.drop_columns(hidden), lacks)
    values = LINE_VALUES if LINE_VALUES in names else None
    return table._replace(sample=sample, segments=segments, values=values, lacks=lacks)


def _padded(table: Any, lacking: Iterable[str]) -> Any:
    """A file from before a segment began has no value in it."""
    for name in lacking:
        table = table.append_column(name, pa.nulls(len(table), pa.string()))
    return table


def read_list(source: pa.NativeFile) -> pa.Table:
    return pq.ParquetFile(source, page_checksum_verification=True).read(RETRACTED_SCHEMA.names)


def numbers_in(lists: Iterable[pa.Table], file_name: str) -> Int64s:
    """Return the sequence numbers that the lists take out of one rotated file, ascending."""
    name = string_array([file_name])[0]
    found = (it["seq"].filter(pc.equal(it["file"], name)).combine_chunks() for it in lists)
    return np.unique(np.concatenate([np.empty(0, np.int64), *map(as_numpy, found)]))


def _retracted_from(path: Path) -> Int64s:
    """Return the sequence numbers that no longer count, of the rotated file at this path."""
    lists = []
    for each in (path.parent / RETRACTED).glob("*.parquet"):
        with pa.OSFile(str(each)) as source:
            lists.append(read_list(source))
    return numbers_in(lists, path.name)


def segment_columns(names: list[str]) -> list[str]:
    """Return those of a rotated file's columns that are segments."""
    return names[names.index(LINE_VALUES) + 1 :] if LINE_VALUES in names else []


def _labels(file: pq.ParquetFile) -> dict[str, str]:
    """Return the labels in a rotated file's footer, having checked its version."""
    footer = file.metadata.metadata or {}
    version = footer.get(FORMAT_KEY, b"%d" % ROTATED_FORMAT).decode(errors="replace")
    if version not in map(str, range(1, ROTATED_FORMAT + 1)):
        raise InputError(
            f"it has format version {version}, and the latest known is {ROTATED_FORMAT}"
        )
    return dict(
        normal_keys(msgspec.json.decode(footer.get(LABELS_KEY, b"{}"), type=dict[str, str]))
    )


def _batches(
    file: pq.ParquetFile, columns: list[str], chunk_bytes: int
) -> Iterator[pa.RecordBatch]:
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        values = sum(group.column(column).num_values for column in range(group.num_columns))
        rows = max(1, group.num_rows * chunk_bytes // (_VALUE_BYTES * values + 1))
        yield from file.iter_batches(rows, [number], columns, use_threads=False)
