"""Result tables as CSV and JSON. Columns hold numbers, text, truth values, lists or objects."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fim_core.baskets.arrow import string_array, text_offsets
from fim_core.choices import Format

# Rendered at a time, which keeps each text column far below Arrow's 2 GiB.
_BATCH_ROWS = 1 << 16


def to_csv(table: pa.Table, *, header: bool = True) -> bytes:
    """Return CSV. A list is one cell, in JSON; no text can become a formula."""
    cells = pa.schema(
        field.with_type(pa.string()) if pa.types.is_nested(field.type) else field
        for field in table.schema
    )
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=header)
    with pyarrow.csv.CSVWriter(sink, cells, write_options=options) as writer:
        for batch in table.to_batches(_BATCH_ROWS):
            writer.write(pa.RecordBatch.from_arrays(list(map(_cells, batch.columns)), schema=cells))
    return bytes(sink.getvalue())


def to_jsonl(table: pa.Table) -> bytes:
    """Return a line with a JSON object for each row."""
    return b"".join(text_of(json_objects(batch, "\n")) for batch in table.to_batches(_BATCH_ROWS))


def in_pieces(
    tables: Iterable[pa.Table],
    format: Format,
    metadata: Mapping[bytes, bytes] = {},
) -> Iterator[bytes]:
    """Yield one file of all the tables, a table at a time. Only Parquet keeps `metadata`."""
    if format == "csv":
        yield from (to_csv(table, header=not number) for number, table in enumerate(tables))
    elif format == "jsonl":
        yield from map(to_jsonl, tables)
    elif format == "json":
        yield b"["
        for number, table in enumerate(filter(len, tables)):
            if number:
                yield b",\n"
            yield to_jsonl(table)[:-1].replace(b"\n", b",\n")
        yield b"]\n"
    else:
        yield from _parquet_pieces(iter(tables), metadata)


def _parquet_pieces(tables: Iterator[pa.Table], metadata: Mapping[bytes, bytes]) -> Iterator[bytes]:
    import pyarrow.parquet as pq

    first, sink = next(tables), io.BytesIO()
    with pq.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            yield sink.getvalue()
            sink.truncate(sink.seek(0))  # Arrow keeps its own count of the bytes written.
        writer.add_key_value_metadata(metadata)
    yield sink.getvalue()


def json_objects(batch: pa.RecordBatch, end: str = "") -> pa.StringArray:
    """Return each row as a JSON object, followed by `end`."""
    parts: list[str | pa.Array] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        parts += [f"{',' if parts else '{'}{_quoted(name)}:", json_values(column)]
    return join(*parts, "}" + end)


def json_values(values: pa.Array) -> pa.StringArray:
    """Return each value as JSON. Infinity and NaN, which JSON lacks, become null."""
    if pa.types.is_list(values.type):
        offsets = pc.subtract(values.offsets, values.offsets[0])
        lists = pa.ListArray.from_arrays(offsets, json_values(values.flatten()))
        texts = join("[", join_lists(lists), "]")
    elif pa.types.is_nested(values.type):
        objects = values.to_pylist(maps_as_pydicts="strict")
        texts = string_array(msgspec.json.encode(each).decode() for each in objects)
    elif pa.types.is_string(values.type):
        texts = _json_strings(values)
    else:
        texts = values.cast(pa.string())
        if pa.types.is_floating(values.type):
            texts = pc.if_else(pc.is_finite(values), texts, _scalar("null"))
    return pc.coalesce(texts, _scalar("null")) if texts.null_count else texts


def join(*parts: str | pa.Array) -> pa.StringArray:
    """Concatenate text row by row; a `str` is the same in every row."""
    arguments = [_scalar(part) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def join_lists(lists: pa.ListArray) -> pa.StringArray:
    """Join the texts in each list with commas."""
    return pc.binary_join(lists, _scalar(","))


def text_of(texts: pa.StringArray) -> memoryview:
    """Return all of `texts`, end to end, without a copy."""
    bounds = text_offsets(texts)
    return memoryview(texts.buffers()[2])[bounds[0] : bounds[-1]]


def _json_strings(texts: pa.StringArray) -> pa.StringArray:
    distinct = texts.dictionary_encode()
    text = np.frombuffer(text_of(distinct.dictionary), np.uint8)
    # Escaping takes a Python call for each text, and few tables need it.
    if ((text < ord(" ")) | (text == ord('"')) | (text == ord("\\"))).any():
        quoted = string_array(map(_quoted, distinct.dictionary.to_pylist()))
    else:
        quoted = join('"', distinct.dictionary, '"')
    return quoted.take(distinct.indices)


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return json_values(column)
    if pa.types.is_string(column.type):
        # Spreadsheets run a cell that starts like this, even a quoted one, unless it starts with '.
        return pc.replace_substring_regex(column, r"^(\s*[=+\-@]|[\t\r])", r"'\1")
    return column


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _scalar(text: str) -> pa.Scalar:
    return string_array([text])[0]
