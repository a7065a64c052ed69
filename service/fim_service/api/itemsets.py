"""Queries for the live itemsets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from fim_core.data.baskets import item_name
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.window.view import View
from fim_service.api import models
from fim_service.api.context import context_of, stream_of
from fim_service.api.live import Exactness, exact_table, view_table
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import CSV_TOO, describe_window, json_response
from fim_service.api.selection import (
    NO_BASKETS,
    Selection,
    answer_itemsets,
    why_unknown,
)
from fim_service.history.exact import WeightedWindow

router = APIRouter(tags=["Itemsets"])


class LiveSelection(Selection, Exactness):
    pass


@router.get("/v1/itemsets", response_model=models.LiveItemsets, responses=CSV_TOO)
async def list_itemsets(request: Request, selection: Annotated[LiveSelection, Query()]) -> Response:
    """The sets of items that go together now, highest count first."""
    stream = stream_of(request)
    table = await exact_table(stream, selection) if selection.exact else view_table(stream)
    return await context_of(request).queries.run(answer_itemsets, table, selection)


class OneSet(Exactness):
    item: list[str] = Field(min_length=1, max_length=MAX_BASKET_ITEMS)


@router.get("/v1/itemset", response_model=models.OneItemset)
async def get_itemset(request: Request, query: Annotated[OneSet, Query()]) -> Response:
    """The bounds on one set's count, and if the set is not listed, why."""
    items = sorted(set(map(item_name, query.item)))
    if "" in items:
        raise bad_parameter("item", "is empty")
    stream = stream_of(request)
    if not query.exact:
        about = {"window": describe_window(stream)}
        return json_response(
            about | await context_of(request).queries.run(_describe_set, stream.live.view, items)
        )
    async with stream.exact.turn():
        view, about = stream.live.view, {"window": describe_window(stream)}
        window = await stream.exact.weighted_window()
    answer = await context_of(request).queries.run(_describe_set, view, items, window)
    return json_response(about | answer | {"exact": True})


def _describe_set(
    view: View, items: list[str], exactly: WeightedWindow | None = None
) -> dict[str, Any]:
    count, count_max = (exactly or view).bounds(items)
    is_listed = view.itemsets.find(items) is not None
    answer = {
        "items": items,
        "count": count,
        "count_max": count_max,
        "support": count / (view.window.weight or 1),
        "listed": is_listed,
    }
    if labels := view.itemsets.labels:
        answer["labels"] = [labels.get(item, item) for item in items]
    if not is_listed:
        answer["reason"] = _why_unlisted(view, items)
    return answer


def _why_unlisted(view: View, items: list[str]) -> str:
    if not view.window.baskets:
        return NO_BASKETS
    if unknown := why_unknown(view.itemsets, items):
        return unknown
    if len(items) > view.window.max_size:
        return f"it has more than max_size ({view.window.max_size}) items"
    return "its items have not been bought together often enough of late"
