"""Rows as a table to read, in a terminal or a notebook. It needs neither Numba nor Arrow."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any, NamedTuple, TypeAlias

Row: TypeAlias = Mapping[str, Any]

ROWS_SHOWN = 20
"""By an object's `repr`, and in a notebook."""
# Control characters, line separators, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class TableColumn(NamedTuple):
    """A column whose cells are all empty is left out. A lambda would keep results from pickling."""

    heading: str
    cell: Callable[[Row], str]
    is_text: bool = False
    """Text is aligned to the left, and numbers to the right."""


class TextTable(NamedTuple):
    heading: Sequence[str]
    columns: Sequence[TableColumn]
    rows: Sequence[Row]
    notes: Sequence[str] = ()

    def lines(self) -> list[str]:
        """Return the columns' headings and the rows, without `heading` and `notes`."""
        padded = []
        for column, cells in self._cells():
            width = max(map(len, cells))
            padded.append([it.ljust(width) if column.is_text else it.rjust(width) for it in cells])
        return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]

    def __str__(self) -> str:
        return "\n".join(
            [*map(printable, self.heading), *self.lines(), *map(printable, self.notes)]
        )

    def html(self) -> str:
        tagged = []
        for column, cells in self._cells():
            style = f'style="text-align:{"left" if column.is_text else "right"}"'
            head, *body = map(escape, cells)
            tagged.append([f"<th {style}>{head}</th>", *(f"<td {style}>{it}</td>" for it in body)])
        rows = "".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*tagged, strict=True))
        above, below = (
            "".join(f"<p>{escape(line)}</p>" for line in lines)
            for lines in (self.heading, self.notes)
        )
        # These classes keep Jupyter from reading the text between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{above}<table>{rows}</table>{below}</div>'
        )

    def _cells(self) -> list[tuple[TableColumn, list[str]]]:
        cells = ((it, [printable(it.cell(row)) for row in self.rows]) for it in self.columns)
        return [(column, [column.heading, *texts]) for column, texts in cells if any(texts)]


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def shown_item(name: str) -> str:
    """Return the name for a table that joins items with +, quoted if it could be taken for two."""
    return printable(f'"{name}"' if re.search(r"(^| )[+→]( |$)", name) else name)


def shown_set(row: Row, key: str = "items") -> str:
    """Join the items under this key, or their display names."""
    labels = row.get("labels" if key == "items" else f"{key}_labels")
    return " + ".join(map(shown_item, labels or row[key]))


def shown_product(row: Row, prefix: str = "") -> str:
    item, label = row[f"{prefix}item"], row.get(f"{prefix}label")
    return item if label in (None, item) else f"{label} [{item}]"


def shown_count(row: Row, key: str = "count") -> str:
    count = row[key]
    return f"{count:,}" if isinstance(count, int) else f"{count:,.1f}"


def number_column(heading: str, key: str, style: str) -> TableColumn:
    return TableColumn(heading, partial(_formatted, key, style))


def text_column(heading: str, key: str) -> TableColumn:
    return TableColumn(heading, partial(_formatted, key, ""), is_text=True)


def _formatted(key: str, style: str, row: Row) -> str:
    return "" if row.get(key) is None else f"{row[key]:{style}}"


def _upper_bound(row: Row) -> str:
    most = shown_count(row, "count_max")
    return "" if most == shown_count(row) else most


def _affinity(row: Row) -> str:
    if "affinity" not in row:
        return ""
    return f"{'' if row['significant'] else 'weak '}{row['affinity']:,.1f}"


def _rule(row: Row) -> str:
    rule = f"{shown_set(row, 'antecedent')} → {shown_set(row, 'consequent')}"
    return f"{rule}  (redundant)" if row["redundant"] else rule


VALUE = number_column("Value", "value", ",.2f")
SUPPORT = number_column("Support", "support", ".2%")
CONFIDENCE = number_column("Confidence", "confidence", ".1%")
LIFT = number_column("Lift", "lift", ",.2f")
COUNT = TableColumn("Count", shown_count)
AT_MOST = TableColumn("At most", _upper_bound)
CUSTOMERS = number_column("Customers", "customers", ",")
ITEMS = TableColumn("Items", shown_set, is_text=True)

ITEMSET_COLUMNS = VALUE, SUPPORT, COUNT, AT_MOST, CUSTOMERS, ITEMS
RULE_COLUMNS = (
    CONFIDENCE,
    LIFT,
    number_column("Adjusted", "adjusted_lift", ",.2f"),
    TableColumn("Affinity", _affinity),
    SUPPORT,
    COUNT,
    AT_MOST,
    CUSTOMERS,
    TableColumn("Rule", _rule, is_text=True),
)
