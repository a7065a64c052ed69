"""Files of JSON messages: a basket each, a page of baskets each, or a line of a basket each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_texts
from fim_core.errors import Question
from fim_core.io import identity, remarks
from fim_core.io.dates import BLANK
from fim_core.io.formats.json import JsonMessages, in_batches
from fim_core.io.messages.batch import (
    MISSING,
    ORPHAN_CHANGES,
    OTHER_EVENTS,
    REMOVALS,
    RETURNED_LINES,
    RETURNS,
    TOMBSTONES,
    TOO_MANY_SEGMENTS,
    WHERE,
    WHOLESALE,
    Batch,
    Line,
)
from fim_core.io.messages.decoder import Decoder
from fim_core.io.messages.groups import join_lines, to_baskets
from fim_core.io.options import ReadSettings
from fim_core.io.parts import FILE_SHIFT, Part, SpillPartitions
from fim_core.io.remarks import Remark
from fim_core.io.report import ReadReport
from fim_core.io.stores import store_of
from fim_core.native.arrays import Int64s

_REMARKS = {
    WHERE: Remark("`where=` left out {}", "message"),
    RETURNS: Remark("dropped {} with only returns", "message"),
    RETURNED_LINES: Remark("dropped {} with a quantity of 0 or less", "line"),
    WHOLESALE: remarks.WHOLESALE,
    REMOVALS: Remark("applied {}", "delete"),
    TOMBSTONES: Remark("skipped {}", "tombstone"),
    OTHER_EVENTS: Remark("skipped {} about no row", "event"),
    ORPHAN_CHANGES: Remark("skipped {} to orders from before the first message", "change"),
    TOO_MANY_SEGMENTS: Remark("dropped {} of segments past the limit", "value"),
}
_PARTITIONS = 256
_BYTES_A_LINE = 400
_Placed: TypeAlias = list[tuple[int, Line]]
"""Lines, each after its place among all that were read."""


class LineGroups:
    """Holds lines until all are read, since a delete may come files after its line.

    Past `memory`, they are dealt onto the disk by their group's hash.
    """

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._held: _Placed = []
        self._spilled = SpillPartitions[_Placed]()

    def add(self, lines: Sequence[Line], first_place: int) -> None:
        self._held += enumerate(lines, first_place)
        if len(self._held) * _BYTES_A_LINE > self._memory:
            self._spill()

    def joined(self, settings: ReadSettings, report: ReadReport) -> Iterator[Part]:
        """Yield the baskets, each at the place of its first line."""
        if self._spilled:
            self._spill()
        for lines in map(chain.from_iterable, self._spilled) if self._spilled else [self._held]:
            groups = _by_order(lines, report)
            if orders := {place: it for place, its in groups if (it := join_lines(its))}:
                baskets = to_baskets(list(orders.values()), report.segments.names)
                yield _part(baskets, np.array(list(orders)), settings, report)

    def _spill(self) -> None:
        held, self._held = self._held, []
        hashes = hash_texts(string_array(line.group for _, line in held))
        self._spilled.deal(lambda rows: [held[row] for row in rows], hashes % _PARTITIONS)


def _by_order(
    lines: Iterable[tuple[int, Line]], report: ReadReport
) -> list[tuple[int, list[Line]]]:
    """Return each order's first place, and its lines. Two stores' orders are apart."""
    by_id: defaultdict[str, dict[str, tuple[int, list[Line]]]] = defaultdict(dict)
    for place, line in lines:
        stores, store = by_id[line.group], store_of(line.segments)
        if stores and not store:
            store = next(iter(stores))
        if "" in stores:
            stores[store] = stores.pop("")
        if store in stores or not line.is_change:
            stores.setdefault(store, (place, []))[1].append(line)
        elif not line.is_replaced:
            report.tally[_REMARKS[ORPHAN_CHANGES]] += 1
    return [order for stores in by_id.values() for order in stores.values()]


def read_messages(
    opened: JsonMessages, settings: ReadSettings, groups: LineGroups, report: ReadReport
) -> Iterator[Part]:
    options, file = settings.options, report.files[-1]
    how = f", from JSON messages with items at {options.items_path or 'items'}"
    if options.baskets_path:
        how += f" in each of {options.baskets_path}"
    if options.group_by:
        how += f", grouped by {' and '.join(options.group_by)}"
    file.how, file.selections = how + file.how, [identity.of_messages(options)]
    decoder = Decoder(options, limit_pages=False)
    for messages in report.to_read(in_batches(opened.messages, settings.chunk_bytes // 4)):
        numbers, raws = zip(*messages, strict=True)
        batch, before = decoder.decode(raws, BLANK, report.segments.names.names), file.rows
        file.rows += len(batch.baskets) + len(batch.lines) + len(batch.misses)
        _account(batch, numbers, report)
        for line in batch.lines if options.separate_files else ():
            line.group = f"{file.name.encode(errors='replace').decode()}|{line.group}"
        groups.add(batch.lines, (len(report.files) - 1 << FILE_SHIFT) + before + len(batch.baskets))
        yield _part(batch.baskets, before + np.arange(len(batch.baskets)), settings, report)


def _account(batch: Batch, line_numbers: Sequence[int], report: ReadReport) -> None:
    file = report.files[-1]
    for miss in batch.misses:
        if miss.is_rejected:
            file.reject(f"line {line_numbers[miss.row]:,}", Question(miss.reason))
    for key, count in batch.tally.items():
        missing = Remark(f"{{}} lacked {key.removeprefix(MISSING)}", "message")
        file.tally[_REMARKS.get(key, missing)] += count
    for name, values in batch.values_seen.items():
        report.unmatched.see_values(name, values)
    report.titles.uncoded.update(batch.stand_ins)
    report.currencies.update(batch.currencies)


def _part(baskets: Baskets, places: Int64s, settings: ReadSettings, report: ReadReport) -> Part:
    report.titles.labels.update(baskets.labels)
    if not settings.with_details:
        return Part(baskets.select("ids", "customers"), places)
    assert baskets.times is not None
    times = np.column_stack([baskets.times] * 2)
    asked = [name for name, _ in settings.options.paths("segment_path")]
    baskets = report.segments.admit(baskets, report.files[-1].name, asked)
    return Part(replace(baskets, times=None), places, times)
