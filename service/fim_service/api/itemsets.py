"""Queries for the live itemsets."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.parsing.spelling import item_names
from fim_core.query.query import CountQuery
from fim_service.api import models
from fim_service.api.context import stream_of
from fim_service.api.problems import bad_parameter
from fim_service.api.responses import CSV_TOO, describe_window, json_response, with_slice
from fim_service.api.selection import Exactness, Selection
from fim_service.stream.live_view import PublishedView
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Itemsets"])

_BRIEF_ROWS = 200


class LiveSelection(Selection, Exactness):
    sort: Literal["count", "value"] = Field("count", description="Value is the money paid.")


def _about(stream: Stream, published: PublishedView, exact: bool | None) -> dict[str, Any]:
    about = {"window": describe_window(stream, published)}
    return about | {"exact": True} if exact else about


async def answer_live(stream: Stream, selection: Selection) -> Response:
    published, answer = await stream.answers.ask(query := selection.query())
    run = stream.threads.run_brief if len(answer.rows) <= _BRIEF_ROWS else stream.threads.run
    return await run(selection.respond, answer, _about(stream, published, query.exact))


@router.get("/v1/itemsets", response_model=models.LiveItemsets, responses=CSV_TOO)
async def list_itemsets(request: Request, selection: Annotated[LiveSelection, Query()]) -> Response:
    """The sets of items that go together now, highest count first."""
    return await answer_live(stream_of(request), selection)


class OneSet(Exactness):
    item: list[str] = Field(min_length=1, max_length=MAX_BASKET_ITEMS)


@router.get("/v1/itemset", response_model=models.OneItemset)
async def get_itemset(request: Request, asked: Annotated[OneSet, Query()]) -> Response:
    """One set's count, and if the set is not listed, why."""
    if "" in (items := item_names(asked.item)):
        raise bad_parameter("item", "is empty")
    stream = stream_of(request)
    published, count = await stream.answers.ask(
        CountQuery(items=items, exact=asked.exact, **vars(asked.slice()))
    )
    known = {name: value for name, value in vars(count).items() if value is not None}
    return json_response(known | with_slice(_about(stream, published, asked.exact), count.slice))
