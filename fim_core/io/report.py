"""The report that all stages share: how each file was read, and what was left out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import TypeVar

import numpy as np

from fim_core.errors import Answer, InputError, Question, ask
from fim_core.io import remarks
from fim_core.io.aliases import listed
from fim_core.io.options import ReadingOptions
from fim_core.io.remarks import Tally
from fim_core.io.schema import TableSchema
from fim_core.io.segments import SegmentLimits
from fim_core.io.titles import Titles
from fim_core.io.unmatched import SharedIds, UnmatchedFilters
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.native.arrays import Int64s
from fim_core.parsing.units import some

_Chunk = TypeVar("_Chunk")
_REJECTIONS_KEPT = 10
BAD_ROWS_TO_STOP_AT_ONCE = 100
_WHOLESALE_SIZES = (100, 200, 500, 1_000)
_FEW = 0.05


@dataclass
class FileReport:
    name: str
    skips_bad_rows: bool
    how: str = ""
    """Follows the number of baskets. Files that were read alike have the same."""
    selections: Sequence[str] = ("",)
    """What chose its baskets, for `identity`; then what would have in 0.2.0, if that differs."""
    schema: TableSchema | None = None
    lacks: Mapping[str, list[str]] = field(default_factory=dict)
    """For each segment that `where` names and a rotated file lacks, those that it has."""
    rows: int = 0
    """So far: all of a table's, or else its lines or messages."""
    keyless_rows: int = 0
    baskets: int = 0
    tally: Tally = field(default_factory=Counter)
    rejections: list[Question] = field(default_factory=list)
    """The first few."""

    def reject(self, place: str, why: Question) -> None:
        """Note a bad row, such as "line 7". `stop_if_bad` must follow before any row is used."""
        self.tally[remarks.BAD_ROWS] += 1
        if len(self.rejections) < _REJECTIONS_KEPT:
            self.rejections.append(why._replace(cause=f"{self.name}, {place}: {why.cause}"))
        if self.tally[remarks.BAD_ROWS] == BAD_ROWS_TO_STOP_AT_ONCE and not self.skips_bad_rows:
            cause, answers = self.rejections[0]
            raise ask(f"{cause} (at least {BAD_ROWS_TO_STOP_AT_ONCE} rows are bad)", *answers)

    def stop_if_bad(self) -> None:
        """Skipping is advised only for a few rows. Many show that the file was misunderstood."""
        if (bad := self.tally[remarks.BAD_ROWS]) and not self.skips_bad_rows:
            cause, answers = self.rejections[0]
            if _is_much(bad, self.rows):
                raise ask(f"{cause} ({bad:,} of {self.rows:,} rows are bad)", *answers)
            raise ask(cause, *answers, Answer({"skip_bad_rows": True}, "to go on without it"))


