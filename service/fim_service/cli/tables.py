"""Results, drawn for the terminal. Users' text is only ever `Text`, which Rich does not read."""

from collections.abc import Mapping, Sequence, Sized
from datetime import date, datetime
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from fim_core.parsing.units import some
from fim_service.cli.output import printable, shown_item


def itemsets_table(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Draw rows as `Itemsets.to_rows` gives them. Upper bounds show only if they differ."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    numbers = {
        "Support": [f"{row['support']:.2%}" for row in rows],
        "Count": [_count(row["count"]) for row in rows],
        "At most": [_count(row["count_max"]) for row in rows],
    }
    if rows and "value" in rows[0]:
        numbers = {"Value": [f"{row['value']:,.2f}" for row in rows]} | numbers
    if numbers["At most"] == numbers["Count"]:
        del numbers["At most"]
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Items", overflow="fold")
    for row, *cells in zip(rows, *numbers.values(), strict=True):
        table.add_row(*cells, Text(_joined(row.get("labels") or row["items"])))
    return table


def trends_table(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Draw rows as `Trends.rows` gives them."""
    columns = {
        "Now": [f"{row['support_now']:.2%}" for row in rows],
        "Before": [f"{row['support_before']:.2%}" for row in rows],
        "z": [f"{row['z']:.1f}" for row in rows],
        "Since": [_local_time(row["since"]) for row in rows],
    }
    return _movers_table(rows, "Trend", columns, "new")


def _movers_table(
    rows: Sequence[Mapping[str, Any]], first: str, columns: Mapping[str, list[str]], if_new: str
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in (first, *columns):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Items", overflow="fold")
    for row, *cells in zip(rows, *columns.values(), strict=True):
        arrow, colour = ("▲", "green") if row["z"] > 0 else ("▼", "red")
        items = Text(_joined(row.get("labels") or row["items"]))
        if related := row.get("related_labels") or row["related"]:
            items.append(f" (with {_joined(related)})", "dim")
        if row.get("new"):
            items.append(f" ({if_new})", "cyan")
        ratio = "" if row["ratio"] is None else f" {row['ratio']:.2f}×"
        table.add_row(Text(arrow + ratio, colour), *cells, items)
    return table


def trending_answer(answer: Mapping[str, Any]) -> Group:
    """Draw an answer of `GET /v1/trending`, with its window."""
    rows = answer["trending"]
    return _framed(answer, rows, trends_table(rows), _reason(answer, rows, "trends"))


def compared_answer(answer: Mapping[str, Any]) -> Group:
    """Draw an answer of `GET /v1/compare`, with its two sides."""
    rows = answer["changes"]
    columns = {
        "Slice": [f"{row['support']:.2%}" for row in rows],
        "Base": [f"{row['base_support']:.2%}" for row in rows],
        "z": [f"{row['z']:.1f}" for row in rows],
    }
    table = _movers_table(rows, "Change", columns, "not in the base")
    return _framed(answer, rows, table, _reason(answer, rows, "changes"))


def _reason(answer: Mapping[str, Any], rows: Sized, listed: str) -> list[str]:
    reason = answer.get("reason")
    if not len(rows):
        return [f"No {listed}: {reason or 'none passes the filters'}"]
    return [f"{reason[0].upper()}{reason[1:]}."] if reason else []


def live_answer(answer: Mapping[str, Any]) -> Group:
    """Draw an answer of `GET /v1/itemsets`, with its window and what it leaves out."""
    rows = answer["itemsets"]
    notes = _reason(answer, rows, "itemsets")
    if answer.get("uncertain"):
        notes.append(f"{answer['uncertain']:,} sets have bounds on both sides of the threshold.")
    return _framed(answer, rows, itemsets_table(rows), notes)


def _framed(answer: Mapping[str, Any], rows: Sized, table: Table, notes: list[str]) -> Group:
    if left_out := answer.get("slice", {}).get("items_left_out"):
        notes = [*notes, f"Left out {some(left_out, 'item')} that the catalogue does not place."]
    if answer.get("more"):
        notes = [f"The top {len(rows):,}.", *notes]
    elif 0 < len(rows) < answer["total"]:
        notes = [f"The top {len(rows):,} of {answer['total']:,}.", *notes]
    if answer.get("window", {}).get("catching_up"):
        notes = [*notes, "The service is still catching up."]
    heading = (Text(printable(line), "bold") for line in _heading(answer))
    body = Group(Text(), table) if len(rows) else Group()
    return Group(*heading, body, *(Text(printable(line), "dim") for line in notes))


def _heading(answer: Mapping[str, Any]) -> list[str]:
    if base := answer.get("base"):
        name = " and ".join(base["where"]) or ("all others" if base["others"] else "all segments")
        return [_describe_slice(answer["slice"]), _describe_slice(base, f"base ({name})")]
    if facts := answer.get("slice"):
        return [_describe_slice(facts)]
    window = answer["window"]
    counted = f"{window['baskets']:,} baskets counted (weight {window['weight']:,.1f})"
    if answer.get("source") == "recount":
        return [f"{counted}; recounted exactly"]
    return [f"{counted}; {window['tracked']:,} sets of up to {window['max_size']} items"]


def _describe_slice(facts: Mapping[str, Any], name: str = "slice") -> str:
    period = "".join(f" {end} {facts[end]}" for end in ("from", "to") if facts[end])
    weight = "" if facts["weight"] == facts["baskets"] else f" (weight {facts['weight']:,.1f})"
    return f"{some(facts['baskets'], 'basket')} in the {name}{period}{weight}"


def _joined(names: Sequence[str]) -> str:
    return " + ".join(map(shown_item, names))


def _local_time(iso: str) -> str:
    moment = datetime.fromisoformat(iso).astimezone()
    return f"{moment:%H:%M:%S}" if moment.date() == date.today() else f"{moment:%Y-%m-%d %H:%M}"


def _count(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else f"{count:,.1f}"
