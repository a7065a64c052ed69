"""What goes with a cart."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.limits import MAX_BASKET_ITEMS, MAX_PAGE_ROWS
from fim_core.queries.answer import NO_BASKETS
from fim_core.queries.path import QueryPath
from fim_core.recommend.from_rules import recommend
from fim_service.api import models
from fim_service.api.context import stream_of
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import describe_window, json_response
from fim_service.api.selection import Count, Parameters

router = APIRouter(tags=["Recommendations"])

_BRIEF_ITEMS = 100


class Cart(Parameters):
    item: list[str] = Field(
        min_length=1, max_length=MAX_BASKET_ITEMS, description="An item in the cart. Repeat it."
    )
    limit: int = Field(10, ge=0, le=MAX_PAGE_ROWS)
    min_count: Count = Field(3, description="The least count of a rule's two sides together.")
    min_lift: Count = 1
    exclude: list[str] = Field([], description="Items never to recommend.")


class Recommendation(BaseModel):
    item: str
    label: str | None = Field(None, description="Its display name, where any are known.")
    count: float = Field(description="Of the item and `because` together.")
    confidence: float
    lift: float
    score: float = Field(description="The rank. Above 0, the lift is unlikely to be chance.")
    because: list[str] = Field(description="The cart's items that are the rule's left side.")
    because_labels: list[str] | None = None


class Recommendations(BaseModel):
    window: models.Window
    recommendations: list[Recommendation]
    unknown: list[str] = Field(description="The cart's items that are not in the window.")
    reason: str | None = Field(None, description="Why the list is empty.")


@router.get("/v1/recommendations", response_model=Recommendations)
async def list_recommendations(request: Request, cart: Annotated[Cart, Query()]) -> Response:
    """The items that this cart makes more likely, the best first, each with its rule."""
    stream = stream_of(request)
    about = {"window": describe_window(stream)}
    queries = stream.threads
    run = queries.run_brief if len(cart.item) + cart.limit <= _BRIEF_ITEMS else queries.run
    return json_response(about | await run(_answer, stream.live.shown.path, cart))


def _answer(path: QueryPath, cart: Cart) -> dict[str, Any]:
    itemsets = path.view.itemsets
    items = set(path.finder.items(cart.item))
    if "" in items:
        raise bad_parameter("item", "is empty")
    tests = cart.min_count, cart.min_lift, path.finder.items(cart.exclude)
    rows, unknown = recommend(itemsets, items, cart.limit, *tests)
    answer: dict[str, Any] = {"recommendations": rows, "unknown": unknown}
    if rows:
        return answer
    if not itemsets.weight:
        return answer | {"reason": NO_BASKETS}
    if len(unknown) == len(items):
        return answer | {"reason": path.why_unknown(unknown[0])}
    levels = f"a count of {cart.min_count:g} and a lift of {cart.min_lift:g}"
    reason = f"no other item goes with this cart at {levels}" if cart.limit else "limit is 0"
    return answer | {"reason": reason}
