"""A slice at a glance: its segments, a set over time, and the orders behind a set."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.choices import Source
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.parsing.spelling import item_names
from fim_core.parsing.times import format_time
from fim_core.query.answer import Listing
from fim_core.query.path import QueryPath, over_all_time
from fim_service.api import models
from fim_service.api.context import context_of, stream_of
from fim_service.api.responses import describe_window, json_response, with_slice
from fim_service.api.selection import Sliced
from fim_service.history.orders import latest_orders
from fim_service.history.periods import load_history
from fim_service.stream.live_view import PublishedView
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Slices"])


class About(BaseModel):
    window: models.Window
    slice: models.Slice
    source: Source
    reason: str | None = Field(None, description="Why the list is empty, or lacks something.")


class SegmentValue(BaseModel):
    value: str
    baskets: int
    weight: float = Field(description="Their decayed sum, unless the slice has a period.")


class Segment(BaseModel):
    name: str
    values: list[SegmentValue]


class Segments(About):
    segments: list[Segment]
    levels: list[str] = Field(description="The catalogue's columns, for `level` and `across`.")
    earliest: str | None = Field(description="The least time of these baskets.")
    latest: str | None = Field(description="The greatest.")


class Step(BaseModel):
    start: str
    baskets: int
    count: int = Field(description="The baskets that hold all the items.")
    support: float
    value: float | None = Field(None, description="The money paid for the items in those.")


class Series(About):
    series: list[Step]


class Order(BaseModel):
    id: str | None
    time: str
    items: list[str]
    labels: list[str] | None = None
    values: list[float | None] | None = Field(None, description="The money paid for each item.")
    segments: dict[str, str]


class Orders(BaseModel):
    window: models.Window
    baskets: list[Order] = Field(description="The last to arrive comes first.")
    reason: str | None = None


class OfItems(Sliced):
    item: list[str] = Field([], max_length=MAX_BASKET_ITEMS, description="Repeat it for a set.")


class OverTime(OfItems):
    step: str = Field("1d", description="Such as 1h, 1d, 1w, 1mo or 1y.")


class Latest(OfItems):
    limit: int = Field(20, ge=1, le=1000)


def _describe(
    stream: Stream, published: PublishedView, name: str, found: Listing
) -> dict[str, Any]:
    about = with_slice({"window": describe_window(stream, published)}, found.slice)
    why = {"reason": found.reason} if found.reason else {}
    return about | {"source": found.source, name: found.rows} | why


@router.get("/v1/segments", response_model=Segments)
async def list_segments(request: Request, asked: Annotated[Sliced, Query()]) -> Response:
    """Each segment's values with their baskets, in the live window or in a slice."""
    stream, wanted = stream_of(request), asked.slice()
    work = partial(QueryPath.segments, wanted=wanted)
    published, found = await stream.answers.recount(("segments", wanted), work, wanted)
    earliest, latest = map(format_time, found.span) if found.span else (None, None)
    extent = {"levels": list(published.path.catalog.levels), "earliest": earliest, "latest": latest}
    return json_response(_describe(stream, published, "segments", found) | extent)


@router.get("/v1/series", response_model=Series)
async def get_series(request: Request, asked: Annotated[OverTime, Query()]) -> Response:
    """A set's count in each step of a period, which by default is the whole history."""
    stream, wanted, items = stream_of(request), over_all_time(asked.slice()), item_names(asked.item)
    work = partial(QueryPath.series, wanted=wanted, items=items, step=asked.step)
    published, found = await stream.answers.recount(
        ("series", wanted, items, asked.step), work, wanted
    )
    return json_response(_describe(stream, published, "series", found))


@router.get("/v1/baskets", response_model=Orders)
async def list_orders(request: Request, asked: Annotated[Latest, Query()]) -> Response:
    """The latest orders that hold a set. The read token may not see them."""
    stream = stream_of(request)
    published = stream.live.published
    async with stream.storage.reading() as store:
        history = await load_history(store, stream.storage.history, published.path, with_ids=True)
    wanted = published.path, asked.slice(), item_names(asked.item), asked.limit
    rows, why = await context_of(request).history_queries.run(latest_orders, history, *wanted)
    answer = {"window": describe_window(stream, published), "baskets": rows}
    return json_response(answer | {"reason": why} if why else answer)
