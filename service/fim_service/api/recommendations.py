"""What goes with a cart, and with every item."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from fim_core.choices import Order, Source
from fim_core.itemsets.export import in_pieces
from fim_core.limits import MAX_BASKET_ITEMS, MAX_PAGE_ROWS
from fim_core.parsing.spelling import item_names
from fim_core.query.advising import Advising, advise_from_view, advising
from fim_core.query.slicer import Slice
from fim_core.recommend.item_to_item import partner_tables
from fim_core.recommend.options import Wishes
from fim_service.api import models
from fim_service.api.context import context_of, stream_of
from fim_service.api.problems import EXPECTED, as_problem, bad_parameter
from fim_service.api.responses import describe_window, json_response, with_slice
from fim_service.api.selection import Count, Sliced
from fim_service.stream.answers import NoRecountError
from fim_service.stream.live_view import PublishedView
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Recommendations"])

_PATH = "/v1/recommendations"
# Within these, a cart takes a few milliseconds at worst.
_BRIEF_ITEMS, _BRIEF_ENTRIES = 100, 4_000_000
_MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
}
_REPEATED = frozenset(["item", "exclude", "where"])


class Wanted(Sliced):
    limit: int = Field(10, ge=0, le=MAX_PAGE_ROWS)
    min_count: Count = Field(3, description="The least count of a rule's two sides together.")
    min_lift: Count = 1
    exclude: list[str] = Field(default_factory=list, description="Items never to recommend.")
    sort: Order = Field(
        "distinctive", description="What sells with this cart more than with others, or most."
    )
    fill: bool = Field(
        False,
        description="Best sellers make up a short list. With `sort=likely` they also take the "
        "place of items that are less likely.",
    )

    def wishes(self) -> Wishes:
        return Wishes(
            limit=self.limit,
            min_count=self.min_count,
            min_lift=self.min_lift,
            exclude=item_names(self.exclude),
            sort=self.sort,
            fill=self.fill,
        )


class Cart(Wanted):
    item: list[str] = Field(
        min_length=1, max_length=MAX_BASKET_ITEMS, description="An item in the cart. Repeat it."
    )


class Everything(Wanted):
    format: Literal["csv", "jsonl", "parquet"] = "csv"


class Recommendation(BaseModel):
    item: str
    label: str | None = Field(None, description="Its display name, where any are known.")
    count: float = Field(description="Of the item and `because` together.")
    confidence: float
    lift: float
    score: float = Field(description="The rank within this list.")
    because: list[str] = Field(description="The cart's items that are the rule's left side.")
    because_labels: list[str] | None = None
    level: str | None = Field(None, description="`because` has values of this catalogue column.")
    fill: bool = Field(False, description="It is here as a best seller, with no rule.")


class Recommendations(BaseModel):
    window: models.Window
    slice: models.Slice | None = None
    source: Source
    recommendations: list[Recommendation]
    unknown: list[str] = Field(description="The cart's items that are not in the window.")
    reason: str | None = Field(None, description="Why the list is empty, or lacks something.")


@router.get(_PATH, response_model=Recommendations)
async def list_recommendations(request: Request, cart: Annotated[Cart, Query()]) -> Response:
    """What to offer with this cart, the best first, each item with its rule."""
    stream, items = stream_of(request), item_names(cart.item)
    wanted, wishes = cart.slice(), cart.wishes()
    if "" in items:
        raise bad_parameter("item", "is empty")
    try:
        published, (adviser, source, facts, caveat) = await _advising(stream, wanted)
    except NoRecountError as error:
        if wanted.is_sliced or wishes.fill or wishes.sort == "likely":
            raise
        published, source, facts, caveat = stream.live.published, "counter", None, None
        advice = await stream.threads.run(
            advise_from_view, published.path, items, wishes, str(error)
        )
    else:
        is_brief = (
            len(items) + cart.limit <= _BRIEF_ITEMS and adviser.model.entries <= _BRIEF_ENTRIES
        )
        run = stream.threads.run_brief if is_brief else stream.threads.run
        advice = await run(adviser.advise, items, wishes)
    answer = with_slice({"window": describe_window(stream, published)}, facts)
    answer |= {"source": source, "recommendations": advice.rows, "unknown": advice.unknown}
    reason = "; ".join(filter(None, [advice.reason, caveat]))
    return json_response(answer | {"reason": reason} if reason else answer)


@router.get(
    f"{_PATH}/all",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
async def list_all_partners(request: Request, asked: Annotated[Everything, Query()]) -> Response:
    """For each item, the rows that a cart of it alone would get, under `for_item` and `rank`."""
    _, (adviser, source, _, caveat) = await _advising(stream_of(request), asked.slice())
    pieces = in_pieces(partner_tables(adviser, asked.wishes()), asked.format)
    threads = context_of(request).exports
    first = await threads.run(next, pieces, None)  # While an error can still have its status.

    async def body() -> AsyncIterator[bytes]:
        piece = first
        while piece is not None:
            yield piece
            piece = await threads.run(next, pieces, None)

    headers = {
        "Content-Disposition": f'attachment; filename="recommendations.{asked.format}"',
        "Fim-Source": source,
        "Fim-Complete": str(not caveat).lower(),
    }
    return StreamingResponse(body(), headers=headers, media_type=_MEDIA_TYPES[asked.format])


async def _advising(stream: Stream, wanted: Slice) -> tuple[PublishedView, Advising]:
    work = partial(advising, wanted=wanted)
    return await stream.answers.recount(("advising", wanted), work, wanted)


class Shortcut:
    """Takes a valid request straight to its route, which costs less than FastAPI's routing."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if (scope["path"], scope.get("method")) == (_PATH, "GET") and (cart := _cart_in(scope)):
            scope["route"] = router.routes[0]
            try:
                answer = await list_recommendations(Request(scope), cart)
            except EXPECTED as error:
                answer = as_problem(error).response
        await answer(scope, receive, send)


def _cart_in(scope: Scope) -> Cart | None:
    given: dict[str, Any] = {}
    for name, value in parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True):
        if name in _REPEATED:
            given.setdefault(name, []).append(value)
        else:
            given[name] = value
    try:
        return Cart.model_validate(given)
    except ValidationError:
        return None
