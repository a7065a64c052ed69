"""What the user says about reading files. Each option is declared here once, with its help.

Commands build their flags from this class, so nothing here may import Numba or Arrow.
"""

from dataclasses import dataclass

from fim_core.errors import InputError
from fim_core.messages.options import MessageOptions

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(MessageOptions):
    """How files and tables hold baskets, in place of what is detected."""

    basket_column: tuple[str, ...] = ()
    """The column whose rows make one basket. Repeat it for several, such as a member and a date."""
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
    label_column: str | None = None
    """The column of the items' display names, or none."""
    quantity_column: str | None = None
    """The column of quantities, which tell returns from sales."""
    price_column: str | None = None
    """The column of unit prices, which are multiplied by the quantities, or none."""
    value_column: str | None = None
    """The column of the lines' totals, in place of --price-column."""
    segment_column: tuple[str, ...] = ()
    """A column to keep as a segment, such as Country or shop=Branch, or none. Repeatable."""
    attribute_column: tuple[str, ...] = ()
    """A column to add as an item, such as store=leeds. Repeat it for several."""
    day_first: bool | None = None
    """Read 01/02/2026 as 1 February; --no-day-first reads it as 2 January."""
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
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""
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


def parse_separator(name: str, option: str) -> str:
    """Return the separator that `name` is, or is the name of."""
    for separator, its_name in SEPARATORS.items():
        if name in (separator, its_name):
            return separator
    names = SEPARATORS.values()
    raise InputError(f"`{option}=` must be one of {', '.join(names)}, not {name!r}", choices=names)
