"""Takes a table through the stages infer, parse and clean."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.errors import Answer, Question
from fim_core.io import identity, remarks
from fim_core.io.aliases import named
from fim_core.io.cells import Columns, columns_of, mask, refuse_rounded, size_of
from fim_core.io.clean import Lines, clean
from fim_core.io.first_rows import spread
from fim_core.io.infer import infer
from fim_core.io.infer.sample import Sample
from fim_core.io.joins import Join
from fim_core.io.options import ReadSettings
from fim_core.io.parts import Part
from fim_core.io.report import BAD_ROWS_TO_STOP_AT_ONCE, ReadReport
from fim_core.io.row_filter import RowFilter
from fim_core.io.runs import KEYLESS, join_neighbours
from fim_core.io.schema import Money, TableSchema
from fim_core.io.table import Chunk, Job, Request, Table, naming
from fim_core.native.arrays import Bools
from fim_core.native.threads import in_parallel

_MOST_THREADS = 8


class _Cleaned(NamedTuple):
    chunk: Chunk
    rows: RowFilter
    lines: Lines
    part: Part


def read_table(
    table: Table, settings: ReadSettings, joins: Sequence[Join], report: ReadReport
) -> Iterator[Part]:
    """Yield the baskets of neighbouring rows, with their first rows as their places."""
    if (is_header := _is_header(columns_of(table.sample))).any():
        table = table._replace(sample=table.sample.take(as_arrow(np.flatnonzero(~is_header))))
    with naming(table.name):
        sample = _joined_sample(table, settings, joins)
        schema = _with_stored(infer(sample), table, settings)
    _describe(sample, schema, report)
    wanted = dict.fromkeys([*schema.columns, *(each.key for each in joins)])
    own = [name for name in wanted if name not in sample.joined]
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    is_ragged = schema.form == "cells" and len(schema.items) > 1
    jobs = report.to_read(table.jobs(Request(own, bool(schema.keys), is_ragged)))
    parsed = in_parallel((partial(_parse, job) for job in jobs), threads)
    chunks = _completed(parsed, schema, joins, wanted)
    rows_before = 0
    cleaning = (partial(_clean, table.name, chunk, schema, settings) for chunk in chunks)
    for cleaned in in_parallel(cleaning, threads):
        _account(cleaned, schema, report)
        asked = [name for name, it in schema.segments.items() if it in sample.mentioned]
        baskets = report.segments.admit(cleaned.part.baskets, table.name, asked, table.segments)
        yield Part(baskets, cleaned.part.places + rows_before, cleaned.part.times)
        rows_before += len(cleaned.rows.kept)


def _parse(job: Job) -> Chunk:
    chunk = job()
    return chunk.without(_is_header(chunk.columns), remarks.HEADERS)


def _is_header(columns: Columns) -> Bools:
    """Files that were put end to end repeat their header, perhaps after a byte-order mark."""
    # A column that goes by its number may well hold that number.
    names = [name for name in columns if not (name.isdigit() or named([name], "row_number"))][:2]
    is_header = np.full(size_of(columns), bool(names))
    for name in names:
        cells = columns[name]
        if cells.type != pa.string() or not (is_header & mask(pc.ends_with(cells, name))).any():
            return np.zeros_like(is_header)
        is_header &= mask(pc.equal(pc.utf8_ltrim(cells, "\ufeff "), string_array([name])[0]))
    return is_header


def _describe(sample: Sample, schema: TableSchema, report: ReadReport) -> None:
    file, table = report.files[-1], sample.table
    file.schema, file.lacks = schema, table.lacks
    file.how = f"; {schema.describe(sample.settings.with_times)}{file.how}"
    file.tally[remarks.HEADING] = table.heading_lines
    schemas = [schema, replace(schema, keys=schema.keys[1:])] if schema.counts_within else [schema]
    file.selections = [identity.of_table(each, sample.names, sample.options) for each in schemas]
    report.titles.labels.update(table.labels)
    if schema.form == "flags":
        report.unmatched.see_items(string_array(sample.names))


def _joined_sample(table: Table, settings: ReadSettings, joins: Sequence[Join]) -> Sample:
    """A table may be joined by a column that an earlier one has added."""
    own, added, foreign = columns_of(table.sample), Columns(), list[str]()
    for join in joins:
        added |= (its := join.begin(own | added))
        if not named([join.key], "order"):
            foreign += its
    return Sample(table, settings, added, foreign)


def _with_stored(schema: TableSchema, table: Table, settings: ReadSettings) -> TableSchema:
    """Add a rotated file's own segments and values, unless they are there under some name."""
    if not settings.with_details:
        return schema
    taken = {text.casefold() for pair in schema.segments.items() for text in pair}
    more = {name: name for name in table.segments if name.casefold() not in taken}
    money = schema.money or (Money(table.values, True) if table.values else None)
    return replace(schema, segments={**schema.segments, **more}, money=money)


def _completed(
    chunks: Iterable[Chunk], schema: TableSchema, joins: Sequence[Join], wanted: Container[str]
) -> Iterator[Chunk]:
    """Add the joined columns, and fill those that only an order's first row has."""
    row_before = None
    for chunk in chunks:
        columns = chunk.columns
        for join in joins:
            columns = columns | join.look_up(columns, wanted)
        if size_of(columns) and (schema.on_first_rows or schema.fills_down):
            columns = spread(columns, schema, row_before)
            row_before = {name: cells[-1:] for name, cells in columns.items()}
        yield chunk._replace(columns=columns)


def _clean(file: str, chunk: Chunk, schema: TableSchema, settings: ReadSettings) -> _Cleaned:
    rows = RowFilter(chunk.columns)
    with naming(file):
        if schema.form == "cells":
            answers = [Answer({"item_column": schema.label})] if schema.label else []
            for name in schema.items:
                refuse_rounded(rows.columns[name], name, *answers)
        lines = clean(rows, schema, settings.options)
        items = lines.items if settings.with_details else lines.items.select()
        return _Cleaned(chunk, rows, lines, join_neighbours(rows, items, schema, settings))


def _account(cleaned: _Cleaned, schema: TableSchema, report: ReadReport) -> None:
    (chunk, rows, lines, _), file = cleaned, report.files[-1]
    file.rows += len(rows.kept) + len(chunk.bad)
    file.tally += rows.tally + Counter(chunk.tally)
    for place, reason in chunk.bad:
        file.reject(place, Question(reason))
    bad = {row: it for it in rows.problems for row in it.rows[:BAD_ROWS_TO_STOP_AT_ONCE].tolist()}
    for row, (_, column, why) in sorted(bad.items()):
        value = rows.columns[column][row].as_py()
        cell = "" if value is None else str(value).strip()[:40]
        cause = why.cause if why.cause == KEYLESS else f"holds {cell!r}, which {why.cause}"
        file.reject(chunk.place(row), Question(f"the column {column!r} {cause}", why.answers))
    file.tally[remarks.BAD_ROWS] += sum(len(each.rows) for each in rows.problems) - len(bad)
    file.keyless_rows += sum(len(it.rows) for it in rows.problems if it.why.cause == KEYLESS)
    report.currencies.update(rows.currencies)
    report.titles.uncoded.update(lines.stand_ins)
    if schema.label:
        report.titles.add(lines.items, lines.is_titled, rows.columns[schema.label])
    for column, values in rows.values_seen.items():
        report.unmatched.see_values(column, values)
