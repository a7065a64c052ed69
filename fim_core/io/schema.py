"""How a table holds its baskets: which column has which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fim_core.io.aliases import listed
from fim_core.io.cells import NumberStyle
from fim_core.io.options import SEPARATORS, DiscountUnit
from fim_core.parsing.conditions import Condition


class Money(NamedTuple):
    column: str
    is_total: bool
    """Whether it has the lines' totals, in place of unit prices."""
    is_named: bool = False
    """Whether the user asked for it. If not, nothing in it may stop the reading."""
    discount: str | None = None
    discount_unit: DiscountUnit | None = None
    currency: str | None = None


@dataclass(frozen=True)
class TableSchema:
    """Rows with the same `keys` are one basket; with none, each row is."""

    form: Literal["cells", "lists", "flags"] = "cells"
    items: Sequence[str] = ()
    keys: Sequence[str] = ()
    id: str | None = None
    """Names the basket of each row, where there are no keys."""
    label: str | None = None
    stable_id: str | None = None
    """Stands in for a blank item, as the label does where this is blank too."""
    has_codes: bool = True
    """False if the first rows have only such stand-ins."""
    item_separator: str | None = None
    has_multipliers: bool = False
    """Whether items are written as `2 x Taco`."""
    has_only_items: bool = False
    """Whether each column but a row's number is a place for an item, such as Item 1."""
    spells_no: bool = False
    """Whether flags are text that says no as well as yes. A row of blanks is then no basket."""
    has_counts: bool = False
    """Whether flags are numbers, which say yes if they are above 0."""
    attributes: Sequence[tuple[str, str]] = ()
    """What each one's items start with, and its column."""

    conditions: Sequence[Condition] = ()
    exclusions: Mapping[str, str] = field(default_factory=dict)
    """The columns that show a row to be no sale, each with its role among the aliases."""
    quantity: str | None = None
    money: Money | None = None
    style: NumberStyle = field(default_factory=NumberStyle)

    times: Sequence[str] = ()
    """One column, or a date's and a clock's."""
    zone: str | None = None
    has_clock: bool = False
    """Whether the times tell apart the orders of a day."""
    has_line_times: bool = False
    """Whether the lines of one order have times of their own."""
    customer: str | None = None
    segments: Mapping[str, str] = field(default_factory=dict)
    """Each one's column, by its name."""

    checks_orders: bool = False
    """Whether to make sure that the rows with one number are one order."""
    outlets: Sequence[str] = ()
    """The columns of stores and tills, of which an order has only one."""
    counts_within: str | None = None
    """The customer or the till that was put among `keys`, as each has its own order numbers."""
    fills_down: bool = False
    may_fill_down: bool = True
    """Whether a row without a number seems to belong to the order above."""
    on_first_rows: Sequence[str] = ()
    """The columns that may be filled only once in each order."""
    notes: Sequence[str] = ()

    @property
    def is_long(self) -> bool:
        """Whether a row is one item."""
        return self.form == "cells" and len(self.items) == 1

    @property
    def of_orders(self) -> list[str]:
        """The columns that are about whole orders, as far as their roles tell."""
        names = [*self.times, self.zone, self.customer, *self.segments.values(), *self.outlets]
        names += [*self.exclusions, *(name for _, name in self.attributes)]
        return [name for name in (*names, self.money and self.money.currency) if name]

    @property
    def columns(self) -> list[str]:
        names = [*self.items, *self.keys, self.id, self.label, self.stable_id, self.quantity]
        names += [*self.of_orders, *(each.column for each in self.conditions)]
        if self.money:
            names += [self.money.column, self.money.discount]
        return [name for name in dict.fromkeys(names) if name is not None]

    def describe(self, with_times: bool) -> str:
        parts = [self._describe_items(), "a basket a row"]
        if self.keys:
            parts[1] = f"a basket for each {listed(self.keys, ' + ')}"
        if self.fills_down:
            parts[1] += " (filled down)"
        roles = {
            "labels": [self.label] if self.label and (self.has_codes or self.stable_id) else [],
            "times": self.times if with_times else [],
            "time zones": [self.zone] if self.zone and with_times else [],
            "customers": [self.customer] if self.customer else [],
        }
        parts += [f"{role} in {listed(names, ' + ')}" for role, names in roles.items() if names]
        if self.segments:
            parts.append(f"segments in {listed(list(self.segments.values()))}")
        if money := self.money:
            parts.append(f"values in {money.column!r}")
            if self.quantity and not money.is_total:
                parts[-1] += f" × {self.quantity!r}"
            if money.discount:
                parts[-1] += f" less {money.discount!r}"
        return ", ".join(parts)

    def _describe_items(self) -> str:
        if self.form == "flags":
            return f"a column for each of {len(self.items):,} items"
        columns = listed(self.items or [name for _, name in self.attributes])
        if not self.has_codes:
            return f"items in {self.stable_id or self.label!r} (or {columns} where that is filled)"
        if self.item_separator:
            return f"items in {columns} with {SEPARATORS[self.item_separator]}s between them"
        return f"items in {columns}"
