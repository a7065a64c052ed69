"""Which rows of a table count, and why the others do not."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fim_core.baskets.arrow import as_arrow
from fim_core.native.arrays import Bools
from fim_core.parsing.amounts import is_missing
from fim_core.parsing.conditions import Condition, by_column
from fim_core.reading import account
from fim_core.reading.cells import (
    as_text,
    encoded,
    read_amounts,
    read_moments,
    rows_with,
    trimmed,
)
from fim_core.reading.one_hot import TOTALS, YES
from fim_core.reading.options import ReadingOptions
from fim_core.reading.shape import Shape

_NUMBER = re.compile(r"[-−+(]?\s*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?\s*[-)]?", re.IGNORECASE)


class Sieve:
    """Starts with the rows that pass `where` and are sales. Rows count from 0."""

    def __init__(
        self, table: pa.Table, shape: Shape, options: ReadingOptions, is_blank: Bools | None
    ) -> None:
        self.kept = np.ones(len(table), np.bool_)
        self.tally: account.RemarkCounts = Counter()
        self.bad: dict[int, str] = {}
        """Why each bad row is."""
        self.values_seen: dict[str, list[str]] = {}
        """In each column that has conditions."""
        self._table, self._shape, self._options = table, shape, options
        if is_blank is not None:
            self.drop(is_blank, account.BLANK_ROWS)
        self._filter()

    def drop(self, unwanted: Bools, remark: account.Remark) -> None:
        self.tally[remark] += int(np.count_nonzero(unwanted & self.kept))
        self.kept &= ~unwanted

    def reject(self, rows: NDArray[Any], name: str, problem: str) -> None:
        """`problem` may have a gap for the cell."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        rows = rows[self.kept[rows]]
        cells = self._table[name].take(as_arrow(rows)).to_pylist()
        for row, cell in zip(rows.tolist(), cells, strict=True):
            self.bad[row] = f"the column {name!r} " + problem.replace("{}", repr(str(cell)[:40]))
        self.kept[rows] = False

    def judged(self, name: str, judge: Callable[[str], int]) -> NDArray[np.int8]:
        """Return `judge` of each cell, asking it once for each value, trimmed and in lower case."""
        values, codes = encoded(self._table[name])
        texts = [(text or "").strip().casefold() for text in as_text(values, name).to_pylist()]
        return np.array(list(map(judge, [*texts, ""])), np.int8).take(codes)

    def _filter(self) -> None:
        shape = self._shape
        first = shape.columns[0]
        if shape.keys and pa.types.is_string(self._table[first].type):
            repeated = rows_with(self._table[first], first)
            if repeated.any() and pa.types.is_string(self._table[shape.keys[0]].type):
                repeated &= rows_with(self._table[shape.keys[0]], shape.keys[0])
                self.drop(repeated, account.HEADERS)
        if shape.has_quantities and (label := (*shape.keys, *self._table.column_names)[0]):
            self.drop(self.judged(label, TOTALS.__contains__) > 0, account.TOTALS)
        for each in by_column(shape.conditions):
            if each.wanted or each.unwanted:
                values = trimmed(pc.unique(self._table[each.column]), each.column)
                self.values_seen[each.column] = values.drop_null().to_pylist()
                self.drop(self.judged(each.column, each.matches) == 0, account.FILTERED)
        for condition in shape.conditions:
            if condition.bound is not None:
                self._compare(condition)
        if shape.quantity is not None:
            signs = self.judged(shape.quantity, sign_of)
            problem = "holds {}, which is no quantity; `keep_returns=True` counts every row"
            self.reject(signs < 0, shape.quantity, problem)
            self.drop(signs == 0, account.RETURNS)
        if shape.void is not None:
            self.drop(self.judged(shape.void, YES.__contains__) > 0, account.VOIDS)

    def _compare(self, condition: Condition) -> None:
        name, cells = condition.column, self._table[condition.column]
        if condition.is_time:
            numbers, problems = read_moments(
                cells, self._options.day_first, condition.admits, condition.zone
            )
        else:
            numbers, problems = read_amounts(cells, name, self._options.decimal_mark)
        for problem, rows in problems.items():
            self.reject(rows, name, f"holds {{}} for `where=`, which {problem}")
        self.drop(~condition.admits(numbers), account.FILTERED)


def sign_of(quantity: str) -> int:
    """Return 1 for a sale, 0 for a return and -1 for no number, however the digits are grouped."""
    if not _NUMBER.fullmatch(quantity):
        return 1 if is_missing(quantity) else -1
    digits = quantity.partition("e")[0]
    return bool(re.search("[1-9]", digits) and not re.search("[-−(]", digits))
