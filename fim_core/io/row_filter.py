"""Which rows of a chunk count, and why the others do not."""

from collections import Counter
from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from fim_core.errors import Question
from fim_core.io import remarks
from fim_core.io.cells import Columns, NumberStyle, encoded, judged, read_amounts, size_of, texts_of
from fim_core.io.dates import read_moments
from fim_core.io.remarks import Remark, Tally
from fim_core.native.arrays import Bools, Int64s
from fim_core.parsing.conditions import ColumnFilter


class Problem(NamedTuple):
    """Bad rows, for a file or a message to word in its own way."""

    rows: Int64s
    column: str
    why: Question
    """Its cause goes on from "…, which"."""


class RowFilter:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.kept = np.ones(size_of(columns), np.bool_)
        self.tally: Tally = Counter()
        self.problems: list[Problem] = []
        self.values_seen: dict[str, list[str]] = {}
        """In each column that has conditions."""
        self.currencies: dict[str, int] = {}

    def count(self, rows: Bools, remark: Remark) -> None:
        self.tally[remark] += int(np.count_nonzero(rows & self.kept))

    def drop(self, rows: Bools, remark: Remark) -> None:
        self.count(rows, remark)
        self.kept &= ~rows

    def reject(self, rows: Bools, column: str, why: Question) -> None:
        if len(found := np.flatnonzero(rows & self.kept)):
            self.problems.append(Problem(found, column, why))
            self.kept[found] = False

    def where(self, column: str, judge: Callable[[str], int]) -> Bools:
        return judged(self.columns[column], column, judge) > 0


def apply_where(rows: RowFilter, where: ColumnFilter, style: NumberStyle, zone: tzinfo) -> None:
    name, cells = where.column, rows.columns[where.column]
    if where.wanted or where.unwanted:
        values, codes = encoded(cells)
        rows.values_seen[name] = texts = texts_of(values, name)
        matches = np.array(list(map(where.matches, [*texts, ""])))
        rows.drop(~matches.take(codes), remarks.FILTERED)
    for condition in where.comparisons:
        if condition.is_time:
            read = read_moments(cells, style, zone, condition.admits)
        else:
            read = read_amounts(cells, name, style)
        for why, bad in read.problems:
            rows.reject(bad, name, why)
        rows.drop(~condition.admits(read.numbers), remarks.FILTERED)
