"""What `fim recommend` found, in each format."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import pyarrow as pa

from fim_core.itemsets.export import in_pieces
from fim_core.parsing.units import some
from fim_service.cli.destination import Destination
from fim_service.cli.output import note, printable, shown_item

_TEXTS = pa.list_(pa.string())
_COLUMNS = {
    "item": pa.string(),
    **dict.fromkeys(["count", "confidence", "lift", "score"], pa.float64()),
    "because": _TEXTS,
}
_SOMETIMES = {"label": pa.string(), "because_labels": _TEXTS, "level": pa.string()}
_HEADING = "Confidence      Lift      Count  Item\n"


def write_advice(answer: Mapping[str, Any], destination: Destination) -> None:
    """Write an answer of `GET /v1/recommendations`."""
    rows, reason = answer["recommendations"], answer.get("reason")
    if destination.format == "json":
        destination.write([msgspec.json.encode(answer) + b"\n"])
    elif destination.format == "table":
        destination.write([f"{_HEADING if rows else ''}{''.join(map(_line, rows))}".encode()])
    else:
        used = {name for row in rows for name in row}
        columns = _COLUMNS | {name: kind for name, kind in _SOMETIMES.items() if name in used}
        if "fill" in used:
            columns["fill"], rows = pa.bool_(), [{"fill": False} | row for row in rows]
        table = pa.Table.from_pylist(rows, pa.schema(columns))
        destination.write(in_pieces([table], destination.format))
    if rows and (unknown := answer["unknown"]):
        note(f"No basket has {', '.join(map(repr, unknown))}.")
    if reason:
        note(f"{'Note' if rows else 'Nothing to suggest'}: {reason}.")


def write_partners(tables: Iterable[pa.Table], destination: Destination) -> None:
    """Write the tables of `GET /v1/recommendations/all`."""
    rows = items = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows, items
        for table in tables:
            rows, items = rows + len(table), items + len(table["for_item"].unique())
            yield table

    if destination.format == "table":
        destination.write("".join(map(_lines, it.to_pylist())).encode() for it in counted())
    else:
        destination.write(in_pieces(counted(), destination.format))
    where = f"Wrote {destination.path}: " if destination.path else ""
    note(f"{where}{some(rows, 'suggestion')} for {some(items, 'item')}")


def _lines(row: Mapping[str, Any]) -> str:
    title = f"\nWith {_named(row['for_item'], row.get('for_label'))}\n{_HEADING}"
    return (title if row["rank"] == 1 else "") + _line(
        row, says_why=not row["because"] or row.get("level")
    )


def _line(row: Mapping[str, Any], says_why: object = True) -> str:
    causes = " + ".join(map(shown_item, row.get("because_labels") or row["because"]))
    level = f"the {printable(row['level'])} " if row.get("level") else ""
    why = f"  (with {level}{causes})" if causes else "  (a best seller)"
    numbers = f"{row['confidence']:10.1%}  {row['lift']:8,.2f}  {row['count']:9,.1f}"
    return f"{numbers}  {_named(row['item'], row.get('label'))}{why if says_why else ''}\n"


def _named(item: str, label: str | None) -> str:
    return printable(item if label in (None, item) else f"{label} [{item}]")
