"""What a batch of messages comes to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import Provenance
from fim_core.io.formats.json import UNDECODABLE
from fim_core.native.arrays import Int64s
from fim_core.parsing.paths import JsonPath

# The keys of a tally. A stream stores them.
WHERE, RETURNS, WHOLESALE = "where", "returns", "max_basket_items"
RETURNED_LINES, TOO_MANY_SEGMENTS = "returned_lines", "segments_past_limit"
TOMBSTONES, REMOVALS, OTHER_EVENTS = "tombstones", "removals", "other_events"
ORPHAN_CHANGES = "changes_without_order"
MISSING = "missing:"
"""Is followed by a path that messages lack."""
DIGEST = "\0"
"""Starts a line's `row` if that is a hash of its content."""

_LEFT_OUT = {
    WHERE: "by `where=`",
    RETURNS: "as a return: no quantity is above 0 (see `keep_returns=True`)",
    WHOLESALE: "by `max_basket_items=`",
    TOMBSTONES: "as a tombstone",
    OTHER_EVENTS: "as an event about no row",
}


class Line(msgspec.Struct, gc=False, array_like=True):
    """One item of the basket that `group` names."""

    group: str
    item: str
    """Empty if the message had none."""
    time: int
    quantity: float | None = None
    """With 0 or less, the line does not count. None if it is unknown, or returns are kept."""
    value: float | None = None
    """The money paid: the price times the quantity, or the line's total."""
    label: str | None = None
    segments: dict[str, str | None] | None = None
    attributes: tuple[str, ...] = ()
    row: str | None = None
    """Is the same where a line comes again. None if nothing tells."""
    removes: bool = False
    """Whether it takes an earlier line of its group back, as a delete or an update does."""
    customer: str | None = None
    op: str = ""
    """A change event's kind: c for a create, r for a snapshot's row, u for an update, or d."""

    @property
    def is_change(self) -> bool:
        """Whether it is about an earlier line, and so makes no basket."""
        return self.removes or self.op == "u"

    @property
    def is_replaced(self) -> bool:
        """Whether it is the first of an update's two lines."""
        return self.removes and self.op == "u"

    @property
    def can_correct(self) -> bool:
        """Whether it says which row it is, so that it counts once even in a closed order."""
        return self.row is not None or bool(self.op)

    @property
    def is_named(self) -> bool:
        """Whether `row` is the line's own id, which stays when the line changes."""
        return self.row is not None and not self.row.startswith(DIGEST)


class Miss(NamedTuple):
    """A message that gave nothing."""

    row: int
    raw: bytes
    reason: str
    """Why it is rejected; or the tally's key, if it is only left out."""
    is_rejected: bool = True
    condition: JsonPath | None = None
    """The field whose `where` it failed."""

    def __str__(self) -> str:
        if self.is_rejected:
            return self.reason
        if not (path := self.condition):
            return f"left out {_LEFT_OUT[self.reason]}"
        message = whole_message(self.raw)
        value = msgspec.json.encode(path.first_in(message)).decode()[:80]
        return (
            f"left out by `where=` on {path.text}: {path.why_missing(message) or f'it is {value}'}"
        )


def whole_message(raw: bytes) -> Any:
    """Decode all of it, to word a reason. The parts that the paths skipped may be beyond that."""
    try:
        return msgspec.json.decode(raw)
    except UNDECODABLE:
        return None


_NONE = np.empty(0, np.int64)
_NO_BASKETS = Baskets.empty(0, times=_NONE)
_NO_PROVENANCE = Provenance.of_marks(_NONE)


@dataclass(frozen=True)
class Batch:
    """Each of the rows says which of the given messages something is from."""

    baskets: Baskets = _NO_BASKETS
    provenance: Provenance = _NO_PROVENANCE
    rows: Int64s = field(default_factory=_NONE.copy)
    lines: Sequence[Line] = ()
    """With `group_by`, messages give these in place of baskets."""
    line_rows: Int64s = field(default_factory=_NONE.copy)
    misses: Sequence[Miss] = ()
    tally: Counter[str] = field(default_factory=Counter)
    values_seen: Mapping[str, list[str]] = field(default_factory=dict)
    """In each field that has conditions."""
    stand_ins: Sequence[str] = ()
    """The names that stood in for a blank code."""
    currencies: Mapping[str, int] = field(default_factory=dict)

    def placed(self, rows: Int64s) -> "Batch":
        """Return it as part of a larger batch, in which its messages have these rows."""
        misses = [each._replace(row=int(rows[each.row])) for each in self.misses]
        return replace(self, rows=rows[self.rows], line_rows=rows[self.line_rows], misses=misses)

    def merged(self, other: "Batch") -> "Batch":
        """Add the baskets and misses of other messages of the same batch."""
        order = np.argsort(rows := np.concatenate([self.rows, other.rows]), kind="stable")
        return replace(
            self,
            baskets=Baskets.concat([self.baskets, other.baskets]).take(order),
            provenance=Provenance.concat([self.provenance, other.provenance])[order],
            rows=rows[order],
            misses=sorted([*self.misses, *other.misses], key=attrgetter("row")),
            tally=self.tally + other.tally,
        )