class ReadReport:
    """With `is_sample`, only the first chunk of each file is read."""

    def __init__(self, options: ReadingOptions, is_sample: bool) -> None:
        self.options, self.is_sample = options, is_sample
        self.is_partial = False
        """Whether a sample has left something unread."""
        self.files: list[FileReport] = []
        self.tally: Tally = Counter()
        """Of what belongs to no one file."""
        self.titles = Titles()
        self.segments = SegmentLimits()
        self.unmatched = UnmatchedFilters(options, options.ignored_items)
        self.shared_ids = SharedIds()
        self.currencies: Counter[str] = Counter()
        """The number of lines that have a value in each."""
        self.sizes = np.zeros(MAX_BASKET_ITEMS + 1, np.int64)
        """The number of baskets of each size."""
        self.other_notes: list[str] = []

    def to_read(self, chunks: Iterator[_Chunk]) -> Iterator[_Chunk]:
        if not self.is_sample:
            yield from chunks
            return
        yield from islice(chunks, 1)
        self.is_partial |= next(chunks, None) is not None

    @property
    def rejections(self) -> list[str]:
        """The first few bad rows of each file, if they were skipped."""
        return [str(each) for file in self.files for each in file.rejections]

    @property
    def notes(self) -> list[str]:
        lines = []
        for how, run in groupby(self.files, lambda file: file.how):
            files = list(run)
            tally: Tally = sum((file.tally for file in files), Counter())
            baskets = some(sum(file.baskets for file in files), "basket")
            lines.append("; ".join([f"{_named(files)}: {baskets}{how}", *remarks.worded(tally)]))
        if lines:
            lines[-1] = "; ".join([lines[-1], *remarks.worded(self.tally)])
        lines += dict.fromkeys(n for file in self.files if file.schema for n in file.schema.notes)
        lines += [*self.segments.notes, *self._unmatched_notes, *self.shared_ids.notes]
        return [*lines, *self.other_notes, *self._currency_notes, *_wholesale_notes(self.sizes)]

    @property
    def _unmatched_notes(self) -> list[str]:
        where = " in the first rows" if self.is_partial else ""
        return self.unmatched.notes(self.titles.labels, where)

    @property
    def _currency_notes(self) -> list[str]:
        if len(self.currencies) < 2:
            return []
        codes = [code for code, _ in self.currencies.most_common()]
        answer = Answer({"currency": codes[0]}, "to have the values of that one")
        return [
            f"{Question(f'The values are left out, since they are in {listed(codes)}', [answer])}."
        ]

    def refuse_lost_rows(self) -> None:
        """Losing much of a file is an error: more likely than not, it was misread."""
        for file in self.files:
            if not (schema := file.schema):
                continue
            blank = f"is blank in {{:,}} of its {file.rows:,} rows".format
            if _is_much(file.keyless_rows, file.rows):
                cause = f"{file.name}: {schema.keys[-1]!r} {blank(file.keyless_rows)}"
                raise ask(cause, *keyless_answers(schema, schema.keys[-1]))
            lost = file.tally[remarks.ITEMLESS]
            if _is_much(lost, file.rows) and not self.options.item_column:
                answer = Answer({"item_column": schema.items[0]}, "if those rows have no item")
                cause = f"{file.name}: {schema.items[0]!r} {blank(lost)}"
                raise ask(f"{cause}, so `item_column=` may be another", answer)
        # Over all files, since one of them may be the returns.
        returns = sum(file.tally[remarks.RETURNS] for file in self.files)
        total = sum(file.rows for file in self.files)
        if _is_much(returns, total) and not self.options.quantity_column:
            file = max(self.files, key=lambda each: each.tally[remarks.RETURNS])
            column = file.schema and file.schema.quantity
            raise ask(
                f"{file.name}: {column!r} is 0 or less in {returns:,} of {total:,} rows",
                Answer({"quantity_column": column}, "if those are returns"),
                Answer({"keep_returns": True}, "if they are sales"),
            )

    def refuse_unknown_segments(self) -> None:
        """Only some files of a history may have a segment, but one of them must."""
        for name in self.files[0].lacks if self.files else ():
            if all(name in file.lacks for file in self.files):
                known = list(dict.fromkeys(it for file in self.files for it in file.lacks[name]))
                them = f"only {listed(known)}" if known else "or any other"
                cause = f"`where=`: the history has no segment {name!r}, {them}"
                raise InputError(cause, choices=known)

    def refuse_no_baskets(self) -> None:
        """Stop if there were rows, and none of them is left."""
        tally = sum((file.tally for file in self.files), Counter(self.tally))
        lost = Counter({remark: n for remark, n in tally.items() if remark not in remarks.HARMLESS})
        if lost and not any(file.baskets for file in self.files):
            cause = f"{_named(self.files)}: no basket is left: {'; '.join(remarks.worded(lost))}."
            first_bad = [f"First: {line}" for line in self.rejections[:1]]
            raise InputError(" ".join([cause, *self._unmatched_notes, *first_bad]))


def keyless_answers(schema: TableSchema, key: str) -> list[Answer]:
    """What rows that have an item and no order number may be."""
    answers = [
        Answer({"fill_down": True}, "if such rows belong to the order above"),
        Answer({"where": f"{key}!=null"}, "if they are no purchases"),
    ]
    return answers if schema.may_fill_down else answers[::-1]


def _is_much(rows: int, total: int) -> bool:
    """Tell whether so many are more than the odd ones that any file has."""
    return rows >= 3 and 3 * rows > total


def _named(files: Sequence[FileReport]) -> str:
    return f"{files[0].name} and {len(files) - 1:,} more" if len(files) > 1 else files[0].name


def _wholesale_notes(baskets_by_size: Int64s) -> list[str]:
    """Point out a few baskets that are so large that they hold most of the pairs."""
    sizes = np.arange(len(baskets_by_size))
    pairs = baskets_by_size * sizes * (sizes - 1)
    for most in _WHOLESALE_SIZES:
        large, their_pairs = int(baskets_by_size[most + 1 :].sum()), pairs[most + 1 :].sum()
        if 0 < large <= _FEW * baskets_by_size.sum() and 2 * their_pairs > pairs.sum():
            return [
                f"{their_pairs / pairs.sum():.0%} of all pairs come from {some(large, 'basket')} "
                f"of over {most:,} items. If that is wholesale, `max_basket_items={most!r}` "
                "leaves it out."
            ]
    return []
