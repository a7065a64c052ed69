"""A table's first rows, and what the detectors ask of their columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.errors import InputError
from fim_core.io.aliases import column_of, ranks, renamed
from fim_core.io.cells import Columns, NumberStyle, columns_of, read_amounts, texts_of
from fim_core.io.dates import read_times
from fim_core.io.options import ReadingOptions, ReadSettings
from fim_core.io.schema import TableSchema
from fim_core.io.table import Table
from fim_core.native.arrays import Floats

_ROWS, _DATES = 1_000, 200
_DATE = re.compile(r"\d[-/. ]\w+[-/., ]+\d|^1\d{9}(?:\d{3})?$")
_FEW = 0.1
_MOST_IN_A_LINE = 20
_MOST_OF_A_PRICE = 1_000


@dataclass(eq=False)
class Sample:
    table: Table
    settings: ReadSettings
    joined: Columns = field(default_factory=dict)
    """The columns that `join` adds."""
    foreign: Collection[str] = ()
    """Those of them that are not about orders, whose dates and prices mean something else."""
    _texts: dict[str, list[str]] = field(default_factory=dict)
    _orders: dict[tuple[tuple[str, ...], bool], list[list[int]]] = field(default_factory=dict)

    @property
    def options(self) -> ReadingOptions:
        return self.settings.options

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.table.sample) | self.joined

    @cached_property
    def names(self) -> list[str]:
        return [*self.table.sample.column_names, *self.joined]

    @cached_property
    def mentioned(self) -> set[str]:
        """The columns that options name."""
        texts = self.options.columns
        return {renamed(it, self.names)[1] for it in texts if it != "none" or it in self.names}

    def given(self, option: str) -> list[str] | None:
        """Return the column that an option names: an empty list for "none", None if unset."""
        if (text := getattr(self.options, option)) is None:
            return None
        return [] if text == "none" and text not in self.names else [column_of(text, self.names)]

    def free(self, schema: TableSchema) -> list[str]:
        """Return the table's own columns that are neither its items nor its keys."""
        taken = {*schema.items, *schema.keys, *self.foreign}
        return [name for name in self.names if name not in taken]

    def readable(self, names: Sequence[str]) -> list[str]:
        """Return those that hold single values, under a name that no other column has."""
        single = (name for name in names if self.names.count(name) == 1)
        return [name for name in single if not pa.types.is_nested(self.columns[name].type)]

    def find(
        self, names: Sequence[str], role: str, test: Callable[[str], object] | None = None
    ) -> list[str]:
        """Return the best rank of the names that fit the role and pass, or else are filled."""
        passing = (list(filter(test or self.is_filled, rank)) for rank in ranks(names, role))
        return next(filter(None, passing), [])

    def texts(self, name: str) -> list[str]:
        if name not in self._texts:
            cells = self.columns[name][:_ROWS]
            try:
                self._texts[name] = texts_of(cells, name)
            except InputError:  # It holds lists or the like.
                self._texts[name] = [""] * len(cells)
        return self._texts[name]

    def filled(self, name: str) -> list[str]:
        return list(filter(None, self.texts(name)))

    def is_filled(self, name: str) -> bool:
        return any(self.texts(name)) or not len(self.table.sample)

    def is_unique(self, name: str) -> bool:
        filled = self.filled(name)
        return len(set(filled)) == len(filled) > max(1, len(self.texts(name)) // 2)

    def amounts(self, name: str) -> Floats:
        """Return each cell as a number, or NaN."""
        style = NumberStyle(self.options.decimal_mark)
        return read_amounts(string_array(self.texts(name)), name, style).numbers

    def has_numbers(self, name: str) -> bool:
        numbers = np.count_nonzero(~np.isnan(self.amounts(name)))
        return bool(2 * numbers > len(self.filled(name)))

    def has_dates(self, name: str) -> bool:
        if not (filled := self.filled(name)[:_DATES]):
            return False
        is_typed = pa.types.is_temporal(self.columns[name].type)
        cells = self.columns[name][:_ROWS].drop_null() if is_typed else string_array(filled)
        return 2 * int((read_times(cells) >= 0).any(axis=1).sum()) >= len(cells)

    def kind(self, name: str) -> str | None:
        """Tell by its cells alone whether the column looks like a time, money or a quantity."""
        if not (filled := self.filled(name)):
            return None
        if _DATE.search(filled[0]) and self.has_dates(name):
            return "time"
        if not self.has_numbers(name):
            return None
        if any(re.search(r"[.,]\d\d\b|[.,][1-9]$|[$¢-¥₠-⃀]", text) for text in filled):
            return "money"
        numbers = self.amounts(name)
        if self.is_small(name) and 4 * sum(numbers == 1) > len(filled):
            return "quantity"
        is_price = filled[0].endswith(".0") and np.nanmax(numbers) < _MOST_OF_A_PRICE
        return "money" if is_price else None

    def is_small(self, name: str) -> bool:
        """Tell whether its numbers are like those of items in a line."""
        return bool(1 <= np.nanmedian(self.amounts(name)) <= _MOST_IN_A_LINE)

    def by_order(self, name: str, schema: TableSchema) -> list[list[str]]:
        """Return the column's cells in each order."""
        key = tuple(schema.keys), schema.fills_down or self.options.fill_down
        if key not in self._orders:
            self._orders[key] = self._rows_by_order(*key)
        texts = self.texts(name)
        return [[texts[row] for row in rows] for rows in self._orders[key]]

    def _rows_by_order(self, keys: Sequence[str], fills_down: bool) -> list[list[int]]:
        orders: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        last = None
        for row, key in enumerate(zip(*map(self.texts, keys), strict=True)):
            if all(key):
                orders[last := key].append(row)
            elif last and fills_down:
                orders[last].append(row)
        return list(orders.values())

    def changes_within_orders(self, name: str, schema: TableSchema) -> bool:
        """A product's country or shelf does. A single such order may be a typing slip."""
        longer = [
            texts for texts in self.by_order(name, schema) if len(texts) - texts.count("") > 1
        ]
        changing = sum(len(set(map(str.casefold, set(texts))) - {""}) > 1 for texts in longer)
        return changing > max(1, _FEW * len(longer))
