"""What the user says about reading messages and files.

Each option is declared here once, with its help. Commands build their flags from these classes,
so nothing here may import Numba or Arrow.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

from fim_core.errors import Answer, InputError
from fim_core.parsing.amounts import DecimalMark
from fim_core.parsing.conditions import Condition
from fim_core.parsing.paths import JsonPath
from fim_core.parsing.segment_names import check_names
from fim_core.parsing.times import parse_zone

DiscountUnit: TypeAlias = Literal["amount", "percent", "share"]
_ONE_VALUE = ("id_path", "time_path", "customer_path", "segment_path", "group_by")
_NAMED = ("segment_path", "attribute_path")
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}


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
    customer_path: str | None = None
    """Where a message holds its customer's id."""
    label_path: str | None = None
    """Where a message holds its items' display names, such as order.line_items[].title."""
    quantity_path: str | None = None
    """Where a message holds its items' quantities, which tell returns from sales."""
    price_path: str | None = None
    """Where a message holds its items' unit prices, which are multiplied by the quantities."""
    value_path: str | None = None
    """Where a message holds its lines' totals, in place of --price-path."""
    discount_path: str | None = None
    """Where a message holds its lines' discounts, which are taken off their values."""
    currency_path: str | None = None
    """Where a message holds its currency."""
    segment_path: tuple[str, ...] = ()
    """A field to keep as a segment, such as country=address.country. Repeat it for several."""
    attribute_path: tuple[str, ...] = ()
    """A field of a message to add as an item, such as store=leeds. Repeat it for several."""
    where: tuple[str, ...] = ()
    """Keep only the messages or rows with FIELD=VALUE; or with !=, <, <=, > or >=. Repeatable."""
    decimal_mark: DecimalMark | None = None
    """What comes before a number's decimals, where 1,234 or 1.234 could be read both ways."""
    discount_unit: DiscountUnit | None = None
    """Whether a discount of 10 is money off the line, or 10%, or whether 10% is a share of 0.1."""
    currency: str | None = None
    """The currency whose values count, such as EUR. Lines in any other have no value."""
    day_first: bool | None = None
    """Read 01/02/2026 as 1 February; --no-day-first reads it as 2 January."""
    timezone: str = "UTC"
    """The shop's time zone, such as Europe/London, for days and for times with no offset."""
    keep_returns: bool = False
    """Count the lines with a quantity of 0 or less too, and voided, cancelled or failed ones."""
    ignore: tuple[str, ...] = ()
    """An item to leave out of all counts, such as a bag or postage. Repeat it for several."""
    max_basket_items: int | None = None
    """Leave out a basket with more items than this, as wholesale."""
    labels: Path | None = None
    """A table of item and display name, such as a CSV file. Answers then show the names."""
    name_column: str | None = None
    """The column of display names in the catalogue or the table of labels, or none."""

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
        for name, kind in (("decimal_mark", DecimalMark), ("discount_unit", DiscountUnit)):
            if (value := getattr(self, name)) not in (None, *get_args(kind)):
                raise _not_among(name, value, get_args(kind))
        if self.price_path and self.value_path:
            raise InputError("pass `price_path=` or `value_path=`, not both")
        _ = self.zone, self.conditions
        self._check_paths()

    def _check_paths(self) -> None:
        for option in (name for name in self.given() if name.endswith(("_path", "group_by"))):
            for _, path in self.paths(option):
                if path.lines and option in _ONE_VALUE:
                    raise InputError(f"`{option}=` must lead to one value, so it cannot have []")
        names = (name for name, _ in self.paths("segment_path"))
        check_names(names, "write `segment_path='NAME=PATH'`")

    def paths(self, option: str) -> list[tuple[str, JsonPath]]:
        """Return each path that an option has, after its own name or the one in NAME=PATH."""
        return [_name_and_path(text, option) for text in _as_texts(getattr(self, option) or None)]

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

    @property
    def groups_by_customer(self) -> bool:
        """Whether the customer's id is a part of each group's."""
        keys = [path.text for _, path in self.paths("group_by")]
        customer = JsonPath.parse(self.customer_path or "customer").text
        return customer in keys

    def given(self) -> dict[str, Any]:
        """Return the options that are not at their defaults, as keyword arguments."""
        values = ((option, getattr(self, option.name)) for option in fields(self))
        return {option.name: value for option, value in values if value != option.default}


def _name_and_path(text: str, option: str) -> tuple[str, JsonPath]:
    name, _, rest = text.rpartition("=") if option in _NAMED else ("", "", text)
    path = JsonPath.parse(rest, option)
    return name.strip() or path.text.replace("[]", ""), path


