"""Taking baskets back. Rotated files never change, so a list beside them says which to pass over.

The lists are the truth, and each new term brings the store in line with them. A list only ever
takes baskets away, so it does no harm if a replaced owner writes one, or if two overlap.
"""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from fim_core.baskets.arrow import as_arrow, as_numpy, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import ImportRecord, Provenance
from fim_core.errors import InputError
from fim_core.io.formats.parquet import RETRACTED, RETRACTED_SCHEMA, numbers_in, read_list
from fim_core.native.arrays import Bools
from fim_core.parsing.times import format_time
from fim_core.query.slicer import ScanStats, Slicer
from fim_service.history.chunks import ColumnName, read_chunks
from fim_service.history.folder import Folder
from fim_service.history.rotated import range_of
from fim_service.store.history import FileIndex, RotatedFile
from fim_service.store.records import Entry

_IDS_SHOWN = 5


@dataclass(frozen=True)
class Unwanted:
    """The baskets that pass every test given."""

    ids: tuple[str, ...]
    imports: tuple[str, ...]
    slicer: Slicer

    @property
    def columns(self) -> list[ColumnName]:
        tested: dict[ColumnName, object] = {"ids": self.ids, "provenance": self.imports}
        return ["times", "segments", *(column for column, given in tested.items() if given)]

    def among(self, baskets: Baskets, provenance: Provenance | None, stats: ScanStats) -> Bools:
        rows = self.slicer.rows(baskets, stats)
        if self.ids:
            is_named = np.zeros(len(baskets), np.bool_)
            if baskets.ids is not None:
                found = pc.indices_nonzero(pc.is_in(baskets.ids, string_array(self.ids)))
                is_named[as_numpy(found)] = True
            rows &= is_named
        if self.imports:
            assert provenance
            files = provenance.files.values.to_pylist()
            rows &= np.array([*(file in self.imports for file in files), False])[
                provenance.files.codes
            ]
        stats.baskets += int(np.count_nonzero(rows))
        return rows

    def why_none(self, stats: ScanStats) -> str:
        if self.imports:
            others = "" if self.slicer.is_whole and not self.ids else " and passes the other tests"
            return f"no basket that counts is of this import{others}; see /v1/imports"
        if self.ids:
            return (
                f"no basket that counts has {'this id' if len(self.ids) == 1 else 'these ids'}"
                + ("" if self.slicer.is_whole else " in this slice")
            )
        return self.slicer.why_empty(stats) or ""


def find_imports(wanted: Sequence[str], imports: Mapping[str, ImportRecord]) -> Iterator[str]:
    """Yield ids for ids or file names. One that is neither stays as it is."""
    for text in wanted:
        named = [] if text in imports else [id for id, it in imports.items() if it.name == text]
        if len(named) > 1:
            latest = ((id, format_time(int(imports[id].at) * 1000)) for id in named[-_IDS_SHOWN:])
            listed = ", ".join(f"{id} from {at}" for id, at in latest)
            raise InputError(f"{len(named):,} imports are called {text!r}, so give an id: {listed}")
        yield named[0] if named else text


def find_unwanted(
    folder: Folder, index: FileIndex, unwanted: Unwanted, tail: Iterable[Entry] = ()
) -> tuple[pa.Table, ScanStats]:
    """Return the list of those in rotated files. Those in the journal's `tail` are only counted."""
    stats, tables = ScanStats(), [RETRACTED_SCHEMA.empty_table()]
    since, until = unwanted.slicer.period
    for file in index.files:
        for chunk in read_chunks(folder, [file], unwanted.columns, since=since, until=until):
            numbers = chunk.numbers[unwanted.among(chunk.baskets, chunk.provenance, stats)]
            names = string_array([file.name]).take(as_arrow(np.zeros_like(numbers)))
            tables.append(pa.Table.from_arrays([names, as_arrow(numbers)], schema=RETRACTED_SCHEMA))
    for entry in tail:
        unwanted.among(*entry.unpack(), stats)
    unwanted.slicer.check(stats)
    return pa.concat_tables(tables), stats


def as_file(table: pa.Table) -> tuple[str, pa.Buffer]:
    """Return a new name for a list, and its bytes."""
    buffer = pa.BufferOutputStream()
    options = {"use_dictionary": ["file"], "column_encoding": {"seq": "DELTA_BINARY_PACKED"}}
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True, **options)
    when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return f"{RETRACTED}/{when}-{secrets.token_hex(4)}.parquet", buffer.getvalue()


def apply_retractions(folder: Folder, index: FileIndex) -> FileIndex:
    """Return `index` itself, or a copy that knows of the lists that have come since."""
    names = [name for name in folder.names(RETRACTED) if name.endswith(".parquet")]
    lists = {}
    for name in sorted(set(names) - set(index.retractions)):
        with folder.open(name) as source:
            lists[name] = read_list(source)
    if not lists:
        return index
    naming = {name: set(table["file"].unique().to_pylist()) for name, table in lists.items()}
    files = list(_without_retracted(folder, index, naming))
    more = sum(file.retracted for file in files) - sum(file.retracted for file in index.files)
    # A restore meets lists whose files have expired, and those baskets must not count either.
    for name in set().union(*naming.values()):
        if (held := range_of(name)) and held.stop <= index.start:
            more += len(numbers_in(lists.values(), name))
    retractions = [*index.retractions, *lists]
    return replace(index, files=files, retractions=retractions, retracted=index.retracted + more)


def _recounted(folder: Folder, file: RotatedFile) -> RotatedFile:
    columns, counts = [], Counter[str]()
    for _, baskets, provenance in read_chunks(folder, [file], ["times", "provenance"]):
        assert baskets.times is not None
        assert provenance
        columns.append(baskets.times)
        counts.update(provenance.baskets_by_file())
    times = np.concatenate(columns)
    span = (int(times.min()), int(times.max())) if len(times) else (None, None)
    imports = {id: replace(it, baskets=counts[id]) for id, it in file.imports.items()}
    retracted = file.end - file.start - len(times)
    return replace(file, earliest=span[0], latest=span[1], retracted=retracted, imports=imports)


def _without_retracted(
    folder: Folder, index: FileIndex, naming: dict[str, set[str]]
) -> Iterator[RotatedFile]:
    """The stream's clock goes back too, from the first file that has lost baskets."""
    clock, has_changed = index.expired_clock or 0, False
    for file in index.files:
        if new := [name for name, files in naming.items() if file.name in files]:
            file, has_changed = replace(file, retractions=[*file.retractions, *new]), True
        if new or (has_changed and file.latest is None):
            file = _recounted(folder, file)
        if has_changed:
            file = replace(file, clock=max(clock, file.latest or 0))
        clock = file.clock
        yield file
