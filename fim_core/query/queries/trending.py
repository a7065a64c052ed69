"""What is rising and falling: in the live window, or in a slice."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

from fim_core.choices import Direction
from fim_core.errors import TooLargeError
from fim_core.itemsets.display import Row, TableColumn, number_column, shown_set
from fim_core.limits import DEFAULT_MAX_SIZE
from fim_core.query.base import CounterQuery, Names, page_of_changes
from fim_core.query.filters import ChangePage
from fim_core.query.result import Envelope, Layout, Result

if TYPE_CHECKING:
    from fim_core.change.trends import Trends
    from fim_core.choices import AnswerSource
    from fim_core.query.dataset import Dataset
    from fim_core.query.sliced_source import SlicedSource
    from fim_core.window.view import View

# For its time, its place in their order, and its weight.
_BYTES_A_BASKET = 64
_LEAST_WEIGHT = 1e-12
_TOO_FEW = "too few baskets in the slice to compare the latest with the earlier ones"
_TOO_QUIET = "too little traffic in the slice, whose latest baskets weigh {:.1f}"


class TrendRow(TypedDict):
    items: list[str]
    labels: NotRequired[Annotated[list[str], "Display names, where any are known."]]
    z: Annotated[float, "Standard deviations from no change; negative when falling."]
    ratio: Annotated[float, "support_now / support_before."]
    support_now: Annotated[float, "In the short window."]
    support_before: Annotated[float, "In the main window."]
    since: Annotated[str, "The stream's time when the trend began."]
    since_basket: Annotated[int, "The baskets counted when it was first seen."]
    related: Annotated[list[str], "Further items of the same craze."]
    related_labels: NotRequired[list[str]]
    new: Annotated[bool | None, "Whether an item was not sold before; null if unknown."]


class Trending(Envelope):
    direction: Direction
    threshold: Annotated[float, "The size of z that a set must reach."]


def shown_ratio(row: Row) -> str:
    arrow = "▲" if row["z"] > 0 else "▼"
    return arrow if row["ratio"] is None else f"{arrow} {row['ratio']:.2f}×"


def shown_cause(row: Row, if_new: str = "new") -> str:
    text = shown_set(row)
    if row["related"]:
        text += f" (with {shown_set(row, 'related')})"
    return f"{text} ({if_new})" if row["new"] else text


def _local_time(row: Row) -> str:
    if row["since"] is None:
        return ""
    moment = datetime.fromisoformat(row["since"]).astimezone()
    return f"{moment:%H:%M:%S}" if moment.date() == date.today() else f"{moment:%Y-%m-%d %H:%M}"


_TABLE = (
    TableColumn("Trend", shown_ratio),
    number_column("Now", "support_now", ".2%"),
    number_column("Before", "support_before", ".2%"),
    number_column("z", "z", ".1f"),
    TableColumn("Since", _local_time),
    TableColumn("Items", shown_cause, is_text=True),
)


@dataclass(frozen=True)
class TrendingQuery(CounterQuery, ChangePage):
    """Show the sets that have begun to sell more, or less: one row a cause, the strongest first."""

    names = Names("trending", "list_trending", "Trends", "trending", switch=("top", "trending"))
    layout = Layout("trending", TrendRow, _TABLE, Trending, if_empty="No trends")

    def from_counter(self, dataset: "Dataset", view: "View", *, is_last_resort: bool) -> Result:
        return page_of_changes(self, self._all(view.trends, "counter"), dataset.why_not_in_view)

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.change.trends import Trends

        source = dataset.slice(self).loaded()
        trends, why_partial = (Trends(), None) if source.why_empty else self._find(dataset, source)
        found = self._all(trends.relabelled(source.labels), source.origin)
        page = page_of_changes(self, found, source.why_unknown)
        return source.described(page.lacking(why_partial))

    def _find(self, dataset: "Dataset", source: "SlicedSource") -> tuple["Trends", str | None]:
        """Return the trends of the query's direction, and why some may be missing."""
        from fim_core.change.comparison import compare_sides
        from fim_core.change.finding import QUIET_WEIGHT, SIGNS, as_trend
        from fim_core.change.onsets import dated
        from fim_core.change.sides import end_and_rest, two_windows, usual_size
        from fim_core.change.trends import Trends

        view = dataset.view
        trend_ratio = (view.trends if view else Trends()).trend_ratio
        if source.is_decayed:
            sides = two_windows(source, trend_ratio, _LEAST_WEIGHT)
        elif source.weight * _BYTES_A_BASKET <= source.limits.memory:
            sides = end_and_rest(source, trend_ratio)
        else:
            raise TooLargeError("the period has too many baskets for trends", "take a shorter one")
        usual = usual_size(source)
        max_size = view.window.max_size if view else max(self.max_size or 0, DEFAULT_MAX_SIZE)
        found = compare_sides(
            sides, SIGNS[self.direction], usual, max_size, source.limits, source.slicer.going_across
        )
        if found is None:
            return Trends(reason=_TOO_FEW), None
        by_time = not (source.is_decayed and view and view.window.decay)
        undated = [
            as_trend(it, found.counts, dataset.clock, dataset.baskets) for it in found.changes
        ]
        trends = tuple(dated(undated, source, usual, by_time))
        weight = found.counts.weights.short
        why = _TOO_QUIET.format(weight) if weight < QUIET_WEIGHT else None
        up, down = (trends, ()) if self.direction == "up" else ((), trends)
        return Trends(up, down, why, found.least_z), found.why_partial

    def _all(self, trends: "Trends", source: "AnswerSource") -> Result:
        moving = "rising" if self.direction == "up" else "falling"
        why_none = trends.reason or f"nothing is {moving} by more than chance explains"
        details = {"threshold": trends.threshold}
        return Result(
            self.layout, trends.rows(self.direction), source, reason=why_none, details=details
        )
