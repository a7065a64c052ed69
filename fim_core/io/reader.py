"""The one reader behind `read_baskets`, `mine` and every command that takes files."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from xxhash import xxh3_128

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import labels_of
from fim_core.errors import InputError, Question, ask
from fim_core.io import identity
from fim_core.io.aliases import plain
from fim_core.io.cells import mask
from fim_core.io.conflicts import refuse_restarting_files, refuse_unjoined
from fim_core.io.finish import finished
from fim_core.io.formats.basket_lines import BasketLines, parse_lines, read_basket_lines
from fim_core.io.formats.files import CHUNK_BYTES, OpenFile, is_pipe, list_files, open_file
from fim_core.io.formats.json import JsonMessages
from fim_core.io.formats.sniff import Layout
from fim_core.io.formats.text import FilePath
from fim_core.io.formats.tokens import scan_rows
from fim_core.io.group import OrderPartitions, first_messages, join_orders
from fim_core.io.joins import Join, join_paths, read_joins
from fim_core.io.merging import side_by_side
from fim_core.io.messages.files import LineGroups, read_messages
from fim_core.io.options import ReadingOptions, ReadSettings
from fim_core.io.parts import FILE_SHIFT, Part
from fim_core.io.products import read_labels
from fim_core.io.report import FileReport, ReadReport
from fim_core.io.sort import Timeline
from fim_core.io.table import Table
from fim_core.io.table_stages import read_table
from fim_core.itemsets.export import join
from fim_core.native.arrays import Int64s

# Joining or sorting baskets takes several times their size, and a miner needs room beside it.
_SHARE_OF_MEMORY = 1 / 16
_TRIAL_BYTES = 1 << 20
_MOST_QUESTIONS = 6
_Orders: TypeAlias = dict[tuple[str, ...], OrderPartitions]
"""Baskets with one id are one in all files that have the same keys. Messages have none."""
# For each kind of content: what it has, the options that cannot apply, and those that show that
# other files are to come, for which they may be meant.
_UNUSABLE: dict[type, tuple[str, str, str]] = {
    Table: ("columns", ".*_path|group_by", ".*_column"),
    JsonMessages: ("JSON messages", ".*_column|pivot|fill_down|join", ".*_path"),
    BasketLines: ("a basket a line", ".*_column|.*_path|group_by|where|pivot|fill_down|join", ""),
    Baskets: (
        "lists of items",
        ".*_column|.*_path|group_by|where|pivot|fill_down|join|.*separator|row_numbers|skip_lines",
        "",
    ),
}


class Reader:
    """Reads files, or a table or baskets in memory, once. With `sample`, only their first chunks.

    With `is_share`, others read more files, so these may well have no baskets.
    """

    def __init__(
        self,
        source: Iterable[FilePath] | OpenFile,
        options: ReadingOptions,
        *,
        chunk_bytes: int = CHUNK_BYTES,
        memory: float = math.inf,
        sample: bool = False,
        is_share: bool = False,
    ) -> None:
        self.report = ReadReport(options, sample)
        self.labels = self.report.titles.labels
        self.digests: list[str] = []
        """For each file, a hash of its content and of all that chose its baskets, if asked for."""
        self.superseded: dict[str, str] = {}
        """The files whose orders release 0.2.0 ran together, by the digests that it gave them."""
        self._source = source if isinstance(source, OpenFile) else list_files(source)
        self._options, self._chunk_bytes, self._is_share = options, chunk_bytes, is_share
        self._memory = memory * _SHARE_OF_MEMORY
        self._given_labels = (
            read_labels(options.labels, options.name_column) if options.labels else {}
        )
        self._is_trial = False
        """Whether it only looks for the next question."""

    def chunks(self) -> Iterator[Baskets]:
        """Yield the baskets for mining: items and customers, in the same order every time."""
        with self._asking_all(lambda trial: list(trial.chunks())):
            for part in self._parts(ReadSettings(self._options, self._chunk_bytes)):
                baskets = self._labelled(part.baskets.select("customers"))
                step = max(1, len(baskets) * self._chunk_bytes // (2 * len(baskets.codes) + 1))
                if step >= len(baskets):
                    yield baskets
                else:
                    yield from (baskets[at : at + step] for at in range(0, len(baskets), step))

    def in_order(
        self,
        *,
        with_times: bool = True,
        needs_times: bool = False,
        to_publish: bool = False,
        advance: Callable[[int], object] | None = None,
    ) -> Iterator[tuple[Baskets, Int64s]]:
        """Read all, and return the baskets by time or else by row, with their files' numbers.

        With either of the last flags, the times must be clear. To publish, `digests` is filled.
        `advance` hears of progress.
        """
        needs_times |= to_publish
        settings = ReadSettings(self._options, self._chunk_bytes, True, with_times)
        report, timeline = self.report, Timeline(self._memory)
        with self._asking_all(
            lambda it: it.in_order(with_times=with_times, needs_times=needs_times)
        ):
            for part in self._parts(settings, to_publish, advance):
                timeline.add(part)
            sorting = timeline.sorting(report.files, self._options.day_first)
            # A preview shows what it can, and a later row may settle a sample's dates.
            may_stop = not report.is_partial if self._is_trial else not report.is_sample
            if sorting.doubt and may_stop and (needs_times or sorting.is_order_unclear):
                raise ask(sorting.doubt.cause, *sorting.doubt.answers)
        if sorting.doubt:
            rows = "in these rows " if report.is_partial else ""
            report.other_notes.append(f"The times are left out, since {rows}{sorting.doubt}.")
        for file in report.files:
            if sorting.day_first is not None and file.schema and file.schema.times:
                file.how += f"; dates have the {'day' if sorting.day_first else 'month'} first"
        return ((self._settled(baskets), files) for baskets, files in timeline.sorted(sorting))

    def whole(
        self, report: Callable[[str], object] | None = None, with_times: bool = True
    ) -> Baskets:
        """Return all baskets in order, and tell `report` how they were read."""
        baskets = Baskets.concat([it for it, _ in self.in_order(with_times=with_times)])
        if report:
            self.tell(report)
        return baskets

    def tell(self, report: Callable[[str], object]) -> None:
        for line in self.report.rejections + self.report.notes:
            report(line)

    @contextmanager
    def _asking_all(self, read: Callable[["Reader"], object]) -> Iterator[None]:
        """Add to a question all those that would come after its likeliest answer."""
        try:
            yield
        except InputError as error:
            paths = [] if isinstance(self._source, OpenFile) else self._source
            if not error.questions or self._is_trial or any(map(is_pipe, paths)):
                raise
            questions, options = list(error.questions), self._options
            while questions[-1].answers and len(questions) < _MOST_QUESTIONS:
                options = options.answered(questions[-1].answers[0])
                more = self._first_question(options, read)
                if more is None or more in questions:
                    break
                questions.append(more)
            raise error.asking(questions[1:]) from None

    def _first_question(
        self, options: ReadingOptions, read: Callable[["Reader"], object]
    ) -> Question | None:
        trial = Reader(self._source, options, chunk_bytes=_TRIAL_BYTES, sample=True)
        trial._is_trial = True
        try:
            read(trial)
        except InputError as error:
            return next((each for each in error.questions if each.answers), None)
        return None

    def _opened(
        self, settings: ReadSettings, hashed: bool
    ) -> Iterator[tuple[OpenFile, ReadSettings]]:
        if isinstance(self._source, OpenFile):
            yield self._source, settings
            return
        joined = {Path(path).resolve() for path in join_paths(self._options)}
        paths = [path for path in self._source if Path(path).resolve() not in joined]
        if joined and not paths:
            raise InputError("a file cannot be joined to itself; name the file of lines too")
        settings = settings._replace(has_several_files=len(paths) > 1)
        for path in paths:
            for sheet in dict.fromkeys(self._options.sheet or [None]):
                hasher = xxh3_128()
                with open_file(path, settings, sheet, hasher.update if hashed else None) as opened:
                    yield opened, settings
                if hashed:
                    self._add_digests(hasher, sheet)
                if not opened.is_sheet:
                    break

    def _add_digests(self, content: xxh3_128, sheet: str | None) -> None:
        file, digests = self.report.files[-1], []
        for selection in file.selections:
            hasher = content.copy()
            hasher.update(identity.suffix(selection, self._options, sheet))
            digests.append(hasher.hexdigest())
        self.digests.append(digests[0])
        self.superseded |= dict.fromkeys(digests[1:], file.name)

    def _parts(
        self,
        settings: ReadSettings,
        hashed: bool = False,
        advance: Callable[[int], object] | None = None,
    ) -> Iterator[Part]:
        """Yield whole baskets. Those without an id come at once, and the others at the end."""
        report, joins, groups = self.report, read_joins(self._options), LineGroups(self._memory)
        orders: _Orders = defaultdict(partial(OrderPartitions, self._memory))
        for number, (opened, its_settings) in enumerate(self._opened(settings, hashed)):
            report.files.append(file := FileReport(opened.name, self._options.skip_bad_rows))
            for part in _parsed(opened, its_settings, joins, groups, report):
                file.stop_if_bad()
                if advance:
                    advance(len(part))
                part = replace(part, places=part.places + (number << FILE_SHIFT))
                yield from self._gathered(part, isinstance(opened.content, JsonMessages), orders)
            file.stop_if_bad()
        for each in joins:
            each.refuse_little(report.is_partial)
        report.refuse_lost_rows()
        refuse_unjoined(report)
        yield from self._grouped(orders, groups, settings)

    def _gathered(self, part: Part, are_messages: bool, orders: _Orders) -> Iterator[Part]:
        """Yield the baskets that are whole, and keep those that may have pieces elsewhere."""
        file, ids = self.report.files[-1], part.baskets.ids
        keys = tuple(map(plain, file.schema.keys)) if file.schema else ()
        if ids is None or not (keys or are_messages):
            yield from finished(part, self.report)
            return
        if ids.null_count:
            has_id = mask(ids.is_valid())
            yield from finished(part.take(np.flatnonzero(~has_id)), self.report)
            part = part.take(np.flatnonzero(has_id))
        if self._options.separate_files:
            ids = join(file.name.encode(errors="replace").decode() + "|", part.baskets.ids)
            part = replace(part, baskets=replace(part.baskets, ids=ids))
        orders[keys].add(part)

    def _grouped(
        self, orders: _Orders, groups: LineGroups, settings: ReadSettings
    ) -> Iterator[Part]:
        report = self.report
        for part in groups.joined(settings, report):
            yield from finished(part, report)
        codes = report.titles.codes_of_uncoded()
        for keys, partitions in orders.items():
            for pieces in partitions:
                whole = join_orders(pieces, report) if keys else first_messages(pieces, report)
                yield from finished(whole, report, codes)
        refuse_restarting_files(report)
        report.refuse_unknown_segments()
        # A sample is there to show the bad rows, and a later row may pass where these did not.
        if not (self._is_share or report.is_partial or (report.is_sample and report.rejections)):
            report.refuse_no_baskets()

    def _settled(self, baskets: Baskets) -> Baskets:
        """Drop what turned out to be unusable only after these baskets were read."""
        left_out = self.report.segments.left_out
        kept = {name: it for name, it in baskets.segments.items() if name not in left_out}
        values = baskets.values if len(self.report.currencies) < 2 else None
        return self._labelled(replace(baskets, segments=kept, values=values))

    def _labelled(self, baskets: Baskets) -> Baskets:
        self.labels.update(labels_of(baskets.names, self._given_labels))
        return replace(baskets, labels=self.labels)


def _parsed(
    opened: OpenFile,
    settings: ReadSettings,
    joins: list[Join],
    groups: LineGroups,
    report: ReadReport,
) -> Iterator[Part]:
    """Yield a file's baskets, or the pieces of them that lie together."""
    content, file = opened.content, report.files[-1]
    what, unusable, unless = _UNUSABLE[type(content)]
    given = [name for name in settings.options.given() if name != "name_column"]
    if content and not any(re.fullmatch(unless, name) for name in given):
        for name in (name for name in given if re.fullmatch(unusable, name)):
            raise InputError(f"cannot read {file.name}: it has {what}, so `{name}=` does not apply")
    if opened.encoding != "utf-8":
        file.how = f"; read as {opened.encoding}"
    if isinstance(content, Table):
        return read_table(content, settings, joins, report)
    if isinstance(content, JsonMessages):
        return read_messages(content, settings, groups, report)
    if isinstance(content, BasketLines):
        return read_basket_lines(content, report)
    report.titles.labels.update(content.labels)
    return iter([Part(content, np.arange(len(content)))])


def warm_up() -> None:
    """Compile the reader's kernels, or load them."""
    parse_lines(memoryview(b"tea\n"), Layout(" "))
    scan_rows(memoryview(b"tea\n"), ",")
    side_by_side([Baskets.from_lists([["tea"], []])] * 2)
