"""A rotated file: one range of the journal as Parquet, which says in its footer what it holds."""

import re
import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import ceil
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from fim_core.baskets import line_values, ragged
from fim_core.baskets.arrow import as_arrow, with_nulls
from fim_core.baskets.names import labels_of
from fim_core.baskets.provenance import ImportRecord
from fim_core.baskets.ragged import list_array
from fim_core.io.formats.parquet import (
    CUSTOMER,
    FORMAT_KEY,
    LABELS_KEY,
    LINE_QUANTITIES,
    LINE_VALUES,
    ROTATED_FORMAT,
)
from fim_core.parsing.segment_names import BASKET_COLUMNS, ORIGIN_COLUMNS
from fim_service.history.folder import Folder
from fim_service.store.amendments import Tombstone
from fim_service.store.base import check_format
from fim_service.store.chunk import Chunk
from fim_service.store.history import RotatedFile
from fim_service.store.records import Entry, FileRanges, Head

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
    *[pa.string()] * 2,
    *[line_values.VALUE_LISTS] * 2,
)
MARK, IMPORT, PLACE = ORIGIN_COLUMNS
_NAME = re.compile(r"baskets-(\d+)-(\d+)-[0-9a-f]+(?:-r(\d+))?\.parquet")
STAGED = "_revised-"
"""Hides a revision's files until the store has recorded them."""
# Arrow reads no footer over 100 MB. The items that come first are the likeliest to be frequent.
_LABEL_BYTES = 16 << 20
_SEAL_KEY, _CHECKSUM_KEY = b"fim.seal", b"fim.checksum"


class Seal(msgspec.Struct, frozen=True):
    """All that is needed to go on from the end of a file when the store is lost."""

    file: RotatedFile
    head: Head
    published: FileRanges
    tombstones: list[Tombstone] = []

    @classmethod
    def new(cls, start: int, head: Head, published: FileRanges) -> Self:
        """Begin the seal of the file for the baskets from `start` up to `head`."""
        name = file_name(start, head.end, secrets.token_hex(4))
        about = head.clock or 0, head.bytes_appended, time.time()
        return cls(RotatedFile(name, start, head.end, 0, *about), head, published)


class RotatedFileBuilder:
    """Builds a file in memory."""

    def __init__(self, segments: Sequence[str]) -> None:
        """A stream's segments only grow, so each file has all the columns of those before it."""
        self.baskets = self._ids = 0
        self._segments = segments
        self._imports = Counter[str]()
        self._labels: dict[str, str] = {}
        self._label_bytes = 0
        self._times: list[int] = []
        self._numbers: list[int] = []
        self._has_untimed = False
        self._buffer = pa.BufferOutputStream()
        own = zip(BASKET_COLUMNS, _TYPES, strict=True)
        per_line = (f"{name}.list.element" for name in (LINE_QUANTITIES, LINE_VALUES))
        self._writer = pq.ParquetWriter(
            self._buffer,
            pa.schema([*own, *((name, pa.string()) for name in segments)]),
            compression="zstd",
            use_dictionary=[ITEMS_LEAF, IMPORT, CUSTOMER, *per_line, *segments],
            column_encoding=dict.fromkeys(["seq", "time", PLACE], "DELTA_BINARY_PACKED"),
            write_statistics=["seq", "time"],
            write_page_checksum=True,
            store_schema=False,
        )

    @property
    def latest(self) -> int | None:
        return max(self._times, default=None)

    def add(self, chunk: Chunk) -> None:
        if not len(chunk):
            return
        baskets, provenance = chunk.baskets.sorted_by_name(), chunk.provenance
        assert baskets.segments.keys() <= set(self._segments)
        texts, lists = (pa.nulls(len(chunk), it) for it in (pa.string(), line_values.VALUE_LISTS))
        segments = map(baskets.segments.get, self._segments)
        columns = [
            as_arrow(chunk.numbers),
            as_arrow(chunk.times).cast(_TIME),
            texts if baskets.ids is None else baskets.ids,
            list_array(baskets.offsets, baskets.names.take(as_arrow(baskets.codes))),
            with_nulls(provenance.marks, provenance.marks == chunk.times),
            provenance.files.to_arrow(),
            with_nulls(provenance.places, provenance.files.codes < 0),
            *(texts if it is None else it for it in (baskets.customers, baskets.source_lines)),
            *(
                lists if it is None else line_values.as_lists(baskets.offsets, it)
                for it in (baskets.quantities, baskets.values)
            ),
            *(texts if segment is None else segment.to_arrow() for segment in segments),
        ]
        table = pa.Table.from_arrays(columns, schema=self._writer.schema)
        # In equal parts, and none much larger than a row group.
        self._writer.write_table(table, ceil(len(chunk) / max(1, len(chunk) // ROW_GROUP_BASKETS)))
        self._times += [int(chunk.times.min()), int(chunk.times.max())]
        self._numbers += [int(chunk.numbers.min()), int(chunk.numbers.max())]
        self.baskets += len(chunk)
        self._ids += int(np.count_nonzero(chunk.has_id))
        self._has_untimed |= not provenance.is_timed.all()
        self._imports.update(provenance.baskets_by_file())
        _, names = ragged.drop_unused(chunk.baskets.codes, chunk.baskets.names)
        for item, label in labels_of(names, baskets.labels).items():
            if self._label_bytes < _LABEL_BYTES and self._labels.get(item) != label:
                self._labels[item] = label
                self._label_bytes += len(msgspec.json.encode((item, label)))

    def finish(
        self, seal: Seal, imports: Mapping[str, ImportRecord]
    ) -> tuple[RotatedFile, pa.Buffer]:
        """Complete the seal with what the file holds. `imports` gives their names and times."""
        file, numbers = seal.file, self._numbers
        file = replace(
            file,
            ids=self._ids,
            earliest=min(self._times, default=None),
            latest=self.latest,
            retracted=file.end - file.start - self.baskets,
            imports={id: replace(imports[id], baskets=n) for id, n in self._imports.items()},
            numbers=(min(numbers), max(numbers)) if file.revision and numbers else None,
            has_untimed=self._has_untimed,
            tombstones=len(seal.tombstones),
        )
        # A seal outlives the baskets of other files, so it must not hold their ids.
        seal = replace(seal, file=file, head=replace(seal.head, shared_ids={}))
        footer = {
            FORMAT_KEY: b"%d" % ROTATED_FORMAT,
            _SEAL_KEY: msgspec.json.encode(seal),
            LABELS_KEY: msgspec.json.encode(self._labels),
        }
        self._writer.add_key_value_metadata(footer | {_CHECKSUM_KEY: _checksum(footer)})
        self._writer.close()
        return file, self._buffer.getvalue()


def file_name(start: int, end: int, token: str, revision: int = 0) -> str:
    return f"baskets-{start:012}-{end:012}-{token}{f'-r{revision}' if revision else ''}.parquet"


def revision_of(name: str) -> int:
    match = _NAME.fullmatch(name)
    return int(match[3] or 0) if match else 0


def staged_name(name: str) -> str:
    return STAGED + name.removesuffix(".parquet")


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


def row_groups_of(entries: Iterable[Entry]) -> Iterator[Chunk]:
    """Join the journal's entries, which may each have one basket."""
    for _, group in groupby(entries, lambda entry: entry.start // ROW_GROUP_BASKETS):
        yield Chunk.concat([entry.unpack() for entry in group])
