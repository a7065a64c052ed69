"""Results, drawn for the terminal. Users' text is only ever `Text`, which Rich does not read."""

from collections.abc import Mapping, Sequence, Sized
from datetime import date, datetime
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from fim_core.units import some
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
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("Trend", "Now", "Before", "z", "Since"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Items", overflow="fold")
    for row in rows:
        arrow, colour = ("▲", "green") if row["z"] > 0 else ("▼", "red")
        items = Text(_joined(row.get("labels") or row["items"]))
        if related := row.get("related_labels") or row["related"]:
            items.append(f" (with {_joined(related)})", "dim")
        table.add_row(
            Text(f"{arrow} {row['ratio']:.2f}×", colour),
            f"{row['support_now']:.2%}",
            f"{row['support_before']:.2%}",
            f"{row['z']:.1f}",
            _local_time(row["since"]),
            items,
        )
    return table


def trending_answer(answer: Mapping[str, Any]) -> Group:
    """Draw an answer of `GET /v1/trending`, with its window."""
    rows = answer["trending"]
    notes = [] if rows else [f"No trends: {answer['reason']}"]
    return _framed(answer, rows, trends_table(rows), notes)


def live_answer(answer: Mapping[str, Any]) -> Group:
    """Draw an answer of `GET /v1/itemsets`, with its window and what it leaves out."""
    rows, notes = answer["itemsets"], []
    if not rows:
        notes.append(f"No itemsets: {answer.get('reason') or 'none passes the filters'}")
    elif reason := answer.get("reason"):
        notes.append(f"{reason[0].upper()}{reason[1:]}.")
    if answer.get("uncertain"):
        notes.append(f"{answer['uncertain']:,} sets have bounds on both sides of the threshold.")
    return _framed(answer, rows, itemsets_table(rows), notes)


def _framed(answer: Mapping[str, Any], rows: Sized, table: Table, notes: list[str]) -> Group:
    window = answer["window"]
    heading = (
        f"{window['baskets']:,} baskets counted (weight {window['weight']:,.1f}); "
        f"{window['tracked']:,} sets of up to {window['max_size']} items"
    )
    if answer.get("source") == "recount":
        heading = f"{heading.partition(';')[0]}; recounted exactly"
    if facts := answer.get("slice"):
        heading = _describe_slice(facts)
        if left_out := facts["items_left_out"]:
            notes = [
                *notes,
                f"Left out {some(left_out, 'item')} that the catalogue does not place.",
            ]
    if answer.get("more"):
        notes = [f"The top {len(rows):,}.", *notes]
    elif 0 < len(rows) < answer["total"]:
        notes = [f"The top {len(rows):,} of {answer['total']:,}.", *notes]
    if window.get("catching_up"):
        notes = [*notes, "The service is still catching up."]
    body = Group(Text(), table) if len(rows) else Group()
    return Group(Text(heading, "bold"), body, *(Text(printable(line), "dim") for line in notes))


def _describe_slice(facts: Mapping[str, Any]) -> str:
    period = "".join(f" {end} {facts[end]}" for end in ("from", "to") if facts[end])
    weight = "" if period else f" (weight {facts['weight']:,.1f})"
    return f"{some(facts['baskets'], 'basket')} in the slice{period}{weight}"


def _joined(names: Sequence[str]) -> str:
    return " + ".join(map(shown_item, names))


def _local_time(iso: str) -> str:
    moment = datetime.fromisoformat(iso).astimezone()
    return f"{moment:%H:%M:%S}" if moment.date() == date.today() else f"{moment:%Y-%m-%d %H:%M}"


def _count(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else f"{count:,.1f}"
