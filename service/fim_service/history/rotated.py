"""A rotated file: one range of the journal as Parquet, which says in its footer what it holds."""

import re
import secrets
import time
from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from fim_core.baskets import line_values
from fim_core.baskets.arrow import as_arrow, with_nulls
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import ImportRecord, Provenance, sum_imports
from fim_core.baskets.ragged import list_array
from fim_core.io.formats.parquet import FORMAT_KEY, LABELS_KEY, LINE_VALUES, ROTATED_FORMAT
from fim_core.parsing.segment_names import BASKET_COLUMNS, ORIGIN_COLUMNS
from fim_service.history.folder import Folder
from fim_service.store.base import check_format
from fim_service.store.history import RotatedFile
from fim_service.store.records import FileRanges, Head

ROW_GROUP_BASKETS = 50_000

_TIME = pa.timestamp("ms", "UTC")
ITEMS_LEAF = "items.list.element"
_ORIGIN_TYPES = (pa.int64(), pa.string(), pa.int64())
_TYPES = (
    pa.int64(),
    _TIME,
    pa.string(),
    pa.list_(pa.string()),
    *_ORIGIN_TYPES,
    line_values.VALUE_LISTS,
)
MARK, IMPORT, PLACE = ORIGIN_COLUMNS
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
        self._imports: list[Mapping[str, ImportRecord]] = []
        self._labels: dict[str, str] = {}
        self._label_bytes = 0
        self._times: list[int] = []
        self._buffer = pa.BufferOutputStream()
        # A stream's segments only grow, so each file has all the columns of those before it.
        segments = ((name, pa.string()) for name in head.segments)
        self._writer = pq.ParquetWriter(
            self._buffer,
            pa.schema([*zip(BASKET_COLUMNS, _TYPES, strict=True), *segments]),
            compression="zstd",
            use_dictionary=[ITEMS_LEAF, IMPORT, f"{LINE_VALUES}.list.element", *head.segments],
            column_encoding=dict.fromkeys(["seq", "time", PLACE], "DELTA_BINARY_PACKED"),
            write_statistics=["seq", "time"],
            write_page_checksum=True,
            store_schema=False,
        )

    def add(
        self,
        baskets: Baskets,
        provenance: Provenance | None = None,
        imports: Mapping[str, ImportRecord] | None = None,
    ) -> None:
        assert baskets.times is not None
        provenance = provenance or Provenance.of_marks(baskets.times)
        self._imports.append(imports or {})
        assert baskets.segments.keys() <= set(self._head.segments)
        blanks = pa.nulls(len(baskets), pa.string())
        ids = blanks if baskets.ids is None else baskets.ids
        offsets, in_order = baskets.offsets, baskets.sorted_by_name()
        values = pa.nulls(len(baskets), line_values.VALUE_LISTS)
        if in_order.values is not None:
            values = line_values.as_lists(offsets, in_order.values)
        segments = map(baskets.segments.get, self._head.segments)
        columns = [
            as_arrow(np.arange(self.end, self.end + len(baskets))),
            as_arrow(baskets.times).cast(_TIME),
            ids,
            list_array(offsets, in_order.names.take(as_arrow(in_order.codes))),
            with_nulls(provenance.marks, provenance.marks == baskets.times),
            provenance.files.to_arrow(),
            with_nulls(provenance.places, provenance.files.codes < 0),
            values,
            *(blanks if segment is None else segment.to_arrow() for segment in segments),
        ]
        self._writer.write_table(pa.Table.from_arrays(columns, schema=self._writer.schema))
        if len(baskets):
            self._times += [int(baskets.times.min()), int(baskets.times.max())]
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
        period = min(self._times, default=None), max(self._times, default=None)
        file = RotatedFile(
            name, self._start, self.end, *about, *period, imports=sum_imports(self._imports)
        )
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
        return msgspec.json.decode(
            checked_footer(pq.ParquetFile(source), name)[_SEAL_KEY], type=Seal
        )


def checked_footer(parquet: pq.ParquetFile, name: str) -> dict[bytes, bytes]:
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
