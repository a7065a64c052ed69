"""The segments of a slice, with their values."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypedDict

from fim_core.itemsets.display import Row, TableColumn, number_column, shown_count, text_column
from fim_core.parsing.times import format_time
from fim_core.query.base import Names, Query
from fim_core.query.result import Envelope, Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset


class SegmentValue(TypedDict):
    value: str
    baskets: int
    weight: Annotated[float, "Their decayed sum, unless the slice has a period."]


class SegmentValues(TypedDict):
    name: str
    values: list[SegmentValue]


class Segments(Envelope):
    levels: Annotated[list[str], "The catalogue's columns, for `level` and `across`."]
    earliest: Annotated[str | None, "The least time of these baskets."]
    latest: Annotated[str | None, "The greatest."]


class _Line(TypedDict):
    name: str
    value: str
    baskets: int
    weight: float


def _lines(rows: Sequence[Row]) -> list[Row]:
    return [{"name": row["name"], **value} for row in rows for value in row["values"]]


def _weight(line: Row) -> str:
    return "" if line["weight"] == line["baskets"] else shown_count(line, "weight")


_TABLE = (
    number_column("Baskets", "baskets", ","),
    TableColumn("Weight", _weight),
    text_column("Segment", "name"),
    text_column("Value", "value"),
)


@dataclass(frozen=True)
class SegmentsQuery(Query):
    """Show each segment's values with their baskets, the commonest first."""

    names = Names("segments", "list_segments", "Slices", command="segments")
    layout = Layout(
        "segments", SegmentValues, _TABLE, Segments, has_slice=True, flatten=_lines, flat_row=_Line
    )
    columns = ("segments",)

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.query.slicer import NO_SEGMENTS

        source = dataset.slice(self, *self.columns)
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        weights: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for chunk in source:
            for name, segment in chunk.segments.items():
                counts[name].update(segment.sums())
                weights[name].update(segment.sums(chunk.weights))
        rows = []
        for name, baskets in sorted(counts.items()):
            values = [
                {"value": value, "baskets": baskets[value], "weight": weights[name][value]}
                for value in sorted(baskets, key=lambda value: (-baskets[value], value))
            ]
            if values:
                rows.append({"name": name, "values": values})
        span = source.stats.span if dataset.clock is not None else None
        earliest, latest = map(format_time, span) if span else (None, None)
        details = {"levels": list(dataset.catalog.levels), "earliest": earliest, "latest": latest}
        why = None if rows else NO_SEGMENTS
        return self.result(source, rows, why, total=len(rows), details=details)
