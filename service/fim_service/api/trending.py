"""What is rising and falling now."""

from typing import Annotated, Any, Literal

import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.data.baskets import item_name
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.queries.path import QueryPath
from fim_core.results.export import to_csv
from fim_core.trends.trends import Direction, Trend
from fim_service.api import models
from fim_service.api.context import stream_of
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import CSV_TOO, csv_response, describe_window, json_response
from fim_service.api.selection import Parameters, Size

router = APIRouter(tags=["Trends"])

_NAMES = pa.list_(pa.string())
_CSV_COLUMNS = {
    **dict.fromkeys(("items", "labels"), _NAMES),
    **dict.fromkeys(("z", "ratio", "support_now", "support_before"), pa.float64()),
    "since": pa.string(),
    "since_basket": pa.int64(),
    **dict.fromkeys(("related", "related_labels"), _NAMES),
}


class TrendSelection(Parameters):
    direction: Direction = "up"
    min_size: Size = 1
    max_size: Size | None = None
    contains: list[str] = Field([], description="Items that each trend must involve.")
    exclude: list[str] = Field([], description="Items that no trend may involve.")
    limit: int = Field(100, ge=0, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=2**31)
    format: Literal["json", "csv"] = "json"

    def select(self, trends: tuple[Trend, ...]) -> list[Trend]:
        if self.max_size is not None and self.max_size < self.min_size:
            raise bad_parameter("max_size", f"is below min_size ({self.min_size})")
        wanted, unwanted = set(map(item_name, self.contains)), set(map(item_name, self.exclude))
        return [
            trend
            for trend in trends
            if self.min_size <= len(trend.items) <= (self.max_size or len(trend.items))
            and wanted <= (involved := {*trend.items, *trend.related})
            and not unwanted & involved
        ]


class TrendRow(BaseModel):
    items: list[str]
    labels: list[str] | None = Field(None, description="Display names, where any are known.")
    z: float = Field(description="Standard deviations from no change; negative when falling.")
    ratio: float = Field(description="support_now / support_before.")
    support_now: float = Field(description="In the short window.")
    support_before: float = Field(description="In the main window.")
    since: str = Field(description="The stream's time when the trend was first seen.")
    since_basket: int = Field(description="The baskets counted by then.")
    related: list[str] = Field(description="Further items of the same craze.")
    related_labels: list[str] | None = None


class Trending(BaseModel):
    window: models.Window
    direction: Direction
    threshold: float = Field(description="The size of z at which a trend starts.")
    total: int = Field(description="Matches before paging.")
    trending: list[TrendRow]
    reason: str | None = Field(None, description="Why the list is empty.")


@router.get("/v1/trending", response_model=Trending, responses=CSV_TOO)
async def list_trending(
    request: Request, selection: Annotated[TrendSelection, Query()]
) -> Response:
    """The sets that have begun to sell more, or less: one row a cause, the strongest first."""
    stream = stream_of(request)
    return await stream.threads.run(
        _answer, stream.live.shown.path, describe_window(stream), selection
    )


def _answer(path: QueryPath, window: dict[str, Any], selection: TrendSelection) -> Response:
    trends, items = path.view.trends, path.finder.items
    named = {"contains": items(selection.contains), "exclude": items(selection.exclude)}
    selection = selection.model_copy(update=named)
    matches = selection.select(trends.going(selection.direction))
    rows = list(map(trends.row, matches[selection.offset :][: selection.limit]))
    if selection.format == "csv":
        columns = [it for it in _CSV_COLUMNS.items() if trends.labels or "labels" not in it[0]]
        return csv_response(to_csv(pa.Table.from_pylist(rows, pa.schema(columns))), "trending")
    answer: dict[str, Any] = {
        "window": window,
        "direction": selection.direction,
        "threshold": trends.threshold,
        "total": len(matches),
        "trending": rows,
    }
    if not rows:
        answer["reason"] = _why_empty(path, selection, len(matches))
    return json_response(answer)


def _why_empty(path: QueryPath, selection: TrendSelection, total: int) -> str:
    if total:
        return f"limit and offset leave none of the {total:,} matches"
    if path.view.trends.going(selection.direction):
        unknown = map(path.why_unknown, map(item_name, selection.contains))
        return next(filter(None, unknown), "no trend passes these filters")
    moving = "rising" if selection.direction == "up" else "falling"
    return path.view.trends.reason or f"nothing is {moving} by more than chance explains"
