"""What is rising and falling, and how one slice differs from another."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.change.trends import Direction
from fim_core.choices import Source
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.query.compare import CompareQuery, compare
from fim_core.query.movers import CHANGE_COLUMNS, TREND_COLUMNS, MoverQuery, Movers
from fim_core.query.trending import is_in_view, trending
from fim_service.api import models
from fim_service.api.context import stream_of
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import CSV_TOO, csv_response, describe_window, json_response
from fim_service.api.selection import Size, Sliced

router = APIRouter(tags=["Trends"])


class Moving(Sliced):
    direction: Direction = "up"
    min_size: Size = 1
    max_size: Size | None = None
    contains: list[str] = Field([], description="Items that each row must involve.")
    exclude: list[str] = Field([], description="Items that no row may involve.")
    limit: int = Field(100, ge=0, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=2**31)
    format: Literal["json", "csv"] = "json"

    lists: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]

    def options(self) -> dict[str, Any]:
        if self.max_size is not None and self.max_size < self.min_size:
            raise bad_parameter("max_size", f"is below min_size ({self.min_size})")
        return self.model_dump(exclude={"format"})

    def respond(self, found: Movers, window: dict[str, Any]) -> Response:
        if self.format == "csv":
            return csv_response(
                found.to_csv(self.columns), self.lists, {"Fim-Source": found.source}
            )
        window |= {"weight": found.slice.weight} if found.slice else {}
        return json_response({"window": window} | found.describe(self.direction, self.lists))


class TrendSelection(Moving):
    exact: bool | None = Field(None, description="True finds them by a recount, as in a slice.")

    lists = "trending"
    columns = TREND_COLUMNS


class Comparison(Moving):
    base_where: list[str] | None = Field(
        None, max_length=100, description="In place of `where`. Leave it empty for all segments."
    )
    base_from: str | None = Field(None, description="With `base_to`, in place of the period.")
    base_to: str | None = None

    lists = "changes"
    columns = CHANGE_COLUMNS


class Mover(BaseModel):
    items: list[str]
    labels: list[str] | None = Field(None, description="Display names, where any are known.")
    z: float = Field(description="Standard deviations from no change; negative when falling.")
    related: list[str] = Field(description="Further items of the same craze.")
    related_labels: list[str] | None = None


class TrendRow(Mover):
    ratio: float = Field(description="support_now / support_before.")
    support_now: float = Field(description="In the short window.")
    support_before: float = Field(description="In the main window.")
    since: str = Field(description="The stream's time when the trend began.")
    since_basket: int = Field(description="The baskets counted when it was first seen.")
    new: bool | None = Field(description="Whether an item was not sold before; null if unknown.")


class ChangeRow(Mover):
    ratio: float | None = Field(description="support / base_support; null if that is 0.")
    support: float
    base_support: float
    count: float
    base_count: float
    new: bool = Field(description="Whether one of the items is in no basket of the base.")


class About(BaseModel):
    window: models.Window
    slice: models.Slice | None = None
    source: Source
    direction: Direction
    threshold: float = Field(description="The size of z that a set must reach.")
    total: int = Field(description="Matches before paging.")
    reason: str | None = Field(None, description="Why the list is empty, or may lack something.")


class Trending(About):
    trending: list[TrendRow]


class Base(models.Slice):
    where: list[str]
    others: bool = Field(description="Whether it is all the baskets that are not in the slice.")


class Compared(About):
    base: Base
    changes: list[ChangeRow]


@router.get("/v1/trending", response_model=Trending, responses=CSV_TOO)
async def list_trending(request: Request, asked: Annotated[TrendSelection, Query()]) -> Response:
    """The sets that have begun to sell more, or less: one row a cause, the strongest first."""
    stream, query = stream_of(request), MoverQuery(**asked.options())
    if is_in_view(query):
        published = stream.live.published
        found = await stream.threads.run(trending, published.path, query)
    else:
        published, found = await stream.answers.recount(
            query, partial(trending, query=query), query
        )
    return asked.respond(found, describe_window(stream, published))


@router.get("/v1/compare", response_model=Compared, responses=CSV_TOO)
async def compare_slices(request: Request, asked: Annotated[Comparison, Query()]) -> Response:
    """The sets that sell more, or less, in a slice than in a base.

    By default that is as long a time before the slice's period, or else the other baskets.
    """
    stream, query = stream_of(request), CompareQuery(**asked.options())
    path = stream.live.published.path
    slices = query, query.base(path.view.window.clock_ms, path.zone).slice
    published, found = await stream.answers.recount(query, partial(compare, query=query), *slices)
    return asked.respond(found, describe_window(stream, published))
