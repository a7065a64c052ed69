"""What trends and comparisons have in common: their filters, and a page of their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fim_core.change.trends import DIRECTIONS, Direction
from fim_core.choices import Source
from fim_core.errors import InputError
from fim_core.itemsets.export import to_csv
from fim_core.query.answer import SliceSummary
from fim_core.query.query import Query

Row = dict[str, Any]

_FIRST, _LAST = ("items", "labels", "z", "ratio"), ("related", "related_labels", "new")
TREND_COLUMNS = (*_FIRST, "support_now", "support_before", "since", "since_basket", *_LAST)
CHANGE_COLUMNS = (*_FIRST, "support", "base_support", "count", "base_count", *_LAST)
# Those that a page's values may not show.
_COLUMN_TYPES = {
    **dict.fromkeys(("items", "labels", "related", "related_labels"), pa.list_(pa.string())),
    **{"ratio": pa.float64(), "since": pa.string(), "new": pa.bool_()},
}


@dataclass(frozen=True, kw_only=True)
class MoverQuery(Query):
    """A page of the sets that move one way. `contains` and `exclude` look at `related` too."""

    direction: Direction = "up"
    min_size: int = 1
    max_size: int | None = None
    contains: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    limit: int = 100
    offset: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.direction not in DIRECTIONS:
            raise InputError(f"direction must be up or down, not {self.direction!r}")
        if self.min_size < 1 or self.limit < 0 or self.offset < 0:
            raise InputError("min_size must be at least 1, and offset and limit at least 0")
        if self.max_size is not None and self.max_size < self.min_size:
            raise InputError(f"max_size is below min_size ({self.min_size})")

    def passes(self, row: Row) -> bool:
        size, involved = len(row["items"]), {*row["items"], *row["related"]}
        fits = self.min_size <= size <= (self.max_size or size)
        return fits and involved.issuperset(self.contains) and involved.isdisjoint(self.exclude)


@dataclass(frozen=True)
class Movers:
    rows: list[Row]
    """The page: one row a cause, the strongest first."""
    total: int
    """Matches before paging."""
    threshold: float
    """The size of z that a set must reach."""
    source: Source
    reason: str | None = None
    """Why the page is empty, or may lack something."""
    slice: SliceSummary | None = None
    base: SliceSummary | None = None
    """What the slice was compared with."""

    def to_rows(self) -> list[Row]:
        return self.rows

    def to_csv(self, columns: Sequence[str]) -> bytes:
        has_labels = any("labels" in row for row in self.rows)
        names = [name for name in columns if has_labels or "labels" not in name]
        cells = {name: [row[name] for row in self.rows] for name in names}
        return to_csv(pa.table({n: pa.array(cells[n], _COLUMN_TYPES.get(n)) for n in names}))

    def describe(self, direction: Direction, lists: str) -> dict[str, Any]:
        """Return the whole answer, ready for JSON, with the rows under `lists`."""
        sides = {"slice": self.slice, "base": self.base}
        about: Row = {name: facts.describe() for name, facts in sides.items() if facts}
        about |= {"source": self.source, "direction": direction, "threshold": self.threshold}
        about |= {"total": self.total, lists: self.rows}
        return about | {"reason": self.reason} if self.reason else about


def page_of(
    rows: list[Row], query: MoverQuery, why_none: str, why_unknown: Callable[[str], str | None]
) -> tuple[list[Row], int, str | None]:
    """Return the page, the number of matches, and why it is empty if it is."""
    matches = list(filter(query.passes, rows))
    if page := matches[query.offset :][: query.limit]:
        return page, len(matches), None
    if matches:
        return [], len(matches), f"limit and offset leave none of the {len(matches):,} matches"
    if not rows:
        return [], 0, why_none
    unknown = filter(None, map(why_unknown, query.contains))
    return [], 0, next(unknown, "nothing that moves passes these filters")


def joined(*reasons: str | None) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, reasons))) or None
