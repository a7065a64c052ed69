"""What the user says about reading messages. Each option is declared here once, with its help.

Commands build their flags from this class, so nothing here may import Numba or Arrow.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import tzinfo
from pathlib import Path
from typing import Any, Self, get_args

from fim_core.errors import InputError
from fim_core.parsing.amounts import DecimalMark
from fim_core.parsing.conditions import Condition
from fim_core.parsing.times import parse_zone


@dataclass(frozen=True, kw_only=True)
class MessageOptions:
    """How JSON messages hold baskets, and which of them count."""

    baskets_path: str | None = None
    """Where a message holds several baskets, such as orders[]. Other paths start from each."""
    group_by: tuple[str, ...] = ()
    """Where messages that are one line each hold their order or session. Repeatable."""
    items_path: str | None = None
    """Where a message holds its items, such as order.line_items[].sku."""
    id_path: str | None = None
    """Where a message holds its order number. Only the first message with each one counts."""
    time_path: str | None = None
    """Where a message holds its time."""
    label_path: str | None = None
    """Where a message holds its items' display names, such as order.line_items[].title."""
    quantity_path: str | None = None
    """Where a message holds its items' quantities, which tell returns from sales."""
    price_path: str | None = None
    """Where a message holds its items' unit prices, which are multiplied by the quantities."""
    value_path: str | None = None
    """Where a message holds its lines' totals, in place of --price-path."""
    segment_path: tuple[str, ...] = ()
    """A field to keep as a segment, such as country=address.country. Repeat it for several."""
    attribute_path: tuple[str, ...] = ()
    """A field of a message to add as an item, such as store=leeds. Repeat it for several."""
    where: tuple[str, ...] = ()
    """Keep only the messages or rows with FIELD=VALUE; or with !=, <, <=, > or >=. Repeatable."""
    decimal_mark: DecimalMark | None = None
    """What comes before a number's decimals, where 1,234 or 1.234 could be read both ways."""
    timezone: str = "UTC"
    """The shop's time zone, such as Europe/London, for days and for times with no offset."""
    keep_returns: bool = False
    """Count the lines with a quantity of 0 or less too."""
    ignore: tuple[str, ...] = ()
    """An item to leave out of all counts, such as a bag or postage. Repeat it for several."""
    max_basket_items: int | None = None
    """Leave out a basket with more items than this, as wholesale."""
    labels: Path | None = None
    """A table of item and display name, such as a CSV file. Answers then show the names."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.default == () and not isinstance(value, tuple):
                object.__setattr__(self, option.name, _as_texts(value))
            elif option.name.endswith("_column") and isinstance(value, int):
                object.__setattr__(self, option.name, str(value))
        if isinstance(self.labels, str | os.PathLike):
            object.__setattr__(self, "labels", Path(self.labels))
        most = self.max_basket_items
        if most is not None and (not isinstance(most, int) or most < 1):
            raise InputError(f"`max_basket_items=` must be at least 1, not {most!r}")
        if self.decimal_mark not in (None, "point", "comma"):
            raise InputError(
                f"`decimal_mark=` must be point or comma, not {self.decimal_mark!r}",
                choices=get_args(DecimalMark),
            )
        if self.price_path and self.value_path:
            raise InputError("pass `price_path=` or `value_path=`, not both")
        _ = self.zone, self.conditions

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Take keyword arguments, where a repeatable option may be a list or a single value."""
        for name in options.keys() - {option.name for option in fields(cls)}:
            raise InputError(f"{name} is not an option for this input")
        return cls(**options)

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone)

    @property
    def conditions(self) -> list[Condition]:
        return [Condition.parse(text, self.zone) for text in self.where]

    def given(self) -> dict[str, Any]:
        """Return the options that are not at their defaults, as keyword arguments."""
        values = ((option, getattr(self, option.name)) for option in fields(self))
        return {option.name: value for option, value in values if value != option.default}


def _as_texts(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (str(value),)
    return tuple(map(str, value))
