"""Parquet files of baskets, the service's rotated files among them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fim_core.baskets.arrow import as_arrow
from fim_core.errors import InputError
from fim_core.messages.segment_names import BASKET_COLUMNS, ORIGIN_COLUMNS
from fim_core.parsing.spelling import normal_keys
from fim_core.reading.base import Context, TableFile
from fim_core.reading.column_names import plain
from fim_core.reading.details import Details
from fim_core.reading.parts import Part
from fim_core.reading.retracted import retracted_from
from fim_core.reading.rows import Rows
from fim_core.reading.shape import Shape
from fim_core.reading.text import cannot_read

ROTATED_FORMAT = 2
"""Format 1 ends with the items. In format 2, each column after `LINE_VALUES` is a segment."""
FORMAT_KEY, LABELS_KEY = b"fim.format", b"fim.labels"
LINE_VALUES = BASKET_COLUMNS[-1]

_SAMPLE_ROWS = 4_096
_VALUE_BYTES = 8
_BUFFER_BYTES = 1 << 20
# Arrow cannot find a column with a NUL in its name, and raises KeyError.
_FAULTS = (OSError, UnicodeError, KeyError, pa.ArrowException, msgspec.DecodeError)


class ParquetFile(TableFile):
    def __init__(self, path: Path, file: pq.ParquetFile, context: Context) -> None:
        super().__init__(str(path), context)
        self._file, self.labels = file, _labels(file)
        self._retracted = np.empty(0, np.int64)
        """Their rows in the file."""
        if file.metadata.num_rows:
            if (first := next(file.iter_batches(_SAMPLE_ROWS), None)) is None:
                raise InputError("the rows that its footer lists are missing")
            first.validate(full=True)
            sample, stored = pa.Table.from_batches([first]), None
            if FORMAT_KEY in (file.metadata.metadata or {}):
                self._retracted = retracted_from(path) - first["seq"][0].as_py()
                sample, stored = self._rotated(sample)
            self._find_shape(sample, context.is_in_order, stored)

    def _rotated(self, sample: pa.Table) -> tuple[pa.Table, Details]:
        """Return a rotated file's details, and the sample without those that no option names.

        Otherwise a segment called `sku` or `order_date` would be taken for the items or the times.
        """
        names, options = sample.column_names, self.options
        segments = segment_columns(names)
        wanted = [each.column for each in options.conditions]
        lacking = [name for name in wanted if plain(name) not in map(plain, names)]
        self.account.lacks = dict.fromkeys(lacking, segments)
        for option, value in options.given().items():
            if option.endswith("_column"):
                wanted += [value] if isinstance(value, str) else value
        mentioned = {plain(text.rpartition("=")[2]) for text in wanted}
        extra = (*ORIGIN_COLUMNS, LINE_VALUES, *segments)
        hidden = [name for name in names if name in extra and plain(name) not in mentioned]
        money = LINE_VALUES if LINE_VALUES in names else None
        stored = Details({name: name for name in segments}, money)
        return self._padded(sample.drop_columns(hidden)), stored

    def _padded(self, table: pa.Table) -> pa.Table:
        """A file from before a segment began has no value in it."""
        for name in self.account.lacks:
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        return table

    def parts(self) -> Iterator[Part]:
        if not self._file.metadata.num_rows:
            return
        for rows in self._rows():
            yield self._accept(rows, lambda row: f"row {self._rows_before + row + 1:,}")

    def _rows(self) -> Iterator[Rows]:
        with _naming(self.account.name):
            start = 0
            for batch in _batches(self._file, self.shape, self.context.chunk_bytes):
                batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
                rows, start = np.arange(start, start + len(batch)), start + len(batch)
                if (is_retracted := np.isin(rows, self._retracted)).any():
                    batch = batch.take(as_arrow(np.flatnonzero(~is_retracted)))
                yield self._next_rows(self._padded(pa.table(batch)))


@contextmanager
def open_parquet(
    path: Path, context: Context, on_bytes: Callable[[bytes], object] | None
) -> Iterator[ParquetFile]:
    with ExitStack() as opened:
        with _naming(path):
            source = opened.enter_context(pa.OSFile(str(path)))  # A path could be taken for a URL.
            while on_bytes and (block := source.read(_BUFFER_BYTES)):
                on_bytes(block)
            metadata = pq.read_metadata(source)
            items = [leaf.path for leaf in metadata.schema if leaf.max_repetition_level]
            parquet = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=items,  # Lists' items arrive coded, as they are stored.
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            file = ParquetFile(path, parquet, context)
        yield file


def whole_file(path: Path) -> pa.Table:
    with _naming(path), pa.OSFile(str(path)) as source:
        table = pq.ParquetFile(source, page_checksum_verification=True).read()
        table.validate(full=True)
        return table


@contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise cannot_read(path, error) from error
    except _FAULTS as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from error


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


def _batches(file: pq.ParquetFile, shape: Shape, chunk_bytes: int) -> Iterator[pa.RecordBatch]:
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        values = sum(group.column(column).num_values for column in range(group.num_columns))
        rows = max(1, group.num_rows * chunk_bytes // (_VALUE_BYTES * values + 1))
        yield from file.iter_batches(rows, [number], shape.columns, use_threads=False)
