"""What every query gives: rows, where they came from, and what they may lack."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NotRequired, TypedDict

import msgspec

from fim_core.choices import AnswerSource, Format, Lack
from fim_core.itemsets.display import ROWS_SHOWN, Row, TableColumn, TextTable
from fim_core.itemsets.exportable import Exportable
from fim_core.query.captions import heading_of, notes_of

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from fim_core.query.row_formats import Rows

NO_BASKETS = "no baskets yet"
_FEW_ROWS = 1000


@dataclass(frozen=True)
class SliceSummary:
    """What a slice came to."""

    baskets: int
    weight: float
    from_: str | None
    to: str | None
    items_left_out: Annotated[int | None, "Those without a value in `level` or `across`."]


class Envelope(TypedDict):
    """What stands beside the rows of every result in JSON."""

    source: Annotated[AnswerSource, "Where the counts come from."]
    slice: NotRequired[SliceSummary]
    total: Annotated[int, "Matches before paging."]
    more: Annotated[bool, "There may be matches beyond `total`."]
    uncertain: Annotated[int, "Rows that pass or fail depending on their bounds."]
    complete: Annotated[bool, "False if a row that belongs here may be missing."]
    reason: NotRequired[Annotated[str, "Why the list is empty, or is less than the whole truth."]]
    lacks: NotRequired[Annotated[list[Lack], "What the rows would use, if the baskets had it."]]


class Layout(NamedTuple):
    """What a query's result holds, and how it is shown."""

    key: str | None
    """Where JSON has the rows. With None there is one row, whose fields are in the envelope."""
    row: type
    """A TypedDict, whose `Annotated` fields have their descriptions."""
    table: Sequence[TableColumn]
    envelope: type = Envelope
    """A TypedDict like `Envelope`, with any `details`."""
    has_slice: bool = False
    """Whether it tells what the slice came to even if that is the whole window."""
    flatten: Callable[[Sequence[Row]], list[Row]] | None = None
    """Makes the lines of a table or of CSV, if those are not the rows. They are `flat_row`."""
    flat_row: type | None = None
    if_empty: str | None = None
    """What to say before the reason, in place of "No KEY"."""
    is_bare: bool = False
    """Whether a command prints the table alone, and tells the notes on standard error."""

    def text(self, document: Row, most_rows: int | None = None) -> TextTable:
        """Return a result's JSON document as a table to read."""
        rows = [document] if self.key is None else document[self.key]
        notes = self.notes(document, len(rows))
        lines = self.flatten(rows) if self.flatten else rows
        if most_rows is not None and len(lines) > most_rows:
            lines, notes = lines[:most_rows], [f"… {len(lines):,} rows in all.", *notes]
        return TextTable(heading_of(document), self.table, lines, notes)

    def notes(self, document: Row, rows: int) -> list[str]:
        return notes_of(document, rows, self.if_empty or f"No {self.key}")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Exportable):
    """A query's rows. It can be used as a list of them, and its `details` as attributes."""

    layout: Layout
    rows: Rows
    """`Itemsets` or `Rules` for those queries, and otherwise a list of dicts."""
    source: AnswerSource
    total: int = 0
    """Matches before paging."""
    more: bool = False
    """Whether there may be matches beyond `total`."""
    uncertain: int = 0
    """Rows that pass or fail, depending on where between their bounds the true counts lie."""
    complete: bool = True
    """False if a row that belongs here may be missing, beside the uncertain ones."""
    reason: str | None = None
    """Why there are no rows, or they are less than the whole truth."""
    slice: SliceSummary | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    lacks: Sequence[Lack] = ()
    """What the rows would use, if the baskets had it."""

    def __getattr__(self, name: str) -> Any:
        if "layout" in vars(self):  # Not so while it is being copied or unpickled.
            if name in self.layout.envelope.__annotations__:
                return self.details.get(name)
            if self.layout.key is None and name in self.layout.row.__annotations__:
                return self[0].get(name)
        raise AttributeError(f"a result has no attribute {name!r}")

    def lacking(self, why: str | None) -> Result:
        """Mark it as incomplete, if there is a reason to."""
        return replace(self, complete=False, reason=joined(self.reason, why)) if why else self

    def __len__(self) -> int:
        return len(self.rows if isinstance(self.rows, Sized) else self._listed)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._listed)

    def __getitem__(self, index: Any) -> Any:
        return self._listed[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result | list) and list(self) == list(other)

    def _text(self) -> TextTable:
        return self.layout.text(self.document(self._listed), ROWS_SHOWN)

    @cached_property
    def _listed(self) -> list[dict[str, Any]]:
        if isinstance(self.rows, list):
            return self.rows
        return list(self.to_arrow().to_pylist())

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a JSON-ready dict for each row."""
        return list(self._listed)

    def to_pandas(self) -> pd.DataFrame:
        return self.to_arrow().to_pandas()

    def batches(self, size: int) -> Iterator[pa.Table]:
        from fim_core.query.row_formats import batches_of

        return batches_of(self.rows, self.layout.row, size)

    def document(self, rows: object) -> dict[str, Any]:
        """Return what JSON holds: the envelope, with these in place of the rows."""
        members = {"slice": self.slice, "source": self.source, **self.details}
        members |= {"total": self.total, "more": self.more, "uncertain": self.uncertain}
        members |= {"complete": self.complete, "reason": self.reason}
        members["lacks"] = list(self.lacks) or None
        document = {
            name: _as_json(value)
            for name, value in members.items()
            if value is not None or name in self.details
        }
        return document | (self[0] if self.layout.key is None else {self.layout.key: rows})

    def notes(self) -> list[str]:
        """Return what a table would say below the rows. Rows that are still to be made stay so."""
        return self.layout.notes(
            self.document(None), len(self) if isinstance(self.rows, Sized) else 1
        )

    def to_json(self, **about: object) -> bytes:
        """Return the document, which starts with any further members."""
        return msgspec.json.encode(about | self.document(msgspec.Raw(self.json_rows)))

    @property
    def is_small(self) -> bool:
        return len(self) <= _FEW_ROWS

    def detached(self) -> Result:
        """Return a small result ready to be sent, and holding nothing but its own rows."""
        if not self.is_small:
            return self
        result = self if isinstance(self.rows, list) else replace(self, rows=self.to_arrow())
        _ = result.json_rows
        return result

    @cached_property
    def json_rows(self) -> bytes:
        """The rows as a JSON array. It is kept, since equal requests share one result."""
        from fim_core.query.row_formats import json_array

        return json_array(self.rows, self.layout.row)

    def pieces(self, format: Format) -> Iterator[bytes]:
        """Yield a file of the rows alone, a part at a time."""
        from fim_core.query.row_formats import batches_of, file_pieces

        rows, row_type = self.rows, self.layout.row
        if format == "csv" and self.layout.flatten and self.layout.flat_row:
            rows, row_type = self.layout.flatten(self.to_rows()), self.layout.flat_row
        return file_pieces(batches_of(rows, row_type), format)


class ListResult(list[dict[str, Any]], Result):
    """A result whose rows are dicts is a list of them, for `json.dumps` and data frames."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        vars(self).update(vars(result))

    __repr__ = Result.__repr__


def _as_json(value: object) -> object:
    if isinstance(value, SliceSummary):
        return {name.rstrip("_"): each for name, each in vars(value).items()}
    return value


def joined(*reasons: str | None) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, reasons))) or None


def why_ignored(item: str) -> str:
    return f"the item {item!r} is left out of every basket by `ignore=`"
