"""What is rising and falling: in the live window, or in a slice."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

from fim_core.choices import Direction
from fim_core.errors import TooLargeError
from fim_core.itemsets.display import CUSTOMERS, Row, TableColumn, number_column, shown_set
from fim_core.limits import DEFAULT_MAX_SIZE
from fim_core.query.base import (
    CUSTOMER_COLUMNS,
    PRICE_COLUMNS,
    CounterQuery,
    Names,
    page_of_changes,
)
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
    customers: NotRequired[Annotated[int, "Who bought it since a rise began, or before a fall."]]
    price_change: NotRequired[Annotated[float, "The unit price since then over before, less 1."]]


class Trending(Envelope):
    direction: Direction
    threshold: Annotated[float, "The size of z that a set must reach."]


def _shown_price(row: Row) -> str:
    if "price_change" not in row:
        return ""
    percent = round(100 * row["price_change"])
    return f"{percent:+,}%" if percent else "same"


PRICE = TableColumn("Price", _shown_price)


def shown_ratio(row: Row) -> str:
    arrow = "▲" if row["z"] > 0 else "▼"
    if not row.get("significant", True):
        arrow = "≈"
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
    CUSTOMERS,
    PRICE,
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

        source = dataset.slice(self, *CUSTOMER_COLUMNS, *PRICE_COLUMNS).loaded()
        trends, why_partial = (Trends(), None) if source.why_empty else self._find(dataset, source)
        found = self._all(trends.relabelled(source.labels), source.origin)
        page = page_of_changes(self, found, source.why_unknown)
        return source.described(page.lacking(why_partial))

    def _find(self, dataset: "Dataset", source: "SlicedSource") -> tuple["Trends", str | None]:
        """Return the trends of the query's direction, and why some may be missing."""
        from fim_core.change.comparison import compare_sides
        from fim_core.change.finding import QUIET_WEIGHT, SIGNS, as_trend
        from fim_core.change.onsets import described
        from fim_core.change.sides import end_and_rest, two_windows
        from fim_core.change.tempering import usual_size
        from fim_core.change.trends import Trends

        view = dataset.view
        trend_ratio = (view.trends if view else Trends()).trend_ratio
        unpriced = source.map(lambda chunk: chunk.select("times", "weights", "customer_keys"))
        if source.is_decayed:
            sides = two_windows(unpriced, trend_ratio, _LEAST_WEIGHT)
        elif source.weight * _BYTES_A_BASKET <= source.limits.memory:
            sides = end_and_rest(unpriced, trend_ratio)
        else:
            raise TooLargeError("the period has too many baskets for trends", "take a shorter one")
        tempering = sides.tempering(usual_size(source))
        max_size = view.window.max_size if view else max(self.max_size or 0, DEFAULT_MAX_SIZE)
        sign, keep = SIGNS[self.direction], source.slicer.going_across
        found = compare_sides(sides, sign, tempering, max_size, source.limits, keep)
        if found is None:
            return Trends(reason=_TOO_FEW), None
        by_time = not (source.is_decayed and view and view.window.decay)
        trends = tuple(
            as_trend(it, found.counts, dataset.clock, dataset.baskets) for it in found.changes
        )
        weight = found.counts.weights.short
        why = _TOO_QUIET.format(weight) if weight < QUIET_WEIGHT else None
        up, down = (trends, ()) if self.direction == "up" else ((), trends)
        result = Trends(up, down, why, found.least_z)
        if trends:
            result = described(result, source, tempering, by_time)
        return result, found.why_partial

    def _all(self, trends: "Trends", source: "AnswerSource") -> Result:
        moving = "rising" if self.direction == "up" else "falling"
        why_none = trends.reason or f"nothing is {moving} by more than chance explains"
        details = {"threshold": trends.threshold}
        rows = trends.rows(self.direction)
        return Result(
            self.layout, rows, source, reason=why_none, details=details, lacks=trends.lacks
        )
