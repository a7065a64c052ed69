"""How a table holds its baskets: which column has which role."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fim_core.parsing.conditions import Condition
from fim_core.reading.column_names import listed
from fim_core.reading.details import Details
from fim_core.reading.options import SEPARATORS


@dataclass(frozen=True)
class Shape:
    """Where a table's items are. Rows with the same `keys` are one basket; with none, each is."""

    form: Literal["lists", "cells", "flags"]
    items: Sequence[str]
    keys: Sequence[str] = ()
    label: str | None = None
    quantity: str | None = None
    times: Sequence[str] = ()
    """One column, or a date's and a clock's."""
    day: Sequence[str] = ()
    """Where no times are read: the like, which shows whether rows mean the same order."""
    id: str | None = None
    """Names the basket of each row, where there are no keys."""
    spells_no: bool = False
    """Whether flags are text that says no as well as yes. A row of blanks is then no basket."""
    item_separator: str | None = None
    attributes: Sequence[tuple[str, str]] = ()
    """What each one's items start with, and its column."""
    conditions: Sequence[Condition] = ()
    has_only_items: bool = False
    """Whether each column but a row's number is a place for an item, such as Item 1."""
    details: Details = field(default_factory=Details)
    has_quantities: bool = False
    """Whether flags are numbers, which say yes if they are above 0."""
    has_codes: bool = True
    """False if the first rows have only labels, which stand in for blank items."""
    void: str | None = None
    store: str | None = None
    has_clock: bool = False
    """Whether the times tell apart the orders of a day."""
    on_first_rows: Sequence[str] = ()
    """The columns that may be filled only once in each order."""

    @property
    def when(self) -> Sequence[str]:
        return self.times or self.day

    @property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys(
                [*self.needed_columns, *self.details.columns, *filter(None, [self.store])]
            )
        )

    @property
    def needed_columns(self) -> list[str]:
        """The columns without those that are only details."""
        others = [it for it in (self.label, self.quantity, self.void, self.id) if it is not None]
        others += [name for _, name in self.attributes] + [c.column for c in self.conditions]
        return list(dict.fromkeys([*self.items, *self.keys, *self.when, *others]))

    @property
    def is_long(self) -> bool:
        """Whether a row is one item."""
        return self.form == "cells" and len(self.items) == 1 and bool(self.keys)

    def describe(self) -> str:
        if self.form == "flags":
            parts = [f"a column for each of {len(self.items):,} items"]
        elif not self.has_codes:
            parts = [f"items in {self.label!r} (or {listed(self.items)} where that is filled)"]
        else:
            parts = [f"items in {listed(self.items or [name for _, name in self.attributes])}"]
        parts.append(
            f"a basket for each {listed(self.keys, ' + ')}" if self.keys else "a basket a row"
        )
        if self.item_separator:
            parts[0] += f" with {SEPARATORS[self.item_separator]}s between them"
        parts += [f"labels in {self.label!r}"] * (self.label is not None and self.has_codes)
        parts += [f"times in {listed(self.times, ' + ')}"] * bool(self.times)
        return ", ".join(parts + self.details.describe())
