"""A rotated file: one range of the journal as Parquet, which says in its footer what it holds."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from fim_core.data.baskets import Baskets
from fim_core.data.columns import as_arrow, as_numpy
from fim_core.native.arrays import writable
from fim_core.reading.parquet import FORMAT_KEY, LABELS_KEY, ROTATED_FORMAT
from fim_service.history.folder import Folder
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import check_format
from fim_service.store.history import RotatedFile
from fim_service.store.records import FileRanges, Head

ROW_GROUP_BASKETS = 50_000

_TIME = pa.timestamp("ms", "UTC")
_SCHEMA = pa.schema(
    {"seq": pa.int64(), "time": _TIME, "id": pa.string(), "items": pa.list_(pa.string())}
)
_NAME = re.compile(r"baskets-(\d+)-(\d+)-[0-9a-f]+\.parquet")
# Arrow reads no footer over 100 MB. The items that come first are the likeliest to be frequent.
_LABEL_BYTES = 16 << 20
_SEAL_KEY, _CHECKSUM_KEY = b"fim.seal", b"fim.checksum"


class Seal(msgspec.Struct, frozen=True):
    """All that is needed to go on from the end of a file when the store is lost."""

    file: RotatedFile
    head: Head
    published: FileRanges


class RotatedFileBuilder:
    """Builds the file for the baskets from `start` up to `head`, in memory."""

    def __init__(self, start: int, head: Head, published: FileRanges) -> None:
        self.end = self._start = start
        self._head = head
        self._published = published
        self._ids = 0
        self._labels: dict[str, str] = {}
        self._label_bytes = 0
        self._buffer = pa.BufferOutputStream()
        self._writer = pq.ParquetWriter(
            self._buffer,
            _SCHEMA,
            compression="zstd",
            use_dictionary=["items.list.element"],
            column_encoding=dict.fromkeys(["seq", "time"], "DELTA_BINARY_PACKED"),
            write_statistics=["seq", "time"],
            write_page_checksum=True,
            store_schema=False,
        )

    def add(self, baskets: Baskets) -> None:
        assert baskets.times is not None
        ids = pa.nulls(len(baskets), pa.string()) if baskets.ids is None else baskets.ids
        numbers = as_arrow(np.arange(self.end, self.end + len(baskets)))
        columns = [numbers, as_arrow(baskets.times).cast(_TIME), ids, baskets.to_arrow()]
        self._writer.write_table(pa.Table.from_arrays(columns, schema=_SCHEMA))
        self.end += len(baskets)
        self._ids += len(ids) - ids.null_count
        for item, label in baskets.labels.items():
            if self._label_bytes < _LABEL_BYTES and self._labels.get(item) != label:
                self._labels[item] = label
                self._label_bytes += len(msgspec.json.encode((item, label)))

    def finish(self) -> tuple[RotatedFile, pa.Buffer]:
        head = self._head
        name = f"baskets-{self._start:012}-{self.end:012}-{secrets.token_hex(4)}.parquet"
        about = self._ids, head.clock or 0, head.bytes_appended, time.time()
        file = RotatedFile(name, self._start, self.end, *about)
        footer = {
            FORMAT_KEY: b"%d" % ROTATED_FORMAT,
            _SEAL_KEY: msgspec.json.encode(Seal(file, head, self._published)),
            LABELS_KEY: msgspec.json.encode(self._labels),
        }
        self._writer.add_key_value_metadata(footer | {_CHECKSUM_KEY: _checksum(footer)})
        self._writer.close()
        return file, self._buffer.getvalue()


def range_of(name: str) -> range | None:
    """Return the sequence numbers that a rotated file's name promises, if it is one."""
    match = _NAME.fullmatch(name)
    return range(int(match[1]), int(match[2])) if match else None


def read_seal(folder: Folder, name: str) -> Seal:
    with folder.open(name) as source:
        return msgspec.json.decode(_footer(pq.ParquetFile(source), name)[_SEAL_KEY], type=Seal)


def read_ids(folder: Folder, file: RotatedFile) -> list[str]:
    with folder.open(file.name) as source:
        ids = pq.ParquetFile(source, page_checksum_verification=True).read(["id"])["id"]
        return list(ids.drop_null().to_pylist())


def read_range(
    folder: Folder, files: Sequence[RotatedFile], start: int, end: int
) -> Iterator[Baskets]:
    """Yield the baskets numbered from `start` up to `end` that `files` hold, without their ids."""
    for file in files:
        if file.start < end and start < file.end:
            yield from _read_file(folder, file, start, end)


def _read_file(folder: Folder, file: RotatedFile, start: int, end: int) -> Iterator[Baskets]:
    with folder.open(file.name) as source:
        parquet = pq.ParquetFile(
            source, read_dictionary=["items.list.element"], page_checksum_verification=True
        )
        labels = msgspec.json.decode(_footer(parquet, file.name)[LABELS_KEY])
        if parquet.metadata.num_rows != file.end - file.start:
            raise UnavailableError(f"History at {folder}: {file.name} has been changed")
        group_end = file.start
        for group in range(parquet.num_row_groups):
            first, group_end = group_end, group_end + parquet.metadata.row_group(group).num_rows
            if first < end and start < group_end:
                table = parquet.read_row_group(group, ["time", "items"], use_threads=False)
                times = as_numpy(table["time"].combine_chunks().cast(pa.int64()))
                baskets = Baskets.from_arrow(
                    table["items"], writable(times, np.int64), None, labels
                )
                yield baskets[max(start - first, 0) : end - first]


def _footer(parquet: pq.ParquetFile, name: str) -> dict[bytes, bytes]:
    footer: dict[bytes, bytes] = parquet.metadata.metadata or {}
    version = footer.get(FORMAT_KEY, b"")
    if version.isdigit():
        check_format(f"The rotated file {name}", int(version), ROTATED_FORMAT)
    if footer.get(_CHECKSUM_KEY) != _checksum(footer):
        raise pa.ArrowInvalid("its footer's checksum is wrong")
    return footer


def _checksum(footer: dict[bytes, bytes]) -> bytes:
    """Parquet has checksums for its pages only."""
    values = (footer.get(key, b"") for key in (FORMAT_KEY, _SEAL_KEY, LABELS_KEY))
    return xxh3_64_hexdigest(b"".join(values)).encode()