def _as_texts(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (str(value),)
    return tuple(map(str, value))


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(MessageOptions):
    """How files and tables hold baskets, in place of what is detected."""

    basket_column: tuple[str, ...] = ()
    """The column whose rows make one basket. Repeat it for several, such as a member and a date."""
    merge_orders: bool = False
    """Rows with one order number are one basket, whatever their times, stores and customers."""
    separate_files: bool = False
    """Order numbers start again in each file. A basket's id then starts with its file's path."""
    fill_down: bool = False
    """A row without an order number belongs to the order above it."""
    item_column: str | None = None
    """The column of items, or none if --attribute-column gives them all."""
    pivot: bool = False
    """Each column is an item, which a row has if its number is above 0."""
    upper_case: bool = False
    """Put items in capitals, so that 47566b and 47566B are one."""
    time_column: str | None = None
    """The column of times, or none."""
    customer_column: str | None = None
    """The column of the customers' ids, or none."""
    label_column: str | None = None
    """The column of the items' display names, or none."""
    quantity_column: str | None = None
    """The column of quantities, which tell returns from sales, or none."""
    price_column: str | None = None
    """The column of unit prices, which are multiplied by the quantities, or none."""
    value_column: str | None = None
    """The column of the lines' totals, in place of --price-column."""
    discount_column: str | None = None
    """The column of the lines' discounts, which are taken off their values, or none."""
    currency_column: str | None = None
    """The column of currencies, or none."""
    segment_column: tuple[str, ...] = ()
    """A column to keep as a segment, such as Country or shop=Branch, or none. Repeatable."""
    attribute_column: tuple[str, ...] = ()
    """A column to add as an item, such as store=leeds. Repeat it for several."""
    separator: str | None = None
    """What lies between cells: space, tab, comma, semicolon or pipe."""
    item_separator: str | None = None
    """What lies between the items of a cell that is a whole basket, or none."""
    basket_per_line: bool = False
    """Read each line as a basket, however much the file looks like a table."""
    row_numbers: bool = False
    """Read each line as a basket, whose first cell is its number and no item."""
    skip_lines: int = 0
    """The number of lines to skip at the top of each file, such as a header above baskets."""
    encoding: str | None = None
    """The text's encoding, such as cp1252, if it is not UTF-8 or UTF-16 with its mark."""
    sheet: tuple[str, ...] = ()
    """A sheet to read, in a workbook that has several. Repeatable."""
    join: tuple[str, ...] = ()
    """A table whose columns are added by the one that it shares, or as FILE:COLUMN. Repeatable."""
    skip_bad_rows: bool = False
    """Report a row that cannot be read and go on, in place of stopping."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.price_column is not None and self.value_column is not None:
            raise InputError("pass `price_column=` or `value_column=`, not both")
        if not isinstance(self.skip_lines, int) or self.skip_lines < 0:
            raise InputError(f"`skip_lines=` must be 0 or more, not {self.skip_lines!r}")

    @property
    def ignored_items(self) -> list[str]:
        return [item.upper() if self.upper_case else item for item in self.ignore]

    @property
    def named_columns(self) -> list[str]:
        """The columns that are said to give the baskets and their items."""
        item = [self.item_column] if self.item_column and self.item_column != "none" else []
        attributes = [text.rpartition("=")[2] for text in self.attribute_column]
        return [*self.basket_column, *item] or attributes

    @property
    def columns(self) -> list[str]:
        """All that options say of the table's columns, as COLUMN, NAME=COLUMN or none."""
        texts = [each.column for each in self.conditions]
        for option, value in self.given().items():
            if option.endswith("_column") and option != "name_column":
                texts += _as_texts(value)
        return texts

    def answered(self, answer: Answer) -> Self:
        """Return these options with the answer's."""
        added: dict[str, Any] = {}
        for name, value in answer.options.items():
            before = getattr(self, name)
            added[name] = (*before, *_as_texts(value)) if isinstance(before, tuple) else value
        return replace(self, **added)


class ReadSettings(NamedTuple):
    """How one reading goes: the user's options, and what its caller needs."""

    options: ReadingOptions
    chunk_bytes: int
    with_details: bool = False
    """Whether segments and values are read. Mining needs neither."""
    with_times: bool = False
    """Whether the times must be right. If not, they only help to tell orders apart."""
    has_several_files: bool = False


def parse_separator(name: str, option: str) -> str:
    """Return the separator that `name` is, or is the name of."""
    for separator, its_name in SEPARATORS.items():
        if name in (separator, its_name):
            return separator
    raise _not_among(option, name, SEPARATORS.values())


def _not_among(option: str, value: object, choices: Collection[str]) -> InputError:
    cause = f"`{option}=` must be one of {', '.join(choices)}, not {value!r}"
    return InputError(cause, choices=choices)


def join_answer(path: str) -> Answer:
    return Answer({"join": path}, "if it has facts for the other files' rows")
