"""What the reader asks of each kind of file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.errors import InputError
from fim_core.reading import identity
from fim_core.reading.account import Account
from fim_core.reading.census import Census
from fim_core.reading.column_names import plain
from fim_core.reading.details import Details
from fim_core.reading.misses import Misses
from fim_core.reading.options import ReadingOptions
from fim_core.reading.order_fields import with_checks, with_first_rows
from fim_core.reading.parts import Part
from fim_core.reading.reuse import STORE
from fim_core.reading.rows import Rows
from fim_core.reading.shapes import find_shape, with_details
from fim_core.reading.titles import Titles

MESSAGE_IDS = ("",)


@dataclass(frozen=True)
class Context:
    """What the files of one reading share."""

    options: ReadingOptions
    chunk_bytes: int
    is_in_order: bool = False
    """Whether times, segments and values are read too. Mining needs none of them."""
    has_several_files: bool = False
    titles: Titles = field(default_factory=Titles)
    census: Census = field(default_factory=Census)

    @cached_property
    def misses(self) -> Misses:
        return Misses(self.options, self.options.ignored_items)


class File(ABC):
    """An open file, whose shape is known."""

    def __init__(self, name: str, context: Context) -> None:
        self.context, self.options = context, context.options
        self.account = Account(name, context.options.skip_bad_rows)
        self.key: tuple[str, ...] = ()
        """Baskets with the same id are one, in all files with this key, if there is one."""
        self.labels: Mapping[str, str] = {}

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """Yield the baskets, with their rows as their places."""

    def refuse(self, unusable: str, unless: str | None, what: str) -> None:
        """Refuse options that are meant for another kind of file, when no other seems to come."""
        given = list(self.options.given())
        if unless is None or not any(name.endswith(unless) for name in given):
            for name in given:
                if name.replace("group_by", "_path").endswith(tuple(unusable.split())):
                    raise InputError(f"it has {what}, so `{name}=` does not apply")


class TableFile(File):
    """A file of rows and columns."""

    def _find_shape(
        self, sample: pa.Table, with_times: bool, stored: Details | None = None
    ) -> None:
        """`stored` are a rotated file's own segments and values."""
        shape = find_shape(sample, self.options, with_times)
        if self.context.is_in_order:
            shape = with_details(sample, shape, self.options)
            if stored is not None:
                shape = replace(shape, details=shape.details.beside(stored))
        self._stored = stored.segments if stored else {}
        # In one file, a basket column that the user chose may well be meant to span days.
        watches_times = self.context.has_several_files or not self.options.basket_column
        shape = with_checks(sample, shape, self.options, watches_times)
        shape = with_first_rows(sample, shape)
        self.refuse("_path", "_column", "columns")
        self.shape, self.key = shape, tuple(map(plain, shape.keys))
        self.account.how = f"; {shape.describe()}"
        self.account.shape = shape
        self.account.selection = identity.of_table(shape, self.options)
        self._rows_before = 0
        self._last: Rows | None = None
        self.context.misses.see_items(string_array(sample.column_names * (shape.form == "flags")))

    def _next_rows(self, table: pa.Table) -> Rows:
        self._last = Rows(table, self.shape, self.options, lambda: self._last)
        return self._last

    def _accept(self, rows: Rows, place: Callable[[int], str]) -> Part:
        """Account for the rows that come next. `place` says where one of them is."""
        self.account.rows += rows.size
        self.account.keyless_rows += rows.keyless
        for row in sorted(rows.bad):
            self.account.reject(place(row), rows.bad[row])
        self.account.tally += rows.tally
        self.context.titles.uncoded.update(rows.uncoded)
        for column, values in rows.values_seen.items():
            self.context.misses.see_values(column, values)
        if rows.titles:
            self.context.titles.add(*rows.titles)
        details = self.shape.details
        asked = [name for name, column in details.segments.items() if column not in details.found]
        census = self.context.census
        baskets = census.admit(rows.part.baskets, self.account.name, asked, self._stored)
        if rows.stores:
            baskets = replace(baskets, segments={**baskets.segments, STORE: rows.stores})
        part = replace(rows.part, baskets=baskets, places=rows.part.places + self._rows_before)
        self._rows_before += rows.size
        return part
